/* Making a pool from its options, changing its settings, and taking it apart. */
#include "pool/pool.h"

#include "base/error.h"
#include "base/host.h"
#include "base/process.h"
#include "pool/observe.h"
#include "pool/reclaim.h"

forebay_status pool_check(const forebay_pool *pool)
{
    if (!pool)
        return fail(FOREBAY_E_INVALID, "the pool is NULL");
    if (process_is_over())
        return fail(FOREBAY_E_SHUTDOWN, "CUDA cannot be used after main has returned, or in a forked child");
    return FOREBAY_OK;
}

forebay_status pool_enter(forebay_pool *pool, struct visit *visit)
{
    if (pool_care(pool) & CARE_LOST) /* its handle may be dangling */
        return fail(FOREBAY_E_CONTEXT_LOST, "the pool's context on device %d has been reset or destroyed",
                    pool->context.device);
    forebay_status status = context_enter(&pool->context, visit);
    if (status == FOREBAY_E_CONTEXT_LOST)
        atomic_fetch_or(&pool->care, CARE_LOST);
    return status;
}

/* With the pool's lock, or before anyone has the pool. */
static void apply_settings(forebay_pool *pool, const struct options *options)
{
    pool->headroom = options->headroom;
    atomic_store(&pool->release_threshold_bytes,
                 option_size_bytes(options->release_threshold, pool->backing.device_bytes, UINT64_MAX));
    if (options->fail_nth != UINT64_MAX) {
        atomic_store(&pool->calls_to_refusal, options->fail_nth);
        if (options->fail_nth)
            atomic_fetch_or(&pool->care, CARE_FAIL_NTH);
        else
            atomic_fetch_and(&pool->care, ~(unsigned)CARE_FAIL_NTH);
    }
}

static forebay_status set_up(forebay_pool *pool, struct options *options)
{
    bool made;
    observer_adapt_options(options);
    forebay_status status = backing_init(&pool->backing, options, pool->context.device);
    if (status)
        return status;
    uint64_t total_bytes = pool->backing.device_bytes;
    uint64_t initial_bytes = option_size_bytes(options->initial, total_bytes, 0);
    uint64_t limit_bytes = option_size_bytes(options->limit, total_bytes, UINT64_MAX);
    if (initial_bytes > limit_bytes)
        return fail(FOREBAY_E_BAD_OPTION, "option initial (%s) is more than option limit (%s)",
                    size_text(initial_bytes).text, size_text(limit_bytes).text);
    apply_settings(pool, options);
    pool->sides_apart = !initial_bytes; /* memory that is mapped already must serve any size */
    event_stock_fill(&pool->events);
    pool->ready = lanes_open(pool, &(struct lane_name){.kind = FOREBAY_LANE_READY}, &made);
    if (!pool->ready)
        return fail_host_memory();
    lane_unpin(pool->ready);
    options->backing = pool->backing.kind;
    status = observer_create(options, &pool->context, &pool->observer);
    atomic_fetch_or(&pool->care,
                    (pool->observer && !observer_only_traces(pool->observer) ? CARE_OBSERVED : 0) |
                        (pool->backing.kind == FOREBAY_BACKING_PINNED ? CARE_READY_ONLY : 0));
    return !status && initial_bytes ? grow_initial(pool, min_u64(initial_bytes, MAX_BLOCK_BYTES)) : status;
}

forebay_status pool_make(struct options *options, const struct context *context, forebay_pool **pool)
{
    static _Atomic uint64_t last_id;
    struct visit visit;
    pthread_mutexattr_t spin_first;
    forebay_pool *self = host_alloc(sizeof *self);
    if (!self)
        return fail_host_memory();
    self->id = atomic_fetch_add(&last_id, 1) + 1;
    self->context = *context;
    self->checks = options->checks;
    self->fence = (enum fence_policy)options->fence;
    pthread_mutexattr_init(&spin_first);
    pthread_mutexattr_settype(&spin_first, PTHREAD_MUTEX_ADAPTIVE_NP);
    pthread_mutex_init(&self->lock, &spin_first);
    pthread_mutex_init(&self->table.lock, &spin_first);
    pthread_mutexattr_destroy(&spin_first);

    forebay_status status = pool_enter(self, &visit);
    bool entered = !status;
    if (entered)
        status = set_up(self, options);
    if (status)
        pool_unmake(self);
    if (entered)
        context_leave(&visit);
    *pool = status ? NULL : self;
    return status;
}

void pool_drop_memory(forebay_pool *pool)
{
    struct backing *backing = &pool->backing;
    for (struct vacated *old = pool->vacated, *next; old; old = next) {
        next = old->next;
        pages_abandon(backing, old->address, old->bytes);
        stamp_set_drop(old->stamps);
        host_free(old, sizeof *old);
    }
    pool->vacated = NULL;
    for (size_t i = 0; i < backing->region_count; i++)
        observe_region_removed(pool->observer, backing->regions[i].address, backing->regions[i].bytes);
    backing_destroy(backing, !(pool_care(pool) & CARE_LOST));
    commons_clear(&pool->commons);
}

void pool_unmake(forebay_pool *pool)
{
    pool_drop_memory(pool);
    observer_destroy(pool->observer);
    lanes_destroy(pool, !(pool_care(pool) & CARE_LOST));
    if (!(pool_care(pool) & CARE_LOST))
        event_stock_destroy(&pool->events);
    owners_clear(&pool->owners);
    pthread_mutex_destroy(&pool->table.lock);
    pthread_mutex_destroy(&pool->lock);
    host_free(pool, sizeof *pool);
}

forebay_status forebay_pool_configure(forebay_pool *pool, const char *text)
{
    struct options options;
    forebay_status status = pool_check(pool);
    if (status)
        return status;
    options_default(&options);
    pthread_mutex_lock(&pool->lock);
    uint64_t threshold_bytes = atomic_load(&pool->release_threshold_bytes);
    if (threshold_bytes != UINT64_MAX)
        options.release_threshold = (struct option_size){.unit = SIZE_BYTES, .bytes = threshold_bytes};
    options.headroom = pool->headroom;
    options.fail_nth = UINT64_MAX; /* leaves a countdown running */
    status = options_parse_changes(&options, text);
    if (!status) {
        apply_settings(pool, &options);
        EACH_LANE (lane, pool) {
            lock_take(&lane->lock);
            lane_rearm(pool, lane);
            lock_release(&lane->lock);
        }
    }
    pthread_mutex_unlock(&pool->lock);
    return status;
}

forebay_status forebay_pool_set_access(forebay_pool *pool, int device, int allowed)
{
    struct visit visit;
    forebay_status status = pool_check(pool);
    if (!status)
        status = pool_enter(pool, &visit);
    if (status)
        return status;
    pthread_mutex_lock(&pool->lock);
    status = backing_set_access(&pool->backing, device, allowed);
    pthread_mutex_unlock(&pool->lock);
    context_leave(&visit);
    return status;
}

forebay_status forebay_pool_set_oom_handler(forebay_pool *pool, forebay_oom_handler handler, void *user)
{
    forebay_status status = pool_check(pool);
    if (status)
        return status;
    pthread_mutex_lock(&pool->lock);
    pool->handler = handler;
    pool->handler_user = user;
    pthread_mutex_unlock(&pool->lock);
    return FOREBAY_OK;
}
