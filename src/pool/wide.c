/* The two wide fences. Each records a lane's next event for it, from somewhere that comes after the lane's
 * stream: the legacy stream for a PTDS, or the whole context. */
#include "pool/reclaim.h"

bool fence_covers(enum wide_fence fence, const struct lane *lane)
{
    return fence == WIDE_CONTEXT ? lane->kind != FOREBAY_LANE_GRAPH
                                 : lane->kind == FOREBAY_LANE_PER_THREAD || lane->kind == FOREBAY_LANE_LEGACY;
}

bool has_unfenced_memory(const forebay_pool *pool)
{
    for (const struct block *block = pool->commons.cooling; block; block = block->next)
        for (uint32_t i = 0; i < range_stamp_count(block); i++) {
            struct stamp stamp = range_stamp(block, i);
            if (!stamp_is_recorded(stamp) && fence_covers(WIDE_CONTEXT, lane_of_clock(stamp.clock)))
                return true;
        }
    return false;
}

static forebay_status record_for(forebay_pool *pool, enum wide_fence fence, struct lane *lane)
{
    forebay_status status;
    if (fence == WIDE_LEGACY || driver.cuCtxRecordEvent) {
        status =
            clock_record(&lane->clock, fence == WIDE_LEGACY ? CU_STREAM_LEGACY : NULL, pool->context.handle);
    } else {
        uint64_t seq = clock_issue(&lane->clock);
        status = driver_status(driver.cuCtxSynchronize(), "cuCtxSynchronize");
        if (!status)
            clock_finish(&lane->clock, seq);
        pool_count(pool, HOST_WAITS, 1);
    }
    if (!status)
        lane_note_record(pool, lane);
    return status;
}

static bool needs(enum wide_fence fence, struct lane *lane)
{
    if (stamp_is_recorded(clock_newest(&lane->clock)))
        return false;
    lock_take(&lane->lock);
    bool covered = fence_covers(fence, lane);
    lock_release(&lane->lock);
    return covered;
}

/* Captures are looked for before each record, to keep the window in which one can begin short. */
static forebay_status fence_lane(forebay_pool *pool, enum wide_fence fence, struct lane *lane, bool *fenced)
{
    if (pool->fence == FENCE_NEVER || !needs(fence, lane) || !wide_fence_begin(&pool->context, fence))
        return FOREBAY_OK;
    forebay_status status = record_for(pool, fence, lane);
    wide_fence_end();
    if (!status && !*fenced)
        pool_count(pool, fence == WIDE_LEGACY ? LEGACY_FENCES : CONTEXT_FENCES, 1);
    *fenced |= !status;
    return status;
}

forebay_status fence_lanes(forebay_pool *pool, enum wide_fence fence, bool *fenced)
{
    *fenced = false;
    if (fence == WIDE_LEGACY && pool->fence == FENCE_CONTEXT)
        return FOREBAY_OK;
    EACH_LANE (lane, pool) {
        forebay_status status = fence_lane(pool, fence, lane, fenced);
        if (status)
            return status;
    }
    return FOREBAY_OK;
}

void fence_all_frees(forebay_pool *pool)
{
    bool fenced = false;
    fence_lane(pool, WIDE_CONTEXT, pool->ready, &fenced);
}
