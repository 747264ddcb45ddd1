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

bool pool_is_observed(const forebay_pool *pool)
{
    return pool->observer != NULL;
}

bool pool_may_hold(const forebay_pool *pool, uint64_t address)
{
    return commons_has_address(pool->commons, address, false);
}

bool pool_holds_address(forebay_pool *pool, uint64_t address)
{
    return commons_has_address(pool->commons, address, true);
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
    streams_set_flag(&pool->streams, SLOW_LOST, true);
}

void pool_release_idle(forebay_pool *pool, forebay_stream stream)
{
    struct call call;
    uint64_t threshold_bytes = atomic_load(&pool->release_threshold_bytes);
    if (threshold_bytes == UINT64_MAX || process_is_over())
        return;
    if (stream && !call_begin(&call, &pool->streams, stream)) {
        call_record(&call);
        lane_activate(call.lane);
        call_end(&call);
    }
    reclaim_release_idle(pool->reclaim, threshold_bytes);
}
