/* Reading the lanes: counts, snapshots and the check of their records. */
#include "base/host.h"
#include "lane/private.h"

void lane_add_counts(const struct lane *lane, forebay_stats *stats)
{
    uint64_t *by_kind[] = {[FOREBAY_LANE_LEGACY] = &stats->legacy_calls,
                           [FOREBAY_LANE_PER_THREAD] = &stats->per_thread_calls,
                           [FOREBAY_LANE_EXPLICIT] = &stats->explicit_calls,
                           [FOREBAY_LANE_GRAPH] = &stats->capture_calls,
                           [FOREBAY_LANE_READY] = &stats->streamless_calls};
    uint64_t lost_frees = lane->lost_frees + atomic_load(&lane->claims.freed_blocks);
    *by_kind[lane->name.kind] += lane_calls(lane);
    stats->streamless_calls += lane->origin_frees;
    stats->allocs += lane->allocs;
    stats->frees += lane->own_frees + lane->origin_frees + lost_frees;
    stats->foreign_frees += lost_frees;
    stats->misses += lane->misses;
}

static bool is_listed(const struct lane *lane)
{
    return lane->name.kind != FOREBAY_LANE_READY || lane_calls(lane);
}

void lanes_add_up(struct lanes *lanes, forebay_stats *stats)
{
    mutex_lock(&lanes->walk_lock);
    *stats = lanes->retired;
    EACH_LANE (lane, lanes) {
        lane_lock(lane);
        lane_add_counts(lane, stats);
        stats->live_bytes += lane_fold(lane);
        stats->lanes += is_listed(lane);
        lanes->peak_live_bytes = max_u64(lanes->peak_live_bytes, lane->peak_live_bytes);
        lane_unlock(lane);
    }
    stats->live_blocks = stats->allocs - stats->frees;
    stats->peak_live_bytes = lanes->peak_live_bytes = max_u64(lanes->peak_live_bytes, stats->live_bytes);
    mutex_unlock(&lanes->walk_lock);
}

/* What the other lanes have reported cannot be too high, since any free makes a lane active. */
void lanes_note_peak(struct lanes *lanes)
{
    if (!mutex_try_lock(&lanes->walk_lock))
        return;
    EACH_ACTIVE_LANE (lane, lanes) {
        lane_lock(lane);
        lane_report(lane);
        lane_unlock(lane);
    }
    lanes->peak_live_bytes = max_u64(lanes->peak_live_bytes, commons_usage(lanes->commons).live_bytes);
    mutex_unlock(&lanes->walk_lock);
}

void lanes_reset_peaks(struct lanes *lanes)
{
    mutex_lock(&lanes->walk_lock);
    lanes->peak_live_bytes = 0;
    EACH_LANE (lane, lanes) {
        lane_lock(lane);
        lane->peak_live_bytes = lane_fold(lane);
        lanes->peak_live_bytes += lane->live_bytes;
        lane_unlock(lane);
    }
    mutex_unlock(&lanes->walk_lock);
}

/* ---- Snapshots ---- */

static void count_pending(struct clock *clock, uint64_t bytes)
{
    struct lane *lane = lane_of_clock(clock);
    lane->pending_bytes += bytes;
    lane->largest_pending_bytes = max_u64(lane->largest_pending_bytes, bytes);
}

/* What lies in the commons behind a lane's own work counts as that lane's, which alone can use it at once. */
static forebay_lane_stats describe(struct lane *lane)
{
    uint64_t live_bytes = lane_fold(lane);
    uint64_t held_bytes = heap_held_bytes(&lane->heap) + lane->large_bytes + lane->pending_bytes;
    return (forebay_lane_stats){
        .size = sizeof(forebay_lane_stats),
        .kind = lane->name.kind,
        .closed = clock_is_closed(&lane->clock),
        .id = lane->name.id,
        .live_bytes = live_bytes,
        .live_blocks = lane_live_blocks(lane),
        .peak_live_bytes = lane->peak_live_bytes,
        .held_bytes = held_bytes,
        .cached_bytes = held_bytes - live_bytes,
        .largest_free_bytes = max_u64(heap_largest_free_bytes(&lane->heap), lane->largest_pending_bytes),
        .allocs = lane->allocs,
        .frees = lane->allocs - lane_live_blocks(lane),
        .foreign_frees = lane->lost_frees + atomic_load(&lane->claims.freed_blocks)};
}

bool lanes_each_lane(struct lanes *lanes, void (*visit)(const forebay_lane_stats *, void *), void *user)
{
    forebay_lane_stats *all = NULL;
    size_t count = 0;
    size_t capacity = 0;
    bool whole = true;
    mutex_lock(&lanes->walk_lock);
    EACH_LANE (lane, lanes)
        lane->pending_bytes = lane->largest_pending_bytes = 0;
    commons_each_pending(lanes->commons, count_pending);
    EACH_LANE (lane, lanes) {
        whole = whole && HOST_RESERVE(all, capacity, count + 1);
        lane_lock(lane);
        if (whole && is_listed(lane))
            all[count++] = describe(lane);
        lane_unlock(lane);
    }
    mutex_unlock(&lanes->walk_lock);
    for (size_t i = 0; i < count && whole; i++)
        visit(&all[i], user);
    host_free(all, capacity * sizeof *all);
    return whole;
}

struct block_list {
    struct listed_block *blocks;
    size_t count;
    size_t capacity;
    bool whole;
};

static void add_block(struct block_list *list, const struct lane *owner, struct extent block, struct tag tag)
{
    list->whole = list->whole && HOST_RESERVE(list->blocks, list->capacity, list->count + 1);
    if (list->whole)
        list->blocks[list->count++] = (struct listed_block){{.size = sizeof(forebay_block_info),
                                                             .ptr = (void *)(uintptr_t)block.address,
                                                             .bytes = block.bytes,
                                                             .lane_kind = owner->name.kind,
                                                             .lane_id = owner->name.id,
                                                             .label = label_text(tag.label)},
                                                            tag};
}

static void add_large(const struct large *large, void *list)
{
    add_block(list, large->owner, (struct extent){large_extent(large).address, large->requested_bytes},
              large->tag);
}

/* Everything is read before the first visit, since freeing a destroyed pool's last block ends the pool. */
bool lanes_each_block(struct lanes *lanes, void (*visit)(struct listed_block *, void *), void *user)
{
    struct block_list list = {.whole = true};
    mutex_lock(&lanes->walk_lock);
    commons_each_large(lanes->commons, add_large, &list);
    EACH_LANE (lane, lanes) {
        lane_lock(lane);
        EACH_ENTRY (entry, &lane->heap.table)
            if (entry_key(entry) & ENTRY_LIVE)
                add_block(&list, lane, (struct extent){key_address(entry_key(entry)), entry->extra},
                          heap_tag(&lane->heap, entry));
        lane_unlock(lane);
    }
    mutex_unlock(&lanes->walk_lock);
    for (size_t i = 0; i < list.count && list.whole; i++)
        visit(&list.blocks[i], user);
    host_free(list.blocks, list.capacity * sizeof *list.blocks);
    return list.whole;
}

/* ---- Whether a pool can be torn down ---- */

static bool any_lane(struct lanes *lanes, bool (*test)(const struct lane *))
{
    bool any = false;
    mutex_lock(&lanes->walk_lock);
    for (struct lane *lane = lanes_newest(lanes); lane && !any; lane = lane->in_all.next) {
        lane_lock(lane);
        any = test(lane);
        lane_unlock(lane);
    }
    mutex_unlock(&lanes->walk_lock);
    return any;
}

static bool has_live_blocks(const struct lane *lane)
{
    return lane_live_blocks(lane) != 0;
}

static bool has_live_graph(const struct lane *lane)
{
    return lane->name.kind == FOREBAY_LANE_GRAPH && !clock_is_closed(&lane->clock);
}

static bool is_pinned(const struct lane *lane)
{
    return atomic_load(&lane->pins) != 0;
}

bool lanes_have_live_blocks(struct lanes *lanes)
{
    return any_lane(lanes, has_live_blocks);
}

bool lanes_have_live_graphs(struct lanes *lanes)
{
    return any_lane(lanes, has_live_graph);
}

bool lanes_are_pinned(struct lanes *lanes)
{
    return any_lane(lanes, is_pinned);
}

/* ---- The check ---- */

/* With both the lane's locks. */
static const char *check_lane(struct lane *lane)
{
    uint64_t bytes = 0;
    size_t away = 0;
    EACH_ENTRY (entry, &lane->heap.table) {
        uint64_t key = entry_key(entry);
        if (key <= ENTRY_REMOVED || key & ENTRY_CACHED)
            continue;
        if (owners_find(&lane->lanes->owners, key_address(key)) != lane ||
            owners_find(&lane->lanes->owners, block_end(heap_record(&lane->heap, entry)) - 1) != lane)
            return "a block lies in another lane's span";
        away += !(key & ENTRY_LIVE);
        bytes += round_up(entry->extra, QUANTUM_BYTES);
    }
    if (away != lane->claims.outstanding)
        return "a freed block is not on its way to its lane";
    uint64_t small_bytes = lane_fold(lane) - lane->large_bytes;
    return bytes == small_bytes + lane->away_bytes ? heap_check(&lane->heap)
                                                   : "a lane has miscounted its live bytes";
}

const char *lanes_check(struct lanes *lanes)
{
    const char *fault = NULL;
    mutex_lock(&lanes->walk_lock);
    for (struct lane *lane = lanes_newest(lanes); lane && !fault; lane = lane->in_all.next) {
        lane_lock(lane);
        lock_take(&lane->claims.lock, RANK_CLAIMS);
        fault = check_lane(lane);
        lock_release(&lane->claims.lock, RANK_CLAIMS);
        lane_unlock(lane);
    }
    mutex_unlock(&lanes->walk_lock);
    return fault;
}
