/* All the pools of the process: their creation, the default ones, and their end.
 *
 * A destroyed pool stays here until its last block is freed and no graph or unfenced work can reach it. */
#include "base/error.h"
#include "base/process.h"
#include "pool/pool.h"

#define BEING_REAPED UINT64_MAX

static struct mutex registry = MUTEX_OF_RANK(RANK_REGISTRY);
static forebay_pool *pools;
static uint64_t reap_rounds;
static _Thread_local forebay_pool *last_default; /* that this thread asked for */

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
    mutex_lock(&registry);
    (*pool)->next = pools;
    pools = *pool;
    mutex_unlock(&registry);
    return FOREBAY_OK;
}

static bool is_default_of(const forebay_pool *pool, int device)
{
    unsigned long long id = 0;
    if (!pool || process_is_over())
        return false;
    const struct context *context = streams_context(&pool->streams);
    if (device == FOREBAY_CURRENT_DEVICE)
        return driver.cuCtxGetId(NULL, &id) == CUDA_SUCCESS && id == context->id;
    return context->primary && context->device == device && context_is_alive(context);
}

static forebay_status open_default(const struct context *context, forebay_pool **pool)
{
    assert_holds(RANK_REGISTRY);
    struct options options;
    for (*pool = pools; *pool; *pool = (*pool)->next)
        if ((*pool)->is_default && streams_context(&(*pool)->streams)->id == context->id)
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
        if (!streams_enter(&pool->streams, &visit))
            context_leave(&visit);
        if (pool_has_flag(pool, SLOW_LOST))
            pool_release_lost(pool);
    }
}

forebay_status forebay_default_pool(int device, forebay_pool **pool)
{
    struct context context;
    if (!pool)
        return fail(FOREBAY_E_INVALID, "the place for the pool is NULL");
    *pool = last_default;
    if (is_default_of(*pool, device))
        return FOREBAY_OK;
    *pool = NULL;
    forebay_status status = context_of_device(device, &context);
    if (status)
        return status;
    mutex_lock(&registry);
    empty_lost_defaults();
    status = open_default(&context, pool);
    mutex_unlock(&registry);
    last_default = *pool;
    return status;
}

static void unlist(forebay_pool *pool)
{
    mutex_lock(&registry);
    forebay_pool **link = &pools;
    while (*link != pool)
        link = &(*link)->next;
    *link = pool->next;
    mutex_unlock(&registry);
}

/* The last frees may not have returned yet. */
static void await_calls(forebay_pool *pool)
{
    EACH_TIER (tier, pool)
        for (unsigned step = 0; lanes_are_pinned(tier->lanes); step++)
            back_off(step);
}

static bool has_live_blocks(forebay_pool *pool)
{
    EACH_TIER (tier, pool)
        if (lanes_have_live_blocks(tier->lanes))
            return true;
    return false;
}

/* Returns whether the pool is gone. */
static bool tear_down(forebay_pool *pool)
{
    struct visit visit;
    await_calls(pool);
    EACH_TIER (tier, pool)
        reclaim_trim(tier->reclaim, 0);
    bool lost = pool_has_flag(pool, SLOW_LOST);
    if (lost)
        pool_release_lost(pool);
    EACH_TIER (tier, pool) {
        bool has_memory = commons_mapped_bytes(tier->commons) || commons_has_vacated(tier->commons);
        if (lanes_have_live_graphs(tier->lanes) || (!lost && has_memory))
            return false;
    }
    if (!lost && streams_enter(&pool->streams, &visit))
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
    mutex_lock(&registry);
    uint64_t round = ++reap_rounds;
    for (forebay_pool *pool = pools; pool;) {
        if (!pool_has_flag(pool, SLOW_CLOSING) || pool->reaped_in >= round || has_live_blocks(pool)) {
            pool = pool->next;
            continue;
        }
        pool->reaped_in = BEING_REAPED;
        mutex_unlock(&registry);
        bool gone = tear_down(pool);
        mutex_lock(&registry);
        if (!gone)
            pool->reaped_in = reap_rounds;
        pool = pools;
    }
    mutex_unlock(&registry);
}

forebay_status forebay_pool_destroy(forebay_pool *pool)
{
    if (!pool || process_is_over())
        return FOREBAY_OK;
    if (pool->is_default)
        return fail(FOREBAY_E_INVALID, "a default pool cannot be destroyed; trim it instead");
    mutex_lock(&registry); /* so that nobody tears it down under us */
    observe_flush(pool->observer);
    bool again = pool_has_flag(pool, SLOW_CLOSING);
    EACH_TIER (tier, pool) {
        streams_set_flag(&tier->streams, SLOW_CLOSING, true);
        lanes_close(tier->lanes); /* for the frees that are on the fast path by now */
    }
    waiters_close(pool->reclaim);
    mutex_unlock(&registry);
    if (again)
        return fail(FOREBAY_E_SHUTDOWN, "the pool has been destroyed already");
    registry_reap();
    return FOREBAY_OK;
}

forebay_status forebay_pool_trim(forebay_pool *pool, size_t keep_bytes)
{
    forebay_status status = pool_check(pool);
    if (status)
        return status;
    status = reclaim_trim(pool->reclaim, keep_bytes);
    if (!status && pool->overflow)
        status =
            reclaim_trim(pool->overflow->reclaim, excess(keep_bytes, commons_mapped_bytes(pool->commons)));
    if (status == FOREBAY_E_CONTEXT_LOST)
        pool_release_lost(pool);
    if (!status)
        registry_reap();
    return status;
}
