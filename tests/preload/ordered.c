/* cuMemAllocAsync and the driver's pools. */
#include "hooked.h"

static CUmemPoolProps on_device(void)
{
    return (CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                            .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
}

static CUmemoryPool create_pool(CUmemPoolProps properties)
{
    CUmemoryPool pool = NULL;
    CHECK_CUDA(more.pool_create(&pool, &properties));
    return pool;
}

static CUdeviceptr pool_alloc(CUmemoryPool pool, size_t bytes)
{
    CUdeviceptr ptr = 0;
    CHECK_CUDA(more.alloc_from_pool(&ptr, bytes, pool, NULL));
    return ptr;
}

static cuuint64_t get(CUmemoryPool pool, CUmemPool_attribute attribute)
{
    cuuint64_t value = 0;
    CHECK_CUDA(more.pool_get(pool, attribute, &value));
    return value;
}

static void set(CUmemoryPool pool, CUmemPool_attribute attribute, cuuint64_t value)
{
    CHECK_CUDA(more.pool_set(pool, attribute, &value));
}

static void churn_on_own_stream(int index, void *unused)
{
    (void)unused;
    uint64_t state = (uint64_t)index;
    for (uint32_t round = 0; round < 300; round++) {
        CUdeviceptr block = 0;
        CHECK_CUDA(more.alloc_async_ptds(&block, 256 + test_random(&state) % 100000, NULL));
        CHECK_EQ(block % 512, 0);
        test_fill(CU_STREAM_PER_THREAD, (void *)block, 256, round * 8 + index);
        test_expect(CU_STREAM_PER_THREAD, (void *)block, 256, round * 8 + index);
        CHECK_CUDA(more.free_async_ptds(block, NULL));
    }
}

PRELOADED(stream_0_of_the_per_thread_calls_is_the_threads_own)
{
    start("");
    test_on_threads(8, churn_on_own_stream, NULL);
    if (test_simulated()) {
        CHECK_EQ(forebay_sim_calls("cuMemAllocAsync"), 0);
        CHECK_EQ(forebay_sim_calls("cuMemFreeAsync"), 0);
    }
}

SIM_PRELOADED(the_usual_pair_makes_only_driver_calls_that_scale)
{
    CUdeviceptr block = 0;
    start("");
    for (int round = 0; round < 1100; round++) {
        if (round == 100)
            forebay_sim_clear_calls();
        CHECK_CUDA(more.alloc_async_ptds(&block, 4096, NULL));
        CHECK_CUDA(more.free_async_ptds(block, NULL));
    }
    CHECK_EQ(forebay_sim_calls(NULL),
             forebay_sim_calls("cuCtxGetId") + forebay_sim_calls("cuStreamIsCapturing"));
}

TEST_EACH(either_free_takes_either_pointer, TEST_GROUPED, 2)
{
    start(test_variant ? "mode=fast" : "");
    CUstream stream = test_stream();
    CUstream next = test_stream();
    CUdeviceptr ordered = ordered_alloc(MIB, stream);
    CHECK_CUDA(driver.cuStreamSynchronize(stream));
    device_free(ordered);

    CUdeviceptr plain = device_alloc(MIB);
    test_fill_late(stream, (void *)plain, MIB, 1);
    ordered_free(plain, stream);
    plain = device_alloc(MIB);
    test_fill(next, (void *)plain, MIB, 2);
    test_spin(next, 100000000);
    test_expect(next, (void *)plain, MIB, 2);
}

PRELOADED(a_pool_keeps_to_its_size_limit)
{
    CUdeviceptr refused = 0;
    CUmemPoolProps properties = on_device();
    properties.maxSize = 256 * MIB;
    start("");
    CUmemoryPool pool = create_pool(properties);
    CUdeviceptr block = pool_alloc(pool, 200 * MIB);
    CHECK_RESULT(more.alloc_from_pool(&refused, 100 * MIB, pool, NULL), CUDA_ERROR_OUT_OF_MEMORY);
    ordered_free(block, NULL);
    pool_alloc(pool, 256 * MIB);
}

PRELOADED(usage_queries_and_trim_cover_the_blocks_that_we_serve)
{
    CUmemoryPool owner = NULL;
    start("");
    CUmemoryPool pool = create_pool(on_device());
    set(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, UINT64_MAX);
    CUdeviceptr kept = pool_alloc(pool, 64 * MIB);
    ordered_free(pool_alloc(pool, 128 * MIB), NULL);
    test_sync();
    CHECK_CUDA(more.pointer_get(&owner, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, kept));
    CHECK_EQ(owner, pool);
    CHECK_EQ(get(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 64 * MIB);
    CHECK_EQ(get(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH), 192 * MIB);
    CHECK_GE(get(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 192 * MIB);

    ordered_free(kept, NULL);
    CHECK_CUDA(more.pool_trim(pool, 0));
    CHECK_EQ(get(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 0);
    set(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, 0);
    CHECK_EQ(get(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH), 0);
    CHECK_GE(get(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH), 192 * MIB);
    set(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, 0);
    CHECK_EQ(get(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH), 0);
}

/* Set before or after the first block, and followed by a synchronise of the context or the stream. */
TEST_EACH(a_release_threshold_holds_after_a_synchronise, TEST_GROUPED, 4)
{
    CUmemoryPool pool = NULL;
    start("");
    CUstream stream = test_stream();
    CHECK_CUDA(more.default_pool(&pool, 0));
    if (test_variant % 2)
        ordered_free(ordered_alloc(1, stream), stream);
    set(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 128 * MIB);
    ordered_free(ordered_alloc(512 * MIB, stream), stream);
    if (test_variant / 2 == 0)
        test_sync();
    else
        CHECK_CUDA(driver.cuStreamSynchronize(stream));
    CHECK_GE(get(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH), 512 * MIB);
    CHECK_LE(get(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 128 * MIB);
}

TEST_EACH(with_no_threshold_the_cache_limit_bounds_a_pool, TEST_BARE | TEST_SIM_ONLY, 2)
{
    start(test_variant ? "mode=fast" : "");
    uint64_t before = device_bytes();
    CUdeviceptr blocks[100];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = test_variant ? device_alloc(256 * MIB) : ordered_alloc(256 * MIB, NULL);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        CHECK_CUDA(test_variant ? driver.cuMemFree(blocks[i]) : more.free_async(blocks[i], NULL));
    test_sync();
    CHECK_LE(device_bytes() - before, 80 * GIB / 50);
}

PRELOADED(the_current_pool_of_the_device_serves_until_it_is_destroyed)
{
    CUmemoryPool default_pool = NULL;
    start("");
    CHECK_CUDA(more.default_pool(&default_pool, 0));
    CUmemoryPool pool = create_pool(on_device());
    ordered_alloc(MIB, NULL);
    CHECK_CUDA(more.set_current_pool(0, pool));
    CUdeviceptr block = ordered_alloc(2 * MIB, NULL);
    CHECK_EQ(get(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 2 * MIB);
    CHECK_CUDA(more.pool_destroy(pool));
    CHECK_RESULT(more.pool_destroy(default_pool), CUDA_ERROR_INVALID_VALUE);
    ordered_alloc(4 * MIB, NULL);
    CHECK_EQ(get(default_pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 5 * MIB);
    test_fill(NULL, (void *)block, 2 * MIB, 1);
    test_expect(NULL, (void *)block, 2 * MIB, 1);
    ordered_free(block, NULL);
}

static void use_pools_of_its_own(int index, void *unused)
{
    (void)unused;
    for (int round = 0; round < 10; round++) {
        CUmemoryPool pool = create_pool(on_device());
        CUdeviceptr block = pool_alloc(pool, MIB);
        if (index % 2)
            ordered_free(block, NULL);
        CHECK_CUDA(more.pool_destroy(pool));
        if (index % 2 == 0)
            ordered_free(block, NULL);
    }
}

SIM_PRELOADED(pools_come_and_go_on_many_threads_and_leave_nothing)
{
    start("");
    uint64_t before = device_bytes();
    test_on_threads(4, use_pools_of_its_own, NULL);
    CHECK_EQ(forebay_sim_calls("cuMemAllocFromPoolAsync"), 0);
    CHECK_EQ(device_bytes(), before);
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_RESERVED_BYTES), 0);
}

SIM_PRELOADED(an_exportable_pool_stays_with_the_driver)
{
    CUmemPoolProps properties = on_device();
    properties.handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    start("");
    CUmemoryPool pool = create_pool(properties);
    ordered_free(pool_alloc(pool, MIB), NULL);
    CHECK_CUDA(more.set_current_pool(0, pool));
    ordered_free(ordered_alloc(MIB, NULL), NULL);
    CHECK_EQ(forebay_sim_calls("cuMemFreeAsync"), 2);
    CHECK_EQ(forebay_sim_calls("cuMemCreate"), 0);
}

TEST_EACH(a_pool_for_decompression_is_served_only_with_memory_that_allows_it, TEST_BARE | TEST_SIM_ONLY, 3)
{
    CUmemPoolProps properties = on_device();
    const unsigned short decompress = 2;
    /* The usage bits, which older headers leave unnamed. */
    memcpy((char *)&properties + offsetof(CUmemPoolProps, maxSize) + sizeof(size_t), &decompress,
           sizeof decompress);
    start((const char *[]){"", "backing=plain", "backing=managed"}[test_variant]);
    CUdeviceptr block = pool_alloc(create_pool(properties), MIB);
    unsigned is_capable = 0;
    CHECK_CUDA(more.pointer_get(&is_capable, IS_HW_DECOMPRESS_CAPABLE, block));
    CHECK(is_capable);
    ordered_free(block, NULL);
    CHECK_EQ(forebay_sim_calls("cuMemAllocFromPoolAsync"), test_variant == 2);
}

/* The block is made before or after access is given, and freed on each kind of stream. */
TEST_EACH(another_device_uses_and_frees_a_block_of_a_pool_opened_to_it, TEST_GROUPED, 6)
{
    CUmemAccessDesc grant = {{CU_MEM_LOCATION_TYPE_DEVICE, 1}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUcontext owner = start("");
    CUcontext peer = test_use_device(1);
    CUstream stream = (CUstream[]){test_stream(), CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}[test_variant / 2];
    CHECK_CUDA(driver.cuCtxSetCurrent(owner));
    CUmemoryPool pool = create_pool(on_device());
    CUdeviceptr block = test_variant % 2 ? pool_alloc(pool, MIB) : 0;
    CHECK_CUDA(more.pool_set_access(pool, &grant, 1));
    block = block ? block : pool_alloc(pool, MIB);
    test_sync();

    CHECK_CUDA(driver.cuCtxSetCurrent(peer));
    test_fill_late(stream, (void *)block, MIB, 1);
    ordered_free(block, stream);
    CHECK_CUDA(driver.cuCtxSetCurrent(owner));
    CHECK_EQ(get(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 0);
    CHECK_CUDA(more.pool_trim(pool, 0));
    CHECK_CUDA(driver.cuCtxSetCurrent(peer));
    CHECK_CUDA(driver.cuStreamQuery(stream));
}

/* Whether the pool still has another chunk, or none. */
TEST_EACH(the_address_of_a_released_chunk_is_the_drivers_again, TEST_BARE | TEST_SIM_ONLY, 2)
{
    CUdeviceptr pitched = 0;
    size_t pitch = 0;
    start("backing=plain");
    CUmemoryPool pool = create_pool(on_device());
    if (test_variant)
        pool_alloc(pool, 4 * MIB);
    CUdeviceptr block = pool_alloc(pool, 4 * MIB);
    ordered_free(block, NULL);
    CHECK_CUDA(more.pool_trim(pool, 0));

    CHECK_CUDA(more.alloc_pitch(&pitched, &pitch, 2 * MIB, 2, 4));
    CHECK_EQ(pitched, block);
    CHECK_CUDA(driver.cuMemGetAddressRange(NULL, NULL, pitched));
    device_free(pitched);
    CHECK_EQ(device_alloc(4 * MIB), block);
    ordered_free(block, NULL);
}
