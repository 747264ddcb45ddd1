/* Calls that take a pointer anywhere inside a live block. */
#include "base/error.h"
#include "base/process.h"
#include "pool/pool.h"

static forebay_status outside_any_block(const void *ptr)
{
    return fail(FOREBAY_E_BAD_POINTER, "%p is not inside a live block of this pool", ptr);
}

static forebay_status use_in_call(forebay_pool *pool, struct call *call, void *ptr, bool alive)
{
    if (call->guest && !call->guest_lane)
        return fail(FOREBAY_E_WRONG_CONTEXT,
                    "the stream is a default stream of another device or context than this pool, which is on "
                    "device %d",
                    streams_context(&pool->streams)->device);
    forebay_status status = call->guest ? call_check_guest(call) : FOREBAY_OK;
    if (!status)
        status = lanes_use(pool->lanes, (uintptr_t)ptr, call->guest ? call->guest_lane : call->lane,
                           alive ? call->stream : NULL);
    if (!status && call->can_queue && clock_is_asked(lane_clock(call->lane)))
        pool_maintain(pool, call);
    return status == FOREBAY_E_BAD_POINTER ? outside_any_block(ptr) : status;
}

static forebay_status use(forebay_pool *pool, void *ptr, forebay_stream stream, bool alive)
{
    struct call call;
    if (!pool)
        return pool_check(pool);
    if (stream == FOREBAY_STREAM_ORIGIN || stream == FOREBAY_STREAM_ALL)
        return fail(FOREBAY_E_INVALID,
                    "FOREBAY_STREAM_ORIGIN and FOREBAY_STREAM_ALL are for forebay_free only");
    if (!ptr || process_is_over())
        return FOREBAY_OK;
    pool = pool_tier_of(pool, ptr);
    forebay_status status = pool_begin_call(pool, &call, stream);
    if (status)
        return status;
    status = use_in_call(pool, &call, ptr, alive);
    call_end(&call);
    return status;
}

forebay_status forebay_use(forebay_pool *pool, void *ptr, forebay_stream stream)
{
    return use(pool, ptr, stream, false);
}

forebay_status forebay_use_alive(forebay_pool *pool, void *ptr, forebay_stream stream)
{
    return use(pool, ptr, stream, true);
}

forebay_status forebay_block_find(forebay_pool *pool, const void *ptr, void **start, size_t *bytes)
{
    struct block_facts block;
    forebay_status status = pool_check(pool);
    if (status)
        return status;
    if (!lanes_find_block(pool_tier_of(pool, ptr)->lanes, (uintptr_t)ptr, true, &block))
        return outside_any_block(ptr);
    if (start)
        *start = (void *)(uintptr_t)block.address;
    if (bytes)
        *bytes = block.requested_bytes;
    return FOREBAY_OK;
}

forebay_status forebay_block_location(forebay_pool *pool, const void *ptr, forebay_location *location)
{
    if (!location)
        return fail(FOREBAY_E_INVALID, "the place for the location is NULL");
    forebay_status status = forebay_block_find(pool, ptr, NULL, NULL);
    if (status)
        return status;
    forebay_backing kind = pool_tier_of(pool, ptr)->facts.kind;
    *location = kind == FOREBAY_BACKING_PINNED    ? FOREBAY_LOCATION_HOST
                : kind == FOREBAY_BACKING_MANAGED ? FOREBAY_LOCATION_MANAGED
                                                  : FOREBAY_LOCATION_DEVICE;
    return FOREBAY_OK;
}
