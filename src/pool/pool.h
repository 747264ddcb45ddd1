/* A pool ties its parts together. This header is for the files of this folder. */
#ifndef FOREBAY_POOL_POOL_H
#define FOREBAY_POOL_POOL_H

#include "observe/observe.h"
#include "reclaim/reclaim.h"

struct forebay_pool {
    struct streams streams;

    /* Fixed once it is made. */
    OWN_LINE struct observer *observer;
    struct lanes *lanes;
    struct commons *commons;
    struct backing *backing;
    struct reclaim *reclaim;
    struct backing_facts facts;
    bool is_default;

    OWN_LINE _Atomic uint64_t release_threshold_bytes;
    _Atomic uint64_t calls_to_refusal;
    _Atomic uint64_t refusals;
    struct mutex settings_lock; /* guards the next three */
    struct option_size headroom;
    forebay_oom_handler handler;
    void *handler_user;

    /* Guarded by the registry's lock. */
    forebay_pool *next;
    uint64_t reaped_in; /* the last round of teardown that tried it; UINT64_MAX while one is at it */
};

static inline bool pool_has_flag(const forebay_pool *pool, enum slow_flag flag)
{
    return streams_flags(&pool->streams) & flag;
}

/* ---- pool.c ---- */

/* Refuses a null pool, and any pool once the process is over. */
forebay_status pool_check(const forebay_pool *pool);
forebay_status pool_make(struct options *options, const struct context *context, forebay_pool **pool);
/* Gives all memory back, without waiting for the GPU, and frees the records. */
void pool_unmake(forebay_pool *pool);
/* After an alloc or free that found its lane due: gives up surplus, records, and releases, as needed. */
void pool_maintain(forebay_pool *pool, struct call *call);

/* ---- registry.c ---- */

/* Tears down each destroyed pool that has no live block left. May wait for the GPU. */
void registry_reap(void);

/* ---- scopes.c ---- */

/* Counts an alloc, or with a negative size a free, in the calling thread's open scopes. */
void scopes_note(const forebay_pool *pool, int64_t bytes);

/* ---- stats.c ---- */

/* As forebay_pool_largest_fit, which first takes the lanes' free memory. Without that it changes nothing. */
forebay_status pool_largest_fit(forebay_pool *pool, bool drain, size_t *bytes);

#endif
