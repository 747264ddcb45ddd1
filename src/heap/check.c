/* The heap's validator. */
#include "heap/heap.h"

static const char *check_neighbours(const struct block *block)
{
    const struct block *before = block->before;
    const struct block *after = block->after;
    if (!block->bytes || (block->address | block->bytes) % GRAIN_BYTES)
        return "a block is empty or not a whole number of grains";
    if (before && (before->after != block || round_down(block_end(before), GRAIN_BYTES) != block->address))
        return "a block does not touch the one before it";
    if (after && (after->before != block || round_down(after->address, GRAIN_BYTES) != block_end(block)))
        return "a block does not touch the one after it";
    if (block->state == BLOCK_FREE && after && after->state == BLOCK_FREE)
        return "two free blocks are not merged";
    return NULL;
}

static const char *check_bins(const struct bins *bins, uint64_t *bytes)
{
    for (unsigned bin = 0; bin < BINS; bin++) {
        unsigned steps = bins->steps[bin / BIN_STEPS];
        if (!bins->heads[bin] != !(steps >> (bin % BIN_STEPS) & 1) ||
            !steps != !(bins->levels >> (bin / BIN_STEPS) & 1))
            return "a bitmap disagrees with its bin";
        for (const struct block *block = bins->heads[bin]; block; block = block->next) {
            const char *fault = check_neighbours(block);
            if (fault)
                return fault;
            if (block->state != BLOCK_FREE || block->bin != bin || bin_of(block->bytes) != bin ||
                *block->link != block)
                return "a block is in the wrong bin";
            *bytes += block->bytes;
        }
    }
    return NULL;
}

static const char *check_table(const struct table *table, uint64_t *bytes, size_t *shelved)
{
    size_t count = 0;
    for (size_t i = 0; i < table_chains(table); i++)
        for (const struct block *block = table->chains[i]; block; block = block->next, count++) {
            const char *fault = block->state == BLOCK_EDGE ? NULL : check_neighbours(block);
            if (fault)
                return fault;
            if (block->state == BLOCK_FREE || block->state == BLOCK_DETACHED ||
                table_find(table, block->address) != block)
                return "the table holds a block that it should not";
            *bytes += block->bytes;
            *shelved += block->state == BLOCK_SHELVED;
        }
    return count == table->count ? NULL : "the table has miscounted";
}

const char *heap_check(const struct heap *heap, uint64_t detached_bytes)
{
    uint64_t bytes = detached_bytes;
    size_t shelved = 0;
    const char *fault = check_table(&heap->table, &bytes, &shelved);
    for (int side = 0; side < SIDES && !fault; side++)
        fault = check_bins(&heap->bins[side], &bytes);
    if (fault)
        return fault;
    for (unsigned shelf = 0; shelf < SHELVES; shelf++)
        for (const struct block *block = heap->shelves[shelf]; block != &heap_bare_shelf;
             block = block->below) {
            if (block->state != BLOCK_SHELVED || size_class(block->bytes, SHELF_STEP_BITS) != shelf)
                return "a block is on the wrong shelf";
            shelved--;
        }
    if (shelved)
        return "a shelved block is on no shelf";
    return bytes == heap_held_bytes(heap) ? NULL : "a heap's blocks do not add up to what it holds";
}
