#include "heap/table.h"

#include "base/host.h"

#include <string.h>

/* A second probe costs a mispredicted branch, so a table that fits the cache is kept sparse. */
static size_t most_used(size_t slots)
{
    enum { CACHED_SLOTS = 16384 };
    return slots > TABLE_FIRST_SLOTS && slots <= CACHED_SLOTS ? slots / 8 : slots / 8 * 5;
}

static void start(struct table *table, struct entry *entries, size_t slots)
{
    *table = (struct table){.entries = entries,
                            .shift = 64 - log2_floor(slots),
                            .used = 1,
                            .most_used = most_used(slots),
                            .first = table->first};
    entry_set_key(&entries[BARE_SLOT], ENTRY_REMOVED | ENTRY_REUSED);
}

void table_init(struct table *table, struct entry *first)
{
    table->first = first;
    memset(first, 0, TABLE_FIRST_SLOTS * sizeof *first);
    start(table, first, TABLE_FIRST_SLOTS);
}

void table_clear(struct table *table)
{
    if (table->entries != table->first)
        host_free(table->entries, table_slots(table) * sizeof(struct entry));
    table_init(table, table->first);
}

bool table_rebuild(struct table *table)
{
    enum { LEAST_ROOM = 16, FEW = 1024 }; /* removed entries use room up too, and faster in a small table */
    size_t room = LEAST_ROOM + table->count / (table->count < FEW ? 2 : 8);
    size_t slots = (size_t)2 * TABLE_FIRST_SLOTS;
    while (most_used(slots) < table->count + room)
        slots *= 2;
    struct entry *entries = host_alloc(slots * sizeof *entries);
    if (!entries)
        return false;
    struct table rebuilt = *table;
    start(&rebuilt, entries, slots);
    EACH_ENTRY (old, table)
        if (entry_key(old) > ENTRY_REMOVED)
            table_insert(&rebuilt, entry_key(old), old->record, old->extra);
    table_clear(table);
    *table = rebuilt;
    return true;
}
