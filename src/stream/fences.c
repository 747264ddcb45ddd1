/* Recording a lane's next event for it, from somewhere that comes after the lane's stream: the legacy stream
 * for a PTDS, the whole context for any stream, or the stream itself where it is known to be alive. */
#include "base/process.h"
#include "order/cache.h"
#include "stream/guests.h"

/* ---- On the stream itself ---- */

struct narrow {
    const struct streams *streams;
    struct lane *lane;
};

/* The handle may have passed to a new stream of the library's, so the id decides. */
static void record_on_stream(void *user)
{
    const struct narrow *narrow = user;
    const struct lane_name *name = lane_name(narrow->lane);
    CUstream stream = (CUstream)(uintptr_t)name->stream;
    unsigned long long id = name->value;
    if (!unnamed_record_begin())
        return;
    if (is_outside_capture(stream) &&
        (!narrow->streams->checks || driver.cuStreamGetId(stream, &id) == CUDA_SUCCESS) && id == name->value)
        clock_record_unless_captured(lane_clock(narrow->lane), stream);
    wide_fence_end();
}

static void record_on_our_stream(struct streams *streams, struct lane *lane)
{
    if (lane_name(lane)->ours)
        cache_with_stream(&streams->context, (CUstream)(uintptr_t)lane_name(lane)->stream, record_on_stream,
                          &(struct narrow){streams, lane});
}

void streams_record_if_alive(struct streams *streams, struct lane *lane, CUstream alive)
{
    struct visit visit;
    if (lane_name(lane)->kind != FOREBAY_LANE_EXPLICIT || !(alive || lane_name(lane)->ours) ||
        streams_enter(streams, &visit))
        return;
    bool due = lane_maintain(lane);
    if (!lane_is_guest(lane)) {
        if (alive)
            record_on_stream(&(struct narrow){streams, lane});
        else if (due)
            record_on_our_stream(streams, lane);
    } else if (unnamed_record_begin()) {
        guest_record(lane, alive);
        wide_fence_end();
    }
    context_leave(&visit);
}

/* ---- The wide fences ---- */

struct wide {
    struct streams *streams;
    enum wide_fence fence;
    bool counted;
    bool forbidden; /* for some lane */
};

static forebay_status record_wide(struct streams *streams, enum wide_fence fence, struct clock *clock)
{
    if (fence == WIDE_LEGACY || driver.cuCtxRecordEvent)
        return clock_record(clock, fence == WIDE_LEGACY ? CU_STREAM_LEGACY : NULL, streams->context.handle);
    uint64_t seq = clock_issue(clock);
    forebay_status status = driver_status(driver.cuCtxSynchronize(), "cuCtxSynchronize");
    if (!status)
        clock_finish(clock, seq);
    atomic_fetch_add(&streams->host_waits, 1);
    return status;
}

static bool is_allowed(const struct wide *wide)
{
    enum fence_policy policy = wide->streams->fence;
    return wide->fence == WIDE_CONTEXT ? policy != FENCE_NEVER : policy == FENCE_AUTO;
}

static bool begin(const struct wide *wide)
{
    return is_allowed(wide) && wide_fence_begin(&wide->streams->context, wide->fence);
}

/* Captures are looked for before each record, to keep the window in which one can begin short. */
static forebay_status fence_lane(struct lane *lane, void *user)
{
    struct wide *wide = user;
    struct streams *streams = wide->streams;
    record_on_our_stream(streams, lane);
    if (stamp_is_recorded(clock_newest(lane_clock(lane))) ||
        (wide->fence == WIDE_LEGACY && lane_name(lane)->kind > FOREBAY_LANE_PER_THREAD))
        return FOREBAY_OK;
    forebay_status status = FOREBAY_OK;
    bool forbidden = lane_is_guest(lane) ? !is_allowed(wide) : !begin(wide);
    if (!forbidden && lane_is_guest(lane)) {
        status = guest_fence(lane, wide->fence, &forbidden);
    } else if (!forbidden) {
        status = record_wide(streams, wide->fence, lane_clock(lane));
        wide_fence_end();
    }
    wide->forbidden |= forbidden;
    if (forbidden)
        return FOREBAY_OK;
    lane_activate(lane); /* the record has answered the request that would have brought it back */
    atomic_fetch_add(&streams->fences[wide->fence], !status && !wide->counted);
    wide->counted |= !status;
    return status;
}

forebay_status streams_fence(struct streams *streams, enum wide_fence fence, bool all, bool *forbidden)
{
    struct wide wide = {.streams = streams, .fence = fence};
    /* Finding that out lane by lane would cost a walk of all that is stranded, at every miss. */
    *forbidden = !all && !begin(&wide);
    if (*forbidden)
        return FOREBAY_OK;
    if (!all)
        wide_fence_end();
    forebay_status status = lanes_each_unrecorded(streams->lanes, all, fence_lane, &wide);
    *forbidden = wide.forbidden;
    return status;
}

void streams_note_free_on_all(struct streams *streams)
{
    atomic_store(&streams->has_frees_on_all, true);
}

void streams_fence_frees_on_all(struct streams *streams)
{
    if (!atomic_exchange(&streams->has_frees_on_all, false))
        return;
    struct stamp newest = clock_newest(lane_clock(streams->ready));
    fence_lane(streams->ready, &(struct wide){.streams = streams, .fence = WIDE_CONTEXT});
    if (!stamp_is_recorded(newest))
        streams_note_free_on_all(streams);
    lane_activate(streams->ready);
}

void streams_tidy(struct streams *streams)
{
    struct visit visit;
    bool forbidden;
    if (!lanes_need_tidying(streams->lanes) || streams_enter(streams, &visit))
        return;
    struct stamp_memo unfinished = {0};
    process_may_wait();
    lanes_scavenge(streams->lanes, NULL, UINT64_MAX, &unfinished);
    if (policy_too_many_dead_lanes(lanes_retire(streams->lanes, &unfinished)) &&
        !streams_fence(streams, WIDE_CONTEXT, true, &forbidden))
        lanes_scavenge(streams->lanes, NULL, UINT64_MAX, &unfinished);
    context_leave(&visit);
}
