/* A pinned pool serves the streams of other contexts: another device's on the simulator, and a second context
 * of the same device everywhere. Each pool holds one block, so the next owner must get the same bytes. */
#include "rig.h"

enum { BYTES = 64 << 10 };

struct trip {
    CUcontext home, away;
    forebay_pool *pool;
    CUstream stream; /* of the away context */
    char *block;
};

static void make_current(CUcontext context)
{
    CHECK_CUDA(driver.cuCtxSetCurrent(context));
}

static bool is_explicit(CUstream stream)
{
    return stream != LEGACY && stream != PER_THREAD;
}

/* The block must come back, and only after the late write in the other context. */
static void check_next_owner(struct trip *trip)
{
    make_current(trip->home);
    uint32_t seed = new_seed();
    char *next = ALLOC(trip->pool, BYTES, LEGACY);
    CHECK_EQ(next, trip->block);
    paint(LEGACY, next, BYTES, seed);
    test_sync();
    make_current(trip->away);
    test_sync();
    make_current(trip->home);
    check_intact(next, BYTES, seed);
    FREE(trip->pool, next, LEGACY);
    pool_end(trip->pool);
}

/* Runs body with the away context current, for each kind of its streams. */
static void for_each_guest(const char *options, void (*body)(struct trip *))
{
    struct trip trip = {.home = test_use_device(0)};
    for (int device = 0; device < (test_simulated() ? 2 : 1); device++) {
        trip.away = device ? test_use_device(device) : test_new_context(0);
        for (int kind = 0; kind < 3; kind++) {
            make_current(trip.home);
            trip.pool = pool_limited(BYTES, options);
            make_current(trip.away);
            trip.stream = kind == 0 ? test_stream() : kind == 1 ? PER_THREAD : LEGACY;
            body(&trip);
            check_next_owner(&trip);
        }
    }
}

static void write_late(struct trip *trip)
{
    paint_late(trip->stream, trip->block, BYTES, new_seed());
}

static void take_and_write(void *argument)
{
    struct trip *trip = argument;
    trip->block = ALLOC(trip->pool, BYTES, trip->stream);
    write_late(trip);
}

static void free_there(struct trip *trip)
{
    take_and_write(trip);
    FREE(trip->pool, trip->block, trip->stream);
}

TEST_WITH(a_pinned_block_freed_on_another_contexts_stream_waits_for_it_with_no_wide_fence, TEST_ALONE)
{
    for_each_guest("backing=pinned,fence=never", free_there);
}

static void free_on_the_origin(struct trip *trip)
{
    take_and_write(trip);
    if (is_explicit(trip->stream))
        stream_destroy(trip->stream);
    make_current(trip->home);
    FREE(trip->pool, trip->block, FOREBAY_STREAM_ORIGIN);
}

static void free_for_a_thread_that_has_gone(struct trip *trip)
{
    trip->stream = PER_THREAD;
    test_on_thread(take_and_write, trip);
    make_current(trip->home);
    FREE(trip->pool, trip->block, test_stream());
}

/* The write comes after the use, and the stream may be gone before the free. */
static void use_there(struct trip *trip)
{
    make_current(trip->home);
    trip->block = ALLOC(trip->pool, BYTES, LEGACY);
    make_current(trip->away);
    CHECK_OK(forebay_use(trip->pool, trip->block + 1, trip->stream));
    write_late(trip);
    if (is_explicit(trip->stream))
        stream_destroy(trip->stream);
    make_current(trip->home);
    FREE(trip->pool, trip->block, LEGACY);
}

TEST_WITH(a_pinned_block_waits_for_its_origin_in_another_context, TEST_ALONE)
{
    for_each_guest("backing=pinned", free_on_the_origin);
    for_each_guest("backing=pinned", free_for_a_thread_that_has_gone);
}

TEST_WITH(a_pinned_block_waits_for_work_that_another_context_queues_after_the_use, TEST_ALONE)
{
    for_each_guest("backing=pinned", use_there);
}

TEST_WITH(a_cuda_12_2_driver_synchronises_the_other_context, TEST_SIM_ONLY | TEST_BARE)
{
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_DRIVER_VERSION, 12020), 0);
    for_each_guest("backing=pinned", use_there);
}

static void use_alive_there(struct trip *trip)
{
    CUstream user = test_stream();
    trip->block = ALLOC(trip->pool, BYTES, trip->stream);
    CHECK_OK(forebay_use_alive(trip->pool, trip->block, user));
    paint_late(user, trip->block, BYTES, new_seed());
    FREE(trip->pool, trip->block, trip->stream);
}

SIM_TEST(a_live_stream_of_another_context_needs_no_wide_fence)
{
    for_each_guest("backing=pinned,fence=never", use_alive_there);
}

SIM_TEST(a_pinned_block_comes_back_when_the_context_that_used_it_is_gone)
{
    CUcontext home = test_use_device(0);
    forebay_pool *pool = pool_limited(BYTES, "backing=pinned");
    CUcontext away = test_new_context(0);
    char *block = ALLOC(pool, BYTES, PER_THREAD);
    CHECK_OK(forebay_use(pool, block, LEGACY));
    CHECK_CUDA(driver.cuCtxDestroy(away));
    make_current(home);
    FREE(pool, block, FOREBAY_STREAM_ORIGIN);
    CHECK_OK(try_alloc(pool, BYTES, LEGACY));
    pool_end(pool);
}

SIM_TEST(a_pinned_pool_refuses_a_capture_in_another_context_and_does_not_break_it)
{
    forebay_pool *pool = pool_limited(BYTES, "backing=pinned");
    CUstream own = test_stream();
    test_use_device(1);
    CUstream streams[] = {test_stream(), PER_THREAD};
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        char *block = ALLOC(pool, BYTES, streams[i]);
        test_capture_begin(streams[i]);
        CHECK_STATUS(forebay_use(pool, block, streams[i]), FOREBAY_E_WRONG_CONTEXT);
        CHECK_STATUS(forebay_free(pool, block, streams[i]), FOREBAY_E_WRONG_CONTEXT);
        if (streams[i] == PER_THREAD) {
            FREE(pool, block, own);
            CHECK_STATUS(try_alloc(pool, BYTES, own), FOREBAY_E_FENCE_FORBIDDEN);
        }
        test_capture_end_and_drop(streams[i]);
        if (streams[i] != PER_THREAD)
            FREE(pool, block, streams[i]);
        CHECK_OK(try_alloc(pool, BYTES, own));
    }
    pool_end(pool);
}

static void stage_copies(int index, void *pool)
{
    test_use_device(index % 3);
    CUstream streams[] = {test_stream(), PER_THREAD, LEGACY};
    for (int i = 0; i < scaled(400); i++) {
        CUstream stream = streams[i % 3], user = streams[i / 3 % 3];
        char *block = ALLOC(pool, BYTES, stream);
        forebay_sim_host_access(block, BYTES, true);
        CHECK_OK(forebay_use(pool, block, user));
        CHECK_CUDA(forebay_sim_access(user, block, BYTES, false));
        CHECK_CUDA(forebay_sim_access(stream, block, BYTES, false));
        FREE(pool, block, i % 2 ? stream : FOREBAY_STREAM_ORIGIN);
    }
}

TEST_EACH(threads_on_three_devices_share_one_pinned_pool, TEST_SIM_ONLY, 2)
{
    test_use_device(2);
    test_use_device(0);
    forebay_pool *pool = pool_limited(2 * PAGE, test_variant ? "backing=pinned,debug=on" : "backing=pinned");
    test_on_threads(6, stage_copies, pool);
    check_clean();
    pool_end(pool);
}
