/* The pointer map of one heap: an entry for each block that has been handed out, by address.
 *
 * An entry holds all that the usual alloc and free need, so they touch one cache line of the map and never
 * the block's record. Entries are found by linear probing, and move only in table_rebuild.
 *
 * One thread at a time changes the table. Beside it, and outside a rebuild, any thread may find a live entry
 * and claim it: the slots that lead to a live entry are never emptied. */
#ifndef FOREBAY_HEAP_TABLE_H
#define FOREBAY_HEAP_TABLE_H

#include "heap/block.h"

struct entry {
    _Atomic uint64_t key; /* from the top: the address in quanta, a small block's size in quanta, and flags */
    uint32_t record;      /* its block's number */
    uint32_t extra;       /* live: the bytes requested; cached: the slot of the next entry of its class */
};

enum {
    ENTRY_REMOVED = 1, /* alone: a marker that probes must pass */
    ENTRY_LIVE = 2,
    ENTRY_CACHED = 4,     /* with neither: freed, and not yet usable by its heap */
    ENTRY_REUSED = 8,     /* taken from a size-class cache, so its record's seq is out of date */
    ENTRY_TAGGED = 16,    /* the block has a tag, which heap_tag gives */
    ENTRY_USER_FLAG = 32, /* this and the two above it are the user's, while the block is live */
    ENTRY_FLAGS = 255,
    ENTRY_ADDRESS_SHIFT = 20
};

#define MAX_ADDRESS ((uint64_t)1 << (64 - ENTRY_ADDRESS_SHIFT + QUANTUM_SHIFT))
#define ENTRY_NAME_MASK (~(uint64_t)0 << ENTRY_ADDRESS_SHIFT | ENTRY_REMOVED)

/* Slot 0 is never used. Its entry has no size, so an empty cache fails the same test as too small a block. */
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

/* Relaxed: a key that is only read tells nothing about the rest of its entry. */
ALWAYS_INLINE uint64_t entry_key(const struct entry *entry)
{
    return atomic_load_explicit(&entry->key, memory_order_relaxed);
}

/* Release, so that whoever claims a live entry sees its other fields. */
ALWAYS_INLINE void entry_set_key(struct entry *entry, uint64_t key)
{
    atomic_store_explicit(&entry->key, key, memory_order_release);
}

/* Changes the key of an entry that is live and has none of the refused flags. Only one of two racing frees
 * succeeds. Returns the old key, or 0. */
ALWAYS_INLINE uint64_t entry_change(struct entry *entry, uint64_t refused, uint64_t cleared, uint64_t set)
{
    uint64_t key = entry_key(entry);
    return likely((key & (refused | ENTRY_LIVE)) == ENTRY_LIVE) &&
                   likely(atomic_compare_exchange_strong(&entry->key, &key, (key & ~cleared) | set))
               ? key
               : 0;
}

ALWAYS_INLINE uint64_t rotate_left(uint64_t value, unsigned bits)
{
    return value << bits | value >> (64 - bits);
}

/* An address that is not a whole quantum, or is past MAX_ADDRESS, gives a name that no block has. */
ALWAYS_INLINE uint64_t entry_name(uint64_t address)
{
    return rotate_left(address, ENTRY_ADDRESS_SHIFT - QUANTUM_SHIFT);
}

ALWAYS_INLINE uint64_t key_address(uint64_t key)
{
    return key >> ENTRY_ADDRESS_SHIFT << QUANTUM_SHIFT;
}

/* 0 for a block that must merge when it is freed. */
ALWAYS_INLINE uint64_t key_bytes(uint64_t key)
{
    _Static_assert(ENTRY_FLAGS < QUANTUM_BYTES && MEDIUM_BYTES == 1 << ENTRY_ADDRESS_SHIFT,
                   "sizes lie in place");
    return key & (MEDIUM_BYTES - QUANTUM_BYTES);
}

ALWAYS_INLINE size_t home_slot(uint64_t name, unsigned shift)
{
    return rotate_left(name, 64 - ENTRY_ADDRESS_SHIFT) * GOLDEN_MULTIPLIER >> shift;
}

ALWAYS_INLINE size_t table_slots(const struct table *table)
{
    return (size_t)1 << (64 - table->shift);
}

/* The entry of the block that starts at address, in any state, or NULL. */
ALWAYS_INLINE struct entry *table_find(const struct table *table, uint64_t address)
{
    uint64_t name = entry_name(address);
    for (size_t slot = home_slot(name, table->shift);; slot = (slot + 1) & (table_slots(table) - 1)) {
        struct entry *entry = &table->entries[slot];
        uint64_t key = entry_key(entry);
        if (likely((key & ENTRY_NAME_MASK) == name))
            return entry;
        if (!key)
            return NULL;
    }
}

/* There must be room, and no entry of that name. */
ALWAYS_INLINE void table_insert(struct table *table, uint64_t key, uint32_t record, uint32_t extra)
{
    size_t slot = home_slot(key & ENTRY_NAME_MASK, table->shift);
    while (unlikely(entry_key(&table->entries[slot]) > ENTRY_REMOVED))
        slot = (slot + 1) & (table_slots(table) - 1);
    struct entry *entry = &table->entries[slot];
    table->used += !entry_key(entry);
    table->count++;
    entry->record = record;
    entry->extra = extra;
    entry_set_key(entry, key);
}

/* Leaves a marker for probes to pass, unless the next slot is empty. Then no probe goes further, so this slot
 * and the markers just before it are emptied too. */
ALWAYS_INLINE void table_remove(struct table *table, struct entry *entry)
{
    size_t slot = (size_t)(entry - table->entries);
    bool ends_a_probe = !entry_key(&table->entries[(slot + 1) & (table_slots(table) - 1)]);
    entry_set_key(entry, ends_a_probe ? 0 : ENTRY_REMOVED);
    table->used -= ends_a_probe;
    table->count--;
    /* This stops at the bare slot. */
    while (unlikely(entry_key(&table->entries[--slot]) == ENTRY_REMOVED) && ends_a_probe) {
        entry_set_key(&table->entries[slot], 0);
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
    size_t slot = home_slot(entry_name(address), hint % CACHE_LINE_BYTES);
    prefetch_to_write(round_down(hint, CACHE_LINE_BYTES) + slot * sizeof(struct entry));
}

#define EACH_ENTRY(name, table)                                                                        \
    for (struct entry * (name) = (table)->entries + 1; (name) < (table)->entries + table_slots(table); \
         (name)++)

void table_init(struct table *table, struct entry *first);
void table_clear(struct table *table);
/* Moves every entry to a table with room for more. False, with nothing moved, when host memory is out. */
bool table_rebuild(struct table *table);

#endif
