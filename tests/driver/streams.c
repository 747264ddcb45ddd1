/* What CUDA does with streams, events and threads. These run on the simulator and on a GPU alike. */
#include "base/process.h"
#include "driver/kernels.h"
#include "helpers.h"

#include <pthread.h>

/* The event ends once the gate is opened, and no sooner. */
static void check_covers(CUevent event, struct test_gate *gate)
{
    CHECK(!test_event_finishes(event, A_WHILE_MS));
    test_gate_open(gate);
    CHECK(test_event_finishes(event, SOON_MS));
}

static CUevent record_context(void)
{
    CUcontext context = NULL;
    CUevent event = test_event();
    if (!driver.cuCtxRecordEvent)
        test_skip("needs CUDA 12.5");
    CHECK_CUDA(driver.cuCtxGetCurrent(&context));
    CHECK_CUDA(driver.cuCtxRecordEvent(context, event));
    return event;
}

TEST(a_new_stream_takes_a_destroyed_ones_handle_but_not_its_id_or_order)
{
    CUstream old = test_stream();
    unsigned long long old_id = id_of(old);
    struct test_gate *gate = test_gate_close(old);
    CHECK_CUDA(driver.cuStreamDestroy(old));
    CUstream fresh = test_stream();
    CHECK_EQ(fresh, old);
    CHECK_NE(id_of(fresh), old_id);
    /* CUDA promises no order here. A GPU may give the two one hardware queue; the simulator takes the worst
     * case. */
    if (test_simulated()) {
        test_spin(fresh, 1);
        CHECK(test_stream_finishes(fresh, SOON_MS));
    }
    test_gate_open(gate);
}

static void note_own_id(void *id)
{
    *(unsigned long long *)id = id_of(PTDS);
}

TEST(each_thread_has_a_stream_of_its_own_and_stream_zero_is_the_legacy_one)
{
    unsigned long long first = 0, second = 0;
    test_on_thread(note_own_id, &first);
    test_on_thread(note_own_id, &second);
    CHECK(first != second && first != id_of(PTDS) && first != id_of(LEGACY));
    CHECK_EQ(id_of(NULL), id_of(LEGACY));
}

TEST(an_event_that_was_never_recorded_is_complete)
{
    CHECK_CUDA(driver.cuEventQuery(test_event()));
}

TEST(a_wait_holds_the_record_that_it_saw_even_when_the_event_is_recorded_again)
{
    CUstream busy = test_stream(), idle = test_stream(), waiter = test_stream();
    struct test_gate *gate = test_gate_close(busy);
    CUevent event = test_record(busy);
    CHECK_CUDA(driver.cuStreamWaitEvent(waiter, event, 0));
    CHECK_CUDA(driver.cuEventRecord(event, idle));
    CHECK(test_event_finishes(event, SOON_MS));
    CHECK_CUDA(driver.cuEventDestroy(event));
    check_covers(test_record(waiter), gate);
}

TEST(an_event_outlives_its_stream)
{
    CUstream stream = test_stream();
    struct test_gate *gate = test_gate_close(stream);
    CUevent event = test_record(stream);
    CHECK_CUDA(driver.cuStreamDestroy(stream));
    check_covers(event, gate);
}

TEST(the_legacy_fence_covers_an_exited_thread)
{
    struct test_gate *gate = NULL;
    test_on_thread(close_own_gate, &gate);
    check_covers(test_record(LEGACY), gate);
}

TEST(the_legacy_fence_covers_a_parked_thread_and_holds_up_blocking_streams_only)
{
    struct test_worker *parked = test_worker_start();
    CUstream non_blocking = test_stream();
    struct test_gate *gate = NULL;
    test_spin(PTDS, 1);
    test_worker_call(parked, close_own_gate, &gate);
    CUevent fence = test_record(LEGACY);
    test_spin(PTDS, 1);
    test_spin(non_blocking, 1);
    CHECK(test_stream_finishes(non_blocking, SOON_MS));
    CHECK(!test_stream_finishes(PTDS, A_WHILE_MS));
    check_covers(fence, gate);
    test_worker_exit(parked);
}

static void wait_on_own_stream(void *event)
{
    CHECK_CUDA(driver.cuStreamWaitEvent(PTDS, event, 0));
}

/* Variants: the thread is parked or gone; the fence is the legacy one or the context's. */
TEST_EACH(a_wide_fence_covers_a_thread_whose_last_call_was_only_a_wait, 0, 4)
{
    CUstream busy = test_stream();
    struct test_worker *worker = test_worker_start();
    struct test_gate *gate = test_gate_close(busy);
    test_worker_call(worker, wait_on_own_stream, test_record(busy));
    if (test_variant & 1)
        test_worker_exit(worker);
    check_covers(test_variant & 2 ? record_context() : test_record(LEGACY), gate);
    if (!(test_variant & 1))
        test_worker_exit(worker);
}

TEST(the_legacy_fence_misses_a_non_blocking_stream)
{
    struct test_gate *gate = test_gate_close(test_stream());
    CHECK(test_event_finishes(test_record(LEGACY), SOON_MS));
    test_gate_open(gate);
}

TEST(an_event_on_a_blocking_stream_covers_earlier_work_of_the_legacy_stream)
{
    struct test_gate *gate = test_gate_close(LEGACY);
    check_covers(test_record(PTDS), gate);
}

TEST(synchronising_the_legacy_stream_waits_for_blocking_streams)
{
    test_hold(PTDS, 100);
    CUevent event = test_record(PTDS);
    CHECK_CUDA(driver.cuStreamSynchronize(LEGACY));
    CHECK_CUDA(driver.cuEventQuery(event));
}

/* Variants: a non-blocking stream, a destroyed one, a parked thread, an exited one. */
TEST_EACH(the_context_fence_covers_all_work_and_holds_up_none, 0, 4)
{
    struct test_worker *worker = test_worker_start();
    CUstream stream = test_stream();
    struct test_gate *gate = NULL;
    test_spin(PTDS, 1);
    if (test_variant < 2)
        gate = test_gate_close(stream);
    else
        test_worker_call(worker, close_own_gate, &gate);
    if (test_variant == 1)
        CHECK_CUDA(driver.cuStreamDestroy(stream));
    if (test_variant == 3)
        test_worker_exit(worker);
    CUevent fence = record_context();
    test_spin(PTDS, 1);
    CHECK(test_stream_finishes(PTDS, SOON_MS));
    check_covers(fence, gate);
    if (test_variant != 3)
        test_worker_exit(worker);
}

struct exiting {
    CUcontext context;
    CUevent event;
    struct test_gate *gate;
    unsigned long long id, late_id;
};

static void record_own_stream(void *argument)
{
    struct exiting *exiting = argument;
    CHECK_CUDA(driver.cuCtxSetCurrent(exiting->context));
    exiting->late_id = id_of(PTDS);
    CHECK_CUDA(driver.cuEventRecord(exiting->event, PTDS));
}

static void be_busy(struct exiting *exiting)
{
    exiting->id = id_of(PTDS);
    exiting->gate = test_gate_close(PTDS);
}

static void record_in_thread_local_destructor(void *argument)
{
    be_busy(argument);
    CHECK(process_at_thread_exit(record_own_stream, argument));
}

static void record_in_key_destructor(void *argument)
{
    pthread_key_t key = 0;
    be_busy(argument);
    CHECK_EQ(pthread_key_create(&key, record_own_stream), 0);
    CHECK_EQ(pthread_setspecific(key, argument), 0);
}

TEST(a_record_in_a_thread_local_destructor_covers_the_threads_stream)
{
    struct exiting exiting = {.context = test_use_device(0), .event = test_event()};
    test_on_thread(record_in_thread_local_destructor, &exiting);
    check_covers(exiting.event, exiting.gate);
    CHECK_EQ(exiting.late_id, exiting.id);
}

TEST(a_record_in_a_key_destructor_lands_on_a_stream_with_a_new_id_and_covers_nothing)
{
    struct exiting exiting = {.context = test_use_device(0), .event = test_event()};
    test_on_thread(record_in_key_destructor, &exiting);
    CHECK(test_event_finishes(exiting.event, SOON_MS));
    CHECK_NE(exiting.late_id, exiting.id);
    check_covers(test_record(LEGACY), exiting.gate);
}

static void count_call(void *count)
{
    ++*(atomic_int *)count;
}

TEST(a_host_function_runs_in_its_streams_order)
{
    static atomic_int calls;
    struct test_gate *gate = test_gate_close(PTDS);
    CHECK_CUDA(FIND_CALL(cuLaunchHostFunc, 10000)(PTDS, count_call, &calls));
    CHECK_RESULT(driver.cuStreamQuery(PTDS), CUDA_ERROR_NOT_READY);
    CHECK_EQ(calls, 0);
    test_gate_open(gate);
    CHECK_CUDA(driver.cuStreamSynchronize(PTDS));
    CHECK_EQ(calls, 1);
}

TEST(the_waiting_kernel_gives_up_at_its_limit_and_says_so)
{
    struct kernels kernels;
    struct kernels_flag *flags = pinned_memory(2 * sizeof *flags);
    CHECK_OK(kernels_load(&kernels));
    uint64_t start_ns = test_now_ns();
    flags[1].open = 1;
    CHECK_OK(kernels_empty(&kernels, PTDS));
    CHECK_OK(kernels_wait(&kernels, PTDS, &flags[0], 30000000));
    CHECK_OK(kernels_wait(&kernels, PTDS, &flags[1], 30000000));
    test_sync();
    CHECK_GE(test_now_ns() - start_ns, 25000000);
    CHECK(flags[0].timed_out && !flags[1].timed_out);
    kernels_unload(&kernels);
}
