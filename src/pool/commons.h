/* The commons: every free range that no lane holds, and every address that has no page.
 *
 * A range keeps its own stamps. Ranges merge only when their stamps are the same, so memory that is idle
 * stays usable by all; a run of touching ranges is put together when a miss needs it.
 * The pool's lock guards it. */
#ifndef FOREBAY_POOL_COMMONS_H
#define FOREBAY_POOL_COMMONS_H

#include "heap/bins.h"
#include "heap/tree.h"
#include "order/stamps.h"

struct range {
    /* Its block's state is BLOCK_FREE (idle), BLOCK_COOLING or BLOCK_UNMAPPED, and its
     * neighbours are the ranges that touch it in that region. */
    struct tree_node node;
    struct clock *clock;    /* with the block's seq: the stamp of the lane that gave it */
    struct stamp_set *more; /* any others */
    uint64_t region;
    uint64_t seen; /* the last walk that judged it */
};

struct commons {
    struct tree_node *root;
    struct block *cooling;
    struct block *unmapped;
    uint64_t mapped_bytes;
    uint64_t walks;
    struct block *spare;
    size_t spares;
    struct bins idle[SIDES];
};

static inline struct range *range_of(const struct block *block)
{
    return (struct range *)block;
}

/* A range's stamps are numbered from 0; some may be empty. */
static inline uint32_t range_stamp_count(const struct block *block)
{
    return 1 + stamp_set_count(range_of(block)->more);
}

static inline struct stamp range_stamp(const struct block *block, uint32_t index)
{
    const struct range *range = range_of(block);
    return index ? range->more->stamps[index - 1] : (struct stamp){range->clock, block->seq};
}

struct piece {
    uint64_t address;
    uint64_t bytes;
    uint64_t region;
    enum side side;
    bool unmapped;
    struct stamp stamp;
    struct stamp_set *more; /* the commons takes a share */
};

/* Makes sure of records for three adds or removes. False when host memory is out. */
bool commons_reserve(struct commons *commons);
void commons_add(struct commons *commons, const struct piece *piece);
/* The addresses must lie in one run. */
void commons_remove(struct commons *commons, uint64_t address, uint64_t bytes);
void commons_clear(struct commons *commons);

/* The range that holds address, which must be in the commons. */
static inline struct block *commons_at(const struct commons *commons, uint64_t address)
{
    return &tree_floor(commons->root, address)->block;
}

/* An idle range of at least bytes, near the best fit, from this side if it has one; or NULL. */
static inline struct block *commons_find_idle(const struct commons *commons, enum side side, uint64_t bytes)
{
    struct block *range = bins_find(&commons->idle[side], bytes);
    return range ? range : bins_find(&commons->idle[!side], bytes);
}

/* Makes finished ranges idle, and stops at an idle range of enough_bytes. It asks the driver only when
 * given a memo. Returns whether any range changed. */
bool commons_refresh(struct commons *commons, struct stamp_memo *unfinished, uint64_t enough_bytes);

/* Which ranges a search may use, besides idle ones. */
struct reach {
    unsigned sides;          /* a bit for each side */
    const struct clock *own; /* stamps that the searcher is ordered after anyway */
    bool own_only_as_giver;  /* a graph may not reuse what it holds on behalf of another lane */
    bool recorded;           /* stamps that can be waited for */
    bool (*unrecorded)(const struct clock *); /* for estimates: which other clocks to count on */
    bool unmapped;
    bool lowest_first; /* of windows that need equally many new pages, not the one from the smallest hole */
};

enum { BOTH_SIDES = (1 << SIDES) - 1 };

/* Calls visit(first, last) for each longest run of touching ranges within reach. No two overlap. Of the
 * runs that are a single idle range, it visits only the smallest idle_limit on each side with about
 * least_bytes or more. */
struct run_walk {
    const struct reach *reach;
    uint64_t least_bytes;
    size_t idle_limit;
    void (*visit)(struct block *first, struct block *last, void *user);
    void *user;
};
void commons_each_run(struct commons *commons, const struct run_walk *walk);

/* A place for a block: addresses within one run. */
struct window {
    uint64_t address;
    uint64_t bytes;
    uint64_t new_bytes;  /* whole pages under it that are not mapped */
    uint64_t hole_bytes; /* the size of what it is cut from */
    uint64_t mapped_end; /* how far it could be stretched with no new page */
};

/* The window that needs the fewest new pages. False when none fits. */
bool commons_find_window(struct commons *commons, const struct reach *reach, uint64_t bytes,
                         uint64_t alignment, uint64_t page_bytes, struct window *window);

/* NULL, or the first fault found. */
const char *commons_check(const struct commons *commons);

#endif
