/* The order in which a lane looks for memory that it does not have, cheapest and least binding first.
 *
 * Within the headroom it would rather grow than touch another lane. Past it, it would rather take, wait or
 * move pages than grow. At the limit it gathers every free byte, and only then refuses. */
#include "pool/miss.h"

#include "base/error.h"
#include "pool/observe.h"

#define MOST_SMALL_SPAN_BYTES (4 * MIB)
#define MOST_SEGMENT_BYTES GIB

/* ---- The lane's own memory ---- */

void miss_choose_span(struct miss *miss)
{
    struct lane *lane = miss->lane;
    uint64_t bytes = miss->request.bytes;
    bool thrifty = pool_is_thrifty(miss->pool);
    bool crowded = atomic_load(&miss->pool->crowded);
    uint64_t wish = 0;
    lock_take(&lane->lock);
    if (miss->side == SIDE_SMALL) {
        wish = min_u64(power_of_two_ceil(lane->heap.held_bytes[SIDE_SMALL] / 2), MOST_SMALL_SPAN_BYTES);
        wish = max_u64(thrifty ? wish / 4 : wish, LEAST_SPAN_BYTES);
    } else {
        uint64_t segment = power_of_two_ceil(bytes);
        lane->segment_bytes = max_u64(segment, lane->segment_bytes >> (segment < lane->segment_bytes / 4));
        if (crowded && !thrifty && lane->kind != FOREBAY_LANE_GRAPH)
            wish = min_u64(lane->segment_bytes, min_u64(lane->peak_live_bytes, MOST_SEGMENT_BYTES));
    }
    lane->heap.shelf_below_bytes = thrifty ? 0 : LARGE_BYTES;
    if (lane->heap.least_depth != (crowded ? 1 : 2)) { /* each of many lanes pays for its shelves in memory */
        lane->heap.least_depth = crowded ? 1 : 2;
        heap_size_shelves(&lane->heap);
    }
    lock_release(&lane->lock);
    miss->span_bytes = max_u64(bytes, wish ? (uint64_t)1 << log2_floor(wish) : 0);
    miss->joins_spans = !crowded;
}

/* Lets the lane's own large holes merge with their neighbours in the commons. */
static bool give_own_holes(struct miss *miss)
{
    lock_take(&miss->lane->lock);
    uint64_t given =
        lane_give(miss->pool, miss->lane, &(struct giving){.sides = 1 << SIDE_LARGE, .unrecorded = true});
    lock_release(&miss->lane->lock);
    return given != 0;
}

/* ---- Within the headroom ---- */

static bool try_idle(struct miss *miss, bool any_side)
{
    struct commons *commons = &miss->pool->commons;
    struct means means = {.any_side = any_side};
    commons_refresh(commons, NULL, UINT64_MAX);
    if (try_place(miss, means))
        return true;
    while (commons_refresh(commons, &miss->unfinished, miss->span_bytes))
        if (try_place(miss, means))
            return true;
    return false;
}

static uint64_t allowance_bytes(const struct miss *miss, uint64_t demand_bytes)
{
    uint64_t headroom = min_u64(headroom_bytes(miss->pool, demand_bytes), MAX_BLOCK_BYTES);
    return round_up(demand_bytes + headroom, miss->pool->backing.page_bytes);
}

/* ---- Past the headroom ---- */

/* A sweep of a whole crowd holds the pool's lock for long, and then every lane misses at once. */
static bool try_richest_lanes(struct miss *miss)
{
    enum { MOST_LANES = 8 };
    for (unsigned lanes = 0; lanes < MOST_LANES && sweep_richest_lane(miss->pool, &miss->unfinished); lanes++)
        if (try_idle(miss, true))
            return true;
    return false;
}

static bool try_other_lanes(struct miss *miss)
{
    sweep_lanes(miss->pool, miss->own.own ? miss->lane : NULL, &miss->unfinished);
    lock_take(&miss->lane->lock);
    bool served = take_from_lane(miss); /* the sweep may have brought its parcels home */
    lock_release(&miss->lane->lock);
    if (served || try_idle(miss, true))
        return true;
    census_await_records(miss->pool);
    return try_idle(miss, true);
}

/* Records what this thread can, and what frees on FOREBAY_STREAM_ALL are waiting for. */
static void record_nearby(struct miss *miss)
{
    forebay_pool *pool = miss->pool;
    if (miss->lane != miss->call->lane)
        call_record(miss->call);
    if (miss->call->stream != CU_STREAM_PER_THREAD)
        thread_record(pool);
    if (atomic_load(&pool->ready->unsent_blocks))
        fence_all_frees(pool);
}

/* Streams that take turns with one buffer each have little live at once, yet their kernels overlap only if
 * each has a buffer of its own. The device runs this many streams side by side by default. */
static bool try_own_buffer(struct miss *miss)
{
    enum { HARDWARE_QUEUES = 8 };
    forebay_pool *pool = miss->pool;
    return pool->headroom.unit == SIZE_UNSET && miss->can_queue && pool->commons.cooling &&
           !atomic_load(&pool->counts[LEGACY_FENCES]) &&
           try_place(miss, (struct means){.any_side = true,
                                          .grow_to_bytes = HARDWARE_QUEUES * miss->request.bytes});
}

static bool try_waiting(struct miss *miss, uint64_t allowance)
{
    bool patient = miss->can_queue || miss->lane->kind == FOREBAY_LANE_READY;
    return patient &&
           (try_place(miss, (struct means){.any_side = true, .wait = true, .grow_to_bytes = allowance}) ||
            try_inbox_wait(miss));
}

static bool fence(struct miss *miss, enum wide_fence kind)
{
    bool fenced;
    miss->status = fence_lanes(miss->pool, kind, &fenced);
    return fenced && !miss->status;
}

static bool try_past_headroom(struct miss *miss, uint64_t demand_bytes)
{
    forebay_pool *pool = miss->pool;
    uint64_t allowance = allowance_bytes(miss, demand_bytes);
    struct means grow = {.any_side = true, .grow_to_bytes = allowance};
    if (atomic_load(&pool->crowded) && (try_richest_lanes(miss) || (miss->can_queue && try_inbox_wait(miss))))
        return true;
    if (pool->backing.mapped_bytes > allowance + allowance / 16)
        census_doubt(pool);
    record_nearby(miss);
    if (try_other_lanes(miss) || try_place(miss, grow) || try_own_buffer(miss) ||
        try_waiting(miss, allowance))
        return true;

    enum wide_fence kind = pool->fence == FENCE_CONTEXT ? WIDE_CONTEXT : WIDE_LEGACY;
    if (census_stranded_bytes(pool, miss->lane, kind) > headroom_bytes(pool, demand_bytes) &&
        fence(miss, kind) && (try_other_lanes(miss) || try_place(miss, grow) || try_waiting(miss, allowance)))
        return true;
    return miss->status || try_place(miss, (struct means){.any_side = true,
                                                          .wait = miss->can_queue,
                                                          .move = backing_has_pages(&pool->backing),
                                                          .rather_move_at = allowance,
                                                          .grow_to_bytes = UINT64_MAX});
}

/* ---- At the limit ---- */

static bool try_everything(struct miss *miss)
{
    struct means means = {.any_side = true, .wait = true, .move = true, .grow_to_bytes = UINT64_MAX};
    return try_idle(miss, true) || try_place(miss, means);
}

static bool try_at_limit(struct miss *miss)
{
    /* Lanes are drained one by one while they run, so look again until one pass finds nothing new. */
    enum { MOST_PASSES = 4 };
    uint64_t drained = 0;
    for (unsigned pass = 0; pass < MOST_PASSES; pass++) {
        if (!drain_lanes(miss->pool, &drained))
            miss->status = fail_host_memory();
        if (miss->status || (pass && !drained))
            break;
        miss->fence_forbidden = false;
        call_record(miss->call);
        if (try_everything(miss))
            return true;
        if (largest_fit_bytes(miss->pool) < miss->request.bytes) /* no fence can help */
            continue;
        if ((fence(miss, WIDE_LEGACY) && try_everything(miss)) || miss->status)
            return true;
        /* With nothing to fence it tries all the same: lanes may have recorded since the last try. */
        fence(miss, WIDE_CONTEXT);
        miss->fence_forbidden = has_unfenced_memory(miss->pool);
        if (miss->status || try_everything(miss))
            return true;
    }
    return miss_is_over(miss);
}

/* Where other threads are at work on a few large blocks, the holes are soon different ones. */
static void nap_or_refuse(struct miss *miss)
{
    enum { MOST_NAPS = 8 };
    miss->wants_nap = miss->naps < MOST_NAPS && census_hole_may_open(miss->pool, miss->request.bytes);
    if (!miss->wants_nap)
        miss->status = refuse(miss->pool, miss->request.bytes, miss->chunks_stuck || miss->fence_forbidden);
}

/* ---- All the steps ---- */

static bool try_growth(struct miss *miss, uint64_t demand_bytes)
{
    return try_place(miss, (struct means){.grow_to_bytes = allowance_bytes(miss, demand_bytes)});
}

void miss_search(struct miss *miss)
{
    forebay_pool *pool = miss->pool;
    if (try_idle(miss, false))
        return;
    if (miss->side == SIDE_LARGE && miss->joins_spans && give_own_holes(miss) && try_idle(miss, false))
        return;

    observe_range_push("forebay: grow or reclaim");
    clear_vacated(pool, &miss->unfinished);
    uint64_t demand_bytes = census_demand_bytes(pool, miss->request.bytes);
    if (!try_growth(miss, demand_bytes) && !try_idle(miss, true)) {
        census_watch(pool, miss->lane);
        if (miss->joins_spans && atomic_load(&pool->crowded)) /* it has just seen the crowd */
            miss_choose_span(miss);
        if (!try_growth(miss, demand_bytes) && !try_past_headroom(miss, demand_bytes) && !try_at_limit(miss))
            nap_or_refuse(miss);
    }
    if (miss->address)
        pool->demand_bytes = demand_bytes;
    uint64_t shared_bytes =
        min_u64(allowance_bytes(miss, pool->demand_bytes), backing_capacity_bytes(&pool->backing) / 2);
    atomic_store(&pool->share_bytes, shared_bytes / max_u64(atomic_load(&pool->open_lanes), 1));
    observe_range_pop();
}
