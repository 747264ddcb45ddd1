/* A pool's streams as a whole: their context, their flags and their counts. */
#include "base/error.h"
#include "stream/stream.h"

void streams_init(struct streams *streams, const struct context *context, const struct options *options)
{
    static _Atomic uint64_t last_id;
    streams->id = atomic_fetch_add(&last_id, 1) + 1;
    streams->context = *context;
    streams->checks = options->checks;
    streams->fence = (enum fence_policy)options->fence;
}

bool streams_set_flag(struct streams *streams, enum slow_flag flag, bool set)
{
    return (set ? atomic_fetch_or(&streams->slow_flags, flag)
                : atomic_fetch_and(&streams->slow_flags, ~(unsigned)flag)) &
           flag;
}

uint64_t streams_id(const struct streams *streams)
{
    return streams->id;
}

const struct context *streams_context(const struct streams *streams)
{
    return &streams->context;
}

struct lanes *streams_lanes(const struct streams *streams)
{
    return streams->lanes;
}

struct lane *streams_ready_lane(const struct streams *streams)
{
    return streams->ready;
}

enum fence_policy streams_fence_policy(const struct streams *streams)
{
    return streams->fence;
}

void streams_add_up(const struct streams *streams, forebay_stats *stats)
{
    stats->records = atomic_load(&streams->events.records);
    stats->waits = atomic_load(&streams->waits);
    stats->host_waits = atomic_load(&streams->host_waits);
    stats->legacy_fences = atomic_load(&streams->fences[WIDE_LEGACY]);
    stats->context_fences = atomic_load(&streams->fences[WIDE_CONTEXT]);
}

forebay_status streams_enter(struct streams *streams, struct visit *visit)
{
    if (streams_flags(streams) & SLOW_LOST) /* its handle may be dangling */
        return fail(FOREBAY_E_CONTEXT_LOST, "the pool's context on device %d has been reset or destroyed",
                    streams->context.device);
    forebay_status status = context_enter(&streams->context, visit);
    if (status == FOREBAY_E_CONTEXT_LOST)
        streams_set_flag(streams, SLOW_LOST, true);
    return status;
}

forebay_status streams_wait(struct streams *streams, const struct stamp_set *stamps, CUstream stream)
{
    forebay_status status = FOREBAY_OK;
    for (uint32_t i = 0; i < stamp_set_count(stamps) && !status; i++) {
        if (stamp_is_done(stamps->stamps[i]))
            continue;
        status = stream ? stamp_wait(stamps->stamps[i], stream) : stamp_wait_on_host(stamps->stamps[i]);
        atomic_fetch_add(stream ? &streams->waits : &streams->host_waits, 1);
    }
    return status;
}

struct lane *streams_find_open_graph(struct streams *streams, uint64_t stream, bool *surely)
{
    struct visit visit;
    struct lane *graph = stream && lanes_have_graphs(streams->lanes)
                             ? lanes_find_by_handle(streams->lanes, FOREBAY_LANE_GRAPH, stream)
                             : NULL;
    enum capture_state state = !graph || clock_is_closed(lane_clock(graph)) ? CAPTURE_ENDED : CAPTURE_UNKNOWN;
    if (state == CAPTURE_UNKNOWN && !streams_enter(streams, &visit)) {
        state = capture_state(&streams->context, lane_name(graph)->id);
        context_leave(&visit);
    }
    *surely = state == CAPTURE_OPEN;
    if (graph && state == CAPTURE_ENDED)
        lane_unpin(graph);
    return state == CAPTURE_ENDED ? NULL : graph;
}
