/* Carving, merging and finding the blocks of a heap. */
#include "heap/heap.h"

#include "base/host.h"

#include <string.h>

/* Shelved blocks scatter the live ones, so each shelf may hold only a small share of the heap's bytes. */
void heap_size_shelves(struct heap *heap)
{
    enum { MOST = 256, SHARES = 512, STEPS = 1 << SHELF_STEP_BITS };
    uint64_t share_bytes = max_u64(heap->held_bytes[SIDE_SMALL] / SHARES, 64 * KIB);
    for (unsigned number = 1; number < SHELVES; number++) { /* shelf 0 is a large block's, and has no room */
        struct shelf *shelf = &heap->shelves[number];
        uint64_t block_bytes = GRAIN_BYTES * STEPS / 2 << number / STEPS; /* about */
        int16_t depth = (int16_t)min_u64(heap->least_depth + share_bytes / block_bytes, MOST);
        shelf->room = (int16_t)(shelf->room + depth - shelf->depth);
        shelf->depth = depth;
    }
}

/* Relaxed: a wrong hint only wastes a prefetch. */
static void publish_hint(struct heap *heap)
{
    atomic_store_explicit(&heap->hint, table_hint(&heap->table), memory_order_relaxed);
}

void heap_init(struct heap *heap)
{
    table_init(&heap->table, heap->first_entries);
    publish_hint(heap);
    heap->shelf_below_bytes = LARGE_BYTES;
    heap->least_depth = 2;
    heap_size_shelves(heap);
}

void heap_clear(struct heap *heap)
{
    table_clear(&heap->table);
    for (size_t i = 0; i < heap->slab_count; i++)
        host_free(heap->slabs[i], SLAB_RECORDS * sizeof(struct block));
    host_free(heap->slabs, heap->slab_capacity * sizeof(struct block *));
    memset(&heap->slabs, 0, sizeof *heap - offsetof(struct heap, slabs));
    heap_init(heap);
}

static bool add_slab(struct heap *heap)
{
    if (heap->slab_count == heap->slab_capacity) {
        size_t capacity = heap->slab_capacity * 2 + 2;
        struct block **slabs = capacity > UINT32_MAX / SLAB_RECORDS
                                   ? NULL
                                   : host_grow(heap->slabs, heap->slab_capacity * sizeof(struct block *),
                                               capacity * sizeof(struct block *));
        if (!slabs)
            return false;
        heap->slabs = slabs;
        heap->slab_capacity = capacity;
    }
    struct block *slab = host_alloc(SLAB_RECORDS * sizeof *slab);
    if (!slab)
        return false;
    for (unsigned i = SLAB_RECORDS; i-- > 0;) {
        slab[i].number = (uint32_t)(heap->slab_count * SLAB_RECORDS + i);
        heap_recycle(heap, &slab[i]);
    }
    heap->slabs[heap->slab_count++] = slab;
    return true;
}

/* The shelves link slots, so they are stacked again when the entries have moved. */
static void restack_shelves(struct heap *heap)
{
    for (unsigned shelf = 0; shelf < SHELVES; shelf++)
        heap->shelves[shelf].top = BARE_SLOT;
    for (size_t slot = 0; slot < table_slots(&heap->table); slot++) {
        struct entry *entry = &heap->table.entries[slot];
        if (entry->key & ENTRY_SHELVED) {
            struct shelf *shelf = &heap->shelves[size_class(entry_small_bytes(entry), SHELF_STEP_BITS)];
            entry->extra = shelf->top;
            shelf->top = (uint32_t)slot;
        }
    }
}

bool heap_make_room(struct heap *heap)
{
    if (heap->table.used + HEAP_RESERVE > heap->table.most_used) {
        if (!table_rebuild(&heap->table))
            return false;
        restack_shelves(heap);
        publish_hint(heap);
    }
    return heap->spares >= HEAP_RESERVE || add_slab(heap);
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

/* Whether a block may serve requests up to a quarter smaller than itself. Not if it ends just inside a page:
 * its unused end alone would keep that page from moving. */
ALWAYS_INLINE bool suits_a_shelf(uint64_t address, uint64_t bytes)
{
    uint64_t bytes_in_last_page = (address + bytes - 1) % LEAST_PAGE_BYTES + 1;
    return bytes < LARGE_BYTES &&
           likely(bytes_in_last_page > bytes / 4 + GRAIN_BYTES || bytes_in_last_page >= bytes);
}

/* Makes the first bytes of a block that has left the bins live. */
ALWAYS_INLINE struct entry *make_live(struct heap *heap, struct bins *bins, struct block *block,
                                      uint64_t bytes, uint64_t requested_bytes)
{
    bool small = suits_a_shelf(block->address, bytes); /* the entry of any other is as a large block's */
    if (likely(block->bytes > bytes))
        bins_insert(bins, split(heap, block, bytes));
    block->state = BLOCK_TAKEN;
    block->uses = NULL;
    struct entry *entry =
        table_insert(&heap->table, entry_name(block->address, TAG_BLOCK) | (small ? bytes : 0) | ENTRY_LIVE,
                     block->number);
    entry->extra = (uint32_t)(small ? requested_bytes : bytes - requested_bytes);
    return entry;
}

struct entry *heap_take_from_bins(struct heap *heap, uint64_t bytes, uint64_t requested_bytes)
{
    struct bins *bins = &heap->bins[side_of(bytes)];
    struct block *block = bins_find(bins, bytes);
    if (unlikely(!block || !heap_reserve(heap)))
        return NULL;
    /* Once blocks are being reused, carve them to the size of a shelf, where any request of it will fit. */
    if (bytes < heap->shelf_below_bytes && heap->shelf_seq) {
        uint64_t rounded = round_up(bytes, (uint64_t)1 << (log2_floor(bytes) - SHELF_STEP_BITS));
        bytes = rounded <= block->bytes && suits_a_shelf(block->address, rounded) ? rounded : bytes;
    }
    bins_remove(bins, block);
    return make_live(heap, bins, block, bytes, requested_bytes);
}

struct entry *heap_carve(struct heap *heap, struct block *free_block, uint64_t address, uint64_t bytes,
                         uint64_t requested_bytes)
{
    struct bins *bins = &heap->bins[side_of(bytes)];
    struct block *block = free_block;
    assert(address >= block->address && address + bytes <= block_end(block) && address < MAX_ADDRESS);
    bins_remove(bins, block);
    if (address > block->address) {
        block = split(heap, free_block, address - free_block->address);
        bins_insert(bins, free_block);
    }
    return make_live(heap, bins, block, bytes, requested_bytes);
}

struct entry *heap_take_aligned(struct heap *heap, uint64_t bytes, uint64_t requested_bytes,
                                uint64_t alignment)
{
    if (alignment <= GRAIN_BYTES)
        return heap_take(heap, bytes, requested_bytes);
    const struct bins *bins = &heap->bins[side_of(bytes)];
    struct block *block = bins_find(bins, bytes);
    if (block && round_up(block->address, alignment) + bytes > block_end(block))
        block = bins_find(bins, bytes + alignment - GRAIN_BYTES);
    if (!block || !heap_reserve(heap))
        return NULL;
    return heap_carve(heap, block, round_up(block->address, alignment), bytes, requested_bytes);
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

ALWAYS_INLINE struct block *merge(struct heap *heap, struct block *block, enum side side)
{
    struct bins *bins = &heap->bins[side];
    /* Both are read first, so that a mispredicted branch on one does not delay the read of the other.
     * The block itself stands in for a missing neighbour. */
    assert(block->state == BLOCK_TAKEN);
    bool after_is_free = block_or(block->after, block)->state == BLOCK_FREE;
    bool before_is_free = block_or(block->before, block)->state == BLOCK_FREE;
    if (after_is_free) {
        bins_remove(bins, block->after);
        absorb(heap, block);
    }
    if (before_is_free) {
        block = block->before;
        bins_remove(bins, block);
        absorb(heap, block);
    }
    bins_insert(bins, block);
    return block;
}

struct block *heap_merge_on(struct heap *heap, struct block *block, enum side side)
{
    return merge(heap, block, side);
}

void heap_merge(struct heap *heap, struct entry *entry, uint64_t seq)
{
    struct block *block = heap_extract(heap, entry, seq);
    merge(heap, block, side_of(block->bytes));
}

bool heap_clear_shelves(struct heap *heap, uint64_t least_bytes)
{
    bool any = false;
    for (struct shelf *shelf = &heap->shelves[size_class(least_bytes, SHELF_STEP_BITS)];
         shelf < heap->shelves + SHELVES; shelf++)
        while (shelf->top != BARE_SLOT) {
            struct entry *entry = &heap->table.entries[shelf->top];
            shelf->top = entry->extra;
            shelf->room++;
            heap_merge(heap, entry, heap->shelf_seq);
            any = true;
        }
    return any;
}

static struct entry *if_holder(const struct heap *heap, struct entry *entry, uint64_t address)
{
    return entry->key & ENTRY_LIVE && address - entry_address(entry) < heap_requested_bytes(heap, entry)
               ? entry
               : NULL;
}

struct entry *heap_find_holder(const struct heap *heap, uint64_t address)
{
    size_t slots = table_slots(&heap->table);
    uint64_t start = round_down(address, GRAIN_BYTES);
    for (size_t tries = 0; tries < slots / 4 && start; tries++, start -= GRAIN_BYTES) {
        struct entry *entry = table_find(&heap->table, entry_name(start, TAG_BLOCK));
        if (entry)
            return if_holder(heap, entry, address);
    }
    for (size_t slot = 0; slot < slots; slot++)
        if (if_holder(heap, &heap->table.entries[slot], address))
            return &heap->table.entries[slot];
    return NULL;
}

static uint64_t largest_in(const struct bins *bins)
{
    uint64_t largest = 0;
    unsigned word = log2_floor(bins->words);
    for (const struct block *block = bins->heads[word * BIN_WORD_BITS + log2_floor(bins->filled[word])];
         block; block = block->next)
        largest = max_u64(largest, block->bytes);
    return largest;
}

uint64_t heap_largest_free_bytes(const struct heap *heap)
{
    uint64_t largest = largest_in(&heap->bins[SIDE_LARGE]);
    if (largest >= LARGE_BYTES)
        return largest;
    largest = min_u64(largest_in(&heap->bins[SIDE_SMALL]), LARGE_BYTES - GRAIN_BYTES);
    for (unsigned shelf = 0; shelf < SHELVES; shelf++)
        largest = max_u64(largest, entry_small_bytes(&heap->table.entries[heap->shelves[shelf].top]));
    return largest;
}
