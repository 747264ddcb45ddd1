/* A pool as the preload library and the services see it. */
#include "pool/embed.h"

#include "base/process.h"
#include "pool/pool.h"

const struct context *pool_context(const forebay_pool *pool)
{
    return streams_context(&pool->streams);
}

forebay_backing pool_backing(const forebay_pool *pool)
{
    return pool->facts.kind;
}

bool pool_may_hold(forebay_pool *pool, uint64_t address)
{
    return commons_has_address(pool->commons, address, false) || pool_has_overflowed(pool, address);
}

bool pool_holds_address(forebay_pool *pool, uint64_t address)
{
    return commons_has_address(pool->commons, address, true) || pool_has_overflowed(pool, address);
}

bool pool_has_overflowed(forebay_pool *pool, uint64_t address)
{
    return pool_tier_of(pool, (void *)(uintptr_t)address) != pool;
}

bool pool_has_pages(const forebay_pool *pool)
{
    return pool->facts.kind == FOREBAY_BACKING_VIRTUAL && !commons_has_chunks(pool->commons);
}

uint64_t pool_mapped_bytes(const forebay_pool *pool)
{
    return commons_mapped_bytes(pool->commons);
}

void pool_lose_context(forebay_pool *pool)
{
    EACH_TIER (tier, pool)
        streams_set_flag(&tier->streams, SLOW_LOST, true);
}

void pool_release_idle(forebay_pool *pool, forebay_stream stream)
{
    struct call call;
    uint64_t threshold_bytes = atomic_load(&pool->release_threshold_bytes);
    if (threshold_bytes == UINT64_MAX || process_is_over())
        return;
    EACH_TIER (tier, pool) {
        if (stream && !call_begin(&call, &tier->streams, stream)) {
            call_record(&call);
            lane_activate(call.lane);
            call_end(&call);
        }
        reclaim_release_idle(tier->reclaim, threshold_bytes);
    }
}

void pool_trim_device(forebay_pool *pool)
{
    if (!process_is_over() && reclaim_trim(pool->reclaim, 0) == FOREBAY_E_CONTEXT_LOST)
        pool_release_lost(pool);
}

void pool_stop_waiting(forebay_pool *pool)
{
    waiters_close(pool->reclaim);
}

struct holding *pool_begin_free(forebay_pool *pool, uint64_t address)
{
    return waiters_begin_free(pool->reclaim, address);
}

void pool_end_free(forebay_pool *pool, struct holding *holding)
{
    waiters_end_free(pool->reclaim, holding);
}

uint64_t pool_bytes_before_overflow(forebay_pool *pool, uint64_t mapped_bytes, uint64_t request_bytes)
{
    return reclaim_bytes_before_overflow(pool->reclaim, mapped_bytes, request_bytes);
}
