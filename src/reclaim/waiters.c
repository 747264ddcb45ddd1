/* The requests that are in the out-of-memory handler.
 *
 * A large request would starve if other threads could take what its handler frees, bit by bit. So while there
 * are waiters every alloc takes the slow path, and one that would leave them too little goes to the handler
 * first, to free as much as it takes. Nobody blocks here, since a handler may need a lock that the other
 * thread holds. */
#include "base/host.h"
#include "reclaim/private.h"

struct reclaim *reclaim_create(struct streams *streams, struct commons *commons,
                               const struct backing_facts *facts)
{
    struct reclaim *reclaim = host_alloc(sizeof *reclaim);
    if (reclaim)
        *reclaim = (struct reclaim){.streams = streams,
                                    .lanes = streams_lanes(streams),
                                    .commons = commons,
                                    .facts = facts,
                                    .waiters_lock = MUTEX_OF_RANK(RANK_SETTINGS)};
    return reclaim;
}

void reclaim_destroy(struct reclaim *reclaim)
{
    host_free(reclaim, sizeof *reclaim);
}

static struct waiter **link_to(struct reclaim *reclaim, const struct waiter *waiter)
{
    assert_holds(RANK_SETTINGS);
    struct waiter **link = &reclaim->waiters;
    while (*link && *link != waiter)
        link = &(*link)->next;
    return link;
}

void waiters_join(struct reclaim *reclaim, struct waiter *waiter, uint64_t bytes)
{
    mutex_lock(&reclaim->waiters_lock);
    *link_to(reclaim, waiter) = waiter;
    waiter->bytes = bytes;
    waiter->full_bytes = commons_usage(reclaim->commons).taken_bytes;
    streams_set_flag(reclaim->streams, SLOW_WAITERS, true);
    mutex_unlock(&reclaim->waiters_lock);
}

void waiters_leave(struct reclaim *reclaim, struct waiter *waiter)
{
    if (!waiter->bytes)
        return;
    mutex_lock(&reclaim->waiters_lock);
    *link_to(reclaim, waiter) = waiter->next;
    streams_set_flag(reclaim->streams, SLOW_WAITERS, reclaim->waiters != NULL);
    mutex_unlock(&reclaim->waiters_lock);
}

static bool leaves_too_little(struct reclaim *reclaim, uint64_t bytes)
{
    uint64_t full_bytes = UINT64_MAX;
    mutex_lock(&reclaim->waiters_lock);
    for (const struct waiter *waiter = reclaim->waiters; waiter; waiter = waiter->next) {
        bytes += waiter->bytes;
        full_bytes = min_u64(full_bytes, waiter->full_bytes);
    }
    mutex_unlock(&reclaim->waiters_lock);
    return commons_usage(reclaim->commons).taken_bytes + bytes > full_bytes;
}

/* Small blocks that have been freed count only once the lanes have given them up. */
bool waiters_need(struct reclaim *reclaim, uint64_t bytes)
{
    bool any;
    if (!(streams_flags(reclaim->streams) & SLOW_WAITERS) || !leaves_too_little(reclaim, bytes))
        return false;
    lanes_drain(reclaim->lanes, &any);
    return leaves_too_little(reclaim, bytes);
}
