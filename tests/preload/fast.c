/* mode=fast: cuMemAlloc from the pool, with a free that does not wait. */
#include "hooked.h"

/* The block fills the limit, so the next one must be the same memory. */
PRELOADED(a_fast_free_does_not_wait_and_reuse_is_still_ordered)
{
    start("mode=fast,limit=8MiB");
    CUstream writer = test_stream();
    CUstream next = test_stream();
    CUdeviceptr block = device_alloc(8 * MIB);
    struct test_gate *gate = test_gate_close(writer);
    test_fill_late(writer, (void *)block, 4096, 1);
    device_free(block);
    test_gate_open(gate);
    CHECK_EQ(device_alloc(8 * MIB), block);
    test_fill(next, (void *)block, 4096, 2);
    test_sync();
    test_expect(next, (void *)block, 4096, 2);
    device_free(block);
}

SIM_PRELOADED(fast_blocks_are_carved_from_pages)
{
    start("mode=fast");
    uint64_t before = device_bytes();
    for (int i = 0; i < 1000; i++)
        device_alloc(1000);
    CHECK_EQ(forebay_sim_calls("cuMemAlloc"), 0);
    CHECK_LE(device_bytes() - before, 32 * MIB);
}

TEST_EACH(a_fast_block_refuses_export_and_names_the_option, TEST_GROUPED, 2)
{
    start(test_variant ? "mode=fast,backing=plain" : "mode=fast");
    CUdeviceptr block = device_alloc(4096);
    check_export_is_refused(block, "mode=fast");
}

/* Device 1 writes into device 0's block, which was made before or after access was given. */
TEST_EACH(a_peer_reaches_a_block_and_its_free_covers_the_peer, TEST_GROUPED, 4)
{
    CUcontext owner = start(test_variant % 2 ? "mode=fast" : "");
    CUdeviceptr block = test_variant / 2 ? device_alloc(MIB) : 0;
    CUcontext peer = test_use_device(1);
    CHECK_CUDA(driver.cuCtxEnablePeerAccess(owner, 0));
    CUstream stream = test_stream();
    CHECK_CUDA(driver.cuCtxSetCurrent(owner));
    block = block ? block : device_alloc(MIB);
    CHECK_CUDA(driver.cuCtxSetCurrent(peer));
    test_fill_late(stream, (void *)block, MIB, 1);
    CHECK_CUDA(driver.cuCtxSetCurrent(owner));
    device_free(block);
    CHECK_CUDA(driver.cuStreamQuery(stream));
}

static void free_twice(void *block)
{
    CHECK_RESULT(driver.cuMemFree((CUdeviceptr)block + 512), CUDA_ERROR_INVALID_VALUE);
    device_free((CUdeviceptr)block);
    CHECK_RESULT(driver.cuMemFree((CUdeviceptr)block), CUDA_ERROR_INVALID_VALUE);
}

/* The block comes back with the next free, or when an allocation needs its room. */
TEST_EACH(a_free_during_a_capture_still_covers_the_peer, TEST_BARE | TEST_SIM_ONLY, 2)
{
    CUcontext owner = start("mode=fast,limit=64MiB");
    CUstream captured = test_stream();
    CUdeviceptr block = device_alloc(48 * MIB);
    test_use_device(1);
    CHECK_CUDA(driver.cuCtxEnablePeerAccess(owner, 0));
    test_fill_late(test_stream(), (void *)block, MIB, 1);
    CHECK_CUDA(driver.cuCtxSetCurrent(owner));
    CHECK_CUDA(driver.cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    test_on_thread(free_twice, (void *)block);
    test_capture_end_and_drop(captured);
    if (test_variant)
        device_free(device_alloc(MIB));
    block = device_alloc(48 * MIB);
    test_fill(captured, (void *)block, 48 * MIB, 2);
    test_use_device(1);
    test_sync();
}
