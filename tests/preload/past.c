/* The time of a call must not depend on the contexts and pools that have come and gone. */
#include "hooked.h"

#include <time.h>

enum { TRIES = 7, PAIRS = 2000, MOST_SLOWDOWN = 4 };

static uint64_t thread_cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* The least of several tries, since a busy machine can only add time. */
static uint64_t time_of_pairs_ns(CUstream stream)
{
    uint64_t least_ns = UINT64_MAX;
    for (int try = 0; try < TRIES; try++) {
        uint64_t start_ns = thread_cpu_ns();
        for (int pair = 0; pair < PAIRS; pair++)
            ordered_free(ordered_alloc(4096, stream), stream);
        least_ns = min_u64(least_ns, thread_cpu_ns() - start_ns);
    }
    return least_ns;
}

SIM_PRELOADED(contexts_that_have_ended_do_not_slow_an_older_one)
{
    CUcontext primary = start("");
    CUstream stream = test_stream();
    uint64_t before_ns = time_of_pairs_ns(stream);
    for (int i = 0; i < 3000; i++) {
        CUcontext passing = NULL;
        CHECK_CUDA(driver.cuCtxCreate(&passing, 0, 0));
        device_free(device_alloc(4096));
        CHECK_CUDA(driver.cuCtxDestroy(passing));
    }
    CHECK_CUDA(driver.cuCtxSetCurrent(primary));
    CHECK_LT(time_of_pairs_ns(stream), MOST_SLOWDOWN * before_ns);
}

SIM_PRELOADED(pools_that_have_been_destroyed_do_not_slow_an_older_one)
{
    static CUmemoryPool pools[600];
    const CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    start("limit=16MiB");
    CUstream stream = test_stream();
    uint64_t before_ns = time_of_pairs_ns(stream);
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        CUdeviceptr block = 0;
        CHECK_CUDA(more.pool_create(&pools[i], &properties));
        CHECK_CUDA(more.alloc_from_pool(&block, 4096, pools[i], stream));
        ordered_free(block, stream);
    }
    CHECK_EQ(forebay_sim_calls("cuMemAllocFromPoolAsync"), 0);
    for (size_t i = 0; i < COUNT_OF(pools); i++)
        CHECK_CUDA(more.pool_destroy(pools[i]));
    CHECK_LT(time_of_pairs_ns(stream), MOST_SLOWDOWN * before_ns);
}
