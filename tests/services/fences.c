/* Fences handed between threads, streams, contexts and captures. */
#include "base/host.h"
#include "services.h"

struct parcel {
    void *buffer;
    forebay_fence *fence;
};

static void write_late(void *argument)
{
    struct parcel *parcel = argument;
    test_fill_late(PTDS, parcel->buffer, BUFFER_BYTES, 1);
    CHECK_OK(forebay_fence_record(PTDS, &parcel->fence));
}

static bool is_done(forebay_fence *fence)
{
    int done = -1;
    CHECK_OK(forebay_fence_query(fence, &done));
    return done;
}

TEST(a_fence_handed_over_orders_the_read_after_its_writer_has_exited)
{
    struct parcel parcel = {.buffer = device_buffer(BUFFER_BYTES)};
    test_on_thread(write_late, &parcel);
    CHECK_OK(forebay_fence_wait(parcel.fence, PTDS));
    CHECK_OK(forebay_fence_destroy(parcel.fence));
    CHECK_OK(forebay_fence_record(test_stream(), &parcel.fence)); /* reuses the event */
    test_expect(PTDS, parcel.buffer, BUFFER_BYTES, 1);
    CHECK_OK(forebay_fence_destroy(parcel.fence));
}

TEST(the_same_read_without_the_wait_is_seen_to_be_early)
{
    struct parcel parcel = {.buffer = device_buffer(BUFFER_BYTES)};
    CUstream writer = test_stream();
    struct test_gate *gate = test_gate_close(writer);
    test_fill(writer, parcel.buffer, BUFFER_BYTES, 1);
    test_expect(PTDS, parcel.buffer, BUFFER_BYTES, 1);
    CHECK_CUDA(driver.cuStreamSynchronize(PTDS));
    test_gate_open(gate);
    CHECK_GT(test_wrong_words(), 0);
    if (test_simulated())
        forebay_sim_clear_reports();
}

TEST(a_fence_outlives_its_stream_and_ends_with_its_work)
{
    forebay_fence *fence = NULL;
    CUstream stream = test_stream();
    struct test_gate *gate = test_gate_close(stream);
    CHECK_OK(forebay_fence_record(stream, &fence));
    CHECK_CUDA(driver.cuStreamDestroy(stream));
    CHECK_OK(forebay_fence_wait(fence, PTDS));
    CHECK(!is_done(fence) && !test_stream_finishes(PTDS, 20));
    test_gate_open(gate);
    CHECK_OK(forebay_fence_synchronize(fence));
    CHECK(is_done(fence));
    CHECK_CUDA(driver.cuEventQuery(forebay_fence_event(fence)));
    CHECK_OK(forebay_fence_destroy(fence));
}

TEST(waiting_for_a_fence_does_not_wait_for_later_work)
{
    forebay_fence *fence = NULL;
    CUstream stream = test_stream();
    test_spin(stream, 1000000);
    CHECK_OK(forebay_fence_record(stream, &fence));
    struct test_gate *gate = test_gate_close(stream);
    CHECK_OK(forebay_fence_synchronize(fence));
    test_gate_open(gate);
    CHECK_OK(forebay_fence_destroy(fence));
}

TEST(a_fence_crosses_contexts_and_leaves_the_current_one_alone)
{
    forebay_fence *fence = NULL;
    CUstream stream = test_stream();
    CUcontext first = current_context();
    CUcontext second = test_new_context(0);
    CHECK_CUDA(driver.cuCtxSetCurrent(first));
    struct test_gate *gate = test_gate_close(stream);
    CHECK_CUDA(driver.cuCtxSetCurrent(second));
    CHECK_OK(forebay_fence_record(stream, &fence));
    CHECK_OK(forebay_fence_wait(fence, PTDS));
    CHECK(!is_done(fence) && !test_stream_finishes(PTDS, 20));
    test_gate_open(gate);
    CHECK_OK(forebay_fence_synchronize(fence));
    CHECK_OK(forebay_fence_destroy(fence));
    CHECK_EQ(current_context(), second);
}

TEST_EACH(a_thread_without_a_context_is_given_the_streams, 0, 2)
{
    forebay_fence *fence = NULL;
    CUcontext context = test_variant ? test_new_context(0) : current_context();
    CUstream stream = test_variant ? test_stream() : PTDS;
    while (current_context())
        CHECK_CUDA(driver.cuCtxSetCurrent(NULL));
    CHECK_OK(forebay_fence_record(stream, &fence));
    CHECK_EQ(current_context(), context);
    CHECK_OK(forebay_fence_destroy(fence));
}

TEST_WITH(a_fence_from_before_a_reset_says_so, TEST_ALONE)
{
    forebay_fence *fence = NULL;
    int done = 1;
    CHECK_OK(forebay_fence_record(PTDS, &fence));
    test_reset_device(0);
    CHECK_STATUS(forebay_fence_wait(fence, PTDS), FOREBAY_E_CONTEXT_LOST);
    CHECK_STATUS(forebay_fence_query(fence, &done), FOREBAY_E_CONTEXT_LOST);
    CHECK_STATUS(forebay_fence_synchronize(fence), FOREBAY_E_CONTEXT_LOST);
    CHECK(!done);
    CHECK_OK(forebay_fence_destroy(fence));
    CHECK_OK(forebay_fence_record(PTDS, &fence));
    CHECK_OK(forebay_fence_synchronize(fence));
    CHECK_OK(forebay_fence_destroy(fence));
}

static void hand_over(CUstream from, CUstream to)
{
    forebay_fence *fence = NULL;
    CHECK_OK(forebay_fence_record(from, &fence));
    CHECK_OK(forebay_fence_wait(fence, to));
    CHECK_OK(forebay_fence_destroy(fence));
}

TEST_EACH(fences_fork_and_join_inside_a_capture, 0, 2)
{
    void *buffer = device_buffer(BUFFER_BYTES);
    CUstream origin = test_variant ? PTDS : test_stream();
    CUstream branch = test_stream();
    test_capture_begin(origin);
    hand_over(origin, branch);
    test_fill_late(branch, buffer, BUFFER_BYTES, 2);
    hand_over(branch, origin);
    test_expect(origin, buffer, BUFFER_BYTES, 2);
    test_capture_end_and_run(origin);
}

TEST(what_a_capture_forbids_is_refused_and_the_capture_survives)
{
    forebay_fence *finished = NULL, *unfinished = NULL, *captured = NULL, *never = NULL;
    int done = 0;
    CUstream outside = test_stream();
    CUstream other = test_stream();
    CHECK_OK(forebay_fence_record(outside, &finished));
    CHECK_OK(forebay_fence_synchronize(finished));
    struct test_gate *gate = test_gate_close(outside);
    CHECK_OK(forebay_fence_record(outside, &unfinished));

    test_capture_begin(PTDS);
    test_capture_begin(other);
    test_spin(PTDS, 1000);
    test_spin(other, 1000);
    CHECK_OK(forebay_fence_record(PTDS, &captured));
    CHECK_OK(forebay_fence_wait(finished, PTDS));
    CHECK_STATUS(forebay_fence_wait(unfinished, PTDS), FOREBAY_E_UNSUPPORTED);
    CHECK_STATUS(forebay_fence_wait(captured, other), FOREBAY_E_UNSUPPORTED);
    CHECK_STATUS(forebay_fence_query(captured, &done), FOREBAY_E_UNSUPPORTED);
    CHECK_STATUS(forebay_fence_synchronize(captured), FOREBAY_E_UNSUPPORTED);
    CHECK_STATUS(forebay_fence_record(FOREBAY_STREAM_LEGACY, &never), FOREBAY_E_UNSUPPORTED);
    test_gate_open(gate);
    CHECK_OK(forebay_fence_synchronize(unfinished));
    test_capture_end_and_drop(other);
    test_capture_end_and_run(PTDS);

    forebay_fence_destroy(finished);
    forebay_fence_destroy(unfinished);
    forebay_fence_destroy(captured);
}

TEST(bad_arguments_to_fences_are_errors)
{
    forebay_fence *fence = NULL;
    int done = 0;
    CHECK_STATUS(forebay_fence_record(PTDS, NULL), FOREBAY_E_INVALID);
    CHECK_STATUS(forebay_fence_record(FOREBAY_STREAM_ORIGIN, &fence), FOREBAY_E_INVALID);
    CHECK_STATUS(forebay_fence_record(FOREBAY_STREAM_ALL, &fence), FOREBAY_E_INVALID);
    CHECK_STATUS(forebay_fence_wait(NULL, PTDS), FOREBAY_E_INVALID);
    CHECK_STATUS(forebay_fence_query(NULL, &done), FOREBAY_E_INVALID);
    CHECK_STATUS(forebay_fence_synchronize(NULL), FOREBAY_E_INVALID);
    CHECK_OK(forebay_fence_destroy(NULL));
    CHECK(!forebay_fence_event(NULL));
}

/* An event that was never recorded reads as complete, so a failed record must not yield a fence. */
SIM_TEST(a_failure_while_recording_gives_no_fence)
{
    forebay_fence *fence = NULL;
    for (uint64_t nth = 1; !fence; nth++) {
        host_fail_nth(nth);
        forebay_status status = forebay_fence_record(PTDS, &fence);
        CHECK_EQ(status, host_fail_nth(0) ? FOREBAY_OK : FOREBAY_E_HOST_MEMORY);
    }
    CHECK_OK(forebay_fence_destroy(fence));
    forebay_sim_fail("cuEventRecord", 1, CUDA_ERROR_LAUNCH_FAILED, FOREBAY_SIM_ONCE);
    CHECK_STATUS(forebay_fence_record(PTDS, &fence), FOREBAY_E_CUDA);
    CHECK(!fence && forebay_last_cuda_error() == CUDA_ERROR_LAUNCH_FAILED);
}
