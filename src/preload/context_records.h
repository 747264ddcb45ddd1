/* What the library knows of each context. A record is never freed, so a pointer to one needs no lock, and
 * neither does a walk of the list. */
#ifndef FOREBAY_PRELOAD_CONTEXT_RECORDS_H
#define FOREBAY_PRELOAD_CONTEXT_RECORDS_H

#include "driver/context.h"
#include "preload/block_cache.h"

#define MOST_SERVED_DEVICES 64

struct context_record {
    _Atomic(struct context_record *) next; /* an older one; still valid after this record has left the list */
    struct context_record *next_ended;     /* among those that have left the list */
    struct context context;
    uint64_t total_bytes; /* of its device */
    uint64_t cache_limit_bytes;
    uint64_t sample_bytes;         /* option stacks, or 0 */
    uint16_t trace_options;        /* their number, for the rows of its device cache */
    atomic_bool closed;            /* the context has ended, or is about to */
    atomic_bool replaced;          /* a newer context has its handle, and contexts.c has yet to close it */
    _Atomic uint64_t peer_devices; /* bit n: a context of device n has had access to its memory */
    /* The device's current driver pool, or NULL until the driver is asked. driver_pools.c's lock guards
     * changes. */
    _Atomic(CUmemoryPool) current_pool;
    struct held_block *held_blocks; /* under the lock of peer_frees.c */
    struct block_cache device_cache;
    struct block_cache pinned_cache;
};

/* Set when some record's `replaced` is. */
extern atomic_bool records_have_replaced;

/* The newest record. A closed one stays on the list until its context is known to have ended. */
struct context_record *records_first(void);
/* Takes the record of a context that has ended off the list, if it is there. */
void records_remove(struct context_record *record);

/* Finds or makes the current context's record. NULL when the thread has no working context, or a green one:
 * its calls then go to the driver. Hooks use contexts_current instead. */
struct context_record *record_current(void);
/* The same for any context. */
struct context_record *record_of(CUcontext context);
/* The open record of the device's primary context, or NULL. */
struct context_record *record_of_primary(CUdevice device);

/* Makes a record for each primary context that is running. */
void records_find_running(void);

/* The three below are for use between captures_exclude and captures_admit. */

/* Waits for the record's own context. */
CUresult record_wait(struct context_record *record);
/* Waits for the other contexts of those devices. */
CUresult record_wait_for_others(const struct context_record *record, uint64_t devices);
/* Whether the context has no work left. It never waits for more than a moment. */
bool record_is_idle(struct context_record *record);

#endif
