/* How much the cache of driver allocations may spend to be fast. cache_limit bounds idle and slack bytes
 * together. Unless the user has set it, mapped bytes also stay under twice the peak of live bytes. */
#ifndef FOREBAY_PRELOAD_BLOCK_POLICY_H
#define FOREBAY_PRELOAD_BLOCK_POLICY_H

#include "preload/context_records.h"
#include "preload/service.h"

/* The driver packs small allocations this far apart, and gives whole pages to those over half a page. */
#define DRIVER_QUANTUM_BYTES ((uint64_t)512)
#define DRIVER_PAGE_BYTES (2 * MIB)

#define SMALL_PROGRAM_SPARE_BYTES (4 * DRIVER_PAGE_BYTES)
/* A block serves a request only if it is at most this many times as large. */
#define MOST_OVERSIZE 16
/* New blocks come in this many sizes from one power of two to the next. */
#define SIZE_STEPS 8
/* No trim can win slack back, so slack may take only one part in this many of the limit. */
#define SLACK_SHARE 8

static inline uint64_t policy_needed_bytes(uint64_t bytes)
{
    return round_up(bytes, bytes > DRIVER_PAGE_BYTES / 2 ? DRIVER_PAGE_BYTES : DRIVER_QUANTUM_BYTES);
}

/* The most that should be mapped, with one more live block of that many bytes. */
static inline uint64_t policy_mapped_bytes(const struct block_cache *cache, uint64_t bytes)
{
    uint64_t needed = cache->needed_bytes + policy_needed_bytes(bytes);
    uint64_t most = needed + min_u64(cache->record->cache_limit_bytes, UINT64_MAX / 2);
    if (service_options.cache_limit.unit != SIZE_UNSET)
        return most;
    uint64_t peak_live = max_u64(cache->peak_live_bytes, cache->live_bytes + bytes);
    uint64_t peak_needed = max_u64(cache->peak_needed_bytes, needed);
    return min_u64(most, max_u64(2 * peak_live - peak_live / 16, peak_needed + SMALL_PROGRAM_SPARE_BYTES));
}

/* The largest block that may serve a request. */
static inline uint64_t policy_largest_fit(const struct block_cache *cache, uint64_t bytes)
{
    uint64_t needed = policy_needed_bytes(bytes);
    uint64_t slack = cache->mapped_bytes - cache->idle_bytes - cache->needed_bytes;
    uint64_t most_slack = cache->record->cache_limit_bytes / SLACK_SHARE;
    if (service_options.cache_limit.unit == SIZE_UNSET) /* leave room for the peak to come again */
        most_slack = min_u64(most_slack, max_u64(cache->peak_live_bytes - cache->peak_live_bytes / 8,
                                                 SMALL_PROGRAM_SPARE_BYTES));
    return min_u64(needed + excess(most_slack, slack), needed * MOST_OVERSIZE);
}

/* The size of a new block: a step up where that is allowed, so that it serves the sizes near it too. */
static inline uint64_t policy_new_bytes(const struct block_cache *cache, uint64_t bytes)
{
    uint64_t needed = policy_needed_bytes(bytes);
    uint64_t stepped = round_up(needed, ((uint64_t)1 << log2_floor(needed)) / SIZE_STEPS);
    bool can_be_kept = stepped <= cache->record->cache_limit_bytes;
    return can_be_kept && stepped <= policy_largest_fit(cache, bytes) ? stepped : needed;
}

#endif
