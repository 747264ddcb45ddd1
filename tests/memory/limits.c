/* The options that bound a pool: initial, limit, headroom, release_threshold, page_size and fail_nth. */
#include "rig.h"

static uint64_t mapped_bytes(forebay_pool *pool)
{
    return stats_of(pool).mapped_bytes;
}

BACKINGS_TEST(initial_memory_serves_blocks_without_growth, TEST_SIM_ONLY)
{
    forebay_pool *pool = pool_new("initial=256MiB");
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES), 256 * MIB);
    forebay_sim_clear_calls();
    char *blocks[16];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = ALLOC(pool, i % 2 ? 16 * MIB : KIB, i % 4 ? PER_THREAD : LEGACY);
    CHECK_EQ(forebay_sim_calls("cuMemCreate") + forebay_sim_calls("cuMemAlloc"), 0);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        FREE(pool, blocks[i], FOREBAY_STREAM_ORIGIN);
    pool_end(pool);
}

SIM_TEST(the_initial_memory_of_a_large_pool_serves_blocks_of_any_size_without_new_pages)
{
    forebay_pool *pool = pool_new("initial=4GiB");
    forebay_sim_clear_calls();
    char *blocks[20];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = ALLOC(pool, KIB << i, PER_THREAD);
    CHECK_EQ(forebay_sim_calls("cuMemCreate") + forebay_sim_calls("cuMemMap"), 0);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        FREE(pool, blocks[i], PER_THREAD);
    pool_end(pool);
}

SIM_TEST(initial_memory_that_cannot_be_had_fails_the_creation_and_keeps_nothing)
{
    forebay_pool *pool = NULL;
    CHECK_STATUS(forebay_pool_create("initial=2GiB,limit=1GiB", &pool), FOREBAY_E_BAD_OPTION);
    CHECK_CONTAINS(forebay_last_error(), "initial");
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_MEMORY_MIB, 1024), 0);
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_TAKEN_MIB, 768), 0);
    CHECK_STATUS(forebay_pool_create("initial=50%", &pool), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_STATUS(forebay_pool_create("initial=50%,backing=plain", &pool), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES) + forebay_sim_read(FOREBAY_SIM_RESERVED_BYTES), 0);
}

static forebay_stats stats_of_new(const char *options)
{
    forebay_pool *pool = pool_new(options);
    forebay_stats stats = stats_of(pool);
    CHECK_OK(try_alloc(pool, stats.limit_bytes, PER_THREAD));
    CHECK_STATUS(try_alloc(pool, stats.limit_bytes + 1, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    pool_end(pool);
    return stats;
}

SIM_TEST(a_limit_is_whole_pages_and_all_of_it_can_be_had)
{
    CHECK_EQ(stats_of_new("limit=7MiB").limit_bytes, 6 * MIB);
    CHECK_EQ(stats_of_new("limit=10%").limit_bytes, 8 * GIB);
    CHECK_EQ(stats_of_new("limit=1GiB").page_bytes, 2 * MIB);
    CHECK_EQ(stats_of_new("limit=1GiB,page_size=64MiB").page_bytes, 64 * MIB);
    CHECK_EQ(stats_of_new("limit=100MiB,page_size=64MiB").limit_bytes, 64 * MIB);
    forebay_stats tiny = stats_of_new("limit=64KiB");
    CHECK_EQ(tiny.backing, FOREBAY_BACKING_PLAIN);
    CHECK_EQ(tiny.limit_bytes, 64 * KIB);
}

BACKINGS_TEST(a_refusal_names_the_sizes_and_who_holds_the_memory, TEST_SIM_ONLY)
{
    forebay_pool *pool = pool_limited(64 * MIB, "");
    char *block = ALLOC(pool, 40 * MIB, PER_THREAD);
    void *refused = block;
    CHECK_STATUS(forebay_alloc(pool, 30 * MIB, LEGACY, &refused), FOREBAY_E_OUT_OF_MEMORY);
    CHECK(!refused);
    static const char *const parts[] = {"30.00 MiB", "live", "40.00 MiB", "mapped", "limit", "64.00 MiB"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        CHECK_CONTAINS(forebay_last_error(), parts[i]);
    CHECK_CONTAINS(forebay_last_error(), "thread");
    FREE(pool, block, PER_THREAD);
    pool_end(pool);
}

BACKINGS_TEST(a_request_that_can_never_fit_is_refused_without_disturbing_anyone, 0)
{
    forebay_pool *pool = pool_limited(16 * MIB, "");
    CUstream busy = test_stream();
    warm_lane(pool, busy);
    struct test_gate *gate = test_gate_close(busy);
    CHECK_OK(try_alloc(pool, 8 * MIB, busy));
    forebay_stats before = stats_of(pool);
    CHECK_STATUS(try_alloc(pool, 17 * MIB, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    forebay_stats after = stats_of(pool);
    CHECK_EQ(after.mapped_bytes, before.mapped_bytes);
    CHECK_EQ(after.waits + after.host_waits + after.legacy_fences + after.context_fences, 0);
    test_gate_open(gate);
    pool_end(pool);
}

/* Each block is larger than the last and has a small live one behind it, so no hole ever fits. */
static forebay_stats grow_past_holes(forebay_pool *pool)
{
    char *pins[16];
    for (size_t i = 0; i < COUNT_OF(pins); i++) {
        char *block = ALLOC(pool, (256 + 16 * i) * MIB, PER_THREAD);
        pins[i] = ALLOC(pool, (255 + 16 * i) * MIB / 16, PER_THREAD);
        FREE(pool, block, PER_THREAD);
    }
    forebay_stats stats = stats_of(pool);
    for (size_t i = 0; i < COUNT_OF(pins); i++)
        FREE(pool, pins[i], PER_THREAD);
    pool_end(pool);
    return stats;
}

SIM_TEST(headroom_decides_between_growing_and_moving_pages)
{
    forebay_stats tight = grow_past_holes(pool_new("headroom=0"));
    CHECK_GT(tight.pages_moved, 0);
    CHECK_LE(tight.peak_mapped_bytes, tight.peak_live_bytes + 64 * MIB);

    forebay_stats usual = grow_past_holes(pool_new(""));
    CHECK_LE(usual.peak_mapped_bytes, usual.peak_live_bytes * 5 / 4 + 64 * MIB);

    CHECK_EQ(grow_past_holes(pool_new("headroom=1000%")).pages_moved, 0);
    forebay_pool *pool = pool_new("headroom=0");
    CHECK_OK(forebay_pool_configure(pool, "headroom=16GiB"));
    CHECK_EQ(grow_past_holes(pool).pages_moved, 0);
}

BACKINGS_TEST(trim_keeps_what_is_asked_and_what_is_live, 0)
{
    forebay_pool *pool = pool_new("");
    CUstream stream = test_stream();
    uint32_t seed = new_seed();
    char *kept = ALLOC(pool, 64 * MIB, stream), *blocks[6];
    paint(stream, kept, 64 * MIB, seed);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = ALLOC(pool, 64 * MIB, stream);
    be_late(stream);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        paint(stream, blocks[i], 64 * MIB, new_seed());
        FREE(pool, blocks[i], i % 2 ? stream : FOREBAY_STREAM_ORIGIN);
    }
    uint64_t before = mapped_bytes(pool);
    CHECK_OK(forebay_pool_trim(pool, GIB));
    CHECK_EQ(mapped_bytes(pool), before);
    CHECK_OK(forebay_pool_trim(pool, 256 * MIB));
    CHECK_LE(mapped_bytes(pool), 256 * MIB);
    CHECK_GE(mapped_bytes(pool), 128 * MIB);
    CHECK_OK(forebay_pool_trim(pool, 0));
    CHECK_EQ(mapped_bytes(pool), 64 * MIB);
    check_intact(kept, 64 * MIB, seed);
    FREE(pool, kept, stream);
    pool_end(pool);
}

static void leave_memory_behind(void *pool)
{
    warm_lane(pool, PER_THREAD);
    char *block = ALLOC(pool, 16 * MIB, PER_THREAD);
    paint_late(PER_THREAD, block, 16 * MIB, new_seed());
    FREE(pool, block, PER_THREAD);
}

BACKINGS_TEST(trim_reaches_parked_and_exited_threads, 0)
{
    forebay_pool *pool = pool_new("");
    struct test_worker *parked = test_worker_start();
    test_on_thread(leave_memory_behind, pool);
    test_worker_call(parked, leave_memory_behind, pool);
    CHECK_OK(forebay_pool_trim(pool, 0));
    CHECK_EQ(mapped_bytes(pool), 0);
    test_worker_call(parked, leave_memory_behind, pool);
    test_worker_exit(parked);
    pool_end(pool);
}

/* Memory goes back only once the pool has seen its work end, which takes a few more calls. */
static void free_a_burst(forebay_pool *pool)
{
    char *blocks[16];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = ALLOC(pool, 64 * MIB, PER_THREAD);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        paint(PER_THREAD, blocks[i], 64 * MIB, new_seed());
        FREE(pool, blocks[i], PER_THREAD);
    }
    for (int i = 0; i < 3; i++) {
        test_sync();
        CHECK_OK(try_alloc(pool, 64 * MIB, PER_THREAD));
    }
}

BACKINGS_TEST(free_memory_above_the_release_threshold_goes_back_unasked, TEST_SIM_ONLY)
{
    forebay_pool *pool = pool_new("release_threshold=128MiB");
    free_a_burst(pool);
    CHECK_LE(mapped_bytes(pool), on_plain_backing() ? 512 * MIB : 256 * MIB); /* chunks go only whole */
    CHECK_GT(mapped_bytes(pool), 0);

    CHECK_OK(forebay_pool_configure(pool, "release_threshold=none"));
    free_a_burst(pool);
    CHECK_GE(mapped_bytes(pool), GIB);
    pool_end(pool);
}

SIM_TEST(fail_nth_refuses_that_allocation_and_no_other)
{
    forebay_pool *pool = pool_new("fail_nth=3");
    for (int i = 1; i <= 6; i++)
        CHECK_STATUS(try_alloc(pool, 256, PER_THREAD), i == 3 ? FOREBAY_E_OUT_OF_MEMORY : FOREBAY_OK);
    CHECK_CONTAINS(forebay_last_error(), "fail_nth");

    warm_lane(pool, PER_THREAD);
    CHECK_OK(forebay_pool_configure(pool, "fail_nth=2"));
    CHECK_OK(try_alloc(pool, 256, PER_THREAD));
    CHECK_OK(forebay_pool_configure(pool, "headroom=1GiB")); /* which must not start the count again */
    CHECK_STATUS(try_alloc(pool, 256, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_OK(forebay_pool_configure(pool, "fail_nth=1"));
    CHECK_OK(forebay_pool_configure(pool, "fail_nth=none"));
    CHECK_OK(try_alloc(pool, 256, PER_THREAD));
    CHECK_EQ(stats_of(pool).refusals, 2);
    pool_end(pool);
}

static void count_refusals(int index, void *pool)
{
    (void)index;
    for (int i = 0; i < 100; i++)
        (void)try_alloc(pool, 256, PER_THREAD);
}

SIM_TEST(fail_nth_counts_across_threads)
{
    forebay_pool *pool = pool_new("fail_nth=350");
    test_on_threads(4, count_refusals, pool);
    CHECK_EQ(stats_of(pool).refusals, 1);
    CHECK_EQ(stats_of(pool).allocs, 399);
    pool_end(pool);
}
