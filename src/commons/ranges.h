/* The records of the commons, for the files of this folder. Everything here needs the commons' lock.
 *
 * Each region is cut into ranges that touch, in a list by address. Free ranges always merge, into a hole, and
 * holes are binned by size. A hole is cut again into pieces, each with the stamps that its bytes were freed
 * under, so that memory which is idle stays usable however busy its neighbours are. */
#ifndef FOREBAY_COMMONS_RANGES_H
#define FOREBAY_COMMONS_RANGES_H

#include "commons/commons.h"
#include "heap/bins.h"
#include "heap/owners.h"
#include "heap/tree.h"

enum range_state {
    RANGE_HOLE = BLOCK_FREE,
    RANGE_CLAIMED = BLOCK_TAKEN, /* one thread's alone, for a moment; it is in no list */
    RANGE_LARGE,
    RANGE_SPAN,
    RANGE_GAP,    /* addresses with no pages. Gaps merge too */
    RANGE_VACATED /* a page has moved from here, and the address stays mapped until its stamps pass */
};

struct piece {
    struct piece *next;
    uint64_t bytes;
    struct stamp stamp;     /* of the lane that gave it */
    struct stamp_set *more; /* any others */
};

struct range {
    struct tree_node node; /* its block has the address, the neighbours and the state; spans are in a tree */
    struct area *area;
    /* A gap has no piece. A large block or a span has one, unused, so that freeing it needs no host memory.
     */
    struct piece *first;
    struct piece *last;
    struct large large;
    struct block *first_block; /* of a span: its lane's record of the lowest block */
};

/* What the commons keeps for one region. A span of small blocks may last as long as its lane, so those have
 * regions of their own, where they can neither split a large hole nor keep a large page in place. */
struct area {
    bool for_small;
    struct region *region;
    struct extent extent;
    struct range *lowest;  /* never changes: a split or a merge keeps the lower record */
    struct range **starts; /* for each LARGE_BYTES of addresses, the large block that starts there, or NULL */
    struct area *next;
};

struct commons {
    OWN_LINE struct lock lock;
    struct usage usage;
    uint64_t large_bytes; /* live */
    int64_t lanes_bytes;  /* live, as reported; a free may be reported before its alloc */
    struct block *spare_ranges;
    struct piece *spare_pieces;
    size_t spares[2]; /* how many of each */
    struct commons_totals totals;
    uint64_t promised_bytes;      /* of the limit, for pages that are being made */
    uint64_t returning_bytes;     /* see in_transit */
    uint64_t releasing_bytes;     /* the part of those that commons_release has claimed */
    uint64_t surplus_bytes;       /* the part that is the rest of single new pages, past their requests */
    uint64_t largest_block_bytes; /* that there has been */
    uint64_t largest_page_bytes;  /* that there has been, counting chunks */
    uint64_t least_chunk_bytes;
    uint64_t reserved_bytes[2];
    uint64_t initial_bytes;
    struct tree_node *spans;
    struct block *gaps[2]; /* these two by for_small */
    struct bins holes[2];
    struct block *vacated;
    struct area *areas;

    /* Read with no lock. */
    OWN_LINE struct owners regions; /* from an address to its area */
    _Atomic uint64_t mapped_bytes;  /* these two are copies of the usage's */
    _Atomic uint64_t limit_bytes;
    atomic_size_t chunks;
    atomic_size_t vacated_pages;
    atomic_bool reserving;
    struct backing *backing;
    const struct backing_facts *facts;
    const struct context *context;
};

static inline void commons_lock(struct commons *commons)
{
    lock_take(&commons->lock, RANK_COMMONS);
}

static inline void commons_unlock(struct commons *commons)
{
    lock_release(&commons->lock, RANK_COMMONS);
}

static inline struct range *range_of(const struct block *block)
{
    return (struct range *)block;
}

static inline struct extent range_extent(const struct range *range)
{
    return (struct extent){range->node.block.address, range->node.block.bytes};
}

static inline uint64_t least_page_bytes(const struct commons *commons)
{
    return min_u64(commons->facts->unit_bytes, commons->least_chunk_bytes);
}

static inline bool is_small(const struct want *want)
{
    return want->bytes < MEDIUM_BYTES;
}

static inline bool range_is(const struct block *block, enum range_state state)
{
    return block && block->state == state;
}

/* Both kinds of hole, from the bin of least_bytes upward. Pass NULL for the first. */
static inline struct range *next_hole(const struct commons *commons, const struct range *hole,
                                      uint64_t least_bytes)
{
    assert_holds(RANK_COMMONS);
    const struct bins *bins = &commons->holes[hole && hole->area->for_small];
    struct block *next = hole ? bins_next(bins, &hole->node.block) : bins_first(bins, least_bytes);
    return range_of(next || bins != commons->holes ? next : bins_first(bins + 1, least_bytes));
}

#define EACH_HOLE(name, commons, least_bytes) \
    for (struct range * (name) = NULL; ((name) = next_hole(commons, name, least_bytes));)

/* ---- ranges.c ---- */

/* Makes sure of records for that many splits. False when host memory is out. */
bool ranges_make_spares(struct commons *commons, size_t splits);
static inline bool ranges_reserve(struct commons *commons, size_t splits)
{
    return likely(min_u64(commons->spares[0], commons->spares[1]) >= splits) ||
           ranges_make_spares(commons, splits);
}

/* Keeps the records for one split while the lock is let go. */
struct range *ranges_set_aside(struct commons *commons);
void ranges_bring_back(struct commons *commons, struct range *spare);

/* Cuts a range that is in no list at address, and returns the upper part, in the same state. */
struct range *range_split(struct commons *commons, struct range *range, uint64_t address);
/* Claims part of a hole or a gap, with its pieces. It costs two splits. What lies below keeps its record. */
struct range *range_claim(struct commons *commons, struct range *from, struct extent part);
/* The lower of two claimed ranges takes in the one after it. */
void range_absorb(struct commons *commons, struct range *range);
/* Merges a piece with the next if their stamps are the same, and says whether they were. */
bool piece_absorb_next(struct commons *commons, struct range *range, struct piece *piece);
/* Leaves a range one piece, with these stamps. For a range that has no piece it costs a split. */
void range_stamp(struct commons *commons, struct range *range, struct stamp stamp, struct stamp_set *more);
/* Each takes a range that is in no list. */
void range_to_hole(struct commons *commons, struct range *range);
void range_to_gap(struct commons *commons, struct range *range);

/* Returns the one range of a new region, claimed, or NULL when host memory is out. */
struct range *area_add(struct commons *commons, struct region *region, bool for_small);
/* Frees the records of a region that addresses no longer lead to. */
void area_drop(struct commons *commons, struct area *area);
void ranges_clear(struct commons *commons);

static inline struct range **area_start(const struct area *area, uint64_t address)
{
    return &area->starts[(address - area->extent.address) / LARGE_BYTES];
}

static inline void commons_note_live(struct commons *commons, uint64_t taken_bytes)
{
    assert_holds(RANK_COMMONS);
    commons->usage.live_bytes =
        commons->large_bytes + (commons->lanes_bytes > 0 ? (uint64_t)commons->lanes_bytes : 0);
    commons->usage.peak_bytes = max_u64(commons->usage.peak_bytes, commons->large_bytes);
    if (taken_bytes)
        commons->usage.recent_peak_bytes = policy_recent_peak_bytes(&commons->usage, taken_bytes);
}

void commons_set_mapped(struct commons *commons, uint64_t bytes);

/* ---- search.c ---- */

/* A piece's stamps are numbered from 0; the first may be empty. */
static inline uint32_t piece_stamp_count(const struct piece *piece)
{
    return 1 + stamp_set_count(piece->more);
}

static inline struct stamp piece_stamp(const struct piece *piece, uint32_t index)
{
    return index ? piece->more->stamps[index - 1] : piece->stamp;
}

/* A run is a longest stretch of a hole that a filter lets through. */
struct runs {
    struct piece *piece;
    uint64_t address;
};

struct runs runs_of(struct commons *commons, struct range *hole);
bool next_run(struct runs *runs, const struct filter *filter, struct extent *run);
bool is_idle(const struct range *range, struct extent part);

/* Adds the stamps on part of a range to a grant. False when host memory is out. */
bool collect_stamps(const struct range *range, struct extent part, const struct clock *own,
                    struct grant *grant);

/* Whether a block there would be all that keeps in place a page of more than most_bytes. */
bool pins_large_page(const struct range *hole, struct extent block, uint64_t most_bytes);

/* The hole with the best place for a request, or NULL. */
struct range *find_place(struct commons *commons, const struct want *want, const struct filter *filter,
                         struct extent *place);

struct free_page {
    struct range *range; /* its hole; once the page is claimed, its own */
    struct extent extent;
    bool moves; /* for the visitor to set */
};

/* Visits the whole pages and chunks that a filter lets through, those of the smallest holes first, since they
 * are the least use where they are. It stops when visit returns false. */
void each_free_page(struct commons *commons, const struct filter *filter,
                    bool (*visit)(struct free_page page, void *user), void *user);

/* Pages in the order in which they were visited. */
struct page_list {
    struct free_page *pages;
    size_t count;
    size_t capacity;
    bool incomplete; /* host memory ran out */
};

bool page_list_add(struct page_list *list, struct free_page page);
/* Claims every page, at two splits each. */
void page_list_claim(struct commons *commons, struct page_list *list);
void page_list_free(struct page_list *list);

/* ---- blocks.c ---- */

forebay_status take_locked(struct commons *commons, const struct want *want, const struct filter *filter,
                           struct grant *grant);
/* Makes a claimed range the grant's large block or span. */
void hand_over(struct commons *commons, struct range *range, const struct want *want, struct grant *grant);

#endif
