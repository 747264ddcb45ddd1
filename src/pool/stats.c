/* The calls that read a pool. Apart from forebay_pool_largest_fit, they change nothing that the pool acts
 * on. */
#include "base/error.h"
#include "base/host.h"
#include "base/process.h"
#include "pool/pool.h"

#include <string.h>

static void fill_tier(forebay_pool *pool, forebay_stats *stats)
{
    lanes_add_up(pool->lanes, stats);
    streams_add_up(&pool->streams, stats);
    struct commons_totals totals = commons_totals(pool->commons);
    struct usage usage = commons_usage(pool->commons);
    stats->device = streams_context(&pool->streams)->device;
    stats->backing = pool->facts.kind;
    stats->limit_bytes = usage.limit_bytes == UINT64_MAX ? 0 : usage.limit_bytes;
    stats->device_bytes = pool->facts.device_bytes;
    stats->page_bytes = pool->facts.unit_bytes;
    stats->peak_live_bytes = max_u64(stats->peak_live_bytes, totals.peak_large_bytes);
    stats->peak_held_bytes = max_u64(totals.peak_taken_bytes, stats->peak_live_bytes);
    stats->mapped_bytes = usage.mapped_bytes + usage.external_bytes;
    stats->external_bytes = usage.external_bytes;
    stats->mapped_total_bytes = max_u64(totals.mapped_total_bytes, stats->mapped_bytes);
    stats->peak_mapped_bytes = max_u64(totals.peak_mapped_bytes, stats->mapped_bytes);
    stats->cached_bytes = excess(usage.mapped_bytes, stats->live_bytes);
    stats->pages_moved = totals.pages_moved;
    stats->host_bytes = host_bytes_in_use();
    stats->refusals = atomic_load(&pool->refusals);
}

static void add_overflow(forebay_pool *pool, forebay_stats *stats)
{
    forebay_stats host;
    fill_tier(pool->overflow, &host);
#define ADD(field) (stats->field += host.field)
    ADD(live_bytes), ADD(live_blocks), ADD(peak_held_bytes), ADD(lanes), ADD(allocs), ADD(frees);
    ADD(legacy_calls), ADD(per_thread_calls), ADD(explicit_calls), ADD(capture_calls), ADD(streamless_calls);
    ADD(foreign_frees), ADD(records), ADD(waits), ADD(host_waits), ADD(legacy_fences), ADD(context_fences);
#undef ADD
    atomic_raise(&pool->peak_of_both_bytes, stats->live_bytes);
    uint64_t peak_bytes = max_u64(stats->peak_live_bytes, host.peak_live_bytes);
    stats->peak_live_bytes =
        clamp_u64(atomic_load(&pool->peak_of_both_bytes), peak_bytes, stats->peak_held_bytes);
    stats->overflow_limit_bytes = host.limit_bytes;
    stats->overflow_live_bytes = host.live_bytes;
    stats->overflow_peak_live_bytes = host.peak_live_bytes;
    stats->overflow_mapped_bytes = host.mapped_bytes;
    stats->overflow_peak_mapped_bytes = host.peak_mapped_bytes;
    stats->overflow_allocs = host.allocs;
    stats->overflow_total_bytes = atomic_load(&pool->overflow_total_bytes);
    stats->overflow_first_ns = atomic_load(&pool->overflow_first_ns);
    stats->overflow_last_ns = atomic_load(&pool->overflow_last_ns);
}

forebay_status forebay_pool_stats(forebay_pool *pool, forebay_stats *stats)
{
    forebay_stats all;
    if (!pool || process_is_forked())
        return pool_check(pool);
    if (!stats || stats->size < sizeof stats->size)
        return fail(FOREBAY_E_INVALID, "set stats->size to sizeof(forebay_stats) first");
    fill_tier(pool, &all);
    waiters_add_up(pool->reclaim, &all);
    if (pool->overflow)
        add_overflow(pool, &all);
    all.size = min_u64(stats->size, sizeof all);
    memcpy(stats, &all, all.size);
    return FOREBAY_OK;
}

forebay_status forebay_pool_reset_peaks(forebay_pool *pool)
{
    forebay_status status = pool_check(pool);
    if (status)
        return status;
    EACH_TIER (tier, pool) {
        lanes_reset_peaks(tier->lanes);
        commons_reset_peaks(tier->commons);
    }
    atomic_store(&pool->peak_of_both_bytes, 0);
    pool_reset_label_peaks(pool);
    return FOREBAY_OK;
}

forebay_status pool_largest_fit(forebay_pool *pool, bool drain, size_t *bytes)
{
    struct visit visit;
    forebay_status status = pool_check(pool);
    if (!status)
        status = streams_enter(&pool->streams, &visit);
    if (status)
        return status;
    status = !drain || lanes_drain(pool->lanes) ? FOREBAY_OK : fail_host_memory();
    *bytes = reclaim_largest_fit(pool->reclaim);
    context_leave(&visit);
    return status;
}

forebay_status forebay_pool_largest_fit(forebay_pool *pool, size_t *bytes)
{
    return bytes ? pool_largest_fit(pool, true, bytes)
                 : fail(FOREBAY_E_INVALID, "the place for the size is NULL");
}

/* The caller's function, for the records of the overflow, which do not know that they are. */
struct overflow_visit {
    void (*lane)(const forebay_lane_stats *, void *);
    void (*block)(struct listed_block *, void *);
    void *user;
};

static void visit_overflow_lane(const forebay_lane_stats *lane, void *argument)
{
    const struct overflow_visit *visit = argument;
    forebay_lane_stats marked = *lane;
    marked.overflow = true;
    visit->lane(&marked, visit->user);
}

static void visit_overflow_block(struct listed_block *block, void *argument)
{
    const struct overflow_visit *visit = argument;
    block->info.overflow = true;
    visit->block(block, visit->user);
}

forebay_status forebay_pool_lanes(forebay_pool *pool, void (*visit)(const forebay_lane_stats *, void *),
                                  void *user)
{
    struct overflow_visit marking = {.lane = visit, .user = user};
    forebay_status status = pool_check_walk(pool, visit != NULL);
    if (status)
        return status;
    forebay_pool *host = pool->overflow;
    bool whole = lanes_each_lane(pool->lanes, visit, user) &&
                 (!host || lanes_each_lane(host->lanes, visit_overflow_lane, &marking));
    return whole ? FOREBAY_OK : fail_host_memory();
}

/* A visit may free the last block of a destroyed pool, which ends the pool. So the overflow's blocks, which
 * would prevent that, are visited only if there were some beforehand. */
forebay_status pool_each_block(forebay_pool *pool, void (*visit)(struct listed_block *, void *), void *user)
{
    struct overflow_visit marking = {.block = visit, .user = user};
    forebay_pool *host =
        pool->overflow && lanes_have_live_blocks(pool->overflow->lanes) ? pool->overflow : NULL;
    bool whole = lanes_each_block(pool->lanes, visit, user) &&
                 (!host || lanes_each_block(host->lanes, visit_overflow_block, &marking));
    return whole ? FOREBAY_OK : fail_host_memory();
}

struct public_visit {
    void (*visit)(const forebay_block_info *, void *);
    void *user;
};

static void visit_in_public(struct listed_block *block, void *argument)
{
    const struct public_visit *caller = argument;
    caller->visit(&block->info, caller->user);
}

forebay_status forebay_pool_blocks(forebay_pool *pool, void (*visit)(const forebay_block_info *, void *),
                                   void *user)
{
    forebay_status status = pool_check_walk(pool, visit != NULL);
    return status ? status : pool_each_block(pool, visit_in_public, &(struct public_visit){visit, user});
}

forebay_status forebay_pool_validate(forebay_pool *pool)
{
    forebay_status status = pool_check(pool);
    if (status)
        return status;
    EACH_TIER (tier, pool) {
        const char *fault = commons_check(tier->commons);
        fault = fault ? fault : lanes_check(tier->lanes);
        if (fault)
            return fail(FOREBAY_E_CORRUPTED, "the pool's records are wrong: %s", fault);
    }
    return FOREBAY_OK;
}
