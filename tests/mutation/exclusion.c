/* Locks whose loss only a rare schedule would show. Each case stands inside the locked stretch, lets another
 * thread try, and checks that it got nowhere. */
#include "intruder.h"
#include "lane/private.h"
#include "pool/pool.h"

#define PTDS FOREBAY_STREAM_PER_THREAD

static forebay_pool *pool;
static CUstream stream;

/* ---- A clock ---- */

static struct clock lone_clock;
static PFN_cuEventRecord_v2000 real_record;

static CUresult record_with_intruder(CUevent event, CUstream on)
{
    check_intruder_is_kept_out();
    return real_record(event, on);
}

static void record_clock(void)
{
    CHECK_OK(clock_record(&lone_clock, CU_STREAM_LEGACY, NULL));
}

static void close_clock(void)
{
    CHECK_OK(clock_close(&lone_clock, PTDS));
}

static void issue_number(void)
{
    clock_issue(&lone_clock);
}

TEST_EACH(nobody_numbers_an_event_while_its_clock_records_another, TEST_SIM_ONLY, 3)
{
    static void (*const actions[])(void) = {record_clock, close_clock, issue_number};
    clock_init(&lone_clock);
    real_record = driver.cuEventRecord;
    driver.cuEventRecord = record_with_intruder;
    intruder_start(actions[test_variant]);
    record_clock();
    intruder_join();
}

/* ---- A pool ---- */

static void *allocate(void)
{
    void *ptr = NULL;
    CHECK_OK(forebay_alloc(pool, 256, stream, &ptr));
    return ptr;
}

static void only_allocate(void)
{
    allocate();
}

/* Gives the lane of a live block. */
static struct lane *start_pool(const char *options)
{
    stream = test_stream();
    CHECK_OK(forebay_pool_create(options, &pool));
    return owners_find(&pool->lanes->owners, (uintptr_t)allocate());
}

static PFN_cuUserObjectCreate_v11030 real_create;

static CUresult create_with_intruder(CUuserObject *object, void *argument, CUhostFn destroy, unsigned count,
                                     unsigned flags)
{
    check_intruder_is_kept_out();
    return real_create(object, argument, destroy, count, flags);
}

SIM_TEST(no_thread_uses_a_graphs_lane_before_it_is_tied_to_the_graph)
{
    start_pool("");
    real_create = driver.cuUserObjectCreate;
    driver.cuUserObjectCreate = create_with_intruder;
    intruder_start(only_allocate);
    CHECK_CUDA(driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    allocate();
    intruder_join();
}

static void check_waits_for(struct mutex *mutex, void (*action)(void))
{
    intruder_start(action);
    mutex_lock(mutex);
    check_intruder_is_kept_out();
    mutex_unlock(mutex);
    intruder_join();
}

static struct lane *disowned;

static void disown(void)
{
    lanes_disown(pool->lanes, disowned);
}

SIM_TEST(a_lane_leaves_the_table_under_the_tables_lock)
{
    disowned = start_pool("");
    check_waits_for(&pool->lanes->table_lock, disown);
}

static void be_refused(void)
{
    void *ptr = NULL;
    CHECK_STATUS(forebay_alloc(pool, 256, stream, &ptr), FOREBAY_E_OUT_OF_MEMORY);
}

SIM_TEST(the_end_of_one_countdown_to_refusal_does_not_cancel_the_next)
{
    start_pool("fail_nth=2");
    intruder_start(be_refused);
    mutex_lock(&pool->settings_lock); /* as forebay_pool_configure does */
    check_intruder_is_kept_out();
    while (atomic_load(&pool->calls_to_refusal))
        test_sleep_ms(1);
    atomic_store(&pool->calls_to_refusal, 1);
    mutex_unlock(&pool->settings_lock);
    intruder_join();
    be_refused();
}

static void change_headroom(void)
{
    CHECK_OK(forebay_pool_configure(pool, "headroom=0"));
}

static void clear_handler(void)
{
    CHECK_OK(forebay_pool_set_oom_handler(pool, NULL, NULL));
}

TEST_EACH(settings_change_under_their_lock, TEST_SIM_ONLY, 2)
{
    start_pool("");
    check_waits_for(&pool->settings_lock, test_variant ? change_headroom : clear_handler);
}

static void destroy(void)
{
    CHECK_OK(forebay_pool_destroy(pool));
}

SIM_TEST(a_destroy_makes_each_lane_due_under_its_lock)
{
    struct lane *lane = start_pool("");
    lane->credit_bytes = 0;
    intruder_start(destroy);
    lane_lock(lane);
    check_intruder_is_kept_out();
    CHECK(lane->credit_bytes == 0);
    lane_unlock(lane);
    intruder_join();
    CHECK(lane->credit_bytes < 0);
}

/* ---- The cache, which asks under its lock whether an idle stream is capturing ---- */

static PFN_cuStreamIsCapturing_v10000 real_ask;
static PFN_cuEventCreate_v2000 real_create_event;
static atomic_bool cache_is_locked;

static CUresult ask_with_intruder(CUstream asked, CUstreamCaptureStatus *status)
{
    cache_is_locked = true;
    check_intruder_is_kept_out();
    return real_ask(asked, status);
}

static CUresult create_once_locked(CUevent *event, unsigned flags)
{
    while (!cache_is_locked)
        test_sleep_ms(1);
    return real_create_event(event, flags);
}

static void begin_lease(void)
{
    forebay_event event = NULL;
    CHECK_OK(forebay_event_acquire(0, &event));
}

static void end_unknown_lease(void)
{
    CHECK_STATUS(forebay_event_release(test_event()), FOREBAY_E_INVALID);
}

TEST_EACH(leases_begin_and_end_under_the_caches_lock, TEST_SIM_ONLY, 2)
{
    CHECK_OK(forebay_stream_acquire(0, &stream));
    CHECK_OK(forebay_stream_release(stream));
    real_ask = driver.cuStreamIsCapturing;
    real_create_event = driver.cuEventCreate;
    driver.cuStreamIsCapturing = ask_with_intruder;
    driver.cuEventCreate = create_once_locked;
    intruder_start(test_variant ? begin_lease : end_unknown_lease);
    check_intruder_is_kept_out(); /* it gets as far as making its event */
    CHECK_OK(forebay_stream_acquire(0, &stream));
    intruder_join();
}
