/* Loading the driver: each way of having none is named, and none is final. */
#include "base/error.h"
#include "test.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void check_no_device(const char *choice, const char *cause, int cuda_code)
{
    setenv("FOREBAY_DRIVER", choice, 1);
    CHECK_STATUS(driver_load(), FOREBAY_E_NO_DEVICE);
    CHECK_CONTAINS(forebay_last_error(), cause);
    CHECK_EQ(forebay_last_cuda_error(), cuda_code);
    CHECK(!driver.cuInit);
}

TEST_WITH(a_missing_library_is_named_and_the_simulator_is_no_fallback, TEST_BARE)
{
    if (dlopen("libcuda.so.1", RTLD_LAZY))
        test_skip("this machine has a driver");
    check_no_device("", "no NVIDIA driver library", 0);
    check_no_device("cuda", "libcuda.so.1", 0);
}

TEST_WITH(the_stub_library_is_named, TEST_BARE)
{
    check_no_device(BROKEN_DRIVER, "stub", CUDA_ERROR_STUB_LIBRARY);
    if (access(TOOLKIT_STUB, R_OK) == 0)
        check_no_device(TOOLKIT_STUB, "stub", CUDA_ERROR_STUB_LIBRARY);
}

TEST_WITH(an_old_driver_is_named, TEST_BARE)
{
    setenv("BROKEN_DRIVER_IS_OLD", "1", 1);
    check_no_device(BROKEN_DRIVER, "CUDA 12 or later", 0);
    check_no_device("libm.so.6", "lacks cuGetProcAddress_v2", 0);
}

TEST_WITH(a_driver_without_devices_is_named, TEST_BARE)
{
    forebay_sim_set(FOREBAY_SIM_DEVICES, 0);
    check_no_device("sim", "found no device", CUDA_ERROR_NO_DEVICE);
}

TEST_WITH(a_failed_load_is_tried_again, TEST_BARE)
{
    check_no_device("simulator", "FOREBAY_DRIVER is not cuda, sim or the path", 0);
    setenv("FOREBAY_DRIVER", " Sim ", 1);
    CHECK_OK(driver_load());
    CHECK(driver.simulated && driver.cuCtxRecordEvent);
}

TEST_WITH(a_driver_before_12_5_loads_without_the_context_fence, TEST_BARE)
{
    forebay_sim_set(FOREBAY_SIM_DRIVER_VERSION, 12020);
    CHECK_OK(driver_load());
    CHECK_EQ(driver.version, 12020);
    CHECK(!driver.cuCtxRecordEvent);
}

static void load(int index, void *unused)
{
    (void)index, (void)unused;
    CHECK_OK(driver_load());
}

TEST_WITH(threads_that_race_to_load_start_the_driver_once, TEST_BARE)
{
    test_on_threads(8, load, NULL);
    CHECK_EQ(forebay_sim_calls("cuInit"), 1);
}

static forebay_status load_in_child(void)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0)
        _exit((int)driver_load());
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK(WIFEXITED(status));
    return (forebay_status)WEXITSTATUS(status);
}

TEST_WITH(only_a_child_forked_after_a_load_loses_cuda, TEST_BARE)
{
    check_no_device(BROKEN_DRIVER, "stub", CUDA_ERROR_STUB_LIBRARY);
    setenv("FOREBAY_DRIVER", "sim", 1);
    CHECK_OK(load_in_child());
    CHECK_OK(driver_load());
    CHECK_STATUS(load_in_child(), FOREBAY_E_SHUTDOWN);
}

static void fail_elsewhere(void *unused)
{
    (void)unused;
    CHECK_EQ(strlen(forebay_last_error()), 0);
    fail(FOREBAY_E_INVALID, "%5000d", 1);
    CHECK_EQ(strlen(forebay_last_error()), MESSAGE_BYTES - 1);
}

TEST(a_failure_names_the_call_and_stays_with_its_thread)
{
    CHECK_STATUS(driver_fail(CUDA_ERROR_OUT_OF_MEMORY, "cuMemAlloc"), FOREBAY_E_CUDA);
    test_on_thread(fail_elsewhere, NULL);
    CHECK_CONTAINS(forebay_last_error(), "cuMemAlloc failed: CUDA_ERROR_OUT_OF_MEMORY");
    CHECK_EQ(forebay_last_cuda_error(), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_CONTAINS(forebay_status_name(FOREBAY_E_CUDA), "FOREBAY_E_CUDA");
}
