/* Options overflow and wait, for each call that takes device memory and in both modes. */
#include "hooked.h"

#include <pthread.h>
#include <stdio.h>

static const struct route {
    const char *options;
    bool ordered;
} routes[] = {{"mode=safe", false},
              {"mode=fast", false},
              {"mode=fast,cache_limit=1MiB", false}, /* so that the blocks are the driver's own */
              {"mode=safe", true}};

static void start_route(const char *options)
{
    static char text[128];
    snprintf(text, sizeof text, "%s,%s", routes[test_variant].options, options);
    start(text);
}

static CUresult try_take(CUdeviceptr *ptr, size_t bytes)
{
    return routes[test_variant].ordered ? more.alloc_async_ptds(ptr, bytes, NULL)
                                        : driver.cuMemAlloc(ptr, bytes);
}

static CUdeviceptr take(size_t bytes)
{
    CUdeviceptr ptr = 0;
    CHECK_CUDA(try_take(&ptr, bytes));
    return ptr;
}

static CUresult give(CUdeviceptr ptr)
{
    return routes[test_variant].ordered ? more.free_async_ptds(ptr, NULL) : driver.cuMemFree(ptr);
}

static bool is_on_host(CUdeviceptr ptr)
{
    CUmemorytype type = 0;
    CHECK_CUDA(more.pointer_get(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, ptr));
    return type == CU_MEMORYTYPE_HOST;
}

static void write_next(void *block)
{
    *(CUdeviceptr *)block = take(8 * MIB);
    test_fill(CU_STREAM_PER_THREAD, (void *)*(CUdeviceptr *)block, 4096, 2);
}

/* The block nearly fills the overflow, so the next one must be the same memory. */
TEST_EACH(what_passes_the_limit_overflows_and_its_reuse_is_ordered, TEST_GROUPED, COUNT_OF(routes))
{
    CUdeviceptr next = 0, start = 0;
    size_t bytes = 0;
    start_route("limit=8MiB,overflow=10MiB");
    CUdeviceptr plug = take(8 * MIB), block = take(8 * MIB);
    CHECK(!is_on_host(plug) && is_on_host(block));
    CHECK_RESULT(DRIVER_CALL(cuMemHostGetFlags, false)(&(unsigned){0}, (void *)plug),
                 CUDA_ERROR_INVALID_VALUE);
    CHECK_CUDA(DRIVER_CALL(cuMemHostGetFlags, false)(&(unsigned){0}, (void *)block));
    CHECK_RESULT(try_take(&next, 4 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_CUDA(driver.cuMemGetAddressRange(&start, &bytes, block + MIB));
    CHECK(start == block && bytes == 8 * MIB);
    CHECK_RESULT(driver.cuMemFreeHost((void *)block), CUDA_ERROR_INVALID_VALUE);

    test_fill_late(CU_STREAM_PER_THREAD, (void *)block, 4096, 1);
    CHECK_CUDA(give(block));
    if (test_variant == 0)
        CHECK_CUDA(driver.cuStreamQuery(CU_STREAM_PER_THREAD));
    CHECK_RESULT(give(block), CUDA_ERROR_INVALID_VALUE);
    test_on_thread(write_next, &next);
    test_sync();
    test_expect(CU_STREAM_PER_THREAD, (void *)next, 4096, 2);
    CHECK_CUDA(give(next));

    CHECK_CUDA(give(plug));
    block = take(8 * MIB);
    CHECK(!is_on_host(block));
    CHECK_CUDA(give(block));
}

TEST_EACH(a_full_device_overflows_only_once_the_other_caches_are_empty, TEST_BARE | TEST_SIM_ONLY,
          COUNT_OF(routes))
{
    size_t free_bytes = 0, total_bytes = 0;
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_MEMORY_MIB, 1024), 0);
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_TAKEN_MIB, 768), 0);
    start_route("overflow=1GiB");
    if (routes[test_variant].ordered)
        device_free(device_alloc(100 * MIB));
    else
        ordered_free(ordered_alloc(100 * MIB, NULL), NULL);
    for (int i = 0; i < 2; i++)
        CHECK(!is_on_host(take(100 * MIB)));
    CHECK(is_on_host(take(50 * MIB))); /* which would leave the driver too little */
    CHECK_CUDA(driver.cuMemGetInfo(&free_bytes, &total_bytes));
    CHECK_GE(free_bytes, 16 * MIB);
}

PRELOADED(a_block_that_has_overflowed_refuses_export_and_names_the_option)
{
    start("mode=safe,limit=8MiB,overflow=32MiB");
    CUdeviceptr block = device_alloc(16 * MIB);
    check_export_is_refused(block, "overflowed to host memory");
    device_free(block);
}

static void take_turns(int index, void *unused)
{
    (void)index;
    (void)unused;
    for (uint32_t round = 0; round < 10; round++) {
        CUdeviceptr block = take(6 * MIB);
        test_fill(CU_STREAM_PER_THREAD, (void *)block, 4096, round);
        test_sleep_ms(1);
        test_expect(CU_STREAM_PER_THREAD, (void *)block, 4096, round);
        CHECK_CUDA(give(block));
    }
}

TEST_EACH(threads_wait_for_each_other_and_none_for_itself, TEST_GROUPED, COUNT_OF(routes))
{
    CUdeviceptr second = 0;
    start_route("limit=8MiB,wait=1min");
    test_on_threads(4, take_turns, NULL);
    CUdeviceptr first = take(6 * MIB);
    CHECK_RESULT(try_take(&second, 6 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_CUDA(give(first));
}

static void *wait_for_memory(void *context)
{
    CHECK_CUDA(driver.cuCtxSetCurrent(context));
    ordered_free(ordered_alloc(6 * MIB, NULL), NULL);
    return NULL;
}

SIM_PRELOADED(a_request_that_waits_does_not_hold_up_the_end_of_another_pool)
{
    CUmemoryPool other = NULL;
    CUdeviceptr passing = 0;
    pthread_t waiter;
    CUcontext context = start("limit=8MiB,wait=1min");
    CUdeviceptr block = ordered_alloc(6 * MIB, NULL);
    CHECK_EQ(pthread_create(&waiter, NULL, wait_for_memory, context), 0);
    test_sleep_ms(50);
    CHECK_CUDA(more.pool_create(&other, &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                                          .location.type = CU_MEM_LOCATION_TYPE_DEVICE}));
    CHECK_CUDA(more.alloc_from_pool(&passing, MIB, other, NULL));
    ordered_free(passing, NULL);
    CHECK_CUDA(more.pool_destroy(other));
    ordered_free(block, NULL);
    CHECK_EQ(pthread_join(waiter, NULL), 0);
}

static void take_and_park(void *unused)
{
    (void)unused;
    for (int i = 0; i < 1000; i++) /* after which its frees record no event */
        CHECK_CUDA(give(take(256)));
    CHECK_CUDA(give(take(MIB)));
}

/* Giving a cached block back waits for the device, which such a program cannot afford. */
SIM_PRELOADED(a_request_that_fence_never_passes_on_leaves_the_other_caches_alone)
{
    test_variant = COUNT_OF(routes) - 1;
    start_route("limit=8MiB,fence=never");
    device_free(device_alloc(MIB));
    test_worker_call(test_worker_start(), take_and_park, NULL);
    take(8 * MIB);
    CHECK_EQ(forebay_sim_calls("cuMemAllocAsync"), 1);
    CHECK_EQ(forebay_sim_calls("cuMemFree"), 0);
}
