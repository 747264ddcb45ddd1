/* Changing how much a running pool may map: by a new limit, or by memory that another allocator holds under
 * the same one. Free memory is given back first, so the pool is never over its limit. */
#include "reclaim/private.h"

/* Other threads may map again what a trim has given back. */
enum { MOST_TRIMS = 8 };

forebay_status reclaim_change_limit(struct reclaim *reclaim, struct limit_change change)
{
    uint64_t keep_bytes;
    for (unsigned trims = 0; !commons_change_limit(reclaim->commons, change, &keep_bytes); trims++) {
        lanes_note_peak(reclaim->lanes); /* which brings the live bytes up to date */
        if (trims == MOST_TRIMS || commons_usage(reclaim->commons).live_bytes > keep_bytes)
            return FOREBAY_E_OUT_OF_MEMORY;
        forebay_status status = reclaim_trim(reclaim, keep_bytes);
        if (status)
            return status;
    }
    if (change.external_bytes <= 0)
        waiters_note_room(reclaim);
    return FOREBAY_OK;
}

forebay_status reclaim_leave_device_room(struct reclaim *reclaim, uint64_t bytes)
{
    size_t free_bytes;
    size_t total_bytes;
    if (!ask_device(reclaim, &free_bytes, &total_bytes) || free_bytes >= bytes)
        return FOREBAY_OK;
    return reclaim_trim(reclaim, excess(commons_mapped_bytes(reclaim->commons), bytes - free_bytes));
}
