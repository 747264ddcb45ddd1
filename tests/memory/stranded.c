/* Free memory behind streams that are idle or destroyed is bounded by bytes. In every case one block is live
 * at a time, and the tasks together allocate several times the bound. */
#include "rig.h"

#include <sched.h>
#include <stdio.h>

#define MOST_MAPPED_BYTES (768 * MIB)

enum { SIDE_STREAMS = 32 };

struct job {
    forebay_pool *pool;
    size_t bytes;
    CUstream main, sides[SIDE_STREAMS];
};

static void write_and_wait(CUstream stream, char *block)
{
    test_fill(stream, block, 256, new_seed());
    stream_sync(stream);
}

/* Runs the tasks with small blocks and with large ones. */
static void check_bounded(void (*task)(struct job *, int turn), bool may_fence)
{
    static const size_t sizes[] = {512 * KIB, 64 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct job job = {pool_new(""), sizes[i], test_stream(), {0}};
        for (int side = 0; side < SIDE_STREAMS; side++)
            job.sides[side] = test_stream();
        fprintf(stderr, "  blocks of %zu bytes\n", job.bytes);
        for (int turn = 0; turn < (int)max_u64(3 * MOST_MAPPED_BYTES / job.bytes, 200); turn++)
            task(&job, turn);
        forebay_stats stats = stats_of(job.pool);
        CHECK_LE(stats.peak_mapped_bytes, MOST_MAPPED_BYTES);
        if (!may_fence)
            CHECK_EQ(stats.legacy_fences + stats.context_fences, 0);
        pool_end(job.pool);
        for (int side = 0; side < SIDE_STREAMS; side++)
            stream_destroy(job.sides[side]);
    }
}

static void outlive_the_stream(struct job *job, int turn)
{
    (void)turn;
    CUstream own = test_stream();
    char *block = ALLOC(job->pool, job->bytes, own);
    write_and_wait(own, block);
    stream_destroy(own);
    FREE(job->pool, block, FOREBAY_STREAM_ORIGIN);
}

BACKINGS_TEST(a_stream_for_each_task_freed_on_the_origin_strands_little, 0)
{
    check_bounded(outlive_the_stream, true);
}

static char *lend(struct job *job, CUstream side, forebay_status (*use)(forebay_pool *, void *, CUstream))
{
    char *block = ALLOC(job->pool, job->bytes, job->main);
    stream_sync(job->main);
    CHECK_OK(use(job->pool, block, side));
    write_and_wait(side, block);
    return block;
}

/* Each side stream takes a long turn, and then makes no call for the rest of the job. */
static CUstream side_of(const struct job *job, int turn)
{
    return job->sides[turn * job->bytes / (64 * MIB) % SIDE_STREAMS];
}

static void lend_to_an_idle_stream(struct job *job, int turn)
{
    FREE(job->pool, lend(job, side_of(job, turn), forebay_use), job->main);
}

static void lend_to_a_dying_stream(struct job *job, int turn)
{
    (void)turn;
    CUstream side = test_stream();
    char *block = lend(job, side, forebay_use);
    stream_destroy(side);
    FREE(job->pool, block, job->main);
}

BACKINGS_TEST(uses_on_streams_that_go_idle_or_are_destroyed_strand_little, 0)
{
    check_bounded(lend_to_an_idle_stream, true);
    check_bounded(lend_to_a_dying_stream, true);
}

/* No work ends until the job has, so only a wait on the GPU can reuse a block. */
SIM_TEST(blocks_lent_to_destroyed_streams_are_waited_for_when_the_gpu_runs_behind)
{
    static const size_t sizes[] = {4 * MIB, 12 * MIB, 64 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        forebay_pool *pool = pool_new("");
        struct test_gate *gate = test_gate_close(PER_THREAD);
        for (size_t turn = 0; turn < 2 * MOST_MAPPED_BYTES / sizes[i]; turn++) {
            CUstream side = test_stream();
            char *block = ALLOC(pool, sizes[i], PER_THREAD);
            CHECK_OK(forebay_use(pool, block, side));
            order_after(side, PER_THREAD);
            CHECK_CUDA(forebay_sim_access(side, block, sizes[i], true));
            stream_destroy(side);
            FREE(pool, block, PER_THREAD);
        }
        test_gate_open(gate);
        CHECK_LE(stats_of(pool).peak_mapped_bytes, MOST_MAPPED_BYTES);
        pool_end(pool);
    }
}

static void lend_to_a_live_stream(struct job *job, int turn)
{
    FREE(job->pool, lend(job, side_of(job, turn), forebay_use_alive), job->main);
}

static void lend_to_a_stream_that_lasts_to_the_free(struct job *job, int turn)
{
    (void)turn;
    CUstream side = test_stream();
    FREE(job->pool, lend(job, side, forebay_use_alive), job->main);
    stream_destroy(side);
}

TEST(uses_on_streams_that_are_promised_alive_need_no_wide_fence)
{
    check_bounded(lend_to_a_live_stream, false);
    check_bounded(lend_to_a_stream_that_lasts_to_the_free, false);
}

static CUstream acquire(void)
{
    CUstream stream = NULL;
    CHECK_OK(forebay_stream_acquire(0, &stream));
    return stream;
}

static void outlive_the_lease(struct job *job, int turn)
{
    (void)turn;
    CUstream own = acquire();
    char *block = ALLOC(job->pool, job->bytes, own);
    write_and_wait(own, block);
    CHECK_OK(forebay_stream_release(own));
    FREE(job->pool, block, FOREBAY_STREAM_ORIGIN);
}

static CUstream leased[SIDE_STREAMS];

static void lend_to_a_leased_stream(struct job *job, int turn)
{
    CUstream side = leased[turn * job->bytes / (64 * MIB) % SIDE_STREAMS];
    FREE(job->pool, lend(job, side, forebay_use), job->main);
}

TEST(the_librarys_own_streams_need_no_wide_fence)
{
    check_bounded(outlive_the_lease, false);
    for (int i = 0; i < SIDE_STREAMS; i++)
        leased[i] = acquire();
    check_bounded(lend_to_a_leased_stream, false);
    for (int i = 0; i < SIDE_STREAMS; i++)
        CHECK_OK(forebay_stream_release(leased[i]));
}

/* The limit holds one block, and no wide fence is allowed, so only a record on the user's stream can help. */
TEST_EACH(a_stream_known_to_be_alive_gives_its_block_back_in_order_under_fence_never, 0, 2)
{
    static const size_t sizes[] = {64 * KIB, PAGE, 64 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        forebay_pool *pool = pool_limited(sizes[i], "fence=never");
        CUstream user = test_variant ? acquire() : test_stream();
        char *block = ALLOC(pool, sizes[i], PER_THREAD);
        CHECK_OK((test_variant ? forebay_use : forebay_use_alive)(pool, block, user));
        paint_late(user, block, sizes[i], new_seed());
        FREE(pool, block, PER_THREAD);

        uint32_t seed = new_seed();
        block = ALLOC(pool, sizes[i], PER_THREAD);
        paint(PER_THREAD, block, sizes[i], seed);
        check_intact(block, sizes[i], seed);
        FREE(pool, block, PER_THREAD);
        pool_end(pool);
        CHECK_OK(forebay_stream_release(test_variant ? user : NULL));
    }
}

/* The header says that the block comes back with no wide fence, however long the stream has been at work. */
SIM_TEST(a_busy_stream_that_is_promised_alive_gives_every_block_back_under_fence_never)
{
    forebay_pool *pool = pool_limited(GIB, "fence=never");
    CUstream user = test_stream();
    warm_lane(pool, user);
    for (int i = 0; i < 10; i++) {
        char *block = ALLOC(pool, 256, PER_THREAD);
        CHECK_OK(forebay_use_alive(pool, block, user));
        FREE(pool, block, PER_THREAD);
    }
    CHECK_OK(try_alloc(pool, GIB, PER_THREAD));
    pool_end(pool);
}

/* ---- Foreign frees among many more threads than cores ---- */

enum { CROWD = 48, SLOTS = 256, CROWD_BLOCK_BYTES = 128 << 10 };

struct exchange {
    forebay_pool *pool;
    _Atomic(char *) slots[SLOTS];
};

static void swap_blocks(int index, void *argument)
{
    struct exchange *exchange = argument;
    uint64_t random = index;
    for (int i = 1; i <= (test_simulated() ? 500 + scaled(1500) : 2000); i++) {
        char *block = ALLOC(exchange->pool, random_size(&random, 4 * KIB, CROWD_BLOCK_BYTES), PER_THREAD);
        block = atomic_exchange(&exchange->slots[random_below(&random, SLOTS)], block);
        FREE(exchange->pool, block, PER_THREAD);
        if (i % 8 == 0)
            sched_yield(); /* so that most blocks are another thread's even on one core */
    }
}

BACKINGS_TEST(a_crowds_foreign_frees_share_events_and_leave_a_bounded_footprint, 0)
{
    struct exchange exchange = {.pool = pool_new("")};
    test_on_threads(CROWD, swap_blocks, &exchange);
    forebay_stats stats = stats_of(exchange.pool);
    CHECK_GT(stats.foreign_frees, 0);
    CHECK_LE(stats.records, stats.frees / 3);
    CHECK_LE(stats.peak_mapped_bytes, CROWD * 32 * MIB); /* a cache and two batches for each thread */
    for (int i = 0; i < SLOTS; i++)
        FREE(exchange.pool, exchange.slots[i], PER_THREAD);
    pool_end(exchange.pool);
}
