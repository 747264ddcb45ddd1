/* The driver calls that forebay makes: X(name, version of its typedef in cudaTypedefs.h).
 * Each is asked for at that version, since a newer one may take other arguments. */
#ifndef FOREBAY_DRIVER_CALLS_H
#define FOREBAY_DRIVER_CALLS_H

#define DRIVER_CALLS(X)                         \
    X(cuCtxGetId, 12000)                        \
    X(cuStreamIsCapturing, 10000)               \
    X(cuStreamGetId, 12000)                     \
    X(cuInit, 2000)                             \
    X(cuDriverGetVersion, 2020)                 \
    X(cuGetErrorName, 6000)                     \
    X(cuGetErrorString, 6000)                   \
    X(cuDeviceGet, 2000)                        \
    X(cuDeviceGetCount, 2000)                   \
    X(cuDeviceGetName, 2000)                    \
    X(cuDeviceGetAttribute, 2000)               \
    X(cuDeviceTotalMem, 3020)                   \
    X(cuDeviceCanAccessPeer, 4000)              \
    X(cuDevicePrimaryCtxRetain, 7000)           \
    X(cuDevicePrimaryCtxRelease, 11000)         \
    X(cuDevicePrimaryCtxReset, 11000)           \
    X(cuDevicePrimaryCtxGetState, 7000)         \
    X(cuCtxCreate, 3020)                        \
    X(cuCtxDestroy, 4000)                       \
    X(cuCtxGetCurrent, 4000)                    \
    X(cuCtxSetCurrent, 4000)                    \
    X(cuCtxPushCurrent, 4000)                   \
    X(cuCtxPopCurrent, 4000)                    \
    X(cuCtxGetDevice, 2000)                     \
    X(cuCtxSynchronize, 2000)                   \
    X(cuCtxEnablePeerAccess, 4000)              \
    X(cuCtxDisablePeerAccess, 4000)             \
    X(cuStreamCreate, 2000)                     \
    X(cuStreamDestroy, 4000)                    \
    X(cuStreamGetCtx, 9020)                     \
    X(cuStreamQuery, 2000)                      \
    X(cuStreamSynchronize, 2000)                \
    X(cuStreamWaitEvent, 3020)                  \
    X(cuStreamBeginCapture, 10010)              \
    X(cuStreamEndCapture, 10000)                \
    X(cuStreamGetCaptureInfo, 11030)            \
    X(cuThreadExchangeStreamCaptureMode, 10010) \
    X(cuEventCreate, 2000)                      \
    X(cuEventDestroy, 4000)                     \
    X(cuEventRecord, 2000)                      \
    X(cuEventQuery, 2000)                       \
    X(cuEventSynchronize, 2000)                 \
    X(cuUserObjectCreate, 11030)                \
    X(cuUserObjectRelease, 11030)               \
    X(cuGraphRetainUserObject, 11030)           \
    X(cuGraphGetNodes, 10000)                   \
    X(cuGraphGetEdges, 10000)                   \
    X(cuGraphInstantiateWithFlags, 11040)       \
    X(cuGraphLaunch, 10000)                     \
    X(cuGraphExecDestroy, 10000)                \
    X(cuGraphDestroy, 10000)                    \
    X(cuMemGetInfo, 3020)                       \
    X(cuMemAlloc, 3020)                         \
    X(cuMemAllocManaged, 6000)                  \
    X(cuMemFree, 3020)                          \
    X(cuMemHostAlloc, 2020)                     \
    X(cuMemFreeHost, 2000)                      \
    X(cuMemHostRegister, 6050)                  \
    X(cuMemHostUnregister, 4000)                \
    X(cuMemGetAddressRange, 3020)               \
    X(cuMemGetAllocationGranularity, 10020)     \
    X(cuMemAddressReserve, 10020)               \
    X(cuMemAddressFree, 10020)                  \
    X(cuMemCreate, 10020)                       \
    X(cuMemRelease, 10020)                      \
    X(cuMemMap, 10020)                          \
    X(cuMemUnmap, 10020)                        \
    X(cuMemSetAccess, 10020)                    \
    X(cuIpcGetMemHandle, 4010)                  \
    X(cuIpcOpenMemHandle, 11000)                \
    X(cuIpcCloseMemHandle, 4010)                \
    X(cuPointerGetAttribute, 4000)              \
    X(cuMemcpyPeerAsync, 4000)                  \
    X(cuMemcpyAsync, 4000)                      \
    X(cuMemsetD8Async, 3020)                    \
    X(cuModuleLoadData, 2000)                   \
    X(cuModuleUnload, 2000)                     \
    X(cuModuleGetFunction, 2000)                \
    X(cuLaunchKernel, 4000)

#endif
