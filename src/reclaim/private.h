/* What the files of this folder share. */
#ifndef FOREBAY_RECLAIM_PRIVATE_H
#define FOREBAY_RECLAIM_PRIVATE_H

#include "reclaim/reclaim.h"

struct reclaim {
    struct streams *streams;
    struct lanes *lanes;
    struct commons *commons;
    const struct backing_facts *facts;
    atomic_flag releasing; /* one thread at a time applies the release threshold, and the others go on */
    struct mutex waiters_lock;
    struct waiter *waiters; /* oldest first */
};

/* In trim.c, with the context entered. */

/* Asks the driver about the stamps on whole pages, and unmaps the addresses that pages have left. */
forebay_status poll_free_pages(struct reclaim *reclaim, struct stamp_memo *unfinished);
/* Waits on the host for the recorded stamps on whole pages and chunks, and then releases them. */
forebay_status wait_and_release(struct reclaim *reclaim, uint64_t keep_bytes);

/* Polls that find their event unfinished, after which one round asks no more. */
enum { MOST_VAIN_POLLS = 64 };

#endif
