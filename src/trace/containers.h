/* The two containers of the log's tools: a hash table of numbers, and an array that grows. */
#ifndef FOREBAY_TRACE_CONTAINERS_H
#define FOREBAY_TRACE_CONTAINERS_H

#include "base/base.h"

struct keymap_entry {
    uint64_t key;
    uint32_t value;
    bool used;
};

/* Starts as zeros. Free entries when done. */
struct keymap {
    struct keymap_entry *entries;
    size_t capacity;
    size_t count;
};

/* An entry is valid until the map next changes. */
struct keymap_entry *keymap_find(const struct keymap *map, uint64_t key);
/* The key must be new. False without memory. */
bool keymap_add(struct keymap *map, uint64_t key, uint32_t value);
void keymap_remove(struct keymap *map, struct keymap_entry *entry);

/* Starts as zeros. Free items when done. */
struct array {
    void *items;
    size_t capacity;
};

/* The item at index, zeroed when new, or NULL without memory. Earlier items may move. */
void *array_at(struct array *array, size_t index, size_t item_bytes);

/* The item that the map has for key. A new key gets the next one, zeroed. NULL without memory. */
void *keymap_item(struct keymap *map, uint64_t key, struct array *array, size_t item_bytes);

#endif
