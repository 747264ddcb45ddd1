/* Carving, merging and finding the blocks of a heap. */
#include "heap/heap.h"

#include "base/host.h"

#include <string.h>

/* ---- Records ---- */

ALWAYS_INLINE struct block *new_record(struct heap *heap)
{
    struct block *block = heap->spare;
    assert(block);
    heap->spare = block->next;
    heap->spares--;
    return block;
}

ALWAYS_INLINE void recycle(struct heap *heap, struct block *block)
{
    block->next = heap->spare;
    heap->spare = block;
    heap->spares++;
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
}

void heap_clear(struct heap *heap)
{
    table_clear(&heap->table);
    for (size_t i = 0; i < heap->slab_count; i++)
        host_free(heap->slabs[i], sizeof(struct slab));
    host_free(heap->slabs, heap->slab_capacity * sizeof(struct slab *));
    memset(&heap->slabs, 0, sizeof *heap - offsetof(struct heap, slabs));
    heap_init(heap);
}

static bool add_slab(struct heap *heap)
{
    struct slab *slab = NULL;
    if (heap->slab_count < UINT32_MAX / SLAB_RECORDS &&
        HOST_RESERVE(heap->slabs, heap->slab_capacity, heap->slab_count + 1))
        slab = host_alloc(sizeof *slab);
    if (!slab)
        return false;
    for (unsigned i = SLAB_RECORDS; i-- > 0;) {
        slab->records[i].number = (uint32_t)(heap->slab_count * SLAB_RECORDS + i);
        recycle(heap, &slab->records[i]);
    }
    heap->slabs[heap->slab_count++] = slab;
    return true;
}

/* The caches link slots, which a rebuild changes. Meanwhile they link record numbers plus 1, so that their
 * order, and with it which block a request gets, does not depend on the hash of an address. */
static void relink_classes(struct heap *heap, bool by_slot)
{
    for (struct class_cache *cache = heap->classes; cache < heap->classes + CLASSES; cache++)
        for (uint32_t *link = &cache->top; *link != BARE_SLOT;) {
            uint32_t number = *link - 1;
            struct entry *entry =
                by_slot
                    ? table_find(&heap->table,
                                 heap->slabs[number / SLAB_RECORDS]->records[number % SLAB_RECORDS].address)
                    : &heap->table.entries[*link];
            *link = by_slot ? (uint32_t)(entry - heap->table.entries) : entry->record + 1;
            link = &entry->extra;
        }
}

bool heap_make_room(struct heap *heap)
{
    if (heap->table.used >= heap->table.most_used) {
        relink_classes(heap, false);
        bool rebuilt = table_rebuild(&heap->table);
        relink_classes(heap, true);
        publish_hint(heap);
        if (!rebuilt)
            return false;
    }
    return heap_has_room(heap) || add_slab(heap);
}

/* ---- Taking ---- */

/* Cuts block after bytes, and returns the rest, which is in no list. */
ALWAYS_INLINE struct block *split(struct heap *heap, struct block *block, uint64_t bytes)
{
    struct block *rest = new_record(heap);
    rest->address = block->address + bytes;
    rest->bytes = block->bytes - bytes;
    rest->seq = block->seq;
    rest->band = block->band;
    block_join(rest, block->after);
    block_join(block, rest);
    block->bytes = bytes;
    return rest;
}

/* Whether a block may serve requests up to a quarter smaller than itself. Not if it ends just inside a page:
 * its unused end alone would keep that page from moving. */
ALWAYS_INLINE bool suits_a_cache(uint64_t address, uint64_t bytes)
{
    uint64_t bytes_in_last_page = (address + bytes - 1) % LEAST_PAGE_BYTES + 1;
    return bytes < MEDIUM_BYTES &&
           likely(bytes_in_last_page > bytes / 4 + QUANTUM_BYTES || bytes_in_last_page >= bytes);
}

static uint64_t bytes_before_alignment(const struct block *block, uint64_t alignment)
{
    return round_up(block->address, alignment) - block->address;
}

/* Of a block that has left the bins. */
ALWAYS_INLINE uint64_t make_live(struct heap *heap, struct block *block, uint64_t bytes,
                                 uint64_t requested_bytes, struct tag tag)
{
    /* Once blocks are being reused, carve them to the size of a class, where any request of it will fit. */
    if (bytes < MEDIUM_BYTES && heap->class_bytes && heap->cached_seq) {
        uint64_t rounded = round_up(bytes, power_of_two_floor(bytes) >> CLASS_STEP_BITS);
        bytes = rounded <= block->bytes && suits_a_cache(block->address, rounded) ? rounded : bytes;
    }
    if (likely(block->bytes > bytes))
        bins_insert(&heap->bins[band_of(bytes)], split(heap, block, bytes));
    block->state = BLOCK_TAKEN;
    block->uses = NULL;
    assert(block->address < MAX_ADDRESS && bytes < LARGE_BYTES);
    uint64_t cached_bytes = suits_a_cache(block->address, bytes) ? bytes : 0;
    uint64_t flags = ENTRY_LIVE | heap_keep_tag(heap, block->number, tag);
    table_insert(&heap->table, entry_name(block->address) | cached_bytes | flags, block->number,
                 (uint32_t)requested_bytes);
    return block->address;
}

uint64_t heap_take_from_bins(struct heap *heap, uint64_t bytes, uint64_t requested_bytes, uint64_t alignment,
                             struct tag tag)
{
    struct block *block = bins_find(&heap->bins[band_of(bytes)], bytes);
    if (unlikely(block && bytes_before_alignment(block, alignment) + bytes > block->bytes))
        block = bins_find(&heap->bins[band_of(bytes)], bytes + alignment - QUANTUM_BYTES);
    if (unlikely(!block || !heap_has_room(heap)))
        return 0;
    bins_remove(&heap->bins[block->band], block);
    if (unlikely(bytes_before_alignment(block, alignment))) {
        struct block *start = block;
        block = split(heap, start, bytes_before_alignment(start, alignment));
        bins_insert(&heap->bins[block->band], start);
    }
    return make_live(heap, block, bytes, requested_bytes, tag);
}

uint64_t heap_carve(struct heap *heap, struct block *block, uint64_t bytes, uint64_t requested_bytes,
                    struct tag tag)
{
    assert(block->state == BLOCK_FREE && block->bytes >= bytes);
    bins_remove(&heap->bins[block->band], block);
    return make_live(heap, block, bytes, requested_bytes, tag);
}

/* ---- Freeing ---- */

/* block takes in the one after it. */
ALWAYS_INLINE void absorb(struct heap *heap, struct block *block)
{
    struct block *after = block->after;
    block->bytes += after->bytes;
    block->seq = max_u64(block->seq, after->seq);
    block_join(block, after->after);
    recycle(heap, after);
}

void heap_merge(struct heap *heap, struct entry *entry, uint64_t seq)
{
    struct block *block = heap_record(heap, entry);
    assert(block->state == BLOCK_TAKEN && !(entry_key(entry) & ENTRY_LIVE));
    table_remove(&heap->table, entry);
    block->seq = seq;
    /* Both are read first, so that a mispredicted branch on one does not delay the read of the other.
     * The block itself stands in for a missing neighbour. */
    bool after_is_free = block_or(block->after, block)->state == BLOCK_FREE;
    bool before_is_free = block_or(block->before, block)->state == BLOCK_FREE;
    if (after_is_free) {
        bins_remove(&heap->bins[block->band], block->after);
        absorb(heap, block);
    }
    if (before_is_free) {
        block = block->before;
        bins_remove(&heap->bins[block->band], block);
        absorb(heap, block);
    }
    bins_insert(&heap->bins[block->band], block);
}

bool heap_flush_classes(struct heap *heap, uint64_t least_bytes)
{
    bool any = false;
    for (struct class_cache *cache = &heap->classes[size_class(least_bytes, CLASS_STEP_BITS)];
         cache < heap->classes + CLASSES; cache++)
        while (cache->top != BARE_SLOT) {
            struct entry *entry = &heap->table.entries[cache->top];
            cache->top = entry->extra;
            cache->room++;
            heap_merge(heap, entry, heap->cached_seq);
            any = true;
        }
    return any;
}

void heap_size_classes(struct heap *heap, uint64_t class_bytes)
{
    enum { FEWEST = 2, MOST = 256, STEPS = 1 << CLASS_STEP_BITS };
    if (class_bytes == heap->class_bytes)
        return;
    heap_flush_classes(heap, 0);
    heap->class_bytes = class_bytes;
    for (unsigned number = 1; number < CLASSES; number++) { /* class 0 never has room; see key_bytes */
        uint64_t block_bytes = QUANTUM_BYTES * STEPS / 2 << number / STEPS; /* about */
        heap->classes[number].room =
            class_bytes ? (int32_t)min_u64(FEWEST + class_bytes / block_bytes, MOST) : 0;
    }
}

/* ---- Spans ---- */

struct block *heap_add_span(struct heap *heap, uint64_t address, uint64_t bytes, uint64_t seq, enum band band)
{
    struct block *block = new_record(heap);
    *block = (struct block){
        .address = address, .bytes = bytes, .seq = seq, .number = block->number, .band = (uint8_t)band};
    heap->held_bytes[band] += bytes;
    bins_insert(&heap->bins[block->band], block);
    return block;
}

static void remove_block(struct heap *heap, struct block *block)
{
    block_join(block->before, NULL);
    block_join(NULL, block->after);
    heap->held_bytes[block->band] -= block->bytes;
    recycle(heap, block);
}

void heap_remove_free(struct heap *heap, struct block *block)
{
    assert(block->state == BLOCK_FREE);
    bins_remove(&heap->bins[block->band], block);
    remove_block(heap, block);
}

void heap_remove_claimed(struct heap *heap, struct entry *entry)
{
    assert(!(entry_key(entry) & (ENTRY_LIVE | ENTRY_CACHED)));
    remove_block(heap, heap_record(heap, entry));
    table_remove(&heap->table, entry);
}

/* ---- Finding ---- */

struct entry *heap_find_holder(const struct heap *heap, const struct block *first, uint64_t address)
{
    while (block_end(first) <= address)
        first = first->after;
    struct entry *entry = table_find(&heap->table, first->address);
    return entry && entry_key(entry) & ENTRY_LIVE && address - first->address < entry->extra ? entry : NULL;
}

uint64_t heap_largest_free_bytes(const struct heap *heap)
{
    const struct block *medium = bins_highest(&heap->bins[BAND_MEDIUM]);
    const struct block *small = bins_highest(&heap->bins[BAND_SMALL]);
    if (medium && medium->bytes >= MEDIUM_BYTES)
        return min_u64(medium->bytes, LARGE_BYTES - QUANTUM_BYTES);
    uint64_t largest = small ? min_u64(small->bytes, MEDIUM_BYTES - QUANTUM_BYTES) : 0;
    for (unsigned number = 0; number < CLASSES; number++)
        largest = max_u64(largest, key_bytes(entry_key(&heap->table.entries[heap->classes[number].top])));
    return largest;
}
