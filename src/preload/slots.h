/* The list behind pools.h: a slot holds one pool, and says what it stands in for. */
#ifndef FOREBAY_PRELOAD_SLOTS_H
#define FOREBAY_PRELOAD_SLOTS_H

#include "preload/pools.h"
#include "preload/readers.h"

enum slot_state {
    SLOT_EMPTY,
    SLOT_OPEN,
    SLOT_CLOSED, /* until its last block is freed */
    SLOT_DYING   /* hidden from readers */
};

/* Slots are reused and never freed. The plain fields are written while a slot is empty, so a reader who has
 * seen it open or closed may use them until reader_leave. */
struct slot {
    struct slot *next;
    atomic_int state;
    struct site *site;
    CUmemoryPool handle;
    forebay_pool *pool; /* NULL if it could not be made */
    _Atomic uint64_t threshold_bytes;
};

extern _Atomic(struct slot *) slots;

static inline struct slot *slots_first(void)
{
    return atomic_load(&slots);
}

static inline bool slot_has_pool(const struct slot *slot)
{
    int state = atomic_load(&slot->state);
    return (state == SLOT_OPEN || state == SLOT_CLOSED) && slot->pool;
}

static inline bool slot_is_open_for(const struct slot *slot, CUmemoryPool handle)
{
    return atomic_load(&slot->state) == SLOT_OPEN && slot->handle == handle;
}

static inline struct slot *slots_find_open(const struct site *site, CUmemoryPool handle)
{
    struct slot *slot = slots_first();
    while (slot && (!slot_is_open_for(slot, handle) || slot->site != site))
        slot = slot->next;
    return slot;
}

static inline enum call_kind slot_kind(const struct slot *slot)
{
    return slot->handle == FAST_POOL ? CALL_DEVICE : CALL_ORDERED;
}

static inline forebay_stats slot_stats(const struct slot *slot)
{
    forebay_stats stats = {.size = sizeof stats};
    if (slot_has_pool(slot))
        forebay_pool_stats(slot->pool, &stats);
    return stats;
}

/* ---- peer_frees.c, for a reader of a FAST_POOL ---- */

/* Waits for the peers, and frees the blocks held for them. Returns false while a capture forbids that. */
bool peer_frees_wait(const struct slot *slot, CUresult *result);
/* After such a false: holds the block, in place of its free. */
CUresult peer_frees_hold(const struct slot *slot, void *block);
/* Once the context has ended. */
void peer_frees_forget(const struct slot *slot);

/* ---- thresholds.c ---- */

void slot_set_threshold(struct slot *slot, uint64_t threshold_bytes);

/* ---- pools.c ---- */

/* Destroys each closed pool that has no live block. Not for a reader. */
void slots_destroy_finished(void);

#endif
