/* The cache of streams and events. */
#include "base/host.h"
#include "base/process.h"
#include "services.h"

TEST(released_handles_are_reused_and_held_ones_are_not)
{
    forebay_stream first = NULL, second = NULL, again = NULL;
    forebay_event event = NULL, event_again = NULL;
    CHECK_OK(forebay_stream_acquire(0, &first));
    CHECK_OK(forebay_stream_acquire(FOREBAY_CURRENT_DEVICE, &second));
    CHECK_OK(forebay_event_acquire(0, &event));
    CHECK_NE(first, second);
    CHECK_CUDA(driver.cuEventRecord(event, first));
    CHECK_OK(forebay_stream_release(first));
    CHECK_OK(forebay_event_release(event));
    CHECK_OK(forebay_stream_acquire(0, &again));
    CHECK_OK(forebay_event_acquire(0, &event_again));
    CHECK(again == first && event_again == event);
}

TEST(a_cached_stream_does_not_wait_for_the_legacy_stream)
{
    forebay_stream stream = NULL;
    CHECK_OK(forebay_stream_acquire(0, &stream));
    struct test_gate *gate = test_gate_close(FOREBAY_STREAM_LEGACY);
    test_spin(stream, 1000);
    CHECK(test_stream_finishes(stream, 5000));
    test_gate_open(gate);
}

TEST(a_foreign_or_twice_released_handle_is_refused)
{
    forebay_stream stream = NULL;
    CHECK_OK(forebay_stream_acquire(0, &stream));
    CHECK_STATUS(forebay_event_release((forebay_event)stream), FOREBAY_E_INVALID);
    CHECK_OK(forebay_stream_release(stream));
    CHECK_STATUS(forebay_stream_release(stream), FOREBAY_E_INVALID);
    CHECK_STATUS(forebay_stream_release(test_stream()), FOREBAY_E_INVALID);
    CHECK_OK(forebay_stream_release(NULL));
    CHECK_STATUS(forebay_stream_acquire(0, NULL), FOREBAY_E_INVALID);
    CHECK_STATUS(forebay_stream_acquire(99, &stream), FOREBAY_E_NO_DEVICE);
}

TEST(each_context_has_its_own_handles)
{
    forebay_stream primary = NULL, own = NULL;
    CUcontext owner = NULL;
    CHECK_OK(forebay_stream_acquire(FOREBAY_CURRENT_DEVICE, &primary));
    CUcontext context = test_new_context(0);
    CHECK_OK(forebay_stream_release(primary));
    CHECK_OK(forebay_stream_acquire(FOREBAY_CURRENT_DEVICE, &own));
    CHECK_CUDA(driver.cuStreamGetCtx(own, &owner));
    CHECK(owner == context && current_context() == context);
}

TEST(a_stream_released_inside_a_capture_is_held_back_until_it_ends)
{
    forebay_stream capturing = NULL, next = NULL;
    CHECK_OK(forebay_stream_acquire(0, &capturing));
    test_capture_begin(capturing);
    test_spin(capturing, 1000);
    CHECK_OK(forebay_stream_release(capturing));
    CHECK_OK(forebay_stream_acquire(0, &next));
    CHECK_NE(next, capturing);
    test_capture_end_and_run(capturing);
    CHECK_OK(forebay_stream_acquire(0, &next));
    CHECK_EQ(next, capturing);
}

static void run_task(int device)
{
    forebay_stream stream = NULL;
    forebay_event event = NULL;
    CHECK_OK(forebay_stream_acquire(device, &stream));
    CHECK_OK(forebay_event_acquire(device, &event));
    CHECK_CUDA(driver.cuEventRecord(event, stream));
    CHECK_CUDA(driver.cuEventSynchronize(event));
    CHECK_OK(forebay_event_release(event));
    CHECK_OK(forebay_stream_release(stream));
}

TEST_WITH(a_reset_drops_what_it_killed, TEST_ALONE)
{
    forebay_stream old = NULL, new = NULL, other = NULL;
    run_task(0);
    uint64_t host_bytes = host_bytes_in_use();
    test_reset_device(0);
    run_task(0);
    CHECK_EQ(host_bytes_in_use(), host_bytes);

    CHECK_OK(forebay_stream_acquire(0, &old));
    test_reset_device(0);
    CHECK_OK(forebay_stream_acquire(0, &new)); /* may well equal old */
    CHECK_OK(forebay_stream_release(old));
    CHECK_OK(forebay_stream_acquire(0, &other));
    CHECK_NE(other, new);
    CHECK_CUDA(driver.cuStreamSynchronize(other));
    CHECK_OK(forebay_stream_release(new));
}

static void run_tasks(int index, void *unused)
{
    (void)index, (void)unused;
    for (int task = 0; task < 200; task++)
        run_task(0);
}

TEST(many_tasks_need_no_more_handles_than_threads)
{
    test_on_threads(8, run_tasks, NULL);
    if (test_simulated()) {
        CHECK_LE(forebay_sim_calls("cuStreamCreate"), 8);
        CHECK_LE(forebay_sim_calls("cuEventCreate"), 8);
    }
}

SIM_TEST(a_warm_cache_switches_no_device)
{
    forebay_stream stream = NULL;
    CUcontext owner = NULL;
    CUcontext second = test_use_device(1);
    run_task(1);
    CUcontext first = test_use_device(0);
    forebay_sim_clear_calls();
    run_task(0);
    CHECK_OK(forebay_stream_acquire(1, &stream));
    CHECK_CUDA(driver.cuStreamGetCtx(stream, &owner));
    CHECK_OK(forebay_stream_release(stream));
    CHECK(owner == second && current_context() == first);
    CHECK_EQ(context_switches(), 0);
}

SIM_TEST(surplus_handles_are_destroyed_on_their_own_device)
{
    forebay_stream streams[200];
    test_use_device(1);
    test_use_device(0);
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        CHECK_OK(forebay_stream_acquire(1, &streams[i]));
    forebay_sim_clear_calls();
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        CHECK_OK(forebay_stream_release(streams[i]));
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_LIVE_STREAMS), 128);
    CHECK_EQ(context_switches(), COUNT_OF(streams) - 128);
}

SIM_TEST(once_the_process_is_over_releases_are_quiet_and_the_rest_is_refused)
{
    forebay_stream stream = NULL, late = NULL;
    forebay_fence *fence = NULL, *late_fence = NULL;
    void *buffer = device_buffer(1);
    CHECK_OK(forebay_stream_acquire(0, &stream));
    CHECK_OK(forebay_fence_record(stream, &fence));
    forebay_sim_clear_calls();
    atomic_store(&process_over, true);
    CHECK_STATUS(forebay_stream_acquire(0, &late), FOREBAY_E_SHUTDOWN);
    CHECK_STATUS(forebay_fence_record(stream, &late_fence), FOREBAY_E_SHUTDOWN);
    CHECK_STATUS(forebay_fence_wait(fence, stream), FOREBAY_E_SHUTDOWN);
    CHECK_STATUS(forebay_fence_synchronize(fence), FOREBAY_E_SHUTDOWN);
    CHECK_STATUS(forebay_fill(buffer, 0, 1, stream), FOREBAY_E_SHUTDOWN);
    CHECK_OK(forebay_fence_destroy(fence));
    CHECK_OK(forebay_stream_release(stream));
    CHECK_EQ(forebay_sim_calls(NULL), 0);
}
