/* Large blocks and spans leaving the holes, and coming back. */
#include "base/error.h"
#include "commons/ranges.h"

static struct range *range_of_large(const struct large *large)
{
    return (struct range *)((char *)large - offsetof(struct range, large));
}

struct extent large_extent(const struct large *large)
{
    return range_extent(range_of_large(large));
}

/* ---- Taking ---- */

void hand_over(struct commons *commons, struct range *range, const struct want *want, struct grant *grant)
{
    struct usage *usage = &commons->usage;
    grant->extent = range_extent(range);
    range_stamp(commons, range, (struct stamp){0}, NULL);
    usage->large_ranges += !range->area->for_small;
    usage->taken_bytes += grant->extent.bytes;
    commons->totals.handovers++;
    commons->totals.peak_taken_bytes = max_u64(commons->totals.peak_taken_bytes, usage->taken_bytes);
    if (want->span_bytes) {
        range->node.block.state = RANGE_SPAN;
        tree_insert(&commons->spans, &range->node);
        grant->first_block = &range->first_block;
    } else {
        range->node.block.state = RANGE_LARGE;
        *area_start(range->area, grant->extent.address) = range;
        range->large = (struct large){0};
        grant->large = &range->large;
        commons->largest_block_bytes = max_u64(commons->largest_block_bytes, grant->extent.bytes);
    }
}

forebay_status take_locked(struct commons *commons, const struct want *want, const struct filter *filter,
                           struct grant *grant)
{
    struct extent place;
    *grant = (struct grant){0};
    struct range *hole = find_place(commons, want, filter, &place);
    if (!hole)
        return FOREBAY_E_OUT_OF_MEMORY;
    if (!ranges_reserve(commons, 2))
        return fail_host_memory();
    struct range *range = range_claim(commons, hole, place);
    if (unlikely(!collect_stamps(range, place, filter->own, grant))) {
        stamp_set_drop(grant->waits);
        range_to_hole(commons, range);
        return fail_host_memory();
    }
    hand_over(commons, range, want, grant);
    if (want->span_bytes)
        commons_note_live(commons, place.bytes);
    return FOREBAY_OK;
}

static void set_live(struct commons *commons, struct large *large, bool live)
{
    uint64_t bytes = round_up(large->requested_bytes, QUANTUM_BYTES);
    assert(large->live != live);
    large->live = live;
    commons->large_bytes += live ? bytes : -bytes;
    commons->totals.peak_large_bytes = max_u64(commons->totals.peak_large_bytes, commons->large_bytes);
    commons_note_live(commons, live ? bytes : 0);
}

void commons_set_live(struct commons *commons, struct large *large, bool live)
{
    commons_lock(commons);
    set_live(commons, large, live);
    commons_unlock(commons);
}

forebay_status commons_take(struct commons *commons, const struct want *want, const struct filter *filter,
                            const struct large *owner, struct grant *grant)
{
    commons_lock(commons);
    forebay_status status = take_locked(commons, want, filter, grant);
    if (!status && owner) {
        assert(!grant->waits);
        *grant->large = *owner;
        grant->large->seq = grant->seq;
        set_live(commons, grant->large, true);
    }
    commons_unlock(commons);
    return status;
}

/* ---- Finding ---- */

static struct range *large_starting_at(const struct commons *commons, uint64_t address)
{
    assert_holds(RANK_COMMONS);
    const struct area *area = owners_find(&commons->regions, address);
    struct range *range =
        area && address - area->extent.address < area->extent.bytes ? *area_start(area, address) : NULL;
    return range && range->node.block.address == address && range->large.live ? range : NULL;
}

static struct range *large_holding(const struct commons *commons, uint64_t address)
{
    assert_holds(RANK_COMMONS);
    const struct area *area = owners_find(&commons->regions, address);
    if (!area || address - area->extent.address >= area->extent.bytes)
        return NULL;
    uint64_t lowest = max_u64(area->extent.address, excess(address, commons->largest_block_bytes));
    struct range **slot = area_start(area, address);
    while (slot > area_start(area, lowest) && (!*slot || (*slot)->node.block.address > address))
        slot--;
    struct range *range = *slot;
    return range && range->large.live && address - range->node.block.address < range->large.requested_bytes
               ? range
               : NULL;
}

struct large *commons_find_large(struct commons *commons, uint64_t address, bool inside, void **owner)
{
    commons_lock(commons);
    struct range *range = inside ? large_holding(commons, address) : large_starting_at(commons, address);
    *owner = range ? range->large.owner : NULL;
    commons_unlock(commons);
    return range ? &range->large : NULL;
}

void commons_each_large(struct commons *commons, void (*visit)(const struct large *, void *), void *user)
{
    commons_lock(commons);
    for (const struct area *area = commons->areas; area; area = area->next)
        for (const struct block *block = &area->lowest->node.block; block; block = block->after)
            if (block->state == RANGE_LARGE && range_of(block)->large.live)
                visit(&range_of(block)->large, user);
    commons_unlock(commons);
}

/* ---- Giving back ---- */

static void put(struct commons *commons, struct range *range, struct stamp stamp, struct stamp_set *more)
{
    if (range->node.block.state == RANGE_LARGE)
        *area_start(range->area, range->node.block.address) = NULL;
    commons->usage.large_ranges -= !range->area->for_small;
    commons->usage.taken_bytes -= range->node.block.bytes;
    commons->totals.handovers++;
    range_stamp(commons, range, stamp, more);
    range_to_hole(commons, range);
}

void commons_put_large(struct commons *commons, struct large *large, struct stamp stamp,
                       struct stamp_set *more)
{
    commons_lock(commons);
    assert(!large->live);
    put(commons, range_of_large(large), stamp, more);
    commons_unlock(commons);
}

struct freed_large commons_free_own(struct commons *commons, uint64_t address, const void *owner,
                                    struct clock *clock)
{
    struct freed_large freed = {0};
    commons_lock(commons);
    struct range *range = large_starting_at(commons, address);
    if (likely(range && range->large.owner == owner && !range->large.uses)) {
        set_live(commons, &range->large, false);
        freed = (struct freed_large){range->large.requested_bytes, clock_stamp(clock), range->large.tag};
        put(commons, range, (struct stamp){clock, freed.seq}, NULL);
    }
    commons_unlock(commons);
    return freed;
}

static struct range *span_at(const struct commons *commons, uint64_t address)
{
    assert_holds(RANK_COMMONS);
    return range_of(&tree_floor(commons->spans, address)->block);
}

struct block *commons_first_block(struct commons *commons, uint64_t address)
{
    commons_lock(commons);
    struct block *block = span_at(commons, address)->first_block;
    commons_unlock(commons);
    return block;
}

static struct range *cut_span(struct commons *commons, struct range *span, uint64_t address)
{
    commons->usage.large_ranges += !span->area->for_small;
    return range_split(commons, span, address);
}

bool commons_put_span(struct commons *commons, struct extent part, struct block *block_after,
                      struct stamp stamp, struct stamp_set *more)
{
    commons_lock(commons);
    struct range *range = span_at(commons, part.address);
    assert(extent_end(part) <= block_end(&range->node.block));
    bool possible = part.bytes == range->node.block.bytes || ranges_reserve(commons, 2);
    if (possible) {
        if (part.address > range->node.block.address)
            range = cut_span(commons, range, part.address);
        else
            tree_remove(&commons->spans, &range->node);
        if (part.bytes < range->node.block.bytes) {
            struct range *rest = cut_span(commons, range, extent_end(part));
            rest->first_block = block_after;
            tree_insert(&commons->spans, &rest->node);
        }
        put(commons, range, stamp, more);
    }
    commons_unlock(commons);
    return possible;
}
