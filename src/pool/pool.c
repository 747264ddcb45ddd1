/* Making a pool from its options, changing its settings, and taking it apart. */
#include "pool/pool.h"

#include "base/error.h"
#include "base/host.h"
#include "base/process.h"

forebay_status pool_check(const forebay_pool *pool)
{
    if (!pool)
        return fail(FOREBAY_E_INVALID, "the pool is NULL");
    if (process_is_over())
        return fail(FOREBAY_E_SHUTDOWN, "CUDA cannot be used after main has returned, or in a forked child");
    return FOREBAY_OK;
}

/* With the settings' lock, or before anyone has the pool. */
static void apply_settings(forebay_pool *pool, const struct options *options)
{
    uint64_t threshold_bytes =
        option_size_bytes(options->release_threshold, pool->facts.device_bytes, UINT64_MAX);
    pool->headroom = options->headroom;
    atomic_store(&pool->release_threshold_bytes, threshold_bytes);
    lanes_configure(pool->lanes, options->headroom, threshold_bytes);
    if (options->fail_nth != UINT64_MAX) {
        atomic_store(&pool->calls_to_refusal, options->fail_nth);
        streams_set_flag(&pool->streams, SLOW_FAIL_NTH, options->fail_nth != 0);
    }
}

static void tell_observer(void *observer, struct extent region, bool added)
{
    (added ? observe_region_added : observe_region_removed)(observer, region.address, region.bytes);
}

static forebay_status make_parts(forebay_pool *pool)
{
    pool->commons = commons_create(pool->backing, streams_context(&pool->streams));
    forebay_status status = pool->commons ? streams_open(&pool->streams, pool->commons,
                                                         pool->facts.kind == FOREBAY_BACKING_PINNED)
                                          : fail_host_memory();
    if (status)
        return status;
    pool->lanes = streams_lanes(&pool->streams);
    pool->reclaim = reclaim_create(&pool->streams, pool->commons, &pool->facts);
    return pool->reclaim ? FOREBAY_OK : fail_host_memory();
}

static forebay_status set_up(forebay_pool *pool, struct options *options, const struct context *context)
{
    observer_adapt_options(options);
    forebay_status status = backing_create(options, context->device, &pool->backing);
    if (status)
        return status;
    pool->facts = *backing_facts(pool->backing);
    uint64_t initial_bytes = option_size_bytes(options->initial, pool->facts.device_bytes, 0);
    uint64_t limit_bytes = option_size_bytes(options->limit, pool->facts.device_bytes, UINT64_MAX);
    if (initial_bytes > limit_bytes)
        return fail(FOREBAY_E_BAD_OPTION, "option initial (%s) is more than option limit (%s)",
                    size_text(initial_bytes).text, size_text(limit_bytes).text);
    options->backing = pool->facts.kind;
    status = make_parts(pool);
    if (!status)
        status = observer_create(options, context, &pool->observer);
    if (status)
        return status;
    apply_settings(pool, options);
    backing_watch(pool->backing, tell_observer, pool->observer);
    streams_set_flag(&pool->streams, SLOW_OBSERVED, pool->observer && !observer_only_traces(pool->observer));
    return initial_bytes ? commons_map_initial(pool->commons, min_u64(initial_bytes, MAX_BLOCK_BYTES))
                         : FOREBAY_OK;
}

forebay_status pool_make(struct options *options, const struct context *context, forebay_pool **pool)
{
    struct visit visit;
    forebay_pool *self = host_alloc(sizeof *self);
    if (!self)
        return fail_host_memory();
    streams_init(&self->streams, context, options);
    self->settings_lock = (struct mutex)MUTEX_OF_RANK(RANK_SETTINGS);
    forebay_status status = streams_enter(&self->streams, &visit);
    bool entered = !status;
    if (entered)
        status = set_up(self, options, context);
    if (status)
        pool_unmake(self);
    if (entered)
        context_leave(&visit);
    *pool = status ? NULL : self;
    return status;
}

void pool_unmake(forebay_pool *pool)
{
    bool context_alive = !pool_has_flag(pool, SLOW_LOST);
    reclaim_destroy(pool->reclaim);
    streams_close(&pool->streams);
    commons_destroy(pool->commons);
    if (pool->backing)
        backing_destroy(pool->backing, context_alive);
    observer_destroy(pool->observer);
    host_free(pool, sizeof *pool);
}

/* The poll comes before the record, since it is the batch before that may be done by now. */
void pool_maintain(forebay_pool *pool, struct call *call)
{
    if (lane_has_sent_frees(call->lane) && !call_enter(call))
        lane_poll_frees(call->lane, &(struct stamp_memo){0});
    if (!lane_maintain(call->lane))
        return;
    if (call->stream != FOREBAY_STREAM_ALL) {
        call_record(call);
    } else if (!call_enter(call)) {
        process_may_wait();
        streams_fence_frees_on_all(&pool->streams);
    }
    reclaim_release_idle(pool->reclaim, atomic_load(&pool->release_threshold_bytes));
}

forebay_status forebay_pool_configure(forebay_pool *pool, const char *text)
{
    struct options options;
    forebay_status status = pool_check(pool);
    if (status)
        return status;
    options_default(&options);
    mutex_lock(&pool->settings_lock);
    uint64_t threshold_bytes = atomic_load(&pool->release_threshold_bytes);
    if (threshold_bytes != UINT64_MAX)
        options.release_threshold = (struct option_size){.unit = SIZE_BYTES, .bytes = threshold_bytes};
    options.headroom = pool->headroom;
    options.fail_nth = UINT64_MAX; /* leaves a countdown running */
    status = options_parse_changes(&options, text);
    if (!status)
        apply_settings(pool, &options);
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
