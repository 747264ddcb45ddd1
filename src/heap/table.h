/* The pointer map of one heap: blocks by address, in chains through block->next. */
#ifndef FOREBAY_HEAP_TABLE_H
#define FOREBAY_HEAP_TABLE_H

#include "heap/block.h"

enum { TABLE_FIRST_BITS = 6 };

struct table {
    struct block **chains; /* 2^(64 - shift) of them; `first` until it grows */
    unsigned shift;
    size_t count;
    size_t grow_at;
    struct block **first;
};

/* first is 2^TABLE_FIRST_BITS empty chains that outlive the table. */
void table_init(struct table *table, struct block **first);
void table_clear(struct table *table);
/* Without host memory the chains just get longer. */
void table_grow(struct table *table);

static inline size_t table_chains(const struct table *table)
{
    return (size_t)1 << (64 - table->shift);
}

ALWAYS_INLINE struct block **table_chain(const struct table *table, uint64_t address)
{
    /* Multiplying by 2^64 over the golden ratio spreads evenly spaced addresses. */
    uint64_t turned = address >> GRAIN_SHIFT | address << (64 - GRAIN_SHIFT);
    return &table->chains[(turned * 0x9E3779B97F4A7C15U) >> table->shift];
}

ALWAYS_INLINE struct block *table_find(const struct table *table, uint64_t address)
{
    struct block *block = *table_chain(table, address);
    while (block && unlikely(block->address != address))
        block = block->next;
    return block;
}

ALWAYS_INLINE void table_insert(struct table *table, struct block *block)
{
    struct block **chain = table_chain(table, block->address);
    block->next = *chain;
    *chain = block;
    if (unlikely(++table->count > table->grow_at))
        table_grow(table);
}

ALWAYS_INLINE void table_remove(struct table *table, struct block *block)
{
    struct block **link = table_chain(table, block->address);
    while (unlikely(*link != block))
        link = &(*link)->next;
    *link = block->next;
    table->count--;
}

#endif
