/* The calls that read a pool. Apart from forebay_pool_largest_fit, they change nothing that the pool acts on.
 */
#include "base/error.h"
#include "base/host.h"
#include "base/process.h"
#include "pool/pool.h"

#include <string.h>

static void fill_stats(forebay_pool *pool, forebay_stats *stats)
{
    lanes_add_up(pool->lanes, stats);
    streams_add_up(&pool->streams, stats);
    struct commons_totals totals = commons_totals(pool->commons);
    stats->device = streams_context(&pool->streams)->device;
    stats->backing = pool->facts.kind;
    stats->limit_bytes = pool->facts.limit_bytes == UINT64_MAX ? 0 : pool->facts.limit_bytes;
    stats->page_bytes = pool->facts.unit_bytes;
    stats->peak_live_bytes = max_u64(stats->peak_live_bytes, totals.peak_large_bytes);
    stats->peak_held_bytes = max_u64(totals.peak_taken_bytes, stats->peak_live_bytes);
    stats->mapped_bytes = commons_mapped_bytes(pool->commons);
    stats->peak_mapped_bytes = max_u64(totals.peak_mapped_bytes, stats->mapped_bytes);
    stats->cached_bytes = excess(stats->mapped_bytes, stats->live_bytes);
    stats->pages_moved = totals.pages_moved;
    stats->host_bytes = host_bytes_in_use();
    stats->refusals = atomic_load(&pool->refusals);
}

forebay_status forebay_pool_stats(forebay_pool *pool, forebay_stats *stats)
{
    forebay_stats all;
    if (!pool || process_is_forked())
        return pool_check(pool);
    if (!stats || stats->size < sizeof stats->size)
        return fail(FOREBAY_E_INVALID, "set stats->size to sizeof(forebay_stats) first");
    fill_stats(pool, &all);
    all.size = min_u64(stats->size, sizeof all);
    memcpy(stats, &all, all.size);
    return FOREBAY_OK;
}

forebay_status forebay_pool_reset_peaks(forebay_pool *pool)
{
    forebay_status status = pool_check(pool);
    if (status)
        return status;
    lanes_reset_peaks(pool->lanes);
    commons_reset_peaks(pool->commons);
    return FOREBAY_OK;
}

forebay_status pool_largest_fit(forebay_pool *pool, bool drain, size_t *bytes)
{
    struct visit visit;
    bool any;
    forebay_status status = pool_check(pool);
    if (!status)
        status = streams_enter(&pool->streams, &visit);
    if (status)
        return status;
    status = !drain || lanes_drain(pool->lanes, &any) ? FOREBAY_OK : fail_host_memory();
    *bytes = reclaim_largest_fit(pool->reclaim);
    context_leave(&visit);
    return status;
}

forebay_status forebay_pool_largest_fit(forebay_pool *pool, size_t *bytes)
{
    return bytes ? pool_largest_fit(pool, true, bytes)
                 : fail(FOREBAY_E_INVALID, "the place for the size is NULL");
}

static forebay_status check_walk(const forebay_pool *pool, bool has_visit)
{
    if (!pool || process_is_forked())
        return pool_check(pool);
    return has_visit ? FOREBAY_OK : fail(FOREBAY_E_INVALID, "the function to call is NULL");
}

forebay_status forebay_pool_lanes(forebay_pool *pool, void (*visit)(const forebay_lane_stats *, void *),
                                  void *user)
{
    forebay_status status = check_walk(pool, visit != NULL);
    return status || lanes_each_lane(pool->lanes, visit, user) ? status : fail_host_memory();
}

forebay_status forebay_pool_blocks(forebay_pool *pool, void (*visit)(const forebay_block_info *, void *),
                                   void *user)
{
    forebay_status status = check_walk(pool, visit != NULL);
    return status || lanes_each_block(pool->lanes, visit, user) ? status : fail_host_memory();
}

forebay_status forebay_pool_validate(forebay_pool *pool)
{
    forebay_status status = pool_check(pool);
    if (status)
        return status;
    const char *fault = commons_check(pool->commons);
    fault = fault ? fault : lanes_check(pool->lanes);
    return fault ? fail(FOREBAY_E_CORRUPTED, "the pool's records are wrong: %s", fault) : FOREBAY_OK;
}
