/* Carving, merging and finding the blocks of a heap. */
#include "heap/heap.h"

#include "base/host.h"

#include <string.h>

enum { SLAB_RECORDS = 64 }; /* the first links the slabs */

struct block heap_bare_shelf;

/* Deep shelves for the smallest blocks and shallow ones for the largest bound the bytes left unmerged. */
static uint8_t shelf_depth(unsigned shelf)
{
    enum { LEAST = 4, MOST = 64 };
    unsigned doublings_below_large = (SHELVES - 1 - shelf) >> SHELF_STEP_BITS;
    return (uint8_t)min_u64(MOST, (uint64_t)LEAST << doublings_below_large);
}

void heap_init(struct heap *heap)
{
    memset(heap, 0, sizeof *heap);
    table_init(&heap->table, heap->first_chains);
    heap->shelf_below_bytes = LARGE_BYTES;
    for (unsigned shelf = 0; shelf < SHELVES; shelf++) {
        heap->shelves[shelf] = &heap_bare_shelf;
        heap->shelf_room[shelf] = shelf_depth(shelf);
    }
}

void heap_clear(struct heap *heap)
{
    table_clear(&heap->table);
    for (struct block *slab = heap->slabs, *next; slab; slab = next) {
        next = slab->next;
        host_free(slab, SLAB_RECORDS * sizeof *slab);
    }
    heap_init(heap);
}

bool heap_add_slab(struct heap *heap)
{
    struct block *slab = host_alloc(SLAB_RECORDS * sizeof *slab);
    if (!slab)
        return false;
    slab->next = heap->slabs;
    heap->slabs = slab;
    for (unsigned i = SLAB_RECORDS - 1; i > 0; i--)
        heap_recycle(heap, &slab[i]);
    return true;
}

/* Cuts block after bytes, and returns the rest, which is in no list. */
ALWAYS_INLINE struct block *split(struct heap *heap, struct block *block, uint64_t bytes)
{
    struct block *rest = heap_new_record(heap);
    rest->address = block->address + bytes;
    rest->bytes = block->bytes - bytes;
    rest->seq = block->seq;
    rest->before = block;
    rest->after = block->after;
    if (rest->after)
        rest->after->before = rest;
    block->after = rest;
    block->bytes = bytes;
    return rest;
}

/* Makes the first bytes of a block that has left the bins live. */
ALWAYS_INLINE struct block *make_live(struct heap *heap, struct bins *bins, struct block *block,
                                      uint64_t bytes)
{
    if (likely(block->bytes > bytes))
        bins_insert(bins, split(heap, block, bytes));
    block->state = BLOCK_LIVE;
    block->uses = NULL;
    table_insert(&heap->table, block);
    return block;
}

struct block *heap_take_from_bins(struct heap *heap, uint64_t bytes)
{
    struct bins *bins = &heap->bins[side_of(bytes)];
    struct block *block = bins_find(bins, bytes);
    if (unlikely(!block || !heap_reserve(heap)))
        return NULL;
    bins_remove(bins, block);
    return make_live(heap, bins, block, bytes);
}

struct block *heap_carve(struct heap *heap, struct block *free_block, uint64_t address, uint64_t bytes)
{
    struct bins *bins = &heap->bins[side_of(bytes)];
    struct block *block = free_block;
    assert(address >= block->address && address + bytes <= block_end(block));
    bins_remove(bins, block);
    if (address > block->address) {
        block = split(heap, free_block, address - free_block->address);
        bins_insert(bins, free_block);
    }
    return make_live(heap, bins, block, bytes);
}

struct block *heap_take_aligned(struct heap *heap, uint64_t bytes, uint64_t alignment)
{
    if (alignment <= GRAIN_BYTES)
        return heap_take(heap, bytes);
    const struct bins *bins = &heap->bins[side_of(bytes)];
    struct block *block = bins_find(bins, bytes);
    if (block && round_up(block->address, alignment) + bytes > block_end(block))
        block = bins_find(bins, bytes + alignment - GRAIN_BYTES);
    if (!block || !heap_reserve(heap))
        return NULL;
    return heap_carve(heap, block, round_up(block->address, alignment), bytes);
}

/* block takes in the one after it. */
ALWAYS_INLINE void absorb(struct heap *heap, struct block *block)
{
    struct block *after = block->after;
    block->bytes += after->bytes;
    block->seq = max_u64(block->seq, after->seq);
    block->after = after->after;
    if (block->after)
        block->after->before = block;
    heap_recycle(heap, after);
}

struct block *heap_merge_on(struct heap *heap, struct block *block, enum side side)
{
    struct bins *bins = &heap->bins[side];
    if (block->after && block->after->state == BLOCK_FREE) {
        bins_remove(bins, block->after);
        absorb(heap, block);
    }
    if (block->before && block->before->state == BLOCK_FREE) {
        block = block->before;
        bins_remove(bins, block);
        absorb(heap, block);
    }
    bins_insert(bins, block);
    return block;
}

void heap_merge(struct heap *heap, struct block *block)
{
    heap_merge_on(heap, block, side_of(block->bytes));
}

bool heap_clear_shelves(struct heap *heap)
{
    bool any = false;
    for (unsigned shelf = 0; shelf < SHELVES; shelf++)
        while (heap->shelves[shelf] != &heap_bare_shelf) {
            struct block *block = heap->shelves[shelf];
            heap->shelves[shelf] = block->below;
            heap->shelf_room[shelf]++;
            heap_detach(heap, block);
            heap_merge(heap, block);
            any = true;
        }
    return any;
}

static struct block *if_holder(struct block *block, uint64_t address)
{
    return block->state == BLOCK_LIVE && address - block->address < block_requested_bytes(block) ? block
                                                                                                 : NULL;
}

struct block *heap_find_holder(const struct heap *heap, uint64_t address)
{
    size_t chains = table_chains(&heap->table);
    uint64_t start = round_down(address, GRAIN_BYTES);
    for (size_t tries = 0; tries < chains / 4 && start; tries++, start -= GRAIN_BYTES) {
        struct block *block = table_find(&heap->table, start);
        if (block)
            return if_holder(block, address);
    }
    for (size_t i = 0; i < chains; i++)
        for (struct block *block = heap->table.chains[i]; block; block = block->next)
            if (if_holder(block, address))
                return block;
    return NULL;
}

uint64_t heap_largest_free_bytes(const struct heap *heap)
{
    uint64_t largest = 0;
    for (int side = 0; side < SIDES; side++) {
        const struct bins *bins = &heap->bins[side];
        if (!bins->levels)
            continue;
        unsigned level = log2_floor(bins->levels);
        for (struct block *block = bins->heads[level * BIN_STEPS + log2_floor(bins->steps[level])]; block;
             block = block->next)
            largest = max_u64(largest, side == SIDE_SMALL ? min_u64(block->bytes, LARGE_BYTES - GRAIN_BYTES)
                                       : block->bytes >= LARGE_BYTES ? block->bytes
                                                                     : 0);
    }
    for (unsigned shelf = 0; shelf < SHELVES; shelf++)
        largest = max_u64(largest, heap->shelves[shelf]->bytes);
    return largest;
}
