/* Serving a request that fits in no hole: with pages, with more addresses if those are short, or with a
 * chunk. */
#include "base/error.h"
#include "commons/plan.h"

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

/* Pages are made one at a time anyway. So if one that is on its way has room for the request, this waits for
 * it rather than queue for another. It lets go of the lock meanwhile. */
static bool wait_for_surplus(struct commons *commons, const struct want *want)
{
    if (is_small(want) || commons->surplus_bytes < want->bytes)
        return false;
    uint64_t transits = commons->totals.transits;
    for (unsigned step = 0; commons->totals.transits == transits; step++) {
        commons_unlock(commons);
        back_off(step);
        commons_lock(commons);
    }
    return true;
}

/* One try. *again says that it has learnt or added something that gives another try a chance. */
static forebay_status try_pages(struct plan *plan, struct supply *supply, struct grant *grant, bool *again)
{
    *again = wait_for_surplus(plan->commons, plan->want);
    if (*again || !plan_choose(plan, supply))
        return plan->donors.incomplete ? fail_host_memory() : FOREBAY_E_OUT_OF_MEMORY;
    if (plan->site.gap) {
        uint64_t device_bytes = supply->device_bytes;
        forebay_status status = plan_carry_out(plan, supply, grant);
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
    bool could =
        bytes >= (has_pages ? want->bytes : least_chunk_bytes(want)) ||
        find_place(commons, want, filter, &place) ||
        (has_pages && plan_choose(&plan, &(struct supply){.move = true, .device_bytes = device_bytes}));
    commons_unlock(commons);
    page_list_free(&plan.donors);
    return could;
}
