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
    uint64_t quanta = bytes >> QUANTUM_SHIFT;
    unsigned shift = log2_floor(quanta | (1U << step_bits)) - step_bits;
    return (shift << step_bits) + (unsigned)(quanta >> shift);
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

/* The head of the first bin from this one on that is not empty, or NULL. Random sizes would mispredict a
 * branch on whether that bin is in the same word, so arithmetic decides. */
ALWAYS_INLINE struct block *bins_from(const struct bins *bins, unsigned bin)
{
    unsigned own_word = bin / BIN_WORD_BITS;
    uint64_t from_bin = ~(uint64_t)0 << (bin % BIN_WORD_BITS);
    unsigned first_word = own_word + !(bins->filled[own_word] & from_bin);
    uint64_t words = bins->words & ~(uint64_t)0 << first_word;
    if (unlikely(!words))
        return NULL;
    unsigned word = (unsigned)__builtin_ctzll(words);
    uint64_t all_if_later = -(uint64_t)(word != own_word);
    uint64_t filled = bins->filled[word] & (from_bin | all_if_later);
    return bins->heads[word * BIN_WORD_BITS + (unsigned)__builtin_ctzll(filled)];
}

ALWAYS_INLINE struct block *bins_above(const struct bins *bins, unsigned bin)
{
    return bin + 1 < BINS ? bins_from(bins, bin + 1) : NULL;
}

/* Walk the blocks from the bin of bytes upward. Take the next before removing a block. */
ALWAYS_INLINE struct block *bins_first(const struct bins *bins, uint64_t bytes)
{
    return bins_from(bins, bin_of(bytes));
}

static inline struct block *bins_next(const struct bins *bins, const struct block *block)
{
    return block->next ? block->next : bins_above(bins, block->bin);
}

/* A block of the highest bin that is not empty, or NULL. */
static inline struct block *bins_highest(const struct bins *bins)
{
    unsigned word = log2_floor(bins->words);
    return bins->heads[word * BIN_WORD_BITS + log2_floor(bins->filled[word])];
}

/* A block of at least bytes, close to the best fit, or NULL. Only the bin of bytes can hold a smaller one. */
ALWAYS_INLINE struct block *bins_find(const struct bins *bins, uint64_t bytes)
{
    enum { LOOKS = 4 };
    struct block *block = bins_first(bins, bytes);
    for (unsigned looks = 1; likely(block) && unlikely(block->bytes < bytes); looks++)
        block = looks < LOOKS ? bins_next(bins, block) : bins_above(bins, block->bin);
    return block;
}

#endif
