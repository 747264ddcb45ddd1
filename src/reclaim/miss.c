/* The miss: where a lane looks for memory that it cannot have at once, cheapest and least binding first. The
 * table at the end of this file is the whole order.
 *
 * Within the headroom it would rather grow than touch another lane. Past it, it would rather take, wait or
 * move pages than grow. At the limit it gathers every free byte, and only then refuses. */
#include "base/error.h"
#include "base/process.h"
#include "observe/observe.h"
#include "order/joined.h"
#include "reclaim/private.h"

struct miss {
    struct reclaim *reclaim;
    struct call *call;
    struct lane *lane; /* the call's, or the ready lane */
    const struct request *request;
    struct want want;
    struct clock *own;
    bool can_queue;      /* it waits on the GPU; otherwise the host must */
    bool must_keep_room; /* it may overflow, and has yet to work out how far it may grow */
    uint64_t peak_bytes; /* of live bytes, if this request is served; from the first try at growth on */
    struct supply supply;
    struct stamp_memo unfinished;
    bool saw_unfinished; /* on memory that would have served */
    bool fence_forbidden;

    /* Setting either ends the miss. */
    uint64_t address;
    forebay_status status;
};

/* Every function from here on that returns a bool returns this. */
static bool is_over(const struct miss *miss)
{
    return miss->address || miss->status;
}

/* ---- One try ---- */

/* Gets behind a grant's stamps, and makes the block from it. A grant that cannot be used goes back as it
 * came. */
static bool accept(struct miss *miss, struct grant *grant)
{
    struct commons *commons = miss->reclaim->commons;
    struct clock *clock = lane_clock(miss->lane);
    bool queues = miss->can_queue && stamp_set_count(grant->waits);
    miss->status = streams_wait(miss->reclaim->streams, grant->waits, queues ? miss->call->stream : NULL);
    if (!miss->status && queues)
        grant->seq = clock_stamp(clock);
    if (!miss->status)
        miss->address = lane_accept(miss->lane, miss->request, grant);
    if (!miss->address) {
        miss->status = miss->status ? miss->status : fail_host_memory();
        if (grant->large)
            commons_put_large(commons, grant->large, (struct stamp){clock, grant->seq}, grant->waits);
        else
            commons_put_span(commons, grant->extent, NULL, (struct stamp){clock, grant->seq}, grant->waits);
    }
    stamp_set_drop(grant->waits);
    /* The new stamp outlasts a free on another stream, by when this one may be destroyed. */
    if (queues && lane_name(miss->lane)->kind == FOREBAY_LANE_EXPLICIT)
        call_record(miss->call);
    return true;
}

static bool end_try(struct miss *miss, forebay_status status, struct grant *grant)
{
    if (status != FOREBAY_E_OUT_OF_MEMORY)
        miss->status = status;
    return status ? is_over(miss) : accept(miss, grant);
}

static bool try_at_once(struct miss *miss)
{
    miss->address = lane_alloc(miss->lane, miss->request);
    return is_over(miss);
}

/* A request that may overflow leaves some of the device free. If the live blocks alone leave it no room, no
 * other step can help, and the refusal is spared their cost. */
static bool keep_room(struct miss *miss)
{
    struct usage usage = commons_usage(miss->reclaim->commons);
    miss->must_keep_room = false;
    miss->supply.device_bytes =
        reclaim_bytes_before_overflow(miss->reclaim, usage.mapped_bytes, miss->request->bytes);
    if (usage.live_bytes + miss->request->bytes > miss->supply.device_bytes)
        miss->status = fail(FOREBAY_E_OUT_OF_MEMORY, "out of memory on the device: requested %s, live %s",
                            size_text(miss->request->bytes).text, size_text(usage.live_bytes).text);
    return is_over(miss);
}

static bool try_supply(struct miss *miss, struct filter filter, uint64_t grow_to_bytes, bool move)
{
    struct commons *commons = miss->reclaim->commons;
    struct grant grant;
    if (!move && grow_to_bytes <= commons_mapped_bytes(commons))
        return false;
    if (miss->must_keep_room && keep_room(miss))
        return true;
    miss->status = move ? poll_free_pages(miss->reclaim, &miss->unfinished) : FOREBAY_OK;
    miss->supply.grow_to_bytes = grow_to_bytes;
    miss->supply.move = move;
    filter.own = miss->own;
    if (!miss->status)
        end_try(miss, commons_supply(commons, &miss->want, &filter, &miss->supply, &grant), &grant);
    return is_over(miss);
}

static uint64_t headroom_bytes(const struct miss *miss)
{
    struct lanes_outlook outlook = lanes_outlook(miss->reclaim->lanes);
    return policy_headroom_bytes(outlook.headroom, commons_limit_bytes(miss->reclaim->commons) != UINT64_MAX,
                                 miss->peak_bytes, outlook.headroom_bytes);
}

static uint64_t most_stranded_bytes(const struct miss *miss)
{
    return policy_stranded_bytes(lanes_outlook(miss->reclaim->lanes).headroom, headroom_bytes(miss));
}

static uint64_t allowance_bytes(const struct miss *miss)
{
    return round_up(miss->peak_bytes + headroom_bytes(miss), miss->reclaim->facts->unit_bytes);
}

/* ---- Within the headroom ---- */

/* Asks the driver about the best holes, a few stamps at a time. */
static bool try_finished_work(struct miss *miss)
{
    struct stamp stamps[4];
    lane_poll_frees(miss->call->lane, &miss->unfinished);
    if (try_at_once(miss))
        return true;
    for (size_t vain = 0, count;
         vain < MOST_VAIN_POLLS &&
         (count = commons_list_pending(miss->reclaim->commons, &miss->want, miss->own, &miss->unfinished,
                                       stamps, COUNT_OF(stamps)));) {
        bool progress = false;
        for (size_t i = 0; i < count; i++) {
            bool finished = stamp_poll_once(&miss->unfinished, stamps[i]);
            progress |= finished;
            vain += !finished;
            miss->saw_unfinished |= !finished;
        }
        if (progress && try_at_once(miss))
            return true;
    }
    return try_at_once(miss); /* other threads may have seen stamps pass meanwhile */
}

static bool try_joined_streams(struct miss *miss)
{
    return miss->call->capturing && lane_reuse_joined(miss->lane, capture_is_joined, miss->call->stream) &&
           try_at_once(miss);
}

static bool try_growth(struct miss *miss)
{
    process_may_wait();
    lanes_note_peak(miss->reclaim->lanes);
    struct usage usage = commons_usage(miss->reclaim->commons);
    miss->peak_bytes = max_u64(usage.peak_bytes, usage.live_bytes + miss->request->bytes);
    return try_supply(miss, (struct filter){0}, allowance_bytes(miss), false);
}

/* ---- Past the headroom ---- */

static bool try_other_lanes(struct miss *miss)
{
    struct streams *streams = miss->reclaim->streams;
    /* First it records what this thread can, and what frees on FOREBAY_STREAM_ALL are waiting for. */
    if (miss->lane != miss->call->lane)
        call_record(miss->call);
    if (miss->call->stream != CU_STREAM_PER_THREAD)
        thread_record(streams);
    streams_fence_frees_on_all(streams);
    lanes_scavenge(miss->reclaim->lanes, miss->lane, most_stranded_bytes(miss), &miss->unfinished);
    streams_tidy(streams);
    return try_finished_work(miss) || try_growth(miss);
}

static bool try_growth_for_overlap(struct miss *miss)
{
    struct option_size headroom = lanes_outlook(miss->reclaim->lanes).headroom;
    return miss->can_queue && miss->saw_unfinished &&
           try_supply(miss, (struct filter){0},
                      policy_overlap_bytes(headroom, miss->peak_bytes, miss->request->bytes), false);
}

/* A capturing stream cannot wait on the GPU, and would rather grow than wait on the host. */
static bool try_waiting(struct miss *miss)
{
    struct grant grant;
    struct filter filter = {.own = miss->own, .others = IF_RECORDED};
    return (miss->can_queue || lane_name(miss->lane)->kind == FOREBAY_LANE_READY) &&
           end_try(miss, commons_take(miss->reclaim->commons, &miss->want, &filter, NULL, &grant), &grant);
}

static bool try_stranded_memory(struct miss *miss)
{
    struct streams *streams = miss->reclaim->streams;
    struct lanes_outlook outlook = lanes_outlook(miss->reclaim->lanes);
    bool for_others = outlook.stranded_other_bytes > most_stranded_bytes(miss);
    if (!for_others && outlook.stranded_default_bytes <= headroom_bytes(miss))
        return false;
    bool by_context = for_others || streams_fence_policy(streams) == FENCE_CONTEXT;
    bool forbidden = false;
    miss->status = streams_fence(streams, by_context ? WIDE_CONTEXT : WIDE_LEGACY, false, &forbidden);
    return miss->status || (!forbidden && (try_other_lanes(miss) || try_waiting(miss)));
}

static bool try_moving_pages(struct miss *miss)
{
    return try_supply(miss, (struct filter){.others = miss->can_queue ? IF_RECORDED : IF_DONE},
                      allowance_bytes(miss), true);
}

/* ---- At the limit ---- */

static bool could_supply(struct miss *miss, struct filter filter)
{
    filter.own = miss->own;
    filter.any_page = true;
    return commons_could_supply(miss->reclaim->commons, &miss->want, &filter, miss->supply.device_bytes);
}

/* What moving is to pages: gives free chunks back, if that makes room for the request. */
static bool try_releasing_chunks(struct miss *miss)
{
    struct reclaim *reclaim = miss->reclaim;
    struct filter filter = {.others = IF_RECORDED, .any_page = true};
    if (!(commons_has_chunks(reclaim->commons) || miss->supply.no_addresses) || !could_supply(miss, filter))
        return false;
    uint64_t mapped_bytes = commons_mapped_bytes(reclaim->commons);
    uint64_t needed = round_up(miss->want.bytes + miss->want.alignment, reclaim->facts->unit_bytes);
    bool by_limit = miss->supply.device_bytes == UINT64_MAX && !miss->supply.no_addresses;
    uint64_t keep_bytes = by_limit ? excess(commons_usage(reclaim->commons).most_bytes, needed) : 0;
    if (by_limit && mapped_bytes <= keep_bytes)
        return false;
    if (streams_fence_policy(reclaim->streams) != FENCE_NEVER) /* the driver waits for the whole device */
        miss->status = wait_and_release(reclaim, keep_bytes);
    if (miss->supply.no_addresses) /* it may have given some back */
        miss->supply = (struct supply){.device_bytes = UINT64_MAX};
    else
        miss->fence_forbidden |= commons_mapped_bytes(reclaim->commons) == mapped_bytes;
    return miss->status || try_supply(miss, filter, UINT64_MAX, true);
}

static bool try_all_recorded(struct miss *miss)
{
    return try_finished_work(miss) ||
           try_supply(miss, (struct filter){.others = IF_RECORDED}, UINT64_MAX, true) ||
           try_supply(miss, (struct filter){.others = IF_RECORDED, .any_page = true}, UINT64_MAX, true) ||
           try_releasing_chunks(miss);
}

/* It tries again even if the fence had nothing to record, since lanes may have recorded since the last try.
 */
static bool try_fence(struct miss *miss, enum wide_fence fence)
{
    bool forbidden = false;
    miss->status = streams_fence(miss->reclaim->streams, fence, true, &forbidden);
    miss->fence_forbidden |= forbidden && fence == WIDE_CONTEXT;
    return miss->status || try_all_recorded(miss);
}

/* *changed says that other threads' doings may have spoilt the try. */
static bool try_every_byte_once(struct miss *miss, bool *changed)
{
    *changed = false;
    if (!lanes_drain(miss->reclaim->lanes)) {
        miss->status = fail_host_memory();
        return true;
    }
    miss->fence_forbidden = false;
    call_record(miss->call);
    if (try_all_recorded(miss))
        return true;
    if (!could_supply(miss, (struct filter){.others = IF_FENCED})) /* no fence can help */
        return false;
    if (try_fence(miss, WIDE_LEGACY) || try_fence(miss, WIDE_CONTEXT))
        return true;
    *changed = !miss->fence_forbidden;
    return false;
}

static bool try_every_byte(struct miss *miss)
{
    /* Other threads take and free all the while, and a lane may cache a new span just after it has been
     * drained. So it looks again a few times, until a pass in which the commons stood still. Memory that
     * another thread has in transit is sure to arrive soon, so those passes do not count. */
    enum { MOST_PASSES = 8 };
    struct commons *commons = miss->reclaim->commons;
    bool changed = true;
    for (unsigned passes = 0, step = 0; changed && passes < MOST_PASSES;) {
        struct commons_totals before = commons_totals(commons);
        if (try_every_byte_once(miss, &changed))
            return true;
        struct commons_totals after = commons_totals(commons);
        struct usage usage = commons_usage(commons);
        bool fits = usage.taken_bytes + miss->want.bytes <= usage.most_bytes;
        changed |= after.handovers != before.handovers;
        changed |= fits && (after.in_transit || after.transits != before.transits);
        passes += !(fits && after.in_transit);
        while (fits && after.in_transit && commons_totals(commons).transits == after.transits)
            back_off(step++);
    }
    return false;
}

static bool refuse(struct miss *miss)
{
    enum refusal cause = miss->fence_forbidden       ? REFUSED_FENCE
                         : miss->supply.no_addresses ? REFUSED_ADDRESSES
                                                     : REFUSED_FULL;
    miss->status = reclaim_refuse(miss->reclaim, miss->request->bytes, cause);
    return true;
}

static bool (*const steps[])(struct miss *) = {
    try_finished_work,      /* memory whose work has ended by now */
    try_joined_streams,     /* in a capture, memory that its side streams have done with */
    try_growth,             /* new memory, within the headroom */
    try_other_lanes,        /* what idle lanes cache, and what busy ones keep past their budgets */
    try_growth_for_overlap, /* new memory, where a wait would make streams take turns */
    try_waiting,            /* memory behind a wait on the GPU */
    try_stranded_memory,    /* the same after a wide fence, if idle lanes strand more than the headroom */
    try_moving_pages,       /* free pages from elsewhere, and then new memory up to the limit */
    try_every_byte,         /* all that any lane has, behind both wide fences and waits on the host */
    refuse,
};

forebay_status reclaim_miss(struct reclaim *reclaim, struct call *call, struct lane *lane,
                            const struct request *request, bool may_overflow, uint64_t *address)
{
    *address = lane_alloc(lane, request);
    if (*address)
        return FOREBAY_OK;
    struct miss miss = {.reclaim = reclaim,
                        .call = call,
                        .lane = lane,
                        .request = request,
                        .want = lane_want(lane, request),
                        .own = lane_own_clock(lane),
                        .can_queue = call->can_queue && lane == call->lane,
                        .must_keep_room = may_overflow,
                        .supply = {.device_bytes = UINT64_MAX},
                        .status = call_enter(call)};
    observe_range_push("forebay: grow or reclaim");
    for (size_t step = 0; !is_over(&miss); step++)
        steps[step](&miss);
    observe_range_pop();
    if (miss.address && miss.peak_bytes)
        commons_raise_peak(reclaim->commons, miss.peak_bytes);
    *address = miss.address;
    return miss.status;
}
