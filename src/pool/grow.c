/* Memory passing between the driver and the commons. */
#include "base/error.h"
#include "pool/observe.h"
#include "pool/reclaim.h"

static void note_growth(forebay_pool *pool)
{
    pool->peak_mapped_bytes = max_u64(pool->peak_mapped_bytes, pool->backing.mapped_bytes);
}

/* Several times the memory, so that a hole of any size is easy to find. More is reserved if none is. */
static uint64_t reservation_bytes(const struct backing *backing, uint64_t bytes, enum side side)
{
    enum { ADDRESSES_PER_BYTE = 4 };
    uint64_t capacity = backing_capacity_bytes(backing);
    uint64_t ample = side == SIDE_LARGE ? capacity * ADDRESSES_PER_BYTE : capacity;
    return round_up(max_u64(bytes, ample), backing->page_bytes);
}

forebay_status grow_region(forebay_pool *pool, uint64_t bytes, enum side side)
{
    struct backing *backing = &pool->backing;
    struct piece piece = {.side = side, .unmapped = backing_has_pages(backing)};
    piece.bytes = piece.unmapped ? reservation_bytes(backing, bytes, side) : bytes;
    if (!commons_reserve(&pool->commons))
        return fail_host_memory();
    forebay_status status = backing_add_region(backing, piece.bytes, side, &piece.address);
    if (status)
        return status;
    piece.region = piece.address;
    commons_add(&pool->commons, &piece);
    observe_region_added(pool->observer, piece.address, piece.bytes);
    note_growth(pool);
    return FOREBAY_OK;
}

bool first_gap(const forebay_pool *pool, const struct window *window, struct piece *gap)
{
    uint64_t start = round_down(window->address, pool->backing.page_bytes);
    uint64_t end = round_up(window->address + window->bytes, pool->backing.page_bytes);
    for (const struct block *block = commons_at(&pool->commons, window->address);
         block && block->address < end; block = block->after)
        if (block->state == BLOCK_UNMAPPED) {
            uint64_t address = max_u64(block->address, start);
            *gap = (struct piece){.address = address,
                                  .bytes = min_u64(block_end(block), end) - address,
                                  .region = range_of(block)->region,
                                  .side = (enum side)block->side};
            return true;
        }
    return false;
}

forebay_status grow_pages(forebay_pool *pool, const struct window *window, uint64_t most_bytes)
{
    forebay_status status = FOREBAY_OK;
    for (struct piece gap; most_bytes && !status && first_gap(pool, window, &gap); most_bytes -= gap.bytes) {
        if (!commons_reserve(&pool->commons))
            return fail_host_memory();
        gap.bytes = min_u64(gap.bytes, most_bytes);
        status = pages_map(&pool->backing, gap.address, &gap.bytes);
        if (gap.bytes) {
            commons_remove(&pool->commons, gap.address, gap.bytes);
            commons_add(&pool->commons, &gap);
            note_growth(pool);
        }
    }
    return status;
}

forebay_status grow_initial(forebay_pool *pool, uint64_t bytes)
{
    struct backing *backing = &pool->backing;
    bytes = min_u64(round_up(bytes, backing->page_bytes), round_down(backing->limit_bytes, GRAIN_BYTES));
    forebay_status status = backing_room_bytes(backing, bytes) < bytes ? FOREBAY_E_OUT_OF_MEMORY
                                                                       : grow_region(pool, bytes, SIDE_LARGE);
    if (!status && backing_has_pages(backing))
        status =
            grow_pages(pool, &(struct window){.address = backing->regions[0].address, .bytes = bytes}, bytes);
    return status == FOREBAY_E_OUT_OF_MEMORY
               ? fail(status, "option initial asks for %s, and the driver cannot give it",
                      size_text(bytes).text)
               : status;
}

static forebay_status release_chunk(forebay_pool *pool, const struct donor *chunk)
{
    observe_region_removed(pool->observer, chunk->address, chunk->bytes);
    forebay_status status = backing_remove_region(&pool->backing, chunk->address);
    if (!status) {
        commons_remove(&pool->commons, chunk->address, chunk->bytes);
        return FOREBAY_OK;
    }
    observe_region_added(pool->observer, chunk->address, chunk->bytes);
    return status;
}

static forebay_status release_pages(forebay_pool *pool, const struct donor *run, uint64_t keep_bytes)
{
    struct backing *backing = &pool->backing;
    const struct region *region = backing_region(backing, run->address);
    struct piece gone = {.address = run->address + run->bytes,
                         .region = region->address,
                         .side = (enum side)region->side,
                         .unmapped = true};
    forebay_status status = commons_reserve(&pool->commons) ? FOREBAY_OK : fail_host_memory();
    while (!status && gone.bytes < run->bytes && backing->mapped_bytes > keep_bytes) {
        status = pages_unmap(backing, gone.address - backing->page_bytes);
        gone.address -= status ? 0 : backing->page_bytes;
        gone.bytes += status ? 0 : backing->page_bytes;
    }
    if (gone.bytes) {
        commons_remove(&pool->commons, gone.address, gone.bytes);
        commons_add(&pool->commons, &gone);
    }
    return status;
}

forebay_status shrink_to(forebay_pool *pool, uint64_t keep_bytes)
{
    struct backing *backing = &pool->backing;
    struct donors idle;
    forebay_status status = pages_unmap_abandoned(backing);
    if (status || backing->mapped_bytes <= keep_bytes)
        return status;
    if (!donors_find(pool, &(struct reach){.sides = BOTH_SIDES}, NULL, &idle))
        status = fail_host_memory();
    for (size_t i = 0; i < idle.count && !status && backing->mapped_bytes > keep_bytes; i++) {
        if (backing_has_pages(backing)) {
            status = release_pages(pool, &idle.runs[i], keep_bytes);
        } else if (wide_fence_begin(&pool->context, WIDE_CONTEXT)) { /* it synchronises the context */
            status = release_chunk(pool, &idle.runs[i]);
            wide_fence_end();
        }
    }
    donors_free(&idle);
    return status;
}
