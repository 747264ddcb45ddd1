/* A heap carves blocks from the spans of addresses that it has been given, and finds them again by address.
 *
 * A freed small block first goes on a shelf, unmerged, where the next request of about its size finds it.
 * All others merge with their free neighbours and go in the bins. Every free block carries one number,
 * seq; a merged block carries the highest of its parts, and the shelves the highest that they have seen.
 * A heap has no lock of its own. A pointer to an entry is good until the next take or reserve. */
#ifndef FOREBAY_HEAP_HEAP_H
#define FOREBAY_HEAP_HEAP_H

#include "heap/bins.h"
#include "heap/table.h"

/* One shelf to each eighth of a power of two below LARGE_BYTES, and one above that stays empty. */
enum { SHELF_STEP_BITS = 3, SHELVES = 81, SLAB_RECORDS = 64 };

struct heap {
    _Atomic uintptr_t hint; /* table_hint, for prefetching without the lock */
    struct block **slabs;
    size_t slab_count;
    size_t slab_capacity;

    OWN_LINE struct table table;
    struct block *spare; /* unused records, through next */
    size_t spares;

    uint64_t held_bytes[SIDES];
    uint64_t shelf_below_bytes; /* smaller blocks are shelved: LARGE_BYTES, or 0 for exact fits only */
    uint64_t shelf_seq;
    uint64_t least_depth; /* of a shelf */
    struct shelf {
        uint32_t top;  /* the slot of its newest block's entry, which links to the next; or BARE_SLOT */
        int16_t room;  /* for more blocks; below 0 after its depth has fallen */
        int16_t depth; /* the most blocks that it may hold */
    } shelves[SHELVES];
    struct bins bins[SIDES];
    OWN_LINE struct entry first_entries[TABLE_FIRST_SLOTS];
};

/* Of a zeroed heap. */
void heap_init(struct heap *heap);
/* Frees the heap's records, whatever their state, and leaves it as new. */
void heap_clear(struct heap *heap);

/* Makes sure of records and entries for a new span and a block from it. False when host memory is out. */
enum { HEAP_RESERVE = 6 };
bool heap_make_room(struct heap *heap);
ALWAYS_INLINE bool heap_reserve(struct heap *heap)
{
    return likely(heap->spares >= HEAP_RESERVE && heap->table.used + HEAP_RESERVE <= heap->table.most_used) ||
           heap_make_room(heap);
}

static inline uint64_t heap_held_bytes(const struct heap *heap)
{
    return heap->held_bytes[SIDE_SMALL] + heap->held_bytes[SIDE_LARGE];
}

/* ---- Entries ---- */

ALWAYS_INLINE struct block *heap_record(const struct heap *heap, const struct entry *entry)
{
    return &heap->slabs[entry->record / SLAB_RECORDS][entry->record % SLAB_RECORDS];
}

ALWAYS_INLINE uint64_t heap_block_bytes(const struct heap *heap, const struct entry *entry)
{
    return entry_small_bytes(entry) ? entry_small_bytes(entry) : heap_record(heap, entry)->bytes;
}

ALWAYS_INLINE uint64_t heap_requested_bytes(const struct heap *heap, const struct entry *entry)
{
    return entry_small_bytes(entry) ? entry->extra : heap_record(heap, entry)->bytes - entry->extra;
}

/* The seq that a live block had when it was taken, or a later one. */
static inline uint64_t heap_taken_seq(const struct heap *heap, const struct entry *entry)
{
    return entry->key & ENTRY_REUSED ? heap->shelf_seq : heap_record(heap, entry)->seq;
}

/* ---- Blocks. bytes is a multiple of GRAIN_BYTES, and no less than requested_bytes. ---- */

struct entry *heap_take_from_bins(struct heap *heap, uint64_t bytes, uint64_t requested_bytes);
struct entry *heap_take_aligned(struct heap *heap, uint64_t bytes, uint64_t requested_bytes,
                                uint64_t alignment);
/* Makes a live block of part of a free one. Reserve first. */
struct entry *heap_carve(struct heap *heap, struct block *free_block, uint64_t address, uint64_t bytes,
                         uint64_t requested_bytes);

/* A live block of at least bytes (a small one may be a quarter, or one grain, larger), or NULL. */
ALWAYS_INLINE struct entry *heap_take(struct heap *heap, uint64_t bytes, uint64_t requested_bytes)
{
    if (likely(bytes < heap->shelf_below_bytes)) {
        struct entry *entries = heap->table.entries;
        struct shelf *shelf = &heap->shelves[size_class(bytes, SHELF_STEP_BITS)];
        /* The shelf of its own size may hold a smaller block. Any on the next one fits. */
        shelf += entry_small_bytes(&entries[shelf->top]) < bytes;
        if (likely(shelf->top != BARE_SLOT)) {
            struct entry *entry = &entries[shelf->top];
            shelf->top = entry->extra;
            shelf->room++;
            entry->key = (entry->key & ~(uint64_t)ENTRY_FLAGS) | ENTRY_LIVE | ENTRY_REUSED;
            entry->extra = (uint32_t)requested_bytes;
            return entry;
        }
    }
    return heap_take_from_bins(heap, bytes, requested_bytes);
}

/* The live block that starts at address, or NULL. */
ALWAYS_INLINE struct entry *heap_find(const struct heap *heap, uint64_t address)
{
    struct entry *entry = table_find(&heap->table, entry_name(address, TAG_BLOCK));
    return likely(entry && entry->key & ENTRY_LIVE) ? entry : NULL;
}

/* The live block that holds address. The time grows with the offset, up to one walk of the table. */
struct entry *heap_find_holder(const struct heap *heap, uint64_t address);

/* A live block stops being found, and stays out of use until it is put or extracted. */
static inline void heap_detach(struct entry *entry)
{
    entry->key &= ~(uint64_t)ENTRY_LIVE;
}

static inline struct entry *heap_find_detached(const struct heap *heap, uint64_t address)
{
    return table_find(&heap->table, entry_name(address, TAG_BLOCK));
}

/* heap_put, with no try at a shelf. */
void heap_merge(struct heap *heap, struct entry *entry, uint64_t seq);

/* Frees a live or detached block. */
ALWAYS_INLINE void heap_put(struct heap *heap, struct entry *entry, uint64_t seq)
{
    uint64_t bytes = entry_small_bytes(entry);
    struct shelf *shelf = &heap->shelves[size_class(bytes, SHELF_STEP_BITS)];
    if (unlikely(shelf->room <= 0 || !heap->shelf_below_bytes)) {
        heap_merge(heap, entry, seq);
        return;
    }
    heap->shelf_seq = max_u64(heap->shelf_seq, seq);
    entry->key = (entry->key & ~(uint64_t)ENTRY_FLAGS) | ENTRY_SHELVED;
    entry->extra = shelf->top;
    shelf->top = (uint32_t)(entry - heap->table.entries);
    shelf->room--;
}

/* After a change to least_depth. */
void heap_size_shelves(struct heap *heap);
/* Merges every shelved block of about least_bytes or more. Returns whether there was one. */
bool heap_clear_shelves(struct heap *heap, uint64_t least_bytes);

/* ---- Spans. Reserve before each call. ---- */

struct span {
    uint64_t address;
    uint64_t bytes;
    uint64_t seq;
    uint64_t region; /* large spans that touch are joined when this is the same and not 0 */
    enum side side;
};

/* Returns the free block that now holds the span. */
struct block *heap_add_span(struct heap *heap, const struct span *span);

/* Takes a detached block out of the table, to be dropped. */
static inline struct block *heap_extract(struct heap *heap, struct entry *entry, uint64_t seq)
{
    struct block *block = heap_record(heap, entry);
    table_remove(&heap->table, entry);
    block->seq = seq;
    return block;
}

/* Takes a free or extracted block out of the heap, which splits its span. region is as in struct span. */
void heap_drop(struct heap *heap, struct block *block, enum side side, uint64_t region);

static inline bool block_is_whole_span(const struct block *block)
{
    return (!block->before || block->before->state == BLOCK_EDGE) &&
           (!block->after || block->after->state == BLOCK_EDGE);
}

uint64_t heap_largest_free_bytes(const struct heap *heap);

/* NULL, or the first fault found. */
const char *heap_check(const struct heap *heap);

/* For the heap's own files. */
ALWAYS_INLINE struct block *heap_new_record(struct heap *heap)
{
    struct block *block = heap->spare;
    assert(block);
    heap->spare = block->next;
    heap->spares--;
    return block;
}

ALWAYS_INLINE void heap_recycle(struct heap *heap, struct block *block)
{
    block->next = heap->spare;
    heap->spare = block;
    heap->spares++;
}

/* Puts a block that is in no list in the bins, merged with its free neighbours, and returns the whole. */
struct block *heap_merge_on(struct heap *heap, struct block *block, enum side side);

#endif
