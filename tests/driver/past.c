/* The time of a call on the simulator must not grow with what came before it. */
#include "helpers.h"

enum { MANY = 20000, MOST_SLOWDOWN = 5 };

static void use_everything_once(void *unused)
{
    (void)unused;
    CUstream stream = NULL;
    CUdeviceptr block = 0;
    CUcontext passing = NULL;
    CHECK_CUDA(driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CHECK_CUDA(driver.cuMemAlloc(&block, 4 * MIB));
    test_capture_begin(stream);
    test_fill(stream, (void *)block, MIB, 1);
    test_capture_end_and_run(stream);
    CHECK(!forebay_sim_tied(forebay_sim_stream_id(stream), forebay_sim_stream_id(PTDS)));
    CHECK_CUDA(driver.cuStreamDestroy(stream));
    CHECK_CUDA(driver.cuMemFree(block));
    CHECK_CUDA(driver.cuCtxCreate(&passing, 0, 0));
    CHECK_CUDA(driver.cuCtxDestroy(passing));
}

SIM_TEST(streams_events_graphs_and_memory_that_have_gone_slow_no_call)
{
    static CUstream streams[MANY];
    static CUevent events[MANY];
    static CUdeviceptr blocks[MANY];
    uint64_t before_ns = test_cpu_time_ns(use_everything_once, NULL, 100);
    for (int i = 0; i < MANY; i++) {
        CHECK_CUDA(driver.cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
        CHECK_CUDA(driver.cuEventCreate(&events[i], 0));
        CHECK_CUDA(driver.cuMemAlloc(&blocks[i], MIB));
        test_capture_begin(streams[i]);
        test_fill(streams[i], (void *)blocks[i], MIB, 1);
        test_capture_end_and_run(streams[i]);
    }
    for (int i = 0; i < MANY; i++) {
        CHECK_CUDA(driver.cuStreamDestroy(streams[i]));
        CHECK_CUDA(driver.cuEventDestroy(events[i]));
        CHECK_CUDA(driver.cuMemFree(blocks[i]));
    }
    CHECK_LT(test_cpu_time_ns(use_everything_once, NULL, 100), MOST_SLOWDOWN * before_ns);
}

static void use_legacy_stream(void *unused)
{
    (void)unused;
    test_spin(LEGACY, 1);
    CHECK_CUDA(driver.cuStreamSynchronize(LEGACY));
}

SIM_TEST(destroyed_non_blocking_streams_that_were_never_waited_for_do_not_slow_the_legacy_stream)
{
    uint64_t before_ns = test_cpu_time_ns(use_legacy_stream, NULL, 500);
    for (int i = 0; i < MANY; i++) {
        CUstream stream = NULL;
        CHECK_CUDA(driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        test_spin(stream, 1);
        CHECK_CUDA(driver.cuStreamDestroy(stream));
    }
    CHECK_LT(test_cpu_time_ns(use_legacy_stream, NULL, 500), MOST_SLOWDOWN * before_ns);
}
