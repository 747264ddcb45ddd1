/* One try at placing a block: find a window, put memory under it, get behind its stamps, and take it. */
#include "base/error.h"
#include "pool/miss.h"

bool take_from_lane(struct miss *miss)
{
    const struct request *request = &miss->request;
    struct entry *entry =
        heap_take_aligned(&miss->lane->heap, request->bytes, request->requested_bytes, request->alignment);
    if (entry)
        miss->address = lane_hand_out(miss->lane, entry, request->requested_bytes);
    return entry != NULL;
}

/* Returns whether the lane is now ordered after the stamp. */
static bool get_behind(struct miss *miss, struct stamp stamp, struct stamp_memo *waits)
{
    if (stamp_is_done(stamp))
        return true;
    if (!miss->can_queue) {
        if (!stamp_set_add(&miss->host_waits, stamp))
            miss->status = fail_host_memory();
        return !miss_is_over(miss); /* a stamp that has just passed is not added */
    }
    miss->waited = true;
    if (!miss->status && !stamp_memo_covers(waits, stamp)) {
        miss->status = stamp_wait(stamp, miss->call->stream);
        pool_count(miss->pool, WAITS, 1);
    }
    return !miss->status;
}

/* Works out the one stamp, on the lane's own clock, that stands for all those of the span's ranges. */
static bool get_behind_span(struct miss *miss, struct span *span)
{
    struct stamp_memo waits;
    bool behind = true;
    bool foreign = false;
    for (const struct block *block = commons_at(&miss->pool->commons, span->address);
         block && block->address < span->address + span->bytes; block = block->after)
        for (uint32_t i = 0; i < range_stamp_count(block); i++) {
            struct stamp stamp = range_stamp(block, i);
            if (stamp.clock == miss->own.own) {
                span->seq = max_u64(span->seq, stamp.seq);
            } else if (!stamp_is_done(stamp)) {
                if (!foreign)
                    waits = (struct stamp_memo){0};
                foreign = true;
                behind &= get_behind(miss, stamp, &waits);
            }
        }
    if (foreign && behind && miss->can_queue)
        span->seq = clock_stamp(&miss->lane->clock);
    return behind;
}

/* Moves a span from the commons to the lane, and if serving, hands out its start. */
static bool transfer(struct miss *miss, struct span *span, bool serving)
{
    forebay_pool *pool = miss->pool;
    struct lane *lane = miss->lane;
    if (!owners_reserve(&pool->owners) || !commons_reserve(&pool->commons))
        return false;
    span->region = miss->joins_spans ? range_of(commons_at(&pool->commons, span->address))->region : 0;
    owners_set(&pool->owners, span->address, span->bytes, lane);
    lock_take(&lane->lock);
    bool reserved = heap_reserve(&lane->heap);
    if (reserved) {
        struct block *free_block = heap_add_span(&lane->heap, span);
        if (serving) {
            struct entry *entry = heap_carve(&lane->heap, free_block, span->address, miss->request.bytes,
                                             miss->request.requested_bytes);
            miss->address = lane_hand_out(lane, entry, miss->request.requested_bytes);
        }
        lane->surplus_floor_bytes = 0;
        lane_rearm(pool, lane);
    }
    lock_release(&lane->lock);
    if (reserved)
        commons_remove(&pool->commons, span->address, span->bytes);
    return reserved;
}

static void take_window(struct miss *miss, const struct window *window, bool stretch)
{
    struct span span = {.address = window->address, .bytes = window->bytes, .side = miss->side};
    if (stretch)
        span.bytes = max_u64(span.bytes, min_u64(miss->span_bytes, window->mapped_end - window->address));
    if (get_behind_span(miss, &span) && !transfer(miss, &span, true))
        miss->status = fail_host_memory();
}

void adopt_large_ranges(struct miss *miss)
{
    struct reach reach = miss->own;
    struct window window;
    struct commons *commons = &miss->pool->commons;
    reach.sides = 1U << SIDE_LARGE;
    while (commons_find_window(commons, &reach, GRAIN_BYTES, GRAIN_BYTES, GRAIN_BYTES, &window)) {
        struct span span = {
            .address = window.address, .bytes = window.mapped_end - window.address, .side = SIDE_LARGE};
        if (!get_behind_span(miss, &span) || !transfer(miss, &span, false))
            return;
    }
}

/* Moves the start of an idle range to the lane: all of it, if the rest would be less than scrap_bytes.
 * Returns the bytes moved, or 0 when host memory is out. */
static uint64_t transfer_idle(struct miss *miss, const struct block *range, uint64_t bytes,
                              uint64_t scrap_bytes, bool serving)
{
    struct span span = {.address = range->address,
                        .bytes = range->bytes < bytes + scrap_bytes ? range->bytes : bytes,
                        .side = miss->side};
    return transfer(miss, &span, serving) ? span.bytes : 0;
}

bool try_idle_bins(struct miss *miss)
{
    const struct commons *commons = &miss->pool->commons;
    const struct block *range = commons_find_idle(commons, miss->side, miss->span_bytes);
    if (!range)
        range = commons_find_idle(commons, miss->side, miss->request.bytes);
    if (range && range->address % miss->request.alignment == 0 &&
        !transfer_idle(miss, range, miss->span_bytes, miss->span_bytes, true))
        miss->status = fail_host_memory();
    return miss_is_over(miss);
}

void adopt_idle(struct miss *miss, uint64_t least_bytes, uint64_t most_bytes)
{
    enum { MOST_RANGES = 16 };
    for (unsigned ranges = 0; ranges < MOST_RANGES && most_bytes >= least_bytes; ranges++) {
        /* Small blocks use up the scraps, and large ones take the fewest pieces. */
        const struct block *range = NULL;
        for (uint64_t bytes = miss->side == SIDE_SMALL ? least_bytes : most_bytes;
             !range && bytes >= least_bytes; bytes /= 2)
            range = commons_find_idle(&miss->pool->commons, miss->side, bytes);
        uint64_t bytes = range ? transfer_idle(miss, range, most_bytes, least_bytes, false) : 0;
        most_bytes = bytes ? excess(most_bytes, bytes) : 0;
    }
}

static uint64_t room_bytes(const struct miss *miss, uint64_t up_to_bytes, uint64_t wish_bytes)
{
    const struct backing *backing = &miss->pool->backing;
    uint64_t allowed = miss->device_full ? 0 : excess(up_to_bytes, backing->mapped_bytes);
    if (backing_has_pages(backing))
        allowed = round_down(allowed, backing->page_bytes);
    return allowed ? min_u64(allowed, backing_room_bytes(backing, min_u64(wish_bytes, allowed))) : 0;
}

/* Notes how a step of growth went. Returns whether it succeeded. */
static bool grew(struct miss *miss, forebay_status status)
{
    if (status == FOREBAY_E_OUT_OF_MEMORY)
        miss->device_full = true;
    else
        miss->status = status;
    return !status;
}

/* Puts pages under all of a window, or does nothing if there are not enough. */
static bool fill(struct miss *miss, const struct window *window, struct reach reach, struct means means)
{
    forebay_pool *pool = miss->pool;
    struct donors donors = {0};
    if (!means.move && window->new_bytes > excess(means.grow_to_bytes, pool->backing.mapped_bytes))
        return false;
    reach.unmapped = false;
    reach.sides = BOTH_SIDES;
    reach.own = reach.own_only_as_giver ? NULL : reach.own; /* a moved page has no giver */
    if (means.move && !donors_find(pool, &reach, window, &donors))
        miss->status = fail_host_memory();
    uint64_t room = room_bytes(miss, means.grow_to_bytes, window->new_bytes);
    uint64_t easy =
        round_down(excess(means.rather_move_at, pool->backing.mapped_bytes), pool->backing.page_bytes);
    uint64_t fresh = max_u64(excess(window->new_bytes, donors.bytes), min_u64(easy, room));
    bool filled = !miss->status && fresh <= room && grew(miss, grow_pages(pool, window, fresh)) &&
                  grew(miss, move_pages(pool, window, &donors));
    donors_free(&donors);
    if (filled && donors.count)
        clear_vacated(pool, &miss->unfinished);
    return filled;
}

static bool find(struct miss *miss, const struct reach *reach, uint64_t bytes, struct window *window)
{
    forebay_pool *pool = miss->pool;
    return commons_find_window(&pool->commons, reach, bytes, miss->request.alignment,
                               pool->backing.page_bytes, window);
}

static enum side region_side(const struct miss *miss)
{
    return miss->pool->sides_apart ? miss->side : SIDE_LARGE;
}

static void place_on_pages(struct miss *miss, struct reach reach, struct means means, uint64_t bytes)
{
    struct window window;
    reach.unmapped = true;
    if (!find(miss, &reach, bytes, &window) &&
        !(grew(miss, grow_region(miss->pool, bytes, region_side(miss))) &&
          find(miss, &reach, bytes, &window)))
        return;
    bool was_full = miss->device_full;
    if (fill(miss, &window, reach, means))
        take_window(miss, &window, false);
    else if (!miss->status && miss->device_full && !was_full && means.move) /* moves may make up the rest */
        place_on_pages(miss, reach, means, bytes);
}

static bool add_chunk(struct miss *miss, uint64_t needed, uint64_t grow_to_bytes)
{
    /* Chunks grow with the pool, so that there are few, and blocks of other sizes can reuse them. */
    enum { CHUNKS_PER_POOL = 8 };
    const struct backing *backing = &miss->pool->backing;
    uint64_t ample =
        miss->side == SIDE_LARGE ? min_u64(backing->mapped_bytes / CHUNKS_PER_POOL, 256 * MIB) : 0;
    uint64_t wish =
        round_up(max_u64(max_u64(miss->span_bytes, ample) / needed, 1) * needed, backing->page_bytes);
    uint64_t bytes = round_down(min_u64(wish, room_bytes(miss, grow_to_bytes, wish)), GRAIN_BYTES);
    if (bytes < needed)
        return false;
    forebay_status status = grow_region(miss->pool, bytes, region_side(miss));
    if (status == FOREBAY_E_OUT_OF_MEMORY && bytes > needed)
        status = grow_region(miss->pool, needed, region_side(miss));
    return grew(miss, status);
}

/* What moving is to pages: gives free chunks back, if that makes room for one that is large enough. */
static bool release_chunks(struct miss *miss, struct reach reach, uint64_t needed)
{
    forebay_pool *pool = miss->pool;
    struct donors chunks;
    uint64_t mapped_bytes = pool->backing.mapped_bytes;
    uint64_t keep_bytes = miss->device_full ? 0 : excess(backing_capacity_bytes(&pool->backing), needed);
    reach.own = NULL;
    if (!donors_find(pool, &reach, NULL, &chunks))
        miss->status = fail_host_memory();
    bool helps = chunks.bytes && (miss->device_full || mapped_bytes - chunks.bytes <= keep_bytes);
    for (size_t run = 0; run < chunks.count && helps && pool->fence != FENCE_NEVER; run++)
        for (const struct block *block = commons_at(&pool->commons, chunks.runs[run].address); block;
             block = block->after)
            for (uint32_t i = 0; i < range_stamp_count(block); i++)
                if (!stamp_set_add(&miss->host_waits, range_stamp(block, i)))
                    miss->status = fail_host_memory();
    donors_free(&chunks);
    if (!helps || miss_is_over(miss))
        return false;
    if (pool->fence != FENCE_NEVER) /* the driver waits for the whole device */
        miss->status = shrink_to(pool, keep_bytes);
    miss->chunks_stuck = pool->backing.mapped_bytes == mapped_bytes;
    miss->device_full &= miss->chunks_stuck;
    return !miss->status && !miss->chunks_stuck;
}

static void place_in_chunk(struct miss *miss, struct reach reach, struct means means)
{
    struct window window;
    uint64_t needed = miss->request.bytes + miss->request.alignment - GRAIN_BYTES;
    if ((add_chunk(miss, needed, means.grow_to_bytes) ||
         (means.move && !miss->status && release_chunks(miss, reach, needed) &&
          add_chunk(miss, needed, means.grow_to_bytes))) &&
        find(miss, &miss->own, miss->request.bytes, &window))
        take_window(miss, &window, true);
}

bool try_place(struct miss *miss, struct means means)
{
    struct window window;
    struct reach reach = miss->own;
    reach.sides = means.any_side ? BOTH_SIDES : 1U << region_side(miss);
    reach.recorded = means.wait;
    /* Packing toward one end moves fewer pages, except where a crowd trades whole segments. */
    reach.lowest_first = miss->joins_spans && backing_has_pages(&miss->pool->backing);
    bool ample = miss->span_bytes > miss->request.bytes && !means.wait && !means.move;
    bool may_grow = means.move || means.grow_to_bytes > miss->pool->backing.mapped_bytes;

    if ((ample && find(miss, &reach, miss->span_bytes, &window)) ||
        find(miss, &reach, miss->request.bytes, &window)) {
        take_window(miss, &window, !means.wait);
    } else if (may_grow && !backing_has_pages(&miss->pool->backing)) {
        place_in_chunk(miss, reach, means);
    } else if (may_grow) {
        if (ample)
            place_on_pages(miss, reach, means, miss->span_bytes);
        if (!miss_is_over(miss))
            place_on_pages(miss, reach, means, miss->request.bytes);
    }
    return miss_is_over(miss);
}

bool try_inbox_wait(struct miss *miss)
{
    struct lane *lane = miss->lane;
    struct awaited awaited;
    struct stamp_memo waits = {0};
    lock_take(&lane->lock);
    inbox_survey(lane, &awaited);
    bool enough = lane->inbox.bytes >= miss->request.bytes;
    lock_release(&lane->lock);
    if (!enough)
        return false;
    for (size_t i = 0; i < awaited.count; i++)
        get_behind(miss, (struct stamp){awaited.clocks[i].clock, awaited.clocks[i].last_seq}, &waits);
    if (miss_is_over(miss))
        return true;
    lock_take(&lane->lock);
    if (inbox_collect(lane, &awaited))
        take_from_lane(miss);
    lock_release(&lane->lock);
    return miss_is_over(miss);
}
