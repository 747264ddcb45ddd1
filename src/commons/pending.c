/* Questions about the stamps on free memory. */
#include "commons/ranges.h"

static size_t list_once(struct stamp *stamps, size_t count, struct stamp stamp)
{
    for (size_t i = 0; i < count; i++)
        if (stamps[i].clock == stamp.clock && stamps[i].seq == stamp.seq)
            return count;
    stamps[count] = stamp;
    return count + 1;
}

size_t commons_list_pending(struct commons *commons, const struct want *want, const struct clock *own,
                            const struct stamp_memo *unfinished, struct stamp *stamps, size_t most)
{
    size_t count = 0;
    commons_lock(commons);
    uint64_t least_bytes = want ? want->bytes + want->alignment - QUANTUM_BYTES : least_page_bytes(commons);
    struct range *hole = want ? range_of(bins_first(&commons->holes[is_small(want)], least_bytes))
                              : next_hole(commons, NULL, least_bytes);
    for (; hole && count < most && !(want && hole->area->for_small != is_small(want));
         hole = next_hole(commons, hole, least_bytes)) {
        const struct piece *piece =
            hole->node.block.bytes >= least_bytes ? runs_of(commons, hole).piece : NULL;
        for (; piece; piece = piece->next)
            for (uint32_t i = 0; i < piece_stamp_count(piece) && count < most; i++) {
                struct stamp stamp = piece_stamp(piece, i);
                if (stamp.clock == own || stamp_is_done(stamp) ||
                    stamp_is_known_unfinished(unfinished, stamp))
                    continue;
                if (stamp_is_recorded(stamp))
                    count = list_once(stamps, count, stamp);
                else
                    clock_ask(stamp.clock);
            }
    }
    commons_unlock(commons);
    return count;
}

struct gathering {
    struct grant stamps;
    bool whole;
};

static bool gather_page(struct free_page page, void *user)
{
    struct gathering *gathering = user;
    gathering->whole = collect_stamps(page.range, page.extent, NULL, &gathering->stamps);
    return gathering->whole;
}

static bool is_recorded(const struct range *range)
{
    struct runs runs = {range->first, range->node.block.address};
    struct extent run;
    return next_run(&runs, &(struct filter){.others = IF_RECORDED}, &run) &&
           run.bytes == range->node.block.bytes;
}

bool commons_gather_waits(struct commons *commons, struct stamp_set **waits)
{
    struct gathering gathering = {.whole = true};
    commons_lock(commons);
    each_free_page(commons, &(struct filter){.others = IF_RECORDED}, gather_page, &gathering);
    for (struct block *block = commons->vacated; block && gathering.whole; block = block->next)
        if (is_recorded(range_of(block)))
            gather_page((struct free_page){.range = range_of(block), .extent = range_extent(range_of(block))},
                        &gathering);
    commons_unlock(commons);
    *waits = gathering.stamps.waits;
    return gathering.whole;
}

/* When host memory is out the piece keeps all its stamps, which is safe. */
static void drop_from(struct piece *piece, bool (*is_passed)(const struct clock *, const struct clock *))
{
    struct stamp_set *kept = NULL;
    bool whole = true;
    for (uint32_t i = 0; i < piece->more->count && whole; i++)
        whole = is_passed(piece->more->stamps[i].clock, piece->stamp.clock) ||
                stamp_set_add(&kept, piece->more->stamps[i]);
    stamp_set_drop(whole ? piece->more : kept);
    piece->more = whole ? kept : piece->more;
}

void commons_drop_stamps(struct commons *commons, const struct clock *own,
                         bool (*is_passed)(const struct clock *, const struct clock *))
{
    commons_lock(commons);
    EACH_HOLE (hole, commons, 0)
        for (struct piece *piece = runs_of(commons, hole).piece; piece; piece = piece->next)
            if (piece->stamp.clock == own && piece->more)
                drop_from(piece, is_passed);
    commons_unlock(commons);
}

void commons_each_pending(struct commons *commons, void (*visit)(struct clock *, uint64_t))
{
    commons_lock(commons);
    EACH_HOLE (hole, commons, 0)
        for (const struct piece *piece = runs_of(commons, hole).piece; piece; piece = piece->next)
            if (piece->stamp.clock)
                visit(piece->stamp.clock, piece->bytes);
    commons_unlock(commons);
}

static void count_unrecorded(const struct range *range, struct free_summary *summary)
{
    for (const struct piece *piece = range->first; piece; piece = piece->next) {
        bool graph = false;
        bool unfenced = false;
        for (uint32_t i = 0; i < piece_stamp_count(piece); i++) {
            struct stamp stamp = piece_stamp(piece, i);
            if (!stamp_is_recorded(stamp)) {
                unfenced = true;
                graph |= atomic_load(&stamp.clock->of_graph);
            }
        }
        summary->graph_bytes += graph ? piece->bytes : 0;
        summary->unfenced_bytes += unfenced && !graph ? piece->bytes : 0;
    }
}

/* Only the pages at the two ends of a run can be partly outside it. */
static uint64_t whole_bytes(const struct region *region, struct extent run)
{
    struct extent first = region_page(region, run.address);
    struct extent last = region_page(region, extent_end(run) - 1);
    return excess(extent_end(last) == extent_end(run) ? extent_end(run) : last.address,
                  first.address == run.address ? run.address : extent_end(first));
}

struct free_summary commons_summary(struct commons *commons)
{
    struct free_summary summary = {0};
    commons_lock(commons);
    EACH_HOLE (hole, commons, 0) {
        struct runs runs = runs_of(commons, hole);
        count_unrecorded(hole, &summary);
        for (struct extent run; next_run(&runs, &(struct filter){.others = IF_FENCED}, &run);) {
            summary.hole_bytes = max_u64(summary.hole_bytes, run.bytes);
            summary.whole_bytes += whole_bytes(hole->area->region, run);
        }
    }
    commons_unlock(commons);
    return summary;
}
