/* The two containers of the log's tools: a hash table of numbers, and an array that grows. */
#ifndef FOREBAY_TRACE_TABLE_H
#define FOREBAY_TRACE_TABLE_H

#include "base/base.h"

struct table_entry {
    uint64_t key;
    uint32_t value;
    bool used;
};

/* Starts as zeros. Free entries when done. */
struct table {
    struct table_entry *entries;
    size_t capacity;
    size_t count;
};

/* An entry is valid until the table next changes. */
struct table_entry *table_find(const struct table *table, uint64_t key);
/* The key must be new. False without memory. */
bool table_add(struct table *table, uint64_t key, uint32_t value);
void table_remove(struct table *table, struct table_entry *entry);

/* Starts as zeros. Free items when done. */
struct array {
    void *items;
    size_t capacity;
};

/* The item at index, zeroed when new, or NULL without memory. Earlier items may move. */
void *array_at(struct array *array, size_t index, size_t item_bytes);

#endif
