/* Free blocks by size: sixteen bins to each power of two, found in constant time through two bitmaps. */
#ifndef FOREBAY_HEAP_BINS_H
#define FOREBAY_HEAP_BINS_H

#include "heap/block.h"

enum { BIN_STEP_BITS = 4, BIN_STEPS = 1 << BIN_STEP_BITS, BIN_LEVELS = 32, BINS = BIN_LEVELS * BIN_STEPS };

struct bins {
    uint32_t levels;            /* bit l: steps[l] is not 0 */
    uint16_t steps[BIN_LEVELS]; /* bit s: heads[l * BIN_STEPS + s] is not empty */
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
    bins->steps[bin / BIN_STEPS] |= (uint16_t)(1U << (bin % BIN_STEPS));
    bins->levels |= 1U << (bin / BIN_STEPS);
}

ALWAYS_INLINE void bins_remove(struct bins *bins, struct block *block)
{
    unsigned bin = block->bin;
    unsigned level = bin / BIN_STEPS;
    list_remove(block);
    /* Without branches, which random sizes would mispredict. */
    bins->steps[level] &= (uint16_t) ~((unsigned)!bins->heads[bin] << (bin % BIN_STEPS));
    bins->levels &= ~((unsigned)!bins->steps[level] << level);
}

/* The head of the first bin above this one that is not empty, or NULL. */
ALWAYS_INLINE struct block *bins_above(const struct bins *bins, unsigned bin)
{
    unsigned level = bin / BIN_STEPS;
    unsigned steps = bins->steps[level] & (~1U << (bin % BIN_STEPS));
    if (!steps) {
        uint32_t levels = bins->levels & (~1U << level);
        if (!levels)
            return NULL;
        level = (unsigned)__builtin_ctz(levels);
        steps = bins->steps[level];
    }
    return bins->heads[level * BIN_STEPS + (unsigned)__builtin_ctz(steps)];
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
