/* For cases that run with the library preloaded, and see it only as a CUDA program does. */
#ifndef FOREBAY_TESTS_PRELOAD_HOOKED_H
#define FOREBAY_TESTS_PRELOAD_HOOKED_H

#include "test.h"

#define PRELOADED(name) TEST_WITH(name, TEST_GROUPED)
#define SIM_PRELOADED(name) TEST_WITH(name, TEST_BARE | TEST_SIM_ONLY)

#define IS_HW_DECOMPRESS_CAPABLE ((CUpointer_attribute)21) /* Headers name it from CUDA 12.8. */

/* The calls that the harness's table lacks, found as the CUDA runtime finds them. */
extern struct more_calls {
    PFN_cuMemAllocAsync_v11020 alloc_async, alloc_async_ptds;
    PFN_cuMemFreeAsync_v11020 free_async, free_async_ptds;
    PFN_cuMemAllocFromPoolAsync_v11020 alloc_from_pool;
    PFN_cuMemPoolCreate_v11020 pool_create;
    PFN_cuMemPoolDestroy_v11020 pool_destroy;
    PFN_cuMemPoolTrimTo_v11020 pool_trim;
    PFN_cuMemPoolSetAttribute_v11020 pool_set;
    PFN_cuMemPoolGetAttribute_v11020 pool_get;
    PFN_cuMemPoolSetAccess_v11020 pool_set_access;
    PFN_cuDeviceGetDefaultMemPool_v11020 default_pool;
    PFN_cuDeviceSetMemPool_v11020 set_current_pool;
    PFN_cuMemAllocPitch_v3020 alloc_pitch;
    PFN_cuMemAllocHost_v3020 alloc_host;
    PFN_cuPointerGetAttribute_v4000 pointer_get;
    PFN_cuLaunchHostFunc_v10000 launch_host_function;
    PFN_cuStreamBeginCapture_v10010 begin_capture_ptds;
    PFN_cuStreamEndCapture_v10000 end_capture_ptds;
    PFN_cuDevicePrimaryCtxReset_v11000 reset_as_runtime, release_as_runtime;
} more;

/* Sets FOREBAY_CONF, makes device 0's primary context current, and fails unless the hooks are in place. */
CUcontext start(const char *options);

/* The driver's function of that symbol: its stand-in, or with bare the driver's own. */
void *driver_call(const char *symbol, bool bare);
#define DRIVER_CALL(symbol, bare) ((__typeof__(&(symbol)))driver_call(#symbol, bare))

/* These fail the case on an error. */
CUdeviceptr device_alloc(size_t bytes);
void device_free(CUdeviceptr ptr);
CUdeviceptr ordered_alloc(size_t bytes, CUstream stream);
void ordered_free(CUdeviceptr ptr, CUstream stream);

/* The library must refuse the block's IPC export, with these words on standard error. */
void check_export_is_refused(CUdeviceptr block, const char *words);

/* Of the simulated devices, as the driver sees them. */
uint64_t device_bytes(void);

#endif
