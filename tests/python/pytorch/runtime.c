/* As much of the CUDA runtime as PyTorch needs to allocate, copy and capture, over the simulated driver. The
 * real runtime cannot run there. Preload it. Kernels do nothing, so tests move data only by copies. */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <stdint.h>
#include <string.h>

#pragma GCC visibility push(default)

static _Thread_local int device;
static _Thread_local cudaError_t last_error;

/* The two number their errors alike. */
static cudaError_t note(CUresult result)
{
    if (result && result != CUDA_ERROR_NOT_READY)
        last_error = (cudaError_t)result;
    return (cudaError_t)result;
}

static CUresult enter(void)
{
    CUcontext context = NULL;
    cuInit(0);
    cuCtxGetCurrent(&context);
    return context ? CUDA_SUCCESS : (CUresult)cudaSetDevice(device);
}

#define AS(name, parameters, call)             \
    cudaError_t name parameters                \
    {                                          \
        CUresult result = enter();             \
        return note(result ? result : (call)); \
    }

/* ---- Devices ---- */

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    cuInit(0);
    return note(cuDeviceGetCount(count));
}

cudaError_t cudaGetDevice(int *found)
{
    *found = device;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int wanted)
{
    CUcontext context;
    cuInit(0);
    CUresult result = cuDevicePrimaryCtxRetain(&context, wanted);
    device = result ? device : wanted;
    return note(result ? result : cuCtxSetCurrent(context));
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int which)
{
    *properties = (struct cudaDeviceProp){.name = "simulated",
                                          .major = 9,
                                          .multiProcessorCount = 1,
                                          .maxThreadsPerMultiProcessor = 2048,
                                          .maxThreadsPerBlock = 1024,
                                          .maxGridSize = {INT32_MAX, 65535, 65535},
                                          .warpSize = 32};
    return note(cuDeviceTotalMem(&properties->totalGlobalMem, which));
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    *least = 0;
    *greatest = -1;
    return cudaSuccess;
}

/* PyTorch insists on finding many calls that the simulator lacks. */
static CUresult unsupported(void)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *how)
{
    cuGetProcAddress(name, function, (int)version, flags, NULL);
    *function = *function ? *function : (void *)unsupported;
    if (how)
        *how = cudaDriverEntryPointSuccess;
    return cudaSuccess;
}

AS(cudaDriverGetVersion, (int *version), cuDriverGetVersion(version))
AS(cudaDeviceSynchronize, (void), cuCtxSynchronize())
AS(cudaDeviceCanAccessPeer, (int *can, int from, int to), cuDeviceCanAccessPeer(can, from, to))

static CUresult reach(int peer)
{
    CUcontext context;
    CUresult result = cuDevicePrimaryCtxRetain(&context, peer);
    return result ? result : cuCtxEnablePeerAccess(context, 0);
}

AS(cudaDeviceEnablePeerAccess, (int peer, unsigned flags), flags ? CUDA_ERROR_INVALID_VALUE : reach(peer))

/* ---- Memory ---- */

static CUresult copy_between(void *to, int to_device, const void *from, int from_device, size_t bytes,
                             CUstream stream)
{
    CUcontext contexts[2];
    cuDevicePrimaryCtxRetain(&contexts[0], to_device);
    cuDevicePrimaryCtxRetain(&contexts[1], from_device);
    return cuMemcpyPeerAsync((uintptr_t)to, contexts[0], (uintptr_t)from, contexts[1], bytes, stream);
}

static CUresult open_handle(void **ptr, cudaIpcMemHandle_t handle, unsigned flags)
{
    CUipcMemHandle same;
    memcpy(&same, &handle, sizeof same);
    return cuIpcOpenMemHandle((CUdeviceptr *)ptr, same, flags);
}

AS(cudaMalloc, (void **ptr, size_t bytes), cuMemAlloc((CUdeviceptr *)ptr, bytes))
AS(cudaFree, (void *ptr), ptr ? cuMemFree((uintptr_t)ptr) : CUDA_SUCCESS)
AS(cudaMemGetInfo, (size_t * free_bytes, size_t *total_bytes), cuMemGetInfo(free_bytes, total_bytes))
AS(cudaMemcpyAsync, (void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t stream),
   ((void)kind, cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, bytes, stream)))
AS(cudaMemcpyPeerAsync,
   (void *to, int to_device, const void *from, int from_device, size_t bytes, cudaStream_t stream),
   copy_between(to, to_device, from, from_device, bytes, stream))
AS(cudaMemsetAsync, (void *to, int byte, size_t bytes, cudaStream_t stream),
   cuMemsetD8Async((uintptr_t)to, (unsigned char)byte, bytes, stream))
AS(cudaIpcGetMemHandle, (cudaIpcMemHandle_t * handle, void *ptr),
   cuIpcGetMemHandle((CUipcMemHandle *)handle, (uintptr_t)ptr))
AS(cudaIpcOpenMemHandle, (void **ptr, cudaIpcMemHandle_t handle, unsigned flags),
   open_handle(ptr, handle, flags))
AS(cudaIpcCloseMemHandle, (void *ptr), cuIpcCloseMemHandle((uintptr_t)ptr))

/* ---- Streams and events ---- */

AS(cudaStreamCreateWithPriority, (cudaStream_t * stream, unsigned flags, int priority),
   cuStreamCreateWithPriority(stream, flags, priority))
AS(cudaStreamSynchronize, (cudaStream_t stream), cuStreamSynchronize(stream))
AS(cudaStreamQuery, (cudaStream_t stream), cuStreamQuery(stream))
AS(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned flags),
   cuStreamWaitEvent(stream, event, flags))
AS(cudaEventCreateWithFlags, (cudaEvent_t * event, unsigned flags),
   cuEventCreate(event, flags & ~cudaEventInterprocess))
AS(cudaEventDestroy, (cudaEvent_t event), cuEventDestroy(event))
AS(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), cuEventRecord(event, stream))
AS(cudaEventRecordWithFlags, (cudaEvent_t event, cudaStream_t stream, unsigned flags),
   flags ? CUDA_ERROR_NOT_SUPPORTED : cuEventRecord(event, stream))
AS(cudaEventQuery, (cudaEvent_t event), cuEventQuery(event))
AS(cudaEventSynchronize, (cudaEvent_t event), cuEventSynchronize(event))

/* No event crosses processes here. The exporter waits for its own, and the importer gets a new one. */
AS(cudaIpcGetEventHandle, (cudaIpcEventHandle_t * handle, cudaEvent_t event),
   (memset(handle, 0, sizeof *handle), cuEventSynchronize(event)))
AS(cudaIpcOpenEventHandle, (cudaEvent_t * event, cudaIpcEventHandle_t handle),
   ((void)handle, cuEventCreate(event, 0)))

/* ---- Graphs ---- */

AS(cudaStreamBeginCapture, (cudaStream_t stream, enum cudaStreamCaptureMode mode),
   cuStreamBeginCapture(stream, (CUstreamCaptureMode)mode))
AS(cudaStreamEndCapture, (cudaStream_t stream, cudaGraph_t *graph), cuStreamEndCapture(stream, graph))
AS(cudaStreamIsCapturing, (cudaStream_t stream, enum cudaStreamCaptureStatus *status),
   cuStreamIsCapturing(stream, (CUstreamCaptureStatus *)status))
AS(cudaStreamGetCaptureInfo,
   (cudaStream_t stream, enum cudaStreamCaptureStatus *status, unsigned long long *id, cudaGraph_t *graph,
    const cudaGraphNode_t **last, const cudaGraphEdgeData **edges, size_t *count),
   cuStreamGetCaptureInfo(stream, (CUstreamCaptureStatus *)status, (cuuint64_t *)id, graph, last,
                          (const CUgraphEdgeData **)edges, count))
AS(cudaThreadExchangeStreamCaptureMode, (enum cudaStreamCaptureMode * mode),
   cuThreadExchangeStreamCaptureMode((CUstreamCaptureMode *)mode))
AS(cudaGraphGetNodes, (cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count),
   cuGraphGetNodes(graph, nodes, count))
AS(cudaGraphInstantiateWithFlags, (cudaGraphExec_t * made, cudaGraph_t graph, unsigned long long flags),
   cuGraphInstantiateWithFlags(made, graph, flags))
AS(cudaGraphLaunch, (cudaGraphExec_t graph, cudaStream_t stream), cuGraphLaunch(graph, stream))
AS(cudaGraphDestroy, (cudaGraph_t graph), cuGraphDestroy(graph))
AS(cudaGraphExecDestroy, (cudaGraphExec_t graph), cuGraphExecDestroy(graph))

/* ---- Kernels, as nvcc's code launches them ---- */

// NOLINTBEGIN(bugprone-reserved-identifier)
unsigned __cudaPushCallConfiguration(void)
{
    return 1; /* anything but 0 skips the launch */
}
// NOLINTEND(bugprone-reserved-identifier)
