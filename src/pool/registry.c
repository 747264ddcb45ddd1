/* All the pools of the process: their creation, the default ones, and their end.
 *
 * A destroyed pool stays here until its last block is freed and no graph or unfenced work can reach it. */
#include "base/error.h"
#include "base/process.h"
#include "pool/observe.h"
#include "pool/reclaim.h"
#include "pool/thread.h"

#define BEING_REAPED UINT64_MAX

static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
static forebay_pool *pools;
static uint64_t reap_rounds;

forebay_status registry_each(forebay_status (*visit)(forebay_pool *pool))
{
    forebay_status last_failure = FOREBAY_OK;
    pthread_mutex_lock(&registry);
    for (forebay_pool *pool = pools; pool; pool = pool->next) {
        forebay_status status = visit(pool);
        last_failure = status ? status : last_failure;
    }
    pthread_mutex_unlock(&registry);
    return last_failure;
}

static forebay_status find_context(const struct options *options, struct context *context)
{
    if (options->context != CONTEXT_CURRENT)
        return context_primary(options->device, context);
    forebay_status status = context_current(context);
    if (!status && options->device != FOREBAY_CURRENT_DEVICE && options->device != context->device)
        return fail(FOREBAY_E_BAD_OPTION,
                    "option context=current means device %d here, but option device is %d", context->device,
                    options->device);
    return status;
}

forebay_status forebay_pool_create(const char *text, forebay_pool **pool)
{
    struct options options;
    struct context context;
    if (!pool)
        return fail(FOREBAY_E_INVALID, "the place for the new pool is NULL");
    *pool = NULL;
    forebay_status status = options_load(&options, text);
    if (!status)
        status = find_context(&options, &context);
    if (status)
        return status;
    registry_reap();
    status = pool_make(&options, &context, pool);
    if (status)
        return status;
    pthread_mutex_lock(&registry);
    (*pool)->next = pools;
    pools = *pool;
    pthread_mutex_unlock(&registry);
    return FOREBAY_OK;
}

static bool is_default_of(const forebay_pool *pool, int device)
{
    unsigned long long id = 0;
    if (!pool || process_is_over())
        return false;
    if (device == FOREBAY_CURRENT_DEVICE)
        return driver.cuCtxGetId(NULL, &id) == CUDA_SUCCESS && id == pool->context.id;
    return pool->context.primary && pool->context.device == device && context_is_alive(&pool->context);
}

static forebay_status open_default(const struct context *context, forebay_pool **pool)
{
    struct options options;
    for (*pool = pools; *pool; *pool = (*pool)->next)
        if ((*pool)->is_default && (*pool)->context.id == context->id)
            return FOREBAY_OK;
    forebay_status status = options_load(&options, NULL);
    if (!status)
        status = pool_make(&options, context, pool);
    if (status)
        return status;
    (*pool)->is_default = true;
    (*pool)->next = pools;
    pools = *pool;
    return FOREBAY_OK;
}

/* Nobody can destroy a default pool, so one that has lost its context gives up its pages here.
 * Its records stay, since callers may still hold it. */
static void empty_lost_defaults(void)
{
    struct visit visit;
    for (forebay_pool *pool = pools; pool; pool = pool->next) {
        if (!pool->is_default)
            continue;
        if (!pool_enter(pool, &visit))
            context_leave(&visit);
        if (pool_care(pool) & CARE_LOST)
            pool_release_lost(pool);
    }
}

forebay_status forebay_default_pool(int device, forebay_pool **pool)
{
    struct context context;
    if (!pool)
        return fail(FOREBAY_E_INVALID, "the place for the pool is NULL");
    *pool = this_thread.default_pool;
    if (is_default_of(*pool, device))
        return FOREBAY_OK;
    *pool = NULL;
    forebay_status status = context_of_device(device, &context);
    if (status)
        return status;
    pthread_mutex_lock(&registry);
    empty_lost_defaults();
    status = open_default(&context, pool);
    pthread_mutex_unlock(&registry);
    this_thread.default_pool = *pool;
    return status;
}

static bool has_live_blocks(forebay_pool *pool)
{
    bool any = false;
    EACH_LANE (lane, pool) {
        lock_take(&lane->lock);
        any |= lane->live_bytes != 0;
        lock_release(&lane->lock);
    }
    return any;
}

/* A graph's callback will still write to its lane. */
static bool has_live_graphs(forebay_pool *pool)
{
    bool any = false;
    EACH_LANE (lane, pool)
        any |= lane->kind == FOREBAY_LANE_GRAPH && !clock_is_closed(&lane->clock);
    return any;
}

static void unlist(forebay_pool *pool)
{
    pthread_mutex_lock(&registry);
    forebay_pool **link = &pools;
    while (*link != pool)
        link = &(*link)->next;
    *link = pool->next;
    pthread_mutex_unlock(&registry);
}

/* Returns whether the pool is gone. */
static bool tear_down(forebay_pool *pool)
{
    struct visit visit;
    EACH_LANE (lane, pool) /* the last frees may not have returned yet */
        for (unsigned step = 0; atomic_load(&lane->pins); step++)
            back_off(step);
    pool_trim(pool, 0);
    bool lost = pool_care(pool) & CARE_LOST;
    if (lost)
        pool_drop_memory(pool);
    if (pool->backing.mapped_bytes || pool->vacated || has_live_graphs(pool) ||
        (!lost && pool_enter(pool, &visit)))
        return false;
    unlist(pool);
    pool_unmake(pool);
    if (!lost)
        context_leave(&visit);
    return true;
}

void registry_reap(void)
{
    process_may_wait();
    pthread_mutex_lock(&registry);
    uint64_t round = ++reap_rounds;
    for (forebay_pool *pool = pools; pool;) {
        if (!(pool_care(pool) & CARE_CLOSING) || pool->reaped_in >= round || has_live_blocks(pool)) {
            pool = pool->next;
            continue;
        }
        pool->reaped_in = BEING_REAPED;
        pthread_mutex_unlock(&registry);
        bool gone = tear_down(pool);
        pthread_mutex_lock(&registry);
        if (!gone)
            pool->reaped_in = reap_rounds;
        pool = pools;
    }
    pthread_mutex_unlock(&registry);
}

forebay_status forebay_pool_destroy(forebay_pool *pool)
{
    if (!pool || process_is_over())
        return FOREBAY_OK;
    if (pool->is_default)
        return fail(FOREBAY_E_INVALID, "a default pool cannot be destroyed; trim it instead");
    pthread_mutex_lock(&registry); /* so that nobody tears it down under us */
    observe_flush(pool->observer);
    bool again = atomic_fetch_or(&pool->care, CARE_CLOSING) & CARE_CLOSING;
    EACH_LANE (lane, pool) { /* a free that is on the fast path by now finds its lane below low water */
        lock_take(&lane->lock);
        lane_rearm(pool, lane);
        lock_release(&lane->lock);
    }
    pthread_mutex_unlock(&registry);
    if (again)
        return fail(FOREBAY_E_SHUTDOWN, "the pool has been destroyed already");
    registry_reap();
    return FOREBAY_OK;
}
