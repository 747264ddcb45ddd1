/* Linear probing, at most half full. A removal moves later entries back, so it leaves no tombstone. */
#include "trace/table.h"

#include <stdlib.h>
#include <string.h>

/* Mixed twice, since pointers come in strides. */
static size_t home(const struct table *table, uint64_t key)
{
    key *= UINT64_C(0x9e3779b97f4a7c15);
    key = (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return key >> (64 - log2_floor(table->capacity));
}

static struct table_entry *probe(const struct table *table, uint64_t key)
{
    size_t at = home(table, key);
    while (table->entries[at].used && table->entries[at].key != key)
        at = (at + 1) & (table->capacity - 1);
    return &table->entries[at];
}

struct table_entry *table_find(const struct table *table, uint64_t key)
{
    struct table_entry *entry = table->count ? probe(table, key) : NULL;
    return entry && entry->used ? entry : NULL;
}

bool table_add(struct table *table, uint64_t key, uint32_t value)
{
    if (2 * table->count >= table->capacity) {
        struct table larger = {.capacity = max_u64(16, 2 * table->capacity), .count = table->count};
        larger.entries = calloc(larger.capacity, sizeof *larger.entries);
        if (!larger.entries)
            return false;
        for (size_t i = 0; i < table->capacity; i++) {
            if (table->entries[i].used)
                *probe(&larger, table->entries[i].key) = table->entries[i];
        }
        free(table->entries);
        *table = larger;
    }
    *probe(table, key) = (struct table_entry){key, value, true};
    table->count++;
    return true;
}

void table_remove(struct table *table, struct table_entry *entry)
{
    size_t mask = table->capacity - 1;
    size_t hole = (size_t)(entry - table->entries);
    for (size_t at = (hole + 1) & mask; table->entries[at].used; at = (at + 1) & mask) {
        size_t from_home = (at - home(table, table->entries[at].key)) & mask;
        if (from_home >= ((at - hole) & mask)) {
            table->entries[hole] = table->entries[at];
            hole = at;
        }
    }
    table->entries[hole].used = false;
    table->count--;
}

void *array_at(struct array *array, size_t index, size_t item_bytes)
{
    if (unlikely(index >= array->capacity)) {
        size_t capacity = max_u64(16, power_of_two_ceil(index + 1));
        char *items = reallocarray(array->items, capacity, item_bytes);
        if (!items)
            return NULL;
        memset(items + array->capacity * item_bytes, 0, (capacity - array->capacity) * item_bytes);
        *array = (struct array){items, capacity};
    }
    return (char *)array->items + index * item_bytes;
}
