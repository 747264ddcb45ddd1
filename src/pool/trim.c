/* Giving memory back to the driver: on request, and past the release threshold. */
#include "base/error.h"
#include "pool/call.h"
#include "pool/observe.h"
#include "pool/reclaim.h"

static forebay_status release_cooled(forebay_pool *pool, uint64_t keep_bytes)
{
    struct stamp_memo unfinished = {0};
    commons_refresh(&pool->commons, &unfinished, UINT64_MAX);
    clear_vacated(pool, &unfinished);
    return shrink_to(pool, keep_bytes);
}

static bool add_if_recorded(struct stamp_set **set, struct stamp stamp)
{
    return !stamp_is_recorded(stamp) || stamp_set_add(set, stamp);
}

static bool gather_waits(const forebay_pool *pool, struct stamp_set **waits)
{
    bool complete = true;
    for (const struct block *block = pool->commons.cooling; block; block = block->next)
        for (uint32_t i = 0; i < range_stamp_count(block); i++)
            complete &= add_if_recorded(waits, range_stamp(block, i));
    for (const struct vacated *old = pool->vacated; old; old = old->next)
        for (uint32_t i = 0; i < stamp_set_count(old->stamps); i++)
            complete &= add_if_recorded(waits, old->stamps->stamps[i]);
    return complete;
}

/* Lets go of the pool's lock while it waits. */
static forebay_status fence_and_wait(forebay_pool *pool)
{
    struct stamp_set *waits = NULL;
    bool fenced;
    forebay_status status = has_unfenced_memory(pool) ? fence_lanes(pool, WIDE_LEGACY, &fenced) : FOREBAY_OK;
    if (!status && has_unfenced_memory(pool))
        status = fence_lanes(pool, WIDE_CONTEXT, &fenced);
    if (!status && !gather_waits(pool, &waits))
        status = fail_host_memory();
    pthread_mutex_unlock(&pool->lock);
    for (uint32_t i = 0; i < stamp_set_count(waits) && !status; i++) {
        status = stamp_wait_on_host(waits->stamps[i]);
        pool_count(pool, HOST_WAITS, 1);
    }
    stamp_set_drop(waits);
    pthread_mutex_lock(&pool->lock);
    return status;
}

static forebay_status trim_locked(forebay_pool *pool, uint64_t keep_bytes)
{
    uint64_t drained;
    if (pool->backing.mapped_bytes <= keep_bytes && !pool->vacated)
        return FOREBAY_OK;
    forebay_status status = drain_lanes(pool, &drained) ? thread_record(pool) : fail_host_memory();
    if (!status)
        status = release_cooled(pool, keep_bytes);
    if (!status && (pool->backing.mapped_bytes > keep_bytes || !keep_bytes)) {
        status = fence_and_wait(pool);
        if (!status)
            status = release_cooled(pool, keep_bytes);
    }
    /* The headroom starts again from what is live now. */
    pool->crowd_bytes = pool->crowd_lanes = pool->trading_lanes = pool->transit_bytes = 0;
    pool->moved_bytes = 0;
    atomic_store(&pool->crowded, false);
    pool->demand_bytes = census_live_bytes(pool);
    lanes_retire(pool);
    return status;
}

forebay_status pool_trim(forebay_pool *pool, uint64_t keep_bytes)
{
    struct visit visit;
    forebay_status status = pool_enter(pool, &visit);
    if (status)
        return status;
    observe_range_push("forebay: trim");
    pthread_mutex_lock(&pool->lock);
    status = trim_locked(pool, keep_bytes);
    pthread_mutex_unlock(&pool->lock);
    observe_range_pop();
    context_leave(&visit);
    return status;
}

forebay_status forebay_pool_trim(forebay_pool *pool, size_t keep_bytes)
{
    forebay_status status = pool_check(pool);
    if (status)
        return status;
    status = pool_trim(pool, keep_bytes);
    if (status == FOREBAY_E_CONTEXT_LOST)
        pool_release_lost(pool);
    if (!status)
        registry_reap();
    return status;
}

void pool_release_lost(forebay_pool *pool)
{
    uint64_t drained;
    pthread_mutex_lock(&pool->lock);
    if (backing_has_pages(&pool->backing) && pool->backing.mapped_bytes) {
        drain_lanes(pool, &drained);
        EACH_LANE (lane, pool) /* after this nothing asks the driver about the dead events */
            if (!stamp_is_done(clock_newest(&lane->clock)) && lane->kind != FOREBAY_LANE_GRAPH)
                clock_finish(&lane->clock, clock_issue(&lane->clock));
        release_cooled(pool, 0);
    }
    pthread_mutex_unlock(&pool->lock);
}

static void record_on(forebay_pool *pool, forebay_stream stream)
{
    struct call call;
    if (!call_begin(&call, pool, stream)) {
        call_record(&call);
        call_end(&call);
    }
}

static bool is_over_threshold(forebay_pool *pool, uint64_t threshold_bytes, uint64_t *keep_bytes)
{
    if (pool->backing.mapped_bytes <= threshold_bytes)
        return false;
    *keep_bytes = census_live_bytes(pool) + threshold_bytes;
    return pool->backing.mapped_bytes >= *keep_bytes + pool->backing.page_bytes;
}

void pool_release_idle(forebay_pool *pool, forebay_stream stream)
{
    struct stamp_memo unfinished;
    struct visit visit;
    uint64_t keep_bytes;
    uint64_t threshold_bytes = atomic_load(&pool->release_threshold_bytes);
    if (threshold_bytes == UINT64_MAX || process_is_over())
        return;
    if (stream)
        record_on(pool, stream);
    if (pthread_mutex_trylock(&pool->lock) != 0)
        return;
    if (is_over_threshold(pool, threshold_bytes, &keep_bytes) && !pool_enter(pool, &visit)) {
        unfinished = (struct stamp_memo){0};
        sweep_lanes(pool, NULL, &unfinished);
        release_cooled(pool, keep_bytes);
        context_leave(&visit);
    }
    pthread_mutex_unlock(&pool->lock);
}
