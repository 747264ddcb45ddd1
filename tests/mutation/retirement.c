/* A lane that holds nothing may be retired at any moment, even as its thread enters it. */
#include "base/host.h"
#include "inside.h"
#include "intruder.h"
#include "looks.h"

#include <pthread.h>

enum { TRIMS = 300 };

static forebay_pool *pool;
static atomic_bool trimmed;
static _Atomic uint64_t calls;

/* A refused free enters the thread's lane and leaves it with nothing. */
static void *keep_entering(void *context)
{
    CHECK_CUDA(driver.cuCtxSetCurrent(context));
    while (!atomic_load(&trimmed)) {
        CHECK_EQ(forebay_free(pool, &calls, FOREBAY_STREAM_PER_THREAD), FOREBAY_E_BAD_POINTER);
        atomic_fetch_add_explicit(&calls, 1, memory_order_relaxed); /* which must order nothing */
    }
    return NULL;
}

SIM_TEST(a_lane_can_be_retired_while_its_thread_keeps_calling)
{
    pthread_t thread;
    void *block = NULL;
    CHECK_OK(forebay_pool_create(NULL, &pool));
    CHECK_OK(forebay_alloc(pool, 256, FOREBAY_STREAM_LEGACY, &block)); /* so that each trim has work */
    CHECK_EQ(pthread_create(&thread, NULL, keep_entering, test_use_device(0)), 0);
    for (int trims = 0; trims < TRIMS; trims++) {
        uint64_t seen = atomic_load_explicit(&calls, memory_order_relaxed);
        while (atomic_load_explicit(&calls, memory_order_relaxed) < seen + 2)
            sched_yield();
        CHECK_OK(forebay_pool_trim(pool, 0));
    }
    atomic_store(&trimmed, true);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK_OK(forebay_pool_validate(pool));
}

/* A graph's callback stores done and then recorded. The case makes the first store itself, which is how
 * things stand while the callback's thread is paused between the two. */
SIM_TEST(a_lane_and_its_pool_outlast_a_graphs_callback_that_is_half_done)
{
    CUstream stream = test_stream();
    CUgraph graph = NULL;
    void *block = NULL;
    CHECK_OK(forebay_pool_create(NULL, &pool));
    CHECK_CUDA(driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK_OK(forebay_alloc(pool, 256, stream, &block));
    struct clock *clock = lane_clock(owners_find(&pool->lanes->owners, (uintptr_t)block));
    CHECK_OK(forebay_free(pool, block, stream));
    CHECK_CUDA(driver.cuStreamEndCapture(stream, &graph));
    atomic_store(&clock->done, atomic_load(&clock->next));

    CHECK_OK(forebay_pool_trim(pool, 0));
    lanes_retire(pool->lanes, &(struct stamp_memo){0});
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_MAPPED_BYTES), 0); /* so nothing else keeps the pool */
    CHECK(lanes_have_graphs(pool->lanes));
    uint64_t lanes_bytes = atomic_load(&pool->lanes->count) * sizeof(struct lane);
    uint64_t before_bytes = host_bytes_in_use();
    CHECK_OK(forebay_pool_destroy(pool));
    CHECK_GT(host_bytes_in_use(), before_bytes - lanes_bytes);

    CHECK_CUDA(driver.cuGraphDestroy(graph));
    registry_reap();
    CHECK_LE(host_bytes_in_use(), before_bytes - lanes_bytes);
}

static struct lane *empty_lane(CUstream stream)
{
    pool = pool_new("");
    return lane_of(pool, stream);
}

static bool retires(const struct lane *lane)
{
    lanes_retire(pool->lanes, &(struct stamp_memo){0});
    return lane->key == 0;
}

SIM_TEST(a_lane_does_not_retire_during_a_call)
{
    struct lane *lane = empty_lane(test_stream());
    lane_pin(lane);
    CHECK(!retires(lane));
    lane_unpin(lane);
    CHECK(retires(lane));
}

SIM_TEST(a_lane_does_not_retire_while_a_block_names_it)
{
    CUstream user = test_stream();
    struct lane *lane = empty_lane(user);
    CHECK_OK(forebay_use(pool, ALLOC(pool, 256, LEGACY), user));
    CHECK(!retires(lane));
}

SIM_TEST(a_lane_retires_once_its_last_event_has_finished)
{
    CUstream stream = test_stream();
    struct lane *lane = empty_lane(stream);
    struct test_gate *gate = test_gate_close(stream);
    clock_stamp(&lane->clock);
    record_on(pool, stream);
    CHECK(!retires(lane));
    test_gate_open(gate);
    test_sync();
    CHECK(retires(lane));
}

static struct clock *stamped_clock;

static void stamp_after_look(struct stamp stamp, bool answer)
{
    static int looks;
    if (stamp.clock == stamped_clock && answer && ++looks == 1)
        clock_stamp(stamped_clock);
}

SIM_TEST(a_lane_that_is_stamped_just_after_its_poll_does_not_retire)
{
    struct lane *lane = empty_lane(test_stream());
    stamped_clock = &lane->clock;
    test_after_look = stamp_after_look;
    CHECK(!retires(lane));
}

SIM_TEST(a_reused_lanes_first_stamp_has_not_passed)
{
    struct lane *lane = empty_lane(test_stream());
    CHECK(retires(lane));
    CHECK(lane_of(pool, test_stream()) == lane);
    CHECK(!stamp_is_recorded((struct stamp){&lane->clock, clock_stamp(&lane->clock)}));
}

static void destroy(void)
{
    CHECK_OK(forebay_pool_destroy(pool));
}

SIM_TEST(a_pool_is_not_torn_down_during_a_call)
{
    struct lane *lane = empty_lane(test_stream());
    lane_pin(lane);
    intruder_start(destroy);
    check_intruder_is_kept_out();
    lane_unpin(lane);
    intruder_join();
}
