/* Moving free pages to where a block needs them.
 *
 * The page is mapped at its new address at once, with the stamps of every range that lay on it. Earlier
 * work may still reach it through the old address, so that stays mapped until the same stamps have passed. */
#include "base/error.h"
#include "base/host.h"
#include "pool/reclaim.h"

#include <stdlib.h>

struct donor_search {
    const struct backing *backing;
    uint64_t spared_start;
    uint64_t spared_end;
    struct donors *donors;
    bool complete;
};

static void add_donor(struct donor_search *search, uint64_t start, uint64_t end, bool cooling)
{
    struct donors *donors = search->donors;
    if (start >= end)
        return;
    if (donors->count == donors->capacity) {
        size_t capacity = donors->capacity * 2 + 32;
        struct donor *runs =
            host_grow(donors->runs, donors->capacity * sizeof *runs, capacity * sizeof *runs);
        search->complete &= runs != NULL;
        if (!runs)
            return;
        donors->runs = runs;
        donors->capacity = capacity;
    }
    donors->runs[donors->count++] = (struct donor){start, end - start, cooling};
    donors->bytes += end - start;
}

static void search_run(struct block *first, struct block *last, void *user)
{
    struct donor_search *search = user;
    const struct backing *backing = search->backing;
    bool cooling = first != last || first->state == BLOCK_COOLING;
    if (!backing_has_pages(backing)) {
        if (block_end(last) - first->address == backing_region(backing, first->address)->bytes)
            add_donor(search, first->address, block_end(last), cooling);
        return;
    }
    uint64_t start = round_up(first->address, backing->page_bytes);
    uint64_t end = round_down(block_end(last), backing->page_bytes);
    add_donor(search, start, min_u64(end, search->spared_start), cooling);
    add_donor(search, max_u64(start, search->spared_end), end, cooling);
}

/* Idle before cooling, and the smallest first: they are the least use where they are. */
static int compare_donors(const void *left, const void *right)
{
    const struct donor *a = left;
    const struct donor *b = right;
    if (a->cooling != b->cooling)
        return a->cooling - b->cooling;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    return (a->address < b->address) - (a->address > b->address);
}

bool donors_find(forebay_pool *pool, const struct reach *reach, const struct window *spared,
                 struct donors *donors)
{
    const struct backing *backing = &pool->backing;
    struct donor_search search = {.backing = backing, .donors = donors, .complete = true};
    *donors = (struct donors){0};
    if (spared) {
        search.spared_start = round_down(spared->address, backing->page_bytes);
        search.spared_end = round_up(spared->address + spared->bytes, backing->page_bytes);
    }
    assert(!reach->unmapped);
    commons_each_run(&pool->commons,
                     &(struct run_walk){.reach = reach,
                                        .least_bytes = backing_has_pages(backing) ? backing->page_bytes : 0,
                                        .idle_limit = SIZE_MAX,
                                        .visit = search_run,
                                        .user = &search});
    if (donors->count)
        qsort(donors->runs, donors->count, sizeof *donors->runs, compare_donors);
    return search.complete;
}

void donors_free(struct donors *donors)
{
    host_free(donors->runs, donors->capacity * sizeof *donors->runs);
}

static bool gather_stamps(const struct commons *commons, struct vacated *old)
{
    for (const struct block *block = commons_at(commons, old->address);
         block && block->address < old->address + old->bytes; block = block->after)
        for (uint32_t i = 0; i < range_stamp_count(block); i++)
            if (!stamp_set_add(&old->stamps, range_stamp(block, i)))
                return false;
    return true;
}

static void forget(struct vacated *old)
{
    stamp_set_drop(old->stamps);
    host_free(old, sizeof *old);
}

static forebay_status move_run(forebay_pool *pool, uint64_t from, struct piece *to)
{
    struct vacated *old = host_alloc(sizeof *old);
    if (!old)
        return fail_host_memory();
    *old = (struct vacated){.next = pool->vacated, .address = from, .bytes = to->bytes};
    forebay_status status = gather_stamps(&pool->commons, old) && commons_reserve(&pool->commons)
                                ? pages_move(&pool->backing, from, to->address, to->bytes)
                                : fail_host_memory();
    if (status) {
        forget(old);
        return status;
    }
    pool->vacated = old;
    to->more = old->stamps;
    commons_remove(&pool->commons, from, to->bytes);
    commons_remove(&pool->commons, to->address, to->bytes);
    commons_add(&pool->commons, to);
    pool->moved_bytes += to->bytes;
    pool_count(pool, PAGES_MOVED, to->bytes / pool->backing.page_bytes);
    return FOREBAY_OK;
}

forebay_status move_pages(forebay_pool *pool, const struct window *window, const struct donors *donors)
{
    forebay_status status = FOREBAY_OK;
    struct piece gap;
    for (size_t i = 0; i < donors->count && !status; i++)
        for (uint64_t left = donors->runs[i].bytes; left && !status; left -= gap.bytes) {
            if (!first_gap(pool, window, &gap))
                return FOREBAY_OK;
            gap.bytes = min_u64(gap.bytes, left);
            status = move_run(pool, donors->runs[i].address + left - gap.bytes, &gap);
        }
    return status;
}

static bool has_passed(const struct stamp_set *stamps, struct stamp_memo *unfinished)
{
    for (uint32_t i = 0; i < stamp_set_count(stamps); i++)
        if (!stamp_poll_once(unfinished, stamps->stamps[i]))
            return false;
    return true;
}

void clear_vacated(forebay_pool *pool, struct stamp_memo *unfinished)
{
    for (struct vacated **link = &pool->vacated; *link;) {
        struct vacated *old = *link;
        if (!has_passed(old->stamps, unfinished) || !commons_reserve(&pool->commons)) {
            link = &old->next;
            continue;
        }
        const struct region *region = backing_region(&pool->backing, old->address);
        pages_abandon(&pool->backing, old->address, old->bytes);
        commons_add(&pool->commons, &(struct piece){.address = old->address,
                                                    .bytes = old->bytes,
                                                    .region = region->address,
                                                    .side = (enum side)region->side,
                                                    .unmapped = true});
        *link = old->next;
        forget(old);
    }
}
