/* A free may record on a stream that its caller did not name, if that is known to be alive. The stream's own
 * thread may begin a capture at any moment of that. */
#include "rig.h"

static forebay_pool *pool;
static CUstream user;
static bool armed;
static PFN_cuStreamIsCapturing_v10000 real_ask;
static PFN_cuEventRecord_v2000 real_record;

static void begin_capture_once(CUstream stream)
{
    if (armed && stream == user) {
        armed = false;
        CHECK_CUDA(driver.cuStreamBeginCapture(user, CU_STREAM_CAPTURE_MODE_RELAXED));
    }
}

static CUresult ask_and_then_capture(CUstream stream, CUstreamCaptureStatus *status)
{
    CUresult result = real_ask(stream, status);
    begin_capture_once(stream);
    return result;
}

static CUresult capture_and_then_record(CUevent event, CUstream stream)
{
    begin_capture_once(stream);
    return real_record(event, stream);
}

static CUresult refuse_to_record_for_user(CUevent event, CUstream stream)
{
    CHECK(stream != user);
    return real_record(event, stream);
}

static void free_a_block_that_it_uses(void)
{
    CUstream owner = test_stream();
    pool = pool_limited(PAGE, "");
    user = test_stream();
    char *block = ALLOC(pool, PAGE, owner);
    CHECK_OK(forebay_use_alive(pool, block, user));
    paint_late(user, block, PAGE, 1);
    armed = true;
    FREE(pool, block, owner);
    begin_capture_once(user); /* if the free has left the stream alone */
    test_capture_end_and_drop(user);
}

static void check_next_owner(void)
{
    CUstream stream = test_stream();
    char *block = ALLOC(pool, PAGE, stream);
    paint(stream, block, PAGE, 2);
    check_intact(block, PAGE, 2);
}

SIM_TEST(a_hold_keeps_a_capture_safe_from_a_record_for_another_threads_free)
{
    real_ask = driver.cuStreamIsCapturing;
    driver.cuStreamIsCapturing = ask_and_then_capture;
    forebay_wide_fences_hold();
    free_a_block_that_it_uses();
    forebay_wide_fences_release();
    check_next_owner();
}

SIM_TEST(an_event_that_lands_in_a_capture_does_not_count_as_recorded)
{
    real_record = driver.cuEventRecord;
    driver.cuEventRecord = capture_and_then_record;
    free_a_block_that_it_uses();
    check_next_owner();
}

/* The stream is another device's, and begins its capture before the free or at the record. */
TEST_EACH(a_pinned_pool_neither_records_in_a_capture_of_another_context_nor_counts_on_that, TEST_SIM_ONLY, 2)
{
    CUstream owner = test_stream();
    pool = pool_limited(PAGE, "backing=pinned");
    char *block = ALLOC(pool, PAGE, owner);
    test_use_device(1);
    user = test_stream();
    CHECK_OK(forebay_use_alive(pool, block, user));
    CHECK_CUDA(forebay_sim_access(user, block, PAGE, true));
    real_record = driver.cuEventRecord;
    driver.cuEventRecord = test_variant ? capture_and_then_record : refuse_to_record_for_user;
    armed = true;
    if (!test_variant)
        begin_capture_once(user);
    test_use_device(0);
    FREE(pool, block, owner);
    CHECK(!armed);
    test_use_device(1);
    test_capture_end_and_drop(user);
    test_use_device(0);
    forebay_sim_host_access(ALLOC(pool, PAGE, owner), PAGE, true);
}
