/* Contexts, and each thread's stack of them. A handle outlives its context, and then gets a new id. */
#include "sim/memory.h"
#include "sim/stream.h"

static struct handles contexts = {HANDLES_OF(struct context), .reuse_at_once = true};
static struct context *primaries[MOST_DEVICES];
static uint64_t newest_id;

struct context *current_context(void)
{
    const struct thread *self = &this_thread;
    return self->context_depth ? self->contexts[self->context_depth - 1] : NULL;
}

CUresult context_find(CUcontext handle, struct context **context)
{
    *context = handle ? handle_exists(&contexts, handle) : current_context();
    if (!*context)
        return CUDA_ERROR_INVALID_CONTEXT;
    return (*context)->id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

static struct context *context_new(CUdevice device, bool primary)
{
    struct context *made = handle_new(&contexts);
    made->device = device;
    made->primary = primary;
    return made;
}

static void start(struct context *context)
{
    context->legacy = stream_new_default(context);
    context->id = ++newest_id;
}

void context_drain(struct context *context)
{
    struct clock *all = work_since(context, 0, false);
    work_wait(all);
    clock_release(all);
}

void contexts_visit(void (*visit)(void *context, void *argument), void *argument)
{
    handles_visit(&contexts, visit, argument);
}

static void stop(struct context *context)
{
    while (context->busy[false] || context->busy[true])
        context_drain(context);
    context->id = 0;
    streams_end_with(context);
    events_end_with(context);
    modules_end_with(context);
    memory_end_with(context);
    memset(context->peers, 0, sizeof context->peers);
    context->flags = 0;
    clear_sticky_fault();
}

CUresult sim_cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device)
{
    TRY(valid(handle));
    TRY(device_check(device));
    if (!primaries[device])
        primaries[device] = context_new(device, true);
    if (!primaries[device]->id)
        start(primaries[device]);
    primaries[device]->retains++;
    *handle = (CUcontext)primaries[device];
    return CUDA_SUCCESS;
}

CUresult sim_cuDevicePrimaryCtxRelease(CUdevice device)
{
    TRY(device_check(device));
    if (!primaries[device] || !primaries[device]->retains)
        return CUDA_ERROR_INVALID_CONTEXT;
    return --primaries[device]->retains ? CUDA_SUCCESS : sim_cuDevicePrimaryCtxReset(device);
}

CUresult sim_cuDevicePrimaryCtxReset(CUdevice device)
{
    TRY(device_check(device));
    if (primaries[device] && primaries[device]->id)
        stop(primaries[device]);
    return CUDA_SUCCESS;
}

CUresult sim_cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    TRY(valid(flags && active));
    TRY(device_check(device));
    *flags = 0;
    *active = primaries[device] && primaries[device]->id;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxCreate(CUcontext *handle, unsigned flags, CUdevice device)
{
    (void)flags;
    TRY(valid(handle));
    TRY(device_check(device));
    struct context *made = context_new(device, false);
    start(made);
    *handle = (CUcontext)made;
    return sim_cuCtxPushCurrent(*handle);
}

CUresult sim_cuCtxDestroy(CUcontext handle)
{
    TRY(valid(handle));
    struct context *context = handle_find(&contexts, handle);
    if (!context || context->primary)
        return misuse(CUDA_ERROR_INVALID_CONTEXT, "context %p is dead or primary", (void *)handle);
    stop(context);
    handle_free(&contexts, context);
    if (current_context() == context)
        this_thread.context_depth--;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxGetCurrent(CUcontext *handle)
{
    TRY(valid(handle));
    *handle = (CUcontext)current_context();
    return CUDA_SUCCESS;
}

static CUresult put_on_stack(CUcontext handle, unsigned depth)
{
    struct context *context = handle_find(&contexts, handle);
    if (!context)
        return misuse(CUDA_ERROR_INVALID_CONTEXT, "context %p is dead", (void *)handle);
    if (depth > MOST_STACKED_CONTEXTS)
        return misuse(CUDA_ERROR_OUT_OF_MEMORY, "contexts are pushed and never popped");
    this_thread.contexts[depth - 1] = context;
    this_thread.context_depth = depth;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxSetCurrent(CUcontext handle)
{
    unsigned depth = this_thread.context_depth;
    if (handle)
        return put_on_stack(handle, depth ? depth : 1);
    this_thread.context_depth = depth ? depth - 1 : 0;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxPushCurrent(CUcontext handle)
{
    TRY(valid(handle));
    return put_on_stack(handle, this_thread.context_depth + 1);
}

CUresult sim_cuCtxPopCurrent(CUcontext *handle)
{
    if (!this_thread.context_depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (handle)
        *handle = (CUcontext)current_context();
    this_thread.context_depth--;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxGetFlags(unsigned *flags)
{
    TRY(valid(flags));
    *flags = current_context()->flags;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxSetFlags(unsigned flags)
{
    current_context()->flags = flags;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxGetId(CUcontext handle, unsigned long long *id)
{
    struct context *context = NULL;
    TRY(valid(id));
    TRY(context_find(handle, &context));
    *id = context->id;
    return CUDA_SUCCESS;
}

CUresult context_get_device(CUcontext handle, CUdevice *device)
{
    struct context *context = NULL;
    TRY(valid(device));
    TRY(context_find(handle, &context));
    *device = context->device;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxGetDevice(CUdevice *device)
{
    return context_get_device(NULL, device);
}

CUresult context_synchronize(CUcontext handle)
{
    struct context *context = NULL;
    TRY(context_find(handle, &context));
    TRY(captures_break(context, false, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED));
    context_drain(context);
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxSynchronize(void)
{
    return context_synchronize(NULL);
}

CUresult sim_cuCtxEnablePeerAccess(CUcontext handle, unsigned flags)
{
    struct context *context = current_context(), *peer = NULL;
    TRY(valid(handle && flags == 0));
    TRY(context_find(handle, &peer));
    if (peer->device == context->device || !device_reaches(context->device, peer->device))
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    if (context->peers[peer->device] == peer->id)
        return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
    context->peers[peer->device] = peer->id;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxDisablePeerAccess(CUcontext handle)
{
    struct context *context = current_context(), *peer = NULL;
    TRY(valid(handle));
    TRY(context_find(handle, &peer));
    if (context->peers[peer->device] != peer->id)
        return CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
    context->peers[peer->device] = 0;
    return CUDA_SUCCESS;
}
