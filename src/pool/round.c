/* A miss from start to end: the lane's own memory first, then rounds under the pool's lock, with any wait on
 * the host between them. */
#include "pool/miss.h"

#include <time.h>

#define TOP_UP_BYTES (6 * LEAST_SEGMENT_BYTES)

/* With the lane's lock. The few larger blocks hold most of the shelves' bytes, so they go first. */
static bool take_from_shelves(struct miss *miss)
{
    struct heap *heap = &miss->lane->heap;
    return miss->side == SIDE_SMALL &&
           ((heap_clear_shelves(heap, miss->request.bytes / 4) && take_from_lane(miss)) ||
            (heap_clear_shelves(heap, 0) && take_from_lane(miss)));
}

/* With the lane's lock. */
static bool take_from_inbox(struct miss *miss)
{
    return inbox_collect(miss->lane, NULL) && take_from_lane(miss);
}

/* With the lane's lock, which it lets go of while it asks the driver. */
static bool take_after_poll(struct miss *miss)
{
    struct awaited awaited;
    inbox_survey(miss->lane, &awaited);
    if (!awaited.count)
        return false;
    lock_release(&miss->lane->lock);
    miss->status = call_enter(miss->call);
    if (!miss->status)
        awaited_poll(&awaited, &miss->unfinished);
    lock_take(&miss->lane->lock);
    return take_from_inbox(miss);
}

/* The shelves go last: merging them keeps foreign frees waiting, and the next requests find them bare. */
static bool try_own_lane(struct miss *miss)
{
    lock_take(&miss->lane->lock);
    bool served =
        take_from_lane(miss) || take_from_inbox(miss) || take_after_poll(miss) || take_from_shelves(miss);
    lock_release(&miss->lane->lock);
    if (!served && !miss->status)
        miss->status = call_enter(miss->call);
    return miss_is_over(miss);
}

/* A lane that is alone in its pool takes all the large ranges, as one heap packs best. */
static bool is_alone(const struct miss *miss)
{
    forebay_pool *pool = miss->pool;
    if (!miss->joins_spans || atomic_load(&pool->open_lanes) != 1 || !pool->sides_apart ||
        atomic_load(&pool->release_threshold_bytes) != UINT64_MAX)
        return false;
    lock_take(&miss->lane->lock);
    bool steady = lane_is_steady(miss->lane);
    lock_release(&miss->lane->lock);
    return steady;
}

/* In a crowd with room to spare, a short stay under the pool's lock matters more than a tight fit. */
static bool is_hurried(const struct miss *miss)
{
    return !miss->joins_spans && !pool_is_thrifty(miss->pool) && miss->lane->kind != FOREBAY_LANE_GRAPH;
}

/* A lane that had to queue for the pool takes idle memory for a while, so as not to queue again at once. */
static void top_up(struct miss *miss)
{
    if (miss->side == SIDE_SMALL)
        adopt_idle(miss, LARGE_BYTES / 4, TOP_UP_BYTES / 3);
    else
        adopt_idle(miss, max_u64(LARGE_BYTES, round_up(miss->span_bytes / 2, GRAIN_BYTES)), TOP_UP_BYTES);
}

/* Others can use what this lane has left in the commons only once it is recorded. */
static bool left_unrecorded(const struct miss *miss)
{
    for (const struct block *block = miss->pool->commons.cooling; block; block = block->next)
        if (range_of(block)->clock == miss->own.own && !stamp_is_recorded(range_stamp(block, 0)))
            return true;
    return false;
}

/* Returns whether it had to queue. Most misses are over far sooner than a thread can sleep and be woken,
 * and with more threads than cores each sleeper lets in another thread that has no memory either. Before it
 * does sleep, a lane records, since others may be queueing for what it has freed. */
static bool lock_pool(struct miss *miss)
{
    enum { TRIES = 128, PAUSES = 8 };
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
    bool left_some = false;
    if (!miss->slept || !try_own_lane(miss)) { /* its blocks may have come home meanwhile */
        miss_choose_span(miss);
        if (!is_hurried(miss) || !try_idle_bins(miss)) {
            miss_search(miss);
            if (miss->address && is_alone(miss))
                adopt_large_ranges(miss);
            left_some = left_unrecorded(miss);
        }
        if (miss->address && queued && is_hurried(miss))
            top_up(miss);
    }
    if (pool_held_bytes(pool) > pool->peak_held_bytes) {
        pool->peak_held_bytes = pool_held_bytes(pool);
        census_live_bytes(pool);
    }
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

static void nap(struct miss *miss)
{
    enum { NAP_NS = 50000 };
    nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    miss->naps++;
    miss->wants_nap = false;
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
        process_may_wait();
        pool_count(miss.pool, MISSES, 1);
        run_round(&miss);
        if (miss.host_waits)
            wait_on_host(&miss);
        if (miss.wants_nap)
            nap(&miss);
        if (miss_is_over(&miss))
            break;
    }
    *address = miss.address;
    return miss.address ? FOREBAY_OK : miss.status;
}
