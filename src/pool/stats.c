/* Counters, and snapshots of lanes and blocks. */
#include "base/error.h"
#include "base/host.h"
#include "base/process.h"
#include "pool/reclaim.h"

#include <string.h>

static void add_counts(forebay_stats *stats, forebay_lane_kind kind, const struct lane_counts *counts,
                       uint64_t foreign_frees)
{
    uint64_t *by_kind[] = {[FOREBAY_LANE_LEGACY] = &stats->legacy_calls,
                           [FOREBAY_LANE_PER_THREAD] = &stats->per_thread_calls,
                           [FOREBAY_LANE_EXPLICIT] = &stats->explicit_calls,
                           [FOREBAY_LANE_GRAPH] = &stats->capture_calls,
                           [FOREBAY_LANE_READY] = &stats->streamless_calls};
    *by_kind[kind] += counts->allocs + counts->own_frees + foreign_frees;
    stats->streamless_calls += counts->origin_frees;
    stats->allocs += counts->allocs;
    stats->frees += counts->own_frees + counts->origin_frees + counts->lost;
    stats->foreign_frees += counts->lost;
}

static void fill_stats(forebay_pool *pool, forebay_stats *stats)
{
    const struct backing *backing = &pool->backing;
    pthread_mutex_lock(&pool->lock);
    stats->live_bytes = census_live_bytes(pool);
    for (int kind = 0; kind <= FOREBAY_LANE_READY; kind++)
        add_counts(stats, (forebay_lane_kind)kind, &pool->retired[kind], pool->retired_foreign_frees[kind]);
    EACH_LANE (lane, pool) {
        lock_take(&lane->lock);
        add_counts(stats, lane->kind, &lane->counts, lane->foreign_frees);
        stats->lanes += lane->key && (lane != pool->ready || lane_calls(lane));
        lock_release(&lane->lock);
    }
    stats->live_blocks = stats->allocs - stats->frees;
    stats->device = pool->context.device;
    stats->backing = backing->kind;
    stats->limit_bytes = backing->limit_bytes == UINT64_MAX ? 0 : backing->limit_bytes;
    stats->page_bytes = backing->page_bytes;
    stats->peak_live_bytes = pool->peak_live_bytes;
    stats->peak_held_bytes = pool->peak_held_bytes;
    stats->mapped_bytes = backing->mapped_bytes;
    stats->peak_mapped_bytes = pool->peak_mapped_bytes;
    stats->cached_bytes = excess(backing->mapped_bytes, stats->live_bytes);
    pthread_mutex_unlock(&pool->lock);
    stats->host_bytes = host_bytes_in_use();
    stats->refusals = atomic_load(&pool->counts[REFUSALS]);
    stats->misses = atomic_load(&pool->counts[MISSES]);
    stats->records = atomic_load(&pool->counts[RECORDS]);
    stats->waits = atomic_load(&pool->counts[WAITS]);
    stats->host_waits = atomic_load(&pool->counts[HOST_WAITS]);
    stats->pages_moved = atomic_load(&pool->counts[PAGES_MOVED]);
    stats->legacy_fences = atomic_load(&pool->counts[LEGACY_FENCES]);
    stats->context_fences = atomic_load(&pool->counts[CONTEXT_FENCES]);
}

forebay_status forebay_pool_stats(forebay_pool *pool, forebay_stats *stats)
{
    if (!pool || process_is_forked())
        return pool_check(pool);
    if (!stats || stats->size < sizeof stats->size)
        return fail(FOREBAY_E_INVALID, "set stats->size to sizeof(forebay_stats) first");
    forebay_stats all = {.size = min_u64(stats->size, sizeof all)};
    fill_stats(pool, &all);
    memcpy(stats, &all, all.size);
    return FOREBAY_OK;
}

forebay_status forebay_pool_reset_peaks(forebay_pool *pool)
{
    forebay_status status = pool_check(pool);
    if (status)
        return status;
    pthread_mutex_lock(&pool->lock);
    EACH_LANE (lane, pool) {
        lock_take(&lane->lock);
        lane->peak_live_bytes = lane->live_bytes;
        lock_release(&lane->lock);
    }
    pool->peak_live_bytes = 0;
    census_live_bytes(pool);
    pool->peak_held_bytes = pool_held_bytes(pool);
    pool->peak_mapped_bytes = pool->backing.mapped_bytes;
    pthread_mutex_unlock(&pool->lock);
    return FOREBAY_OK;
}

forebay_status forebay_pool_largest_fit(forebay_pool *pool, size_t *bytes)
{
    struct visit visit;
    uint64_t drained;
    forebay_status status =
        bytes ? pool_check(pool) : fail(FOREBAY_E_INVALID, "the place for the size is NULL");
    if (!status)
        status = pool_enter(pool, &visit);
    if (status || !bytes)
        return status;
    pthread_mutex_lock(&pool->lock);
    status = drain_lanes(pool, &drained) ? FOREBAY_OK : fail_host_memory();
    *bytes = largest_fit_bytes(pool);
    pthread_mutex_unlock(&pool->lock);
    context_leave(&visit);
    return status;
}

static forebay_lane_stats describe(const struct lane *lane)
{
    return (forebay_lane_stats){.size = sizeof(forebay_lane_stats),
                                .kind = lane->kind,
                                .closed = clock_is_closed(&lane->clock),
                                .id = lane->id,
                                .live_bytes = lane->live_bytes,
                                .live_blocks = lane_live_blocks(lane),
                                .peak_live_bytes = lane->peak_live_bytes,
                                .held_bytes = heap_held_bytes(&lane->heap),
                                .cached_bytes = lane_cached_bytes(lane),
                                .largest_free_bytes = heap_largest_free_bytes(&lane->heap),
                                .allocs = lane->counts.allocs,
                                .frees = lane->counts.allocs - lane_live_blocks(lane),
                                .foreign_frees = lane->counts.lost};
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
    if (status || !visit)
        return status;
    EACH_LANE (lane, pool) {
        lock_take(&lane->lock);
        forebay_lane_stats stats = describe(lane);
        bool listed = lane->key && (lane != pool->ready || lane_calls(lane));
        lock_release(&lane->lock);
        if (listed)
            visit(&stats, user);
    }
    return FOREBAY_OK;
}

static size_t list_blocks(const struct lane *lane, forebay_block_info *infos)
{
    size_t count = 0;
    const struct table *table = &lane->heap.table;
    for (const struct entry *entry = table->entries; entry < table->entries + table_slots(table); entry++)
        if (entry->key & ENTRY_LIVE)
            infos[count++] = (forebay_block_info){.size = sizeof *infos,
                                                  .ptr = (void *)(uintptr_t)entry_address(entry),
                                                  .bytes = heap_requested_bytes(&lane->heap, entry),
                                                  .lane_kind = lane->kind,
                                                  .lane_id = lane->id};
    return count;
}

/* The live blocks of one lane. */
struct snapshot {
    struct snapshot *next;
    size_t bytes; /* of this record */
    size_t count;
    forebay_block_info blocks[];
};

static bool add_snapshot(struct lane *lane, struct snapshot **snapshots)
{
    lock_take(&lane->lock);
    size_t bytes = sizeof(struct snapshot) + lane_live_blocks(lane) * sizeof(forebay_block_info);
    struct snapshot *snapshot = host_alloc(bytes);
    if (snapshot) {
        snapshot->next = *snapshots;
        snapshot->bytes = bytes;
        snapshot->count = list_blocks(lane, snapshot->blocks);
        *snapshots = snapshot;
    }
    lock_release(&lane->lock);
    return snapshot != NULL;
}

/* Every lane is read before the first visit, since freeing a destroyed pool's last block ends the pool. */
forebay_status forebay_pool_blocks(forebay_pool *pool, void (*visit)(const forebay_block_info *, void *),
                                   void *user)
{
    struct snapshot *snapshots = NULL;
    forebay_status status = check_walk(pool, visit != NULL);
    if (status || !visit)
        return status;
    EACH_LANE (lane, pool)
        if (!status && !add_snapshot(lane, &snapshots))
            status = fail_host_memory();
    for (struct snapshot *snapshot = snapshots, *next; snapshot; snapshot = next) {
        next = snapshot->next;
        for (size_t i = 0; i < snapshot->count && !status; i++)
            visit(&snapshot->blocks[i], user);
        host_free(snapshot, snapshot->bytes);
    }
    return status;
}
