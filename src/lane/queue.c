/* Small blocks that are freed behind another lane's work, on their way home.
 *
 * Such a free joins the queue of the lane whose event it waits for. One record there covers a whole batch,
 * and one poll of the oldest tells how much of the queue is done. Those frees then go to their owners'
 * inboxes, one owner at a time, and each owner puts them in its heap when it next needs to. A free that is
 * sent before it is done keeps its stamp, and its owner passes the block to the commons, where a stream can
 * wait for it. */
#include "base/error.h"
#include "base/host.h"
#include "lane/private.h"

#include <string.h>

/* ---- The inbox ---- */

static void claims_lock(struct lane *lane)
{
    lock_take(&lane->claims.lock, RANK_CLAIMS);
}

static void claims_unlock(struct lane *lane)
{
    lock_release(&lane->claims.lock, RANK_CLAIMS);
}

static void inbox_lock(struct lane *lane)
{
    lock_take(&lane->inbox_lock, RANK_INBOX);
}

static void inbox_unlock(struct lane *lane)
{
    lock_release(&lane->inbox_lock, RANK_INBOX);
}

static bool claim(struct lane *lane, struct entry *entry, uint64_t address, unsigned refused, bool *no_memory)
{
    assert_holds(RANK_CLAIMS);
    if (unlikely(lane->claims.outstanding == lane->claims.room)) {
        inbox_lock(lane);
        *no_memory = !HOST_RESERVE(lane->inbox.items, lane->inbox.capacity, lane->claims.room + 1);
        lane->claims.room = lane->inbox.capacity;
        inbox_unlock(lane);
    }
    bool claimed = !*no_memory && entry_claim_named(entry, address, refused);
    lane->claims.outstanding += claimed;
    return claimed;
}

forebay_status inbox_claim(struct lane *lane, struct entry *entry, bool foreign)
{
    assert_holds(RANK_LANE);
    bool no_memory = false;
    claims_lock(lane);
    lane->claims.is_open = lane->is_shared |= foreign;
    bool claimed = claim(lane, entry, key_address(entry_key(entry)), 0, &no_memory);
    claims_unlock(lane);
    return claimed ? FOREBAY_OK : no_memory ? fail_host_memory() : FOREBAY_E_BAD_POINTER;
}

void inbox_add(struct lane *lane, struct pending_free item)
{
    inbox_lock(lane);
    assert(lane->inbox.count < lane->inbox.capacity);
    lane->inbox.items[lane->inbox.count++] = item;
    inbox_unlock(lane);
}

static bool bring_home(struct lane *lane, struct pending_free *item)
{
    struct entry *entry = table_find(&lane->heap.table, item->address);
    uint64_t live_bytes = round_up(entry->extra, QUANTUM_BYTES);
    /* With no new stamp of the owner's it keeps the old one, which the freer need not have waited for. */
    uint64_t seq = item->seq ? item->seq : heap_taken_seq(&lane->heap, entry);
    if (unlikely(item->stamp.clock && !stamp_set_add(&item->more, item->stamp)))
        return false;
    if (likely(!stamp_set_count(item->more))) {
        heap_put(&lane->heap, entry, seq);
        lane->credit_bytes -= (int64_t)live_bytes;
    } else if (lane_give_block(lane, heap_record(&lane->heap, entry), seq, item->more)) {
        heap_remove_claimed(&lane->heap, entry);
    } else {
        return false;
    }
    stamp_set_drop(item->more);
    lane->away_bytes -= live_bytes;
    return true;
}

/* It takes a few at a time, so that freers seldom find the inbox locked. */
bool inbox_collect(struct lane *lane)
{
    assert_holds(RANK_LANE);
    struct pending_free items[32];
    size_t collected = 0;
    bool whole = true;
    for (size_t count = COUNT_OF(items); count == COUNT_OF(items) && whole;) {
        inbox_lock(lane);
        for (count = 0; count < COUNT_OF(items) && lane->inbox.count; count++)
            items[count] = lane->inbox.items[--lane->inbox.count];
        inbox_unlock(lane);
        for (size_t i = 0; i < count; i++)
            table_prefetch(table_hint(&lane->heap.table), items[i].address);
        for (size_t i = 0; i < count; i++) {
            whole = whole && bring_home(lane, &items[i]);
            collected += whole;
            if (!whole)
                inbox_add(lane, items[i]);
        }
    }
    if (collected) {
        claims_lock(lane);
        lane->claims.outstanding -= collected;
        claims_unlock(lane);
        lane_fold(lane); /* which puts the away bytes right again */
    }
    return whole;
}

/* ---- The queue ---- */

static bool make_room(struct lane *lane)
{
    struct free_list *queue = &lane->queue;
    if (unlikely(queue->count == queue->capacity) && lane->queue_start > queue->count / 2) {
        queue->count -= lane->queue_start;
        memmove(queue->items, queue->items + lane->queue_start, queue->count * sizeof *queue->items);
        lane->queue_start = 0;
    }
    return HOST_RESERVE(queue->items, queue->capacity, queue->count + 1);
}

static void push(struct lane *lane, struct pending_free item)
{
    assert_holds(RANK_LANE);
    lane->queue.items[lane->queue.count++] = item;
    lane->queue_bytes += item.bytes;
    lane->batch_bytes -= (int64_t)policy_batch_weight_bytes(item.bytes);
}

bool queue_add(struct lane *lane, struct pending_free item)
{
    assert(item.stamp.clock == &lane->clock && !item.more);
    if (!make_room(lane))
        return false;
    push(lane, item);
    return true;
}

/* Under the claims' lock, so plain additions will do. Relaxed: the count orders nothing. */
static void count_under_lock(_Atomic uint64_t *counter, uint64_t more)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + more,
                          memory_order_relaxed);
}

uint64_t queue_foreign_free(struct lane *lane, struct lane *owner, uint64_t address)
{
    /* Other cores have both lines, and these let the two misses overlap. Relaxed: a stale hint does no
     * harm. */
    prefetch_to_write((uintptr_t)&owner->claims);
    table_prefetch(atomic_load_explicit(&owner->heap.hint, memory_order_relaxed), address);
    if (!make_room(lane))
        return 0;
    uint64_t requested_bytes = 0;
    uint16_t label = 0;
    bool no_memory = false;
    claims_lock(owner);
    struct entry *entry = owner->claims.is_open ? table_find(&owner->heap.table, address) : NULL;
    if (likely(entry && claim(owner, entry, address, BLOCK_HAS_USES | BLOCK_OWNER_USES, &no_memory))) {
        requested_bytes = entry->extra;
        label = heap_tag(&owner->heap, entry).label;
        count_under_lock(&owner->claims.freed_blocks, 1);
        count_under_lock(&owner->claims.freed_bytes, round_up(requested_bytes, QUANTUM_BYTES));
    }
    claims_unlock(owner);
    if (unlikely(!requested_bytes))
        return 0;
    assert(owner->name.kind != FOREBAY_LANE_GRAPH); /* whose blocks all have uses */
    lane->foreign_frees++;
    lane_refund_label(lane, label, round_up(requested_bytes, QUANTUM_BYTES));
    lane->queued_bytes += round_up(requested_bytes, QUANTUM_BYTES);
    push(lane, (struct pending_free){
                   .owner = owner,
                   .address = address,
                   .bytes = requested_bytes,
                   .seq = owner->name.kind == FOREBAY_LANE_PER_THREAD ? clock_stamp(&owner->clock) : 0,
                   .stamp = {&lane->clock, clock_stamp(&lane->clock)}});
    return requested_bytes;
}

/* Sends the first free's owner all that are its among the next few, and marks them with no owner. */
static void send_to_one_owner(struct pending_free *items, size_t count)
{
    enum { LOOKS = 256 };
    struct lane *owner = items->owner;
    inbox_lock(owner);
    for (size_t i = 0; i < min_u64(count, LOOKS); i++)
        if (items[i].owner == owner) {
            owner->inbox.items[owner->inbox.count++] = items[i];
            items[i].owner = NULL;
        }
    inbox_unlock(owner);
    lane_activate(owner);
}

void queue_send(struct lane *lane, uint64_t keep_bytes)
{
    assert_holds(RANK_LANE);
    struct pending_free *items = lane->queue.items;
    size_t end = lane->queue_start;
    for (; end < lane->queue.count; end++) {
        if (stamp_is_done(items[end].stamp))
            items[end].stamp = (struct stamp){0}; /* which spares the owner a look at this clock */
        else if (lane->queue_bytes <= keep_bytes)
            break;
        else
            lane_add_unrecorded(lane, items[end].stamp.seq, items[end].bytes);
        lane->queue_bytes -= items[end].bytes;
        prefetch_to_write((uintptr_t)&items[end].owner->inbox);
    }
    for (; lane->queue_start < end; lane->queue_start++)
        if (items[lane->queue_start].owner)
            send_to_one_owner(items + lane->queue_start, end - lane->queue_start);
    if (end == lane->queue.count)
        lane->queue_start = lane->queue.count = 0;
}

static struct stamp oldest_stamp(struct lane *lane)
{
    lane_lock(lane);
    struct stamp stamp = lane->queue.count ? lane->queue.items[lane->queue_start].stamp : (struct stamp){0};
    lane_unlock(lane);
    return stamp;
}

bool lane_has_sent_frees(struct lane *lane)
{
    struct stamp stamp = oldest_stamp(lane);
    return stamp.clock && stamp_is_recorded(stamp);
}

uint64_t lane_poll_frees(struct lane *lane, struct stamp_memo *unfinished)
{
    for (;;) {
        struct stamp stamp = oldest_stamp(lane);
        bool finished = stamp.clock && stamp_poll_once(unfinished, stamp);
        lane_lock(lane);
        queue_send(lane, UINT64_MAX);
        uint64_t bytes = lane->queue_bytes;
        lane_unlock(lane);
        if (!finished)
            return bytes;
    }
}

static void clear_list(struct free_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        stamp_set_drop(list->items[i].more);
    host_free(list->items, list->capacity * sizeof *list->items);
    *list = (struct free_list){0};
}

void queue_clear(struct lane *lane)
{
    clear_list(&lane->queue);
    claims_lock(lane);
    clear_list(&lane->inbox);
    lane->claims.is_open = lane->is_shared = false;
    lane->claims.room = 0;
    atomic_store(&lane->claims.freed_blocks, 0);
    atomic_store(&lane->claims.freed_bytes, 0);
    heap_clear(&lane->heap);
    claims_unlock(lane);
}
