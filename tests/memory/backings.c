/* Pinned and managed pools, the fall back to plain, and who may reach a pool's memory. */
#include "driver/kernels.h"
#include "rig.h"

static void host_paint(uint32_t *words, size_t bytes, uint32_t seed)
{
    if (test_simulated())
        forebay_sim_host_access(words, bytes, true);
    for (size_t i = 0; i < bytes / sizeof *words; i++)
        words[i] = kernels_word(seed, i);
}

static void host_check(const uint32_t *words, size_t bytes, uint32_t seed)
{
    for (size_t i = 0; i < bytes / sizeof *words; i++)
        CHECK_EQ(words[i], kernels_word(seed, i));
}

TEST(the_host_may_write_a_pinned_block_while_its_last_owners_work_was_still_queued)
{
    forebay_pool *pool = pool_limited(PAGE, "backing=pinned");
    CUstream streams[] = {test_stream(), PER_THREAD};
    CHECK_EQ(stats_of(pool).backing, FOREBAY_BACKING_PINNED);
    for (uint32_t lap = 0; lap < 6; lap++) {
        CUstream stream = streams[lap / 3];
        CUstream frees[] = {stream, FOREBAY_STREAM_ORIGIN, FOREBAY_STREAM_ALL};
        void *block = ALLOC(pool, PAGE, stream);
        host_paint(block, PAGE, lap);
        test_sync();
        host_check(block, PAGE, lap);
        be_late(stream);
        test_expect(stream, block, PAGE, lap); /* as a copy to the device would read it */
        test_fill(stream, block, PAGE, 100);
        FREE(pool, block, frees[lap % 3]);
    }
    if (test_simulated())
        CHECK_EQ(forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES), 0);
    check_clean();
    pool_end(pool);
}

struct staging {
    forebay_pool *pool;
    void *block;
};

static void stage_and_park(void *argument)
{
    struct staging *staging = argument;
    staging->block = ALLOC(staging->pool, PAGE, PER_THREAD);
    paint_late(PER_THREAD, staging->block, PAGE, new_seed());
}

TEST(a_pinned_block_of_one_threads_stream_may_be_freed_by_another)
{
    struct staging staging = {.pool = pool_limited(PAGE, "backing=pinned")};
    struct test_worker *owner = test_worker_start();
    test_worker_call(owner, stage_and_park, &staging);
    FREE(staging.pool, staging.block, PER_THREAD);
    void *block = ALLOC(staging.pool, PAGE, PER_THREAD);
    host_paint(block, PAGE, 1);
    test_sync();
    host_check(block, PAGE, 1);
    FREE(staging.pool, block, PER_THREAD);
    test_worker_exit(owner);
    pool_end(staging.pool);
}

TEST(a_managed_block_is_shared_by_host_and_kernels_in_order)
{
    forebay_pool *pool = pool_limited(4 * MIB, "backing=managed");
    CUstream first = test_stream(), second = test_stream();
    CHECK_EQ(stats_of(pool).backing, FOREBAY_BACKING_MANAGED);
    void *block = ALLOC(pool, 4 * MIB, first);
    test_fill_late(first, block, 4 * MIB, 1);
    FREE(pool, block, first);

    block = ALLOC(pool, 4 * MIB, second);
    test_fill(second, block, 4 * MIB, 2);
    test_sync();
    host_check(block, 4 * MIB, 2);
    test_fill_late(second, block, 4 * MIB, 3);
    FREE(pool, block, second);

    CHECK_OK(forebay_alloc_ready(pool, 4 * MIB, 0, &block));
    host_paint(block, 4 * MIB, 4);
    test_sync();
    test_expect(first, block, 4 * MIB, 4);
    check_clean();
    FREE(pool, block, first);
    pool_end(pool);
}

SIM_TEST(pinned_and_managed_memory_goes_back_on_trim)
{
    static const char *const options[] = {"backing=pinned,initial=8MiB", "backing=managed,initial=8MiB"};
    static const forebay_sim_gauge gauges[] = {FOREBAY_SIM_PINNED_BYTES, FOREBAY_SIM_DEVICE_BYTES};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        uint64_t before = forebay_sim_read(gauges[i]);
        forebay_pool *pool = pool_new(options[i]);
        CHECK_EQ(forebay_sim_read(gauges[i]), before + 8 * MIB);
        CHECK_OK(try_alloc(pool, 100 * MIB, PER_THREAD));
        CHECK_EQ(forebay_sim_read(gauges[i]), before + stats_of(pool).mapped_bytes);
        CHECK_OK(forebay_pool_trim(pool, 0));
        CHECK_EQ(forebay_sim_read(gauges[i]), before);
        pool_end(pool);
    }
}

SIM_TEST(a_device_without_virtual_memory_gets_the_plain_backing)
{
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_VMM, 0), 0);
    forebay_pool *pool = pool_new("");
    CHECK_EQ(stats_of(pool).backing, FOREBAY_BACKING_PLAIN);
    CHECK_OK(try_alloc(pool, 100 * MIB, PER_THREAD));
    CHECK_EQ(forebay_sim_calls("cuMemCreate"), 0);
    pool_end(pool);
    CHECK_STATUS(forebay_pool_create("exportable=on", &pool), FOREBAY_E_UNSUPPORTED);
}

/* What a kernel of device 1 makes of a block of device 0. */
static bool reachable_from_device_1(void *block, size_t bytes)
{
    test_use_device(1);
    (void)forebay_sim_access(LEGACY, block, bytes, true);
    test_sync();
    test_use_device(0);
    bool reached = forebay_sim_reports(FOREBAY_SIM_MISUSE) == 0;
    forebay_sim_clear_reports();
    return reached;
}

BACKINGS_TEST(peers_reach_present_and_future_memory_until_they_are_stopped, TEST_SIM_ONLY)
{
    test_use_device(1);
    test_use_device(0);
    forebay_pool *pool = pool_new("");
    char *early = ALLOC(pool, 8 * MIB, LEGACY);
    CHECK(!reachable_from_device_1(early, 8 * MIB));
    CHECK_OK(forebay_pool_set_access(pool, 1, 1));
    CHECK_OK(forebay_pool_set_access(pool, 1, 1));
    char *late = ALLOC(pool, 200 * MIB, LEGACY);
    CHECK(reachable_from_device_1(early, 8 * MIB));
    CHECK(reachable_from_device_1(late, 200 * MIB));
    /* Access to chunks belongs to the whole context, so a pool cannot take it back. */
    CHECK_STATUS(forebay_pool_set_access(pool, 1, 0),
                 on_plain_backing() ? FOREBAY_E_UNSUPPORTED : FOREBAY_OK);
    CHECK_EQ(reachable_from_device_1(late, 200 * MIB), on_plain_backing());
    CHECK_STATUS(forebay_pool_set_access(pool, 7, 1), FOREBAY_E_NO_DEVICE);
    FREE(pool, early, LEGACY);
    FREE(pool, late, LEGACY);
    pool_end(pool);
}

SIM_TEST(peers_reach_pages_that_have_moved)
{
    test_use_device(1);
    test_use_device(0);
    forebay_pool *pool = pool_limited(3 * PAGE, "peers=all");
    char *blocks[3];
    for (int i = 0; i < 3; i++)
        blocks[i] = ALLOC(pool, PAGE, LEGACY);
    FREE(pool, blocks[0], LEGACY);
    FREE(pool, blocks[2], LEGACY);
    char *moved = ALLOC(pool, 2 * PAGE, LEGACY);
    CHECK_GT(stats_of(pool).pages_moved, 0);
    CHECK(reachable_from_device_1(moved, 2 * PAGE));
    FREE(pool, moved, LEGACY);
    FREE(pool, blocks[1], LEGACY);
    pool_end(pool);
}

BACKINGS_TEST(a_peer_that_cannot_reach_the_device_is_an_error, TEST_SIM_ONLY)
{
    test_use_device(1);
    test_use_device(0);
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_PEER_ACCESS, 0), 0);
    forebay_pool *pool = pool_new("peers=all"); /* all that can */
    CHECK_STATUS(forebay_pool_set_access(pool, 1, 1), FOREBAY_E_UNSUPPORTED);
    CHECK_OK(try_alloc(pool, PAGE, LEGACY));
    pool_end(pool);
    CHECK_STATUS(forebay_pool_create("peers=1", &pool), FOREBAY_E_UNSUPPORTED);
}

/* ---- Properties of pages ---- */

static CUmemAllocationProp last_properties;
static PFN_cuMemCreate_v10020 real_create;

static CUresult watch_create(CUmemGenericAllocationHandle *handle, size_t bytes,
                             const CUmemAllocationProp *properties, unsigned long long flags)
{
    last_properties = *properties;
    return real_create(handle, bytes, properties, flags);
}

/* False if the device cannot make such pages. */
static bool make_pages(const char *options)
{
    forebay_pool *pool = NULL;
    forebay_status status = forebay_pool_create(options, &pool);
    if (status == FOREBAY_E_UNSUPPORTED && !test_simulated())
        return false;
    CHECK_OK(status);
    char *block = ALLOC(pool, 3 * MIB, PER_THREAD);
    paint(PER_THREAD, block, 3 * MIB, 1);
    check_intact(block, 3 * MIB, 1);
    FREE(pool, block, PER_THREAD);
    pool_end(pool);
    return true;
}

TEST(pages_are_exportable_and_rdma_capable_only_when_asked)
{
    real_create = driver.cuMemCreate;
    driver.cuMemCreate = watch_create;
    CHECK(make_pages(""));
    CHECK_EQ(last_properties.requestedHandleTypes, CU_MEM_HANDLE_TYPE_NONE);
    CHECK_EQ(last_properties.allocFlags.gpuDirectRDMACapable, 0);
    if (make_pages("exportable=on"))
        CHECK_EQ(last_properties.requestedHandleTypes, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    if (make_pages("rdma=on"))
        CHECK_EQ(last_properties.allocFlags.gpuDirectRDMACapable, 1);
    driver.cuMemCreate = real_create;
    forebay_pool *pool = NULL;
    CHECK_NE(forebay_pool_create("exportable=on,backing=plain", &pool), FOREBAY_OK);
    CHECK_CONTAINS(forebay_last_error(), "exportable");
}

TEST_WITH(only_device_memory_can_serve_the_decompressor, TEST_SIM_ONLY)
{
    forebay_pool *pool = NULL;
    CHECK(make_pages("decompress=on") && make_pages("decompress=on,backing=plain"));
    CHECK_STATUS(forebay_pool_create("decompress=on,backing=pinned", &pool), FOREBAY_E_UNSUPPORTED);
    CHECK_CONTAINS(forebay_last_error(), "decompress");
}
