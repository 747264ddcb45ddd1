/* A heap carves small and medium blocks from the spans of addresses that it has been given, and finds them by
 * address.
 *
 * A freed small block first goes to the cache of its size class, unmerged, where the next request of about
 * its size finds it. When that is full, the block merges with its free neighbours and goes in the bins. Every
 * free block carries one number, seq; a merged block carries the highest of its parts, and the caches the
 * highest that they have seen. A heap has no lock of its own. Its entries move only in heap_make_room. */
#ifndef FOREBAY_HEAP_HEAP_H
#define FOREBAY_HEAP_HEAP_H

#include "heap/bins.h"
#include "heap/table.h"
#include "tags/tag.h"

/* One class to each eighth of a power of two below MEDIUM_BYTES, and one above that stays empty. */
enum { CLASS_STEP_BITS = 3, CLASSES = 81, SLAB_RECORDS = 64 };

/* The tags lie apart from the records, since the usual alloc and free touch no record. */
struct slab {
    struct block records[SLAB_RECORDS];
    struct tag tags[SLAB_RECORDS];
};

struct heap {
    _Atomic uintptr_t hint; /* table_hint, for prefetching with no lock */
    struct slab **slabs;
    size_t slab_count;
    size_t slab_capacity;

    OWN_LINE struct table table;
    struct block *spare; /* unused records, through next */
    size_t spares;

    uint64_t held_bytes[BANDS]; /* in its spans */
    uint64_t class_bytes;       /* see heap_size_classes */
    uint64_t cached_seq;
    struct class_cache {
        uint32_t top; /* the slot of its newest block's entry, which links to the next; or BARE_SLOT */
        int32_t room; /* for more blocks */
    } classes[CLASSES];
    struct bins bins[BANDS];
    OWN_LINE struct entry first_entries[TABLE_FIRST_SLOTS];
};

/* Of a zeroed heap. */
void heap_init(struct heap *heap);
/* Frees the heap's records, whatever their state, and leaves it as new. */
void heap_clear(struct heap *heap);

/* Lets each size class cache two blocks and about class_bytes more. With 0 nothing is cached, and every block
 * fits its request exactly. */
void heap_size_classes(struct heap *heap, uint64_t class_bytes);

/* Whether there are records and an entry for a new span and a block from it. */
ALWAYS_INLINE bool heap_has_room(const struct heap *heap)
{
    enum { RECORDS_NEEDED = 2 };
    return likely(heap->spares >= RECORDS_NEEDED && heap->table.used < heap->table.most_used);
}

static inline uint64_t heap_held_bytes(const struct heap *heap)
{
    return heap->held_bytes[BAND_SMALL] + heap->held_bytes[BAND_MEDIUM];
}

/* Makes that so. False when host memory is out. */
bool heap_make_room(struct heap *heap);

/* ---- Taking. bytes is a multiple of QUANTUM_BYTES, no less than requested_bytes, and below LARGE_BYTES.
 * ---- */

uint64_t heap_take_from_bins(struct heap *heap, uint64_t bytes, uint64_t requested_bytes, uint64_t alignment,
                             struct tag tag);

/* Stores the tag of a block that is about to be live, unless it is zeros. Returns the flag for its key. */
ALWAYS_INLINE uint64_t heap_keep_tag(struct heap *heap, uint32_t record, struct tag tag)
{
    if (!tag.thread)
        return 0;
    heap->slabs[record / SLAB_RECORDS]->tags[record % SLAB_RECORDS] = tag;
    return ENTRY_TAGGED;
}

/* The address of a live block of at least bytes, which may be a quarter or one quantum larger. 0 when no
 * free block fits, or the heap has no room. */
ALWAYS_INLINE uint64_t heap_take(struct heap *heap, uint64_t bytes, uint64_t requested_bytes,
                                 uint64_t alignment, struct tag tag)
{
    if (unlikely(bytes >= MEDIUM_BYTES))
        return heap_take_from_bins(heap, bytes, requested_bytes, alignment, tag);
    struct entry *entries = heap->table.entries;
    struct class_cache *cache = &heap->classes[size_class(bytes, CLASS_STEP_BITS)];
    /* The cache of its own class may hold a smaller block. Any in the next one fits. */
    cache += key_bytes(entry_key(&entries[cache->top])) < bytes;
    struct entry *entry = &entries[cache->top];
    uint64_t key = entry_key(entry);
    if (unlikely(cache->top == BARE_SLOT || key_address(key) & (alignment - 1)))
        return heap_take_from_bins(heap, bytes, requested_bytes, alignment, tag);
    cache->top = entry->extra;
    cache->room++;
    entry->extra = (uint32_t)requested_bytes;
    uint64_t flags = ENTRY_LIVE | ENTRY_REUSED | heap_keep_tag(heap, entry->record, tag);
    entry_set_key(entry, (key & ~(uint64_t)ENTRY_FLAGS) | flags);
    return key_address(key);
}

/* ---- Finding ---- */

ALWAYS_INLINE struct block *heap_record(const struct heap *heap, const struct entry *entry)
{
    return &heap->slabs[entry->record / SLAB_RECORDS]->records[entry->record % SLAB_RECORDS];
}

/* The tag that a live or claimed block was taken with. */
ALWAYS_INLINE struct tag heap_tag(const struct heap *heap, const struct entry *entry)
{
    if (likely(!(entry_key(entry) & ENTRY_TAGGED)))
        return (struct tag){0};
    return heap->slabs[entry->record / SLAB_RECORDS]->tags[entry->record % SLAB_RECORDS];
}

/* The live block that holds address, or NULL, given the first block of the span that holds it. */
struct entry *heap_find_holder(const struct heap *heap, const struct block *first, uint64_t address);

/* The seq that a block had when it was taken, or a later one. */
static inline uint64_t heap_taken_seq(const struct heap *heap, const struct entry *entry)
{
    return entry_key(entry) & ENTRY_REUSED ? heap->cached_seq : heap_record(heap, entry)->seq;
}

/* ---- Freeing. A free first claims its entry, which ends its life, and then puts or removes it. ---- */

ALWAYS_INLINE uint64_t entry_claim(struct entry *entry, uint64_t refused)
{
    return entry_change(entry, refused, ENTRY_LIVE, 0);
}

/* The same for a thread that is not the table's writer. If the block has been freed since the entry was
 * found, its slot may hold another by now, so the name is compared too. */
ALWAYS_INLINE bool entry_claim_named(struct entry *entry, uint64_t address, uint64_t refused)
{
    uint64_t key = entry_key(entry);
    return likely((key & (ENTRY_NAME_MASK | refused | ENTRY_LIVE)) == (entry_name(address) | ENTRY_LIVE)) &&
           likely(atomic_compare_exchange_strong(&entry->key, &key, key & ~(uint64_t)ENTRY_LIVE));
}

/* The same where no other thread can claim. */
ALWAYS_INLINE bool entry_claim_alone(struct entry *entry, uint64_t refused)
{
    uint64_t key = entry_key(entry);
    bool claimed = (key & (refused | ENTRY_LIVE)) == ENTRY_LIVE;
    if (likely(claimed))
        entry_set_key(entry, key & ~(uint64_t)ENTRY_LIVE);
    return claimed;
}

/* heap_put, with no try at a cache. */
void heap_merge(struct heap *heap, struct entry *entry, uint64_t seq);

ALWAYS_INLINE void heap_put(struct heap *heap, struct entry *entry, uint64_t seq)
{
    uint64_t key = entry_key(entry);
    struct class_cache *cache = &heap->classes[size_class(key_bytes(key), CLASS_STEP_BITS)];
    if (unlikely(!cache->room)) {
        heap_merge(heap, entry, seq);
        return;
    }
    heap->cached_seq = max_u64(heap->cached_seq, seq);
    entry->extra = cache->top;
    entry_set_key(entry, (key & ~(uint64_t)ENTRY_FLAGS) | ENTRY_CACHED);
    cache->top = (uint32_t)(entry - heap->table.entries);
    cache->room--;
}

/* Merges every cached block of about least_bytes or more. Returns whether there was one. */
bool heap_flush_classes(struct heap *heap, uint64_t least_bytes);

/* ---- Spans ---- */

/* The heap must have room. Returns the free block that the span is, whose record stays the span's first. */
struct block *heap_add_span(struct heap *heap, uint64_t address, uint64_t bytes, uint64_t seq,
                            enum band band);
/* Makes a live block of the start of that one, as heap_take does. */
uint64_t heap_carve(struct heap *heap, struct block *block, uint64_t bytes, uint64_t requested_bytes,
                    struct tag tag);
/* Each takes a block out of the heap, which splits its span: a free one, and a claimed one. */
void heap_remove_free(struct heap *heap, struct block *block);
void heap_remove_claimed(struct heap *heap, struct entry *entry);

uint64_t heap_largest_free_bytes(const struct heap *heap);

/* NULL, or the first fault found. */
const char *heap_check(const struct heap *heap);

#endif
