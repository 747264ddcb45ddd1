/* Captures, resets, contexts, devices, forks and the end of main. */
#include "hooked.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void allocate_in_every_way(void *stream)
{
    void *pinned = NULL;
    for (int round = 0; round < 200; round++) {
        device_free(device_alloc(8 * MIB));
        ordered_free(ordered_alloc(8 * MIB, stream), stream);
    }
    CHECK_CUDA(driver.cuMemHostAlloc(&pinned, 4096, 0));
    CHECK_CUDA(driver.cuMemFreeHost(pinned));
}

static void free_on_device(void *block)
{
    device_free((CUdeviceptr)block);
}

static void trim_default_pool(void *unused)
{
    (void)unused;
    CUmemoryPool pool = NULL;
    CHECK_CUDA(more.default_pool(&pool, 0));
    CHECK_CUDA(more.pool_trim(pool, 0));
}

TEST_EACH(a_capture_survives_what_other_threads_may_do_meanwhile, TEST_GROUPED, 2)
{
    start(test_variant ? "mode=fast" : "");
    CUstream captured = test_stream();
    CUstream other = test_stream();
    CUdeviceptr earlier = device_alloc(8 * MIB);
    allocate_in_every_way(other);
    CHECK_CUDA(driver.cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    test_spin(captured, 0);
    test_on_thread(free_on_device, (void *)earlier);
    test_on_thread(allocate_in_every_way, other);
    test_on_thread(trim_default_pool, NULL);
    test_capture_end_and_drop(captured);
}

SIM_PRELOADED(calls_on_a_capturing_stream_go_to_the_driver)
{
    CUdeviceptr block = 0;
    CUgraph graph = NULL;
    start("");
    CUdeviceptr earlier = ordered_alloc(MIB, CU_STREAM_PER_THREAD);
    CHECK_CUDA(more.begin_capture_ptds(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK_CUDA(more.alloc_async_ptds(&block, MIB, NULL));
    CHECK_CUDA(more.free_async_ptds(block, NULL));
    CHECK_RESULT(more.free_async_ptds(earlier, NULL), CUDA_ERROR_INVALID_VALUE);
    CHECK_CUDA(more.end_capture_ptds(NULL, &graph));
    CHECK_CUDA(driver.cuGraphDestroy(graph));
    CHECK_CUDA(more.free_async_ptds(earlier, NULL));
    CHECK_EQ(forebay_sim_calls("cuMemAllocAsync"), 1);
    CHECK_EQ(forebay_sim_calls("cuMemFreeAsync"), 1);
}

/* However the capture ends: in order, broken, with its stream, or with its context. */
TEST_EACH(caching_resumes_after_a_capture, TEST_BARE | TEST_SIM_ONLY, 4)
{
    CUdeviceptr refused = 0;
    CUgraph graph = NULL;
    start("");
    CUstream stream = test_stream();
    device_free(device_alloc(MIB));
    CHECK_CUDA(driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    if (test_variant == 0)
        test_capture_end_and_drop(stream);
    if (test_variant == 1) {
        CHECK_RESULT(driver.cuMemAlloc(&refused, MIB), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        CHECK_RESULT(driver.cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    }
    if (test_variant == 2)
        CHECK_CUDA(driver.cuStreamDestroy(stream));
    if (test_variant == 3)
        test_reset_device(0);
    forebay_sim_clear_calls();
    device_free(device_alloc(MIB));
    CHECK_EQ(forebay_sim_calls("cuMemFree"), 0);
}

static void use_both_kinds_of_block(void)
{
    CUdeviceptr plain = device_alloc(MIB);
    CUdeviceptr ordered = ordered_alloc(MIB, NULL);
    test_fill(NULL, (void *)plain, MIB, 1);
    test_fill(NULL, (void *)ordered, MIB, 2);
    test_expect(NULL, (void *)plain, MIB, 1);
    test_expect(NULL, (void *)ordered, MIB, 2);
    ordered_free(ordered, NULL);
    device_free(plain);
    CHECK_EQ(test_wrong_words(), 0);
}

/* By a reset, by the last release, and by destroying a context of the program's own. */
TEST_EACH(the_end_of_a_context_takes_its_memory_along, TEST_BARE, 6)
{
    CUcontext primary = start(test_variant % 2 ? "mode=fast" : "");
    uint64_t before = test_simulated() ? device_bytes() : 0;
    for (int round = 0; round < 2; round++) {
        CUcontext context = test_variant / 2 == 2 ? test_new_context(0) : primary;
        use_both_kinds_of_block();
        device_alloc(64 * MIB); /* never freed */
        if (test_variant / 2 == 0)
            CHECK_CUDA(more.reset_as_runtime(0));
        if (test_variant / 2 == 1)
            CHECK_CUDA(more.release_as_runtime(0));
        if (test_variant / 2 == 2)
            CHECK_CUDA(driver.cuCtxDestroy(context));
        if (test_simulated())
            CHECK_EQ(device_bytes(), before);
        if (test_variant / 2 < 2)
            test_use_device(0);
    }
}

TEST_WITH(a_stream_ordered_block_outlives_a_reset, TEST_BARE)
{
    start("");
    uint64_t before = test_simulated() ? device_bytes() : 0;
    CUdeviceptr block = ordered_alloc(MIB, NULL);
    test_fill(NULL, (void *)block, MIB, 7);
    test_sync();
    test_reset_device(0);
    test_expect(NULL, (void *)block, MIB, 7);
    test_sync();
    ordered_free(block, NULL);
    if (test_simulated())
        CHECK_EQ(device_bytes(), before);
}

TEST_EACH(each_context_has_its_own_blocks_whoever_frees_them, TEST_GROUPED, 4)
{
    CUcontext first = start(test_variant % 2 ? "mode=fast" : "");
    CUstream stream = test_stream();
    CUdeviceptr block = device_alloc(MIB);
    CUdeviceptr ordered = ordered_alloc(MIB, stream);
    CHECK_CUDA(driver.cuStreamSynchronize(stream));
    test_fill_late(stream, (void *)block, MIB, 1);
    CUcontext second = test_variant / 2 ? test_use_device(1) : test_new_context(0);
    device_free(block);
    device_free(ordered);
    CUcontext current = NULL;
    CHECK_CUDA(driver.cuCtxGetCurrent(&current));
    CHECK_EQ(current, second);
    CHECK_NE(device_alloc(MIB), block);
    use_both_kinds_of_block();
    CHECK_CUDA(driver.cuCtxSetCurrent(first));
    use_both_kinds_of_block();
}

PRELOADED(a_forked_child_gets_the_drivers_refusal_and_not_a_cached_block)
{
    int status = 0;
    start("");
    use_both_kinds_of_block();
    CUdeviceptr parents = ordered_alloc(MIB, NULL);
    pid_t child = fork();
    if (child == 0) {
        CUdeviceptr block = 0;
        _exit(!driver.cuMemAlloc(&block, MIB) || !more.alloc_async(&block, MIB, NULL) ||
              !more.free_async(parents, NULL));
    }
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    use_both_kinds_of_block();
}

static CUdeviceptr left_for_exit;

static void free_after_main(void)
{
    if (more.free_async(left_for_exit, NULL) != CUDA_SUCCESS)
        _exit(EXIT_FAILURE);
}

/* The simulator fails the process on any call that reaches it by then. */
SIM_PRELOADED(a_static_destructor_may_free_a_block_of_the_pool)
{
    start("summary=on");
    left_for_exit = ordered_alloc(MIB, NULL);
    CHECK_EQ(atexit(free_after_main), 0);
}

TEST_EACH(a_program_may_have_forebay_pools_of_its_own, TEST_GROUPED, 2)
{
    forebay_pool *pool = NULL;
    void *block = NULL;
    start("");
    CHECK_OK(forebay_pool_create(test_variant ? "backing=plain" : NULL, &pool));
    CHECK_OK(forebay_alloc(pool, MIB, NULL, &block));
    test_fill(NULL, block, MIB, 3);
    use_both_kinds_of_block();
    test_expect(NULL, block, MIB, 3);
    CHECK_OK(forebay_free(pool, block, NULL));
    CHECK_OK(forebay_pool_destroy(pool));
}
