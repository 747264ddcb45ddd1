/* Which wide fence reaches memory whose lane cannot record, under each setting of `fence`. */
#include "rig.h"

#define BYTES (4 * MIB)

/* A full pool whose only block is free, behind a late write that no event covers. */
struct stranded {
    forebay_pool *pool;
    struct test_worker *owner; /* parked, or NULL when the owner is a destroyed stream */
    CUstream taker;
    char *block;
};

static void allocate_and_write(void *argument)
{
    struct stranded *s = argument;
    s->block = ALLOC(s->pool, BYTES, PER_THREAD);
    paint_late(PER_THREAD, s->block, BYTES, new_seed());
}

static void go_idle(void *unused)
{
    (void)unused;
    CHECK_OK(forebay_thread_idle());
}

static struct stranded behind_a_parked_thread(const char *options)
{
    struct stranded s = {pool_limited(BYTES, options), test_worker_start(), test_stream(), NULL};
    test_worker_call(s.owner, allocate_and_write, &s);
    FREE(s.pool, s.block, s.taker);
    return s;
}

static struct stranded behind_a_destroyed_stream(const char *options)
{
    struct stranded s = {pool_limited(BYTES, options), NULL, test_stream(), NULL};
    CUstream doomed = test_stream();
    s.block = ALLOC(s.pool, BYTES, doomed);
    paint_late(doomed, s.block, BYTES, new_seed());
    stream_destroy(doomed);
    FREE(s.pool, s.block, FOREBAY_STREAM_ORIGIN);
    return s;
}

/* Takes the memory, checks the order, ends the pool and gives its last statistics. */
static forebay_stats take_stranded(struct stranded s)
{
    uint32_t seed = new_seed();
    char *block = ALLOC(s.pool, BYTES, s.taker);
    paint(s.taker, block, BYTES, seed);
    forebay_stats stats = stats_of(s.pool);
    check_intact(block, BYTES, seed);
    FREE(s.pool, block, s.taker);
    if (s.owner)
        test_worker_exit(s.owner);
    pool_end(s.pool);
    return stats;
}

BACKINGS_TEST(each_setting_picks_the_narrowest_fence_that_it_allows, 0)
{
    forebay_stats stats = take_stranded(behind_a_parked_thread("fence=auto"));
    CHECK_EQ(stats.legacy_fences, 1);
    CHECK_EQ(stats.context_fences, 0);

    stats = take_stranded(behind_a_destroyed_stream("fence=auto"));
    CHECK_EQ(stats.context_fences, 1);

    stats = take_stranded(behind_a_parked_thread("fence=context"));
    CHECK_EQ(stats.legacy_fences, 0);
    CHECK_EQ(stats.context_fences, 1);
}

BACKINGS_TEST(fence_never_says_why_it_refuses_and_relents_when_the_owner_records, 0)
{
    struct stranded s = behind_a_parked_thread("fence=never");
    CHECK_STATUS(try_alloc(s.pool, BYTES, s.taker), FOREBAY_E_FENCE_FORBIDDEN);
    CHECK_CONTAINS(forebay_last_error(), "fence");
    CHECK_OK(forebay_pool_trim(s.pool, 0));
    CHECK_EQ(stats_of(s.pool).mapped_bytes, BYTES);
    test_worker_call(s.owner, go_idle, NULL);
    forebay_stats stats = take_stranded(s);
    CHECK_EQ(stats.legacy_fences + stats.context_fences, 0);

    s = behind_a_parked_thread("fence=never");
    test_worker_exit(s.owner);
    s.owner = NULL;
    stats = take_stranded(s);
    CHECK_EQ(stats.legacy_fences + stats.context_fences, 0);
}

SIM_TEST(fence_never_leaves_a_destroyed_streams_memory_alone)
{
    struct stranded s = behind_a_destroyed_stream("fence=never");
    CHECK_STATUS(try_alloc(s.pool, BYTES, s.taker), FOREBAY_E_FENCE_FORBIDDEN);
    CHECK_EQ(forebay_sim_calls("cuCtxRecordEvent") + forebay_sim_calls("cuCtxSynchronize"), 0);
}

SIM_TEST(fence_never_refuses_a_free_on_all_streams_and_keeps_the_block)
{
    forebay_pool *pool = pool_new("fence=never");
    char *block = ALLOC(pool, 256, LEGACY);
    CHECK_NE(forebay_free(pool, block, FOREBAY_STREAM_ALL), FOREBAY_OK);
    CHECK_CONTAINS(forebay_last_error(), "fence");
    FREE(pool, block, LEGACY);
    pool_end(pool);
}

static void release_hold(void *unused)
{
    (void)unused;
    forebay_wide_fences_release();
}

BACKINGS_TEST(holds_on_the_wide_fences_nest_and_cross_threads, TEST_SIM_ONLY)
{
    struct stranded s = behind_a_parked_thread("");
    forebay_wide_fences_hold();
    forebay_wide_fences_hold();
    CHECK_STATUS(try_alloc(s.pool, BYTES, s.taker), FOREBAY_E_FENCE_FORBIDDEN);
    test_on_thread(release_hold, NULL);
    CHECK_STATUS(try_alloc(s.pool, BYTES, s.taker), FOREBAY_E_FENCE_FORBIDDEN);
    CHECK_EQ(stats_of(s.pool).legacy_fences + stats_of(s.pool).context_fences, 0);
    forebay_wide_fences_release();
    take_stranded(s);
}

BACKINGS_TEST(a_wide_fence_does_not_cover_a_later_free, 0)
{
    struct stranded s = behind_a_parked_thread("");
    for (int lap = 0; lap < 3; lap++) {
        CHECK_OK(try_alloc(s.pool, BYTES, s.taker));
        test_sync();
        test_worker_call(s.owner, allocate_and_write, &s);
        FREE(s.pool, s.block, s.taker);
    }
    take_stranded(s);
}

BACKINGS_TEST(the_context_fence_holds_no_other_stream_up, 0)
{
    if (!driver.cuCtxRecordEvent)
        test_skip("before CUDA 12.5 the context fence waits on the host");
    CUstream bystander = test_blocking_stream(), slow = test_stream();
    struct stranded s = behind_a_destroyed_stream("fence=context");
    struct test_gate *gate = test_gate_close(slow);
    CHECK_OK(try_alloc(s.pool, BYTES, s.taker));
    test_spin(bystander, 1000);
    CHECK(test_stream_finishes(bystander, 5000));
    test_gate_open(gate);
    take_stranded(s);
}

BACKINGS_TEST(frees_on_all_streams_share_their_fences_and_come_back, TEST_SIM_ONLY)
{
    enum { PAIRS = 4000 };
    forebay_pool *pool = pool_new("");
    CUstream owner = test_stream(), stranger = test_stream();
    for (int i = 0; i < PAIRS; i++) {
        char *block = ALLOC(pool, 256 * KIB, owner);
        order_after(stranger, owner);
        paint(stranger, block, 256 * KIB, new_seed());
        FREE(pool, block, FOREBAY_STREAM_ALL);
    }
    CHECK_GT(stats_of(pool).context_fences, 0);
    CHECK_LT(stats_of(pool).context_fences, PAIRS / 8);
    CHECK_LT(stats_of(pool).peak_mapped_bytes, 256 * KIB * PAIRS / 3);
    pool_end(pool);
}

TEST_WITH(a_cuda_12_2_driver_synchronises_in_place_of_the_context_fence, TEST_SIM_ONLY | TEST_BARE)
{
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_DRIVER_VERSION, 12020), 0);
    test_use_device(0);
    CHECK(!driver.cuCtxRecordEvent);
    struct stranded s = behind_a_destroyed_stream("");
    forebay_sim_clear_calls();
    CHECK_OK(try_alloc(s.pool, BYTES, s.taker));
    CHECK_EQ(forebay_sim_calls("cuCtxSynchronize"), 1);
    CHECK_EQ(take_stranded(s).context_fences, 1);
}
