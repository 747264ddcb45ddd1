/* The pointer map of one heap: an entry for each block that has been handed out, by address.
 *
 * An entry holds all that the usual alloc and free need, so they touch one cache line of the map and never
 * the block's record. Entries are found by linear probing, and move only in table_rebuild. */
#ifndef FOREBAY_HEAP_TABLE_H
#define FOREBAY_HEAP_TABLE_H

#include "heap/block.h"

struct entry {
    uint64_t key;    /* from the top: the address in grains, a small block's size in grains, and flags */
    uint32_t record; /* its block's number */
    uint32_t extra;  /* live: the bytes requested of a small block, or those not of a large one;
                        shelved: the slot of the entry below */
};

enum {
    TAG_BLOCK = 0,
    TAG_START_EDGE = 1,
    TAG_END_EDGE = 2,
    TAG_NONE = 3, /* alone, a removed entry that probes must still pass */
    TAG_MASK = 3,
    ENTRY_LIVE = 4,
    ENTRY_SHELVED = 8, /* with neither: freed, and not yet usable by its heap */
    ENTRY_REUSED = 16, /* taken from a shelf, so its record's seq is out of date */
    /* The pool's own, of a live block. */
    ENTRY_HAS_USES = 32,
    ENTRY_OWNER_USES = 64, /* forebay_use named the lane that allocated */
    ENTRY_GUARDED = 128,
    ENTRY_FLAGS = 255,
    ENTRY_SIZE_SHIFT = 8,
    ENTRY_ADDRESS_SHIFT = 20
};

#define MAX_ADDRESS ((uint64_t)1 << (64 - ENTRY_ADDRESS_SHIFT + GRAIN_SHIFT))
#define ENTRY_NAME_MASK (~(uint64_t)0 << ENTRY_ADDRESS_SHIFT | TAG_MASK)

/* Slot 0 is never used. Its entry has no size, so an empty shelf fails the same test as too small a block. */
enum { TABLE_FIRST_SLOTS = 32, BARE_SLOT = 0 };

struct table {
    struct entry *entries;
    unsigned shift; /* there are 2^(64 - shift) slots */
    /* On a line of their own, since a foreign free reads the rest and these change often. */
    OWN_LINE size_t count;
    size_t used; /* slots that are not empty */
    size_t most_used;
    struct entry *first; /* TABLE_FIRST_SLOTS that outlive the table */
};

ALWAYS_INLINE uint64_t rotate_left(uint64_t value, unsigned bits)
{
    return value << bits | value >> (64 - bits);
}

/* An address that is not a whole grain, or is past MAX_ADDRESS, gives a name that no block has. */
ALWAYS_INLINE uint64_t entry_name(uint64_t address, unsigned tag)
{
    return rotate_left(address, ENTRY_ADDRESS_SHIFT - GRAIN_SHIFT) | tag;
}

ALWAYS_INLINE uint64_t entry_address(const struct entry *entry)
{
    return entry->key >> ENTRY_ADDRESS_SHIFT << GRAIN_SHIFT;
}

/* 0 for a large block, and for a small one that must stay off the shelves. */
ALWAYS_INLINE uint64_t entry_small_bytes(const struct entry *entry)
{
    _Static_assert(ENTRY_SIZE_SHIFT == GRAIN_SHIFT && LARGE_BYTES == 1 << ENTRY_ADDRESS_SHIFT,
                   "sizes lie in place");
    return entry->key & (LARGE_BYTES - GRAIN_BYTES);
}

ALWAYS_INLINE size_t home_slot(uint64_t name, unsigned shift)
{
    return rotate_left(name, 64 - ENTRY_ADDRESS_SHIFT) * GOLDEN_MULTIPLIER >> shift;
}

ALWAYS_INLINE size_t table_slots(const struct table *table)
{
    return (size_t)1 << (64 - table->shift);
}

ALWAYS_INLINE struct entry *table_find(const struct table *table, uint64_t name)
{
    for (size_t slot = home_slot(name, table->shift);; slot = (slot + 1) & (table_slots(table) - 1)) {
        struct entry *entry = &table->entries[slot];
        if (likely((entry->key & ENTRY_NAME_MASK) == name))
            return entry;
        if (!entry->key)
            return NULL;
    }
}

/* There must be room, and no entry of that name. */
ALWAYS_INLINE struct entry *table_insert(struct table *table, uint64_t key, uint32_t record)
{
    size_t slot = home_slot(key & ENTRY_NAME_MASK, table->shift);
    while (unlikely(table->entries[slot].key > TAG_NONE))
        slot = (slot + 1) & (table_slots(table) - 1);
    struct entry *entry = &table->entries[slot];
    table->used += !entry->key;
    table->count++;
    entry->key = key;
    entry->record = record;
    return entry;
}

/* Leaves a marker for probes to pass, unless the next slot is empty. Then no probe goes further, so this slot
 * and the markers just before it are emptied too. */
ALWAYS_INLINE void table_remove(struct table *table, struct entry *entry)
{
    size_t slot = (size_t)(entry - table->entries);
    bool ends_a_probe = !table->entries[(slot + 1) & (table_slots(table) - 1)].key;
    entry->key = ends_a_probe ? 0 : TAG_NONE;
    table->used -= ends_a_probe;
    table->count--;
    while (unlikely(table->entries[--slot].key == TAG_NONE) && ends_a_probe) { /* stops at the bare slot */
        table->entries[slot].key = 0;
        table->used--;
    }
}

/* One word from which table_prefetch finds a slot. It stays harmless after the table has moved. */
ALWAYS_INLINE uintptr_t table_hint(const struct table *table)
{
    return (uintptr_t)table->entries | table->shift;
}

ALWAYS_INLINE void table_prefetch(uintptr_t hint, uint64_t address)
{
    size_t slot = home_slot(entry_name(address, TAG_BLOCK), hint % CACHE_LINE_BYTES);
    prefetch_to_write(round_down(hint, CACHE_LINE_BYTES) + slot * sizeof(struct entry));
}

void table_init(struct table *table, struct entry *first);
void table_clear(struct table *table);
/* Moves every entry to a table with room for more. False, with nothing moved, when host memory is out. */
bool table_rebuild(struct table *table);

#endif
