/* Moving free memory from lanes to the commons. Each range keeps its stamps. */
#include "pool/reclaim.h"

static void give_block(forebay_pool *pool, struct lane *lane, struct block *block, enum side side,
                       struct stamp_set *more)
{
    const struct region *region = backing_region(&pool->backing, block->address);
    commons_add(&pool->commons, &(struct piece){.address = block->address,
                                                .bytes = block->bytes,
                                                .region = region->address,
                                                .side = (enum side)region->side,
                                                .stamp = {&lane->clock, block->seq},
                                                .more = more});
    heap_drop(&lane->heap, block, side, atomic_load(&pool->crowded) ? 0 : region->address);
}

static bool reserve(forebay_pool *pool, struct lane *lane)
{
    return commons_reserve(&pool->commons) && heap_reserve(&lane->heap);
}

/* Asks for the record if it is missing. */
static bool is_recorded(struct stamp stamp, void *unused)
{
    (void)unused;
    if (stamp_is_recorded(stamp))
        return true;
    clock_ask(stamp.clock);
    return false;
}

uint64_t lane_give(forebay_pool *pool, struct lane *lane, const struct giving *giving)
{
    uint64_t before = heap_held_bytes(&lane->heap);
    for (int side = SIDES - 1; side >= 0; side--) {
        const struct bins *bins = &lane->heap.bins[side];
        struct block *block = giving->sides >> side & 1 ? bins_first(bins, giving->least_bytes) : NULL;
        for (struct block *next; block && lane_cached_bytes(lane) > giving->keep_bytes; block = next) {
            next = bins_next(bins, block);
            if ((block->bytes >= giving->least_part_bytes || block_is_whole_span(block)) &&
                (giving->unrecorded || is_recorded((struct stamp){&lane->clock, block->seq}, NULL)) &&
                reserve(pool, lane))
                give_block(pool, lane, block, (enum side)side, NULL);
        }
    }
    lane_rearm(pool, lane);
    return before - heap_held_bytes(&lane->heap);
}

static bool add_to_set(struct stamp stamp, void *set)
{
    return stamp_set_add(set, stamp);
}

/* Small parcels would leave holes in their spans, so they are taken only by a drain. */
static void give_parcels(forebay_pool *pool, struct lane *lane, bool all)
{
    for (size_t i = lane->inbox.count; i-- > 0;) {
        const struct parcel *parcel = &lane->inbox.parcels[i];
        const struct block *block =
            heap_record(&lane->heap, heap_find_detached(&lane->heap, parcel->address));
        uint64_t seq = parcel->seq;
        struct stamp_set *more = NULL;
        bool wanted = parcel_each_stamp(parcel, is_recorded, NULL) &&
                      (block->bytes >= LARGE_BYTES || block_is_whole_span(block)) &&
                      is_recorded((struct stamp){&lane->clock, seq}, NULL);
        if ((wanted || all) && parcel_each_stamp(parcel, add_to_set, &more) && reserve(pool, lane))
            give_block(pool, lane, heap_extract(&lane->heap, inbox_remove(lane, i), seq),
                       side_of(block->bytes), more);
        stamp_set_drop(more);
    }
}

/* A running lane's free blocks are never fenced for long, so what it holds past its share is taken as it
 * is, and it is asked to record. */
static void take_past_share(forebay_pool *pool, struct lane *lane)
{
    uint64_t share_bytes = atomic_load(&pool->share_bytes);
    if (heap_held_bytes(&lane->heap) <= share_bytes || !lane_is_steady(lane))
        return;
    heap_clear_shelves(&lane->heap, LARGE_BYTES / 8);
    if (lane_give(pool, lane,
                  &(struct giving){.sides = BOTH_SIDES,
                                   .least_bytes = LARGE_BYTES,
                                   .least_part_bytes = max_u64(lane->segment_bytes, LARGE_BYTES),
                                   .keep_bytes = excess(share_bytes, lane->live_bytes),
                                   .unrecorded = true}))
        clock_ask(&lane->clock);
}

/* Changes when a sweep could find something that the last did not. Only an empty lane can be retired, and
 * that is always swept. */
static uint64_t sweep_mark(struct lane *lane)
{
    uint64_t changes = lane_calls(lane) + lane->counts.lost + lane->counts.origin_frees +
                       lane->inbox.collected + clock_last_recorded(&lane->clock).seq;
    return changes * 2 + lane->running;
}

/* Lets go of the lane's lock while it asks the driver. */
static void bring_parcels_home(struct lane *lane, struct stamp_memo *unfinished)
{
    struct awaited awaited;
    inbox_survey(lane, &awaited);
    if (awaited.count) {
        lock_release(&lane->lock);
        awaited_poll(&awaited, unfinished);
        lock_take(&lane->lock);
    }
    inbox_collect(lane, NULL);
}

static void sweep_lane(forebay_pool *pool, struct lane *lane, bool is_self, struct stamp_memo *unfinished)
{
    lock_take(&lane->lock);
    bool swept = lane->swept_at == sweep_mark(lane) && !lane->swept_in_part;
    if (!lane_cached_bytes(lane) || (swept && !is_self && lane->live_bytes && !lane->inbox.count)) {
        lock_release(&lane->lock);
        return;
    }
    bring_parcels_home(lane, unfinished);
    /* A running lane keeps its spans in one piece, and one with nothing live keeps nothing. */
    bool empty = !lane->live_bytes;
    uint64_t mark = sweep_mark(lane);
    if (!lane->running) {
        heap_clear_shelves(&lane->heap, 0);
        give_parcels(pool, lane, false);
    }
    lane_give(pool, lane,
              &(struct giving){.sides = BOTH_SIDES,
                               .least_bytes = empty ? 0 : LEAST_SPAN_BYTES,
                               .least_part_bytes = lane->running ? UINT64_MAX
                                                   : empty       ? 0
                                                                 : LARGE_BYTES,
                               .unrecorded = is_self});
    if (lane->running && !is_self)
        take_past_share(pool, lane);
    lane->swept_at = mark;
    lane->swept_in_part = false;
    lock_release(&lane->lock);
}

void sweep_lanes(forebay_pool *pool, const struct lane *self, struct stamp_memo *unfinished)
{
    EACH_LANE (lane, pool)
        sweep_lane(pool, lane, lane == self, unfinished);
}

static struct lane *richest_lane(forebay_pool *pool)
{
    struct lane *richest = NULL;
    uint64_t most_bytes = atomic_load(&pool->share_bytes) / 2;
    EACH_LANE (lane, pool) {
        lock_take(&lane->lock);
        if (lane_cached_bytes(lane) > most_bytes && !atomic_load(&lane->misses) &&
            lane->swept_at != sweep_mark(lane)) {
            most_bytes = lane_cached_bytes(lane);
            richest = lane;
        }
        lock_release(&lane->lock);
    }
    return richest;
}

bool sweep_richest_lane(forebay_pool *pool, struct stamp_memo *unfinished)
{
    struct lane *lane = richest_lane(pool);
    if (!lane)
        return false;
    lock_take(&lane->lock);
    bring_parcels_home(lane, unfinished);
    heap_clear_shelves(&lane->heap, 0);
    lane_give(pool, lane,
              &(struct giving){.sides = BOTH_SIDES,
                               .least_bytes = LEAST_SPAN_BYTES,
                               .least_part_bytes = max_u64(lane->segment_bytes, LEAST_SEGMENT_BYTES),
                               .keep_bytes = lane_cached_bytes(lane) / 2});
    lane->swept_at = sweep_mark(lane);
    lane->swept_in_part = true;
    lock_release(&lane->lock);
    return true;
}

bool drain_lanes(forebay_pool *pool, uint64_t *bytes)
{
    uint64_t before = pool->commons.mapped_bytes;
    bool whole = true;
    EACH_LANE (lane, pool) {
        lock_take(&lane->lock);
        if (lane_cached_bytes(lane)) {
            inbox_collect(lane, NULL);
            heap_clear_shelves(&lane->heap, 0);
            give_parcels(pool, lane, true);
            lane_give(pool, lane, &(struct giving){.sides = BOTH_SIDES, .unrecorded = true});
            whole &= !lane->inbox.count && !lane->heap.bins[SIDE_SMALL].words &&
                     !lane->heap.bins[SIDE_LARGE].words;
        }
        lock_release(&lane->lock);
    }
    *bytes = pool->commons.mapped_bytes - before;
    return whole;
}

/* Returns how many lanes have nothing live and are kept only by stamps that nobody has recorded. */
static size_t retire_empty_lanes(forebay_pool *pool)
{
    struct stamp_memo unfinished = {0};
    size_t stranded = 0;
    EACH_LANE (lane, pool) {
        lock_take(&lane->lock);
        bool empty = lane->key && !lane->live_bytes;
        bool of_a_stream = lane->kind != FOREBAY_LANE_GRAPH;
        lock_release(&lane->lock);
        if (!empty)
            continue;
        if (!stamp_is_recorded(clock_newest(&lane->clock))) {
            stranded += of_a_stream;
            continue;
        }
        lane->running = false;
        sweep_lane(pool, lane, false, &unfinished);
        stamp_poll_once(&unfinished, clock_newest(&lane->clock));
    }
    lanes_retire(pool);
    return stranded;
}

void reclaim_dead_lanes(forebay_pool *pool)
{
    /* More than the budget for unfenced bytes can explain: streams that were freed on after their end. */
    enum { MOST_STRANDED_LANES = 2048 };
    bool fenced;
    pthread_mutex_lock(&pool->lock);
    if (retire_empty_lanes(pool) > MOST_STRANDED_LANES && !fence_lanes(pool, WIDE_CONTEXT, &fenced) && fenced)
        retire_empty_lanes(pool);
    pthread_mutex_unlock(&pool->lock);
}
