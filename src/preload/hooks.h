/* The driver calls that the library stands in for:
 *
 *     X(symbol, name, version, stream flag, (parameters), (arguments))
 *
 * The symbol is what libcuda exports. The next three make cuGetProcAddress answer with the same function.
 * hook_<symbol> runs in its place while the library is serving, and real.<symbol> is the driver's own. */
#ifndef FOREBAY_PRELOAD_HOOKS_H
#define FOREBAY_PRELOAD_HOOKS_H

#include "driver/driver.h"

/* cuda.h renames these to their newest forms, and programs still call the older ones. */
#undef cuCtxDestroy
#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset
#undef cuGetProcAddress
#undef cuStreamBeginCapture

/* clang-format off */
#define HOOK(X, symbol, name, version, parameters, arguments) \
    X(symbol, name, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, parameters, arguments)
#define HOOK_AND_PTDS(X, symbol, name, version, parameters, arguments) \
    HOOK(X, symbol, name, version, parameters, arguments)              \
    X(symbol##_ptsz, name, version, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, parameters, arguments)

#define MEMORY_HOOKS(X)                                                                                     \
    HOOK(X, cuMemAlloc_v2, "cuMemAlloc", 3020, (CUdeviceptr *ptr, size_t bytes), (ptr, bytes))              \
    HOOK(X, cuMemFree_v2, "cuMemFree", 3020, (CUdeviceptr ptr), (ptr))                                      \
    HOOK(X, cuMemAllocHost_v2, "cuMemAllocHost", 3020, (void **ptr, size_t bytes), (ptr, bytes))            \
    HOOK(X, cuMemHostAlloc, "cuMemHostAlloc", 2020, (void **ptr, size_t bytes, unsigned flags),             \
         (ptr, bytes, flags))                                                                               \
    HOOK(X, cuMemFreeHost, "cuMemFreeHost", 2000, (void *ptr), (ptr))

/* These always go to the driver, and go again after a trim when it has no memory for them. */
#define RETRIED_HOOKS(X)                                                                                    \
    HOOK(X, cuMemAllocPitch_v2, "cuMemAllocPitch", 3020,                                                    \
         (CUdeviceptr *ptr, size_t *pitch, size_t width, size_t height, unsigned element_bytes),            \
         (ptr, pitch, width, height, element_bytes))                                                        \
    HOOK(X, cuMemAllocManaged, "cuMemAllocManaged", 6000, (CUdeviceptr *ptr, size_t bytes, unsigned flags), \
         (ptr, bytes, flags))                                                                               \
    HOOK(X, cuArrayCreate_v2, "cuArrayCreate", 3020, (CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape),  \
         (array, shape))                                                                                    \
    HOOK(X, cuArray3DCreate_v2, "cuArray3DCreate", 3020,                                                    \
         (CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape), (array, shape))                            \
    HOOK(X, cuMipmappedArrayCreate, "cuMipmappedArrayCreate", 5000,                                         \
         (CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels),                  \
         (array, shape, levels))                                                                            \
    HOOK(X, cuMemCreate, "cuMemCreate", 10020,                                                              \
         (CUmemGenericAllocationHandle *page, size_t bytes, const CUmemAllocationProp *properties,          \
          unsigned long long flags), (page, bytes, properties, flags))

#define ORDERED_HOOKS(X)                                                                                    \
    HOOK_AND_PTDS(X, cuMemAllocAsync, "cuMemAllocAsync", 11020,                                             \
                  (CUdeviceptr *ptr, size_t bytes, CUstream stream), (ptr, bytes, stream))                  \
    HOOK_AND_PTDS(X, cuMemAllocFromPoolAsync, "cuMemAllocFromPoolAsync", 11020,                             \
                  (CUdeviceptr *ptr, size_t bytes, CUmemoryPool handle, CUstream stream),                   \
                  (ptr, bytes, handle, stream))                                                             \
    HOOK_AND_PTDS(X, cuMemFreeAsync, "cuMemFreeAsync", 11020, (CUdeviceptr ptr, CUstream stream),           \
                  (ptr, stream))

#define DRIVER_POOL_HOOKS(X)                                                                                \
    HOOK(X, cuMemPoolCreate, "cuMemPoolCreate", 11020,                                                      \
         (CUmemoryPool *handle, const CUmemPoolProps *properties), (handle, properties))                    \
    HOOK(X, cuMemPoolDestroy, "cuMemPoolDestroy", 11020, (CUmemoryPool handle), (handle))                   \
    HOOK(X, cuDeviceSetMemPool, "cuDeviceSetMemPool", 11020, (CUdevice device, CUmemoryPool handle),        \
         (device, handle))                                                                                  \
    HOOK(X, cuMemSetMemPool, "cuMemSetMemPool", 13000,                                                      \
         (CUmemLocation *location, CUmemAllocationType type, CUmemoryPool handle), (location, type, handle))\
    HOOK(X, cuMemPoolTrimTo, "cuMemPoolTrimTo", 11020, (CUmemoryPool handle, size_t keep_bytes),            \
         (handle, keep_bytes))                                                                              \
    HOOK(X, cuMemPoolSetAttribute, "cuMemPoolSetAttribute", 11020,                                          \
         (CUmemoryPool handle, CUmemPool_attribute attribute, void *value), (handle, attribute, value))     \
    HOOK(X, cuMemPoolGetAttribute, "cuMemPoolGetAttribute", 11020,                                          \
         (CUmemoryPool handle, CUmemPool_attribute attribute, void *value), (handle, attribute, value))     \
    HOOK(X, cuMemPoolSetAccess, "cuMemPoolSetAccess", 11020,                                                \
         (CUmemoryPool handle, const CUmemAccessDesc *grants, size_t count), (handle, grants, count))

#define SYNCHRONIZE_HOOKS(X)                                                                                \
    HOOK(X, cuCtxSynchronize, "cuCtxSynchronize", 2000, (void), ())                                         \
    HOOK(X, cuCtxSynchronize_v2, "cuCtxSynchronize", 13000, (CUcontext context), (context))                 \
    HOOK(X, cuStreamSynchronize, "cuStreamSynchronize", 2000, (CUstream stream), (stream))                  \
    X(cuStreamSynchronize_ptsz, "cuStreamSynchronize", 7000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, \
      (CUstream stream), (stream))                                                                          \
    HOOK(X, cuEventSynchronize, "cuEventSynchronize", 2000, (CUevent event), (event))

#define QUERY_HOOKS(X)                                                                                      \
    HOOK(X, cuMemGetInfo_v2, "cuMemGetInfo", 3020, (size_t *free_bytes, size_t *total_bytes),               \
         (free_bytes, total_bytes))                                                                         \
    HOOK(X, cuMemGetAddressRange_v2, "cuMemGetAddressRange", 3020,                                          \
         (CUdeviceptr *start, size_t *bytes, CUdeviceptr ptr), (start, bytes, ptr))                         \
    HOOK(X, cuPointerGetAttribute, "cuPointerGetAttribute", 4000,                                           \
         (void *value, CUpointer_attribute attribute, CUdeviceptr ptr), (value, attribute, ptr))            \
    HOOK(X, cuPointerGetAttributes, "cuPointerGetAttributes", 7000,                                         \
         (unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr ptr),                 \
         (count, attributes, values, ptr))                                                                  \
    HOOK(X, cuPointerSetAttribute, "cuPointerSetAttribute", 6000,                                           \
         (const void *value, CUpointer_attribute attribute, CUdeviceptr ptr), (value, attribute, ptr))      \
    HOOK(X, cuMemRetainAllocationHandle, "cuMemRetainAllocationHandle", 11000,                              \
         (CUmemGenericAllocationHandle *page, void *ptr), (page, ptr))                                      \
    HOOK(X, cuMemGetAccess, "cuMemGetAccess", 10020,                                                        \
         (unsigned long long *flags, const CUmemLocation *location, CUdeviceptr ptr), (flags, location, ptr))\
    HOOK(X, cuMemHostGetFlags, "cuMemHostGetFlags", 2030, (unsigned *flags, void *ptr), (flags, ptr))       \
    HOOK(X, cuMemHostGetDevicePointer_v2, "cuMemHostGetDevicePointer", 3020,                                \
         (CUdeviceptr *on_device, void *ptr, unsigned flags), (on_device, ptr, flags))                      \
    HOOK(X, cuIpcGetMemHandle, "cuIpcGetMemHandle", 4010, (CUipcMemHandle *handle, CUdeviceptr ptr),        \
         (handle, ptr))

#define CAPTURE_HOOKS(X)                                                                                    \
    HOOK_AND_PTDS(X, cuStreamBeginCapture, "cuStreamBeginCapture", 10000, (CUstream stream), (stream))      \
    HOOK_AND_PTDS(X, cuStreamBeginCapture_v2, "cuStreamBeginCapture", 10010,                                \
                  (CUstream stream, CUstreamCaptureMode mode), (stream, mode))                              \
    HOOK_AND_PTDS(X, cuStreamBeginCaptureToGraph, "cuStreamBeginCaptureToGraph", 12030,                     \
                  (CUstream stream, CUgraph graph, const CUgraphNode *nodes, const void *edges,             \
                   size_t count, CUstreamCaptureMode mode), (stream, graph, nodes, edges, count, mode))     \
    HOOK_AND_PTDS(X, cuStreamBeginRecaptureToGraph, "cuStreamBeginRecaptureToGraph", 13030,                 \
                  (CUstream stream, CUstreamCaptureMode mode, CUgraph graph, void *callback, void *user),   \
                  (stream, mode, graph, callback, user))                                                    \
    HOOK_AND_PTDS(X, cuStreamEndCapture, "cuStreamEndCapture", 10000, (CUstream stream, CUgraph *graph),    \
                  (stream, graph))                                                                          \
    HOOK(X, cuStreamDestroy_v2, "cuStreamDestroy", 4000, (CUstream stream), (stream))

#define CONTEXT_HOOKS(X)                                                                                    \
    HOOK(X, cuCtxDestroy, "cuCtxDestroy", 2000, (CUcontext context), (context))                             \
    HOOK(X, cuCtxDestroy_v2, "cuCtxDestroy", 4000, (CUcontext context), (context))                          \
    HOOK(X, cuDevicePrimaryCtxReset, "cuDevicePrimaryCtxReset", 7000, (CUdevice device), (device))          \
    HOOK(X, cuDevicePrimaryCtxReset_v2, "cuDevicePrimaryCtxReset", 11000, (CUdevice device), (device))      \
    HOOK(X, cuDevicePrimaryCtxRelease, "cuDevicePrimaryCtxRelease", 7000, (CUdevice device), (device))      \
    HOOK(X, cuDevicePrimaryCtxRelease_v2, "cuDevicePrimaryCtxRelease", 11000, (CUdevice device), (device))  \
    HOOK(X, cuCtxEnablePeerAccess, "cuCtxEnablePeerAccess", 4000, (CUcontext owner, unsigned flags),        \
         (owner, flags))

#define SERVING_HOOKS(X) \
    MEMORY_HOOKS(X) RETRIED_HOOKS(X) ORDERED_HOOKS(X) DRIVER_POOL_HOOKS(X) QUERY_HOOKS(X) CAPTURE_HOOKS(X) \
    SYNCHRONIZE_HOOKS(X) CONTEXT_HOOKS(X)

/* These hand out the others, so they run before the driver is initialised too. */
#define LOOKUP_HOOKS(X)                                                                                     \
    HOOK(X, cuGetProcAddress, "cuGetProcAddress", 11030,                                                    \
         (const char *name, void **address, int version, cuuint64_t flags), (name, address, version, flags))\
    HOOK(X, cuGetProcAddress_v2, "cuGetProcAddress", 12000,                                                 \
         (const char *name, void **address, int version, cuuint64_t flags,                                  \
          CUdriverProcAddressQueryResult *status), (name, address, version, flags, status))

#define ALL_HOOKS(X) SERVING_HOOKS(X) LOOKUP_HOOKS(X)
/* clang-format on */

#define DECLARE_HOOK(symbol, name, version, flag, parameters, arguments) CUresult hook_##symbol parameters;
ALL_HOOKS(DECLARE_HOOK)
#undef DECLARE_HOOK

/* What stream 0 means in a call's plain form, and in its _ptsz form. */
static inline CUstream or_legacy(CUstream stream)
{
    return stream ? stream : CU_STREAM_LEGACY;
}

static inline CUstream or_per_thread(CUstream stream)
{
    return stream ? stream : CU_STREAM_PER_THREAD;
}

#endif
