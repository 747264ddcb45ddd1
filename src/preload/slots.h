/* The list behind pools.h: a slot holds one pool, and says what it stands in for. */
#ifndef FOREBAY_PRELOAD_SLOTS_H
#define FOREBAY_PRELOAD_SLOTS_H

#include "preload/pools.h"
#include "preload/readers.h"

enum slot_state {
    SLOT_OPEN,
    SLOT_CLOSED, /* It serves no allocs, and stays until its last block is freed. */
    SLOT_DYING   /* It is about to be unlinked, and readers skip it. */
};

/* Only a reader (see readers.h) may walk the list, and it may use a slot until reader_leave. The fields that
 * are not atomic are written before the slot is added, except next_dying. */
struct slot {
    _Atomic(struct slot *) next;
    struct slot *next_dying; /* used only by the thread that will destroy it */
    atomic_int state;
    atomic_uint waiting_calls; /* allocs that may sleep, and so use the slot without being readers */
    struct context_record *record;
    CUmemoryPool handle;
    bool decompress;    /* The pool was opened for the hardware decompressor. */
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

static inline struct slot *slots_find_open(const struct context_record *record, CUmemoryPool handle)
{
    struct slot *slot = slots_first();
    while (slot && (!slot_is_open_for(slot, handle) || slot->record != record))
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

/* A zeroed slot that is not on the list yet, or NULL when host memory is out. */
struct slot *slot_new(void);
/* Puts a slot on the list, open. */
void slots_add(struct slot *slot);
/* Destroys each closed pool that has no live block. The caller must not be a reader. */
void slots_destroy_finished(void);

/* ---- peer_frees.c. The slot is a FAST_POOL's, and the caller is a reader. ---- */

/* Waits for the peers, and frees the blocks held for them. Returns false while a capture forbids that. */
bool peer_frees_wait(const struct slot *slot, CUresult *result);
/* For when peer_frees_wait has returned false: keeps the block live until a later wait can free it. */
CUresult peer_frees_hold(const struct slot *slot, void *block);
/* Drops the list of held blocks, after the context has ended. */
void peer_frees_forget(const struct slot *slot);

/* ---- thresholds.c ---- */

void slot_set_threshold(struct slot *slot, uint64_t threshold_bytes);

#endif
