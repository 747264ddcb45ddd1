/* A lock for a few dozen instructions: one atomic exchange to take and one store to release.
 * Never hold it across a driver call. */
#ifndef FOREBAY_BASE_LOCK_H
#define FOREBAY_BASE_LOCK_H

#include "base/base.h"

struct lock {
    atomic_bool held;
    atomic_bool wanted; /* another thread is waiting. Only a hint, so always relaxed */
};

void lock_wait(struct lock *lock);

/* Acquire and release: the lock orders what it guards and nothing else. */
ALWAYS_INLINE void lock_take(struct lock *lock)
{
    if (unlikely(atomic_exchange_explicit(&lock->held, true, memory_order_acquire)))
        lock_wait(lock);
}

ALWAYS_INLINE void lock_release(struct lock *lock)
{
    atomic_store_explicit(&lock->held, false, memory_order_release);
}

/* For a holder with much to do: lets go of the lock for a moment if another thread is waiting for it. */
void lock_give_way(struct lock *lock);

/* Idles the core for that many pauses, of some tens of nanoseconds each. */
void spin(unsigned pauses);

/* One step of a wait for another thread: spins at first, then yields, then sleeps. */
void back_off(unsigned step);

#endif
