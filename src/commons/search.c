/* Looking through the holes: which bytes a filter lets through, the best place for a block, and whole pages.
 *
 * Other threads record and finish stamps during a search. That only ever makes a piece more usable, so what a
 * search has found is still usable when it is claimed. */
#include "base/host.h"
#include "commons/ranges.h"

/* Forgets the stamps that have passed, so that later looks touch no clock and idle pieces merge. */
ALWAYS_INLINE void settle(struct piece *piece)
{
    if (piece->stamp.clock && stamp_is_done(piece->stamp))
        piece->stamp = (struct stamp){0};
    if (likely(!piece->more))
        return;
    for (uint32_t i = 0; i < piece->more->count; i++)
        if (!stamp_is_done(piece->more->stamps[i]))
            return;
    stamp_set_drop(piece->more);
    piece->more = NULL;
}

struct runs runs_of(struct commons *commons, struct range *hole)
{
    assert_holds(RANK_COMMONS);
    struct piece *piece = hole->first;
    settle(piece);
    while (piece->next) {
        settle(piece->next);
        if (!piece_absorb_next(commons, hole, piece))
            piece = piece->next;
    }
    return (struct runs){hole->first, hole->node.block.address};
}

static bool lets_stamp_through(const struct filter *filter, struct stamp stamp)
{
    if (filter->others == IF_DONE)
        return stamp_is_done(stamp);
    return stamp_is_recorded(stamp) || (filter->others == IF_FENCED && !atomic_load(&stamp.clock->of_graph));
}

/* A graph runs again and again, so it may not reuse a block from outside it that it was merely the last to
 * use. */
ALWAYS_INLINE bool lets_through(const struct filter *filter, const struct piece *piece)
{
    if (piece->stamp.clock && piece->stamp.clock != filter->own && !lets_stamp_through(filter, piece->stamp))
        return false;
    for (uint32_t i = 0; piece->more && i < piece->more->count; i++) {
        struct stamp stamp = piece->more->stamps[i];
        bool own = filter->own && stamp.clock == filter->own && !atomic_load(&filter->own->of_graph);
        if (!own && !lets_stamp_through(filter, stamp))
            return false;
    }
    return true;
}

bool next_run(struct runs *runs, const struct filter *filter, struct extent *run)
{
    run->bytes = 0;
    while (runs->piece) {
        const struct piece *piece = runs->piece;
        runs->piece = piece->next;
        runs->address += piece->bytes;
        if (lets_through(filter, piece)) {
            run->bytes += piece->bytes;
            run->address = runs->address - run->bytes;
        } else if (run->bytes) {
            break;
        }
    }
    return run->bytes != 0;
}

static bool overlaps(uint64_t address, uint64_t bytes, struct extent part)
{
    return address < extent_end(part) && address + bytes > part.address;
}

bool is_idle(const struct range *range, struct extent part)
{
    uint64_t address = range->node.block.address;
    for (const struct piece *piece = range->first; piece; address += piece->bytes, piece = piece->next)
        if (overlaps(address, piece->bytes, part) && !lets_through(&(struct filter){0}, piece))
            return false;
    return true;
}

bool collect_stamps(const struct range *range, struct extent part, const struct clock *own,
                    struct grant *grant)
{
    uint64_t address = range->node.block.address;
    for (const struct piece *piece = range->first; piece; address += piece->bytes, piece = piece->next)
        for (uint32_t i = 0; i < piece_stamp_count(piece) && overlaps(address, piece->bytes, part); i++) {
            struct stamp stamp = piece_stamp(piece, i);
            if (own && stamp.clock == own) {
                grant->seq = max_u64(grant->seq, stamp.seq);
                grant->unrecorded_bytes += stamp.seq == atomic_load(&own->next) ? piece->bytes : 0;
            } else if (stamp.clock && !stamp_set_add(&grant->waits, stamp)) {
                return false;
            }
        }
    return true;
}

/* ---- The best place ---- */

/* A page that is in use anyway may be shared, and so may any chunk, since chunks never move. */
static bool pins_page(const struct range *hole, struct extent block, uint64_t address, uint64_t most_bytes)
{
    struct extent page = region_page(hole->area->region, address);
    return page.bytes > most_bytes && page.address >= hole->node.block.address &&
           extent_end(page) <= block_end(&hole->node.block) &&
           (page.address < block.address || extent_end(page) > extent_end(block)) &&
           !region_is_chunk(hole->area->region);
}

bool pins_large_page(const struct range *hole, struct extent block, uint64_t most_bytes)
{
    return pins_page(hole, block, block.address, most_bytes) ||
           pins_page(hole, block, extent_end(block) - 1, most_bytes);
}

/* The lowest place in a hole. A span stretches to as much of its run as is welcome. */
ALWAYS_INLINE bool place_in(struct commons *commons, struct range *hole, const struct want *want,
                            const struct filter *filter, uint64_t bytes, uint64_t most_bytes,
                            struct extent *place)
{
    struct runs runs = runs_of(commons, hole);
    for (struct extent run; next_run(&runs, filter, &run);)
        for (uint64_t address = round_up(run.address, want->alignment); address + bytes <= extent_end(run);
             address = extent_end(region_page(hole->area->region, address))) {
            *place =
                (struct extent){address, clamp_u64(extent_end(run) - address, want->bytes, want->span_bytes)};
            if (most_bytes >= min_u64(commons->largest_page_bytes, hole->node.block.bytes) ||
                !pins_large_page(hole, *place, most_bytes))
                return true;
        }
    return false;
}

/* Holes of about that many bytes may be too short, or too short once aligned, and there may be any number of
 * them. So after a few looks the search goes on to those that are surely long enough, unless it is the last
 * resort. */
static struct range *search_holes(struct commons *commons, const struct bins *bins, const struct want *want,
                                  const struct filter *filter, uint64_t bytes, struct extent *place)
{
    enum { LOOKS = 8 };
    unsigned looks = 0;
    uint64_t most_bytes = filter->any_page || is_small(want)
                              ? UINT64_MAX
                              : policy_pages(&commons->usage, want->bytes).most_bytes;
    for (struct block *hole = bins_first(bins, bytes); hole;) {
        if (hole->bytes >= bytes && place_in(commons, range_of(hole), want, filter, bytes, most_bytes, place))
            return range_of(hole);
        unsigned doubtful_bin = bin_of(bytes + want->alignment - QUANTUM_BYTES);
        bool skip = ++looks == LOOKS && hole->bin <= doubtful_bin && !filter->any_page;
        hole = skip ? bins_above(bins, doubtful_bin) : bins_next(bins, hole);
    }
    return NULL;
}

struct range *find_place(struct commons *commons, const struct want *want, const struct filter *filter,
                         struct extent *place)
{
    assert_holds(RANK_COMMONS);
    const struct bins *bins = &commons->holes[is_small(want)];
    struct range *hole = want->span_bytes > want->bytes
                             ? search_holes(commons, bins, want, filter, want->span_bytes, place)
                             : NULL;
    if (!hole)
        hole = search_holes(commons, bins, want, filter, want->bytes, place);
    /* What the user had mapped beforehand must serve blocks of any size with no more calls to the driver. */
    if (hole || !(filter->any_page || commons->usage.mapped_bytes <= commons->initial_bytes))
        return hole;
    return search_holes(commons, &commons->holes[!is_small(want)], want,
                        &(struct filter){filter->own, filter->others, true}, want->bytes, place);
}

/* ---- Whole pages ---- */

void each_free_page(struct commons *commons, const struct filter *filter,
                    bool (*visit)(struct free_page, void *), void *user)
{
    EACH_HOLE (hole, commons, least_page_bytes(commons)) {
        struct runs runs = runs_of(commons, hole);
        for (struct extent run, page; next_run(&runs, filter, &run);)
            for (uint64_t address = run.address; address < extent_end(run); address = extent_end(page)) {
                page = region_page(hole->area->region, address);
                if (page.address == address && extent_end(page) <= extent_end(run) &&
                    !visit((struct free_page){.range = hole, .extent = page}, user))
                    return;
            }
    }
}

bool page_list_add(struct page_list *list, struct free_page page)
{
    list->incomplete = !HOST_RESERVE(list->pages, list->capacity, list->count + 1);
    if (!list->incomplete)
        list->pages[list->count++] = page;
    return !list->incomplete;
}

/* From the top of each hole downward, since it is the lower part of a hole that keeps its record. */
void page_list_claim(struct commons *commons, struct page_list *list)
{
    for (size_t i = list->count; i-- > 0;)
        list->pages[i].range = range_claim(commons, list->pages[i].range, list->pages[i].extent);
}

void page_list_free(struct page_list *list)
{
    host_free(list->pages, list->capacity * sizeof *list->pages);
    *list = (struct page_list){0};
}
