/* What recent drivers have added: green contexts, recapture, and more properties of a pool. */
#include "hooked.h"

#include <stdlib.h>

TEST_EACH(a_free_on_a_green_contexts_stream_gives_the_block_back, TEST_BARE, 2)
{
    if (test_variant)
        setenv("FOREBAY_SIM_DRIVER_VERSION", "12080", 1);
    start("limit=8MiB");
    CUstream green = test_green_stream();
    CUstream plain = test_stream();
    for (uint32_t round = 0; round < 4; round++) {
        CUdeviceptr block = ordered_alloc(8 * MIB, plain);
        test_fill(plain, (void *)block, 4096, round);
        test_sync();
        test_expect(plain, (void *)block, 4096, round);
        CHECK_CUDA(driver.cuStreamWaitEvent(green, test_record(plain), 0));
        test_fill_late(green, (void *)block, 4096, 99);
        ordered_free(block, green);
    }
    test_sync();
}

SIM_PRELOADED(a_recapture_is_seen_and_not_broken)
{
    setenv("FOREBAY_SIM_DRIVER_VERSION", "13030", 1);
    start("");
    CUresult (*recapture)(CUstream, CUstreamCaptureMode, CUgraph, void *, void *) =
        driver_call("cuStreamBeginRecaptureToGraph", false);
    CUstream stream = test_stream();
    CUgraph graph = NULL;
    CUdeviceptr block = device_alloc(MIB);
    test_capture_begin(stream);
    CHECK_CUDA(driver.cuStreamEndCapture(stream, &graph));
    CHECK_CUDA(recapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED, graph, NULL, NULL));
    device_free(block);
    test_capture_end_and_drop(stream);
}

/* CUmemPoolProps as CUDA 13.4 has it. */
struct properties {
    CUmemAllocationType type;
    CUmemAllocationHandleType handle_types;
    CUmemLocation location;
    void *windows_only;
    size_t max_bytes;
    unsigned short usage;
    unsigned char newer[54];
};

#define DEVICE_POOL .type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}

SIM_PRELOADED(a_pool_with_a_property_that_we_do_not_know_is_left_to_the_driver)
{
    start("");
    for (size_t i = 0; i < sizeof((struct properties){0}).newer; i++) {
        struct properties properties = {DEVICE_POOL};
        CUmemoryPool pool = NULL;
        CUdeviceptr block = 0;
        properties.newer[i] = 1;
        CHECK_CUDA(more.pool_create(&pool, (CUmemPoolProps *)&properties));
        CHECK_CUDA(more.alloc_from_pool(&block, MIB, pool, NULL));
        CHECK_EQ(forebay_sim_calls("cuMemAllocFromPoolAsync"), i + 1);
    }
}

/* Spark asks for decompression where the device has it, and fills its pool by one allocation. Returns the
 * time. */
static uint64_t start_as_spark_does(bool bare, CUmemoryPool *pool)
{
    struct properties properties = {DEVICE_POOL, .usage = 2};
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    CUdeviceptr block = 0;
    CHECK_CUDA(driver.cuMemGetInfo(&free_bytes, &total_bytes));
    cuuint64_t bytes = round_down(free_bytes - GIB, 512);
    uint64_t start_ns = test_now_ns();
    while (DRIVER_CALL(cuMemPoolCreate, bare)(pool, (CUmemPoolProps *)&properties)) {
        CHECK(properties.usage);
        properties.usage = 0;
    }
    CHECK_CUDA(DRIVER_CALL(cuMemPoolSetAttribute, bare)(*pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &bytes));
    CHECK_CUDA(DRIVER_CALL(cuMemAllocFromPoolAsync, bare)(&block, bytes, *pool, NULL));
    CHECK_CUDA(DRIVER_CALL(cuMemFreeAsync, bare)(block, NULL));
    CHECK_CUDA(DRIVER_CALL(cuCtxSynchronize, bare)());
    return test_now_ns() - start_ns;
}

/* The simulator has no times, but a page costs a GPU about 50 us whatever its size. */
TEST_WITH(sparks_start_is_within_a_tenth_of_a_second_of_the_drivers, TEST_BARE)
{
    CUmemoryPool pool = NULL;
    CUdeviceptr block = 0;
    start("");
    uint64_t bare_ns = start_as_spark_does(true, &pool);
    CHECK_CUDA(DRIVER_CALL(cuMemPoolDestroy, true)(pool));
    uint64_t preloaded_ns = start_as_spark_does(false, &pool);
    if (!test_simulated()) {
        CHECK_LE(preloaded_ns, bare_ns + 100000000);
        return;
    }
    uint64_t pages = forebay_sim_calls("cuMemCreate");
    CHECK(pages > 0 && pages < 500);
    CHECK_CUDA(more.alloc_from_pool(&block, 10 * GIB, pool, NULL));
    CHECK_EQ(forebay_sim_calls("cuMemCreate"), pages);
}
