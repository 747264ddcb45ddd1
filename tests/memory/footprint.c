/* What the pool maps, and what its records cost the host, follows the live bytes and nothing else. */
#include "rig.h"

#include <stdlib.h>

/* The same calls each time, ending with nothing live. */
static void run_trace(forebay_pool *pool, const CUstream *streams, size_t stream_count)
{
    char *blocks[40] = {0};
    uint64_t random = 7;
    for (size_t step = 0; step < 150 + COUNT_OF(blocks); step++) {
        size_t slot = step < 150 ? random_below(&random, COUNT_OF(blocks)) : step - 150;
        CUstream stream = streams[slot % stream_count];
        FREE(pool, blocks[slot], stream);
        blocks[slot] = step < 150 ? ALLOC(pool, random_size(&random, 256, 64 * MIB), stream) : NULL;
    }
    test_sync();
}

BACKINGS_TEST(the_hundredth_run_of_a_trace_needs_no_more_than_the_first, 0)
{
    CUstream stream = PER_THREAD;
    forebay_pool *pool = pool_new("");
    run_trace(pool, &stream, 1);
    forebay_stats first = stats_of(pool);
    run_trace(pool, &stream, 1);
    forebay_stats second = stats_of(pool);
    for (int run = 2; run < 100; run++)
        run_trace(pool, &stream, 1);
    forebay_stats last = stats_of(pool);
    /* Spare headroom may be taken up later, in place of moving pages. */
    CHECK_LE(last.peak_mapped_bytes,
             max_u64(first.peak_mapped_bytes, last.peak_live_bytes * 5 / 4 + 64 * MIB));
    CHECK_EQ(last.pages_moved, second.pages_moved);
    pool_end(pool);

    pool = pool_limited(first.peak_mapped_bytes, "");
    for (int run = 0; run < 100; run++)
        run_trace(pool, &stream, 1);
    pool_end(pool);
}

SIM_TEST(blocks_just_under_a_mib_fill_the_pool)
{
    forebay_pool *pool = pool_new("limit=4GiB");
    uint64_t random = 7;
    void *ptr;
    while (!forebay_alloc(pool, MIB / 2 + random_below(&random, MIB / 2), PER_THREAD, &ptr)) {
    }
    CHECK_GT(stats_of(pool).live_bytes, 4 * GIB / 100 * 96);
}

SIM_TEST(a_trace_repeated_on_several_streams_settles)
{
    CUstream streams[] = {PER_THREAD, test_stream(), test_stream()};
    forebay_pool *pool = pool_new("");
    for (int run = 0; run < 100; run++)
        run_trace(pool, streams, COUNT_OF(streams));
    CHECK_LE(stats_of(pool).peak_mapped_bytes, 2 * stats_of(pool).peak_live_bytes + 64 * MIB);
    pool_end(pool);
}

static void use_short_lived_streams(forebay_pool *pool, int streams, int pairs)
{
    for (int i = 0; i < streams; i++) {
        CUstream stream = test_stream();
        for (int pair = 0; pair < pairs; pair++) {
            char *block = ALLOC(pool, MIB, stream);
            if (pair == pairs - 1)
                test_fill(stream, block, 256, 0);
            FREE(pool, block, stream);
        }
        stream_destroy(stream);
        if (i % 64 == 0)
            test_sync(); /* or the GPU's backlog would be the footprint */
    }
}

static void check_flat_over_streams(int streams, int pairs, uint64_t most_mapped_bytes)
{
    forebay_pool *pool = pool_new("");
    use_short_lived_streams(pool, streams / 4, pairs);
    forebay_stats early = stats_of(pool);
    use_short_lived_streams(pool, streams - streams / 4, pairs);
    forebay_stats late = stats_of(pool);
    CHECK_LE(late.peak_mapped_bytes, most_mapped_bytes);
    CHECK_LE(late.host_bytes, early.host_bytes + 4 * MIB);
    CHECK_LT(late.lanes, 1000);
    if (test_simulated())
        CHECK_LT(forebay_sim_read(FOREBAY_SIM_LIVE_EVENTS), 2000);
    pool_end(pool);
}

BACKINGS_TEST(ten_thousand_short_lived_streams_leave_a_flat_footprint, TEST_SLOW)
{
    check_flat_over_streams(scaled(on_plain_backing() ? 2000 : 10000), 1, 256 * MIB);
    check_flat_over_streams(max_u64(scaled(2000), 1000), 20,
                            GIB); /* each dies with frees that no event covers */
}

static void warm_thread(void *pool)
{
    warm_lane(pool, PER_THREAD);
}

SIM_TEST(short_lived_threads_leave_a_flat_footprint)
{
    forebay_pool *pool = pool_new("");
    for (int i = 0; i < 200; i++)
        test_on_thread(warm_thread, pool);
    forebay_stats early = stats_of(pool);
    for (int i = 0; i < scaled(1600); i++)
        test_on_thread(warm_thread, pool);
    CHECK_LE(stats_of(pool).peak_mapped_bytes, 64 * MIB);
    CHECK_LE(stats_of(pool).host_bytes, early.host_bytes + MIB);
    pool_end(pool);
}

/* ---- Pooled threads ---- */

struct task {
    forebay_pool *pool;
    char *blocks[16];
};

enum { TASK_BLOCK_BYTES = 4 << 20 };

static void produce(void *argument)
{
    struct task *task = argument;
    for (size_t i = 0; i < COUNT_OF(task->blocks); i++) {
        task->blocks[i] = ALLOC(task->pool, TASK_BLOCK_BYTES, PER_THREAD);
        test_fill(PER_THREAD, task->blocks[i], 256, 0);
    }
}

static void consume(void *argument)
{
    struct task *task = argument;
    for (size_t i = 0; i < COUNT_OF(task->blocks); i++)
        FREE(task->pool, task->blocks[i], PER_THREAD);
}

BACKINGS_TEST(the_footprint_follows_the_live_bytes_and_not_the_parked_threads, 0)
{
    enum { THREADS = 64, LIVE_TASKS = 4, TURNS = 3 * THREADS };
    forebay_pool *pool = pool_new("");
    struct test_worker *workers[THREADS];
    struct task tasks[LIVE_TASKS] = {0};
    for (int i = 0; i < THREADS; i++)
        workers[i] = test_worker_start();
    for (int turn = 0; turn < TURNS + LIVE_TASKS; turn++) {
        struct task *task = &tasks[turn % LIVE_TASKS];
        task->pool = pool;
        test_worker_call(workers[(turn + THREADS / 2) % THREADS], consume, task);
        if (turn < TURNS)
            test_worker_call(workers[turn % THREADS], produce, task);
    }
    uint64_t live_bytes = LIVE_TASKS * COUNT_OF(tasks[0].blocks) * TASK_BLOCK_BYTES;
    CHECK_LE(stats_of(pool).peak_mapped_bytes, live_bytes * 3 / 2 + 256 * MIB);
    for (int i = 0; i < THREADS; i++)
        test_worker_exit(workers[i]);
    pool_end(pool);
}

/* ---- Churn near the limit ---- */

enum { CHURNERS = 4, CHURN_SLOTS = 8, CHURN_PAIRS = 1000 };

/* Each thread's blocks change size within a budget, so all of them always fit. */
static void churn(int index, void *pool)
{
    struct byte_range blocks[CHURN_SLOTS] = {0};
    uint64_t random = index;
    for (uint32_t step = 0; step < CHURN_PAIRS + CHURN_SLOTS; step++) {
        size_t slot = step < CHURN_PAIRS ? random_below(&random, CHURN_SLOTS) : step - CHURN_PAIRS;
        struct byte_range *block = &blocks[slot];
        uint32_t seed = index * CHURN_SLOTS + slot;
        expect_paint(PER_THREAD, block->ptr, min_u64(block->bytes, 256), seed);
        FREE(pool, block->ptr, PER_THREAD);
        if (step >= CHURN_PAIRS)
            continue;
        block->bytes = PAGE * (3 + random_below(&random, 2));
        block->ptr = ALLOC(pool, block->bytes, PER_THREAD);
        paint(PER_THREAD, block->ptr, 256, seed);
    }
}

TEST(pages_do_not_move_back_and_forth_under_churn_near_the_limit)
{
    forebay_pool *pool = pool_limited(4 * PAGE * CHURNERS * CHURN_SLOTS, ""); /* 7/8 is live, on average */
    test_on_threads(CHURNERS, churn, pool);
    forebay_stats stats = stats_of(pool);
    CHECK_LT(stats.pages_moved, stats.allocs / 2); /* of 3.5 pages a block */
    CHECK_EQ(stats.host_waits, 0);
    check_clean();
    pool_end(pool);
}

TEST_WITH(a_million_blocks_cost_the_host_under_128_bytes_each, TEST_SIM_ONLY | TEST_SLOW)
{
    size_t count = scaled(1000000);
    char **blocks = calloc(count, sizeof *blocks);
    CHECK(blocks);
    forebay_pool *pool = pool_new("");
    uint64_t random = 1, before = stats_of(pool).host_bytes;
    for (size_t i = 0; i < count; i++)
        blocks[i] = ALLOC(pool, random_size(&random, 256, 64 * KIB), PER_THREAD);
    CHECK_LT((stats_of(pool).host_bytes - before) / count, 128);
    for (size_t i = 0; i < count; i++)
        FREE(pool, blocks[i], PER_THREAD);
    pool_end(pool);
    free(blocks);
}
