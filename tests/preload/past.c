/* The time of a call must not depend on the contexts and pools that have come and gone. */
#include "hooked.h"

enum { PAIRS = 2000, MOST_SLOWDOWN = 4 };

static void allocate_and_free(void *stream)
{
    ordered_free(ordered_alloc(4096, stream), stream);
}

static uint64_t time_of_pairs_ns(CUstream stream)
{
    return test_cpu_time_ns(allocate_and_free, stream, PAIRS);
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
