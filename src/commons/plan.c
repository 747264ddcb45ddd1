/* Making a plan: where the block goes, and which pages are made, moved or released for it. */
#include "commons/plan.h"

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
bool plan_choose(struct plan *plan, const struct supply *supply)
{
    plan->rule = policy_pages(&plan->commons->usage, plan->want->bytes);
    if (supply->for_any_block)
        plan->rule.make_bytes =
            min_u64(plan->rule.make_bytes, policy_pages(&plan->commons->usage, 0).most_bytes);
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
