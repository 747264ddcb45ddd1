/* Allocation: the fast path, and the careful one behind it. */
#include "base/error.h"
#include "base/host.h"
#include "pool/call.h"
#include "pool/observe.h"
#include "pool/reclaim.h"

#include <stdio.h>

#define MAX_ALIGNMENT (2 * MIB)

/* A block that is not from the stream's own lane remembers which stream asked for it. */
static struct use *origin_use(struct lane *origin)
{
    struct use *use = host_alloc(sizeof *use);
    if (use)
        *use = (struct use){
            .lane = origin, .origin = true, .origin_only = origin->kind != FOREBAY_LANE_PER_THREAD};
    return use;
}

static void observe(struct call *call, struct lane *lane, uint64_t address, uint64_t bytes)
{
    struct observed seen = {
        .address = address, .bytes = bytes, .stream = call->stream, .capturing = call->capturing};
    if (observe_alloc(call->pool->observer, &seen)) {
        lock_take(&lane->lock);
        heap_find(&lane->heap, address)->key |= ENTRY_GUARDED;
        lock_release(&lane->lock);
    }
}

static forebay_status alloc_in_call(struct call *call, const struct request *request, void **ptr)
{
    forebay_pool *pool = call->pool;
    /* A ready-now block suits any stream: another context's, or one whose capture has broken. */
    bool graph = call->lane->kind == FOREBAY_LANE_GRAPH && !call->guest;
    bool ready = !graph && (call->guest || call->capturing || pool_care(pool) & CARE_READY_ONLY);
    struct lane *lane = ready ? pool->ready : call->lane;
    struct lane *origin = call->lane->real ? call->lane->real : call->lane;
    struct use *use = origin == lane ? NULL : origin_use(origin);
    if (origin != lane && !use)
        return fail_host_memory();

    lock_take(&lane->lock);
    struct entry *entry =
        heap_take_aligned(&lane->heap, request->bytes, request->requested_bytes, request->alignment);
    uint64_t address = entry ? lane_hand_out(lane, entry, request->requested_bytes) : 0;
    lock_release(&lane->lock);
    forebay_status status = address ? FOREBAY_OK : lane_miss(call, lane, request, &address);
    if (status) {
        host_free(use, sizeof *use);
        return status;
    }
    if (use) {
        lock_take(&lane->lock);
        lane_add_use(lane, heap_find(&lane->heap, address), use);
        lock_release(&lane->lock);
    }
    if (clock_is_asked(&call->lane->clock) && call->can_queue)
        lane_tend(call);
    if (pool->observer)
        observe(call, lane, address, request->requested_bytes);
    thread_note(pool, (int64_t)round_up(request->requested_bytes, GRAIN_BYTES));
    *ptr = (void *)(uintptr_t)address;
    return FOREBAY_OK;
}

/* Counts down option fail_nth. */
static bool is_told_to_refuse(forebay_pool *pool)
{
    uint64_t left = pool_care(pool) & CARE_FAIL_NTH ? atomic_load(&pool->calls_to_refusal) : 0;
    while (left && !atomic_compare_exchange_weak(&pool->calls_to_refusal, &left, left - 1)) {
    }
    if (left != 1)
        return false;
    pthread_mutex_lock(&pool->lock); /* against a new countdown */
    if (!atomic_load(&pool->calls_to_refusal))
        atomic_fetch_and(&pool->care, ~(unsigned)CARE_FAIL_NTH);
    pthread_mutex_unlock(&pool->lock);
    return true;
}

static bool is_refusal(forebay_status status)
{
    return status == FOREBAY_E_OUT_OF_MEMORY || status == FOREBAY_E_FENCE_FORBIDDEN;
}

/* Whether to try again. The handler's own calls must not replace the refusal's message. */
static bool handler_retries(forebay_pool *pool, forebay_status status, size_t bytes, unsigned attempt)
{
    char message[1024];
    pthread_mutex_lock(&pool->lock);
    forebay_oom_handler handler = pool->handler;
    void *user = pool->handler_user;
    pthread_mutex_unlock(&pool->lock);
    if (!handler || this_thread.in_handler)
        return false;
    (void)snprintf(message, sizeof message, "%s", forebay_last_error());
    this_thread.in_handler = true;
    observe_range_push("forebay: out-of-memory handler");
    forebay_oom_answer answer = handler(pool, bytes, attempt, user);
    observe_range_pop();
    this_thread.in_handler = false;
    fail(status, "%s", message);
    return answer == FOREBAY_OOM_RETRY;
}

/* Tries for as long as the out-of-memory handler asks. */
static forebay_status alloc_or_spill(forebay_pool *pool, const struct request *request, forebay_stream stream,
                                     void **ptr)
{
    for (unsigned attempt = 1;; attempt++) {
        struct call call;
        forebay_status status = call_begin(&call, pool, stream);
        if (status)
            return status;
        status =
            attempt == 1 && is_told_to_refuse(pool)
                ? fail(FOREBAY_E_OUT_OF_MEMORY, "out of memory: option fail_nth refused this request for %s",
                       size_text(request->requested_bytes).text)
                : alloc_in_call(&call, request, ptr);
        call_end(&call);
        if (!is_refusal(status) || !handler_retries(pool, status, request->requested_bytes, attempt))
            return status;
    }
}

/* No spill could make room for it. */
static forebay_status refuse_oversize(forebay_pool *pool, size_t bytes)
{
    struct visit visit;
    forebay_status status = pool_enter(pool, &visit);
    if (status)
        return status;
    pthread_mutex_lock(&pool->lock);
    status = refuse(pool, bytes, false);
    pthread_mutex_unlock(&pool->lock);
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
    if (pool_care(pool) & CARE_CLOSING)
        return fail(FOREBAY_E_SHUTDOWN, "the pool has been destroyed");
    if (!bytes)
        return FOREBAY_OK;

    uint64_t guard_bytes = observer_guard_bytes(pool->observer);
    struct request request = {bytes, round_up(bytes, GRAIN_BYTES) + guard_bytes,
                              max_u64(alignment, GRAIN_BYTES)};
    status = bytes > min_u64(backing_capacity_bytes(&pool->backing), MAX_BLOCK_BYTES)
                 ? refuse_oversize(pool, bytes)
                 : alloc_or_spill(pool, &request, stream, ptr);
    if (is_refusal(status)) {
        pool_count(pool, REFUSALS, 1);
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
    if (clock_is_asked(&lane->clock)) {
        call_resume(&call, pool, lane, stream);
        lane_tend(&call);
        call_end(&call);
    } else {
        lock_release(&lane->lock);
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
                            ? lock_usual_lane(thread_self(), pool, stream)
                            : NULL;
    if (likely(lane)) {
        uint64_t rounded = round_up(bytes, GRAIN_BYTES);
        struct entry *entry = alignment <= GRAIN_BYTES
                                  ? heap_take(&lane->heap, rounded, bytes)
                                  : heap_take_aligned(&lane->heap, rounded, bytes, alignment);
        if (likely(entry)) {
            *ptr = (void *)(uintptr_t)lane_hand_out(lane, entry, bytes);
            if (unlikely(clock_is_asked(&lane->clock) || pool->observer))
                return finish_alloc(pool, lane, stream, *ptr, bytes);
            lock_release(&lane->lock);
            return FOREBAY_OK;
        }
        lock_release(&lane->lock);
    }
    return alloc_off_fast_path(pool, bytes, alignment, stream, ptr);
}

forebay_status forebay_alloc(forebay_pool *pool, size_t bytes, forebay_stream stream, void **ptr)
{
    return alloc(pool, bytes, GRAIN_BYTES, stream, ptr);
}

forebay_status forebay_alloc_aligned(forebay_pool *pool, size_t bytes, size_t alignment,
                                     forebay_stream stream, void **ptr)
{
    return likely(alignment <= MAX_ALIGNMENT && !(alignment & (alignment - 1)))
               ? alloc(pool, bytes, alignment, stream, ptr)
               : alloc_off_fast_path(pool, bytes, alignment, stream, ptr);
}

forebay_status forebay_alloc_ready(forebay_pool *pool, size_t bytes, size_t alignment, void **ptr)
{
    return alloc_carefully(pool, bytes, alignment, FOREBAY_STREAM_ALL, ptr);
}
