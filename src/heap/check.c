/* The heap's validator. */
#include "heap/heap.h"

static const char *check_neighbours(const struct block *block)
{
    const struct block *before = block->before;
    const struct block *after = block->after;
    if (!block->bytes || (block->address | block->bytes) % GRAIN_BYTES)
        return "a block is empty or not a whole number of grains";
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

static const char *check_table(const struct heap *heap, uint64_t *bytes, size_t *shelved)
{
    const struct table *table = &heap->table;
    size_t count = 0;
    size_t used = 0;
    for (const struct entry *entry = table->entries; entry < table->entries + table_slots(table); entry++) {
        used += entry->key != 0;
        if (!entry->key || (entry->key & TAG_MASK) == TAG_NONE)
            continue;
        const struct block *block = heap_record(heap, entry);
        const char *fault = entry->key & TAG_MASK ? NULL : check_neighbours(block);
        if (fault)
            return fault;
        if (block->state != (entry->key & TAG_MASK ? BLOCK_EDGE : BLOCK_TAKEN) ||
            block->address != entry_address(entry) || block->bytes != heap_block_bytes(heap, entry) ||
            table_find(table, entry->key & ENTRY_NAME_MASK) != entry)
            return "an entry disagrees with its block, or cannot be found";
        *bytes += block->bytes;
        *shelved += (entry->key & ENTRY_SHELVED) != 0;
        count++;
    }
    return count == table->count && used == table->used ? NULL : "the table has miscounted";
}

const char *heap_check(const struct heap *heap)
{
    const struct entry *entries = heap->table.entries;
    uint64_t bytes = 0;
    size_t shelved = 0;
    const char *fault = check_table(heap, &bytes, &shelved);
    for (int side = 0; side < SIDES && !fault; side++)
        fault = check_bins(&heap->bins[side], &bytes);
    if (fault)
        return fault;
    for (unsigned shelf = 0; shelf < SHELVES; shelf++)
        for (uint32_t slot = heap->shelves[shelf].top; slot != BARE_SLOT; slot = entries[slot].extra) {
            if (!(entries[slot].key & ENTRY_SHELVED) ||
                size_class(entry_small_bytes(&entries[slot]), SHELF_STEP_BITS) != shelf)
                return "a block is on the wrong shelf";
            shelved--;
        }
    if (shelved)
        return "a shelved block is on no shelf";
    return bytes == heap_held_bytes(heap) ? NULL : "a heap's blocks do not add up to what it holds";
}
