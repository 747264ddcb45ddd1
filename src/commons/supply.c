/* Putting memory under new addresses, when no hole fits: new pages, free pages from elsewhere, or a chunk.
 *
 * A plan is made and all that it needs is claimed under the lock. The driver is called with no lock, and the
 * outcome is published under the lock again.
 *
 * A page that moves is mapped at its new address at once, and whoever gets it there inherits the stamps of
 * all that lay on it. Earlier work may still reach it through the old address, so that stays mapped until the
 * same stamps have passed. An idle page holds nothing worth keeping, so one of the wrong size is released
 * instead, and its share of the limit goes to new pages. */
#include "base/error.h"
#include "commons/ranges.h"

/* Where the block goes: the end of a hole, then addresses from a gap, and if it fills the gap, the start of
 * the next hole. Either hole may be left out. */
struct site {
    struct range *gap;
    struct extent block;
    uint64_t start;       /* of the new pages */
    uint64_t new_bytes;   /* of the gap, in whole units */
    uint64_t slack_bytes; /* how far past those a moved page may reach */
};

struct plan {
    struct commons *commons;
    const struct want *want;
    struct filter filter;
    struct page_rule rule;
    struct site site;
    struct page_list donors;
    uint64_t missing_bytes; /* still to be found */
    uint64_t made_bytes;    /* these three are planned at first, and afterwards say what was done */
    uint64_t moved_bytes;
    uint64_t released_bytes;

    /* Once it is claimed. */
    struct range *before, *middle, *after;
    struct range *spare; /* for the one split that publishing takes */
    struct grant moved;  /* for the stamps of the moved pages */
    uint64_t promised_bytes;
    uint64_t returning_bytes;
};

static uint64_t room_bytes(const struct commons *commons, uint64_t up_to_bytes, uint64_t device_bytes)
{
    return excess(min_u64(min_u64(up_to_bytes, device_bytes), commons->facts->capacity_bytes),
                  commons->usage.mapped_bytes + commons->promised_bytes);
}

/* ---- Choosing a site ---- */

/* The part of the hole beside a gap that a block could use: the run that ends or starts at address. It is
 * empty if the block would fit there alone, since the search has then passed it over for the size of its
 * pages. */
static struct extent usable_side(struct plan *plan, struct block *hole, uint64_t address)
{
    struct runs runs = range_is(hole, RANGE_HOLE) ? runs_of(plan->commons, range_of(hole)) : (struct runs){0};
    for (struct extent run; next_run(&runs, &plan->filter, &run);)
        if ((run.address == address || extent_end(run) == address) && run.bytes < plan->want->bytes)
            return run;
    return (struct extent){address, 0};
}

static bool site_at(struct plan *plan, struct block *gap, struct site *site)
{
    const struct want *want = plan->want;
    uint64_t unit_bytes = plan->commons->facts->unit_bytes;
    uint64_t lowest = round_up(usable_side(plan, gap->before, gap->address).address, want->alignment);
    uint64_t highest_end = extent_end(usable_side(plan, gap->after, block_end(gap)));
    if (lowest + want->bytes > highest_end)
        return false;
    uint64_t highest = round_down(highest_end - want->bytes, want->alignment);
    bool upward =
        highest < gap->address || gap->address - lowest >= excess(highest + want->bytes, block_end(gap));
    struct extent block = {upward ? lowest : highest, want->bytes};
    uint64_t start = max_u64(round_down(block.address, unit_bytes), gap->address);
    uint64_t end = min_u64(round_up(extent_end(block), unit_bytes), block_end(gap));
    *site = (struct site){range_of(gap), block, start, end - start, block_end(gap) - end};
    struct extent above = {block_end(gap), excess(extent_end(block), block_end(gap))};
    return !above.bytes || !pins_large_page(range_of(gap->after), above, plan->rule.most_bytes);
}

/* The site that needs the fewest new bytes, and of those the tightest. With none, the plan gets a site in the
 * air, which says whether more addresses would help. */
static void choose_site(struct plan *plan, uint64_t least_slack_bytes)
{
    uint64_t unit_bytes = plan->commons->facts->unit_bytes;
    struct site *best = &plan->site;
    struct site site;
    *best =
        (struct site){.new_bytes = round_up(plan->want->bytes, unit_bytes), .slack_bytes = MAX_BLOCK_BYTES};
    /* The other kind of region is a last resort. */
    for (int other = 0; other <= plan->filter.any_page; other++)
        for (struct block *gap = plan->commons->gaps[is_small(plan->want) != other];
             gap && !(best->gap && best->new_bytes == unit_bytes); gap = gap->next)
            if (site_at(plan, gap, &site) && site.slack_bytes >= least_slack_bytes &&
                (site.new_bytes < best->new_bytes ||
                 (site.new_bytes == best->new_bytes && site.slack_bytes < best->slack_bytes)))
                *best = site;
}

/* ---- Choosing pages ---- */

static bool consider_donor(struct free_page page, void *user)
{
    struct plan *plan = user;
    uint64_t bytes = page.extent.bytes;
    if (region_is_chunk(page.range->area->region) || (page.extent.address < extent_end(plan->site.block) &&
                                                      extent_end(page.extent) > plan->site.block.address))
        return true;
    bool fits = bytes <= plan->missing_bytes ||
                (bytes <= plan->missing_bytes + plan->site.slack_bytes && bytes <= plan->rule.most_bytes);
    bool too_small = bytes < min_u64(plan->rule.least_bytes, plan->missing_bytes);
    bool remade = (!fits || too_small) && is_idle(page.range, page.extent);
    if (!fits && !remade)
        return true;
    page.moves = !remade;
    plan->moved_bytes += remade ? 0 : bytes;
    plan->released_bytes += remade ? bytes : 0;
    plan->made_bytes += remade ? min_u64(bytes, plan->missing_bytes) : 0;
    plan->missing_bytes = excess(plan->missing_bytes, bytes);
    return page_list_add(&plan->donors, page) && plan->missing_bytes;
}

/* Returns whether there is enough for the site. */
static bool choose_pages(struct plan *plan, const struct supply *supply)
{
    struct commons *commons = plan->commons;
    uint64_t unit_bytes = commons->facts->unit_bytes;
    uint64_t easy = round_down(room_bytes(commons, supply->grow_to_bytes, supply->device_bytes), unit_bytes);
    uint64_t room = round_down(room_bytes(commons, UINT64_MAX, supply->device_bytes), unit_bytes);
    struct filter filter = plan->filter;
    if (filter.own &&
        atomic_load(&filter.own->of_graph)) /* its old address would have to outlast the graph */
        filter.own = NULL;
    plan->donors.count = plan->moved_bytes = plan->released_bytes = 0;
    /* A whole page costs no more to make than part of one, and the next request may have the rest. */
    plan->made_bytes =
        min_u64(clamp_u64(max_u64(plan->rule.make_bytes, round_down(plan->want->span_bytes, unit_bytes)),
                          plan->site.new_bytes, plan->site.new_bytes + plan->site.slack_bytes),
                easy);
    plan->missing_bytes = excess(plan->site.new_bytes, plan->made_bytes);
    if (!plan->missing_bytes || !supply->move)
        return !plan->missing_bytes;
    each_free_page(commons, &filter, consider_donor, plan);
    plan->made_bytes += plan->missing_bytes;
    return plan->missing_bytes <= room - easy;
}

/* Busy pages come in the sizes that they have, so if they cannot fill the best site, this tries a roomy one.
 */
static bool choose(struct plan *plan, const struct supply *supply)
{
    plan->rule = policy_pages(&plan->commons->usage, plan->want->bytes);
    if (plan->filter.any_page)
        plan->rule.most_bytes = UINT64_MAX;
    choose_site(plan, 0);
    if (choose_pages(plan, supply))
        return true;
    if (!supply->move || plan->site.slack_bytes >= plan->commons->largest_page_bytes)
        return false;
    choose_site(plan, plan->commons->largest_page_bytes);
    return choose_pages(plan, supply);
}

/* ---- Carrying a plan out ---- */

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

static void note_full_device(struct commons *commons, struct supply *supply, uint64_t spare_bytes)
{
    supply->device_bytes = commons->usage.mapped_bytes + spare_bytes;
    commons->usage.capacity_bytes = min_u64(supply->device_bytes, commons->facts->capacity_bytes);
}

/* Lets go of the lock while it calls the driver. */
static forebay_status carry_out(struct plan *plan, struct supply *supply, struct grant *grant)
{
    struct commons *commons = plan->commons;
    uint64_t unmade_bytes = 0;
    if (!claim(plan, grant))
        return fail_host_memory();
    struct page_place start = {plan->middle->area->region, plan->middle->node.block.address};
    commons_unlock(commons);
    forebay_status status = call_driver(plan, start, &unmade_bytes);
    commons_lock(commons);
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

/* ---- New regions. Both let go of the lock while they call the driver. ---- */

static struct range *adopt_region(struct commons *commons, struct region *region, const struct want *want)
{
    struct range *range = area_add(commons, region, is_small(want));
    if (!range) {
        commons_unlock(commons);
        backing_remove(commons->backing, region);
        commons_lock(commons);
    }
    return range;
}

/* Threads that start together would each reserve a region, and so cut the heap into many. While one is at it
 * the others only pause, and then look again. */
static forebay_status add_addresses(struct commons *commons, const struct want *want, uint64_t bytes)
{
    struct region *region = NULL;
    uint64_t *reserved_bytes = &commons->reserved_bytes[is_small(want)];
    uint64_t wish_bytes = policy_reservation_bytes(&commons->usage, *reserved_bytes, bytes);
    bool is_first = !atomic_exchange(&commons->reserving, true);
    commons_unlock(commons);
    forebay_status status =
        is_first ? backing_reserve(commons->backing, bytes, wish_bytes, &region) : FOREBAY_OK;
    for (unsigned step = 0; !is_first && atomic_load(&commons->reserving); step++)
        back_off(step);
    commons_lock(commons);
    struct range *range = region ? adopt_region(commons, region, want) : NULL;
    if (is_first)
        atomic_store(&commons->reserving, false);
    if (!range)
        return region ? fail_host_memory() : status;
    *reserved_bytes += range->node.block.bytes;
    range_to_gap(commons, range);
    return FOREBAY_OK;
}

static uint64_t least_chunk_bytes(const struct want *want)
{
    return want->bytes + want->alignment - QUANTUM_BYTES;
}

static forebay_status add_chunk(struct commons *commons, const struct want *want, struct supply *supply)
{
    struct region *region = NULL;
    uint64_t needed = least_chunk_bytes(want);
    uint64_t room =
        room_bytes(commons, supply->move ? UINT64_MAX : supply->grow_to_bytes, supply->device_bytes);
    uint64_t wish = policy_chunk_bytes(&commons->usage, max_u64(needed, want->span_bytes), is_small(want));
    uint64_t bytes = round_down(min_u64(wish, room), QUANTUM_BYTES);
    if (bytes < needed)
        return FOREBAY_E_OUT_OF_MEMORY;
    commons->promised_bytes += bytes;
    commons->returning_bytes += bytes - needed;
    commons_unlock(commons);
    forebay_status status = backing_add_chunk(commons->backing, bytes, &region);
    if (status == FOREBAY_E_OUT_OF_MEMORY && bytes > needed)
        status = backing_add_chunk(commons->backing, needed, &region);
    commons_lock(commons);
    struct range *range = status ? NULL : adopt_region(commons, region, want);
    commons->promised_bytes -= bytes;
    commons->returning_bytes -= bytes - needed;
    commons->totals.transits++;
    if (status == FOREBAY_E_OUT_OF_MEMORY && !supply->no_addresses) /* or else it may be for want of those */
        note_full_device(commons, supply, needed - QUANTUM_BYTES);
    if (!range)
        return status ? status : fail_host_memory();
    atomic_fetch_add(&commons->chunks, 1);
    commons->least_chunk_bytes = min_u64(commons->least_chunk_bytes, range->node.block.bytes);
    commons->largest_page_bytes = max_u64(commons->largest_page_bytes, range->node.block.bytes);
    commons_set_mapped(commons, commons->usage.mapped_bytes + range->node.block.bytes);
    range_stamp(commons, range, (struct stamp){0}, NULL);
    range_to_hole(commons, range);
    return FOREBAY_OK;
}

/* ---- The whole ---- */

/* One try. *again says that it has learnt or added something that gives another try a chance. */
static forebay_status try_pages(struct plan *plan, struct supply *supply, struct grant *grant, bool *again)
{
    if (!choose(plan, supply))
        return plan->donors.incomplete ? fail_host_memory() : FOREBAY_E_OUT_OF_MEMORY;
    if (plan->site.gap) {
        uint64_t device_bytes = supply->device_bytes;
        forebay_status status = carry_out(plan, supply, grant);
        *again = supply->device_bytes < device_bytes;
        return status;
    }
    if (supply->no_addresses)
        return FOREBAY_E_OUT_OF_MEMORY;
    uint64_t slack_bytes = supply->move ? plan->commons->largest_page_bytes : 0;
    forebay_status status = add_addresses(plan->commons, plan->want, plan->site.new_bytes + slack_bytes);
    supply->no_addresses = status == FOREBAY_E_OUT_OF_MEMORY;
    *again = !status;
    return status ? status : FOREBAY_E_OUT_OF_MEMORY;
}

forebay_status commons_supply(struct commons *commons, const struct want *want, const struct filter *filter,
                              struct supply *supply, struct grant *grant)
{
    bool has_pages = commons->facts->kind == FOREBAY_BACKING_VIRTUAL;
    commons_lock(commons);
    forebay_status status = take_locked(commons, want, filter, grant);
    for (bool again = true; status == FOREBAY_E_OUT_OF_MEMORY && again && has_pages;) {
        struct plan plan = {.commons = commons, .want = want, .filter = *filter};
        again = false;
        status = try_pages(&plan, supply, grant, &again);
        page_list_free(&plan.donors);
        stamp_set_drop(plan.moved.waits);
        if (status) {
            stamp_set_drop(grant->waits);
            *grant = (struct grant){0};
        }
        if (again) /* the lock was let go */
            status = take_locked(commons, want, filter, grant);
    }
    if (status == FOREBAY_E_OUT_OF_MEMORY && (!has_pages || supply->no_addresses) &&
        !commons->facts->needs_pages) {
        status = add_chunk(commons, want, supply);
        if (!status)
            status = take_locked(commons, want, &(struct filter){filter->own, filter->others, true}, grant);
    }
    commons_unlock(commons);
    return status;
}

static bool add_page_bytes(struct free_page page, void *sum)
{
    *(uint64_t *)sum += page.extent.bytes;
    return true;
}

bool commons_could_supply(struct commons *commons, const struct want *want, const struct filter *filter,
                          uint64_t device_bytes)
{
    struct extent place;
    struct plan plan = {.commons = commons, .want = want, .filter = *filter};
    bool has_pages = commons->facts->kind == FOREBAY_BACKING_VIRTUAL;
    commons_lock(commons);
    uint64_t bytes = room_bytes(commons, UINT64_MAX, device_bytes);
    each_free_page(commons, &(struct filter){.others = filter->others}, add_page_bytes, &bytes);
    bool could = bytes >= (has_pages ? want->bytes : least_chunk_bytes(want)) ||
                 find_place(commons, want, filter, &place) ||
                 (has_pages && choose(&plan, &(struct supply){.move = true, .device_bytes = device_bytes}));
    commons_unlock(commons);
    page_list_free(&plan.donors);
    return could;
}
