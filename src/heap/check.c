/* The heap's validator. */
#include "heap/heap.h"

static const char *check_neighbours(const struct block *block)
{
    const struct block *before = block->before;
    const struct block *after = block->after;
    if (!block->bytes || (block->address | block->bytes) % QUANTUM_BYTES)
        return "a block is empty or not a whole number of quanta";
    if (before && (before->after != block || block_end(before) != block->address))
        return "a block does not touch the one before it";
    if (after && (after->before != block || after->address != block_end(block)))
        return "a block does not touch the one after it";
    if (block->state == BLOCK_FREE && after && after->state == BLOCK_FREE)
        return "two free blocks are not merged";
    return NULL;
}

static const char *check_bins(const struct bins *bins, uint64_t *bytes)
{
    for (unsigned bin = 0; bin < BINS; bin++) {
        uint64_t filled = bins->filled[bin / BIN_WORD_BITS];
        if (!bins->heads[bin] != !(filled >> (bin % BIN_WORD_BITS) & 1) ||
            !filled != !(bins->words >> (bin / BIN_WORD_BITS) & 1))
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

static const char *check_table(const struct heap *heap, uint64_t *bytes, size_t *cached)
{
    const struct table *table = &heap->table;
    size_t count = 0;
    size_t used = 1; /* the bare slot */
    EACH_ENTRY (entry, table) {
        uint64_t key = entry_key(entry);
        used += key != 0;
        if (key <= ENTRY_REMOVED)
            continue;
        const struct block *block = heap_record(heap, entry);
        const char *fault = check_neighbours(block);
        if (fault)
            return fault;
        if (block->state != BLOCK_TAKEN || block->address != key_address(key) ||
            (key_bytes(key) && block->bytes != key_bytes(key)) || table_find(table, block->address) != entry)
            return "an entry disagrees with its block, or cannot be found";
        *bytes += block->bytes;
        *cached += (key & ENTRY_CACHED) != 0;
        count++;
    }
    return count == table->count && used == table->used ? NULL : "the table has miscounted";
}

const char *heap_check(const struct heap *heap)
{
    const struct entry *entries = heap->table.entries;
    uint64_t bytes = 0;
    size_t cached = 0;
    const char *fault = check_table(heap, &bytes, &cached);
    for (int band = 0; band < BANDS && !fault; band++)
        fault = check_bins(&heap->bins[band], &bytes);
    if (fault)
        return fault;
    for (unsigned number = 0; number < CLASSES; number++)
        for (uint32_t slot = heap->classes[number].top; slot != BARE_SLOT; slot = entries[slot].extra) {
            uint64_t key = entry_key(&entries[slot]);
            if (!(key & ENTRY_CACHED) || size_class(key_bytes(key), CLASS_STEP_BITS) != number)
                return "a block is in the cache of the wrong size class";
            cached--;
        }
    if (cached)
        return "a cached block is in no cache";
    return bytes == heap_held_bytes(heap) ? NULL : "a heap's blocks do not add up to what it holds";
}
