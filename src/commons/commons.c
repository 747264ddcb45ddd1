/* Making and ending a commons, its totals, and the check of its records. */
#include "base/error.h"
#include "base/host.h"
#include "commons/ranges.h"

struct commons *commons_create(struct backing *backing, const struct context *context, uint64_t limit_bytes)
{
    struct commons *commons = host_alloc(sizeof *commons);
    if (!commons)
        return NULL;
    commons->backing = backing;
    commons->facts = backing_facts(backing);
    commons->context = context;
    commons->least_chunk_bytes = UINT64_MAX;
    commons->limit_bytes = limit_bytes;
    uint64_t most_bytes = min_u64(limit_bytes, commons->facts->most_bytes);
    commons->usage = (struct usage){.limit_bytes = limit_bytes,
                                    .most_bytes = most_bytes,
                                    .capacity_bytes = most_bytes,
                                    .unit_bytes = commons->facts->unit_bytes,
                                    .one_page_size = commons->facts->one_page_size};
    return commons;
}

void commons_destroy(struct commons *commons)
{
    if (commons)
        ranges_clear(commons);
    host_free(commons, sizeof *commons);
}

forebay_status commons_map_initial(struct commons *commons, uint64_t bytes)
{
    struct grant grant;
    bytes = min_u64(round_up(bytes, commons->facts->unit_bytes),
                    round_down(commons->usage.limit_bytes, QUANTUM_BYTES));
    struct want want = {.bytes = bytes, .alignment = QUANTUM_BYTES};
    struct supply supply = {.grow_to_bytes = UINT64_MAX, .for_any_block = true, .device_bytes = UINT64_MAX};
    forebay_status status = commons_supply(commons, &want, &(struct filter){0}, &supply, &grant);
    if (status == FOREBAY_E_OUT_OF_MEMORY)
        return fail(status, "option initial asks for %s, and the driver cannot give it",
                    size_text(bytes).text);
    if (status)
        return status;
    commons_put_large(commons, grant.large, (struct stamp){0}, NULL);
    commons->initial_bytes = commons->usage.mapped_bytes;
    commons->totals.peak_taken_bytes = 0;
    return FOREBAY_OK;
}

bool commons_change_limit(struct commons *commons, struct limit_change change, uint64_t *keep_bytes)
{
    struct usage *usage = &commons->usage;
    commons_lock(commons);
    uint64_t limit_bytes = change.limit_bytes ? change.limit_bytes : usage->limit_bytes;
    uint64_t whole_bytes = min_u64(limit_bytes, commons->facts->most_bytes);
    uint64_t external_bytes = usage->external_bytes + (uint64_t)change.external_bytes;
    *keep_bytes = excess(whole_bytes, external_bytes);
    bool fits = external_bytes <= whole_bytes && usage->mapped_bytes + commons->promised_bytes <= *keep_bytes;
    if (fits) {
        commons->totals.mapped_total_bytes += excess(external_bytes, usage->external_bytes);
        usage->limit_bytes = limit_bytes;
        atomic_store(&commons->limit_bytes, limit_bytes);
        usage->external_bytes = external_bytes;
        usage->capacity_bytes = usage->most_bytes = *keep_bytes;
        commons_set_mapped(commons, usage->mapped_bytes);
    }
    commons_unlock(commons);
    return fits;
}

/* ---- Totals ---- */

struct usage commons_report(struct commons *commons, int64_t lanes_bytes)
{
    commons_lock(commons);
    commons->lanes_bytes += lanes_bytes;
    commons_note_live(commons, 0);
    struct usage usage = commons->usage;
    commons_unlock(commons);
    return usage;
}

struct usage commons_usage(struct commons *commons)
{
    return commons_report(commons, 0);
}

void commons_raise_peak(struct commons *commons, uint64_t live_bytes)
{
    commons_lock(commons);
    commons->usage.peak_bytes = max_u64(commons->usage.peak_bytes, live_bytes);
    commons_unlock(commons);
}

void commons_forget_peak(struct commons *commons)
{
    commons_lock(commons);
    commons->usage.peak_bytes = commons->usage.live_bytes;
    commons_unlock(commons);
}

uint64_t commons_limit_bytes(const struct commons *commons)
{
    return atomic_load(&commons->limit_bytes);
}

uint64_t commons_mapped_bytes(const struct commons *commons)
{
    return atomic_load(&commons->mapped_bytes);
}

bool commons_has_vacated(const struct commons *commons)
{
    return atomic_load(&commons->vacated_pages) != 0;
}

bool commons_has_chunks(const struct commons *commons)
{
    return atomic_load(&commons->chunks) != 0;
}

struct commons_totals commons_totals(struct commons *commons)
{
    commons_lock(commons);
    struct commons_totals totals = commons->totals;
    totals.in_transit = commons->returning_bytes != 0;
    commons_unlock(commons);
    return totals;
}

void commons_reset_peaks(struct commons *commons)
{
    commons_lock(commons);
    commons->totals.peak_large_bytes = commons->large_bytes;
    commons->totals.peak_taken_bytes = commons->usage.taken_bytes;
    commons->totals.peak_mapped_bytes = commons->usage.mapped_bytes + commons->usage.external_bytes;
    commons_unlock(commons);
}

bool commons_has_address(struct commons *commons, uint64_t address, bool exact)
{
    if (!exact)
        return owners_find(&commons->regions, address) != NULL;
    commons_lock(commons);
    const struct area *area = owners_find(&commons->regions, address);
    bool has = area && address - area->extent.address < area->extent.bytes;
    commons_unlock(commons);
    return has;
}

/* ---- The check ---- */

static const char *check_range(const struct commons *commons, const struct range *range)
{
    const struct block *block = &range->node.block;
    const struct piece *last = NULL;
    uint64_t bytes = 0;
    if (!block->bytes || (block->address | block->bytes) % QUANTUM_BYTES ||
        (block->after ? block->after->address : extent_end(range->area->extent)) != block_end(block) ||
        (block->after && block->after->before != block))
        return "a range of the commons does not touch the next";
    if ((block->state == RANGE_HOLE || block->state == RANGE_GAP) &&
        (range_is(block->after, block->state) || *block->link != block))
        return "a hole or a gap is not merged, or not listed";
    for (const struct piece *piece = range->first; piece; last = piece, piece = piece->next)
        bytes += piece->bytes;
    if (last != range->last || bytes != (block->state == RANGE_GAP ? 0 : block->bytes))
        return "a range's pieces do not add up to it";
    if ((block->state == RANGE_HOLE && block->bin != bin_of(block->bytes)) ||
        (block->state == RANGE_LARGE && *area_start(range->area, block->address) != range) ||
        (block->state == RANGE_SPAN && tree_floor(commons->spans, block->address) != &range->node))
        return "a range cannot be found";
    return NULL;
}

const char *commons_check(struct commons *commons)
{
    const struct usage *usage = &commons->usage;
    uint64_t bytes[RANGE_VACATED + 1] = {0};
    const char *fault = NULL;
    commons_lock(commons);
    for (const struct area *area = commons->areas; area; area = area->next)
        for (const struct block *block = &area->lowest->node.block; block && !fault; block = block->after) {
            fault = check_range(commons, range_of(block));
            bytes[block->state] += block->bytes;
        }
    if (!fault && (bytes[RANGE_LARGE] + bytes[RANGE_SPAN] != usage->taken_bytes ||
                   (!bytes[RANGE_CLAIMED] && usage->taken_bytes + bytes[RANGE_HOLE] != usage->mapped_bytes)))
        fault = "the ranges of the commons do not add up to the mapped bytes";
    if (!fault && usage->mapped_bytes + commons->promised_bytes + usage->external_bytes > usage->limit_bytes)
        fault = "more is mapped than the limit";
    commons_unlock(commons);
    return fault;
}
