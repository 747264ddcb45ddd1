/* Every call that the simulated driver offers. entry.c turns each row into an exported symbol and an answer
 * of cuGetProcAddress.
 *
 * CALL(name, suffix, since, rules, parameters, arguments) is served by sim_<name>.
 * STREAM_CALL adds the suffix of a second symbol, in which stream 0 is the per-thread stream.
 * VARIANT(name, suffix, since, rules, parameters, expression) is another version of a call, and
 * STREAM_VARIANT has a _ptsz symbol too. */
#ifndef FOREBAY_SIM_CALLS_H
#define FOREBAY_SIM_CALLS_H

#include <cuda.h>

enum call_rules {
    PLAIN = 0,
    LOCK_FREE = 1,  /* runs without the simulator's lock */
    NAMING = 2,     /* works after a sticky error */
    EARLY = 4,      /* works before cuInit */
    IN_CONTEXT = 8, /* needs a live current context */
    UNSAFE = 16,    /* refused during a capture, which it breaks, unless the modes allow it */
    ALLOCATING = IN_CONTEXT | UNSAFE,
    SWITCHING = LOCK_FREE | NAMING
};

/* clang-format off */
#define SIM_CALLS(CALL, STREAM_CALL, VARIANT, STREAM_VARIANT) \
    CALL(cuInit, , 2000, EARLY | NAMING, (unsigned flags), (flags)) \
    CALL(cuDriverGetVersion, , 2020, EARLY | NAMING, (int *version), (version)) \
    CALL(cuDeviceGet, , 2000, NAMING, (CUdevice *device, int ordinal), (device, ordinal)) \
    CALL(cuDeviceGetCount, , 2000, NAMING, (int *count), (count)) \
    CALL(cuDeviceGetName, , 2000, NAMING, (char *name, int length, CUdevice device), (name, length, device)) \
    CALL(cuDeviceGetAttribute, , 2000, NAMING, (int *value, CUdevice_attribute attribute, CUdevice device), \
         (value, attribute, device)) \
    CALL(cuDeviceTotalMem, _v2, 3020, NAMING, (size_t *bytes, CUdevice device), (bytes, device)) \
    CALL(cuDeviceCanAccessPeer, , 4000, NAMING, (int *can, CUdevice device, CUdevice peer), \
         (can, device, peer)) \
    \
    CALL(cuDevicePrimaryCtxRetain, , 7000, NAMING, (CUcontext *handle, CUdevice device), (handle, device)) \
    CALL(cuDevicePrimaryCtxRelease, _v2, 11000, NAMING, (CUdevice device), (device)) \
    VARIANT(cuDevicePrimaryCtxRelease, , 7000, NAMING, (CUdevice device), \
            sim_cuDevicePrimaryCtxRelease(device)) \
    CALL(cuDevicePrimaryCtxReset, _v2, 11000, NAMING, (CUdevice device), (device)) \
    VARIANT(cuDevicePrimaryCtxReset, , 7000, NAMING, (CUdevice device), sim_cuDevicePrimaryCtxReset(device)) \
    CALL(cuDevicePrimaryCtxGetState, , 7000, NAMING, (CUdevice device, unsigned *flags, int *active), \
         (device, flags, active)) \
    CALL(cuCtxCreate, _v2, 3020, PLAIN, (CUcontext *handle, unsigned flags, CUdevice device), \
         (handle, flags, device)) \
    VARIANT(cuCtxCreate, _v3, 11040, PLAIN, \
            (CUcontext *handle, void *affinities, int count, unsigned flags, CUdevice device), \
            sim_cuCtxCreate(handle, flags, device)) \
    VARIANT(cuCtxCreate, _v4, 12050, PLAIN, (CUcontext *handle, void *more, unsigned flags, CUdevice device), \
            sim_cuCtxCreate(handle, flags, device)) \
    CALL(cuCtxDestroy, _v2, 4000, NAMING, (CUcontext handle), (handle)) \
    CALL(cuCtxGetCurrent, , 4000, SWITCHING, (CUcontext *handle), (handle)) \
    CALL(cuCtxSetCurrent, , 4000, SWITCHING, (CUcontext handle), (handle)) \
    CALL(cuCtxPushCurrent, _v2, 4000, SWITCHING, (CUcontext handle), (handle)) \
    CALL(cuCtxPopCurrent, _v2, 4000, SWITCHING, (CUcontext *handle), (handle)) \
    CALL(cuCtxGetId, , 12000, SWITCHING, (CUcontext handle, unsigned long long *id), (handle, id)) \
    CALL(cuCtxGetFlags, , 7000, IN_CONTEXT, (unsigned *flags), (flags)) \
    CALL(cuCtxSetFlags, , 12010, IN_CONTEXT, (unsigned flags), (flags)) \
    CALL(cuCtxGetDevice, , 2000, SWITCHING, (CUdevice *device), (device)) \
    VARIANT(cuCtxGetDevice, _v2, 13000, SWITCHING, (CUdevice *device, CUcontext handle), \
            context_get_device(handle, device)) \
    CALL(cuCtxSynchronize, , 2000, PLAIN, (void), ()) \
    VARIANT(cuCtxSynchronize, _v2, 13000, PLAIN, (CUcontext handle), context_synchronize(handle)) \
    CALL(cuCtxRecordEvent, , 12050, PLAIN, (CUcontext handle, CUevent event), (handle, event)) \
    CALL(cuCtxEnablePeerAccess, , 4000, IN_CONTEXT, (CUcontext handle, unsigned flags), (handle, flags)) \
    CALL(cuCtxDisablePeerAccess, , 4000, IN_CONTEXT, (CUcontext handle), (handle)) \
    \
    CALL(cuDeviceGetDevResource, , 12040, PLAIN, (CUdevice device, void *resource, int type), (device, resource, type)) \
    CALL(cuDevResourceGenerateDesc, , 12040, PLAIN, (void **description, void *resources, unsigned count), \
         (description, resources, count)) \
    CALL(cuGreenCtxCreate, , 12040, PLAIN, (void **handle, void *description, CUdevice device, unsigned flags), \
         (handle, description, device, flags)) \
    CALL(cuGreenCtxDestroy, , 12040, PLAIN, (void *handle), (handle)) \
    CALL(cuGreenCtxStreamCreate, , 12050, PLAIN, (CUstream *handle, void *green, unsigned flags, int priority), \
         (handle, green, flags, priority)) \
    \
    CALL(cuStreamCreate, , 2000, IN_CONTEXT, (CUstream *handle, unsigned flags), (handle, flags)) \
    CALL(cuStreamCreateWithPriority, , 5050, IN_CONTEXT, (CUstream *handle, unsigned flags, int priority), \
         (handle, flags, priority)) \
    CALL(cuStreamDestroy, _v2, 4000, PLAIN, (CUstream handle), (handle)) \
    STREAM_CALL(cuStreamGetId, , _ptsz, 12000, LOCK_FREE, (CUstream handle, unsigned long long *id), \
                (handle, id)) \
    STREAM_CALL(cuStreamGetCtx, , _ptsz, 9020, LOCK_FREE, (CUstream handle, CUcontext *context), \
                (handle, context)) \
    STREAM_VARIANT(cuStreamGetCtx, _v2, 12050, LOCK_FREE, (CUstream handle, CUcontext *context, void **green), \
                   stream_get_contexts(handle, context, green)) \
    STREAM_CALL(cuStreamGetFlags, , _ptsz, 5050, LOCK_FREE, (CUstream handle, unsigned *flags), \
                (handle, flags)) \
    STREAM_CALL(cuStreamQuery, , _ptsz, 2000, UNSAFE, (CUstream handle), (handle)) \
    STREAM_CALL(cuStreamSynchronize, , _ptsz, 2000, UNSAFE, (CUstream handle), (handle)) \
    STREAM_CALL(cuStreamWaitEvent, , _ptsz, 3020, PLAIN, (CUstream stream, CUevent handle, unsigned flags), \
                (stream, handle, flags)) \
    CALL(cuEventCreate, , 2000, IN_CONTEXT, (CUevent *handle, unsigned flags), (handle, flags)) \
    CALL(cuEventDestroy, _v2, 4000, PLAIN, (CUevent handle), (handle)) \
    STREAM_CALL(cuEventRecord, , _ptsz, 2000, PLAIN, (CUevent handle, CUstream stream), (handle, stream)) \
    CALL(cuEventQuery, , 2000, UNSAFE, (CUevent handle), (handle)) \
    CALL(cuEventSynchronize, , 2000, UNSAFE, (CUevent handle), (handle)) \
    \
    STREAM_CALL(cuStreamIsCapturing, , _ptsz, 10000, LOCK_FREE, \
                (CUstream handle, CUstreamCaptureStatus *status), (handle, status)) \
    STREAM_CALL(cuStreamBeginCapture, _v2, _ptsz, 10010, PLAIN, (CUstream handle, CUstreamCaptureMode mode), \
                (handle, mode)) \
    STREAM_CALL(cuStreamBeginRecaptureToGraph, , _ptsz, 13030, PLAIN, \
                (CUstream handle, CUstreamCaptureMode mode, CUgraph graph, void *callback, void *user), \
                (handle, mode, graph, callback, user)) \
    STREAM_CALL(cuStreamEndCapture, , _ptsz, 10000, PLAIN, (CUstream handle, CUgraph *graph), (handle, graph)) \
    STREAM_CALL(cuStreamGetCaptureInfo, _v2, _ptsz, 11030, PLAIN, \
                (CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph, \
                 const CUgraphNode **nodes, size_t *count), (handle, status, id, graph, nodes, count)) \
    STREAM_VARIANT(cuStreamGetCaptureInfo, , 10010, PLAIN, \
                   (CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id), \
                   sim_cuStreamGetCaptureInfo(handle, status, id, NULL, NULL, NULL)) \
    STREAM_VARIANT(cuStreamGetCaptureInfo, _v3, 12030, PLAIN, \
                   (CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph, \
                    const CUgraphNode **nodes, const void **edges, size_t *count), \
                   capture_get_info(handle, status, id, graph, nodes, edges, count)) \
    STREAM_CALL(cuStreamUpdateCaptureDependencies, _v2, _ptsz, 12030, PLAIN, \
                (CUstream handle, CUgraphNode *nodes, const void *data, size_t count, unsigned flags), \
                (handle, nodes, data, count, flags)) \
    CALL(cuThreadExchangeStreamCaptureMode, , 10010, SWITCHING, (CUstreamCaptureMode *mode), (mode)) \
    CALL(cuUserObjectCreate, , 11030, PLAIN, \
         (CUuserObject *handle, void *argument, CUhostFn destroy, unsigned count, unsigned flags), \
         (handle, argument, destroy, count, flags)) \
    CALL(cuUserObjectRetain, , 11030, PLAIN, (CUuserObject handle, unsigned count), (handle, count)) \
    CALL(cuUserObjectRelease, , 11030, PLAIN, (CUuserObject handle, unsigned count), (handle, count)) \
    CALL(cuGraphRetainUserObject, , 11030, PLAIN, \
         (CUgraph handle, CUuserObject object, unsigned count, unsigned flags), (handle, object, count, flags)) \
    CALL(cuGraphGetNodes, , 10000, PLAIN, (CUgraph handle, CUgraphNode *nodes, size_t *count), \
         (handle, nodes, count)) \
    CALL(cuGraphGetEdges, _v2, 12030, PLAIN, \
         (CUgraph handle, CUgraphNode *from, CUgraphNode *to, void *data, size_t *count), \
         (handle, from, to, data, count)) \
    VARIANT(cuGraphGetEdges, , 10000, PLAIN, (CUgraph handle, CUgraphNode *from, CUgraphNode *to, size_t *count), \
            sim_cuGraphGetEdges(handle, from, to, NULL, count)) \
    CALL(cuGraphInstantiateWithFlags, , 11040, IN_CONTEXT, \
         (CUgraphExec *executable, CUgraph handle, unsigned long long flags), (executable, handle, flags)) \
    STREAM_CALL(cuGraphLaunch, , _ptsz, 10000, PLAIN, (CUgraphExec handle, CUstream stream), (handle, stream)) \
    CALL(cuGraphExecDestroy, , 10000, PLAIN, (CUgraphExec handle), (handle)) \
    CALL(cuGraphDestroy, , 10000, PLAIN, (CUgraph handle), (handle)) \
    \
    CALL(cuMemGetInfo, _v2, 3020, IN_CONTEXT, (size_t *free_bytes, size_t *total_bytes), \
         (free_bytes, total_bytes)) \
    CALL(cuMemAlloc, _v2, 3020, ALLOCATING, (CUdeviceptr *ptr, size_t bytes), (ptr, bytes)) \
    CALL(cuMemAllocPitch, _v2, 3020, ALLOCATING, \
         (CUdeviceptr *ptr, size_t *pitch, size_t width, size_t height, unsigned element_bytes), \
         (ptr, pitch, width, height, element_bytes)) \
    CALL(cuMemAllocManaged, , 6000, ALLOCATING, (CUdeviceptr *ptr, size_t bytes, unsigned flags), \
         (ptr, bytes, flags)) \
    CALL(cuMemFree, _v2, 3020, ALLOCATING, (CUdeviceptr ptr), (ptr)) \
    CALL(cuMemHostAlloc, , 2020, ALLOCATING, (void **ptr, size_t bytes, unsigned flags), (ptr, bytes, flags)) \
    CALL(cuMemAllocHost, _v2, 3020, ALLOCATING, (void **ptr, size_t bytes), (ptr, bytes)) \
    CALL(cuMemFreeHost, , 2000, ALLOCATING, (void *ptr), (ptr)) \
    CALL(cuMemHostRegister, _v2, 6050, ALLOCATING, (void *ptr, size_t bytes, unsigned flags), (ptr, bytes, flags)) \
    CALL(cuMemHostUnregister, , 4000, ALLOCATING, (void *ptr), (ptr)) \
    CALL(cuMemHostGetDevicePointer, _v2, 3020, IN_CONTEXT, (CUdeviceptr *ptr, void *host, unsigned flags), \
         (ptr, host, flags)) \
    CALL(cuMemHostGetFlags, , 2030, IN_CONTEXT, (unsigned *flags, void *host), (flags, host)) \
    CALL(cuMemGetAddressRange, _v2, 3020, IN_CONTEXT, (CUdeviceptr *start, size_t *bytes, CUdeviceptr ptr), \
         (start, bytes, ptr)) \
    CALL(cuPointerGetAttribute, , 4000, PLAIN, (void *value, CUpointer_attribute attribute, CUdeviceptr ptr), \
         (value, attribute, ptr)) \
    CALL(cuPointerGetAttributes, , 7000, PLAIN, \
         (unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr ptr), \
         (count, attributes, values, ptr)) \
    CALL(cuPointerSetAttribute, , 6000, PLAIN, (const void *value, CUpointer_attribute attribute, CUdeviceptr ptr), \
         (value, attribute, ptr)) \
    CALL(cuIpcGetMemHandle, , 4010, IN_CONTEXT, (CUipcMemHandle *handle, CUdeviceptr ptr), (handle, ptr)) \
    CALL(cuIpcOpenMemHandle, _v2, 11000, IN_CONTEXT, (CUdeviceptr *ptr, CUipcMemHandle handle, unsigned flags), \
         (ptr, handle, flags)) \
    CALL(cuIpcCloseMemHandle, , 4010, IN_CONTEXT, (CUdeviceptr ptr), (ptr)) \
    \
    CALL(cuMemGetAllocationGranularity, , 10020, PLAIN, \
         (size_t *bytes, const CUmemAllocationProp *properties, CUmemAllocationGranularity_flags option), \
         (bytes, properties, option)) \
    CALL(cuMemAddressReserve, , 10020, PLAIN, \
         (CUdeviceptr *ptr, size_t bytes, size_t alignment, CUdeviceptr hint, unsigned long long flags), \
         (ptr, bytes, alignment, hint, flags)) \
    CALL(cuMemAddressFree, , 10020, PLAIN, (CUdeviceptr ptr, size_t bytes), (ptr, bytes)) \
    CALL(cuMemCreate, , 10020, PLAIN, \
         (CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties, \
          unsigned long long flags), (handle, bytes, properties, flags)) \
    CALL(cuMemRelease, , 10020, PLAIN, (CUmemGenericAllocationHandle handle), (handle)) \
    CALL(cuMemRetainAllocationHandle, , 11000, PLAIN, (CUmemGenericAllocationHandle *handle, void *ptr), (handle, ptr)) \
    CALL(cuMemMap, , 10020, PLAIN, \
         (CUdeviceptr ptr, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle, \
          unsigned long long flags), (ptr, bytes, offset, handle, flags)) \
    CALL(cuMemUnmap, , 10020, PLAIN, (CUdeviceptr ptr, size_t bytes), (ptr, bytes)) \
    CALL(cuMemSetAccess, , 10020, PLAIN, \
         (CUdeviceptr ptr, size_t bytes, const CUmemAccessDesc *grants, size_t count), \
         (ptr, bytes, grants, count)) \
    CALL(cuMemGetAccess, , 10020, PLAIN, \
         (unsigned long long *flags, const CUmemLocation *location, CUdeviceptr ptr), (flags, location, ptr)) \
    \
    STREAM_CALL(cuMemAllocAsync, , _ptsz, 11020, PLAIN, (CUdeviceptr *ptr, size_t bytes, CUstream stream), \
                (ptr, bytes, stream)) \
    STREAM_CALL(cuMemAllocFromPoolAsync, , _ptsz, 11020, PLAIN, \
                (CUdeviceptr *ptr, size_t bytes, CUmemoryPool handle, CUstream stream), \
                (ptr, bytes, handle, stream)) \
    STREAM_CALL(cuMemFreeAsync, , _ptsz, 11020, PLAIN, (CUdeviceptr ptr, CUstream stream), (ptr, stream)) \
    CALL(cuMemPoolCreate, , 11020, PLAIN, (CUmemoryPool *handle, const CUmemPoolProps *properties), \
         (handle, properties)) \
    CALL(cuMemPoolDestroy, , 11020, PLAIN, (CUmemoryPool handle), (handle)) \
    CALL(cuMemPoolSetAttribute, , 11020, PLAIN, \
         (CUmemoryPool handle, CUmemPool_attribute attribute, void *value), (handle, attribute, value)) \
    CALL(cuMemPoolGetAttribute, , 11020, PLAIN, \
         (CUmemoryPool handle, CUmemPool_attribute attribute, void *value), (handle, attribute, value)) \
    CALL(cuMemPoolTrimTo, , 11020, PLAIN, (CUmemoryPool handle, size_t keep_bytes), (handle, keep_bytes)) \
    CALL(cuMemPoolSetAccess, , 11020, PLAIN, (CUmemoryPool handle, const CUmemAccessDesc *grants, size_t count), \
         (handle, grants, count)) \
    CALL(cuMemPoolGetAccess, , 11020, PLAIN, \
         (CUmemAccess_flags *flags, CUmemoryPool handle, CUmemLocation *location), (flags, handle, location)) \
    CALL(cuDeviceGetDefaultMemPool, , 11020, PLAIN, (CUmemoryPool *handle, CUdevice device), (handle, device)) \
    CALL(cuDeviceGetMemPool, , 11020, PLAIN, (CUmemoryPool *handle, CUdevice device), (handle, device)) \
    CALL(cuDeviceSetMemPool, , 11020, PLAIN, (CUdevice device, CUmemoryPool handle), (device, handle)) \
    \
    STREAM_CALL(cuMemcpyAsync, , _ptsz, 4000, IN_CONTEXT, \
                (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream), (to, from, bytes, stream)) \
    STREAM_CALL(cuMemcpyHtoDAsync, _v2, _ptsz, 3020, IN_CONTEXT, \
                (CUdeviceptr to, const void *from, size_t bytes, CUstream stream), (to, from, bytes, stream)) \
    STREAM_CALL(cuMemcpyDtoHAsync, _v2, _ptsz, 3020, IN_CONTEXT, \
                (void *to, CUdeviceptr from, size_t bytes, CUstream stream), (to, from, bytes, stream)) \
    STREAM_CALL(cuMemcpyDtoDAsync, _v2, _ptsz, 3020, IN_CONTEXT, \
                (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream), (to, from, bytes, stream)) \
    STREAM_CALL(cuMemcpyPeerAsync, , _ptsz, 4000, IN_CONTEXT, \
                (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes, \
                 CUstream stream), (to, to_context, from, from_context, bytes, stream)) \
    STREAM_CALL(cuMemcpyPeer, , _ptds, 4000, IN_CONTEXT, \
                (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes), \
                (to, to_context, from, from_context, bytes)) \
    STREAM_CALL(cuMemcpy, , _ptds, 4000, IN_CONTEXT, (CUdeviceptr to, CUdeviceptr from, size_t bytes), \
                (to, from, bytes)) \
    STREAM_CALL(cuMemcpyHtoD, _v2, _ptds, 3020, IN_CONTEXT, (CUdeviceptr to, const void *from, size_t bytes), \
                (to, from, bytes)) \
    STREAM_CALL(cuMemcpyDtoH, _v2, _ptds, 3020, IN_CONTEXT, (void *to, CUdeviceptr from, size_t bytes), \
                (to, from, bytes)) \
    STREAM_CALL(cuMemcpyDtoD, _v2, _ptds, 3020, IN_CONTEXT, (CUdeviceptr to, CUdeviceptr from, size_t bytes), \
                (to, from, bytes)) \
    STREAM_CALL(cuMemsetD8Async, , _ptsz, 3020, IN_CONTEXT, \
                (CUdeviceptr to, unsigned char byte, size_t count, CUstream stream), (to, byte, count, stream)) \
    STREAM_CALL(cuMemsetD32Async, , _ptsz, 3020, IN_CONTEXT, \
                (CUdeviceptr to, unsigned word, size_t count, CUstream stream), (to, word, count, stream)) \
    STREAM_CALL(cuMemsetD8, _v2, _ptds, 3020, IN_CONTEXT, (CUdeviceptr to, unsigned char byte, size_t count), \
                (to, byte, count)) \
    STREAM_CALL(cuMemsetD32, _v2, _ptds, 3020, IN_CONTEXT, (CUdeviceptr to, unsigned word, size_t count), \
                (to, word, count)) \
    \
    CALL(cuModuleLoadData, , 2000, IN_CONTEXT, (CUmodule *handle, const void *image), (handle, image)) \
    CALL(cuModuleUnload, , 2000, PLAIN, (CUmodule handle), (handle)) \
    CALL(cuModuleGetFunction, , 2000, PLAIN, (CUfunction *function, CUmodule handle, const char *name), \
         (function, handle, name)) \
    STREAM_CALL(cuLaunchKernel, , _ptsz, 4000, IN_CONTEXT, \
                (CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, \
                 unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **arguments, \
                 void **extra), \
                (handle, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, arguments, \
                 extra)) \
    STREAM_CALL(cuLaunchHostFunc, , _ptsz, 10000, PLAIN, (CUstream stream, CUhostFn function, void *argument), \
                (stream, function, argument))
/* clang-format on */

#define SIM_IGNORE(...)

/* NOLINTBEGIN(bugprone-macro-parentheses): parameter lists. */
#define SIM_DECLARE(name, suffix, since, rules, parameters, arguments) CUresult sim_##name parameters;
#define SIM_DECLARE_STREAM(name, suffix, other, since, rules, parameters, arguments) \
    CUresult sim_##name parameters;
/* NOLINTEND(bugprone-macro-parentheses) */
SIM_CALLS(SIM_DECLARE, SIM_DECLARE_STREAM, SIM_IGNORE, SIM_IGNORE)

#define SIM_NUMBER(name, ...) CALL_##name,
enum call { SIM_CALLS(SIM_NUMBER, SIM_NUMBER, SIM_IGNORE, SIM_IGNORE) CALL_COUNT };

#endif
