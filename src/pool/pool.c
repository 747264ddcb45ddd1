/* Making a pool from its options, and taking it apart. */
#include "pool/pool.h"

#include "base/error.h"
#include "base/host.h"
#include "base/machine.h"

#define ACCOUNTS_BYTES (LABEL_IDS * sizeof(struct label_account))

static void tell_observer(void *observer, struct extent region, bool added)
{
    (added ? observe_region_added : observe_region_removed)(observer, region.address, region.bytes);
}

static forebay_pool *new_pool(const struct options *options, const struct context *context)
{
    forebay_pool *pool = host_alloc(sizeof *pool);
    if (pool) {
        streams_init(&pool->streams, context, options);
        pool->settings_lock = (struct mutex)MUTEX_OF_RANK(RANK_SETTINGS);
        pool->dump_lock = (struct mutex)MUTEX_OF_RANK(RANK_DUMP);
        pool->wait_ns = options->wait;
    }
    return pool;
}

static forebay_status make_parts(forebay_pool *pool, const struct options *options)
{
    const struct context *context = streams_context(&pool->streams);
    forebay_status status = backing_create(options, context->device, &pool->backing);
    if (status)
        return status;
    pool->facts = *backing_facts(pool->backing);
    bool host_writes_first = pool->facts.kind == FOREBAY_BACKING_PINNED && !pool->facts.is_overflow;
    pool->commons = commons_create(pool->backing, context, backing_limit_bytes(&pool->facts, options->limit));
    status =
        pool->commons ? streams_open(&pool->streams, pool->commons, host_writes_first) : fail_host_memory();
    if (status)
        return status;
    pool->lanes = streams_lanes(&pool->streams);
    pool->reclaim = reclaim_create(&pool->streams, pool->commons, &pool->facts, pool->wait_ns);
    return pool->reclaim ? FOREBAY_OK : fail_host_memory();
}

/* Pinned and managed memory are not bounded by the device, so they have nothing to overflow from. */
static forebay_status make_overflow(forebay_pool *pool, const struct options *given)
{
    bool on_device = pool->facts.kind == FOREBAY_BACKING_VIRTUAL || pool->facts.kind == FOREBAY_BACKING_PLAIN;
    if (!on_device || !options_overflow(given))
        return FOREBAY_OK;
    struct options options;
    options_default(&options);
    options.is_overflow = true;
    options.backing = FOREBAY_BACKING_PINNED;
    options.limit = (struct option_size){
        .unit = SIZE_BYTES, .bytes = option_size_bytes(given->overflow, machine_memory().total_bytes, 0)};
    options.fence = given->fence;
    options.checks = given->checks;
    pool->overflow = new_pool(&options, streams_context(&pool->streams));
    if (!pool->overflow)
        return fail_host_memory();
    pool->overflow->parent = pool;
    return make_parts(pool->overflow, &options);
}

static forebay_status set_up(forebay_pool *pool, struct options *options, const struct context *context)
{
    observer_adapt_options(options);
    pool->dump_is_due = options->oom_dump[0];
    forebay_status status = dump_prepare(options->oom_dump);
    if (!status)
        status = make_parts(pool, options);
    if (status)
        return status;
    pool->sample_bytes = options_sample_bytes(options, pool->facts.device_bytes);
    options->stacks =
        pool->sample_bytes ? pool->sample_bytes : STACKS_OFF; /* whatever becomes of the limit */
    pool->accounts = host_alloc(ACCOUNTS_BYTES);
    if (!pool->accounts)
        return fail_host_memory();
    uint64_t initial_bytes = option_size_bytes(options->initial, pool->facts.device_bytes, 0);
    uint64_t limit_bytes = option_size_bytes(options->limit, pool->facts.device_bytes, UINT64_MAX);
    if (initial_bytes > limit_bytes)
        return fail(FOREBAY_E_BAD_OPTION, "option initial (%s) is more than option limit (%s)",
                    size_text(initial_bytes).text, size_text(limit_bytes).text);
    options->backing = pool->facts.kind;
    status = make_overflow(pool, options);
    if (!status)
        status = observer_create(options, context, &pool->observer);
    if (status)
        return status;
    pool->options = *options;
    pool_apply_settings(pool, options);
    EACH_TIER (tier, pool) {
        tier->observer = pool->observer;
        lanes_set_accounts(tier->lanes, pool->accounts);
        backing_watch(tier->backing, tell_observer, pool->observer);
        streams_set_flag(&tier->streams, SLOW_OBSERVED,
                         pool->observer && !observer_only_traces(pool->observer));
    }
    return initial_bytes ? commons_map_initial(pool->commons, min_u64(initial_bytes, MAX_BLOCK_BYTES))
                         : FOREBAY_OK;
}

forebay_status pool_make(struct options *options, const struct context *context, forebay_pool **pool)
{
    struct visit visit;
    forebay_pool *self = new_pool(options, context);
    if (!self)
        return fail_host_memory();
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
    if (pool->overflow) {
        streams_set_flag(&pool->overflow->streams, SLOW_LOST, !context_alive);
        pool_unmake(pool->overflow);
    }
    reclaim_destroy(pool->reclaim);
    streams_close(&pool->streams);
    commons_destroy(pool->commons);
    if (pool->backing)
        backing_destroy(pool->backing, context_alive);
    if (!pool->parent)
        observer_destroy(pool->observer);
    host_free(pool->accounts, ACCOUNTS_BYTES);
    host_free(pool, sizeof *pool);
}

void pool_release_lost(forebay_pool *pool)
{
    reclaim_release_lost(pool->reclaim);
    EACH_TIER (tier, pool)
        backing_drop_lost_chunks(tier->backing);
}
