/* The simulator's settings, faults, gates and gauges. */
#include "helpers.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

SIM_TEST(a_query_lags_by_the_setting_unless_nothing_is_unfinished)
{
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_LAG, 3), 0);
    CHECK_CUDA(driver.cuEventQuery(test_record(PTDS)));
    test_spin(PTDS, 1);
    CUevent event = test_record(PTDS), twin = test_record(PTDS);
    for (int i = 0; i < 3; i++)
        CHECK_RESULT(driver.cuEventQuery(event), CUDA_ERROR_NOT_READY);
    CHECK_CUDA(driver.cuEventQuery(event));
    CHECK_CUDA(driver.cuEventQuery(twin));
}

static void wait_or_open(int index, void *gate)
{
    static atomic_bool opening;
    if (index) {
        test_sleep_ms(20);
        opening = true;
        CHECK(forebay_sim_gate_open(gate));
    } else {
        test_sync();
        CHECK(opening);
    }
}

SIM_TEST(a_gate_blocks_the_host_until_another_thread_opens_it_or_its_time_is_up)
{
    CUstream stream = test_stream();
    test_on_threads(2, wait_or_open, forebay_sim_gate_close(stream, 10000));
    forebay_sim_gate *gate = forebay_sim_gate_close(stream, 10);
    uint64_t waits = forebay_sim_read(FOREBAY_SIM_HOST_WAITS);
    test_sync();
    test_sync();
    CHECK(!forebay_sim_gate_open(gate));
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_HOST_WAITS), waits + 1);
}

SIM_TEST(a_stream_is_tied_while_it_waits_for_unfinished_work)
{
    CUstream busy = test_stream(), middle = test_stream();
    uint64_t own_id = forebay_sim_stream_id(PTDS), busy_id = forebay_sim_stream_id(busy);
    follow(PTDS, busy);
    test_spin(busy, 1);
    follow(middle, busy);
    CHECK(!forebay_sim_tied(own_id, busy_id));
    follow(PTDS, middle);
    CHECK(forebay_sim_tied(own_id, busy_id) && !forebay_sim_tied(busy_id, own_id));
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_TIES), 2);
    CHECK_CUDA(driver.cuStreamSynchronize(busy));
    CHECK(!forebay_sim_tied(own_id, busy_id));
}

SIM_TEST(the_nth_call_of_a_name_fails_once_and_does_nothing)
{
    CUevent event = test_event();
    test_spin(PTDS, 1);
    forebay_sim_clear_calls();
    forebay_sim_fail("cuEventRecord", 2, CUDA_ERROR_UNKNOWN, FOREBAY_SIM_ONCE);
    test_record(PTDS);
    CHECK(!forebay_sim_failed_call());
    CHECK_RESULT(driver.cuEventRecord(event, PTDS), CUDA_ERROR_UNKNOWN);
    CHECK_CONTAINS(forebay_sim_failed_call(), "cuEventRecord");
    CHECK_CUDA(driver.cuEventQuery(event));
    CHECK_CUDA(driver.cuEventRecord(event, PTDS));
    CHECK_EQ(forebay_sim_calls("cuEventRecord"), 3);
    CHECK_EQ(forebay_sim_calls(NULL), 5);
}

SIM_TEST(a_lasting_fault_keeps_to_its_name_and_a_sticky_one_ends_with_a_reset)
{
    unsigned long long id = 0;
    forebay_sim_fail("cuStreamQuery", 1, CUDA_ERROR_UNKNOWN, FOREBAY_SIM_FROM_THEN_ON);
    CHECK_RESULT(driver.cuStreamQuery(PTDS), CUDA_ERROR_UNKNOWN);
    CHECK_CUDA(driver.cuCtxSynchronize());
    CHECK_RESULT(driver.cuStreamQuery(PTDS), CUDA_ERROR_UNKNOWN);
    forebay_sim_fail("cuStreamQuery", 1, CUDA_ERROR_ILLEGAL_ADDRESS, FOREBAY_SIM_STICKY);
    CHECK_RESULT(driver.cuStreamQuery(PTDS), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_RESULT(driver.cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_CUDA(driver.cuCtxGetId(NULL, &id));
    test_reset_device(0);
    CHECK_CUDA(driver.cuStreamQuery(PTDS));
}

SIM_TEST(a_page_is_counted_until_its_handle_and_its_mappings_are_gone)
{
    char *base = reserve_addresses(GIB);
    CUmemGenericAllocationHandle page = new_page(PAGE_BYTES);
    map_page(base, PAGE_BYTES, page);
    map_page(base + PAGE_BYTES, PAGE_BYTES, page);
    CHECK_CUDA(driver.cuMemRelease(page));
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES), PAGE_BYTES);
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_MAPPED_BYTES), 2 * PAGE_BYTES);
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_RESERVED_BYTES), GIB);
    CHECK_CUDA(driver.cuMemUnmap((CUdeviceptr)base, 2 * PAGE_BYTES));
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES), 0);
}

SIM_TEST(a_reset_takes_streams_events_and_allocations)
{
    static const forebay_sim_gauge gauges[] = {FOREBAY_SIM_LIVE_EVENTS, FOREBAY_SIM_LIVE_STREAMS,
                                               FOREBAY_SIM_DEVICE_BYTES, FOREBAY_SIM_PINNED_BYTES};
    test_record(test_stream());
    test_fill(PTDS, device_memory(MIB), MIB, 1);
    for (size_t i = 0; i < COUNT_OF(gauges); i++)
        CHECK_GT(forebay_sim_read(gauges[i]), 0);
    CHECK_CUDA(driver.cuDevicePrimaryCtxReset(0));
    for (size_t i = 0; i < COUNT_OF(gauges); i++)
        CHECK_EQ(forebay_sim_read(gauges[i]), 0);
}

TEST_WITH(the_environment_sets_the_devices_and_the_driver, TEST_SIM_ONLY | TEST_BARE)
{
    size_t free_bytes = 0, total_bytes = 0;
    int count = 0, has_vmm = 1;
    CUdeviceptr ptr = 0;
    setenv("FOREBAY_SIM_DEVICES", "3", 1);
    setenv("FOREBAY_SIM_MEMORY_MIB", " 64 ", 1);
    setenv("FOREBAY_SIM_TAKEN_MIB", "16", 1);
    setenv("FOREBAY_SIM_DRIVER_VERSION", "12020", 1);
    setenv("FOREBAY_SIM_VMM", "0", 1);
    test_use_device(0);
    CHECK_CUDA(driver.cuDeviceGetCount(&count));
    CHECK_CUDA(driver.cuMemGetInfo(&free_bytes, &total_bytes));
    CHECK_CUDA(
        driver.cuDeviceGetAttribute(&has_vmm, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 0));
    CHECK(count == 3 && free_bytes == 48 * MIB && total_bytes == 64 * MIB && !has_vmm);
    CHECK(driver.version == 12020 && !driver.cuCtxRecordEvent);
    CHECK_RESULT(driver.cuMemAlloc(&ptr, 50 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_TAKEN_MIB, 0), 0);
    CHECK_CUDA(driver.cuMemAlloc(&ptr, 50 * MIB));
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_DEVICES, 9), -1);
}

static int exit_status_of(void (*run)(void))
{
    int status = 0;
    pid_t child = fork();
    if (!child) {
        run();
        exit(EXIT_SUCCESS);
    }
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void start_with_bad_setting(void)
{
    setenv("FOREBAY_SIM_MEMORY_MIB", "8GiB", 1);
    test_use_device(0);
}

TEST_WITH(a_setting_that_is_no_number_stops_the_process, TEST_SIM_ONLY | TEST_BARE)
{
    CHECK_EQ(exit_status_of(start_with_bad_setting), 2);
}

static void call_too_late(void)
{
    CHECK_RESULT(driver.cuCtxSynchronize(), CUDA_ERROR_DEINITIALIZED);
}

static void call_after_main(void)
{
    setenv("FOREBAY_SIM_STRICT", "1", 1);
    CHECK_EQ(atexit(call_too_late), 0);
    test_use_device(0);
}

TEST_WITH(a_call_after_main_fails_a_strict_process, TEST_SIM_ONLY | TEST_BARE)
{
    CHECK_EQ(exit_status_of(call_after_main), 99);
}

static void call_in_child(void)
{
    CHECK_RESULT(driver.cuCtxSynchronize(), CUDA_ERROR_NOT_INITIALIZED);
    take_report(FOREBAY_SIM_MISUSE, "forked");
}

SIM_TEST(a_call_in_a_forked_child_is_a_misuse)
{
    CHECK_EQ(exit_status_of(call_in_child), 0);
}

static void call_from_callback(void *unused)
{
    (void)unused;
    CHECK_RESULT(driver.cuCtxSynchronize(), CUDA_ERROR_NOT_PERMITTED);
}

SIM_TEST(a_call_from_a_callback_is_a_misuse)
{
    CUuserObject object = NULL;
    CHECK_CUDA(
        driver.cuUserObjectCreate(&object, NULL, call_from_callback, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    CHECK_CUDA(driver.cuUserObjectRelease(object, 1));
    take_report(FOREBAY_SIM_MISUSE, "callback");
}
