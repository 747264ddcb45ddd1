/* Carrying a plan out. All that it needs is claimed under the lock, the driver is called with no lock, and
 * the outcome is published under the lock again. A failure part of the way leaves what was mapped as free
 * memory. */
#include "base/error.h"
#include "commons/plan.h"

static bool collect_all_stamps(struct plan *plan, struct extent below, struct extent above,
                               struct grant *grant)
{
    const struct block *gap = &plan->site.gap->node.block;
    const struct clock *own = plan->filter.own;
    bool whole = (!below.bytes || collect_stamps(range_of(gap->before), below, own, grant)) &&
                 (!above.bytes || collect_stamps(range_of(gap->after), above, own, grant));
    for (size_t i = 0; i < plan->donors.count && whole; i++) {
        const struct free_page *page = &plan->donors.pages[i];
        whole = collect_stamps(page->range, page->extent, own, grant) &&
                collect_stamps(page->range, page->extent, NULL, &plan->moved);
    }
    grant->unrecorded_bytes = 0; /* not worth counting exactly */
    return whole;
}

/* The order matters: each claim leaves the lower part of a hole its record, and the next claim relies on
 * that. */
static bool claim(struct plan *plan, struct grant *grant)
{
    struct commons *commons = plan->commons;
    const struct site *site = &plan->site;
    struct block *gap = &site->gap->node.block;
    struct extent below = {site->block.address, excess(gap->address, site->block.address)};
    struct extent middle = {site->start, plan->made_bytes + plan->moved_bytes};
    struct extent above = {block_end(gap), excess(extent_end(site->block), block_end(gap))};
    if (plan->donors.incomplete || !collect_all_stamps(plan, below, above, grant) ||
        !ranges_reserve(commons, 2 * plan->donors.count + 8))
        return false;
    plan->before = below.bytes ? range_claim(commons, range_of(gap->before), below) : NULL;
    page_list_claim(commons, &plan->donors);
    plan->after = above.bytes ? range_claim(commons, range_of(gap->after), above) : NULL;
    plan->middle = range_claim(commons, site->gap, middle);
    range_stamp(commons, plan->middle, (struct stamp){0}, plan->moved.waits);
    plan->spare = ranges_set_aside(commons);

    plan->promised_bytes = excess(plan->made_bytes, plan->released_bytes);
    plan->returning_bytes =
        excess(plan->released_bytes, plan->made_bytes) + excess(extent_end(middle), extent_end(site->block));
    bool is_one_page = !plan->donors.count && plan->made_bytes <= plan->rule.make_bytes;
    plan->surplus_bytes = is_one_page ? plan->returning_bytes : 0;
    commons->surplus_bytes += plan->surplus_bytes;
    commons->promised_bytes += plan->promised_bytes;
    commons->returning_bytes += plan->returning_bytes;
    commons->largest_page_bytes =
        max_u64(commons->largest_page_bytes, min_u64(plan->rule.make_bytes, plan->made_bytes));
    return true;
}

static struct page_place place_of(const struct free_page *page)
{
    return (struct page_place){page->range->area->region, page->extent.address};
}

static forebay_status release_donors(struct plan *plan)
{
    forebay_status status = FOREBAY_OK;
    plan->released_bytes = 0;
    for (size_t i = 0; i < plan->donors.count && !status; i++) {
        const struct free_page *page = &plan->donors.pages[i];
        status = page->moves ? FOREBAY_OK : page_unmap(plan->commons->backing, place_of(page));
        plan->released_bytes += page->moves || status ? 0 : page->extent.bytes;
    }
    return status;
}

/* A request that the device cannot meet must not keep the device's last bytes. Returns how many there were.
 */
static uint64_t unmake_pages(struct plan *plan, struct page_place start)
{
    uint64_t made_bytes = plan->made_bytes;
    while (plan->made_bytes) {
        struct extent page = region_page(start.region, start.address + plan->made_bytes - 1);
        if (page_unmap(plan->commons->backing, (struct page_place){start.region, page.address}))
            break;
        plan->made_bytes -= page.bytes;
    }
    return made_bytes;
}

static forebay_status move_donors(struct plan *plan, struct page_place to)
{
    struct page_place from[PAGES_PER_TURN];
    forebay_status status = FOREBAY_OK;
    for (size_t i = 0; i < plan->donors.count && !status;) {
        size_t count = 0;
        for (; i < plan->donors.count && count < COUNT_OF(from); i++)
            if (plan->donors.pages[i].moves)
                from[count++] = place_of(&plan->donors.pages[i]);
        uint64_t bytes = 0;
        status =
            pages_move(plan->commons->backing, (struct page_place){to.region, to.address + plan->moved_bytes},
                       from, count, &bytes);
        plan->moved_bytes += bytes;
    }
    return status;
}

/* With no lock. New pages come before moved ones, so that a full device is found out before anything has
 * moved. */
static forebay_status call_driver(struct plan *plan, struct page_place start, uint64_t *unmade_bytes)
{
    struct extent fresh = {start.address, plan->made_bytes};
    plan->made_bytes = plan->moved_bytes = 0;
    forebay_status status = release_donors(plan);
    if (!status)
        status =
            pages_make(plan->commons->backing, start.region, fresh, plan->rule.make_bytes, &plan->made_bytes);
    if (status == FOREBAY_E_OUT_OF_MEMORY)
        *unmade_bytes = unmake_pages(plan, start) - plan->made_bytes;
    return status ? status : move_donors(plan, (struct page_place){start.region, extent_end(fresh)});
}

static void publish_donors(struct plan *plan)
{
    struct commons *commons = plan->commons;
    uint64_t moved_bytes = plan->moved_bytes;
    uint64_t released_bytes = plan->released_bytes;
    for (size_t i = 0; i < plan->donors.count; i++) {
        const struct free_page *page = &plan->donors.pages[i];
        uint64_t *done_bytes = page->moves ? &moved_bytes : &released_bytes;
        if (!*done_bytes) {
            range_to_hole(commons, page->range);
            continue;
        }
        *done_bytes -= page->extent.bytes;
        if (page->moves) {
            page->range->node.block.state = RANGE_VACATED;
            list_push(&commons->vacated, &page->range->node.block);
            commons->totals.pages_moved++;
            atomic_fetch_add(&commons->vacated_pages, 1);
        } else {
            range_to_gap(commons, page->range);
        }
    }
}

static void publish_block(struct plan *plan, struct grant *grant)
{
    struct commons *commons = plan->commons;
    struct range *range = plan->before ? plan->before : plan->middle;
    uint64_t end = plan->site.block.address + max_u64(plan->want->bytes, plan->want->span_bytes);
    if (end < block_end(&plan->middle->node.block))
        range_to_hole(commons, range_split(commons, plan->middle, end));
    if (plan->after)
        range_absorb(commons, plan->middle);
    if (plan->site.block.address >
        plan->site.start) { /* then it reaches the hole above, and nothing was cut */
        range = range_split(commons, plan->middle, plan->site.block.address);
        range_to_hole(commons, plan->middle);
    }
    if (plan->before)
        range_absorb(commons, plan->before);
    hand_over(commons, range, plan->want, grant);
}

static void publish_failure(struct plan *plan)
{
    struct commons *commons = plan->commons;
    struct range *middle = plan->middle;
    uint64_t mapped_bytes = plan->made_bytes + plan->moved_bytes;
    if (mapped_bytes && mapped_bytes < middle->node.block.bytes)
        range_to_gap(commons, range_split(commons, middle, middle->node.block.address + mapped_bytes));
    (mapped_bytes ? range_to_hole : range_to_gap)(commons, middle);
    if (plan->before)
        range_to_hole(commons, plan->before);
    if (plan->after)
        range_to_hole(commons, plan->after);
}

forebay_status plan_carry_out(struct plan *plan, struct supply *supply, struct grant *grant)
{
    struct commons *commons = plan->commons;
    uint64_t unmade_bytes = 0;
    if (!claim(plan, grant))
        return fail_host_memory();
    struct page_place start = {plan->middle->area->region, plan->middle->node.block.address};
    commons_unlock(commons);
    forebay_status status = call_driver(plan, start, &unmade_bytes);
    commons_lock(commons);
    commons->surplus_bytes -= plan->surplus_bytes;
    commons->promised_bytes -= plan->promised_bytes;
    commons->returning_bytes -= plan->returning_bytes;
    commons->totals.transits += plan->returning_bytes || status;
    commons_set_mapped(commons, commons->usage.mapped_bytes + plan->made_bytes - plan->released_bytes);
    ranges_bring_back(commons, plan->spare);
    if (status)
        publish_failure(plan);
    else
        publish_block(plan, grant);
    publish_donors(plan);
    if (status == FOREBAY_E_OUT_OF_MEMORY)
        note_full_device(commons, supply, unmade_bytes);
    return status;
}
