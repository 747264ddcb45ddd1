/* Locks whose loss only a rare schedule would show. Each case stands inside the locked stretch, lets another
 * thread try, and checks that it got nowhere. */
#include "backing/private.h"
#include "base/host.h"
#include "commons/ranges.h"
#include "intruder.h"
#include "lane/private.h"
#include "pool/pool.h"
#include "reclaim/private.h"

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

static void note_room(void)
{
    waiters_note_room(pool->reclaim);
}

SIM_TEST(new_room_gives_a_waiter_its_turn_under_the_waiters_lock)
{
    start_pool("wait=1s");
    check_waits_for(&pool->reclaim->waiters_lock, note_room);
}

SIM_TEST(a_refusal_waits_for_a_dump_that_is_being_written)
{
    start_pool("fail_nth=2,oom_dump=/dev/null");
    check_waits_for(&pool->dump_lock, be_refused);
}

static void finish_clocks(void)
{
    lanes_finish_clocks(pool->lanes);
}

SIM_TEST(a_lost_pools_clocks_are_finished_under_the_walks_lock)
{
    start_pool("");
    check_waits_for(&pool->lanes->walk_lock, finish_clocks);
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

static PFN_cuDeviceTotalMem_v3020 real_total;

static CUresult total_with_intruder(size_t *bytes, CUdevice device)
{
    check_intruder_is_kept_out();
    CHECK(!pool_has_flag(pool, SLOW_CLOSING));
    return real_total(bytes, device);
}

/* A default pool is made under that lock. */
SIM_TEST(a_pool_is_marked_as_closing_under_the_registrys_lock)
{
    forebay_pool *made = NULL;
    start_pool("");
    real_total = driver.cuDeviceTotalMem;
    driver.cuDeviceTotalMem = total_with_intruder;
    intruder_start(destroy);
    CHECK_OK(forebay_default_pool(0, &made));
    intruder_join();
}

/* ---- The commons and the backing ---- */

static uint64_t live_address;

static void find_first_block(void)
{
    CHECK_EQ(commons_first_block(pool->commons, live_address)->address, live_address - 256);
}

static void find_region(void)
{
    CHECK(commons_has_address(pool->commons, live_address, true));
}

static void change_limit(void)
{
    uint64_t keep_bytes = 0;
    CHECK(commons_change_limit(pool->commons, (struct limit_change){.limit_bytes = GIB}, &keep_bytes));
}

TEST_EACH(addresses_are_looked_up_and_the_limit_changes_under_the_commons_lock, TEST_SIM_ONLY, 3)
{
    static void (*const actions[])(void) = {find_region, find_first_block, change_limit};
    start_pool("");
    live_address = (uintptr_t)allocate();
    intruder_start(actions[test_variant]);
    commons_lock(pool->commons);
    check_intruder_is_kept_out();
    commons_unlock(pool->commons);
    intruder_join();
}

static PFN_cuMemAlloc_v3020 real_make_chunk;
static PFN_cuMemFree_v3020 real_free_chunk;
static atomic_bool has_made_chunk, is_freeing_chunk, may_free_chunk;

static CUresult make_chunk_and_tell(CUdeviceptr *address, size_t bytes)
{
    has_made_chunk = true;
    return real_make_chunk(address, bytes);
}

static CUresult make_chunk_and_run_out(CUdeviceptr *address, size_t bytes)
{
    host_fail_nth(1);
    return real_make_chunk(address, bytes);
}

static CUresult free_chunk_when_told(CUdeviceptr address)
{
    is_freeing_chunk = true;
    while (!may_free_chunk)
        test_sleep_ms(1);
    return real_free_chunk(address);
}

static void fail_to_supply(void)
{
    struct supply supply = {.grow_to_bytes = UINT64_MAX, .device_bytes = UINT64_MAX};
    struct want want = {.bytes = LARGE_BYTES, .alignment = QUANTUM_BYTES};
    struct grant grant;
    CHECK_STATUS(commons_supply(pool->commons, &want, &(struct filter){0}, &supply, &grant),
                 FOREBAY_E_HOST_MEMORY);
}

SIM_TEST(a_supply_that_gives_its_new_chunk_back_ends_under_the_commons_lock)
{
    start_pool("backing=plain");
    real_make_chunk = driver.cuMemAlloc;
    real_free_chunk = driver.cuMemFree;
    driver.cuMemAlloc = make_chunk_and_run_out;
    driver.cuMemFree = free_chunk_when_told;
    intruder_start(fail_to_supply);
    while (!is_freeing_chunk)
        check_intruder_is_kept_out();
    commons_lock(pool->commons);
    may_free_chunk = true;
    check_intruder_is_kept_out();
    commons_unlock(pool->commons);
    intruder_join();
}

static void move_no_pages(void)
{
    uint64_t bytes = 0;
    CHECK_OK(pages_move(pool->backing, (struct page_place){0}, NULL, 0, &bytes));
}

static void add_chunk(void)
{
    struct region *region = NULL;
    CHECK_OK(backing_add_chunk(pool->backing, MIB, &region));
}

TEST_EACH(pages_move_and_peers_are_let_into_chunks_only_in_a_turn, TEST_SIM_ONLY, 2)
{
    start_pool("");
    real_make_chunk = driver.cuMemAlloc;
    driver.cuMemAlloc = make_chunk_and_tell;
    intruder_start(test_variant ? move_no_pages : add_chunk);
    take_turn(pool->backing);
    check_intruder_is_kept_out();
    CHECK(!has_made_chunk);
    end_turn(pool->backing);
    intruder_join();
}

static void drop_lost_chunks(void)
{
    backing_drop_lost_chunks(pool->backing);
}

SIM_TEST(the_chunks_of_a_lost_context_are_walked_only_in_a_turn)
{
    start_pool("backing=pinned");
    intruder_start(drop_lost_chunks);
    take_turn(pool->backing);
    check_intruder_is_kept_out();
    end_turn(pool->backing);
    intruder_join();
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
