/* Splitting and merging ranges and their pieces, and the records that they are kept in. */
#include "commons/ranges.h"

#include "base/host.h"

/* ---- Records ---- */

static void spare_range(struct commons *commons, struct range *range)
{
    range->node.block.next = commons->spare_ranges;
    commons->spare_ranges = &range->node.block;
    commons->spares[0]++;
}

static void spare_piece(struct commons *commons, struct piece *piece)
{
    if (unlikely(piece->more))
        stamp_set_drop(piece->more);
    piece->next = commons->spare_pieces;
    commons->spare_pieces = piece;
    commons->spares[1]++;
}

bool ranges_make_spares(struct commons *commons, size_t splits)
{
    while (commons->spares[0] < splits) {
        struct range *range = host_alloc(sizeof *range);
        if (!range)
            return false;
        spare_range(commons, range);
    }
    while (commons->spares[1] < splits) {
        struct piece *piece = host_alloc(sizeof *piece);
        if (!piece)
            return false;
        spare_piece(commons, piece);
    }
    return true;
}

static struct range *new_range(struct commons *commons, struct area *area, struct extent extent)
{
    struct range *range = range_of(commons->spare_ranges);
    assert(range);
    commons->spare_ranges = range->node.block.next;
    commons->spares[0]--;
    range->node.block =
        (struct block){.address = extent.address, .bytes = extent.bytes, .state = RANGE_CLAIMED};
    range->area = area;
    range->first = range->last = NULL;
    return range;
}

static struct piece *new_piece(struct commons *commons, struct piece contents)
{
    struct piece *piece = commons->spare_pieces;
    assert(piece);
    commons->spare_pieces = piece->next;
    commons->spares[1]--;
    *piece = contents;
    if (unlikely(piece->more))
        stamp_set_share(piece->more);
    return piece;
}

static void drop_pieces(struct commons *commons, struct range *range)
{
    for (struct piece *piece = range->first, *next; piece; piece = next) {
        next = piece->next;
        spare_piece(commons, piece);
    }
    range->first = range->last = NULL;
}

void range_stamp(struct commons *commons, struct range *range, struct stamp stamp, struct stamp_set *more)
{
    struct piece piece = {NULL, range->node.block.bytes, stamp, stamp_set_count(more) ? more : NULL};
    if (likely(range->first && range->first == range->last && !range->first->more && !piece.more)) {
        *range->first = piece;
        return;
    }
    drop_pieces(commons, range);
    range->first = range->last = new_piece(commons, piece);
}

struct range *ranges_set_aside(struct commons *commons)
{
    struct range *spare = new_range(commons, NULL, (struct extent){0});
    range_stamp(commons, spare, (struct stamp){0}, NULL);
    return spare;
}

void ranges_bring_back(struct commons *commons, struct range *spare)
{
    drop_pieces(commons, spare);
    spare_range(commons, spare);
}

/* ---- Splitting ---- */

struct range *range_split(struct commons *commons, struct range *range, uint64_t address)
{
    struct block *block = &range->node.block;
    assert(address > block->address && address < block_end(block));
    struct range *upper =
        new_range(commons, range->area, (struct extent){address, block_end(block) - address});
    upper->node.block.state = block->state;
    block_join(&upper->node.block, block->after);
    block_join(block, &upper->node.block);
    block->bytes = address - block->address;

    struct piece *piece = range->first;
    uint64_t left = block->bytes;
    if (!piece)
        return upper;
    for (; piece->bytes < left; piece = piece->next)
        left -= piece->bytes;
    upper->first = piece->next;
    if (piece->bytes > left)
        upper->first =
            new_piece(commons, (struct piece){piece->next, piece->bytes - left, piece->stamp, piece->more});
    upper->last = piece == range->last ? upper->first : range->last;
    piece->bytes = left;
    piece->next = NULL;
    range->last = piece;
    return upper;
}

ALWAYS_INLINE void list(struct commons *commons, struct block *block)
{
    if (block->state == RANGE_HOLE)
        bins_insert(&commons->holes[range_of(block)->area->for_small], block);
    else
        list_push(&commons->gaps[range_of(block)->area->for_small], block);
}

ALWAYS_INLINE void unlist(struct commons *commons, struct block *block)
{
    if (block->state == RANGE_HOLE)
        bins_remove(&commons->holes[range_of(block)->area->for_small], block);
    else
        list_remove(block);
}

struct range *range_claim(struct commons *commons, struct range *from, struct extent part)
{
    assert_holds(RANK_COMMONS);
    struct range *range = from;
    assert(range_is(&from->node.block, RANGE_HOLE) || range_is(&from->node.block, RANGE_GAP));
    assert(part.address >= from->node.block.address && extent_end(part) <= block_end(&from->node.block));
    unlist(commons, &from->node.block);
    if (part.address > from->node.block.address) {
        range = range_split(commons, from, part.address);
        list(commons, &from->node.block);
    }
    if (part.bytes < range->node.block.bytes)
        list(commons, &range_split(commons, range, extent_end(part))->node.block);
    range->node.block.state = RANGE_CLAIMED;
    return range;
}

/* ---- Merging ---- */

static bool have_same_stamps(const struct piece *a, const struct piece *b)
{
    bool same = piece_stamp_count(a) == piece_stamp_count(b);
    for (uint32_t i = 0; same && i < piece_stamp_count(a); i++)
        same = piece_stamp(a, i).clock == piece_stamp(b, i).clock &&
               piece_stamp(a, i).seq == piece_stamp(b, i).seq;
    return same;
}

bool piece_absorb_next(struct commons *commons, struct range *range, struct piece *piece)
{
    struct piece *next = piece->next;
    if (!have_same_stamps(piece, next))
        return false;
    piece->bytes += next->bytes;
    piece->next = next->next;
    range->last = next == range->last ? piece : range->last;
    spare_piece(commons, next);
    return true;
}

void range_absorb(struct commons *commons, struct range *range)
{
    struct range *upper = range_of(range->node.block.after);
    struct piece *seam = range->last;
    assert(!seam == !upper->first);
    range->node.block.bytes += upper->node.block.bytes;
    block_join(&range->node.block, upper->node.block.after);
    if (seam) {
        seam->next = upper->first;
        range->last = upper->last;
        piece_absorb_next(commons, range, seam);
    }
    spare_range(commons, upper);
}

ALWAYS_INLINE void merge(struct commons *commons, struct range *range, enum range_state state)
{
    assert_holds(RANK_COMMONS);
    struct block *block = &range->node.block;
    if (range_is(block->after, state)) {
        unlist(commons, block->after);
        range_absorb(commons, range);
    }
    if (range_is(block->before, state)) {
        block = block->before;
        unlist(commons, block);
        range_absorb(commons, range_of(block));
    }
    block->state = (uint8_t)state;
    list(commons, block);
}

void range_to_hole(struct commons *commons, struct range *range)
{
    assert(range->first);
    merge(commons, range, RANGE_HOLE);
}

void range_to_gap(struct commons *commons, struct range *range)
{
    drop_pieces(commons, range);
    merge(commons, range, RANGE_GAP);
}

/* ---- Regions ---- */

static size_t starts_bytes(struct extent extent)
{
    return (extent.bytes / LARGE_BYTES + 1) * sizeof(struct range *);
}

struct range *area_add(struct commons *commons, struct region *region, bool for_small)
{
    struct extent extent = region_extent(region);
    struct area *area = host_alloc(sizeof *area);
    struct range **starts = area ? host_alloc(starts_bytes(extent)) : NULL;
    if (!starts || !ranges_reserve(commons, 1) || !owners_reserve(&commons->regions)) {
        host_free(starts, starts_bytes(extent));
        host_free(area, sizeof *area);
        return NULL;
    }
    *area =
        (struct area){for_small, region, extent, new_range(commons, area, extent), starts, commons->areas};
    commons->areas = area;
    owners_set(&commons->regions, extent.address, extent.bytes, area);
    return area->lowest;
}

void area_drop(struct commons *commons, struct area *area)
{
    struct area **link = &commons->areas;
    while (*link != area)
        link = &(*link)->next;
    *link = area->next;
    for (struct block *block = &area->lowest->node.block, *after; block; block = after) {
        after = block->after;
        drop_pieces(commons, range_of(block));
        spare_range(commons, range_of(block));
    }
    host_free(area->starts, starts_bytes(area->extent));
    host_free(area, sizeof *area);
}

void ranges_clear(struct commons *commons)
{
    while (commons->areas)
        area_drop(commons, commons->areas);
    for (struct block *block = commons->spare_ranges, *next; block; block = next) {
        next = block->next;
        host_free(block, sizeof(struct range));
    }
    for (struct piece *piece = commons->spare_pieces, *next; piece; piece = next) {
        next = piece->next;
        host_free(piece, sizeof *piece);
    }
    owners_clear(&commons->regions);
}

void commons_set_mapped(struct commons *commons, uint64_t bytes)
{
    assert_holds(RANK_COMMONS);
    commons->totals.mapped_total_bytes += excess(bytes, commons->usage.mapped_bytes);
    commons->usage.mapped_bytes = bytes;
    atomic_store(&commons->mapped_bytes, bytes);
    commons->totals.peak_mapped_bytes =
        max_u64(commons->totals.peak_mapped_bytes, bytes + commons->usage.external_bytes);
    if (bytes > commons->usage.capacity_bytes) /* the device is no longer as full as it was found */
        commons->usage.capacity_bytes = commons->usage.most_bytes;
}
