/* The wait hook comes before anything that can take long, and never in a usual call. */
#include "rig.h"

#include <stdio.h>

static uint64_t handler_calls, hook_calls, slow_at_first_hook;

/* The driver calls that map, release or wait, and the calls of the handler. */
static uint64_t slow_things(void)
{
    static const char *const names[] = {
        "cuMemCreate",    "cuMemMap",      "cuMemUnmap",         "cuMemAlloc",          "cuMemFree",
        "cuMemHostAlloc", "cuMemFreeHost", "cuEventSynchronize", "cuStreamSynchronize", "cuCtxSynchronize"};
    uint64_t count = handler_calls;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        count += forebay_sim_calls(names[i]);
    return count;
}

static void hook(void)
{
    if (!hook_calls++ && test_simulated())
        slow_at_first_hook = slow_things();
}

static uint64_t slow_before, slow_calls;

static void begin_watch(void)
{
    hook_calls = 0;
    slow_before = slow_things();
}

static forebay_status end_watch(const char *call, forebay_status status)
{
    bool slow = slow_things() != slow_before;
    if (slow && (!hook_calls || slow_at_first_hook != slow_before))
        FAIL("%s did something slow before it called the hook", call);
    slow_calls += slow;
    return status;
}

#define WATCHED(call) (begin_watch(), end_watch(#call, (call)))

static forebay_oom_answer give_up(forebay_pool *pool, size_t bytes, unsigned attempt, void *user)
{
    (void)pool;
    (void)bytes;
    (void)attempt;
    (void)user;
    handler_calls++;
    return FOREBAY_OOM_FAIL;
}

static void make_random_calls(const char *options)
{
    void *blocks[16] = {0};
    CUstream streams[] = {PER_THREAD,        LEGACY, test_stream(), test_stream(), FOREBAY_STREAM_ORIGIN,
                          FOREBAY_STREAM_ALL};
    forebay_pool *pool = pool_new(options);
    uint64_t random = 1;
    fprintf(stderr, "%s\n", options);
    CHECK_OK(forebay_pool_set_oom_handler(pool, give_up, NULL));
    slow_calls = 0;
    for (int step = 0; step < scaled(1600); step++) {
        void **block = &blocks[random_below(&random, COUNT_OF(blocks))];
        size_t bytes = random_size(&random, 4 * KIB, 64 * MIB);
        CUstream stream = streams[random_below(&random, 4)];
        CHECK_OK(WATCHED(forebay_use(pool, *block, stream)));
        CHECK_OK(WATCHED(forebay_free(pool, *block, streams[random_below(&random, COUNT_OF(streams))])));
        forebay_status status = step % 5 ? WATCHED(forebay_alloc(pool, bytes, stream, block))
                                         : WATCHED(forebay_alloc_ready(pool, bytes, 0, block));
        CHECK(status == FOREBAY_OK || status == FOREBAY_E_OUT_OF_MEMORY);
        test_spin(stream, 1000);
    }
    CHECK_GT(slow_calls, 0);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        FREE(pool, blocks[i], PER_THREAD);
    void *last = ALLOC(pool, 256, PER_THREAD);
    CHECK_OK(forebay_pool_destroy(pool));
    CHECK_OK(WATCHED(forebay_free(pool, last, PER_THREAD)));
    CHECK_GT(hook_calls, 0);
}

/* The second variant is a driver whose context fence waits on the host. */
static void start_driver(void)
{
    if (test_variant)
        CHECK_EQ(forebay_sim_set(FOREBAY_SIM_DRIVER_VERSION, 12020), 0);
    test_use_device(0);
    forebay_set_wait_hook(hook);
}

TEST_EACH(the_wait_hook_comes_before_every_wait, TEST_SIM_ONLY | TEST_BARE, 2)
{
    static const char *const options[] = {"",
                                          "limit=96MiB",
                                          "limit=96MiB,backing=plain",
                                          "limit=96MiB,backing=pinned",
                                          "release_threshold=0",
                                          "release_threshold=0,backing=plain",
                                          "debug=on",
                                          "fail_nth=50"};
    start_driver();
    for (size_t i = 0; i < COUNT_OF(options); i++)
        make_random_calls(options[i]);
}

/* These streams strand little memory, so it is their number that brings the fence. */
TEST_EACH(the_wait_hook_comes_before_the_fence_for_destroyed_streams, TEST_SIM_ONLY | TEST_BARE, 2)
{
    start_driver();
    forebay_pool *pool = pool_new("");
    for (int task = 0; task < 4000; task++) {
        CUstream own = test_stream();
        void *block = NULL;
        CHECK_OK(WATCHED(forebay_alloc(pool, 256, PER_THREAD, &block)));
        CHECK_OK(WATCHED(forebay_use(pool, block, own)));
        stream_destroy(own);
        CHECK_OK(WATCHED(forebay_free(pool, block, PER_THREAD)));
    }
    CHECK_GT(stats_of(pool).context_fences, 0);
    pool_end(pool);
}

BACKINGS_TEST(the_usual_calls_do_not_reach_the_wait_hook, TEST_ALONE)
{
    static const size_t sizes[] = {256, 64 * KIB, 3 * MIB, 64 * MIB};
    CUstream streams[] = {PER_THREAD, LEGACY, test_stream()};
    for (size_t s = 0; s < COUNT_OF(streams); s++) {
        forebay_pool *pool = pool_new("");
        forebay_set_wait_hook(hook);
        hook_calls = 0;
        for (int lap = 0; lap < 2; lap++) {
            CHECK_EQ(hook_calls > 0, lap); /* the first lap grows the pool */
            hook_calls = 0;
            for (size_t i = 0; i < 400; i++) {
                char *block = ALLOC(pool, sizes[i % COUNT_OF(sizes)], streams[s]);
                CHECK_OK(forebay_use(pool, block, streams[s]));
                FREE(pool, block, i % 3 ? streams[s] : FOREBAY_STREAM_ORIGIN);
            }
        }
        CHECK_EQ(hook_calls, 0);
        forebay_set_wait_hook(NULL);
        CHECK_OK(try_alloc(pool, 512 * MIB, streams[s]));
        CHECK_EQ(hook_calls, 0);
        pool_end(pool);
    }
}
