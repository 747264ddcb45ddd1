/* The settings that a running pool can change. */
#include "base/error.h"
#include "pool/pool.h"

void pool_apply_settings(forebay_pool *pool, const struct options *options)
{
    uint64_t threshold_bytes =
        option_size_bytes(options->release_threshold, pool->facts.device_bytes, UINT64_MAX);
    pool->options.headroom = options->headroom;
    pool->options.release_threshold = options->release_threshold;
    uint64_t limit_bytes = commons_limit_bytes(pool->commons);
    pool->options.limit = (struct option_size){.unit = limit_bytes == UINT64_MAX ? SIZE_UNSET : SIZE_BYTES,
                                               .bytes = limit_bytes};
    observe_options(pool->observer, &pool->options, streams_context(&pool->streams)->device,
                    pool->facts.device_bytes);
    EACH_TIER (tier, pool) {
        atomic_store(&tier->release_threshold_bytes, threshold_bytes);
        lanes_configure(tier->lanes, options->headroom, threshold_bytes);
    }
    if (options->fail_nth != UINT64_MAX) {
        atomic_store(&pool->calls_to_refusal, options->fail_nth);
        streams_set_flag(&pool->streams, SLOW_FAIL_NTH, options->fail_nth != 0);
    }
}

/* It comes first, as the one change that can fail, and with no lock held, since it may wait for the GPU. */
static forebay_status change_limit(forebay_pool *pool, const char *text)
{
    struct options options;
    options_default(&options);
    options.limit = (struct option_size){.unit = SIZE_BYTES}; /* which no text can give */
    forebay_status status = options_parse_changes(&options, text);
    bool is_given = options.limit.unit != SIZE_BYTES || options.limit.bytes;
    return status || !is_given ? status : pool_set_limit(pool, options.limit);
}

forebay_status forebay_pool_configure(forebay_pool *pool, const char *text)
{
    struct options options;
    forebay_status status = pool_check(pool);
    if (!status)
        status = change_limit(pool, text);
    if (status)
        return status;
    options_default(&options);
    mutex_lock(&pool->settings_lock);
    options.release_threshold = pool->options.release_threshold;
    options.headroom = pool->options.headroom;
    options.fail_nth = UINT64_MAX; /* leaves a countdown running */
    status = options_parse_changes(&options, text);
    if (!status)
        pool_apply_settings(pool, &options);
    mutex_unlock(&pool->settings_lock);
    return status;
}

forebay_status forebay_pool_set_access(forebay_pool *pool, int device, int allowed)
{
    struct visit visit;
    forebay_status status = pool_check(pool);
    if (!status)
        status = streams_enter(&pool->streams, &visit);
    if (status)
        return status;
    status = backing_set_access(pool->backing, device, allowed);
    context_leave(&visit);
    return status;
}

forebay_status forebay_pool_set_oom_handler(forebay_pool *pool, forebay_oom_handler handler, void *user)
{
    forebay_status status = pool_check(pool);
    if (status)
        return status;
    mutex_lock(&pool->settings_lock);
    pool->handler = handler;
    pool->handler_user = user;
    mutex_unlock(&pool->settings_lock);
    return FOREBAY_OK;
}
