/* The pool breaks no capture, whatever this thread or others ask of it meanwhile. */
#include "capture.h"

static void finish_capture(CUstream stream)
{
    test_spin(stream, 1000);
    CUgraphExec graph = test_capture_end(stream);
    launch(graph, stream);
    graph_destroy(graph);
}

/* Growth, records, queries, waits, moves and a thread's exit: all that needs no wide fence. */
static void allocate_and_free(int index, void *pool)
{
    CUstream stream = index % 2 ? PER_THREAD : test_stream();
    uint64_t random = index;
    for (int i = 0; i < 60; i++) {
        uint32_t seed = new_seed();
        size_t bytes = random_size(&random, 256, 8 * MIB);
        char *block = ALLOC(pool, bytes, stream);
        paint(stream, block, bytes, seed);
        expect_paint(stream, block, bytes, seed);
        FREE(pool, block, stream);
    }
    CHECK_OK(forebay_thread_idle());
    if (stream != PER_THREAD)
        stream_destroy(stream);
}

GRAPH_TEST(a_capture_survives_other_threads_that_allocate_and_free)
{
    for (int seen = 0; seen < 2; seen++) {
        forebay_pool *pool = pool_new(seen ? "headroom=0" : "");
        capture_begin(stream);
        char *block = seen ? ALLOC(pool, MIB, stream) : NULL;
        test_on_threads(4, allocate_and_free, pool);
        FREE(pool, block, stream);
        finish_capture(stream);
        pool_end(pool);
    }
}

struct stranded {
    forebay_pool *pool;
    char *block;
    CUstream taker;
};

static void allocate_and_park(void *argument)
{
    struct stranded *s = argument;
    s->block = ALLOC(s->pool, PAGE, PER_THREAD);
}

static void press_for_a_wide_fence(void *argument)
{
    struct stranded *s = argument;
    CHECK_STATUS(try_alloc(s->pool, PAGE, s->taker), FOREBAY_E_FENCE_FORBIDDEN);
    CHECK_OK(forebay_pool_trim(s->pool, 0));
}

/* The capture makes itself known through a second pool, or by a hold. */
GRAPH_TEST(no_context_fence_is_used_while_a_known_capture_is_open)
{
    for (int by_hold = 0; by_hold < 2; by_hold++) {
        struct stranded s = {pool_limited(PAGE, ""), .taker = test_stream()};
        forebay_pool *second = pool_new("");
        CUstream doomed = test_stream();
        s.block = ALLOC(s.pool, PAGE, doomed);
        stream_destroy(doomed);
        FREE(s.pool, s.block, FOREBAY_STREAM_ORIGIN);

        if (by_hold)
            forebay_wide_fences_hold();
        capture_begin(stream);
        if (!by_hold)
            CHECK_OK(try_alloc(second, 256, stream));
        test_on_thread(press_for_a_wide_fence, &s);
        finish_capture(stream);
        if (by_hold)
            forebay_wide_fences_release();

        CHECK_OK(try_alloc(s.pool, PAGE, s.taker)); /* the capture has ended, though nobody told the pool */
        stream_destroy(s.taker);
        pool_end(s.pool);
        pool_end(second);
    }
}

static void strand_past_the_headroom(void *argument)
{
    struct stranded *s = argument;
    struct test_worker *owners[8];
    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        owners[i] = test_worker_start();
        for (int k = 0; k < 8; k++) {
            test_worker_call(owners[i], allocate_and_park, s);
            FREE(s->pool, s->block, PER_THREAD);
        }
        CHECK_OK(try_alloc(s->pool, 64 * MIB, s->taker));
    }
    for (size_t i = 0; i < COUNT_OF(owners); i++)
        test_worker_exit(owners[i]);
}

GRAPH_TEST(the_legacy_fence_spares_a_capture_that_the_pool_has_not_seen)
{
    struct stranded s = {pool_new("headroom=0"), .taker = test_stream()};
    capture_begin(stream);
    test_on_thread(strand_past_the_headroom, &s);
    finish_capture(stream);
    CHECK_EQ(stats_of(s.pool).context_fences, 0);
    stream_destroy(s.taker);
    pool_end(s.pool);
}

GRAPH_TEST(the_capturing_thread_may_make_every_call)
{
    forebay_pool *pool = pool_new("");
    CUstream other = test_stream();
    warm_lane(pool, stream);
    char *early = ALLOC(pool, KIB, stream), *anywhere = ALLOC(pool, KIB, stream);
    capture_begin(stream);

    FREE(pool, ALLOC(pool, KIB, stream), stream);
    FREE(pool, early, FOREBAY_STREAM_ORIGIN);
    FREE(pool, anywhere, FOREBAY_STREAM_ALL);
    CHECK_OK(forebay_thread_idle());
    warm_lane(pool, other);
    void *ready = NULL;
    CHECK_OK(forebay_alloc_ready(pool, 64 * MIB, 0, &ready));
    FREE(pool, ready, other);
    CHECK_OK(forebay_pool_trim(pool, 0));
    CHECK_OK(forebay_pool_validate(pool));
    CHECK_STATUS(try_alloc(pool, 1024 * GIB, stream), FOREBAY_E_OUT_OF_MEMORY);

    static const char *const options[] = {"initial=4MiB", "backing=pinned", "backing=managed"};
    forebay_pool *made[COUNT_OF(options)];
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        CHECK_OK(forebay_pool_create(options[i], &made[i]));
        CHECK_OK(try_alloc(made[i], KIB, stream));
    }
    finish_capture(stream);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        pool_end(made[i]);
    stream_destroy(other);
    pool_end(pool);
}

static void capture_again_and_again(int index, void *pool)
{
    CUstream stream = index % 2 ? PER_THREAD : test_stream();
    for (int lap = 0; lap < 10; lap++) {
        uint32_t seed = new_seed();
        CHECK_CUDA(driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        char *block = ALLOC(pool, MIB, stream);
        paint(stream, block, MIB, seed);
        expect_paint(stream, block, MIB, seed);
        FREE(pool, block, stream);
        finish_capture(stream);
        CHECK_OK(try_alloc(pool, MIB, stream));
    }
}

BACKINGS_TEST(several_threads_capture_at_once, 0)
{
    forebay_pool *pool = pool_new("headroom=1GiB");
    test_on_threads(4, capture_again_and_again, pool);
    check_clean();
    pool_end(pool);
}
