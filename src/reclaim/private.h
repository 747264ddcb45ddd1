/* What the files of this folder share. */
#ifndef FOREBAY_RECLAIM_PRIVATE_H
#define FOREBAY_RECLAIM_PRIVATE_H

#include "reclaim/holders.h"
#include "reclaim/reclaim.h"

struct reclaim {
    struct streams *streams;
    struct lanes *lanes;
    struct commons *commons;
    const struct backing_facts *facts;
    atomic_flag releasing; /* one thread at a time applies the release threshold, and the others go on */
    uint64_t wait_ns;
    struct holders *holders; /* NULL without option wait */

    OWN_LINE _Atomic uint64_t frees; /* under option wait; from 1 */
    atomic_uint waiting;             /* the waiters that have a deadline; changed under the lock */
    struct mutex waiters_lock;       /* guards the rest, and each waiter in the queue */
    struct waiter *waiters;          /* oldest first */
    bool closed;
    uint64_t waits, waited_ns, timeouts, deadlocks;
};

/* In turns.c, with the waiters' lock: wakes the waiter that should try or give up now, if there is one. */
void give_turn(struct reclaim *reclaim);

/* In waiters.c: the pool has room that no free has made. */
void waiters_note_room(struct reclaim *reclaim);

/* In refusal.c, with the context entered. False if the pool's memory is not the device's. */
bool ask_device(const struct reclaim *reclaim, size_t *free_bytes, size_t *total_bytes);

/* In trim.c, with the context entered. */

/* Asks the driver about the stamps on whole pages, and unmaps the addresses that pages have left. */
forebay_status poll_free_pages(struct reclaim *reclaim, struct stamp_memo *unfinished);
/* Waits on the host for the recorded stamps on whole pages and chunks, and then releases them. */
forebay_status wait_and_release(struct reclaim *reclaim, uint64_t keep_bytes);

/* Polls that find their event unfinished, after which one round asks no more. */
enum { MOST_VAIN_POLLS = 64 };

#endif
