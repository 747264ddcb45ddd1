/* A block is the record of one run of addresses. It lives in host memory, apart from the bytes it names. */
#ifndef FOREBAY_HEAP_BLOCK_H
#define FOREBAY_HEAP_BLOCK_H

#include "base/base.h"

#define GRAIN_BYTES ((uint64_t)256)
#define GRAIN_SHIFT 8
#define MAX_BLOCK_BYTES ((uint64_t)1 << 42)

/* Small and large blocks live apart, so that a small one cannot pin the middle of a large hole. */
#define LARGE_BYTES MIB
enum side { SIDE_SMALL, SIDE_LARGE, SIDES };

static inline enum side side_of(uint64_t bytes)
{
    return bytes < LARGE_BYTES ? SIDE_SMALL : SIDE_LARGE;
}

enum block_state {
    BLOCK_FREE,    /* in bins, merged with its free neighbours */
    BLOCK_TAKEN,   /* in the table, whose entry says more */
    BLOCK_EDGE,    /* no bytes: marks where a span may be joined to another; in the table */
    BLOCK_COOLING, /* commons only: free, behind stamps */
    BLOCK_UNMAPPED /* commons only: addresses with no pages */
};

struct use;

struct block {
    uint64_t address;
    uint64_t bytes;
    struct block *before; /* the blocks that touch it in its span, or NULL */
    struct block *after;
    struct block *next; /* in its list */
    union {
        struct block **link; /* in a list: what points to it */
        struct use *uses;    /* live: other lanes that use it */
    };
    uint64_t seq;    /* its stamp on the holder's clock, or 0; once taken, the one that it had then */
    uint32_t number; /* among its heap's records */
    uint16_t bin;
    uint8_t state;
    uint8_t side; /* in the commons: its region's */
};

_Static_assert(sizeof(struct block) == CACHE_LINE_BYTES, "a block fills one cache line");

static inline uint64_t block_end(const struct block *block)
{
    return block->address + block->bytes;
}

/* Makes them neighbours. Either may be NULL, which ends the other's span or run. */
static inline void block_join(struct block *before, struct block *after)
{
    if (before)
        before->after = after;
    if (after)
        after->before = before;
}

/* block, unless that is NULL. The empty statement keeps the compiler from making a branch of the choice. */
ALWAYS_INLINE struct block *block_or(struct block *block, struct block *otherwise)
{
    struct block *chosen = block ? block : otherwise;
    __asm__("" : "+r"(chosen));
    return chosen;
}

/* Whether a list goes on is a toss-up, so these two do not branch on it: with no next block, the store meant
 * for that one goes to block, where it does no harm. */
ALWAYS_INLINE void list_push(struct block **head, struct block *block)
{
    struct block *next = *head;
    block_or(next, block)->link = &block->next;
    block->next = next;
    block->link = head;
    *head = block;
}

ALWAYS_INLINE void list_remove(struct block *block)
{
    struct block **link = block->link;
    *link = block->next;
    block_or(block->next, block)->link = link;
}

#endif
