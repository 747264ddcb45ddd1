#include "hooked.h"
#include "preload/libc_dlsym.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct more_calls more;

static void find(void *member, const char *name, int version, cuuint64_t flags)
{
    PFN_cuGetProcAddress_v12000 get =
        (PFN_cuGetProcAddress_v12000)dlsym(driver.library, "cuGetProcAddress_v2");
    CHECK_CUDA(get(name, member, version, flags, NULL));
    if (!*(void **)member)
        FAIL("the driver lacks %s", name);
}

CUcontext start(const char *options)
{
    const cuuint64_t per_thread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    Dl_info place;
    setenv("FOREBAY_CONF", options, 1);
    CUcontext context = test_start_in_group(options);
    CHECK(dladdr((void *)driver.cuMemAlloc, &place));
    CHECK_CONTAINS(place.dli_fname, "libforebay_preload");

    find(&more.alloc_async, "cuMemAllocAsync", 11020, 0);
    find(&more.alloc_async_ptds, "cuMemAllocAsync", 11020, per_thread);
    find(&more.free_async, "cuMemFreeAsync", 11020, 0);
    find(&more.free_async_ptds, "cuMemFreeAsync", 11020, per_thread);
    find(&more.alloc_from_pool, "cuMemAllocFromPoolAsync", 11020, 0);
    find(&more.pool_create, "cuMemPoolCreate", 11020, 0);
    find(&more.pool_destroy, "cuMemPoolDestroy", 11020, 0);
    find(&more.pool_trim, "cuMemPoolTrimTo", 11020, 0);
    find(&more.pool_set, "cuMemPoolSetAttribute", 11020, 0);
    find(&more.pool_get, "cuMemPoolGetAttribute", 11020, 0);
    find(&more.pool_set_access, "cuMemPoolSetAccess", 11020, 0);
    find(&more.default_pool, "cuDeviceGetDefaultMemPool", 11020, 0);
    find(&more.set_current_pool, "cuDeviceSetMemPool", 11020, 0);
    find(&more.alloc_pitch, "cuMemAllocPitch", 3020, 0);
    find(&more.alloc_host, "cuMemAllocHost", 3020, 0);
    find(&more.pointer_get, "cuPointerGetAttribute", 4000, 0);
    find(&more.launch_host_function, "cuLaunchHostFunc", 10000, 0);
    find(&more.begin_capture_ptds, "cuStreamBeginCapture", 10010, per_thread);
    find(&more.end_capture_ptds, "cuStreamEndCapture", 10000, per_thread);
    find(&more.reset_as_runtime, "cuDevicePrimaryCtxReset", 7000, 0);
    find(&more.release_as_runtime, "cuDevicePrimaryCtxRelease", 7000, 0);
    if (test_simulated())
        forebay_sim_clear_calls();
    return context;
}

void *driver_call(const char *symbol, bool bare)
{
    void *call = (bare ? dlsym_of_libc() : dlsym)(driver.library, symbol);
    Dl_info place;
    CHECK(call && dladdr(call, &place));
    CHECK(!bare || !strstr(place.dli_fname, "libforebay_preload"));
    return call;
}

CUdeviceptr device_alloc(size_t bytes)
{
    CUdeviceptr ptr = 0;
    CHECK_CUDA(driver.cuMemAlloc(&ptr, bytes));
    return ptr;
}

void device_free(CUdeviceptr ptr)
{
    CHECK_CUDA(driver.cuMemFree(ptr));
}

CUdeviceptr ordered_alloc(size_t bytes, CUstream stream)
{
    CUdeviceptr ptr = 0;
    CHECK_CUDA(more.alloc_async(&ptr, bytes, stream));
    return ptr;
}

void ordered_free(CUdeviceptr ptr, CUstream stream)
{
    CHECK_CUDA(more.free_async(ptr, stream));
}

void check_export_is_refused(CUdeviceptr block, const char *words)
{
    CUipcMemHandle handle;
    char said[512] = "";
    int kept = dup(STDERR_FILENO);
    FILE *caught = tmpfile();
    dup2(fileno(caught), STDERR_FILENO);
    CUresult result = driver.cuIpcGetMemHandle(&handle, block);
    dup2(kept, STDERR_FILENO);
    CHECK_RESULT(result, CUDA_ERROR_NOT_SUPPORTED);
    CHECK_GT(pread(fileno(caught), said, sizeof said - 1, 0), 0);
    CHECK_CONTAINS(said, words);
}

uint64_t device_bytes(void)
{
    return forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES);
}
