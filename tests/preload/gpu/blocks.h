/* Where the transport programs get their buffers. The first argument chooses: "malloc" or "async" for the
 * driver's calls, which the preload library serves, or "linked" for a pool with the options that follow. */
#ifndef TESTS_BLOCKS_H
#define TESTS_BLOCKS_H

#include <cuda.h>
#include <forebay/forebay.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TRY(call) expect_success((int)(call), #call)

/* With pages of 2 MiB a block of this size lies on several, and the next one starts inside a page. */
enum { BLOCK_BYTES = (9 << 20) + 1536, BLOCK_WORDS = BLOCK_BYTES / 4 };

static inline void expect_success(int error, const char *call)
{
    if (error) {
        printf("%s gave %d\n", call, error);
        exit(EXIT_FAILURE);
    }
}

struct source {
    forebay_pool *pool; /* NULL for the driver's calls */
    int is_async;
};

/* For the device whose context is current. */
static inline struct source source_from(char **arguments)
{
    struct source source = {NULL, strcmp(arguments[1], "async") == 0};
    if (strcmp(arguments[1], "linked") == 0)
        TRY(forebay_pool_create(arguments[2], &source.pool));
    return source;
}

/* The block is ready for every stream. */
static inline void *take_block(struct source source)
{
    void *block = NULL;
    CUdeviceptr address = 0;
    if (source.pool)
        TRY(forebay_alloc(source.pool, BLOCK_BYTES, FOREBAY_STREAM_LEGACY, &block));
    else if (source.is_async)
        TRY(cuMemAllocAsync(&address, BLOCK_BYTES, CU_STREAM_LEGACY));
    else
        TRY(cuMemAlloc(&address, BLOCK_BYTES));
    TRY(cuStreamSynchronize(CU_STREAM_LEGACY));
    return source.pool ? block : (void *)address;
}

static inline void give_block(struct source source, void *block)
{
    if (source.pool)
        TRY(forebay_free(source.pool, block, FOREBAY_STREAM_LEGACY));
    else if (source.is_async)
        TRY(cuMemFreeAsync((CUdeviceptr)block, CU_STREAM_LEGACY));
    else
        TRY(cuMemFree((CUdeviceptr)block));
}

/* Word i becomes first + i, so bytes that come from the wrong offset or the wrong round differ. */
static inline void write_words(void *block, unsigned first)
{
    static unsigned words[BLOCK_WORDS];
    for (unsigned i = 0; i < BLOCK_WORDS; i++)
        words[i] = first + i;
    TRY(cuMemcpyHtoD((CUdeviceptr)block, words, BLOCK_BYTES));
    TRY(cuCtxSynchronize());
}

static inline void expect_words(const void *block, unsigned first)
{
    static unsigned words[BLOCK_WORDS];
    TRY(cuMemcpyDtoH(words, (CUdeviceptr)block, BLOCK_BYTES));
    for (unsigned i = 0; i < BLOCK_WORDS; i++) {
        if (words[i] != first + i) {
            printf("word %u is %u, not %u\n", i, words[i], first + i);
            exit(EXIT_FAILURE);
        }
    }
}

#endif
