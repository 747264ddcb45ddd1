/* The blocks of the CuPy and PyTorch hooks. Those libraries' own pools align blocks to 512 bytes and round
 * their sizes up to 512, and some kernels count on it. */
#ifndef FOREBAY_PYTHON_HOOK_BLOCKS_H
#define FOREBAY_PYTHON_HOOK_BLOCKS_H

#include <forebay/forebay.h>

static inline forebay_status hook_block_alloc(forebay_pool *pool, size_t bytes, forebay_stream stream,
                                              void **ptr)
{
    const size_t alignment = 512;
    const size_t rounded = (bytes + alignment - 1) & ~(alignment - 1);
    /* A size whose rounding overflows is passed as it is, for the pool to refuse. */
    return forebay_alloc_aligned(pool, rounded < bytes ? bytes : rounded, alignment, stream, ptr);
}

#endif
