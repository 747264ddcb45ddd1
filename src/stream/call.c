/* The full way from a stream to its lane: contexts, captures, new streams and exited threads. */
#include "base/error.h"
#include "order/cache.h"
#include "stream/fast.h"
#include "stream/guests.h"

#include <unistd.h>

forebay_status call_enter(struct call *call)
{
    forebay_status status = call->entered ? FOREBAY_OK : streams_enter(call->streams, &call->visit);
    call->entered = !status;
    return status;
}

static void call_leave(struct call *call)
{
    if (call->entered)
        context_leave(&call->visit);
    call->entered = false;
}

static forebay_status open_lane(struct call *call, const struct lane_name *name, struct lane **lane,
                                bool *made)
{
    *lane = lanes_open(call->streams->lanes, name, made);
    return *lane ? FOREBAY_OK : fail_host_memory();
}

static bool takes_guests(const struct call *call)
{
    return streams_flags(call->streams) & SLOW_READY_ONLY;
}

/* With the pool's context entered. */
static forebay_status open_guest_lane(struct call *call, CUcontext owner, struct lane_name name)
{
    bool made;
    forebay_status status = guest_name_lane(call->streams, owner, &name);
    return status ? status : open_lane(call, &name, &call->guest_lane, &made);
}

/* Another context's legacy stream passes for an explicit one, since the pool can name only its own. A context
 * that has been destroyed has no work, and needs no lane. */
static forebay_status meet_guest(struct call *call, CUcontext current)
{
    unsigned long long id;
    CUresult result = driver.cuCtxGetId(current, &id);
    if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_INVALID_CONTEXT)
        return FOREBAY_OK;
    struct lane_name name = {.kind = FOREBAY_LANE_EXPLICIT};
    if (call->stream == CU_STREAM_PER_THREAD) {
        name = thread_lane_name();
        name.id = process_thread_id();
    }
    return open_guest_lane(call, current, name);
}

/* The pool's context is not the current one: supply it, or make the call a guest's. */
static forebay_status meet_context(struct call *call)
{
    CUcontext current = NULL;
    forebay_status status = DRIVER(cuCtxGetCurrent, &current);
    if (!status)
        status = call_enter(call);
    if (status || current) {
        call->guest = !status && current != call->streams->context.handle;
        return call->guest && takes_guests(call) ? meet_guest(call, current) : status;
    }
    call_leave(call);
    return DRIVER(cuCtxSetCurrent, call->streams->context.handle);
}

static struct lane *find_cached(struct streams *streams, const struct lane_name *name)
{
    struct lane *lane = thread_lock_lane(&this_thread, streams, name->kind, name->value);
    if (lane) {
        lane_pin(lane);
        lane_unlock(lane);
    }
    return lane;
}

/* name is NULL for a capturing stream, which must be the pool's own. */
static forebay_status check_stream_context(struct call *call, const struct lane_name *name)
{
    CUcontext owner = NULL;
    forebay_status status = call_enter(call);
    if (!status)
        status = context_of_stream(call->stream, &owner);
    if (status || owner == call->streams->context.handle)
        return status;
    CUcontext green = NULL; /* in which a pool may have been made, under context=current */
    if (!driver.cuStreamGetCtx(call->stream, &green) && green == call->streams->context.handle)
        return FOREBAY_OK;
    if (name && takes_guests(call))
        return open_guest_lane(call, owner, *name);
    return fail(FOREBAY_E_WRONG_CONTEXT,
                "stream %p %sbelongs to another device or context than this pool, which is on device %d",
                (void *)call->stream, name ? "" : "is capturing, and ", call->streams->context.device);
}

/* The lane of a stream outside any capture. */
static forebay_status find_lane(struct call *call, struct lane_name *name, struct lane **lane)
{
    struct streams *streams = call->streams;
    bool made;
    *lane = find_cached(streams, name);
    if (*lane)
        return FOREBAY_OK;
    *lane = lanes_find(streams->lanes, name);
    if (!*lane) {
        forebay_status status =
            name->kind == FOREBAY_LANE_EXPLICIT ? check_stream_context(call, name) : FOREBAY_OK;
        if (call->guest_lane && !call->guest) {
            *lane = call->guest_lane;
            lane_pin(*lane);
            return FOREBAY_OK;
        }
        name->ours = name->kind == FOREBAY_LANE_EXPLICIT &&
                     cache_with_stream(&streams->context, call->stream, NULL, NULL);
        if (name->kind == FOREBAY_LANE_PER_THREAD) {
            name->id = process_thread_id();
            thread_hook_exit();
        }
        if (!status)
            status = open_lane(call, name, lane, &made);
        if (status)
            return status;
    }
    *thread_cached_lane(&this_thread, streams, name->kind, name->value) =
        (struct cached_lane){streams->id, *lane};
    return FOREBAY_OK;
}

/* The lane for a capturing stream's work from before and after the capture. An explicit stream's id cannot
 * be asked now, so its handle must do. If that lane is really a destroyed stream's, or there is none, the
 * stamp is on a clock that only a context fence moves, and that covers this stream too. */
static forebay_status find_real_lane(struct call *call, struct lane **lane)
{
    if (call->stream == CU_STREAM_PER_THREAD) {
        struct lane_name name = thread_lane_name();
        return find_lane(call, &name, lane);
    }
    *lane = lanes_find_by_handle(call->streams->lanes, FOREBAY_LANE_EXPLICIT, (uintptr_t)call->stream);
    if (!*lane) {
        *lane = call->streams->ready;
        lane_pin(*lane);
    }
    return FOREBAY_OK;
}

/* Two threads on one stream must not use its graph's lane before the first has tied it to the graph. */
static struct mutex opening_graphs = MUTEX_OF_RANK(RANK_GRAPH_OPENING);

static forebay_status open_graph_lane(struct call *call, struct lane_name *name, CUgraph graph)
{
    assert_holds(RANK_GRAPH_OPENING);
    bool made = false;
    forebay_status status = call_enter(call);
    if (!status && call->stream != CU_STREAM_PER_THREAD)
        status = check_stream_context(call, NULL);
    if (!status)
        status = capture_watch(&call->streams->context, call->stream, name->value);
    if (!status)
        status = find_real_lane(call, &name->real);
    if (status)
        return status;
    status = open_lane(call, name, &call->lane, &made);
    if (!status && made)
        status = capture_tie_clock(graph, lane_clock(call->lane));
    if (status && call->lane)
        lanes_disown(call->streams->lanes, call->lane);
    lane_unpin(name->real);
    return status;
}

static forebay_status find_graph_lane(struct call *call)
{
    CUstreamCaptureStatus capture;
    cuuint64_t id = 0;
    CUgraph graph = NULL;
    call->capturing = true;
    forebay_status status = DRIVER(cuStreamGetCaptureInfo, call->stream, &capture, &id, &graph, NULL, NULL);
    if (status)
        return status;
    if (capture != CU_STREAM_CAPTURE_STATUS_ACTIVE) /* broken: no graph will come of it */
        return find_real_lane(call, &call->lane);
    struct lane_name name = {.kind = FOREBAY_LANE_GRAPH,
                             .value = id,
                             .id = id,
                             .stream = call->stream == CU_STREAM_PER_THREAD ? thread_lane_name().stream
                                                                            : (uintptr_t)call->stream};
    mutex_lock(&opening_graphs);
    call->lane = lanes_find(call->streams->lanes, &name);
    if (!call->lane)
        status = open_graph_lane(call, &name, graph);
    mutex_unlock(&opening_graphs);
    return status;
}

/* Orders a new PTDS after the one that the driver has forgotten, which only the legacy fence still reaches.
 * *behind says whether that fence was allowed. */
static forebay_status follow_forgotten_stream(struct call *call, bool *behind)
{
    struct clock *clock = lane_clock(call->lane);
    *behind = call->streams->fence != FENCE_NEVER && wide_fence_begin(&call->streams->context, WIDE_LEGACY);
    if (!*behind)
        return FOREBAY_OK;
    clock_reopen(clock);
    forebay_status status = clock_record(clock, CU_STREAM_LEGACY, NULL);
    wide_fence_end();
    atomic_fetch_add(&call->streams->fences[WIDE_LEGACY], 1);
    return status ? status : stamp_wait(clock_last_recorded(clock), call->stream);
}

/* After the exit hook, the name of the PTDS may come to mean a new and empty stream. A call that cannot be
 * ordered after the old one goes to the ready lane, where only the context fence frees its memory. */
static forebay_status begin_late(struct call *call)
{
    unsigned long long id = 0;
    forebay_status status = call_enter(call);
    if (!status)
        status = DRIVER(cuStreamGetId, call->stream, &id);
    bool behind = !status && *lane_thread_word(call->lane) == id + 1;
    if (!status && !behind)
        status = follow_forgotten_stream(call, &behind);
    if (status)
        return status;
    if (behind) {
        clock_reopen(lane_clock(call->lane));
        *lane_thread_word(call->lane) = id + 1;
    } else {
        lane_unpin(call->lane);
        call->lane = call->streams->ready;
        lane_pin(call->lane);
    }
    call->late = call->can_queue = behind;
    return FOREBAY_OK;
}

static forebay_status begin_on_implicit(struct call *call)
{
    unsigned long long id = 0;
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    forebay_status status = FOREBAY_OK;
    if (driver.cuCtxGetId(NULL, &id) != CUDA_SUCCESS || id != call->streams->context.id)
        status = meet_context(call);
    if (status)
        return status;
    /* compute-sanitizer would report the probe's answer as an error, and speed is no concern under it. */
    bool asks_directly = call->stream == CU_STREAM_PER_THREAD && streams_flags(call->streams) & SLOW_OBSERVED;
    bool no_capture = !call->streams->checks || (!asks_directly && no_blocking_stream_captures());
    if (call->stream == CU_STREAM_LEGACY) {
        call->can_queue = no_capture;
        return find_lane(call, &(struct lane_name){.kind = FOREBAY_LANE_LEGACY}, &call->lane);
    }
    status = no_capture ? FOREBAY_OK : DRIVER(cuStreamIsCapturing, call->stream, &capture);
    if (status || capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return status ? status : find_graph_lane(call);
    struct lane_name name = thread_lane_name();
    call->can_queue = true;
    status = find_lane(call, &name, &call->lane);
    return !status && this_thread.exited ? begin_late(call) : status;
}

static forebay_status begin_on_explicit(struct call *call)
{
    unsigned long long id = (uintptr_t)call->stream;
    if (call->streams->checks) {
        CUstreamCaptureStatus capture;
        forebay_status status = FOREBAY_OK;
        if (driver.cuStreamIsCapturing(call->stream, &capture) != CUDA_SUCCESS) { /* for want of a context? */
            status = call_enter(call);
            if (!status)
                status = DRIVER(cuStreamIsCapturing, call->stream, &capture);
        }
        if (status || capture != CU_STREAM_CAPTURE_STATUS_NONE)
            return status ? status : find_graph_lane(call);
        status = DRIVER(cuStreamGetId, call->stream, &id);
        if (status)
            return status;
    }
    struct lane_name name = {
        .kind = FOREBAY_LANE_EXPLICIT, .value = id, .id = id, .stream = (uintptr_t)call->stream};
    call->can_queue = true;
    return find_lane(call, &name, &call->lane);
}

forebay_status call_begin(struct call *call, struct streams *streams, forebay_stream stream)
{
    forebay_status status = FOREBAY_OK;
    *call = (struct call){.streams = streams, .stream = driver_stream(stream)};
    if (streams_flags(streams) & SLOW_LOST) {
        status = call_enter(call); /* fails, and says why */
    } else if (stream == FOREBAY_STREAM_ALL) {
        call->lane = streams->ready;
        lane_pin(call->lane);
    } else if ((uintptr_t)stream <= (uintptr_t)FOREBAY_STREAM_PER_THREAD) {
        status = begin_on_implicit(call);
    } else if ((uintptr_t)stream <= (uintptr_t)FOREBAY_STREAM_ALL) {
        status = fail(FOREBAY_E_INVALID, "%p is not a stream", (void *)stream);
    } else {
        status = begin_on_explicit(call);
    }
    if (!status)
        streams_tidy(streams);
    if (status)
        call_end(call);
    return status;
}

void call_resume(struct call *call, struct streams *streams, struct lane *lane, forebay_stream stream)
{
    *call =
        (struct call){.streams = streams, .lane = lane, .stream = driver_stream(stream), .can_queue = true};
    lane_pin(lane);
    lane_unlock(lane);
}

/* A guest's stream records at every call, which spares its context a wide fence. After the exit hook, the
 * name of the PTDS may already mean a new and empty stream. */
static void record_guest(struct call *call)
{
    if (!(this_thread.exited && call->stream == CU_STREAM_PER_THREAD) && !call_enter(call))
        guest_record(call->guest_lane, call->stream);
}

void call_end(struct call *call)
{
    if (call->guest_lane)
        record_guest(call);
    if (call->late && !call_enter(call))
        clock_close(lane_clock(call->lane), call->stream);
    call_leave(call);
    if (call->guest_lane)
        lane_unpin(call->guest_lane);
    if (call->lane)
        lane_unpin(call->lane);
}

void call_record(struct call *call)
{
    struct clock *clock = lane_clock(call->lane);
    if (call->guest_lane)
        record_guest(call);
    if (call->lane == call->guest_lane)
        return;
    if (call->can_queue && stamp_is_recorded(clock_newest(clock)))
        atomic_store(&clock->asked, false);
    else if (!call->can_queue || call_enter(call))
        clock_ask(clock);
    else
        clock_record(clock, call->stream, NULL);
    lane_activate(call->lane); /* it may have been asked only so that it would come back to the roster */
}

forebay_status call_check_guest(struct call *call)
{
    call_leave(call);
    if (call->can_queue && is_outside_capture(call->stream))
        return FOREBAY_OK;
    return fail(
        FOREBAY_E_WRONG_CONTEXT,
        "a default stream cannot be ordered across two contexts during a capture; make device %d current",
        call->streams->context.device);
}

forebay_status call_follow_guest(struct call *call)
{
    struct context guest;
    struct cached *event = NULL;
    unsigned long long id;
    call_leave(call);
    CUresult result = driver.cuCtxGetId(NULL, &id);
    if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_INVALID_CONTEXT)
        return FOREBAY_OK; /* its work has gone with it */
    forebay_status status = call_check_guest(call);
    if (!status)
        status = context_current(&guest);
    if (!status)
        status = cache_take(&guest, CACHED_EVENT, &event);
    if (status)
        return status;
    status = DRIVER(cuEventRecord, event->handle, call->stream);
    if (!status)
        status = call_enter(call);
    if (!status)
        status = DRIVER(cuStreamWaitEvent, call->stream, event->handle, 0);
    cache_put(event);
    return status;
}
