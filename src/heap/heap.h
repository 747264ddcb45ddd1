/* A heap carves blocks from the spans of addresses that it has been given, and finds them again by address.
 *
 * A freed small block first goes on a shelf, unmerged, where the next request of about its size finds it.
 * All others merge with their free neighbours and go in the bins. Every free block carries one number,
 * seq, and a merged block carries the highest of its parts. A heap has no lock of its own. */
#ifndef FOREBAY_HEAP_HEAP_H
#define FOREBAY_HEAP_HEAP_H

#include "heap/bins.h"
#include "heap/table.h"

/* One shelf to each eighth of a power of two below LARGE_BYTES, and one above that stays empty. */
enum { SHELF_STEP_BITS = 3, SHELVES = 81 };

struct heap {
    struct table table;
    uint64_t shelf_below_bytes; /* smaller blocks are shelved: LARGE_BYTES, or 0 for exact fits only */
    struct block *spare;        /* unused records, through next */
    size_t spares;
    struct block *slabs;
    uint64_t held_bytes[SIDES];
    uint8_t shelf_room[SHELVES];
    struct block *shelves[SHELVES]; /* through below, down to heap_bare_shelf */
    struct bins bins[SIDES];
    struct block *first_chains[1 << TABLE_FIRST_BITS];
};

/* Has no bytes, so that an empty shelf fails the same test as a block that is too small. */
extern struct block heap_bare_shelf;

void heap_init(struct heap *heap);
/* Frees the heap's records, whatever their state. */
void heap_clear(struct heap *heap);

/* Makes sure of enough spare records for any one call below. False when host memory is out. */
bool heap_add_slab(struct heap *heap);
ALWAYS_INLINE bool heap_reserve(struct heap *heap)
{
    enum { ENOUGH = 6 };
    return likely(heap->spares >= ENOUGH) || heap_add_slab(heap);
}

static inline uint64_t heap_held_bytes(const struct heap *heap)
{
    return heap->held_bytes[SIDE_SMALL] + heap->held_bytes[SIDE_LARGE];
}

/* ---- Blocks. Sizes are multiples of GRAIN_BYTES. ---- */

struct block *heap_take_from_bins(struct heap *heap, uint64_t bytes);
struct block *heap_take_aligned(struct heap *heap, uint64_t bytes, uint64_t alignment);
/* Makes a live block of part of a free one. Reserve first. */
struct block *heap_carve(struct heap *heap, struct block *free_block, uint64_t address, uint64_t bytes);

/* A live block of at least bytes (a shelved one may be a quarter, or one grain, larger), or NULL. */
ALWAYS_INLINE struct block *heap_take(struct heap *heap, uint64_t bytes)
{
    if (likely(bytes < heap->shelf_below_bytes)) {
        unsigned shelf = size_class(bytes, SHELF_STEP_BITS);
        shelf += heap->shelves[shelf]->bytes < bytes;
        struct block *block = heap->shelves[shelf];
        if (likely(block->bytes)) {
            heap->shelves[shelf] = block->below;
            heap->shelf_room[shelf]++;
            block->uses = NULL;
            block->state = BLOCK_LIVE;
            return block;
        }
    }
    return heap_take_from_bins(heap, bytes);
}

/* The live block that starts at address, or NULL. */
ALWAYS_INLINE struct block *heap_find(const struct heap *heap, uint64_t address)
{
    struct block *block = table_find(&heap->table, address);
    return likely(block && block->state == BLOCK_LIVE) ? block : NULL;
}

/* The live block that holds address. The time grows with the offset, up to one walk of the table. */
struct block *heap_find_holder(const struct heap *heap, uint64_t address);

/* A live block stops being found, and stays out of the bins until heap_merge. */
ALWAYS_INLINE void heap_detach(struct heap *heap, struct block *block)
{
    table_remove(&heap->table, block);
    block->state = BLOCK_DETACHED;
}

/* Frees a detached block, with its seq set. */
void heap_merge(struct heap *heap, struct block *block);

/* Frees a live block. */
ALWAYS_INLINE void heap_put(struct heap *heap, struct block *block, uint64_t seq)
{
    block->seq = seq;
    if (likely(block->bytes < heap->shelf_below_bytes)) {
        unsigned shelf = size_class(block->bytes, SHELF_STEP_BITS);
        if (likely(heap->shelf_room[shelf])) {
            heap->shelf_room[shelf]--;
            block->state = BLOCK_SHELVED;
            block->below = heap->shelves[shelf];
            heap->shelves[shelf] = block;
            return;
        }
    }
    heap_detach(heap, block);
    heap_merge(heap, block);
}

/* Merges every shelved block. Returns whether there was one. */
bool heap_clear_shelves(struct heap *heap);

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

/* Takes a free or detached block out of the heap, which splits its span. region is as in struct span. */
void heap_drop(struct heap *heap, struct block *block, enum side side, uint64_t region);

static inline bool block_is_whole_span(const struct block *block)
{
    return (!block->before || block->before->state == BLOCK_EDGE) &&
           (!block->after || block->after->state == BLOCK_EDGE);
}

uint64_t heap_largest_free_bytes(const struct heap *heap);

/* NULL, or the first fault found. detached_bytes is what the caller holds in detached blocks. */
const char *heap_check(const struct heap *heap, uint64_t detached_bytes);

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

struct block *heap_merge_on(struct heap *heap, struct block *block, enum side side);

#endif
