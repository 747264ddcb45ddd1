/* What a pool does when memory is not at hand: the miss, requests that wait for memory, the refusal, and
 * giving memory back to the driver. No lock is held in any of these calls. */
#ifndef FOREBAY_RECLAIM_RECLAIM_H
#define FOREBAY_RECLAIM_RECLAIM_H

#include "stream/stream.h"

struct reclaim;

/* wait_ns is option wait. NULL when host memory is out. */
struct reclaim *reclaim_create(struct streams *streams, struct commons *commons,
                               const struct backing_facts *facts, uint64_t wait_ns);
void reclaim_destroy(struct reclaim *reclaim);

/* ---- The miss ---- */

/* Finds a block for lane, the call's own or the ready one, wherever one can be had. A request that
 * may overflow is refused early and in few words, so that the device keeps some room. */
forebay_status reclaim_miss(struct reclaim *reclaim, struct call *call, struct lane *lane,
                            const struct request *request, bool may_overflow, uint64_t *address);

/* ---- Requests that have run out, and wait for the program to free ---- */

/* Why a waiter is awake. After any but the first it has one more try, and must not sleep again. */
enum turn { TURN_TRY, TURN_TIMED_OUT, TURN_DEADLOCK, TURN_CLOSED, TURN_ASLEEP };

/* One request. It starts zeroed, and the fields are this folder's. */
struct waiter {
    struct waiter *next;
    uint64_t bytes;
    struct holding *holding; /* under option wait */
    bool is_queued;
    bool has_slept;
    enum turn turn;
    uint64_t full_bytes;  /* what was taken when it last failed */
    uint64_t tried_after; /* the count of frees before its last try */
    uint64_t deadline_ns; /* from its first call of waiters_wait */
    pthread_cond_t woken;
};

/* Before a request's first try. False when host memory is out. */
bool waiters_arrive(struct reclaim *reclaim, struct waiter *waiter, uint64_t bytes);
/* After its last. address is that of its block on the device, or 0. */
void waiters_leave(struct reclaim *reclaim, struct waiter *waiter, uint64_t address);

/* Takes a place in the queue, after a failure and before the out-of-memory handler runs. */
void waiters_join(struct reclaim *reclaim, struct waiter *waiter);
/* Whether a new request would be served from what has been freed for those in the queue. */
bool waiters_need(struct reclaim *reclaim, uint64_t bytes);

/* The rest need option wait. */

/* Whether a new request must wait for its turn before it tries. */
bool waiters_are_waiting(struct reclaim *reclaim);
/* Sleeps in the queue. The call that follows a failure must say so. */
enum turn waiters_wait(struct reclaim *reclaim, struct waiter *waiter, bool has_failed);
/* Wakes them all, and lets none sleep again. */
void waiters_close(struct reclaim *reclaim);

/* Call the first before the block can be given out again, and the second with its result once it can. */
struct holding *waiters_begin_free(struct reclaim *reclaim, uint64_t address);
void waiters_end_free(struct reclaim *reclaim, struct holding *holding);

/* Fills in the counts of waits for memory. */
void waiters_add_up(struct reclaim *reclaim, forebay_stats *stats);

/* ---- The refusal ---- */

enum refusal { REFUSED_FULL, REFUSED_FENCE, REFUSED_ADDRESSES };

/* With the context entered: leaves the message, and returns the status. */
forebay_status reclaim_refuse(struct reclaim *reclaim, uint64_t bytes, enum refusal cause);
/* With the context entered: the largest block that the commons and the driver could give, if every stream's
 * stamps were recorded. It changes nothing. */
uint64_t reclaim_largest_fit(struct reclaim *reclaim);
/* With the context entered: the most that may be mapped for a request that could overflow instead, when
 * mapped_bytes are now. */
uint64_t reclaim_bytes_before_overflow(struct reclaim *reclaim, uint64_t mapped_bytes,
                                       uint64_t request_bytes);

/* ---- The limit. Both may trim. ---- */

/* FOREBAY_E_OUT_OF_MEMORY comes with no message. */
forebay_status reclaim_change_limit(struct reclaim *reclaim, struct limit_change change);
/* With the context entered: gives back what it can until the driver has that many bytes free. */
forebay_status reclaim_leave_device_room(struct reclaim *reclaim, uint64_t bytes);

/* ---- Giving memory back ---- */

forebay_status reclaim_trim(struct reclaim *reclaim, uint64_t keep_bytes);
/* Releases what is idle by now and more than threshold_bytes past the live bytes. It waits for no event, and
 * uses no wide fence. */
void reclaim_release_idle(struct reclaim *reclaim, uint64_t threshold_bytes);
/* Of a pool whose context is lost, and all its work with it: gives back the pages of no live block. */
void reclaim_release_lost(struct reclaim *reclaim);

#endif
