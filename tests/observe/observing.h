/* What the tests of this folder share. Each fails the case on an error. */
#ifndef FOREBAY_TESTS_OBSERVING_H
#define FOREBAY_TESTS_OBSERVING_H

#include "test.h"

#define PER_THREAD FOREBAY_STREAM_PER_THREAD

static inline forebay_pool *new_pool(const char *options)
{
    forebay_pool *pool = NULL;
    CHECK_OK(forebay_pool_create(options, &pool));
    return pool;
}

static inline char *take(forebay_pool *pool, size_t bytes, forebay_stream stream)
{
    void *ptr = NULL;
    CHECK_OK(forebay_alloc(pool, bytes, stream, &ptr));
    return ptr;
}

static inline forebay_stats stats_of(forebay_pool *pool)
{
    forebay_stats stats = {.size = sizeof stats};
    CHECK_OK(forebay_pool_stats(pool, &stats));
    return stats;
}

/* A block for another thread to allocate on its PTDS, and to queue a late write to. */
struct errand {
    forebay_pool *pool;
    size_t bytes;
    char *ptr;
};

static inline void take_and_write(void *argument)
{
    struct errand *errand = argument;
    errand->ptr = take(errand->pool, errand->bytes, PER_THREAD);
    test_fill_late(PER_THREAD, errand->ptr, errand->bytes, 1);
}

#endif
