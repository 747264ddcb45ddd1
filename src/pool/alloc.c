/* Allocation: the fast path, and the careful one behind it. */
#include "base/error.h"
#include "pool/pool.h"
#include "stream/fast.h"

#include <stdio.h>

#define MAX_ALIGNMENT (2 * MIB)

static _Thread_local bool in_handler;

static forebay_status alloc_in_call(forebay_pool *pool, struct call *call, const struct request *request,
                                    void **ptr)
{
    const struct lane_name *name = lane_name(call->lane);
    /* A ready-now block suits any stream: another context's, or one whose capture has broken. */
    bool graph = name->kind == FOREBAY_LANE_GRAPH && !call->guest;
    bool ready = !graph && (call->guest || call->capturing || pool_has_flag(pool, SLOW_READY_ONLY));
    struct lane *lane = ready ? streams_ready_lane(&pool->streams) : call->lane;
    struct lane *origin = name->real ? name->real : call->lane;
    struct use *use = origin == lane ? NULL : use_of_origin(origin);
    /* A default stream under another context may mean either context's, so a pinned block has both origins.
     */
    bool has_two = call->guest && call->guest_lane;
    struct use *guest_use = has_two ? use_of_origin(call->guest_lane) : NULL;

    uint64_t address = 0;
    forebay_status status = (origin != lane && !use) || (has_two && !guest_use)
                                ? fail_host_memory()
                                : reclaim_miss(pool->reclaim, call, lane, request, &address);
    if (status) {
        use_discard(use);
        use_discard(guest_use);
        return status;
    }
    if (call->can_queue && clock_is_asked(lane_clock(call->lane)))
        pool_maintain(pool, call);
    struct observed seen = {.address = address,
                            .bytes = request->requested_bytes,
                            .stream = call->stream,
                            .capturing = call_is_out_of_reach(call)};
    bool guarded = pool->observer && observe_alloc(pool->observer, &seen);
    if (guest_use) /* first, so that a free on the origin names no stream, and waits for both */
        lanes_mark_block(pool->lanes, address, guest_use, false);
    if (use || guarded)
        lanes_mark_block(pool->lanes, address, use, guarded);
    scopes_note(pool, (int64_t)round_up(request->requested_bytes, QUANTUM_BYTES));
    *ptr = (void *)(uintptr_t)address;
    return FOREBAY_OK;
}

/* Counts down option fail_nth. */
static bool is_told_to_refuse(forebay_pool *pool)
{
    uint64_t left = pool_has_flag(pool, SLOW_FAIL_NTH) ? atomic_load(&pool->calls_to_refusal) : 0;
    while (left && !atomic_compare_exchange_weak(&pool->calls_to_refusal, &left, left - 1)) {
    }
    if (left != 1)
        return false;
    mutex_lock(&pool->settings_lock); /* against a new countdown */
    streams_set_flag(&pool->streams, SLOW_FAIL_NTH, atomic_load(&pool->calls_to_refusal) != 0);
    mutex_unlock(&pool->settings_lock);
    return true;
}

static forebay_status try_once(forebay_pool *pool, const struct request *request, forebay_stream stream,
                               bool first, void **ptr)
{
    struct call call;
    forebay_status status = call_begin(&call, &pool->streams, stream);
    if (status)
        return status;
    status = first && is_told_to_refuse(pool)
                 ? fail(FOREBAY_E_OUT_OF_MEMORY, "out of memory: option fail_nth refused this request for %s",
                        size_text(request->requested_bytes).text)
                 : alloc_in_call(pool, &call, request, ptr);
    call_end(&call);
    return status;
}

static bool is_refusal(forebay_status status)
{
    return status == FOREBAY_E_OUT_OF_MEMORY || status == FOREBAY_E_FENCE_FORBIDDEN;
}

struct spill {
    unsigned attempt;
    struct waiter waiter;
};

/* Runs the out-of-memory handler, and returns whether to try again. If the request has failed, it waits
 * meanwhile for what is freed, and the handler's own calls must not replace the refusal's message. */
static bool ask_handler(forebay_pool *pool, const struct request *request, forebay_status failure,
                        struct spill *spill)
{
    char message[1024];
    mutex_lock(&pool->settings_lock);
    forebay_oom_handler handler = pool->handler;
    void *user = pool->handler_user;
    mutex_unlock(&pool->settings_lock);
    if (!handler)
        return false;
    (void)snprintf(message, sizeof message, "%s", forebay_last_error());
    if (failure)
        waiters_join(pool->reclaim, &spill->waiter, request->bytes);
    process_may_wait();
    in_handler = true;
    observe_range_push("forebay: out-of-memory handler");
    forebay_oom_answer answer = handler(pool, request->requested_bytes, ++spill->attempt, user);
    observe_range_pop();
    in_handler = false;
    if (failure)
        fail(failure, "%s", message);
    return answer == FOREBAY_OOM_RETRY;
}

/* Tries for as long as the handler asks. A request that the waiters hold back is tried whatever the handler
 * says, so that it is never refused while there is memory. */
static forebay_status alloc_or_spill(forebay_pool *pool, const struct request *request, forebay_stream stream,
                                     void **ptr)
{
    struct spill spill = {0};
    bool may_spill = !in_handler;
    if (may_spill && waiters_need(pool->reclaim, request->bytes))
        may_spill = ask_handler(pool, request, FOREBAY_OK, &spill);
    forebay_status status = try_once(pool, request, stream, true, ptr);
    while (is_refusal(status) && may_spill && ask_handler(pool, request, status, &spill))
        status = try_once(pool, request, stream, false, ptr);
    waiters_leave(pool->reclaim, &spill.waiter);
    return status;
}

/* No spill could make room for it. */
static forebay_status refuse_oversize(forebay_pool *pool, size_t bytes)
{
    struct visit visit;
    forebay_status status = streams_enter(&pool->streams, &visit);
    if (status)
        return status;
    status = reclaim_refuse(pool->reclaim, bytes, REFUSED_FULL);
    context_leave(&visit);
    return status;
}

/* stream may be FOREBAY_STREAM_ALL, which asks for a ready-now block. */
static NOINLINE forebay_status alloc_carefully(forebay_pool *pool, size_t bytes, size_t alignment,
                                               forebay_stream stream, void **ptr)
{
    if (!ptr)
        return fail(FOREBAY_E_INVALID, "the place for the block's address is NULL");
    *ptr = NULL;
    forebay_status status = pool_check(pool);
    if (status)
        return status;
    if (alignment > MAX_ALIGNMENT || (alignment & (alignment - 1)))
        return fail(FOREBAY_E_INVALID, "alignment %zu is not a power of two of at most 2 MiB", alignment);
    if (pool_has_flag(pool, SLOW_CLOSING))
        return fail(FOREBAY_E_SHUTDOWN, "the pool has been destroyed");
    if (!bytes)
        return FOREBAY_OK;

    struct request request = {bytes, round_up(bytes, QUANTUM_BYTES) + observer_guard_bytes(pool->observer),
                              max_u64(alignment, QUANTUM_BYTES)};
    status = bytes > min_u64(pool->facts.capacity_bytes, MAX_BLOCK_BYTES)
                 ? refuse_oversize(pool, bytes)
                 : alloc_or_spill(pool, &request, stream, ptr);
    if (is_refusal(status)) {
        atomic_fetch_add(&pool->refusals, 1);
        if (pool->observer)
            observe_refusal(pool->observer,
                            &(struct observed){.bytes = bytes, .stream = driver_stream(stream)});
    }
    return status;
}

/* What is sometimes left to do after the fast path. Unlocks the lane. */
static NOINLINE forebay_status finish_alloc(forebay_pool *pool, struct lane *lane, forebay_stream stream,
                                            const void *ptr, size_t bytes)
{
    struct call call;
    if (lane_is_asked(lane)) {
        call_resume(&call, &pool->streams, lane, stream);
        pool_maintain(pool, &call);
        call_end(&call);
    } else {
        lane_unlock(lane);
    }
    if (pool->observer)
        observe_alloc(
            pool->observer,
            &(struct observed){.address = (uintptr_t)ptr, .bytes = bytes, .stream = driver_stream(stream)});
    return FOREBAY_OK;
}

static NOINLINE forebay_status alloc_off_fast_path(forebay_pool *pool, size_t bytes, size_t alignment,
                                                   forebay_stream stream, void **ptr)
{
    if (stream != FOREBAY_STREAM_ORIGIN && stream != FOREBAY_STREAM_ALL)
        return alloc_carefully(pool, bytes, alignment, stream, ptr);
    if (ptr)
        *ptr = NULL;
    return fail(FOREBAY_E_INVALID, "FOREBAY_STREAM_ORIGIN and FOREBAY_STREAM_ALL are for forebay_free only");
}

ALWAYS_INLINE forebay_status alloc(forebay_pool *pool, size_t bytes, size_t alignment, forebay_stream stream,
                                   void **ptr)
{
    struct lane *lane = likely(pool && ptr && bytes - 1 < MAX_BLOCK_BYTES)
                            ? streams_lock_lane(thread_self(), &pool->streams, stream)
                            : NULL;
    if (likely(lane)) {
        uint64_t address =
            lane_take(lane, (struct request){bytes, round_up(bytes, QUANTUM_BYTES), alignment});
        if (likely(address)) {
            *ptr = (void *)(uintptr_t)address;
            if (unlikely(lane_is_asked(lane) || pool->observer))
                return finish_alloc(pool, lane, stream, *ptr, bytes);
            lane_unlock(lane);
            return FOREBAY_OK;
        }
        lane_unlock(lane);
    }
    return alloc_off_fast_path(pool, bytes, alignment, stream, ptr);
}

forebay_status forebay_alloc(forebay_pool *pool, size_t bytes, forebay_stream stream, void **ptr)
{
    return alloc(pool, bytes, QUANTUM_BYTES, stream, ptr);
}

forebay_status forebay_alloc_aligned(forebay_pool *pool, size_t bytes, size_t alignment,
                                     forebay_stream stream, void **ptr)
{
    return likely(alignment <= MAX_ALIGNMENT && !(alignment & (alignment - 1)))
               ? alloc(pool, bytes, max_u64(alignment, QUANTUM_BYTES), stream, ptr)
               : alloc_off_fast_path(pool, bytes, alignment, stream, ptr);
}

forebay_status forebay_alloc_ready(forebay_pool *pool, size_t bytes, size_t alignment, void **ptr)
{
    return alloc_carefully(pool, bytes, alignment, FOREBAY_STREAM_ALL, ptr);
}
