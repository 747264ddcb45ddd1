/* A pool ties its parts together. This header is for the files of this folder. */
#ifndef FOREBAY_POOL_POOL_H
#define FOREBAY_POOL_POOL_H

#include "observe/observe.h"
#include "pool/embed.h"
#include "reclaim/reclaim.h"

struct forebay_pool {
    struct streams streams;

    /* Fixed once it is made. */
    OWN_LINE struct observer *observer;
    uint64_t sample_bytes; /* option stacks, or 0 */
    struct lanes *lanes;
    struct commons *commons;
    struct backing *backing;
    struct reclaim *reclaim;
    struct backing_facts facts;
    bool is_default;
    uint64_t wait_ns;
    struct label_account *accounts; /* LABEL_IDS of them */
    /* Option overflow makes a second pool, of host memory, which only this one knows. It shares the observer
     * and the accounts. Calls that name a block go to the pool whose addresses hold it. */
    forebay_pool *overflow;
    forebay_pool *parent; /* of that second pool */

    OWN_LINE _Atomic uint64_t release_threshold_bytes;
    _Atomic uint64_t calls_to_refusal;
    _Atomic uint64_t refusals;
    _Atomic uint64_t overflow_total_bytes;
    _Atomic uint64_t overflow_first_ns;
    _Atomic uint64_t overflow_last_ns;
    _Atomic uint64_t peak_of_both_bytes; /* live on the device and in the overflow at once */
    struct mutex settings_lock;          /* guards the next three */
    struct options options;              /* as they stand */
    forebay_oom_handler handler;
    void *handler_user;

    struct mutex dump_lock; /* guards the next */
    bool dump_is_due;       /* option oom_dump is set, and nothing has been refused yet */

    /* Guarded by the registry's lock. */
    forebay_pool *next;
    uint64_t reaped_in; /* the last round of teardown that tried it; UINT64_MAX while one is at it */
};

static inline bool pool_has_flag(const forebay_pool *pool, enum slow_flag flag)
{
    return streams_flags(&pool->streams) & flag;
}

/* The pool itself, and then its overflow if it has one. */
#define EACH_TIER(tier, pool) for (forebay_pool * (tier) = (pool); (tier); (tier) = (tier)->overflow)

/* The one of the two whose blocks could include address. */
static inline forebay_pool *pool_tier_of(forebay_pool *pool, const void *ptr)
{
    bool on_host = unlikely(pool->overflow) &&
                   commons_has_address(pool->overflow->commons, (uintptr_t)ptr, false) &&
                   commons_has_address(pool->overflow->commons, (uintptr_t)ptr, true);
    return on_host ? pool->overflow : pool;
}

/* ---- attempt.c ---- */

/* One alloc that is off the fast path, through all its tries. */
struct attempt {
    struct request request;
    forebay_stream stream; /* FOREBAY_STREAM_ALL asks for a ready-now block */
    void **ptr;
    struct device_source *source; /* NULL, or what gives device memory in the pool's place */
    bool device_only;             /* it must not overflow */
    bool has_tried;
    bool was_told_to_refuse; /* the last try, by option fail_nth */
};

forebay_status attempt_once(forebay_pool *pool, struct attempt *attempt, bool may_overflow);

/* ---- shortage.c ---- */

/* Tries all that the options and the handler allow. */
forebay_status attempt_to_the_end(forebay_pool *pool, struct attempt *attempt);

/* ---- call.c ---- */

/* Refuses a null pool, and any pool once the process is over. */
forebay_status pool_check(const forebay_pool *pool);
/* The same for a call that only visits the pool's records, which it may do after main has returned. */
forebay_status pool_check_walk(const forebay_pool *pool, bool has_visit);
/* As call_begin. */
forebay_status pool_begin_call(forebay_pool *pool, struct call *call, forebay_stream stream);
/* After an alloc or free that found its lane due: gives up surplus, records, and releases, as needed. */
void pool_maintain(forebay_pool *pool, struct call *call);

/* ---- pool.c ---- */

forebay_status pool_make(struct options *options, const struct context *context, forebay_pool **pool);
/* Gives all memory back, without waiting for the GPU, and frees the records. */
void pool_unmake(forebay_pool *pool);
/* Of a pool whose context is lost: gives back the memory that the driver has not taken back itself. */
void pool_release_lost(forebay_pool *pool);

/* ---- holders.c ---- */

/* Adds the largest holders to a refusal's message, and writes the dump if that is due. */
void pool_explain_holders(forebay_pool *pool, forebay_status status);

/* ---- labels.c ---- */

void pool_reset_label_peaks(forebay_pool *pool);

/* ---- limit.c ---- */

forebay_status pool_set_limit(forebay_pool *pool, struct option_size limit);

/* ---- settings.c ---- */

/* With the settings' lock, or before anyone has the pool. */
void pool_apply_settings(forebay_pool *pool, const struct options *options);

/* ---- registry.c ---- */

/* Tears down each destroyed pool that has no live block left. May wait for the GPU. */
void registry_reap(void);

/* ---- scopes.c ---- */

/* Counts an alloc, or with a negative size a free, in the calling thread's open scopes. */
void scopes_note(const forebay_pool *pool, int64_t bytes);

/* ---- stats.c ---- */

/* As forebay_pool_blocks. */
forebay_status pool_each_block(forebay_pool *pool, void (*visit)(struct listed_block *, void *), void *user);

/* As forebay_pool_largest_fit, which first takes the lanes' free memory. Without that it changes nothing. */
forebay_status pool_largest_fit(forebay_pool *pool, bool drain, size_t *bytes);

#endif
