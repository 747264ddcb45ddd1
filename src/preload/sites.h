/* A site is what the library knows of one context. Its record lasts as long as the process, so a pointer to
 * it needs no lock. */
#ifndef FOREBAY_PRELOAD_SITES_H
#define FOREBAY_PRELOAD_SITES_H

#include "driver/context.h"
#include "preload/block_cache.h"

#define SITE_MOST_DEVICES 64

struct site {
    struct site *next; /* older */
    struct context context;
    uint64_t total_bytes; /* of its device */
    uint64_t cache_limit_bytes;
    atomic_bool closed;            /* the context has ended, or is about to */
    _Atomic uint64_t peer_devices; /* bit n: a context of device n has had access to its memory */
    /* Its device's, or NULL to ask. Changed under the lock of driver_pools.c. */
    _Atomic(CUmemoryPool) current_pool;
    struct held_block *held_blocks; /* under the lock of peer_frees.c */
    struct block_cache device_cache;
    struct block_cache pinned_cache;
};

/* The newest site. Closed ones stay on the list. */
struct site *sites_first(void);

/* NULL when the thread has no working context, or a green one: its calls are then the driver's. */
struct site *site_current(void);

/* Opens a site for each primary context that is running. */
void sites_find_running(void);

/* The three below are for use between captures_exclude and captures_admit. */

/* Waits for the site's own context. */
CUresult site_wait(struct site *site);
/* Waits for the other contexts of those devices. */
CUresult site_wait_for_others(const struct site *site, uint64_t devices);
/* Whether the context has no work left. It never waits for more than a moment. */
bool site_is_idle(struct site *site);

#endif
