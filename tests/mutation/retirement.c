/* A lane that holds nothing may be retired at any moment, even as its thread enters it. */
#include "test.h"

#include <pthread.h>

enum { TRIMS = 300 };

static forebay_pool *pool;
static atomic_bool trimmed;
static _Atomic uint64_t calls;

/* A refused free enters the thread's lane and leaves it with nothing. */
static void *keep_entering(void *context)
{
    CHECK_CUDA(driver.cuCtxSetCurrent(context));
    while (!atomic_load(&trimmed)) {
        CHECK_EQ(forebay_free(pool, &calls, FOREBAY_STREAM_PER_THREAD), FOREBAY_E_BAD_POINTER);
        atomic_fetch_add_explicit(&calls, 1, memory_order_relaxed); /* which must order nothing */
    }
    return NULL;
}

SIM_TEST(a_lane_can_be_retired_while_its_thread_keeps_calling)
{
    pthread_t thread;
    void *block = NULL;
    CHECK_OK(forebay_pool_create(NULL, &pool));
    CHECK_OK(forebay_alloc(pool, 256, FOREBAY_STREAM_LEGACY, &block)); /* so that each trim has work */
    CHECK_EQ(pthread_create(&thread, NULL, keep_entering, test_use_device(0)), 0);
    for (int trims = 0; trims < TRIMS; trims++) {
        uint64_t seen = atomic_load_explicit(&calls, memory_order_relaxed);
        while (atomic_load_explicit(&calls, memory_order_relaxed) < seen + 2)
            sched_yield();
        CHECK_OK(forebay_pool_trim(pool, 0));
    }
    atomic_store(&trimmed, true);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK_OK(forebay_pool_validate(pool));
}
