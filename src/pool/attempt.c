/* One try at an alloc that is off the fast path. */
#include "base/error.h"
#include "pool/pool.h"

static forebay_status alloc_in_call(forebay_pool *pool, struct call *call, const struct attempt *attempt,
                                    bool may_overflow)
{
    const struct request *request = &attempt->request;
    const struct lane_name *name = lane_name(call->lane);
    /* A ready-now block suits any stream: another context's, or one whose capture has broken. */
    bool graph = name->kind == FOREBAY_LANE_GRAPH && !call->guest;
    bool ready = !graph && (call->guest || call->capturing || pool_has_flag(pool, SLOW_READY_ONLY));
    struct lane *lane = ready ? streams_ready_lane(&pool->streams) : call->lane;
    struct lane *origin = name->real ? name->real : call->lane;
    struct use *use = origin == lane ? NULL : use_of_origin(origin);
    /* A default stream under another context may mean either context's, so a pinned block has both
     * origins. */
    bool has_two = call->guest && call->guest_lane;
    struct use *guest_use = has_two ? use_of_origin(call->guest_lane) : NULL;

    uint64_t address = 0;
    forebay_status status = (origin != lane && !use) || (has_two && !guest_use)
                                ? fail_host_memory()
                                : reclaim_miss(pool->reclaim, call, lane, request, may_overflow, &address);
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
                            .tag = request->tag,
                            .capturing = call_is_out_of_reach(call),
                            .overflowed = pool->parent != NULL};
    bool guarded = pool->observer && observe_alloc(pool->observer, &seen);
    if (guest_use) /* first, so that a free on the origin names no stream, and waits for both */
        lanes_mark_block(pool->lanes, address, guest_use, false);
    if (use || guarded)
        lanes_mark_block(pool->lanes, address, use, guarded);
    scopes_note(pool, (int64_t)round_up(request->requested_bytes, QUANTUM_BYTES));
    *attempt->ptr = (void *)(uintptr_t)address;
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

forebay_status attempt_once(forebay_pool *pool, struct attempt *attempt, bool may_overflow)
{
    struct call call;
    if (attempt->source && !pool->parent)
        return attempt->source->alloc(attempt->source, pool, attempt->request.requested_bytes, may_overflow,
                                      attempt->ptr);
    forebay_status status = pool_begin_call(pool, &call, attempt->stream);
    if (status)
        return status;
    attempt->was_told_to_refuse = !attempt->has_tried && is_told_to_refuse(pool);
    attempt->has_tried = true;
    status = attempt->was_told_to_refuse
                 ? fail(FOREBAY_E_OUT_OF_MEMORY, "out of memory: option fail_nth refused this request for %s",
                        size_text(attempt->request.requested_bytes).text)
                 : alloc_in_call(pool, &call, attempt, may_overflow);
    call_end(&call);
    return status;
}
