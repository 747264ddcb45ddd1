/* The default mode: cuMemAlloc and pinned memory, cached, with all that a program may rely on unchanged. */
#include "hooked.h"

SIM_PRELOADED(a_repeated_loop_stops_calling_the_driver)
{
    start("");
    for (int round = 0; round < 100; round++) {
        CUdeviceptr keys = device_alloc(3 * MIB);
        CUdeviceptr count = device_alloc(4);
        device_free(keys);
        device_free(count);
    }
    CHECK_EQ(forebay_sim_calls("cuMemAlloc"), 2);
    CHECK_EQ(forebay_sim_calls("cuMemFree"), 0);
}

PRELOADED(a_free_waits_for_the_device)
{
    start("");
    CUstream writer = test_stream();
    CUstream next = test_stream();
    CUdeviceptr block = device_alloc(MIB);
    test_fill_late(writer, (void *)block, MIB, 1);
    device_free(block);
    CHECK_CUDA(driver.cuStreamQuery(writer));
    CHECK_EQ(device_alloc(MIB), block);
    test_fill(next, (void *)block, MIB, 2);
    test_expect(next, (void *)block, MIB, 2);
}

PRELOADED(a_free_waits_for_the_callers_device_too)
{
    start("");
    CUdeviceptr block = device_alloc(MIB);
    test_use_device(1);
    CUstream stream = test_stream();
    test_spin(stream, 5000000);
    device_free(block);
    CHECK_CUDA(driver.cuStreamQuery(stream));
}

PRELOADED(an_allocation_never_waits_for_the_device)
{
    start("");
    for (size_t bytes = 2 * MIB; bytes <= 32 * MIB; bytes *= 2)
        device_free(device_alloc(bytes));
    struct test_gate *gate = test_gate_close(test_stream());
    device_alloc(33 * MIB); /* would rather release those first */
    test_gate_open(gate);
}

TEST_EACH(a_block_has_the_alignment_and_range_that_were_asked_for, TEST_GROUPED, 2)
{
    start(test_variant ? "mode=fast" : "");
    device_free(device_alloc(5000));
    for (size_t bytes = 1; bytes < 20 * MIB; bytes = bytes * 7 + 3) {
        CUdeviceptr block = device_alloc(bytes);
        CUdeviceptr first = 0;
        size_t found_bytes = 0;
        CHECK_EQ(block % 512, 0);
        CHECK_CUDA(driver.cuMemGetAddressRange(&first, &found_bytes, block + bytes - 1));
        CHECK(first == block && found_bytes == bytes);
        CHECK_CUDA(more.pointer_get(&first, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, block + bytes / 2));
        CHECK_CUDA(more.pointer_get(&found_bytes, CU_POINTER_ATTRIBUTE_RANGE_SIZE, block + bytes / 2));
        CHECK(first == block && found_bytes == bytes);
    }
}

TEST_EACH(bad_calls_get_the_errors_of_the_driver, TEST_GROUPED, 2)
{
    CUcontext context = start(test_variant ? "mode=fast" : "");
    CUdeviceptr block = device_alloc(4096);
    CUdeviceptr other = 0;
    CHECK_RESULT(driver.cuMemAlloc(&other, 0), CUDA_ERROR_INVALID_VALUE);
    CHECK_RESULT(driver.cuMemAlloc(NULL, 4096), CUDA_ERROR_INVALID_VALUE);
    CHECK_RESULT(driver.cuMemAlloc(&other, 900 * GIB), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_RESULT(driver.cuMemAlloc(&other, SIZE_MAX / 2), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_RESULT(driver.cuMemFree(block + 512), CUDA_ERROR_INVALID_VALUE);
    device_free(block);
    CHECK_RESULT(driver.cuMemFree(block), CUDA_ERROR_INVALID_VALUE);
    CHECK_RESULT(more.free_async(block, NULL), CUDA_ERROR_INVALID_VALUE);
    CHECK_CUDA(driver.cuCtxSetCurrent(NULL));
    CHECK_RESULT(driver.cuMemAlloc(&other, 4096), CUDA_ERROR_INVALID_CONTEXT);
    CHECK_CUDA(driver.cuCtxSetCurrent(context));
    CHECK_NE(device_alloc(4096), device_alloc(4096));
    if (test_simulated())
        forebay_sim_clear_reports();
}

SIM_PRELOADED(after_a_fault_the_cache_does_not_hide_it)
{
    start("");
    CUdeviceptr block = device_alloc(MIB);
    device_free(device_alloc(MIB));
    forebay_sim_fail("cuCtxSynchronize", 1, CUDA_ERROR_ILLEGAL_ADDRESS, FOREBAY_SIM_STICKY);
    CHECK_RESULT(driver.cuMemFree(block), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_RESULT(driver.cuMemAlloc(&block, MIB), CUDA_ERROR_ILLEGAL_ADDRESS);
}

PRELOADED(an_exported_block_never_lends_its_handle_or_id_to_the_next)
{
    CUipcMemHandle handles[2];
    unsigned long long ids[2];
    start("");
    for (int i = 0; i < 2; i++) {
        CUdeviceptr exported = device_alloc(4 * MIB);
        CUdeviceptr registered = device_alloc(4 * MIB);
        CHECK_CUDA(driver.cuIpcGetMemHandle(&handles[i], exported));
        CHECK_CUDA(more.pointer_get(&ids[i], CU_POINTER_ATTRIBUTE_BUFFER_ID, registered));
        device_free(registered);
        device_free(exported);
    }
    CHECK_NE(ids[0], ids[1]);
    if (test_simulated())
        CHECK_EQ(forebay_sim_calls("cuMemFree"), 4);
    else
        CHECK(memcmp(&handles[0], &handles[1], sizeof handles[0]) != 0);
}

PRELOADED(pinned_memory_with_default_flags_is_reused_once_its_work_has_ended)
{
    void *first = NULL;
    void *second = NULL;
    start("");
    CUstream stream = test_stream();
    CHECK_CUDA(driver.cuMemHostAlloc(&first, MIB, 0));
    test_fill_late(stream, first, MIB, 1);
    CHECK_CUDA(driver.cuMemFreeHost(first));
    CHECK_CUDA(driver.cuStreamQuery(stream));
    CHECK_RESULT(driver.cuMemFreeHost(first), CUDA_ERROR_INVALID_VALUE);
    CHECK_CUDA(driver.cuMemHostAlloc(&second, MIB, CU_MEMHOSTALLOC_PORTABLE));
    CHECK_NE(second, first);
    CHECK_CUDA(driver.cuMemFreeHost(second));
    CHECK_NE(device_alloc(MIB), first);
    CHECK_CUDA(more.alloc_host(&second, MIB));
    CHECK_EQ(second, first);
}

SIM_PRELOADED(a_pinned_free_waits_for_a_device_that_never_allocated)
{
    void *pinned = NULL;
    CUcontext owner = start("");
    CHECK_CUDA(driver.cuMemHostAlloc(&pinned, MIB, 0));
    CUcontext other = NULL;
    forebay_sim_set(FOREBAY_SIM_DEVICES, 2);
    CHECK_CUDA(driver.cuDevicePrimaryCtxRetain(&other, 1)); /* test_use_device would allocate there */
    CHECK_CUDA(driver.cuCtxSetCurrent(other));
    CUevent written = test_event();
    CHECK_CUDA(driver.cuMemsetD8Async((CUdeviceptr)pinned, 1, MIB, CU_STREAM_LEGACY));
    CHECK_CUDA(driver.cuEventRecord(written, CU_STREAM_LEGACY));
    CHECK_CUDA(driver.cuCtxSetCurrent(owner));
    CHECK_CUDA(driver.cuMemFreeHost(pinned));
    CHECK_CUDA(driver.cuEventQuery(written));
}

static void allocate_in_some_way(int way, size_t bytes)
{
    CUdeviceptr ptr = 0;
    size_t pitch = 0;
    CUmemGenericAllocationHandle page = 0;
    CUmemAllocationProp on_device = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                     .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
    if (way == 0)
        device_alloc(bytes);
    if (way == 1)
        ordered_alloc(bytes, NULL);
    if (way == 2)
        CHECK_CUDA(more.alloc_pitch(&ptr, &pitch, MIB, bytes / MIB, 4));
    if (way == 3)
        CHECK_CUDA(driver.cuMemAllocManaged(&ptr, bytes, CU_MEM_ATTACH_GLOBAL));
    if (way == 4)
        CHECK_CUDA(driver.cuMemCreate(&page, bytes, &on_device, 0));
}

TEST_EACH(cached_memory_counts_as_free_and_any_allocator_can_have_it, TEST_BARE | TEST_SIM_ONLY, 10)
{
    size_t free_before = 0;
    size_t free_after = 0;
    size_t total = 0;
    forebay_sim_set(FOREBAY_SIM_MEMORY_MIB, 1024);
    start(test_variant / 5 ? "cache_limit=100%,mode=fast" : "cache_limit=100%");
    CHECK_CUDA(driver.cuMemGetInfo(&free_before, &total));
    CUdeviceptr ordered = ordered_alloc(300 * MIB, NULL);
    device_free(device_alloc(300 * MIB));
    ordered_free(ordered, NULL);
    CHECK_GE(device_bytes(), 600 * MIB);
    CHECK_CUDA(driver.cuMemGetInfo(&free_after, &total));
    CHECK_EQ(free_after, free_before);
    allocate_in_some_way(test_variant % 5, 900 * MIB);
}

TEST_EACH(what_is_kept_stays_under_the_cache_limit, TEST_BARE | TEST_SIM_ONLY, 2)
{
    CUdeviceptr blocks[200];
    start(test_variant ? "cache_limit=1GiB" : "");
    uint64_t before = device_bytes();
    uint64_t limit = test_variant ? GIB : 80 * GIB / 50;
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = device_alloc(250 * MIB);
    CHECK_LE(device_bytes() - before, COUNT_OF(blocks) * 250 * MIB + limit / 8);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        device_free(blocks[i]);
    CHECK_LE(device_bytes() - before, limit);
    CHECK_GE(device_bytes() - before, limit - 256 * MIB);
}

SIM_PRELOADED(a_cache_limit_of_zero_keeps_nothing)
{
    start("cache_limit=0");
    uint64_t before = device_bytes();
    device_free(device_alloc(4 * MIB));
    CHECK_EQ(device_bytes(), before);
}

SIM_PRELOADED(a_limit_refuses_only_what_does_not_fit)
{
    CUdeviceptr refused = 0;
    start("limit=1GiB");
    device_free(device_alloc(600 * MIB));
    device_alloc(1000 * MIB);
    CHECK_RESULT(driver.cuMemAlloc(&refused, 100 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
}

static atomic_bool driver_is_stalled;
static atomic_int granted;

/* The simulator runs a host function under its lock, so every allocation queues behind this one. */
static void stall_driver(void *unused)
{
    (void)unused;
    atomic_store(&driver_is_stalled, true);
    test_sleep_ms(200);
}

static void stall_or_allocate(int index, void *stream)
{
    CUdeviceptr block = 0;
    if (index == 0) {
        CHECK_CUDA(driver.cuStreamSynchronize(stream));
        return;
    }
    while (!atomic_load(&driver_is_stalled))
        test_sleep_ms(1);
    granted += driver.cuMemAlloc(&block, 600 * MIB) == CUDA_SUCCESS;
}

SIM_PRELOADED(threads_that_allocate_at_once_stay_within_the_limit)
{
    start("limit=1GiB");
    device_alloc(MIB);
    CUstream stream = test_stream();
    CHECK_CUDA(more.launch_host_function(stream, stall_driver, NULL));
    test_on_threads(4, stall_or_allocate, stream);
    CHECK_EQ(granted, 1);
}

SIM_PRELOADED(an_allocation_that_the_driver_fails_uses_none_of_the_limit)
{
    CUdeviceptr block = 0;
    start("limit=1GiB");
    forebay_sim_fail("cuMemAlloc", 1, CUDA_ERROR_UNKNOWN, FOREBAY_SIM_ONCE);
    CHECK_RESULT(driver.cuMemAlloc(&block, GIB), CUDA_ERROR_UNKNOWN);
    device_alloc(GIB);
}

/* Random row counts, then ones that only rise, at two scales. */
TEST_EACH(sizes_that_never_repeat_are_reused_within_twice_the_peak, TEST_BARE | TEST_SIM_ONLY, 4)
{
    static const size_t row_bytes[] = {4, 8, 13, 4, 8};
    enum { ROUNDS = 400 };
    uint64_t state = 1;
    uint64_t peak_live = 0;
    uint64_t peak_mapped = 0;
    start("");
    uint64_t before = device_bytes();
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t rows = 200000 + (test_variant % 2 ? round * 1750U : test_random(&state) % 700000);
        CUdeviceptr columns[COUNT_OF(row_bytes)];
        uint64_t live = 0;
        rows *= test_variant / 2 ? 10 : 1;
        for (size_t i = 0; i < COUNT_OF(columns); i++) {
            columns[i] = device_alloc(rows * row_bytes[i]);
            live += rows * row_bytes[i];
        }
        peak_live = max_u64(peak_live, live);
        peak_mapped = max_u64(peak_mapped, device_bytes() - before);
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            device_free(columns[i]);
    }
    CHECK_LT(peak_mapped, 2 * peak_live);
    CHECK_LT(forebay_sim_calls("cuMemAlloc"), ROUNDS * COUNT_OF(row_bytes) / 20);
}

static void churn(int index, void *unused)
{
    (void)unused;
    uint64_t state = (uint64_t)index;
    CUstream stream = test_stream();
    for (uint32_t round = 0; round < 150; round++) {
        size_t bytes = (size_t)4 << test_random(&state) % 20;
        CUdeviceptr block = device_alloc(bytes);
        test_fill(stream, (void *)block, min_u64(bytes, 1024), round * 8 + index);
        test_expect(stream, (void *)block, min_u64(bytes, 1024), round * 8 + index);
        device_free(block);
    }
}

TEST_EACH(threads_never_share_a_block, TEST_GROUPED, 2)
{
    start(test_variant ? "mode=fast" : "");
    test_on_threads(8, churn, NULL);
}
