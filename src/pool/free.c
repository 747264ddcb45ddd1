/* Freeing: the fast path, and the careful one, which finds the stream that the free is ordered on. */
#include "base/error.h"
#include "pool/pool.h"
#include "stream/fast.h"

/* One free that is off the fast path. */
struct careful_free {
    struct release release; /* first, for its callbacks */
    forebay_pool *pool;
    struct call *call; /* NULL on FOREBAY_STREAM_ORIGIN */
    forebay_status observed;
    struct holding *holding;
};

static void observe(struct release *release, bool guarded, bool shared)
{
    struct careful_free *self = (struct careful_free *)release;
    const struct call *call = self->call;
    self->holding = waiters_begin_free(self->pool->reclaim, release->address);
    if (!self->pool->observer)
        return;
    struct observed seen = {.address = release->address,
                            .bytes = release->requested_bytes,
                            .stream = call ? call->stream : FOREBAY_STREAM_ORIGIN,
                            .capturing = call ? call_is_out_of_reach(call)
                                              : release->open_graph || release->in_own_capture,
                            .guarded = guarded,
                            .shared = shared,
                            .overflowed = self->pool->parent != NULL};
    self->observed = observe_free(self->pool->observer, &seen);
}

static void record_for(struct release *release, struct lane *lane, CUstream alive)
{
    streams_record_if_alive(&((struct careful_free *)release)->pool->streams, lane, alive);
}

/* An alloc comes before its caller's kernels and a free after them, so it is a free that has time to clear up
 * after pages that have moved. */
static void maintain_after_free(forebay_pool *pool, struct call *call)
{
    pool_maintain(pool, call);
    if (commons_has_vacated(pool->commons) && !call_enter(call)) {
        process_may_wait();
        commons_unmap_vacated(pool->commons, PAGES_PER_TURN, &(struct stamp_memo){0});
    }
}

/* After the call has ended the pool may be gone, so this looks first. */
static void end_free(forebay_pool *pool, struct call *call, struct lane *owner)
{
    bool closing = pool_has_flag(pool, SLOW_CLOSING);
    if (call)
        call_end(call);
    if (owner)
        lane_unpin(owner);
    if (closing)
        registry_reap();
}

/* Ends the call, if there is one. FOREBAY_E_CORRUPTED means that the block is freed all the same. */
static forebay_status free_block(forebay_pool *pool, struct call *call, struct release release)
{
    struct careful_free self = {.release = release, .pool = pool, .call = call};
    self.release.freer = call ? call->lane : NULL;
    self.release.observe = pool->observer || pool->wait_ns ? observe : NULL;
    self.release.due = record_for;
    forebay_status status = call && call->guest ? call_follow_guest(call) : FOREBAY_OK;
    if (!status)
        status = lanes_free(pool->lanes, &self.release);
    if (status == FOREBAY_E_BAD_POINTER)
        fail(status,
             "%p is not the start of a live block of this pool: it is freed already, points into a block, or "
             "came "
             "from elsewhere",
             (void *)(uintptr_t)release.address);
    if (!status) {
        scopes_note(pool, -(int64_t)round_up(self.release.requested_bytes, QUANTUM_BYTES));
        if (call && call->stream == FOREBAY_STREAM_ALL)
            streams_note_free_on_all(&pool->streams);
        if (call && lane_is_due(call->lane))
            maintain_after_free(pool, call);
        if (call && self.holding && waiters_are_waiting(pool->reclaim)) /* which spares them a wide fence */
            call_record(call);
        waiters_end_free(pool->reclaim, self.holding);
        streams_tidy(&pool->streams);
    }
    if (release.open_graph)
        lane_unpin(release.open_graph);
    end_free(pool, call, self.release.owner);
    return status ? status : self.observed;
}

static forebay_status free_on_stream(forebay_pool *pool, uint64_t address, forebay_stream stream)
{
    struct call call;
    if (stream == FOREBAY_STREAM_ALL && streams_fence_policy(&pool->streams) == FENCE_NEVER)
        return fail(FOREBAY_E_UNSUPPORTED,
                    "a free after all work in the context needs the context fence, which "
                    "option fence=never forbids; name a stream");
    forebay_status status = pool_begin_call(pool, &call, stream);
    if (status == FOREBAY_E_CONTEXT_LOST) /* and with it all work on the block, so no stream need be named */
        return free_block(pool, NULL, (struct release){.address = address});
    return status ? status : free_block(pool, &call, (struct release){.address = address});
}

/* The stream to free on in place of the origin, where this thread can name that safely; else NULL. */
static forebay_stream nameable_stream(const struct block_facts *block)
{
    if (thread_owns(&block->origin_name))
        return FOREBAY_STREAM_PER_THREAD;
    if (block->origin_name.kind == FOREBAY_LANE_LEGACY)
        return FOREBAY_STREAM_LEGACY;
    return block->owner_name.kind == FOREBAY_LANE_READY && block->origin_name.kind == FOREBAY_LANE_READY
               ? FOREBAY_STREAM_ALL
               : NULL;
}

/* Any other origin is not named to the driver: it may be destroyed, or another thread's PTDS. */
static forebay_status free_on_origin(forebay_pool *pool, void *ptr)
{
    struct release release = {.address = (uintptr_t)ptr};
    struct block_facts block;
    if (lanes_find_block(pool->lanes, release.address, false, &block)) {
        forebay_stream stream = nameable_stream(&block);
        if (stream)
            return forebay_free(pool, ptr, stream);
        bool is_open;
        bool from_graph = block.owner_name.kind == FOREBAY_LANE_GRAPH;
        release.open_graph = streams_find_open_graph(
            &pool->streams, (from_graph ? block.owner_name : block.origin_name).stream, &is_open);
        release.in_own_capture = is_open && release.open_graph == block.owner;
    }
    return free_block(pool, NULL, release);
}

/* A destructor that runs after the thread's exit hook may have queued more work on its PTDS, whose clock is
 * closed. A call there closes it again, behind that work. */
static forebay_status cover_late_work(forebay_pool *pool)
{
    struct call call;
    forebay_status status = call_begin(&call, &pool->streams, FOREBAY_STREAM_PER_THREAD);
    if (!status)
        call_end(&call);
    return status == FOREBAY_E_CONTEXT_LOST ? FOREBAY_OK : status;
}

static NOINLINE forebay_status free_carefully(forebay_pool *pool, void *ptr, forebay_stream stream)
{
    if (!pool)
        return pool_check(pool);
    if (!ptr || process_is_over())
        return FOREBAY_OK;
    pool = pool_tier_of(pool, ptr);
    forebay_status status =
        thread_has_exited() && stream != FOREBAY_STREAM_PER_THREAD ? cover_late_work(pool) : FOREBAY_OK;
    if (status)
        return status;
    return stream == FOREBAY_STREAM_ORIGIN ? free_on_origin(pool, ptr)
                                           : free_on_stream(pool, (uintptr_t)ptr, stream);
}

/* What is sometimes left to do after the fast path, which has freed that many bytes. Unlocks the lane. */
static NOINLINE forebay_status finish_free(forebay_pool *pool, struct lane *lane, forebay_stream stream,
                                           void *ptr, uint64_t bytes)
{
    struct call call;
    if (bytes && pool->observer) /* under the lock, so that the row comes before the next owner's */
        observe_free(pool->observer, &(struct observed){.address = (uintptr_t)ptr,
                                                        .bytes = bytes,
                                                        .stream = driver_stream(stream),
                                                        .overflowed = pool->parent != NULL});
    if (bytes && !lane_is_due_locked(lane)) {
        lane_unlock(lane);
        return FOREBAY_OK;
    }
    if (!bytes && pool_tier_of(pool, ptr) != pool) {
        lane_unlock(lane);
        return free_carefully(pool, ptr, stream);
    }
    call_resume(&call, &pool->streams, lane, stream);
    if (!bytes)
        return free_block(pool, &call, (struct release){.address = (uintptr_t)ptr});
    maintain_after_free(pool, &call);
    end_free(pool, &call, NULL);
    return FOREBAY_OK;
}

forebay_status forebay_free(forebay_pool *pool, void *ptr, forebay_stream stream)
{
    struct lane *lane =
        likely(pool && ptr) ? streams_lock_lane_to_free(&pool->streams, stream, (uintptr_t)ptr) : NULL;
    if (unlikely(!lane))
        return free_carefully(pool, ptr, stream);
    uint64_t bytes = lane_free(lane, (uintptr_t)ptr, !pool->observer);
    if (unlikely(!bytes || lane_is_due_locked(lane) || pool->observer))
        return finish_free(pool, lane, stream, ptr, bytes);
    lane_unlock(lane);
    return FOREBAY_OK;
}
