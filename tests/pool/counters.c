/* The cheap counters say what happened, and the usual calls cost no more driver calls than promised. */
#include "rig.h"

BACKINGS_TEST(counters_follow_each_kind_of_call, TEST_SIM_ONLY)
{
    forebay_pool *pool = pool_limited(64 * MIB, "");
    CUstream stream = test_stream();
    void *ready = NULL;
    char *a = ALLOC(pool, 1, LEGACY), *b = ALLOC(pool, 257, PER_THREAD), *c = ALLOC(pool, MIB, stream);
    CHECK_OK(forebay_alloc_ready(pool, 1024, 0, &ready));
    CHECK_STATUS(try_alloc(pool, 65 * MIB, stream), FOREBAY_E_OUT_OF_MEMORY);

    forebay_stats stats = stats_of(pool);
    CHECK_EQ(stats.backing, on_plain_backing() ? FOREBAY_BACKING_PLAIN : FOREBAY_BACKING_VIRTUAL);
    CHECK_EQ(stats.limit_bytes, 64 * MIB);
    CHECK_EQ(stats.live_blocks, 4);
    CHECK_EQ(stats.live_bytes, 256 + 512 + MIB + 1024);
    CHECK_EQ(stats.mapped_bytes, forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES));
    CHECK_EQ(stats.cached_bytes, stats.mapped_bytes - stats.live_bytes);
    CHECK_GE(stats.peak_held_bytes, stats.live_bytes);
    CHECK_GE(stats.peak_live_bytes, stats.live_bytes);
    CHECK_EQ(stats.allocs, 4);
    CHECK_EQ(stats.refusals, 1);
    CHECK_GE(stats.misses, 4);
    CHECK_GE(stats.lanes, 4);

    FREE(pool, a, LEGACY);
    FREE(pool, b, stream);
    FREE(pool, c, FOREBAY_STREAM_ORIGIN);
    FREE(pool, ready, FOREBAY_STREAM_ALL);
    stats = stats_of(pool);
    CHECK_EQ(stats.frees, 4);
    CHECK_EQ(stats.legacy_calls, 2);
    CHECK_EQ(stats.per_thread_calls, 1);
    CHECK_EQ(stats.explicit_calls, 2);
    CHECK_EQ(stats.streamless_calls, 3);
    CHECK_EQ(stats.foreign_frees, 1);
    pool_end(pool);
}

static void one_pair(void *pool)
{
    CHECK_OK(try_alloc(pool, 4 * KIB, PER_THREAD));
}

SIM_TEST(counters_outlive_the_threads_that_raised_them)
{
    forebay_pool *pool = pool_new("");
    for (int i = 0; i < 100; i++)
        test_on_thread(one_pair, pool);
    CHECK_OK(forebay_pool_trim(pool, 0));
    forebay_stats stats = stats_of(pool);
    CHECK_EQ(stats.allocs, 100);
    CHECK_EQ(stats.per_thread_calls, 200);
    CHECK_EQ(stats.records, forebay_sim_calls("cuEventRecord"));
    CHECK_LT(stats.lanes, 10);
    pool_end(pool);
}

SIM_TEST(peaks_are_exact_on_one_lane_and_can_start_again)
{
    forebay_pool *pool = pool_new("");
    char *kept = ALLOC(pool, MIB, PER_THREAD);
    CHECK_OK(try_alloc(pool, 40 * MIB, PER_THREAD));
    CHECK_EQ(stats_of(pool).peak_live_bytes, 41 * MIB);
    CHECK_OK(forebay_pool_trim(pool, 0));
    CHECK_GE(stats_of(pool).peak_mapped_bytes, 41 * MIB);

    CHECK_OK(forebay_pool_reset_peaks(pool));
    CHECK_EQ(stats_of(pool).peak_live_bytes, MIB);
    CHECK_EQ(stats_of(pool).peak_mapped_bytes, stats_of(pool).mapped_bytes);
    FREE(pool, kept, PER_THREAD);
    pool_end(pool);
}

SIM_TEST(an_older_callers_smaller_struct_is_not_overrun)
{
    forebay_pool *pool = pool_limited(PAGE, "");
    forebay_stats stats = {.size = offsetof(forebay_stats, page_bytes), .page_bytes = 7};
    forebay_sim_clear_calls();
    CHECK_OK(forebay_pool_stats(pool, &stats));
    CHECK_EQ(stats.limit_bytes, PAGE);
    CHECK_EQ(stats.page_bytes, 7);
    CHECK_EQ(forebay_sim_calls(NULL), 0);
    pool_end(pool);
}

/* ---- Driver calls ---- */

enum { PAIRS = 10000 };

struct table {
    forebay_pool *pool;
    CUstream stream;
    size_t slots, most_bytes;
    uint64_t random;
    _Atomic(char *) blocks[256];
};

static void replace_blocks(struct table *table, uint64_t *random, int pairs)
{
    for (int i = 0; i < pairs; i++) {
        char *fresh = ALLOC(table->pool, random_size(random, 256, table->most_bytes), table->stream);
        FREE(table->pool, atomic_exchange(&table->blocks[random_below(random, table->slots)], fresh),
             table->stream);
    }
}

static void end_table(struct table *table)
{
    for (size_t i = 0; i < table->slots; i++)
        FREE(table->pool, table->blocks[i], table->stream);
    pool_end(table->pool);
}

/* The calls that queue on locks inside the driver. */
static uint64_t queueing_calls(void)
{
    static const char *const names[] = {
        "cuEventRecord",    "cuEventQuery", "cuStreamWaitEvent", "cuEventCreate", "cuEventDestroy",
        "cuCtxRecordEvent", "cuMemAlloc",   "cuMemFree",         "cuMemMap",      "cuMemUnmap"};
    uint64_t calls = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        calls += forebay_sim_calls(names[i]);
    return calls;
}

static uint64_t calls_of_warm_pairs(const char *options, CUstream stream)
{
    forebay_pool *pool = pool_new(options);
    warm_lane(pool, stream);
    forebay_sim_clear_calls();
    for (int i = 0; i < 1000; i++)
        CHECK_OK(try_alloc(pool, 256, stream));
    uint64_t calls = forebay_sim_calls(NULL);
    CHECK_EQ(queueing_calls(), 0);
    if (stream == PER_THREAD)
        CHECK_EQ(forebay_sim_calls("cuStreamGetId"), 0); /* on a PTDS it does not scale */
    pool_end(pool);
    return calls;
}

BACKINGS_TEST(a_usual_call_makes_two_driver_calls_and_none_with_checks_off, TEST_SIM_ONLY)
{
    CUstream streams[] = {PER_THREAD, LEGACY, test_stream()};
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        CHECK_LE(calls_of_warm_pairs("", streams[i]), 2 * 2 * 1000);
        CHECK_EQ(calls_of_warm_pairs("checks=off", streams[i]), 0);
    }
}

static void warm_own_lane(int index, void *pool)
{
    (void)index;
    warm_lane(pool, PER_THREAD);
}

/* On a GPU that call waits for other threads' blocking copies. */
SIM_TEST(the_first_sixteen_lanes_make_no_event)
{
    forebay_pool *pool = pool_new("");
    forebay_sim_clear_calls();
    test_on_threads(16, warm_own_lane, pool);
    CHECK_GE(forebay_sim_calls("cuEventRecord"), 16);
    CHECK_EQ(forebay_sim_calls("cuEventCreate"), 0);
    pool_end(pool);
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_LIVE_EVENTS), 0);
}

static void check_queueing_calls(CUstream stream, size_t slots, size_t most_bytes, uint64_t most_calls)
{
    struct table table = {pool_new(""), stream, slots, most_bytes, .random = 1};
    replace_blocks(&table, &table.random, PAIRS);
    forebay_sim_clear_calls();
    replace_blocks(&table, &table.random, PAIRS);
    CHECK_LE(queueing_calls(), most_calls);
    end_table(&table);
}

BACKINGS_TEST(random_sizes_on_one_stream_seldom_make_a_call_that_queues, TEST_SIM_ONLY)
{
    check_queueing_calls(PER_THREAD, 256, MIB, PAIRS / 100);
    check_queueing_calls(test_stream(), 256, MIB, PAIRS / 100);
    check_queueing_calls(PER_THREAD, 32, 256 * MIB, PAIRS / 10);
}

static void take_a_short_turn(void *argument)
{
    struct table *table = argument;
    replace_blocks(table, &table->random, 25);
}

BACKINGS_TEST(foreign_frees_share_their_events, TEST_SIM_ONLY)
{
    struct table table = {pool_new(""), PER_THREAD, 256, MIB, .random = 1};
    struct test_worker *workers[4];
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        workers[i] = test_worker_start();
    for (int lap = 0; lap < 2; lap++) {
        forebay_sim_clear_calls();
        for (int turn = 0; turn < PAIRS / 25; turn++)
            test_worker_call(workers[turn % COUNT_OF(workers)], take_a_short_turn, &table);
    }
    CHECK_GT(stats_of(table.pool).foreign_frees, PAIRS);
    CHECK_LE(queueing_calls(), PAIRS / 3);
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        test_worker_exit(workers[i]);
    end_table(&table);
}
