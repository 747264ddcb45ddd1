/* Giving pages, chunks and vacated addresses back to the driver. Each is claimed under the lock, unmapped
 * with no lock, and published by itself, so that other threads can use the room as it appears. */
#include "base/error.h"
#include "commons/ranges.h"
#include "order/capture.h"

static bool has_passed(const struct range *range, struct stamp_memo *unfinished)
{
    for (const struct piece *piece = range->first; piece; piece = piece->next)
        for (uint32_t i = 0; i < piece_stamp_count(piece); i++)
            if (!stamp_poll_once(unfinished, piece_stamp(piece, i)))
                return false;
    return true;
}

static forebay_status unmap(struct commons *commons, const struct range *range)
{
    return page_unmap(commons->backing, (struct page_place){range->area->region, range->node.block.address});
}

forebay_status commons_unmap_vacated(struct commons *commons, size_t most, struct stamp_memo *unfinished)
{
    forebay_status status = FOREBAY_OK;
    commons_lock(commons);
    struct block *claimed = NULL;
    for (struct block *block; most && (block = commons->vacated); most--) {
        list_remove(block);
        block->next = claimed;
        claimed = block;
    }
    commons_unlock(commons);
    for (struct block *block = claimed, *next; block; block = next) {
        next = block->next;
        bool passed = !status && has_passed(range_of(block), unfinished);
        if (passed)
            status = unmap(commons, range_of(block));
        commons_lock(commons);
        if (passed && !status) {
            atomic_fetch_sub(&commons->vacated_pages, 1);
            range_to_gap(commons, range_of(block));
        } else {
            list_push(&commons->vacated, block);
        }
        commons_unlock(commons);
    }
    return status;
}

struct choice {
    struct page_list list;
    uint64_t surplus_bytes;
    uint64_t bytes;
    bool chunks;
};

/* A long list would hold the lock for long while it is claimed. */
static bool choose_page(struct free_page page, void *user)
{
    enum { MOST_PAGES = 256 };
    struct choice *choice = user;
    if (!choice->chunks && region_is_chunk(page.range->area->region))
        return true;
    if (!page_list_add(&choice->list, page))
        return false;
    choice->bytes += page.extent.bytes;
    return choice->bytes < choice->surplus_bytes && choice->list.count < MOST_PAGES;
}

/* Of a claimed chunk, or a claimed reservation with no pages. Its addresses are forgotten first, since the
 * driver may give them to another thread at once. */
static forebay_status release_region(struct commons *commons, struct area *area)
{
    commons_lock(commons);
    owners_set(&commons->regions, area->extent.address, area->extent.bytes, NULL);
    commons_unlock(commons);
    forebay_status status = backing_remove(commons->backing, area->region);
    commons_lock(commons);
    if (status)
        owners_set(&commons->regions, area->extent.address, area->extent.bytes, area);
    commons_unlock(commons);
    return status;
}

static void release_empty_reservations(struct commons *commons)
{
    commons_lock(commons);
    for (struct area *area = commons->areas; area;) {
        if (!range_is(&area->lowest->node.block, RANGE_GAP) || area->lowest->node.block.after) {
            area = area->next;
            continue;
        }
        range_claim(commons, area->lowest, area->extent);
        commons_unlock(commons);
        forebay_status status = release_region(commons, area);
        commons_lock(commons);
        if (status) {
            range_to_gap(commons, area->lowest);
            break;
        }
        commons->reserved_bytes[area->for_small] -= area->extent.bytes;
        area_drop(commons, area);
        area = commons->areas;
    }
    commons_unlock(commons);
}

/* *released says whether it went. It comes back as a hole otherwise, and at once if skip is set. */
static forebay_status release_page(struct commons *commons, const struct free_page *page, bool skip,
                                   bool *released)
{
    struct area *area = page->range->area;
    bool is_chunk = region_is_chunk(area->region);
    forebay_status status = FOREBAY_OK;
    *released = !skip && (!is_chunk ||
                          wide_fence_begin(commons->context, WIDE_CONTEXT)); /* freeing one synchronises */
    if (*released) {
        status = is_chunk ? release_region(commons, area) : unmap(commons, page->range);
        if (is_chunk)
            wide_fence_end();
        *released = !status;
    }
    commons_lock(commons);
    commons->returning_bytes -= page->extent.bytes;
    commons->releasing_bytes -= page->extent.bytes;
    commons->totals.transits++;
    if (*released)
        commons_set_mapped(commons, commons->usage.mapped_bytes - page->extent.bytes);
    atomic_fetch_sub(&commons->chunks, *released && is_chunk);
    if (*released && is_chunk)
        area_drop(commons, area);
    else
        (*released ? range_to_gap : range_to_hole)(commons, page->range);
    commons_unlock(commons);
    return status;
}

static forebay_status claim_surplus(struct commons *commons, uint64_t keep_bytes, struct choice *choice)
{
    commons_lock(commons);
    choice->surplus_bytes = excess(commons->usage.mapped_bytes - commons->releasing_bytes, keep_bytes);
    if (choice->surplus_bytes)
        each_free_page(commons, &(struct filter){0}, choose_page, choice);
    bool claimed = !choice->list.incomplete && ranges_reserve(commons, 2 * choice->list.count);
    if (claimed) {
        page_list_claim(commons, &choice->list);
        commons->returning_bytes += choice->bytes;
        commons->releasing_bytes += choice->bytes;
    } else {
        choice->list.count = 0;
    }
    commons_unlock(commons);
    return claimed ? FOREBAY_OK : fail_host_memory();
}

forebay_status commons_release(struct commons *commons, uint64_t keep_bytes, bool chunks)
{
    forebay_status status = FOREBAY_OK;
    for (bool progress = true; progress && !status;) {
        struct choice choice = {.chunks = chunks};
        status = claim_surplus(commons, keep_bytes, &choice);
        progress = false;
        for (size_t i = 0; i < choice.list.count; i++) {
            bool released;
            forebay_status outcome = release_page(commons, &choice.list.pages[i], status, &released);
            status = status ? status : outcome;
            progress |= released;
        }
        page_list_free(&choice.list);
    }
    if (!keep_bytes)
        release_empty_reservations(commons);
    return status;
}
