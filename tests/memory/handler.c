/* The out-of-memory handler: what it is told, what it may do, and what its answer means. */
#include "rig.h"

#include <pthread.h>

#define LIMIT (16 * MIB)

struct spill {
    char *blocks[LIMIT / PAGE];
    size_t count;
    unsigned calls;
    size_t bytes;
    forebay_pool *pool;
};

static void fill_pool(struct spill *spill, forebay_oom_handler handler)
{
    *spill = (struct spill){.pool = pool_limited(LIMIT, "")};
    while (spill->count < COUNT_OF(spill->blocks))
        spill->blocks[spill->count++] = ALLOC(spill->pool, PAGE, PER_THREAD);
    CHECK_OK(forebay_pool_set_oom_handler(spill->pool, handler, spill));
}

static void empty_pool(struct spill *spill)
{
    while (spill->count)
        FREE(spill->pool, spill->blocks[--spill->count], PER_THREAD);
    pool_end(spill->pool);
}

static forebay_oom_answer spill_one(forebay_pool *pool, size_t bytes, unsigned attempt, void *user)
{
    struct spill *spill = user;
    CHECK_EQ(pool, spill->pool);
    CHECK_EQ(attempt, ++spill->calls);
    spill->bytes = bytes;
    if (!spill->count)
        return FOREBAY_OOM_FAIL;
    char *block = spill->blocks[--spill->count];
    paint_late(PER_THREAD, block, PAGE, new_seed());
    FREE(pool, block, PER_THREAD);
    return FOREBAY_OOM_RETRY;
}

TEST(a_handler_spills_until_the_request_fits)
{
    struct spill spill;
    fill_pool(&spill, spill_one);
    CUstream taker = test_stream();
    uint32_t seed = new_seed();
    char *block = ALLOC(spill.pool, 3 * PAGE - 5, taker);
    paint(taker, block, 3 * PAGE - 5, seed);
    check_intact(block, 3 * PAGE - 5, seed);
    CHECK_EQ(spill.calls, 3);
    CHECK_EQ(spill.bytes, 3 * PAGE - 5);
    CHECK_EQ(stats_of(spill.pool).refusals, 0);

    spill.calls = 0;
    CHECK_STATUS(try_alloc(spill.pool, LIMIT - PAGE, taker), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_EQ(spill.calls, 6); /* five spills, then it gave up */
    CHECK_EQ(stats_of(spill.pool).refusals, 1);
    FREE(spill.pool, block, taker);
    empty_pool(&spill);
}

BACKINGS_TEST(a_handler_is_not_called_while_free_memory_can_be_had_or_once_removed, TEST_SIM_ONLY)
{
    struct spill spill;
    fill_pool(&spill, spill_one);
    FREE(spill.pool, spill.blocks[--spill.count], FOREBAY_STREAM_ALL);
    CHECK_OK(try_alloc(spill.pool, PAGE, test_stream()));
    CHECK_OK(forebay_pool_set_oom_handler(spill.pool, NULL, NULL));
    CHECK_STATUS(try_alloc(spill.pool, 2 * PAGE, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_EQ(spill.calls, 0);
    empty_pool(&spill);
}

static void take_every_lock(void *pool)
{
    CHECK_OK(forebay_pool_trim(pool, 0));
    CHECK_OK(forebay_pool_validate(pool));
}

static forebay_oom_answer use_the_pool(forebay_pool *pool, size_t bytes, unsigned attempt, void *user)
{
    struct spill *spill = user;
    CHECK_EQ(++spill->calls, 1);
    CHECK_EQ(attempt, 1);
    CHECK_STATUS(try_alloc(pool, bytes, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    FREE(pool, spill->blocks[--spill->count], PER_THREAD);
    CHECK_OK(try_alloc(pool, KIB, LEGACY));
    CHECK_EQ(stats_of(pool).live_bytes, LIMIT - PAGE);
    test_on_thread(take_every_lock, pool);
    CHECK_OK(forebay_pool_set_oom_handler(pool, use_the_pool, user));
    return FOREBAY_OOM_RETRY;
}

BACKINGS_TEST(a_handler_may_call_the_pool_and_is_not_entered_again, TEST_SIM_ONLY)
{
    struct spill spill;
    void *ready = NULL;
    fill_pool(&spill, use_the_pool);
    char *block = ALLOC(spill.pool, PAGE, PER_THREAD);
    spill.calls = 0;
    CHECK_OK(forebay_alloc_ready(spill.pool, PAGE, 0, &ready));
    CHECK_EQ(spill.calls, 1);
    FREE(spill.pool, block, PER_THREAD);
    FREE(spill.pool, ready, PER_THREAD);
    empty_pool(&spill);
}

static forebay_oom_answer fail_otherwise(forebay_pool *pool, size_t bytes, unsigned attempt, void *user)
{
    CHECK_STATUS(forebay_free(pool, (char *)user + bytes + attempt, LEGACY), FOREBAY_E_BAD_POINTER);
    return FOREBAY_OOM_FAIL;
}

SIM_TEST(the_refusals_message_survives_a_failure_inside_the_handler)
{
    struct spill spill;
    fill_pool(&spill, fail_otherwise);
    CHECK_STATUS(try_alloc(spill.pool, PAGE, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_CONTAINS(forebay_last_error(), "limit");
    empty_pool(&spill);
}

SIM_TEST(fail_nth_goes_through_the_handler)
{
    struct spill spill;
    fill_pool(&spill, spill_one);
    FREE(spill.pool, spill.blocks[--spill.count], PER_THREAD);
    CHECK_OK(forebay_pool_configure(spill.pool, "fail_nth=1"));
    CHECK_OK(try_alloc(spill.pool, 256, PER_THREAD));
    CHECK_EQ(spill.calls, 1);
    empty_pool(&spill);
}

enum { MEETERS = 4 };
static pthread_barrier_t meeting;
static _Thread_local char *own_block;

/* Returns only once every thread is inside it. */
static forebay_oom_answer meet_and_spill(forebay_pool *pool, size_t bytes, unsigned attempt, void *user)
{
    (void)bytes;
    (void)user;
    if (attempt == 1) {
        pthread_barrier_wait(&meeting);
        FREE(pool, own_block, PER_THREAD);
        pthread_barrier_wait(&meeting);
    }
    return attempt == 1 ? FOREBAY_OOM_RETRY : FOREBAY_OOM_FAIL;
}

static void run_out_together(int index, void *pool)
{
    own_block = ALLOC(pool, PAGE, PER_THREAD);
    paint_late(PER_THREAD, own_block, PAGE, new_seed());
    pthread_barrier_wait(&meeting);
    char *block = ALLOC(pool, PAGE, PER_THREAD);
    paint(PER_THREAD, block, PAGE, index);
    pthread_barrier_wait(&meeting);
    check_intact(block, PAGE, index);
    FREE(pool, block, PER_THREAD);
}

BACKINGS_TEST(a_handler_runs_on_several_threads_at_once, 0)
{
    forebay_pool *pool = pool_limited(MEETERS * PAGE, "");
    CHECK_EQ(pthread_barrier_init(&meeting, NULL, MEETERS), 0);
    CHECK_OK(forebay_pool_set_oom_handler(pool, meet_and_spill, NULL));
    test_on_threads(MEETERS, run_out_together, pool);
    pthread_barrier_destroy(&meeting);
    pool_end(pool);
}
