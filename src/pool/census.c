/* Looking over the lanes before the pool grows: how much is live, who is running, and what is stranded. */
#include "base/monotonic.h"
#include "pool/reclaim.h"
#include "pool/thread.h"

/* Longer than a kernel launch, and about what it costs to map the page that a wrong guess would need. */
enum { WATCH_NS = 40000, WATCH_PAUSES = 16 };

uint64_t census_live_bytes(forebay_pool *pool)
{
    uint64_t live_bytes = 0;
    uint64_t peak_bytes = 0;
    uint64_t transit_bytes = 0;
    uint64_t running_bytes = 0;
    unsigned missing = 0;
    uint64_t running_lanes = 0;
    uint64_t trading_lanes = 0;
    bool crowded = atomic_load(&pool->crowded);
    EACH_LANE (lane, pool) {
        lock_take(&lane->lock);
        live_bytes += lane->live_bytes;
        peak_bytes = max_u64(peak_bytes, lane->peak_live_bytes);
        transit_bytes += lane->inbox.bytes;
        missing += atomic_load(&lane->misses) != 0;
        /* In a crowd there are misses enough to tell who is running without stopping to watch. */
        lane->running =
            crowded && lane->key && (lane_calls(lane) != lane->seen_calls || atomic_load(&lane->misses));
        if (lane->running && atomic_load(&lane->visitor) != this_thread.serial) {
            running_bytes += lane->live_bytes;
            running_lanes += lane->live_bytes != 0;
            trading_lanes += lane->live_bytes && lane_hands_over(lane) &&
                             lane->heap.held_bytes[SIDE_LARGE] > lane->heap.held_bytes[SIDE_SMALL];
        }
        lane->seen_calls = lane_calls(lane);
        lock_release(&lane->lock);
    }
    pool->peak_live_bytes = max_u64(pool->peak_live_bytes, max_u64(peak_bytes, live_bytes));
    pool->queued_misses = missing;
    if (running_bytes) {
        pool->crowd_lanes = max_u64(pool->crowd_lanes, running_lanes);
        pool->trading_lanes = max_u64(pool->trading_lanes, trading_lanes);
        pool->crowd_bytes = max_u64(pool->crowd_bytes, running_bytes);
        pool->transit_bytes = max_u64(pool->transit_bytes, transit_bytes);
    }
    return live_bytes;
}

uint64_t census_demand_bytes(forebay_pool *pool, uint64_t more_bytes)
{
    /* Lanes that queue behind a slow miss have each stopped at a high point of their own. Taking that sum
     * for the demand would raise the headroom, and with it the growth that made them queue. */
    enum { FEW_QUEUED = 3 };
    uint64_t bytes = census_live_bytes(pool) + more_bytes;
    return max_u64(pool->demand_bytes, pool->queued_misses > FEW_QUEUED ? bytes / 4 * 3 : bytes);
}

/* Returns whether some other thread's lane has still not been seen to move. */
static bool look_again(forebay_pool *pool, const struct lane *self, uint64_t *running_bytes)
{
    bool undecided = false;
    EACH_LANE (lane, pool) {
        if (lane == self || lane == pool->ready || lane->running ||
            atomic_load(&lane->visitor) == this_thread.serial || clock_is_closed(&lane->clock))
            continue;
        lock_take(&lane->lock);
        lane->running = lane->key && (lane_calls(lane) != lane->seen_calls || atomic_load(&lane->misses));
        *running_bytes += lane->running ? lane->live_bytes : 0;
        undecided |= !lane->running && lane_cached_bytes(lane);
        lock_release(&lane->lock);
    }
    return undecided;
}

static bool is_record_coming(const forebay_pool *pool)
{
    for (const struct block *block = pool->commons.cooling; block; block = block->next) {
        struct stamp stamp = range_stamp(block, 0);
        if (!stamp_is_recorded(stamp) && lane_of_clock(stamp.clock)->running &&
            !atomic_load(&lane_of_clock(stamp.clock)->misses))
            return true;
    }
    return false;
}

void census_await_records(forebay_pool *pool)
{
    if (pool->queued_misses > 1) /* others would wait too */
        return;
    for (uint64_t end = monotonic_ns() + WATCH_NS; is_record_coming(pool) && monotonic_ns() < end;)
        spin(WATCH_PAUSES);
}

void census_watch(forebay_pool *pool, const struct lane *self)
{
    uint64_t running_bytes = 0;
    if (atomic_load(&pool->crowded))
        return;
    for (uint64_t end = monotonic_ns() + WATCH_NS;
         look_again(pool, self, &running_bytes) && monotonic_ns() < end;)
        spin(WATCH_PAUSES);
    pool->crowd_bytes = max_u64(pool->crowd_bytes, running_bytes);
    if (running_bytes)
        atomic_store(&pool->crowded, true);
}

void census_doubt(forebay_pool *pool)
{
    EACH_LANE (lane, pool) {
        lock_take(&lane->lock);
        lane->running =
            atomic_load(&lane->misses) && lane_cached_bytes(lane) <= atomic_load(&pool->share_bytes) / 2;
        lock_release(&lane->lock);
    }
}

uint64_t census_stranded_bytes(forebay_pool *pool, const struct lane *self, enum wide_fence fence)
{
    uint64_t bytes = 0;
    EACH_LANE (lane, pool) {
        if (lane == self || lane->running || stamp_is_recorded(clock_newest(&lane->clock)))
            continue;
        lock_take(&lane->lock);
        if (fence_covers(fence, lane))
            bytes += lane_cached_bytes(lane) + lane->unsent_bytes;
        lock_release(&lane->lock);
    }
    return bytes;
}

bool census_hole_may_open(forebay_pool *pool, uint64_t bytes)
{
    enum { FEW_FREES = 16 };
    uint64_t live_bytes = 0;
    uint64_t live_blocks = 0;
    if (!atomic_load(&pool->crowded) || pool->commons.mapped_bytes < bytes + pool->backing.mapped_bytes / 4)
        return false;
    EACH_LANE (lane, pool) {
        if (atomic_load(&lane->visitor) == this_thread.serial || clock_is_closed(&lane->clock))
            continue;
        lock_take(&lane->lock);
        live_bytes += lane->live_bytes;
        live_blocks += lane_live_blocks(lane);
        lock_release(&lane->lock);
    }
    return live_blocks && live_bytes / live_blocks * FEW_FREES >= bytes;
}

/* By default a fifth of the demand, and more where the pool would otherwise spend its time reclaiming:
 * lanes that run at once each need free memory of their own, and those that hand large blocks over a batch
 * and two segments more; blocks on their way home between them can be reached only by tying streams together;
 * and pages that keep moving cost more than they save. */
uint64_t headroom_bytes(const forebay_pool *pool, uint64_t demand_bytes)
{
    uint64_t for_lanes = pool->crowd_lanes * 16 * MIB + pool->trading_lanes * 24 * MIB;
    uint64_t for_crowd = max_u64(min_u64(pool->crowd_bytes, demand_bytes / 10 * 7), for_lanes);
    uint64_t for_transit = min_u64(pool->transit_bytes, demand_bytes / 3);
    uint64_t for_moves = min_u64(pool->moved_bytes, demand_bytes / 4);
    return option_size_bytes(pool->headroom, demand_bytes,
                             32 * MIB + demand_bytes / 5 + max_u64(for_crowd, for_moves) + for_transit);
}
