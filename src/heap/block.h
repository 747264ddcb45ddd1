/* A block is the record of one run of addresses. It lives in host memory, apart from the bytes it names. */
#ifndef FOREBAY_HEAP_BLOCK_H
#define FOREBAY_HEAP_BLOCK_H

#include "base/base.h"

/* Every block's address and size are multiples of the quantum. */
#define QUANTUM_BYTES ((uint64_t)256)
#define QUANTUM_SHIFT 8
#define MAX_BLOCK_BYTES ((uint64_t)1 << 42)

/* Small and medium blocks come from their lane's heap, in spans apart from each other, so that a small one
 * cannot pin the middle of a hole. A large block comes from the commons: its kernels take far longer than
 * that lock. */
#define MEDIUM_BYTES MIB
#define LARGE_BYTES (8 * MIB)

/* The size bands of a heap. */
enum band { BAND_SMALL, BAND_MEDIUM, BANDS };

static inline enum band band_of(uint64_t bytes)
{
    return bytes < MEDIUM_BYTES ? BAND_SMALL : BAND_MEDIUM;
}

enum block_state {
    BLOCK_FREE, /* in bins, merged with its free neighbours */
    BLOCK_TAKEN /* in a heap's table, whose entry says more. The commons numbers more states after this */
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
    uint8_t band; /* in a heap: its span's */
};

_Static_assert(sizeof(struct block) == CACHE_LINE_BYTES, "a block fills one cache line");

static inline uint64_t block_end(const struct block *block)
{
    return block->address + block->bytes;
}

/* Makes them neighbours. Either may be NULL, which ends the other's span. */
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
