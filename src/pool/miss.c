/* A miss: the order in which a lane looks for memory that it does not have, cheapest and least binding first.
 *
 * Within the headroom it would rather grow than touch another lane. Past it, it would rather take, wait or
 * move pages than grow. At the limit it gathers every free byte, and only then refuses. */
#include "pool/miss.h"

#include "base/error.h"
#include "pool/observe.h"

#define MOST_SMALL_SPAN_BYTES (4 * MIB)
#define MOST_SEGMENT_BYTES GIB
#define TOP_UP_BYTES (3 * MOST_SMALL_SPAN_BYTES)

/* ---- The lane's own memory ---- */

/* With the lane's lock. The few larger blocks hold most of the shelves' bytes, so they go first. */
static bool take_from_shelves(struct miss *miss)
{
    struct heap *heap = &miss->lane->heap;
    return miss->side == SIDE_SMALL &&
           ((heap_clear_shelves(heap, miss->request.bytes / 4) && take_from_lane(miss)) ||
            (heap_clear_shelves(heap, 0) && take_from_lane(miss)));
}

static bool try_own_lane(struct miss *miss)
{
    struct lane *lane = miss->lane;
    struct awaited awaited;
    lock_take(&lane->lock);
    bool served = take_from_lane(miss) || (inbox_collect(lane, NULL) && take_from_lane(miss)) ||
                  take_from_shelves(miss);
    if (!served)
        inbox_survey(lane, &awaited);
    lock_release(&lane->lock);
    if (served)
        return true;
    miss->status = call_enter(miss->call);
    if (awaited.count && !miss->status) {
        awaited_poll(&awaited, &miss->unfinished);
        lock_take(&lane->lock);
        if (inbox_collect(lane, NULL))
            take_from_lane(miss);
        lock_release(&lane->lock);
    }
    return miss_is_over(miss);
}

/* Near the limit a lane takes no more than it needs, and fits blocks exactly. */
static bool is_thrifty(const forebay_pool *pool)
{
    return pool_held_bytes(pool) > backing_capacity_bytes(&pool->backing) / 2;
}

static void choose_span(struct miss *miss)
{
    struct lane *lane = miss->lane;
    uint64_t bytes = miss->request.bytes;
    bool thrifty = is_thrifty(miss->pool);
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
    if (atomic_load(&pool->crowded) && miss->can_queue && try_inbox_wait(miss))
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
        call_record(miss->call);
        if (try_everything(miss))
            return true;
        if (largest_fit_bytes(miss->pool) < miss->request.bytes) /* no fence can help */
            continue;
        if ((fence(miss, WIDE_LEGACY) && try_everything(miss)) || miss->status ||
            (fence(miss, WIDE_CONTEXT) && try_everything(miss)) || miss->status)
            return true;
    }
    return miss_is_over(miss);
}

/* ---- A round, under the pool's lock ---- */

static bool try_growth(struct miss *miss, uint64_t demand_bytes)
{
    return try_place(miss, (struct means){.grow_to_bytes = allowance_bytes(miss, demand_bytes)});
}

static void search(struct miss *miss)
{
    forebay_pool *pool = miss->pool;
    choose_span(miss);
    if (try_idle(miss, false))
        return;
    if (miss->side == SIDE_LARGE && miss->joins_spans && give_own_holes(miss) && try_idle(miss, false))
        return;

    observe_range_push("forebay: grow or reclaim");
    clear_vacated(pool, &miss->unfinished);
    uint64_t demand_bytes = census_demand_bytes(pool, miss->request.bytes);
    if (!try_growth(miss, demand_bytes) && !try_idle(miss, true)) {
        census_watch(pool, miss->lane);
        choose_span(miss);
        if (!try_growth(miss, demand_bytes) && !try_past_headroom(miss, demand_bytes) && !try_at_limit(miss))
            miss->status = refuse(pool, miss->request.bytes, miss->chunks_stuck);
    }
    if (miss->address)
        pool->demand_bytes = demand_bytes;
    uint64_t shared_bytes =
        min_u64(allowance_bytes(miss, pool->demand_bytes), backing_capacity_bytes(&pool->backing) / 2);
    atomic_store(&pool->share_bytes, shared_bytes / 8 * 7 / max_u64(atomic_load(&pool->open_lanes), 1));
    observe_range_pop();
}

/* A lane that is alone in its pool takes all the large ranges, as one heap packs best. */
static bool is_alone(const struct miss *miss)
{
    forebay_pool *pool = miss->pool;
    lock_take(&miss->lane->lock);
    bool steady = lane_is_steady(miss->lane);
    lock_release(&miss->lane->lock);
    return miss->joins_spans && atomic_load(&pool->open_lanes) == 1 &&
           atomic_load(&pool->release_threshold_bytes) == UINT64_MAX && pool->sides_apart && steady;
}

/* A lane that had to queue for the pool takes idle memory for a while, so as not to queue again at once. */
static void top_up(struct miss *miss)
{
    if (atomic_load(&miss->pool->crowded) && !is_thrifty(miss->pool) &&
        miss->lane->kind != FOREBAY_LANE_GRAPH)
        adopt_commons(miss, miss->side, max_u64(LARGE_BYTES, round_up(miss->span_bytes / 2, GRAIN_BYTES)),
                      TOP_UP_BYTES);
}

/* Returns whether it had to queue. Most misses are over far sooner than a thread can sleep and be woken,
 * and with more threads than cores each sleeper lets in another thread that has no memory either. Before it
 * does sleep, a lane records, since others may be queueing for what it has freed. */
static bool lock_pool(struct miss *miss)
{
    enum { TRIES = 1024, PAUSES = 8 };
    for (unsigned tries = 0; tries < TRIES; tries++) {
        if (pthread_mutex_trylock(&miss->pool->lock) == 0)
            return tries != 0;
        spin(PAUSES);
    }
    call_record(miss->call);
    pthread_mutex_lock(&miss->pool->lock);
    miss->unfinished = (struct stamp_memo){0};
    miss->slept = true;
    return true;
}

static void run_round(struct miss *miss)
{
    forebay_pool *pool = miss->pool;
    atomic_fetch_add(&miss->lane->misses, 1);
    bool queued = lock_pool(miss);
    if (!miss->slept || !try_own_lane(miss)) /* its blocks may have come home meanwhile */
        search(miss);
    if (miss->address && is_alone(miss))
        adopt_commons(miss, SIDE_LARGE, GRAIN_BYTES, UINT64_MAX);
    else if (miss->address && queued)
        top_up(miss);
    if (pool_held_bytes(pool) > pool->peak_held_bytes) {
        pool->peak_held_bytes = pool_held_bytes(pool);
        census_live_bytes(pool);
    }
    /* Others can use what this lane has left in the commons only once it is recorded. */
    bool left_some = false;
    for (const struct block *block = pool->commons.cooling; block && !left_some; block = block->next)
        left_some = range_of(block)->clock == miss->own.own && !stamp_is_recorded(range_stamp(block, 0));
    pthread_mutex_unlock(&pool->lock);
    atomic_fetch_sub(&miss->lane->misses, 1);
    if (miss->address && (left_some || (miss->waited && miss->lane->kind == FOREBAY_LANE_EXPLICIT)))
        call_record(miss->call);
}

static void wait_on_host(struct miss *miss)
{
    for (uint32_t i = 0; i < stamp_set_count(miss->host_waits) && !miss->status; i++) {
        miss->status = stamp_wait_on_host(miss->host_waits->stamps[i]);
        pool_count(miss->pool, HOST_WAITS, 1);
    }
    stamp_set_drop(miss->host_waits);
    miss->host_waits = NULL;
    miss->unfinished = (struct stamp_memo){0};
}

forebay_status lane_miss(struct call *call, struct lane *lane, const struct request *request,
                         uint64_t *address)
{
    struct miss miss = {.call = call,
                        .pool = call->pool,
                        .lane = lane,
                        .request = *request,
                        .side = side_of(request->bytes),
                        .span_bytes = request->bytes,
                        .can_queue = call->can_queue && lane == call->lane,
                        .own = {.sides = BOTH_SIDES,
                                .own = lane_reuses_in_order(call->pool, lane) ? &lane->clock : NULL,
                                .own_only_as_giver = lane->kind == FOREBAY_LANE_GRAPH}};
    atomic_store(&lane->visitor, thread_serial());
    while (!try_own_lane(&miss)) {
        pool_count(miss.pool, MISSES, 1);
        run_round(&miss);
        if (miss.host_waits)
            wait_on_host(&miss);
        if (miss_is_over(&miss))
            break;
    }
    *address = miss.address;
    return miss.address ? FOREBAY_OK : miss.status;
}
