/* A lane's account of its bytes, and spans passing between its heap and the commons. */
#include "lane/private.h"

uint64_t lane_fold(struct lane *lane)
{
    assert_holds(RANK_LANE);
    uint64_t bytes = atomic_load(&lane->claims.freed_bytes) - lane->folded_bytes;
    lane->folded_bytes += bytes;
    lane->away_bytes += bytes;
    lane->live_bytes -= bytes;
    return lane->live_bytes;
}

void lane_raise_peak(struct lane *lane)
{
    lane->peak_live_bytes = max_u64(lane->peak_live_bytes, lane_fold(lane));
}

uint64_t lane_cached_bytes(struct lane *lane)
{
    uint64_t small_bytes = lane_fold(lane) - lane->large_bytes;
    return heap_held_bytes(&lane->heap) - small_bytes - lane->away_bytes;
}

/* The usual foreign free is reported by its freer, since its owner may be parked for a long time. */
struct usage lane_report(struct lane *lane)
{
    uint64_t before = lane->reported_bytes;
    lane_fold(lane);
    lane->reported_bytes = lane->live_bytes + lane->folded_bytes - lane->large_bytes - lane->queued_bytes;
    return commons_report(lane->lanes->commons, (int64_t)(lane->reported_bytes - before));
}

uint64_t lane_unrecorded_bytes(struct lane *lane)
{
    assert_holds(RANK_LANE);
    if (stamp_is_recorded((struct stamp){&lane->clock, lane->unrecorded_seq}))
        lane->unrecorded_bytes = 0;
    return lane->unrecorded_bytes;
}

void lane_add_unrecorded(struct lane *lane, uint64_t seq, uint64_t bytes)
{
    assert_holds(RANK_LANE);
    if (seq > lane->unrecorded_seq) {
        lane_unrecorded_bytes(lane);
        lane->unrecorded_seq = seq;
    }
    lane->unrecorded_bytes += seq == lane->unrecorded_seq ? bytes : 0;
}

bool lane_make_room(struct lane *lane)
{
    if (heap_has_room(&lane->heap))
        return true;
    lock_take(&lane->claims.lock, RANK_CLAIMS);
    bool made = heap_make_room(&lane->heap);
    lock_release(&lane->claims.lock, RANK_CLAIMS);
    return made;
}

bool lanes_set_owner(struct lanes *lanes, struct extent span, struct lane *owner)
{
    lock_take(&lanes->owners_lock, RANK_LEAF);
    bool possible = owners_reserve(&lanes->owners);
    if (possible)
        owners_set(&lanes->owners, span.address, span.bytes, owner);
    lock_release(&lanes->owners_lock, RANK_LEAF);
    return possible;
}

/* The owner is cleared first, since another lane may take the addresses as soon as the commons has them.
 * Setting it again needs no host memory, as the paths to both ends are there by then. */
bool lane_give_block(struct lane *lane, const struct block *block, uint64_t seq, struct stamp_set *more)
{
    struct extent part = {block->address, block->bytes};
    struct lanes *lanes = lane->lanes;
    if (!lanes_set_owner(lanes, part, NULL))
        return false;
    if (!commons_put_span(lanes->commons, part, block->after, (struct stamp){&lane->clock, seq}, more)) {
        lock_take(&lanes->owners_lock, RANK_LEAF);
        owners_set(&lanes->owners, part.address, part.bytes, lane);
        lock_release(&lanes->owners_lock, RANK_LEAF);
        return false;
    }
    lane_add_unrecorded(lane, seq, part.bytes);
    return true;
}

bool lane_give(struct lane *lane, uint64_t keep_bytes, bool scraps)
{
    assert_holds(RANK_LANE);
    uint64_t least_bytes = scraps ? 0 : policy_least_gift_bytes(lane_fold(lane) - lane->large_bytes);
    for (int band = BANDS - 1; band >= 0; band--) {
        if (band == BAND_SMALL && lane_cached_bytes(lane) > keep_bytes)
            heap_flush_classes(&lane->heap, 0);
        for (struct block *block; lane_cached_bytes(lane) > keep_bytes &&
                                  (block = bins_highest(&lane->heap.bins[band])) &&
                                  block->bytes >= least_bytes;) {
            if (!lane_give_block(lane, block, block->seq, NULL))
                return false;
            heap_remove_free(&lane->heap, block);
        }
    }
    return true;
}
