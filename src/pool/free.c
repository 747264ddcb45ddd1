/* Freeing: the fast path, and the general one, which works out every stamp that the block must carry.
 *
 * A block always goes back to the lane that allocated it, under that lane's lock, which is also what lets
 * only one of two racing frees succeed. */
#include "base/error.h"
#include "base/host.h"
#include "pool/call.h"
#include "pool/observe.h"

/* One free that is off the fast path. */
struct release {
    forebay_pool *pool;
    uint64_t address;
    struct call *call;       /* NULL on FOREBAY_STREAM_ORIGIN */
    struct lane *open_graph; /* on FOREBAY_STREAM_ORIGIN: the lane of a capture that may be open there */
    bool in_own_capture;     /* allocated and freed on one stream within one capture */
    uint64_t live_bytes;     /* what the block counted for, once it is freed */
};

static forebay_status bad_pointer(uint64_t address)
{
    return fail(FOREBAY_E_BAD_POINTER,
                "%p is not the start of a live block of this pool: it is freed already, "
                "points into a block, or came from elsewhere",
                (void *)(uintptr_t)address);
}

/* Turns each use into a stamp, and drops those that the free need not wait for. */
static void stamp_uses(struct parcel *parcel, const struct release *release, const struct lane *freer)
{
    for (struct use **link = &parcel->uses; *link;) {
        struct use *use = *link;
        struct lane *user = use->lane;
        if (user == freer || (use->origin_only && freer) || (use->origin && release->in_own_capture)) {
            *link = use->next;
            host_free(use, sizeof *use);
        } else {
            use->seq = clock_stamp(&user->clock);
            clock_ask(&user->clock);
            link = &use->next;
        }
        atomic_fetch_sub(&user->references, 1);
    }
}

/* Until a capture began, its stream may have used any block from outside it. */
static struct lane *stream_before_capture(const struct lane *freer, const struct lane *owner)
{
    bool from_same_capture = freer && owner->kind == FOREBAY_LANE_GRAPH && owner->id == freer->id;
    return freer && !from_same_capture ? freer->real : NULL;
}

static struct stamp stamp_of(struct lane *lane)
{
    return (struct stamp){&lane->clock, clock_stamp(&lane->clock)};
}

/* Works out all the work that a freed block is behind. The owner's own goes in seq, which its heap can carry;
 * any other lane's goes in a stamp or a use, and keeps the block out of that heap. */
static struct parcel stamp_block(struct release *release, struct lane *owner, const struct entry *entry,
                                 struct lane *freer)
{
    struct parcel parcel = {.address = release->address, .uses = lane_uses(owner, entry)};
    struct lane *behind[] = {[STAMP_FREER] = freer ? freer : release->open_graph,
                             [STAMP_BEFORE_CAPTURE] = stream_before_capture(freer, owner)};
    bool in_order = lane_reuses_in_order(release->pool, owner); /* if not, even its own clock is foreign */
    bool behind_owner = !freer || entry->key & ENTRY_OWNER_USES || owner->kind == FOREBAY_LANE_PER_THREAD ||
                        owner->kind == FOREBAY_LANE_GRAPH;

    for (size_t i = 0; i < COUNT_OF(behind); i++) {
        if (behind[i] == owner && in_order)
            behind_owner = true;
        else if (behind[i])
            parcel.stamps[i] = stamp_of(behind[i]);
    }
    if (parcel.stamps[STAMP_BEFORE_CAPTURE].clock)
        clock_ask(parcel.stamps[STAMP_BEFORE_CAPTURE].clock);
    if (!in_order && owner->kind == FOREBAY_LANE_GRAPH)
        parcel.stamps[STAMP_OWN_GRAPH] = stamp_of(owner);
    /* With no new stamp of the owner's it keeps the old one, which the freer need not have waited for. */
    parcel.seq = behind_owner && in_order ? clock_stamp(&owner->clock) : heap_taken_seq(&owner->heap, entry);
    release->in_own_capture |= freer == owner && owner->kind == FOREBAY_LANE_GRAPH;
    stamp_uses(&parcel, release, freer);
    return parcel;
}

static bool is_behind_others(const struct parcel *parcel)
{
    return parcel->stamps[STAMP_FREER].clock || parcel->stamps[STAMP_BEFORE_CAPTURE].clock ||
           parcel->stamps[STAMP_OWN_GRAPH].clock || parcel->uses;
}

/* With the owner's lock, a detached block and a promised place in the inbox. */
static void deliver(struct release *release, struct lane *owner, struct entry *entry)
{
    struct lane *freer = release->call ? release->call->lane : NULL;
    struct parcel parcel = stamp_block(release, owner, entry, freer);
    release->live_bytes = lane_block_live_bytes(owner, entry);
    owner->live_bytes -= release->live_bytes;
    if (!freer)
        owner->counts.origin_frees++;
    else if (freer == owner)
        owner->counts.own_frees++;
    else
        owner->counts.lost++;

    if (is_behind_others(&parcel)) {
        *inbox_add(owner, heap_block_bytes(&owner->heap, entry)) = parcel;
    } else {
        inbox_withdraw(owner);
        heap_put(&owner->heap, entry, parcel.seq);
    }
    if (!freer && owner->live_bytes < owner->low_water_bytes && lane_reuses_in_order(release->pool, owner))
        clock_ask(&owner->clock); /* nothing may be recorded on the origin now */
}

/* The usual foreign free: from one stream to another, outside any capture, of a block with no uses. */
static bool is_plain(const struct release *release, const struct lane *owner, const struct entry *entry)
{
    const struct call *call = release->call;
    return call && !call->capturing && call->lane != owner && owner->kind != FOREBAY_LANE_GRAPH &&
           lane_reuses_in_order(release->pool, owner) && !(entry->key & (ENTRY_HAS_USES | ENTRY_OWNER_USES));
}

/* What deliver comes to for a plain free, in few enough steps that other freers seldom find the lock held. */
static void deliver_plain(struct release *release, struct lane *owner, struct entry *entry)
{
    struct parcel *parcel = inbox_add(owner, heap_block_bytes(&owner->heap, entry));
    parcel->address = release->address;
    parcel->seq = owner->kind == FOREBAY_LANE_PER_THREAD ? clock_stamp(&owner->clock)
                                                         : heap_taken_seq(&owner->heap, entry);
    parcel->uses = NULL;
    parcel->stamps[STAMP_FREER] = stamp_of(release->call->lane);
    parcel->stamps[STAMP_BEFORE_CAPTURE] = parcel->stamps[STAMP_OWN_GRAPH] = (struct stamp){0};
    release->live_bytes = lane_block_live_bytes(owner, entry);
    owner->live_bytes -= release->live_bytes;
    owner->counts.lost++;
}

/* Lets go of the owner's lock while the observer runs, so the detached entry must be found again. */
static forebay_status observe(const struct release *release, struct lane *owner, struct entry **entry)
{
    const struct call *call = release->call;
    struct observed seen = {
        .address = release->address,
        .bytes = heap_requested_bytes(&owner->heap, *entry),
        .stream = call ? call->stream : FOREBAY_STREAM_ORIGIN,
        .capturing = call ? call->capturing : release->open_graph || release->in_own_capture,
        .guarded = (*entry)->key & ENTRY_GUARDED,
        .shared = (*entry)->key & (ENTRY_HAS_USES | ENTRY_OWNER_USES) || owner->kind == FOREBAY_LANE_GRAPH};
    lock_release(&owner->lock);
    forebay_status status = observe_free(release->pool->observer, &seen);
    lock_take(&owner->lock);
    *entry = heap_find_detached(&owner->heap, release->address);
    return status;
}

/* Sets *freed_from to the owner if the block was freed, which FOREBAY_E_CORRUPTED does not rule out. With no
 * call, the owner is then pinned. */
static forebay_status release_block(struct release *release, struct lane **freed_from)
{
    struct lane *owner = owners_find(&release->pool->owners, release->address);
    if (!owner)
        return bad_pointer(release->address);
    lane_prefetch_for_free(owner, release->address);
    lock_take(&owner->lock);
    struct entry *entry = heap_find(&owner->heap, release->address);
    if (!entry || !inbox_promise(owner)) {
        lock_release(&owner->lock);
        return entry ? fail_host_memory() : bad_pointer(release->address);
    }
    heap_detach(entry);
    forebay_status status = release->pool->observer ? observe(release, owner, &entry) : FOREBAY_OK;
    if (likely(is_plain(release, owner, entry)))
        deliver_plain(release, owner, entry);
    else
        deliver(release, owner, entry);
    if (!release->call)
        lane_pin(owner); /* keeps the pool, as a call's own lane does */
    lock_release(&owner->lock);
    thread_note(release->pool, -(int64_t)release->live_bytes);
    *freed_from = owner;
    return status;
}

/* After the call has ended the pool may be gone, so this looks first. */
static void end_free(struct call *call)
{
    bool closing = pool_care(call->pool) & CARE_CLOSING;
    call_end(call);
    if (closing)
        registry_reap();
}

/* Counts a free on the freer's lane. Returns whether that needs tending. */
static bool note_free(const struct call *call, const struct lane *owner, uint64_t bytes)
{
    struct lane *lane = call->lane;
    bool foreign = owner != lane;
    if (foreign)
        atomic_fetch_add(&lane->foreign_frees, 1);
    /* Not by its kind, which shares a cache line with the lock that other freers take. */
    if (lane == call->pool->ready ? call->stream == FOREBAY_STREAM_ALL : foreign) {
        atomic_fetch_add(&lane->unsent_blocks, 1);
        atomic_fetch_add(&lane->unsent_bytes, bytes);
    }
    if (call->calm && foreign) /* other freers may be busy with the lock */
        return lane_batch_is_full(lane) || clock_is_asked(&lane->clock);
    lock_take(&lane->lock);
    lane_rearm(call->pool, lane);
    bool low = lane->live_bytes < lane->low_water_bytes;
    lock_release(&lane->lock);
    return low || clock_is_asked(&lane->clock);
}

static forebay_status free_in_call(struct call *call, uint64_t address)
{
    struct release release = {.pool = call->pool, .address = address, .call = call};
    struct lane *owner = NULL;
    forebay_status status = call->guest ? call_follow_guest(call) : FOREBAY_OK;
    if (!status)
        status = release_block(&release, &owner);
    if (owner && note_free(call, owner, release.live_bytes))
        lane_tend(call);
    end_free(call);
    return status;
}

/* Frees with no word to the driver about the block's stream. */
static forebay_status free_unheard(struct release *release)
{
    struct call ending = {.pool = release->pool};
    forebay_status status = release_block(release, &ending.lane);
    if (ending.lane)
        end_free(&ending);
    return status;
}

static forebay_status free_on_stream(forebay_pool *pool, uint64_t address, forebay_stream stream)
{
    struct call call;
    if (stream == FOREBAY_STREAM_ALL && pool->fence == FENCE_NEVER)
        return fail(FOREBAY_E_UNSUPPORTED,
                    "a free after all work in the context needs the context fence, which "
                    "option fence=never forbids; name a stream");
    forebay_status status = call_begin(&call, pool, stream);
    if (status == FOREBAY_E_CONTEXT_LOST) /* and with it all work on the block */
        return free_unheard(&(struct release){.pool = pool, .address = address});
    return status ? status : free_in_call(&call, address);
}

/* The lane of the stream that asked for the block; the ready lane if that stream is not known. */
static const struct lane *origin_of(const struct lane *owner, const struct entry *entry)
{
    for (const struct use *use = lane_uses(owner, entry); use; use = use->next)
        if (use->origin)
            return use->lane;
    return owner;
}

/* The stream to free on in place of the origin, where this thread can name that safely; else NULL. */
static forebay_stream nameable_stream(const struct lane *owner, const struct lane *origin)
{
    if (origin->kind == FOREBAY_LANE_PER_THREAD && origin->stream == this_thread.serial)
        return FOREBAY_STREAM_PER_THREAD;
    if (origin->kind == FOREBAY_LANE_LEGACY)
        return FOREBAY_STREAM_LEGACY;
    return origin == owner && owner->kind == FOREBAY_LANE_READY ? FOREBAY_STREAM_ALL : NULL;
}

/* The origin cannot be asked whether it captures, but the pool may have seen it do so. */
static void find_open_graph(struct release *release, const struct lane *owner, uint64_t origin_stream)
{
    forebay_pool *pool = release->pool;
    struct visit visit;
    struct lane *graph = lanes_find_by_handle(pool, FOREBAY_LANE_GRAPH, origin_stream);
    if (!graph)
        return;
    enum capture_state state = clock_is_closed(&graph->clock) ? CAPTURE_ENDED : CAPTURE_UNKNOWN;
    if (state == CAPTURE_UNKNOWN && !pool_enter(pool, &visit)) {
        state = capture_state(&pool->context, graph->id);
        context_leave(&visit);
    }
    release->open_graph = state == CAPTURE_ENDED ? NULL : graph;
    release->in_own_capture = graph == owner && state == CAPTURE_OPEN;
    lane_unpin(graph); /* if it retires first, its graph is gone and a stamp on its clock does no harm */
}

static forebay_status free_on_origin(forebay_pool *pool, uint64_t address)
{
    struct release release = {.pool = pool, .address = address};
    struct lane *owner = lanes_lock_owner(pool, address);
    const struct entry *entry = owner ? heap_find(&owner->heap, address) : NULL;
    const struct lane *origin = entry ? origin_of(owner, entry) : NULL;
    forebay_stream stream = origin ? nameable_stream(owner, origin) : NULL;
    uint64_t origin_stream = origin ? (owner->kind == FOREBAY_LANE_GRAPH ? owner : origin)->stream : 0;
    if (owner)
        lock_release(&owner->lock);
    if (stream)
        return free_on_stream(pool, address, stream);
    if (origin_stream && atomic_load(&pool->graph_lanes))
        find_open_graph(&release, owner, origin_stream);
    return free_unheard(&release);
}

/* A destructor that runs after the thread's exit hook may have queued more work on its PTDS, whose clock
 * is closed. A call there closes it again, behind that work. */
static forebay_status cover_late_work(forebay_pool *pool)
{
    struct call call;
    forebay_status status = call_begin(&call, pool, FOREBAY_STREAM_PER_THREAD);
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
    forebay_status status =
        this_thread.exited && stream != FOREBAY_STREAM_PER_THREAD ? cover_late_work(pool) : FOREBAY_OK;
    if (status)
        return status;
    return stream == FOREBAY_STREAM_ORIGIN ? free_on_origin(pool, (uintptr_t)ptr)
                                           : free_on_stream(pool, (uintptr_t)ptr, stream);
}

/* Of a block that the locked lane does not have live, or that other streams use. */
static NOINLINE forebay_status free_elsewhere(forebay_pool *pool, void *ptr, forebay_stream stream,
                                              struct lane *lane)
{
    struct call call;
    call_resume(&call, pool, lane, stream);
    return free_in_call(&call, (uintptr_t)ptr);
}

static NOINLINE forebay_status tend_after_free(forebay_pool *pool, struct lane *lane, forebay_stream stream)
{
    struct call call;
    call_resume(&call, pool, lane, stream);
    lane_tend(&call);
    end_free(&call);
    return FOREBAY_OK;
}

static NOINLINE void trace_free(forebay_pool *pool, const struct lane *lane, const struct entry *entry,
                                forebay_stream stream)
{
    observe_free(pool->observer, &(struct observed){.address = entry_address(entry),
                                                    .bytes = heap_requested_bytes(&lane->heap, entry),
                                                    .stream = driver_stream(stream)});
}

forebay_status forebay_free(forebay_pool *pool, void *ptr, forebay_stream stream)
{
    struct thread *self = thread_self();
    table_prefetch(self->table_hint, (uintptr_t)ptr); /* it arrives during the driver's checks */
    struct lane *lane = likely(pool && ptr) ? lock_usual_lane(self, pool, stream) : NULL;
    if (unlikely(!lane))
        return free_carefully(pool, ptr, stream);
    self->table_hint = table_hint(&lane->heap.table);
    struct entry *entry = heap_find(&lane->heap, (uintptr_t)ptr);
    if (unlikely(!entry || entry->key & ENTRY_HAS_USES))
        return free_elsewhere(pool, ptr, stream, lane);
    if (unlikely(pool->observer))
        trace_free(pool, lane, entry, stream);
    lane->live_bytes -= lane_block_live_bytes(lane, entry);
    lane->counts.own_frees++;
    heap_put(&lane->heap, entry, clock_stamp(&lane->clock));
    if (unlikely(!lane->live_bytes))
        lane_restart(lane);
    if (unlikely(lane->live_bytes < lane->low_water_bytes || clock_is_asked(&lane->clock)))
        return tend_after_free(pool, lane, stream);
    lock_release(&lane->lock);
    return FOREBAY_OK;
}
