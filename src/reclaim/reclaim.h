/* What a pool does when memory is not at hand: the miss, requests that wait for a spill, the refusal, and
 * giving memory back to the driver. No lock is held in any of these calls. */
#ifndef FOREBAY_RECLAIM_RECLAIM_H
#define FOREBAY_RECLAIM_RECLAIM_H

#include "stream/stream.h"

struct reclaim;

/* NULL when host memory is out. */
struct reclaim *reclaim_create(struct streams *streams, struct commons *commons,
                               const struct backing_facts *facts);
void reclaim_destroy(struct reclaim *reclaim);

/* ---- The miss ---- */

/* Finds a block for lane, the call's own or the ready one, wherever one can be had. */
forebay_status reclaim_miss(struct reclaim *reclaim, struct call *call, struct lane *lane,
                            const struct request *request, uint64_t *address);

/* ---- Requests that have run out, and wait for the program to free ---- */

struct waiter {
    struct waiter *next;
    uint64_t bytes;
    uint64_t full_bytes; /* what was taken when it last failed */
};

/* Call it after each failure. The waiter starts zeroed, and must leave before it ends. */
void waiters_join(struct reclaim *reclaim, struct waiter *waiter, uint64_t bytes);
void waiters_leave(struct reclaim *reclaim, struct waiter *waiter);
/* Whether a new request would be served from what has been freed for the waiters. */
bool waiters_need(struct reclaim *reclaim, uint64_t bytes);

/* ---- The refusal ---- */

enum refusal { REFUSED_FULL, REFUSED_FENCE, REFUSED_ADDRESSES };

/* With the context entered: leaves the message, and returns the status. */
forebay_status reclaim_refuse(struct reclaim *reclaim, uint64_t bytes, enum refusal cause);
/* With the context entered: the largest block that the commons and the driver could give, if every stream's
 * stamps were recorded. It changes nothing. */
uint64_t reclaim_largest_fit(struct reclaim *reclaim);

/* ---- Giving memory back ---- */

forebay_status reclaim_trim(struct reclaim *reclaim, uint64_t keep_bytes);
/* Releases what is idle by now and more than threshold_bytes past the live bytes. It waits for no event, and
 * uses no wide fence. */
void reclaim_release_idle(struct reclaim *reclaim, uint64_t threshold_bytes);
/* Of a pool whose context is lost, and all its work with it: gives back the pages of no live block. */
void reclaim_release_lost(struct reclaim *reclaim);

#endif
