/* The calls that change how much a running pool may map. */
#include "base/error.h"
#include "base/process.h"
#include "pool/pool.h"

forebay_status pool_set_limit(forebay_pool *pool, struct option_size limit)
{
    uint64_t bytes = backing_limit_bytes(&pool->facts, limit);
    if (!bytes)
        return fail(FOREBAY_E_BAD_OPTION, "option limit is less than one of this pool's pages, which have %s",
                    size_text(pool->facts.unit_bytes).text);
    forebay_status status = reclaim_change_limit(pool->reclaim, (struct limit_change){.limit_bytes = bytes});
    if (status != FOREBAY_E_OUT_OF_MEMORY)
        return status;
    struct usage usage = commons_usage(pool->commons);
    return fail(status, "the limit cannot fall to %s: %s is live, and %s cannot be given back now",
                size_text(bytes).text, size_text(usage.live_bytes + usage.external_bytes).text,
                size_text(usage.mapped_bytes + usage.external_bytes).text);
}

static forebay_status try_external(struct device_source *source, forebay_pool *pool, size_t bytes,
                                   bool may_overflow, void **ptr)
{
    struct visit visit;
    (void)source, (void)may_overflow, (void)ptr;
    forebay_status status = streams_enter(&pool->streams, &visit);
    if (status)
        return status;
    process_may_wait();
    status = reclaim_leave_device_room(pool->reclaim, bytes);
    if (!status)
        status = reclaim_change_limit(pool->reclaim, (struct limit_change){.external_bytes = (int64_t)bytes});
    if (status == FOREBAY_E_OUT_OF_MEMORY)
        reclaim_refuse(pool->reclaim, bytes, REFUSED_FULL);
    context_leave(&visit);
    return status;
}

forebay_status forebay_external_add(forebay_pool *pool, size_t bytes)
{
    void *no_block = NULL;
    forebay_status status = pool_check(pool);
    if (status || !bytes)
        return status;
    if (pool_has_flag(pool, SLOW_CLOSING))
        return fail(FOREBAY_E_SHUTDOWN, "the pool has been destroyed");
    return attempt_to_the_end(pool,
                              &(struct attempt){.request = {bytes, bytes, QUANTUM_BYTES, {0}},
                                                .stream = FOREBAY_STREAM_ALL,
                                                .ptr = &no_block,
                                                .source = &(struct device_source){.alloc = try_external},
                                                .device_only = true});
}

forebay_status forebay_external_remove(forebay_pool *pool, size_t bytes)
{
    if (!pool)
        return pool_check(pool);
    if (process_is_over())
        return FOREBAY_OK;
    uint64_t external_bytes = commons_usage(pool->commons).external_bytes;
    if (bytes > external_bytes ||
        reclaim_change_limit(pool->reclaim, (struct limit_change){.external_bytes = -(int64_t)bytes}))
        return fail(FOREBAY_E_INVALID, "%zu external bytes cannot be removed, since the pool counts only %zu",
                    bytes, (size_t)external_bytes);
    return FOREBAY_OK;
}
