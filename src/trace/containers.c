/* Linear probing, at most half full. A removal moves later entries back, so it leaves no tombstone. */
#include "trace/containers.h"

#include <stdlib.h>
#include <string.h>

/* Mixed twice, since pointers come in strides. */
static size_t home(const struct keymap *map, uint64_t key)
{
    key *= GOLDEN_MULTIPLIER;
    key = (key ^ key >> 32) * GOLDEN_MULTIPLIER;
    return key >> (64 - log2_floor(map->capacity));
}

static struct keymap_entry *probe(const struct keymap *map, uint64_t key)
{
    size_t at = home(map, key);
    while (map->entries[at].used && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

struct keymap_entry *keymap_find(const struct keymap *map, uint64_t key)
{
    struct keymap_entry *entry = map->count ? probe(map, key) : NULL;
    return entry && entry->used ? entry : NULL;
}

bool keymap_add(struct keymap *map, uint64_t key, uint32_t value)
{
    if (2 * map->count >= map->capacity) {
        struct keymap larger = {.capacity = max_u64(16, 2 * map->capacity), .count = map->count};
        larger.entries = calloc(larger.capacity, sizeof *larger.entries);
        if (!larger.entries)
            return false;
        for (size_t i = 0; i < map->capacity; i++) {
            if (map->entries[i].used)
                *probe(&larger, map->entries[i].key) = map->entries[i];
        }
        free(map->entries);
        *map = larger;
    }
    *probe(map, key) = (struct keymap_entry){key, value, true};
    map->count++;
    return true;
}

void keymap_remove(struct keymap *map, struct keymap_entry *entry)
{
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(entry - map->entries);
    for (size_t at = (hole + 1) & mask; map->entries[at].used; at = (at + 1) & mask) {
        size_t from_home = (at - home(map, map->entries[at].key)) & mask;
        if (from_home >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].used = false;
    map->count--;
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

void *keymap_item(struct keymap *map, uint64_t key, struct array *array, size_t item_bytes)
{
    const struct keymap_entry *entry = keymap_find(map, key);
    void *item = array_at(array, entry ? entry->value : map->count, item_bytes);
    return item && (entry || keymap_add(map, key, (uint32_t)map->count)) ? item : NULL;
}
