/* What the pool keeps for each thread: a way to its lanes that takes no shared lock, and its scopes. */
#ifndef FOREBAY_POOL_THREAD_H
#define FOREBAY_POOL_THREAD_H

#include "pool/pool.h"

enum { SEATS = 64, MAX_SCOPES = 32 };

struct thread {
    uint64_t serial; /* never reused; 0 until thread_serial */
    bool careful;    /* it has exited or has a scope open, so its calls take the slow path */
    bool hooked;
    bool exited;
    bool in_handler;
    uintptr_t table_hint; /* of the lane that it last freed on */

    /* Lanes that it has used. An entry is only a guess: the lane's key decides. */
    struct seat {
        uint64_t pool_id;
        struct lane *lane;
    } seats[SEATS];
    unsigned scope_count;
    struct scope {
        uint64_t pool_id;
        int64_t live_bytes;
        int64_t peak_bytes;
    } scopes[MAX_SCOPES];
    forebay_pool *default_pool; /* the last that it asked for */
};

extern _Thread_local struct thread this_thread;

/* In a shared library each use of this_thread is a call, which the compiler would rather repeat than keep
 * the answer. The empty statement hides where the address came from. */
ALWAYS_INLINE struct thread *thread_self(void)
{
    struct thread *self = &this_thread;
    __asm__("" : "+r"(self));
    return self;
}

/* kind and value are as for lane_key. */
ALWAYS_INLINE struct seat *thread_seat(struct thread *self, const forebay_pool *pool, forebay_lane_kind kind,
                                       uint64_t value)
{
    /* A thread has one stream of each other kind. Explicit ones made one after another get seats one after
     * another, and handles are spread by their high bits. */
    uint64_t stream = kind == FOREBAY_LANE_EXPLICIT ? value + (value >> 8) + (value >> 14) : 0;
    return &self->seats[(stream + kind * 21U + pool->id * 5) % SEATS];
}

/* Locks and returns the lane of this kind and value if the thread has a seat in it. */
ALWAYS_INLINE struct lane *thread_lock_lane(struct thread *self, const forebay_pool *pool,
                                            forebay_lane_kind kind, uint64_t value)
{
    struct seat *seat = thread_seat(self, pool, kind, value);
    if (unlikely(seat->pool_id != pool->id))
        return NULL;
    struct lane *lane = seat->lane;
    lock_take(&lane->lock);
    if (likely(lane->key == lane_key(kind, value)))
        return lane;
    lock_release(&lane->lock);
    return NULL;
}

uint64_t thread_serial(void);
/* Arranges for the thread's lanes to be closed when it exits. */
void thread_hook_exit(void);
/* Records on the calling thread's PTDS if it has freed there since its last record. */
forebay_status thread_record(forebay_pool *pool);
/* Counts an alloc, or with a negative size a free, in the open scopes. */
void thread_note(const forebay_pool *pool, int64_t bytes);

#endif
