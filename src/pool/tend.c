/* When a lane records, and when it gives memory up.
 *
 * All of these rules come down to "live bytes have fallen below some level", so the fast path tests one
 * number, the low water, and this file works out which rule it was. */
#include "pool/call.h"
#include "pool/reclaim.h"

/* An explicit stream may be destroyed at any time, and its unfenced frees are then out of reach of all but
 * the context fence. It may leave a few times its live bytes so, and a steady one many times; more comes
 * from a budget. So a stream that frees all that it has before its end leaves next to nothing. */
static uint64_t unfenced_per_live(const struct lane *lane)
{
    return lane_is_steady(lane) ? 64 : 4;
}

#define BUDGET_BYTES (256 * MIB)
#define GRANT_UNIT_BYTES (256 * KIB) /* so the budget bounds the number of such lanes too */

/* A lane gives surplus when it caches more than SEGMENTS_KEPT segments, until it has one fewer. */
enum { SEGMENTS_KEPT = 4 };

/* Foreign frees share one event until there are this many, or this much. */
enum { BATCH_BLOCKS = 64 };
#define BATCH_BYTES (16 * MIB)

bool lane_batch_is_full(const struct lane *lane)
{
    return lane->unsent_blocks >= BATCH_BLOCKS || lane->unsent_bytes >= BATCH_BYTES;
}

bool lane_is_calm(const struct lane *lane)
{
    uint64_t margin = lane->kind == FOREBAY_LANE_EXPLICIT ? BATCH_BYTES / unfenced_per_live(lane) : 0;
    return lane->live_bytes >= margin && lane->live_bytes - margin >= lane->low_water_bytes;
}

static uint64_t segment_bytes(const struct lane *lane)
{
    return max_u64(lane->segment_bytes, LEAST_SEGMENT_BYTES);
}

static uint64_t unfenced_excess_bytes(const struct lane *lane)
{
    return lane->kind == FOREBAY_LANE_EXPLICIT ? excess(lane_cached_bytes(lane) + lane->unsent_bytes,
                                                        unfenced_per_live(lane) * lane->live_bytes)
                                               : 0;
}

/* An eighth of each share is left for the commons. A lane that hands its blocks over is drained whenever its
 * thread is off its core, and needs as much again when it is back, so it keeps all until it is swept. */
static bool keeps_all_in_a_crowd(forebay_pool *pool, const struct lane *lane)
{
    uint64_t most_bytes = atomic_load(&pool->share_bytes) / 8 * 7 + segment_bytes(lane) / 2;
    return atomic_load(&pool->crowded) &&
           (heap_held_bytes(&lane->heap) <= most_bytes || lane_hands_over(lane));
}

/* How much a lane may cache. Small blocks leave their spans partly free, which is no surplus. */
static uint64_t keep_bytes(forebay_pool *pool, const struct lane *lane)
{
    unsigned open_lanes = atomic_load(&pool->open_lanes);
    uint64_t most = atomic_load(&pool->release_threshold_bytes) / max_u64(open_lanes, 1);
    if (lane->kind == FOREBAY_LANE_GRAPH || lane->kind == FOREBAY_LANE_READY)
        return UINT64_MAX;
    bool alone = open_lanes <= 1 && lane_is_steady(lane);
    if ((alone || keeps_all_in_a_crowd(pool, lane)) && !unfenced_excess_bytes(lane))
        return most;
    return min_u64(most, SEGMENTS_KEPT * segment_bytes(lane) + lane->heap.held_bytes[SIDE_SMALL] / 4 * 3);
}

static uint64_t surplus_level(forebay_pool *pool, const struct lane *lane)
{
    uint64_t level = excess(heap_held_bytes(&lane->heap), keep_bytes(pool, lane));
    return lane->surplus_floor_bytes ? min_u64(level, lane->surplus_floor_bytes) : level;
}

void lane_rearm(forebay_pool *pool, struct lane *lane)
{
    uint64_t level = surplus_level(pool, lane);
    if (lane->kind == FOREBAY_LANE_EXPLICIT) {
        uint64_t exposed = excess(heap_held_bytes(&lane->heap) + lane->unsent_bytes, lane->granted_bytes);
        level = max_u64(level, (exposed + unfenced_per_live(lane)) / (unfenced_per_live(lane) + 1));
    }
    bool always = lane->eager_frees || lane_batch_is_full(lane) || pool_care(pool) & CARE_CLOSING;
    lane->low_water_bytes = always ? UINT64_MAX : level;
}

void lane_note_record(forebay_pool *pool, struct lane *lane)
{
    pool_count(pool, RECORDS, 1);
    lock_take(&lane->lock);
    if (lane->granted_bytes)
        atomic_fetch_sub(&pool->granted_bytes, lane->granted_bytes);
    lane->granted_bytes = 0;
    atomic_store(&lane->unsent_bytes, 0);
    atomic_store(&lane->unsent_blocks, 0);
    lane_rearm(pool, lane);
    lock_release(&lane->lock);
}

/* Whether the lane's unfenced bytes are paid for. */
static bool afford(forebay_pool *pool, struct lane *lane)
{
    uint64_t needed = unfenced_excess_bytes(lane);
    if (needed <= lane->granted_bytes)
        return true;
    uint64_t more = round_up(needed + needed / 4, GRANT_UNIT_BYTES) - lane->granted_bytes;
    uint64_t granted = atomic_load(&pool->granted_bytes);
    do {
        if (granted + more > BUDGET_BYTES)
            return false;
    } while (!atomic_compare_exchange_weak(&pool->granted_bytes, &granted, granted + more));
    lane->granted_bytes += more;
    return true;
}

/* Whole spans first, so that the lane's own stay in one piece. Returns whether any went. */
static bool give_surplus(forebay_pool *pool, struct lane *lane)
{
    if (pthread_mutex_trylock(&pool->lock) != 0) /* a free never waits for a miss */
        return false;
    lock_take(&lane->lock);
    uint64_t keep = keep_bytes(pool, lane);
    struct giving giving = {.sides = 1 << SIDE_LARGE,
                            .least_bytes = LARGE_BYTES,
                            .least_part_bytes = UINT64_MAX,
                            .keep_bytes = excess(keep, segment_bytes(lane)),
                            .unrecorded = true};
    inbox_collect(lane, NULL);
    uint64_t given = lane_give(pool, lane, &giving);
    if (lane_cached_bytes(lane) > keep) {
        if (!lane->live_bytes)
            heap_clear_shelves(&lane->heap, 0);
        giving.sides = BOTH_SIDES;
        giving.least_bytes = lane->live_bytes ? LEAST_SPAN_BYTES : 0;
        giving.least_part_bytes = atomic_load(&pool->crowded) ? segment_bytes(lane) : LEAST_SEGMENT_BYTES;
        given += lane_give(pool, lane, &giving);
    }
    uint64_t step = min_u64(max_u64(segment_bytes(lane), lane->live_bytes / 8), lane->live_bytes / 2);
    lane->surplus_floor_bytes = lane_cached_bytes(lane) > keep ? max_u64(lane->live_bytes - step, 1) : 0;
    lane_rearm(pool, lane);
    lock_release(&lane->lock);
    pthread_mutex_unlock(&pool->lock);
    return given != 0;
}

void lane_tend(struct call *call)
{
    forebay_pool *pool = call->pool;
    struct lane *lane = call->lane;
    lock_take(&lane->lock);
    bool sending = lane_batch_is_full(lane);
    bool record = sending || lane->eager_frees || clock_is_asked(&lane->clock) || !afford(pool, lane);
    bool surplus = lane->live_bytes < surplus_level(pool, lane) && call->can_queue;
    lane->eager_frees -= lane->eager_frees && call->can_queue;
    lane_rearm(pool, lane);
    lock_release(&lane->lock);

    bool gave = surplus && give_surplus(pool, lane);
    if (record || gave)
        call_record(call);
    if (sending && call->stream == FOREBAY_STREAM_ALL && !call_enter(call))
        fence_all_frees(pool);
    if (gave || sending)
        pool_release_idle(pool, NULL);
}
