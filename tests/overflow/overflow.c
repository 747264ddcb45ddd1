/* A request that the device cannot serve gets host memory, which is an ordinary block of the pool. */
#include "base/monotonic.h"
#include "rig.h"

#include <stdio.h>

#define LIMIT (16 * MIB)

/* A pool whose device memory is all taken by *plug. */
static forebay_pool *full_pool(const char *options, char **plug)
{
    forebay_pool *pool = pool_limited(LIMIT, options);
    *plug = ALLOC(pool, LIMIT, LEGACY);
    CHECK(!is_on_host(pool, *plug));
    return pool;
}

static void end_full_pool(forebay_pool *pool, char *plug)
{
    FREE(pool, plug, LEGACY);
    pool_end(pool);
}

BACKINGS_TEST(kernels_reach_what_overflows_and_the_next_request_goes_back_to_the_device, 0)
{
    char *plug;
    forebay_pool *pool = full_pool("overflow=64MiB", &plug);
    static const size_t sizes[] = {256, 100 * KIB, 3 * MIB, 2 * LIMIT};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint32_t seed = new_seed();
        char *block = ALLOC(pool, sizes[i], PER_THREAD);
        CHECK(is_on_host(pool, block + sizes[i] - 1));
        paint_late(PER_THREAD, block, sizes[i], seed);
        check_intact(block, sizes[i], seed);
        FREE(pool, block, PER_THREAD);
        CHECK_STATUS(forebay_free(pool, block, PER_THREAD), FOREBAY_E_BAD_POINTER);
    }
    FREE(pool, plug, LEGACY);
    char *block = ALLOC(pool, 3 * MIB, PER_THREAD);
    CHECK(!is_on_host(pool, block));
    CHECK_EQ(stats_of(pool).refusals, 0);
    end_full_pool(pool, block);
}

static void count_overflowed(const forebay_block_info *block, void *bytes)
{
    *(uint64_t *)bytes += block->overflow ? block->bytes : 0;
}

static void count_overflow_lanes(const forebay_lane_stats *lane, void *bytes)
{
    *(uint64_t *)bytes += lane->overflow ? lane->live_bytes : 0;
}

TEST(the_statistics_say_how_much_overflowed_and_when)
{
    char *plug, json[4096];
    uint64_t in_blocks = 0, in_lanes = 0, in_scope = 0;
    forebay_pool *pool = full_pool("overflow=64MiB", &plug);
    CHECK_EQ(stats_of(pool).overflow_first_ns, 0);
    CHECK_OK(forebay_scope_begin(pool));
    uint64_t start_ns = calendar_ns();
    char *first = ALLOC(pool, 10 * MIB, PER_THREAD);
    uint64_t middle_ns = calendar_ns();
    char *second = ALLOC(pool, 1024, PER_THREAD);
    FREE(pool, first, PER_THREAD);
    CHECK_OK(forebay_scope_end(pool, &in_scope));
    CHECK_EQ(in_scope, 10 * MIB + 1024);

    forebay_stats stats = stats_of(pool);
    CHECK_EQ(stats.overflow_limit_bytes, 64 * MIB);
    CHECK_EQ(stats.overflow_allocs, 2);
    CHECK_EQ(stats.overflow_total_bytes, 10 * MIB + 1024);
    CHECK_EQ(stats.overflow_live_bytes, 1024);
    CHECK_EQ(stats.overflow_peak_live_bytes, 10 * MIB + 1024);
    CHECK_GE(stats.overflow_mapped_bytes, 10 * MIB);
    CHECK(start_ns <= stats.overflow_first_ns && stats.overflow_first_ns <= middle_ns);
    CHECK(middle_ns <= stats.overflow_last_ns && stats.overflow_last_ns <= calendar_ns());
    CHECK_EQ(stats.live_bytes, LIMIT + 1024);
    CHECK_EQ(stats.peak_live_bytes, LIMIT + 10 * MIB + 1024);
    CHECK_EQ(stats.mapped_bytes, LIMIT);
    CHECK_OK(forebay_pool_blocks(pool, count_overflowed, &in_blocks));
    CHECK_OK(forebay_pool_lanes(pool, count_overflow_lanes, &in_lanes));
    CHECK_EQ(in_blocks, 1024);
    CHECK_EQ(in_lanes, 1024);
    CHECK_OK(forebay_pool_stats_json(pool, json, sizeof json, NULL));
    CHECK_CONTAINS(json, "\"overflow_live_bytes\": 1024");
    CHECK_OK(forebay_pool_reset_peaks(pool));
    CHECK_EQ(stats_of(pool).overflow_peak_live_bytes, 1024);
    CHECK_EQ(stats_of(pool).peak_live_bytes, LIMIT + 1024);
    FREE(pool, second, FOREBAY_STREAM_ORIGIN);
    end_full_pool(pool, plug);
}

TEST(host_memory_is_cached_and_goes_first_in_a_trim)
{
    char *plug;
    forebay_pool *pool = full_pool("overflow=64MiB", &plug);
    for (int i = 0; i < 20; i++)
        CHECK_OK(try_alloc(pool, 10 * MIB, PER_THREAD));
    CHECK_EQ(stats_of(pool).overflow_peak_mapped_bytes, 10 * MIB);
    FREE(pool, plug, LEGACY);
    CHECK_OK(forebay_pool_trim(pool, LIMIT));
    CHECK_EQ(stats_of(pool).overflow_mapped_bytes, 0);
    CHECK_EQ(stats_of(pool).mapped_bytes, LIMIT);
    pool_end(pool);
}

SIM_TEST(requests_that_keep_growing_do_not_pin_ever_more)
{
    char *plug;
    forebay_pool *pool = full_pool("overflow=16GiB", &plug);
    for (size_t bytes = 64 * MIB; bytes <= 256 * MIB; bytes += 4 * MIB) {
        CHECK_OK(try_alloc(pool, bytes, PER_THREAD));
        stream_sync(PER_THREAD);
    }
    CHECK_LE(stats_of(pool).overflow_peak_mapped_bytes, 2 * GIB); /* the requests come to nearly 8 GiB */
    end_full_pool(pool, plug);
}

BACKINGS_TEST(a_refusal_names_both_limits_and_leaves_the_pool_usable, 0)
{
    char *plug;
    forebay_pool *pool = full_pool("overflow=8MiB", &plug);
    char *block = ALLOC(pool, 6 * MIB, PER_THREAD);
    static const size_t sizes[] = {4 * MIB, 12 * MIB, 2 * LIMIT, SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        CHECK_STATUS(try_alloc(pool, sizes[i], PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
        CHECK_CONTAINS(forebay_last_error(), "limit 16.00 MiB");
        CHECK_CONTAINS(forebay_last_error(), "overflow limit 8.00 MiB, live 6.00 MiB");
    }
    CHECK_EQ(stats_of(pool).refusals, COUNT_OF(sizes));
    FREE(pool, block, PER_THREAD);
    CHECK_OK(try_alloc(pool, 8 * MIB, PER_THREAD));
    end_full_pool(pool, plug);
}

TEST(small_blocks_find_room_on_the_device_and_large_ones_take_it_only_in_place_of_a_refusal)
{
    enum { BLOCKS = 128, OVERFLOWING = 4 };
    char *blocks[BLOCKS + OVERFLOWING];
    forebay_pool *pool = pool_limited(BLOCKS * PAGE, "overflow=8MiB");
    size_t count = 0;
    while (stats_of(pool).overflow_allocs < OVERFLOWING)
        blocks[count++] = ALLOC(pool, PAGE, PER_THREAD);
    CHECK_EQ(count - OVERFLOWING, BLOCKS - BLOCKS / 64);
    char *small = ALLOC(pool, 512 * KIB, PER_THREAD);
    CHECK(!is_on_host(pool, small));
    FREE(pool, small, PER_THREAD);
    while (count < COUNT_OF(blocks))
        blocks[count++] = ALLOC(pool, PAGE, PER_THREAD);
    CHECK_STATUS(try_alloc(pool, PAGE, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    while (count)
        FREE(pool, blocks[--count], PER_THREAD);
    pool_end(pool);
}

BACKINGS_TEST(a_full_device_overflows_and_leaves_the_driver_some_room, TEST_SIM_ONLY)
{
    enum { BLOCKS = 40 };
    char *blocks[BLOCKS];
    size_t free_bytes = 0, total_bytes = 0;
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_MEMORY_MIB, 1024), 0);
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_TAKEN_MIB, 768), 0);
    forebay_pool *pool = pool_new("overflow=1GiB");
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = ALLOC(pool, 8 * MIB, PER_THREAD);
    CHECK_EQ(stats_of(pool).overflow_allocs, BLOCKS - 29);
    CHECK_CUDA(driver.cuMemGetInfo(&free_bytes, &total_bytes));
    CHECK_GE(free_bytes, 16 * MIB);

    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_TAKEN_MIB, 0), 0);
    CHECK_OK(try_alloc(pool, 8 * MIB, PER_THREAD));
    CHECK_EQ(stats_of(pool).overflow_allocs, BLOCKS - 29);
    for (size_t i = 0; i < BLOCKS; i++)
        FREE(pool, blocks[i], PER_THREAD);
    pool_end(pool);
}

static forebay_oom_answer free_on_the_first_call(forebay_pool *pool, size_t bytes, unsigned attempt,
                                                 void *plug)
{
    (void)bytes;
    CHECK_EQ(attempt, 1);
    CHECK_EQ(stats_of(pool).overflow_allocs + stats_of(pool).deadlocks, 0);
    FREE(pool, *(char **)plug, LEGACY);
    return *(char **)plug ? FOREBAY_OOM_RETRY : FOREBAY_OOM_FAIL;
}

TEST(the_handler_comes_before_waiting_and_waiting_before_overflow)
{
    char *plug;
    forebay_pool *pool = full_pool("overflow=64MiB,wait=10s", &plug);
    CHECK_OK(forebay_pool_set_oom_handler(pool, free_on_the_first_call, &plug));
    char *block = ALLOC(pool, LIMIT, PER_THREAD);
    CHECK(!is_on_host(pool, block));
    plug = NULL;
    CHECK_OK(try_alloc(pool, MIB, PER_THREAD));
    CHECK_EQ(stats_of(pool).deadlocks, 1);
    CHECK_EQ(stats_of(pool).overflow_allocs, 1);
    end_full_pool(pool, block);
}

TEST(a_refusal_that_the_options_ask_for_neither_waits_nor_overflows)
{
    forebay_pool *pool = pool_new("overflow=64MiB,wait=10s,fail_nth=1");
    CHECK_STATUS(try_alloc(pool, MIB, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_CONTAINS(forebay_last_error(), "fail_nth");
    CHECK_EQ(stats_of(pool).deadlocks, 0);
    pool_end(pool);
}

/* The graph paints the block at each launch, so a new owner of the same bytes would find them changed. */
static void check_graph_holds(forebay_pool *pool, CUstream stream, const char *block)
{
    uint32_t seed = new_seed();
    CUgraphExec graph = test_capture_end(stream);
    char *next = ALLOC(pool, 4 * MIB, stream);
    CHECK(!overlap(next, 4 * MIB, block, 4 * MIB));
    paint(stream, next, 4 * MIB, seed);
    CHECK_CUDA(driver.cuGraphLaunch(graph, stream));
    check_intact(next, 4 * MIB, seed);
    FREE(pool, next, stream);
    CHECK_CUDA(driver.cuGraphExecDestroy(graph));
}

TEST(a_graph_holds_a_block_that_overflows_in_its_capture)
{
    char *plug;
    forebay_pool *pool = full_pool("overflow=64MiB", &plug);
    CUstream stream = test_stream();
    test_capture_begin(stream);
    char *block = ALLOC(pool, 4 * MIB, stream);
    CHECK(is_on_host(pool, block));
    paint(stream, block, 4 * MIB, new_seed());
    FREE(pool, block, stream);
    check_graph_holds(pool, stream, block);
    end_full_pool(pool, plug);
}

TEST(a_free_on_the_origin_joins_a_capture_that_has_used_only_the_device)
{
    forebay_pool *pool = pool_limited(PAGE, "overflow=64MiB");
    CUstream stream = test_stream();
    char *block = ALLOC(pool, 4 * MIB, stream);
    test_capture_begin(stream);
    CHECK_OK(try_alloc(pool, 256, stream));
    paint(stream, block, 4 * MIB, new_seed());
    FREE(pool, block, FOREBAY_STREAM_ORIGIN);
    check_graph_holds(pool, stream, block);
    pool_end(pool);
}

BACKINGS_TEST(a_block_that_has_overflowed_cannot_be_exported, 0)
{
    char *plug;
    forebay_ipc_handle handle;
    forebay_pool *pool = full_pool("overflow=64MiB", &plug);
    char *block = ALLOC(pool, MIB, PER_THREAD);
    CHECK_STATUS(forebay_ipc_export(pool, block, &handle), FOREBAY_E_UNSUPPORTED);
    CHECK_CONTAINS(forebay_last_error(), "overflowed to host memory");
    FREE(pool, block, PER_THREAD);
    end_full_pool(pool, plug);
}

TEST(debug_checks_guard_a_block_that_has_overflowed)
{
    forebay_pool *pool = pool_limited(PAGE, "overflow=64MiB,debug=on");
    char *block = ALLOC(pool, 4 * MIB, PER_THREAD);
    CHECK_OK(forebay_fill(block + 4 * MIB, 0, 4, PER_THREAD));
    CHECK_STATUS(forebay_free(pool, block, PER_THREAD), FOREBAY_E_CORRUPTED);
    pool_end(pool);
}

SIM_TEST(a_destroyed_pool_lasts_until_its_last_block_on_the_host_is_freed)
{
    forebay_pool *pool = pool_limited(PAGE, "overflow=64MiB");
    uint32_t seed = new_seed();
    char *block = ALLOC(pool, 4 * MIB, PER_THREAD);
    paint(PER_THREAD, block, 4 * MIB, seed);
    uint64_t pinned_bytes = forebay_sim_read(FOREBAY_SIM_PINNED_BYTES);
    CHECK_OK(forebay_pool_destroy(pool));
    CHECK_STATUS(try_alloc(pool, 4 * MIB, PER_THREAD), FOREBAY_E_SHUTDOWN);
    expect_paint(PER_THREAD, block, 4 * MIB, seed);
    FREE(pool, block, PER_THREAD);
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_PINNED_BYTES), pinned_bytes - 4 * MIB);
}

TEST(a_pool_that_the_device_does_not_bound_has_no_overflow)
{
    forebay_pool *pool = pool_limited(PAGE, "backing=pinned,overflow=64MiB");
    CHECK_STATUS(try_alloc(pool, 2 * PAGE, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    char *block = ALLOC(pool, PAGE, PER_THREAD);
    CHECK(is_on_host(pool, block));
    CHECK_EQ(stats_of(pool).overflow_limit_bytes, 0);
    end_full_pool(pool, block);
}
