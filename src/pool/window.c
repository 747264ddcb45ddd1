/* Searching the commons: runs of ranges within a lane's reach, and the best place in them for a block. */
#include "pool/commons.h"

static bool within_reach(const struct block *block, const struct reach *reach)
{
    if (block->state != BLOCK_COOLING)
        return block->state == BLOCK_FREE || reach->unmapped;
    for (uint32_t i = 0; i < range_stamp_count(block); i++) {
        struct stamp stamp = range_stamp(block, i);
        bool own = stamp.clock == reach->own && (i == 0 || !reach->own_only_as_giver);
        if (!own && !(reach->recorded ? stamp_is_recorded(stamp) : stamp_is_done(stamp)) &&
            !(reach->unrecorded && reach->unrecorded(stamp.clock)))
            return false;
    }
    return true;
}

/* A walk judges each range once. Other threads record and finish stamps meanwhile, and a range that came
 * within reach at a second look would bring a run that was already visited into another. */
static bool joins_run(const struct commons *commons, struct block *block, const struct reach *reach)
{
    if (!block || range_of(block)->seen == commons->walks)
        return false;
    range_of(block)->seen = commons->walks;
    return within_reach(block, reach);
}

static void visit_run_around(struct commons *commons, struct block *seed, const struct run_walk *walk)
{
    if (!(walk->reach->sides >> seed->side & 1) || !joins_run(commons, seed, walk->reach))
        return;
    struct block *first = seed;
    struct block *last = seed;
    while (joins_run(commons, first->before, walk->reach))
        first = first->before;
    while (joins_run(commons, last->after, walk->reach))
        last = last->after;
    if (block_end(last) - first->address >= walk->least_bytes)
        walk->visit(first, last, walk->user);
}

/* Idle ranges never touch each other, so a run of two or more holds one that is cooling or unmapped. */
void commons_each_run(struct commons *commons, const struct run_walk *walk)
{
    commons->walks++;
    for (struct block *block = commons->cooling; block; block = block->next)
        visit_run_around(commons, block, walk);
    for (struct block *block = walk->reach->unmapped ? commons->unmapped : NULL; block; block = block->next)
        visit_run_around(commons, block, walk);
    for (int side = 0; side < SIDES; side++) {
        const struct bins *bins = &commons->idle[side];
        size_t left = walk->reach->sides >> side & 1 ? walk->idle_limit : 0;
        for (struct block *block = bins_first(bins, walk->least_bytes); block && left;
             block = bins_next(bins, block)) {
            left -= block->bytes >= walk->least_bytes;
            visit_run_around(commons, block, walk);
        }
    }
}

struct search {
    uint64_t bytes;
    uint64_t alignment;
    uint64_t page_bytes;
    bool lowest_first;
    uint64_t run_start;
    uint64_t run_end;
    struct window best;
};

/* near is any range of the same run. */
static uint64_t unmapped_bytes_under(const struct block *near, uint64_t start, uint64_t end,
                                     uint64_t page_bytes)
{
    uint64_t bytes = 0;
    while (near->address > start)
        near = near->before;
    for (; near && near->address < end; near = near->after)
        if (near->state == BLOCK_UNMAPPED)
            bytes += excess(min_u64(block_end(near), round_up(end, page_bytes)),
                            max_u64(near->address, round_down(start, page_bytes)));
    return bytes;
}

static bool is_better(const struct window *window, const struct search *search)
{
    const struct window *best = &search->best;
    if (window->new_bytes != best->new_bytes)
        return window->new_bytes < best->new_bytes;
    if (window->hole_bytes != best->hole_bytes && !search->lowest_first)
        return window->hole_bytes < best->hole_bytes;
    return window->address < best->address;
}

/* The mapped stretch that the window leans on is from near to mapped_end. */
static void consider(struct search *search, const struct block *near, uint64_t mapped_end, uint64_t address)
{
    if (address < search->run_start || address + search->bytes > search->run_end)
        return;
    struct window window = {.address = address, .bytes = search->bytes};
    if (address >= near->address && address + search->bytes <= mapped_end) {
        window.hole_bytes = mapped_end - near->address;
        window.mapped_end = mapped_end;
    } else {
        window.new_bytes = unmapped_bytes_under(near, address, address + search->bytes, search->page_bytes);
        window.hole_bytes = search->run_end - search->run_start;
        window.mapped_end = address + search->bytes;
    }
    if (!search->best.bytes || is_better(&window, search))
        search->best = window;
}

/* Windows that start or end with a mapped stretch. Each touches as few pages as the block can, apart from
 * pages that it shares with blocks outside the run, which are mapped anyway. */
static void search_run(struct block *first, struct block *last, void *user)
{
    struct search *search = user;
    search->run_start = first->address;
    search->run_end = block_end(last);
    if (first->state == BLOCK_UNMAPPED)
        consider(search, first, first->address, round_up(first->address, search->alignment));
    for (struct block *block = first; block != last->after; block = block->after) {
        if (block->state == BLOCK_UNMAPPED)
            continue;
        const struct block *start = block;
        while (block != last && block->after->state != BLOCK_UNMAPPED)
            block = block->after;
        uint64_t end = block_end(block);
        consider(search, start, end, round_up(start->address, search->alignment));
        if (end - start->address < search->bytes && end > search->bytes)
            consider(search, start, end, round_down(end - search->bytes, search->alignment));
    }
}

bool commons_find_window(struct commons *commons, const struct reach *reach, uint64_t bytes,
                         uint64_t alignment, uint64_t page_bytes, struct window *window)
{
    enum { IDLE_CANDIDATES = 8 };
    struct search search = {.bytes = bytes,
                            .alignment = alignment,
                            .page_bytes = page_bytes,
                            .lowest_first = reach->lowest_first};
    struct run_walk walk = {.reach = reach,
                            .least_bytes = bytes,
                            .idle_limit = alignment > GRAIN_BYTES ? SIZE_MAX : IDLE_CANDIDATES,
                            .visit = search_run,
                            .user = &search};
    commons_each_run(commons, &walk);
    *window = search.best;
    return window->bytes != 0;
}
