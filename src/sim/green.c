/* Green contexts. Their streams work with the memory and the events of the device's primary context, and
 * differ from its own only in the context that they name. A share of the processors means nothing here. */
#include "sim/stream.h"

CUresult sim_cuDeviceGetDevResource(CUdevice device, void *resource, int type)
{
    (void)type;
    TRY(valid(resource));
    return device_check(device);
}

CUresult sim_cuDevResourceGenerateDesc(void **description, void *resources, unsigned count)
{
    TRY(valid(description && resources && count));
    *description = resources;
    return CUDA_SUCCESS;
}

/* The handle is that of a context in which nothing runs. */
CUresult sim_cuGreenCtxCreate(void **handle, void *description, CUdevice device, unsigned flags)
{
    CUcontext primary = NULL;
    TRY(valid(handle && description && flags));
    TRY(sim_cuDevicePrimaryCtxRetain(&primary, device));
    TRY(sim_cuCtxCreate((CUcontext *)handle, 0, device));
    current_context()->green_of = (struct context *)primary;
    return sim_cuCtxPopCurrent(NULL);
}

CUresult sim_cuGreenCtxDestroy(void *handle)
{
    CUdevice device = 0;
    TRY(context_get_device(handle, &device));
    TRY(sim_cuCtxDestroy(handle));
    return sim_cuDevicePrimaryCtxRelease(device);
}

CUresult sim_cuGreenCtxStreamCreate(CUstream *handle, void *green, unsigned flags, int priority)
{
    struct context *context = NULL;
    TRY(valid(handle && green && flags == CU_STREAM_NON_BLOCKING));
    TRY(context_find(green, &context));
    TRY(sim_cuCtxPushCurrent((CUcontext)context->green_of));
    sim_cuStreamCreateWithPriority(handle, flags, priority);
    ((struct stream *)*handle)->green = context;
    return sim_cuCtxPopCurrent(NULL);
}
