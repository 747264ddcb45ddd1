/* Events. One holds the clock of its latest record, so one that was never recorded is complete. */
#include "sim/stream.h"

enum { CONTEXT_RECORD_VERSION = 12050 };

struct event {
    struct handle handle;
    struct context *context;
    bool recorded;
    struct clock *clock;
    struct capture_mark mark;
    uint64_t refusals;
};

static struct handles events = {HANDLES_OF(struct event)};

static CUresult event_find(CUevent handle, struct event **event)
{
    *event = handle_find(&events, handle);
    if (*event)
        return CUDA_SUCCESS;
    misuse(CUDA_ERROR_INVALID_HANDLE, "event %p is dead", (void *)handle);
    return CUDA_ERROR_INVALID_HANDLE;
}

static CUresult event_find_in(CUevent handle, const struct context *context, struct event **event)
{
    TRY(event_find(handle, event));
    if ((*event)->context != context)
        return misuse(CUDA_ERROR_INVALID_HANDLE, "event %p belongs to another context", (void *)handle);
    return CUDA_SUCCESS;
}

static void event_end(struct event *event)
{
    clock_set(&event->clock, NULL);
    handle_free(&events, event);
    gauges[FOREBAY_SIM_LIVE_EVENTS]--;
}

static void end_if_in(void *event, void *context)
{
    if (((struct event *)event)->context == context)
        event_end(event);
}

void events_end_with(struct context *context)
{
    handles_visit(&events, end_if_in, context);
}

CUresult sim_cuEventCreate(CUevent *handle, unsigned flags)
{
    TRY(valid(handle &&
              !(flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS))));
    struct event *made = handle_new(&events);
    made->context = current_context();
    gauges[FOREBAY_SIM_LIVE_EVENTS]++;
    *handle = (CUevent)made;
    return CUDA_SUCCESS;
}

CUresult sim_cuEventDestroy(CUevent handle)
{
    struct event *event = NULL;
    TRY(event_find(handle, &event));
    event_end(event);
    return CUDA_SUCCESS;
}

static void set(struct event *event, struct clock *clock, struct capture_mark mark)
{
    clock_set(&event->clock, clock);
    event->mark = mark;
    event->recorded = true;
    event->refusals = 0;
}

CUresult sim_cuEventRecord(CUevent handle, CUstream stream)
{
    struct stream *on = NULL;
    struct event *event = NULL;
    TRY(stream_use(stream, &on));
    TRY(event_find_in(handle, on->context, &event));
    if (on->capture)
        set(event, NULL, capture_record(on));
    else
        set(event, timeline_now(stream_timeline(on)), (struct capture_mark){0});
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxRecordEvent(CUcontext handle, CUevent event)
{
    struct context *context = NULL;
    struct event *found = NULL;
    if (setting(FOREBAY_SIM_DRIVER_VERSION) < CONTEXT_RECORD_VERSION)
        return misuse(CUDA_ERROR_NOT_SUPPORTED, "a driver of this version has no such call");
    TRY(context_find(handle, &context));
    TRY(event_find_in(event, context, &found));
    TRY(captures_break(context, false, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED));
    set(found, work_since(context, 0, false), (struct capture_mark){0});
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamWaitEvent(CUstream stream, CUevent handle, unsigned flags)
{
    struct stream *waiter = NULL;
    struct event *event = NULL;
    if (flags)
        return CUDA_ERROR_NOT_SUPPORTED;
    TRY(stream_use(stream, &waiter));
    TRY(event_find(handle, &event));
    if (event->mark.capture_id)
        return capture_wait(waiter, event->mark);
    if (!waiter->capture)
        gauges[FOREBAY_SIM_TIES] += timeline_wait(stream_timeline(waiter), event->clock);
    else if (event->recorded)
        return capture_break(waiter->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    return CUDA_SUCCESS;
}

CUresult sim_cuEventQuery(CUevent handle)
{
    struct event *event = NULL;
    TRY(event_find(handle, &event));
    if (event->mark.capture_id)
        return capture_refuse_query(event->mark);
    TRY(work_query(event->clock, &event->refusals));
    clock_set(&event->clock, NULL);
    return CUDA_SUCCESS;
}

CUresult sim_cuEventSynchronize(CUevent handle)
{
    struct event *event = NULL;
    TRY(event_find(handle, &event));
    if (event->mark.capture_id)
        return capture_refuse_query(event->mark);
    work_wait(event->clock);
    return CUDA_SUCCESS;
}
