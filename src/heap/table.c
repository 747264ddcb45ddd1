#include "heap/table.h"

#include "base/host.h"

#include <string.h>

/* A chain of two costs a mispredicted branch, so a table that fits the cache is kept sparse. */
static size_t most_blocks(size_t chains)
{
    enum { CACHED_CHAINS = 8192 };
    return chains <= CACHED_CHAINS ? chains / 8 : chains / 2;
}

void table_init(struct table *table, struct block **first)
{
    *table = (struct table){.chains = first, .shift = 64 - TABLE_FIRST_BITS, .first = first};
    table->grow_at = table_chains(table) / 2;
}

void table_clear(struct table *table)
{
    if (table->chains != table->first)
        host_free(table->chains, table_chains(table) * sizeof(struct block *));
    memset(table->first, 0, sizeof(struct block *) << TABLE_FIRST_BITS);
    table_init(table, table->first);
}

void table_grow(struct table *table)
{
    struct table grown = *table;
    do
        grown.shift--;
    while (most_blocks(table_chains(&grown)) <= table->count);
    grown.grow_at = most_blocks(table_chains(&grown));
    grown.chains = host_alloc(table_chains(&grown) * sizeof(struct block *));
    if (!grown.chains) {
        table->grow_at *= 2;
        return;
    }
    for (size_t i = 0; i < table_chains(table); i++)
        for (struct block *block = table->chains[i], *next; block; block = next) {
            struct block **chain = table_chain(&grown, block->address);
            next = block->next;
            block->next = *chain;
            *chain = block;
        }
    table_clear(table);
    *table = grown;
}
