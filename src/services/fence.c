/* Fences that users hand between threads: a cached event, and the capture in which it was recorded.
 * Each call first rules out what would break a capture, because the driver's own refusal does break it. */
#include "services/fence.h"

#include "base/error.h"
#include "base/host.h"
#include "order/cache.h"

struct forebay_fence {
    struct cached *event;
    bool captured;
    cuuint64_t capture_id;
};

static bool is_legacy(CUstream stream)
{
    return !stream || stream == CU_STREAM_LEGACY;
}

static forebay_status find_context(CUstream stream, struct context *context)
{
    CUcontext current = NULL;
    forebay_status status = DRIVER(cuCtxGetCurrent, &current);
    if (status)
        return status;
    *context = (struct context){.handle = current};
    if (!is_legacy(stream) && stream != CU_STREAM_PER_THREAD) {
        status = context_of_stream(stream, &context->handle);
        if (!status)
            status = DRIVER(cuCtxGetId, context->handle, &context->id);
    } else if (!current || driver.cuCtxGetId(current, &context->id) != CUDA_SUCCESS) {
        status = context_current(context);
    }
    return status || current ? status : DRIVER(cuCtxSetCurrent, context->handle);
}

static forebay_status find_capture(CUstream stream, struct stream_visit *self)
{
    /* Asking a per-thread stream queues on a lock. The legacy stream answers for all of them. */
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result =
        driver.cuStreamIsCapturing(stream == CU_STREAM_PER_THREAD ? CU_STREAM_LEGACY : stream, &capture);
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT && is_legacy(stream))
        return fail(FOREBAY_E_UNSUPPORTED,
                    "the legacy stream cannot be used while a blocking stream captures");
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
        result = driver.cuStreamIsCapturing(stream, &capture);
    if (result)
        return driver_fail(result, "cuStreamIsCapturing");
    self->capturing = capture != CU_STREAM_CAPTURE_STATUS_NONE;
    if (!self->capturing)
        return FOREBAY_OK;
    return driver_status(driver.cuStreamGetCaptureInfo(stream, &capture, &self->capture_id, NULL, NULL, NULL),
                         "cuStreamGetCaptureInfo");
}

forebay_status stream_visit_begin(CUstream stream, struct stream_visit *self)
{
    *self = (struct stream_visit){0};
    if (stream == FOREBAY_STREAM_ORIGIN || stream == FOREBAY_STREAM_ALL)
        return fail(FOREBAY_E_INVALID,
                    "FOREBAY_STREAM_ORIGIN and FOREBAY_STREAM_ALL are only for forebay_free");
    forebay_status status = driver_load();
    if (!status)
        status = find_context(stream, &self->context);
    if (!status)
        status = context_enter(&self->context, &self->visit);
    if (status)
        return status;
    status = DRIVER(cuCtxGetDevice, &self->context.device);
    if (!status)
        status = find_capture(stream, self);
    if (status)
        context_leave(&self->visit);
    return status;
}

static forebay_status record(CUstream stream, const struct stream_visit *at, forebay_fence **made)
{
    forebay_fence *fence = host_alloc(sizeof *fence);
    if (!fence)
        return fail_host_memory();
    fence->captured = at->capturing;
    fence->capture_id = at->capture_id;
    forebay_status status = cache_take(&at->context, CACHED_EVENT, &fence->event);
    if (!status)
        status = DRIVER(cuEventRecord, fence->event->handle, stream);
    if (status)
        forebay_fence_destroy(fence);
    else
        *made = fence;
    return status;
}

forebay_status forebay_fence_record(forebay_stream stream, forebay_fence **fence)
{
    struct stream_visit at;
    if (!fence)
        return fail(FOREBAY_E_INVALID, "forebay_fence_record: fence is NULL");
    *fence = NULL;
    forebay_status status = stream_visit_begin(stream, &at);
    if (status)
        return status;
    status = record(stream, &at, fence);
    context_leave(&at.visit);
    return status;
}

static forebay_status queue_wait(forebay_fence *fence, CUstream stream, const struct stream_visit *at)
{
    if (!context_is_alive(&fence->event->context))
        return fail(FOREBAY_E_CONTEXT_LOST, "the fence's context has been reset or destroyed");
    if (at->capturing && !fence->captured) {
        int done = 0;
        forebay_status status = forebay_fence_query(fence, &done);
        if (status || done)
            return status;
        return fail(FOREBAY_E_UNSUPPORTED, "a capturing stream cannot wait for unfinished work outside its "
                                           "capture; wait for the fence before the capture begins");
    }
    if (fence->captured && (is_legacy(stream) || (at->capturing && at->capture_id != fence->capture_id)))
        return fail(FOREBAY_E_UNSUPPORTED,
                    "the fence was recorded in a capture that this stream cannot join");
    return DRIVER(cuStreamWaitEvent, stream, fence->event->handle, CU_EVENT_WAIT_DEFAULT);
}

forebay_status forebay_fence_wait(forebay_fence *fence, forebay_stream stream)
{
    struct stream_visit at;
    if (!fence)
        return fail(FOREBAY_E_INVALID, "forebay_fence_wait: fence is NULL");
    forebay_status status = stream_visit_begin(stream, &at);
    if (status)
        return status;
    status = queue_wait(fence, stream, &at);
    context_leave(&at.visit);
    return status;
}

static forebay_status enter_to_ask(const forebay_fence *fence, struct visit *visit)
{
    forebay_status status = driver_load();
    if (status)
        return status;
    if (fence->captured)
        return fail(FOREBAY_E_UNSUPPORTED,
                    "the fence was recorded in a capture, so only streams of that capture can wait for it");
    return context_enter(&fence->event->context, visit);
}

forebay_status forebay_fence_query(forebay_fence *fence, int *done)
{
    struct visit visit;
    if (!fence || !done)
        return fail(FOREBAY_E_INVALID, "forebay_fence_query: fence or done is NULL");
    *done = 0;
    forebay_status status = enter_to_ask(fence, &visit);
    if (status)
        return status;
    CUresult result = driver.cuEventQuery(fence->event->handle);
    context_leave(&visit);
    *done = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? FOREBAY_OK : driver_status(result, "cuEventQuery");
}

forebay_status forebay_fence_synchronize(forebay_fence *fence)
{
    struct visit visit;
    if (!fence)
        return fail(FOREBAY_E_INVALID, "forebay_fence_synchronize: fence is NULL");
    forebay_status status = enter_to_ask(fence, &visit);
    if (status)
        return status;
    status = DRIVER(cuEventSynchronize, fence->event->handle);
    context_leave(&visit);
    return status;
}

forebay_event forebay_fence_event(const forebay_fence *fence)
{
    return fence ? fence->event->handle : NULL;
}

forebay_status forebay_fence_destroy(forebay_fence *fence)
{
    if (!fence)
        return FOREBAY_OK;
    if (fence->event && fence->captured)
        cache_discard(fence->event); /* its next holder would break the capture by a query */
    else if (fence->event)
        cache_put(fence->event);
    host_free(fence, sizeof *fence);
    return FOREBAY_OK;
}
