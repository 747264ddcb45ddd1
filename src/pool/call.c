/* What the calls on a pool begin and end with. */
#include "base/error.h"
#include "base/process.h"
#include "pool/pool.h"

forebay_status pool_check(const forebay_pool *pool)
{
    if (!pool)
        return fail(FOREBAY_E_INVALID, "the pool is NULL");
    if (process_is_over())
        return fail(FOREBAY_E_SHUTDOWN, "CUDA cannot be used after main has returned, or in a forked child");
    return FOREBAY_OK;
}

forebay_status pool_check_walk(const forebay_pool *pool, bool has_visit)
{
    if (!pool || process_is_forked())
        return pool_check(pool);
    return has_visit ? FOREBAY_OK : fail(FOREBAY_E_INVALID, "the function to call is NULL");
}

/* A free on FOREBAY_STREAM_ORIGIN joins a capture only if its tier has seen that capture, so both see
 * each. */
forebay_status pool_begin_call(forebay_pool *pool, struct call *call, forebay_stream stream)
{
    struct call other_call;
    forebay_pool *other = pool->parent ? pool->parent : pool->overflow;
    forebay_status status = call_begin(call, &pool->streams, stream);
    if (status || !other || !call->capturing)
        return status;
    status = call_begin(&other_call, &other->streams, stream);
    call_end(status ? call : &other_call);
    return status;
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
