/* Several devices and contexts in one process. The simulator reports any handle used in the wrong one. */
#include "rig.h"

#include <stdlib.h>

static CUcontext current_context(void)
{
    CUcontext context = NULL;
    CHECK_CUDA(driver.cuCtxGetCurrent(&context));
    return context;
}

static void make_current(CUcontext context)
{
    CHECK_CUDA(driver.cuCtxSetCurrent(context));
}

static forebay_pool *default_pool(int device)
{
    forebay_pool *pool = NULL;
    CHECK_OK(forebay_default_pool(device, &pool));
    return pool;
}

/* Passes blocks between two streams, so that events are made, recorded and waited for. */
static void pass_blocks(forebay_pool *pool, size_t bytes)
{
    CUstream streams[] = {PER_THREAD, test_stream()};
    for (int i = 0; i < 60; i++) {
        uint32_t seed = new_seed();
        char *block = ALLOC(pool, bytes, streams[i % 2]);
        paint(streams[i % 2], block, bytes, seed);
        expect_paint(streams[i % 2], block, bytes, seed);
        FREE(pool, block, streams[i % 2]);
    }
    check_clean();
    stream_destroy(streams[1]);
}

static void work_in_a_context_of_its_own(int index, void *pools)
{
    CUcontext context = test_new_context(0);
    forebay_pool *shared = default_pool(FOREBAY_CURRENT_DEVICE);
    ((forebay_pool **)pools)[index] = shared;
    CHECK_EQ(default_pool(FOREBAY_CURRENT_DEVICE), shared);
    pass_blocks(shared, 64 * KIB);

    forebay_pool *own = pool_limited(PAGE, "context=current");
    pass_blocks(own, PAGE);
    pool_end(own);
    CHECK_EQ(current_context(), context);
}

TEST(each_context_of_one_device_has_a_pool_of_its_own)
{
    forebay_pool *pools[5] = {[4] = default_pool(0)};
    test_on_threads(4, work_in_a_context_of_its_own, pools);
    for (int i = 0; i < 4; i++) {
        CHECK_EQ(stats_of(pools[i]).allocs, 60);
        for (int other = i + 1; other < 5; other++)
            CHECK_NE(pools[i], pools[other]);
    }
    CHECK_EQ(stats_of(pools[4]).allocs, 0);
}

static void work_on_a_device(int index, void *unused)
{
    (void)unused;
    test_use_device(index % 4);
    forebay_pool *pool = default_pool(FOREBAY_CURRENT_DEVICE);
    CHECK_EQ(pool, default_pool(index % 4));
    CHECK_EQ(stats_of(pool).device, index % 4);
    pass_blocks(pool, 256 * KIB);
}

SIM_TEST(threads_on_different_devices_get_those_devices_default_pools)
{
    test_use_device(3);
    test_on_threads(4, work_on_a_device, NULL);
    for (int device = 0; device < 4; device++)
        CHECK_EQ(stats_of(default_pool(device)).allocs, 60);
}

BACKINGS_TEST(one_thread_that_switches_devices_keeps_their_streams_apart, TEST_SIM_ONLY)
{
    CUcontext contexts[] = {test_use_device(0), test_use_device(1)};
    forebay_pool *pools[] = {pool_limited(PAGE, "device=0"), pool_limited(PAGE, "device=1")};
    for (int turn = 0; turn < 6; turn++) {
        make_current(contexts[turn % 2]);
        pass_blocks(pools[turn % 2], PAGE);
        CHECK_EQ(current_context(), contexts[turn % 2]);
    }
    pool_end(pools[0]);
    pool_end(pools[1]);
    CHECK_EQ(current_context(), contexts[1]);
}

static void check_free_from(CUcontext home, CUcontext away, CUstream stream, CUstream free_stream)
{
    make_current(home);
    CUstream taker = test_stream();
    forebay_pool *pool = pool_limited(PAGE, "");
    char *block = ALLOC(pool, PAGE, stream);
    paint_late(stream, block, PAGE, new_seed());
    make_current(away);
    FREE(pool, block, free_stream);
    block = ALLOC(pool, PAGE, taker);
    CHECK_EQ(current_context(), away);

    make_current(home);
    uint32_t seed = new_seed();
    paint(taker, block, PAGE, seed);
    check_intact(block, PAGE, seed);
    make_current(away);
    FREE(pool, block, taker);
    pool_end(pool);
    CHECK_EQ(current_context(), away);
    make_current(home);
}

static void check_frees_from(CUcontext home, CUcontext away)
{
    make_current(home);
    CUstream streams[] = {PER_THREAD, LEGACY, test_stream()};
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        check_free_from(home, away, streams[i], streams[i]);
        check_free_from(home, away, streams[i], FOREBAY_STREAM_ORIGIN);
        check_free_from(home, away, streams[i], FOREBAY_STREAM_ALL);
    }
}

BACKINGS_TEST(free_while_another_context_is_current_is_ordered_and_leaves_it_current, 0)
{
    CUcontext home = test_use_device(0);
    check_frees_from(home, test_new_context(0));
    if (test_simulated())
        check_frees_from(home, test_use_device(1));
}

/* The caller may have meant either context's stream of that name, so the pool honours both. */
BACKINGS_TEST(a_default_stream_under_another_device_is_ordered_with_that_devices_too, TEST_SIM_ONLY)
{
    CUcontext home = test_use_device(0), away = test_use_device(1);
    CUstream names[] = {PER_THREAD, LEGACY};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        make_current(home);
        CUstream stream = test_stream();
        forebay_pool *pool = pool_limited(PAGE, "peers=1");
        char *block = ALLOC(pool, PAGE, stream);
        paint_late(stream, block, PAGE, new_seed());
        FREE(pool, block, stream);

        make_current(away);
        block = ALLOC(pool, PAGE, names[i]);
        paint_late(names[i], block, PAGE, new_seed());
        CHECK_STATUS(forebay_use(pool, block, names[i]), FOREBAY_E_WRONG_CONTEXT);
        FREE(pool, block, names[i]);

        make_current(home);
        uint32_t seed = new_seed();
        block = ALLOC(pool, PAGE, stream);
        paint(stream, block, PAGE, seed);
        check_intact(block, PAGE, seed);
        FREE(pool, block, stream);
        pool_end(pool);
    }
}

TEST(a_stream_of_another_context_is_refused)
{
    CUcontext home = current_context();
    forebay_pool *pool = pool_new("");
    char *block = ALLOC(pool, 256, LEGACY);
    CUcontext away = test_simulated() ? test_use_device(1) : test_new_context(0);
    CUstream foreign = test_stream();
    for (int turn = 0; turn < 2; turn++) {
        make_current(turn ? home : away);
        CHECK_STATUS(try_alloc(pool, 256, foreign), FOREBAY_E_WRONG_CONTEXT);
        CHECK_STATUS(forebay_use(pool, block, foreign), FOREBAY_E_WRONG_CONTEXT);
        CHECK_STATUS(forebay_free(pool, block, foreign), FOREBAY_E_WRONG_CONTEXT);
    }
    FREE(pool, block, LEGACY);
    pool_end(pool);
}

SIM_TEST(a_capturing_stream_of_another_context_is_refused_as_such)
{
    forebay_pool *pool = pool_new("");
    test_use_device(1);
    CUstream foreign = test_stream();
    test_capture_begin(foreign);
    CHECK_STATUS(try_alloc(pool, 256, foreign), FOREBAY_E_WRONG_CONTEXT);
    test_capture_end_and_drop(foreign);
    pool_end(pool);
}

SIM_TEST(a_handle_that_passes_to_another_device_is_refused)
{
    forebay_pool *pool = pool_new("");
    CUstream stream = test_stream();
    warm_lane(pool, stream);
    stream_destroy(stream);
    test_use_device(1);
    CUstream heir = test_stream();
    CHECK_EQ(heir, stream);
    CHECK_STATUS(try_alloc(pool, 256, heir), FOREBAY_E_WRONG_CONTEXT);
    pool_end(pool);
}

static void allocate_with_no_context(void *pool)
{
    make_current(NULL);
    char *block = ALLOC(pool, PAGE, PER_THREAD);
    paint_late(PER_THREAD, block, PAGE, new_seed()); /* which needs the context that the pool supplied */
    make_current(NULL);
    FREE(pool, block, PER_THREAD);
    make_current(NULL);
}

BACKINGS_TEST(a_thread_with_no_context_is_given_the_pools, 0)
{
    forebay_pool *pool = pool_limited(PAGE, "");
    for (int i = 0; i < 3; i++)
        test_on_thread(allocate_with_no_context, pool);
    pass_blocks(pool, PAGE);
    pool_end(pool);
}

static void exit_under_another_device(void *pool)
{
    warm_lane(pool, PER_THREAD);
    char *block = ALLOC(pool, PAGE, PER_THREAD);
    paint_late(PER_THREAD, block, PAGE, new_seed());
    FREE(pool, block, PER_THREAD);
    test_use_device(1);
}

SIM_TEST(a_thread_that_exits_under_another_device_records_in_the_pools_context)
{
    forebay_pool *pool = pool_limited(PAGE, "fence=never");
    test_on_thread(exit_under_another_device, pool);
    char *block = ALLOC(pool, PAGE, PER_THREAD);
    paint(PER_THREAD, block, PAGE, new_seed());
    FREE(pool, block, PER_THREAD);
}

/* ---- Default pools ---- */

static void ask_for_the_default(int index, void *pools)
{
    ((forebay_pool **)pools)[index] = default_pool(index % 2 ? 0 : FOREBAY_CURRENT_DEVICE);
}

TEST_WITH(threads_that_race_to_the_first_call_share_one_default_pool, TEST_BARE)
{
    forebay_pool *pools[8];
    CHECK_EQ(setenv("FOREBAY_CONF", "limit=6MiB, backing=plain", 1), 0);
    test_on_threads(COUNT_OF(pools), ask_for_the_default, pools);
    for (size_t i = 0; i < COUNT_OF(pools); i++)
        CHECK_EQ(pools[i], pools[0]);
    CHECK_EQ(stats_of(pools[0]).limit_bytes, 6 * MIB);
    CHECK_EQ(stats_of(pools[0]).backing, FOREBAY_BACKING_PLAIN);

    CHECK_STATUS(forebay_pool_destroy(pools[0]), FOREBAY_E_INVALID);
    CHECK_OK(try_alloc(pools[0], MIB, PER_THREAD));

    forebay_pool *own = pool_new("limit=8MiB");
    CHECK_EQ(stats_of(own).limit_bytes, 8 * MIB);
    CHECK_EQ(stats_of(own).backing, FOREBAY_BACKING_PLAIN);
    pool_end(own);
}

SIM_TEST(a_default_pool_that_could_not_be_made_is_tried_again)
{
    forebay_pool *pool = NULL;
    CHECK_STATUS(forebay_default_pool(5, &pool), FOREBAY_E_NO_DEVICE);
    CHECK_EQ(setenv("FOREBAY_CONF", "limit=plenty", 1), 0);
    CHECK_STATUS(forebay_default_pool(0, &pool), FOREBAY_E_BAD_OPTION);
    CHECK_CONTAINS(forebay_last_error(), "FOREBAY_CONF");
    CHECK_EQ(setenv("FOREBAY_CONF", "device=0", 1), 0);
    test_use_device(1);
    CHECK_EQ(stats_of(default_pool(1)).device, 1); /* the argument wins over the variable */
}

TEST_WITH(no_cuda_call_is_made_before_the_first_use, TEST_BARE | TEST_SIM_ONLY)
{
    CHECK_OK(forebay_thread_idle());
    CHECK_EQ(strcmp(forebay_version(), FOREBAY_VERSION), 0);
    CHECK(!driver.library);
    CHECK_EQ(forebay_sim_calls(NULL), 0);
}
