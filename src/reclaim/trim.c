/* Giving memory back to the driver: on request, and past the release threshold. */
#include "base/error.h"
#include "base/process.h"
#include "observe/observe.h"
#include "reclaim/private.h"

static void poll_holes(struct reclaim *reclaim, struct stamp_memo *unfinished)
{
    struct stamp stamps[MOST_VAIN_POLLS];
    for (size_t vain = 0, count;
         vain < MOST_VAIN_POLLS &&
         (count = commons_list_pending(reclaim->commons, NULL, NULL, unfinished, stamps, COUNT_OF(stamps)));)
        for (size_t i = 0; i < count; i++)
            vain += !stamp_poll_once(unfinished, stamps[i]);
}

forebay_status poll_free_pages(struct reclaim *reclaim, struct stamp_memo *unfinished)
{
    poll_holes(reclaim, unfinished);
    return commons_unmap_vacated(reclaim->commons, SIZE_MAX, unfinished);
}

/* The driver keeps a page while its old address is mapped, and other threads may see stamps pass at any time,
 * so this looks at those addresses both before and after.
 */
static forebay_status release(struct reclaim *reclaim, uint64_t keep_bytes, bool chunks,
                              struct stamp_memo *unfinished)
{
    forebay_status status = commons_unmap_vacated(reclaim->commons, SIZE_MAX, unfinished);
    if (!status)
        status = commons_release(reclaim->commons, keep_bytes, chunks);
    return status ? status : commons_unmap_vacated(reclaim->commons, SIZE_MAX, unfinished);
}

forebay_status wait_and_release(struct reclaim *reclaim, uint64_t keep_bytes)
{
    struct stamp_set *waits = NULL;
    forebay_status status = commons_gather_waits(reclaim->commons, &waits)
                                ? streams_wait(reclaim->streams, waits, NULL)
                                : fail_host_memory();
    stamp_set_drop(waits);
    return status ? status : release(reclaim, keep_bytes, true, &(struct stamp_memo){0});
}

static forebay_status fence_if_needed(struct reclaim *reclaim, enum wide_fence fence)
{
    bool forbidden;
    return commons_summary(reclaim->commons).unfenced_bytes
               ? streams_fence(reclaim->streams, fence, true, &forbidden)
               : FOREBAY_OK;
}

static forebay_status trim(struct reclaim *reclaim, uint64_t keep_bytes)
{
    struct stamp_memo unfinished = {0};
    if (commons_mapped_bytes(reclaim->commons) <= keep_bytes && !commons_has_vacated(reclaim->commons))
        return FOREBAY_OK;
    forebay_status status =
        lanes_drain(reclaim->lanes) ? thread_record(reclaim->streams) : fail_host_memory();
    if (!status) {
        poll_holes(reclaim, &unfinished);
        status = release(reclaim, keep_bytes, true, &unfinished);
    }
    if (!status && (commons_mapped_bytes(reclaim->commons) > keep_bytes || !keep_bytes)) {
        status = fence_if_needed(reclaim, WIDE_LEGACY);
        if (!status)
            status = fence_if_needed(reclaim, WIDE_CONTEXT);
        if (!status)
            status = wait_and_release(reclaim, keep_bytes);
        lanes_drain(reclaim->lanes); /* so that the lanes that a fence has woken can retire */
    }
    commons_forget_peak(reclaim->commons);
    lanes_retire(reclaim->lanes, &(struct stamp_memo){0});
    return status;
}

forebay_status reclaim_trim(struct reclaim *reclaim, uint64_t keep_bytes)
{
    struct visit visit;
    forebay_status status = streams_enter(reclaim->streams, &visit);
    if (status)
        return status;
    observe_range_push("forebay: trim");
    status = trim(reclaim, keep_bytes);
    observe_range_pop();
    context_leave(&visit);
    return status;
}

/* With every clock finished, nothing asks the driver about the dead events. */
void reclaim_release_lost(struct reclaim *reclaim)
{
    if (reclaim->facts->kind != FOREBAY_BACKING_VIRTUAL || !commons_mapped_bytes(reclaim->commons))
        return;
    lanes_drain(reclaim->lanes);
    lanes_finish_clocks(reclaim->lanes);
    release(reclaim, 0, false, &(struct stamp_memo){0});
}

static uint64_t bytes_to_keep(struct reclaim *reclaim, uint64_t threshold_bytes)
{
    return commons_usage(reclaim->commons).live_bytes + threshold_bytes;
}

void reclaim_release_idle(struct reclaim *reclaim, uint64_t threshold_bytes)
{
    struct visit visit;
    if (commons_mapped_bytes(reclaim->commons) <= threshold_bytes ||
        atomic_flag_test_and_set(&reclaim->releasing))
        return;
    lanes_note_peak(reclaim->lanes); /* which brings the live bytes up to date */
    if (commons_mapped_bytes(reclaim->commons) >=
            bytes_to_keep(reclaim, threshold_bytes) + reclaim->facts->unit_bytes &&
        !streams_enter(reclaim->streams, &visit)) {
        struct stamp_memo unfinished = {0};
        process_may_wait();
        lanes_scavenge(reclaim->lanes, NULL, UINT64_MAX, &unfinished);
        poll_holes(reclaim, &unfinished);
        /* Releasing a chunk waits for the whole device, which is what fence=never rules out. */
        release(reclaim, bytes_to_keep(reclaim, threshold_bytes),
                streams_fence_policy(reclaim->streams) != FENCE_NEVER, &unfinished);
        context_leave(&visit);
    }
    atomic_flag_clear(&reclaim->releasing);
}
