/* What an alloc does when reclaim has found no room on the device. In order: the out-of-memory handler,
 * waiting for other threads, overflow to the host, the room that the device has kept back, the refusal. */
#include "base/error.h"
#include "base/monotonic.h"
#include "base/process.h"
#include "pool/pool.h"

#include <stdio.h>

static _Thread_local bool in_handler;

struct shortage {
    forebay_pool *pool;
    struct attempt *attempt;
    struct waiter waiter;
    unsigned handler_calls;
    enum turn turn; /* why it last woke */
};

static bool is_refusal(forebay_status status)
{
    return status == FOREBAY_E_OUT_OF_MEMORY || status == FOREBAY_E_FENCE_FORBIDDEN;
}

static bool may_overflow(const struct shortage *shortage)
{
    return shortage->pool->overflow && !shortage->attempt->device_only &&
           !shortage->attempt->was_told_to_refuse;
}

/* ---- On the device ---- */

/* Runs the out-of-memory handler, and returns whether to try again. If the request has failed, it waits
 * meanwhile for what is freed, and the handler's own calls must not replace the refusal's message. */
static bool ask_handler(struct shortage *shortage, forebay_status failure)
{
    char message[MESSAGE_BYTES];
    forebay_pool *pool = shortage->pool;
    mutex_lock(&pool->settings_lock);
    forebay_oom_handler handler = pool->handler;
    void *user = pool->handler_user;
    mutex_unlock(&pool->settings_lock);
    if (!handler)
        return false;
    (void)snprintf(message, sizeof message, "%s", forebay_last_error());
    if (failure)
        waiters_join(pool->reclaim, &shortage->waiter);
    process_may_wait();
    in_handler = true;
    observe_range_push("forebay: out-of-memory handler");
    forebay_oom_answer answer =
        handler(pool, shortage->attempt->request.requested_bytes, ++shortage->handler_calls, user);
    observe_range_pop();
    in_handler = false;
    if (failure)
        fail(failure, "%s", message);
    return answer == FOREBAY_OOM_RETRY;
}

static forebay_status await_turn(struct shortage *shortage, bool has_failed)
{
    shortage->turn = waiters_wait(shortage->pool->reclaim, &shortage->waiter, has_failed);
    if (shortage->turn == TURN_CLOSED)
        return fail(FOREBAY_E_SHUTDOWN, "the pool was destroyed while this request waited for memory");
    return pool_check(shortage->pool);
}

/* Tries for as long as the handler asks, and then for as long as it may wait. A request that the queue holds
 * back is tried in the end whatever happens, so that it is never refused while there is memory. */
static forebay_status insist(struct shortage *shortage)
{
    forebay_pool *pool = shortage->pool;
    struct attempt *attempt = shortage->attempt;
    bool may_spill = !in_handler;
    bool may_wait = !in_handler && pool->wait_ns;
    forebay_status status = FOREBAY_OK;
    if (may_wait && waiters_are_waiting(pool->reclaim))
        status = await_turn(shortage, false);
    else if (may_spill && waiters_need(pool->reclaim, attempt->request.bytes))
        may_spill = ask_handler(shortage, FOREBAY_OK);
    while (!status && is_refusal(status = attempt_once(pool, attempt, pool->overflow != NULL))) {
        may_spill = may_spill && ask_handler(shortage, status);
        if (!may_spill && (!may_wait || shortage->turn != TURN_TRY || attempt->was_told_to_refuse))
            break;
        status = may_spill ? FOREBAY_OK : await_turn(shortage, true);
    }
    return status;
}

/* Nothing that the program frees could make room for it. */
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

static bool is_oversize(const forebay_pool *pool, const struct attempt *attempt)
{
    uint64_t most_bytes = min_u64(commons_limit_bytes(pool->commons), pool->facts.most_bytes);
    return attempt->request.requested_bytes > min_u64(most_bytes, MAX_BLOCK_BYTES);
}

static forebay_status on_device(struct shortage *shortage, forebay_status (*how)(struct shortage *))
{
    forebay_pool *pool = shortage->pool;
    struct attempt *attempt = shortage->attempt;
    shortage->waiter = (struct waiter){0};
    if (!waiters_arrive(pool->reclaim, &shortage->waiter, attempt->request.bytes))
        return fail_host_memory();
    forebay_status status = how(shortage);
    waiters_leave(pool->reclaim, &shortage->waiter, status ? 0 : (uintptr_t)*attempt->ptr);
    return status;
}

static forebay_status take_kept_room(struct shortage *shortage)
{
    return attempt_once(shortage->pool, shortage->attempt, false);
}

/* ---- On the host ---- */

static forebay_status on_host(forebay_pool *pool, struct attempt *attempt)
{
    forebay_pool *host = pool->overflow;
    uint64_t mapped_bytes = commons_mapped_bytes(host->commons);
    forebay_status status =
        is_oversize(host, attempt) ? FOREBAY_E_OUT_OF_MEMORY : attempt_once(host, attempt, false);
    if (status)
        return status;
    uint64_t now_ns = calendar_ns();
    atomic_compare_exchange_strong(&pool->overflow_first_ns, &(uint64_t){0}, now_ns);
    atomic_raise(&pool->overflow_last_ns, now_ns);
    atomic_fetch_add(&pool->overflow_total_bytes, attempt->request.requested_bytes);
    lanes_note_peak(host->lanes); /* which brings the live bytes up to date */
    struct usage usage = commons_usage(host->commons);
    atomic_raise(&pool->peak_of_both_bytes, commons_usage(pool->commons).live_bytes + usage.live_bytes);
    if (usage.mapped_bytes > mapped_bytes)
        reclaim_release_idle(host->reclaim, policy_idle_overflow_bytes(&usage));
    return FOREBAY_OK;
}

/* ---- The refusal ---- */

/* Adds to the device's message why waiting and overflow did not help. */
static void explain(const struct shortage *shortage, forebay_status status)
{
    const forebay_pool *pool = shortage->pool;
    if (shortage->turn == TURN_DEADLOCK)
        fail(status,
             "%s It waited no longer, because every thread that holds memory is itself waiting for more.",
             forebay_last_error());
    if (shortage->turn == TURN_TIMED_OUT)
        fail(status, "%s Other threads did not free enough within wait=%s.", forebay_last_error(),
             duration_text(pool->wait_ns).text);
    if (!may_overflow(shortage))
        return;
    struct usage usage = commons_usage(pool->overflow->commons);
    fail(status,
         "%s The host has no room either: overflow limit %s, live %s, mapped %s, and the machine and its "
         "cgroup can spare %s more.",
         forebay_last_error(), size_text(usage.limit_bytes).text, size_text(usage.live_bytes).text,
         size_text(usage.mapped_bytes).text, size_text(backing_host_room_bytes()).text);
}

static void refuse(const struct shortage *shortage, forebay_status status)
{
    forebay_pool *pool = shortage->pool;
    const struct attempt *attempt = shortage->attempt;
    explain(shortage, status);
    pool_explain_holders(pool, status);
    atomic_fetch_add(&pool->refusals, 1);
    if (pool->observer)
        observe_refusal(pool->observer, &(struct observed){.bytes = attempt->request.requested_bytes,
                                                           .stream = driver_stream(attempt->stream),
                                                           .tag = attempt->request.tag});
}

static forebay_status anywhere(struct shortage *shortage)
{
    forebay_pool *pool = shortage->pool;
    struct attempt *attempt = shortage->attempt;
    bool oversize = is_oversize(pool, attempt);
    forebay_status status = oversize ? FOREBAY_E_OUT_OF_MEMORY : on_device(shortage, insist);
    if (is_refusal(status) && may_overflow(shortage)) {
        status = on_host(pool, attempt);
        if (is_refusal(status) && !oversize)
            status = on_device(shortage, take_kept_room);
    }
    return is_refusal(status) && oversize ? refuse_oversize(pool, attempt->request.requested_bytes) : status;
}

/* A request that waits holds no block, so only the pin keeps a pool that is destroyed meanwhile. */
forebay_status attempt_to_the_end(forebay_pool *pool, struct attempt *attempt)
{
    struct shortage shortage = {.pool = pool, .attempt = attempt};
    struct lane *pinned = pool->wait_ns ? streams_ready_lane(&pool->streams) : NULL;
    if (pinned)
        lane_pin(pinned);
    forebay_status status = anywhere(&shortage);
    if (is_refusal(status))
        refuse(&shortage, status);
    if (pinned)
        lane_unpin(pinned);
    return status;
}
