/* Free blocks by size: sixteen bins to each power of two, found in constant time through two bitmaps. */
#ifndef FOREBAY_HEAP_BINS_H
#define FOREBAY_HEAP_BINS_H

#include "heap/block.h"

enum { BIN_STEP_BITS = 4, BIN_STEPS = 1 << BIN_STEP_BITS, BINS = 512, BIN_WORD_BITS = 64 };

struct bins {
    uint64_t words;                        /* bit w: filled[w] is not 0 */
    uint64_t filled[BINS / BIN_WORD_BITS]; /* a bit for each bin that is not empty */
    struct block *heads[BINS];
};

/* Numbers sizes in order, with 2^step_bits classes to each power of two. */
ALWAYS_INLINE unsigned size_class(uint64_t bytes, unsigned step_bits)
{
    uint64_t grains = bytes >> GRAIN_SHIFT;
    unsigned shift = log2_floor(grains | (1U << step_bits)) - step_bits;
    return (shift << step_bits) + (unsigned)(grains >> shift);
}

ALWAYS_INLINE unsigned bin_of(uint64_t bytes)
{
    unsigned bin = size_class(bytes, BIN_STEP_BITS);
    return bin < BINS ? bin : BINS - 1;
}

ALWAYS_INLINE void bins_insert(struct bins *bins, struct block *block)
{
    unsigned bin = bin_of(block->bytes);
    block->bin = (uint16_t)bin;
    block->state = BLOCK_FREE;
    list_push(&bins->heads[bin], block);
    bins->filled[bin / BIN_WORD_BITS] |= (uint64_t)1 << (bin % BIN_WORD_BITS);
    bins->words |= (uint64_t)1 << (bin / BIN_WORD_BITS);
}

ALWAYS_INLINE void bins_remove(struct bins *bins, struct block *block)
{
    unsigned bin = block->bin;
    unsigned word = bin / BIN_WORD_BITS;
    list_remove(block);
    /* Without branches, which random sizes would mispredict. */
    bins->filled[word] &= ~((uint64_t)!bins->heads[bin] << (bin % BIN_WORD_BITS));
    bins->words &= ~((uint64_t)!bins->filled[word] << word);
}

/* The head of the first bin above this one that is not empty, or NULL. */
ALWAYS_INLINE struct block *bins_above(const struct bins *bins, unsigned bin)
{
    unsigned word = bin / BIN_WORD_BITS;
    uint64_t filled = bins->filled[word] & (~(uint64_t)1 << (bin % BIN_WORD_BITS));
    if (unlikely(!filled)) {
        uint64_t words = bins->words & (~(uint64_t)1 << word);
        if (!words)
            return NULL;
        word = (unsigned)__builtin_ctzll(words);
        filled = bins->filled[word];
    }
    return bins->heads[word * BIN_WORD_BITS + (unsigned)__builtin_ctzll(filled)];
}

/* A block of at least bytes, close to the best fit, or NULL. */
ALWAYS_INLINE struct block *bins_find(const struct bins *bins, uint64_t bytes)
{
    enum { LOOKS = 4 };
    unsigned bin = bin_of(bytes);
    struct block *block = bins->heads[bin];
    for (unsigned looks = 0; block && looks < LOOKS; looks++, block = block->next)
        if (block->bytes >= bytes)
            return block;
    return bins_above(bins, bin);
}

/* Walk the blocks from the bin of bytes upward. Take the next before removing a block. */
static inline struct block *bins_first(const struct bins *bins, uint64_t bytes)
{
    unsigned bin = bin_of(bytes);
    return bins->heads[bin] ? bins->heads[bin] : bins_above(bins, bin);
}

static inline struct block *bins_next(const struct bins *bins, const struct block *block)
{
    return block->next ? block->next : bins_above(bins, block->bin);
}

#endif
