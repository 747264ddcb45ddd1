/* The usual alloc and free, inline. Outside this folder, use the functions here and never the fields. */
#ifndef FOREBAY_LANE_FAST_H
#define FOREBAY_LANE_FAST_H

#include "heap/heap.h"
#include "lane/lane.h"

/* A small block that has been freed, on its way back to its owner's heap. */
struct pending_free {
    struct lane *owner;
    uint64_t address;
    uint64_t bytes;
    uint64_t seq;           /* on the owner's clock; 0 if the free added nothing to the block's old stamp */
    struct stamp stamp;     /* another lane's */
    struct stamp_set *more; /* any further ones */
};

struct free_list {
    struct pending_free *items;
    size_t count;
    size_t capacity;
};

enum activity {
    LANE_QUIET,   /* it has nothing worth taking */
    LANE_ACTIVE,  /* it may have; the next scavenging will look */
    LANE_STRANDED /* it is idle, and free memory waits for an event that it has not recorded */
};

struct lane {
    /* Guarded by lock. The fast path needs this one cache line. */
    OWN_LINE struct lock lock;
    /* Other lanes may claim its entries without its lock, so its own frees must pay for an atomic exchange.
     * The first foreign free sets this. */
    bool is_shared;
    uint16_t label; /* see labels.c for these two */
    uint32_t label_ahead_bytes;
    uint64_t key;        /* see lane_key; 0 while the lane is spare. Written under the table's lock too */
    uint64_t live_bytes; /* less the claims' freed bytes, as far as they are folded in */
    uint64_t peak_live_bytes;
    int64_t credit_bytes; /* what it may still add to its kept bytes; below 0 it is due */
    int64_t batch_bytes;  /* the same for its queue */
    uint64_t allocs;
    uint64_t own_frees; /* of its blocks, on its stream */

    uint64_t origin_frees;  /* of its blocks, on FOREBAY_STREAM_ORIGIN */
    uint64_t lost_frees;    /* of its blocks, on other streams, besides those that the claims count */
    uint64_t foreign_frees; /* of other lanes' blocks, on its stream */
    uint64_t misses;
    uint64_t large_bytes;      /* of the live ones */
    uint64_t folded_bytes;     /* of the claims' freed bytes */
    uint64_t away_bytes;       /* of its heap, freed and not yet back */
    uint64_t queued_bytes;     /* of other lanes' blocks, that it has freed by the usual foreign free */
    uint64_t reported_bytes;   /* what it has added to the commons' count of small live bytes, modulo 2^64 */
    uint64_t unrecorded_bytes; /* in the commons, behind its clock's event unrecorded_seq */
    uint64_t unrecorded_seq;
    bool has_side_stamps;   /* a graph's: it has freed a block that another stream of its capture used */
    struct free_list queue; /* behind its clock, oldest first, from queue_start on */
    size_t queue_start;
    uint64_t queue_bytes;

    /* What other lanes' frees write, behind two locks of their own so that they keep off the owner's cache
     * lines. The heap's entries move only under the first of these too. */
    OWN_LINE struct {
        struct lock lock;
        bool is_open;       /* a copy of is_shared */
        size_t outstanding; /* blocks that are freed and not yet collected; the inbox has room for all */
        size_t room;        /* a copy of the inbox's capacity */
        _Atomic uint64_t freed_blocks; /* by the usual foreign free; read with no lock */
        _Atomic uint64_t freed_bytes;
    } claims;
    OWN_LINE struct lock inbox_lock;
    struct free_list inbox;

    /* Fixed while the lane is in use. */
    OWN_LINE struct lane_name name;
    struct lanes *lanes;
    bool reuses_in_order;
    _Atomic uint8_t activity; /* written under the roster's lock */

    OWN_LINE atomic_uint pins; /* calls in progress outside the lock; raised under it or the table's */
    atomic_uint references;    /* uses, and graphs' lanes, that name it */
    uint64_t thread_word;
    struct link {
        struct lane *next;
        struct lane **back;                 /* what points to this lane, or NULL when it is in no such list */
    } in_all, by_key, by_handle, in_roster; /* the table's lock guards three, and the roster's the last */
    uint64_t stranded_bytes;                /* guarded by the roster's lock, as the next is */
    bool stranded_default;
    uint64_t seen_calls;    /* at the last scavenging; guarded by the walk's lock, as the next three are */
    uint64_t busy_in;       /* the last scavenging, if it had made calls since the one before; else 0 */
    uint64_t pending_bytes; /* for a report in progress */
    uint64_t largest_pending_bytes;

    OWN_LINE struct clock clock;
    OWN_LINE struct heap heap; /* guarded by lock */
};

ALWAYS_INLINE uint64_t lane_key(forebay_lane_kind kind, uint64_t value)
{
    return value << 3 | (kind + 1U);
}

ALWAYS_INLINE void lane_lock(struct lane *lane)
{
    lock_take(&lane->lock, RANK_LANE);
}

ALWAYS_INLINE void lane_unlock(struct lane *lane)
{
    lock_release(&lane->lock, RANK_LANE);
}

/* Locks the lane if it is still the one of this name. */
ALWAYS_INLINE bool lane_lock_if(struct lane *lane, forebay_lane_kind kind, uint64_t value)
{
    lane_lock(lane);
    if (likely(lane->key == lane_key(kind, value)))
        return true;
    lane_unlock(lane);
    return false;
}

/* ---- With the lane's lock held ---- */

#define LABEL_MOST_AHEAD_BYTES MIB

void lane_charge_account(struct lane *lane, uint16_t label, uint64_t bytes);
void lane_refund_account(struct lane *lane, uint16_t label, uint64_t bytes);

/* Counts an alloc under its label. */
ALWAYS_INLINE void lane_charge_label(struct lane *lane, uint16_t label, uint64_t bytes)
{
    assert_holds(RANK_LANE);
    if (!label)
        return;
    if (likely(label == lane->label && bytes <= lane->label_ahead_bytes))
        lane->label_ahead_bytes -= (uint32_t)bytes;
    else
        lane_charge_account(lane, label, bytes);
}

/* Counts a free under the block's label. The lane need not be the block's owner. */
ALWAYS_INLINE void lane_refund_label(struct lane *lane, uint16_t label, uint64_t bytes)
{
    assert_holds(RANK_LANE);
    if (!label)
        return;
    if (likely(label == lane->label && lane->label_ahead_bytes + bytes <= LABEL_MOST_AHEAD_BYTES))
        lane->label_ahead_bytes += (uint32_t)bytes;
    else
        lane_refund_account(lane, label, bytes);
}

void lane_raise_peak(struct lane *lane);

ALWAYS_INLINE void lane_count_alloc(struct lane *lane, uint64_t live_bytes, uint16_t label)
{
    assert_holds(RANK_LANE);
    lane->allocs++;
    lane->live_bytes += live_bytes;
    if (unlikely(lane->live_bytes > lane->peak_live_bytes))
        lane_raise_peak(lane);
    lane_charge_label(lane, label, live_bytes);
}

ALWAYS_INLINE uint64_t lane_take_from_heap(struct lane *lane, struct request request)
{
    uint64_t live_bytes = round_up(request.requested_bytes, QUANTUM_BYTES);
    uint64_t address =
        heap_take(&lane->heap, request.bytes, request.requested_bytes, request.alignment, request.tag);
    if (likely(address)) {
        lane_count_alloc(lane, live_bytes, request.tag.label);
        lane->credit_bytes += (int64_t)live_bytes;
    }
    return address;
}

uint64_t lane_refill(struct lane *lane, struct request request);

/* As lane_alloc. */
ALWAYS_INLINE uint64_t lane_take(struct lane *lane, struct request request)
{
    uint64_t address = likely(request.bytes < LARGE_BYTES) ? lane_take_from_heap(lane, request) : 0;
    return likely(address) ? address : lane_refill(lane, request);
}

/* The heap's flags on a live block. */
enum {
    BLOCK_HAS_USES = ENTRY_USER_FLAG,
    BLOCK_OWNER_USES = ENTRY_USER_FLAG << 1, /* forebay_use named the lane that allocated */
    BLOCK_GUARDED = ENTRY_USER_FLAG << 2
};

uint64_t lane_free_unlisted(struct lane *lane, uint64_t address, bool large_too);

/* Frees a block on the lane's stream, if that is one of the usual cases: it is the lane's own or a small one,
 * and no other stream uses it. Returns its requested size; or 0, having changed nothing. Nobody can be given
 * a small block before the lock is let go, so a caller that needs that passes false for large_too. */
ALWAYS_INLINE uint64_t lane_free(struct lane *lane, uint64_t address, bool large_too)
{
    assert_holds(RANK_LANE);
    struct entry *entry = table_find(&lane->heap.table, address);
    if (unlikely(!entry))
        return lane_free_unlisted(lane, address, large_too);
    if (unlikely(lane->is_shared ? !entry_claim(entry, BLOCK_HAS_USES)
                                 : !entry_claim_alone(entry, BLOCK_HAS_USES)))
        return 0;
    uint64_t requested_bytes = entry->extra;
    uint64_t live_bytes = round_up(requested_bytes, QUANTUM_BYTES);
    lane->own_frees++;
    lane->live_bytes -= live_bytes;
    lane->credit_bytes -= (int64_t)live_bytes;
    lane_refund_label(lane, heap_tag(&lane->heap, entry).label, live_bytes);
    heap_put(&lane->heap, entry, clock_stamp(&lane->clock));
    return requested_bytes;
}

/* An alloc need only answer other lanes; a free may also have passed the budget. */
ALWAYS_INLINE bool lane_is_asked(const struct lane *lane)
{
    return clock_is_asked(&lane->clock);
}

ALWAYS_INLINE bool lane_is_due_locked(const struct lane *lane)
{
    assert_holds(RANK_LANE);
    return (lane->credit_bytes | lane->batch_bytes) < 0 || lane_is_asked(lane);
}

/* For table_prefetch. */
ALWAYS_INLINE uintptr_t lane_table_hint(const struct lane *lane)
{
    return table_hint(&lane->heap.table);
}

#endif
