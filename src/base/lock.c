#include "base/lock.h"

#include <sched.h>
#include <time.h>

/* Each look at a lock takes its cache line from the holder, so they are a few pauses apart. Most holders are
 * back long before a sleep would end, so a waiter sleeps only after many yields. */
enum { SPIN_STEPS = 50, STEP_PAUSES = 8, YIELD_STEPS = 500, SLEEP_NS = 50000 };

/* A write takes the line altogether, so a waiter asks for the lock only once the hold has proved long. */
enum { PATIENT_STEPS = 2 };

void spin(unsigned pauses)
{
    while (pauses--) {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#endif
    }
}

void back_off(unsigned step)
{
    if (step < SPIN_STEPS)
        spin(STEP_PAUSES);
    else if (step < SPIN_STEPS + YIELD_STEPS)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = SLEEP_NS}, NULL);
}

void lock_wait(struct lock *lock)
{
    /* The relaxed look keeps the cache line shared until an exchange may succeed. */
    for (unsigned step = 0; atomic_load_explicit(&lock->held, memory_order_relaxed) ||
                            atomic_exchange_explicit(&lock->held, true, memory_order_acquire);
         step++) {
        if (step >= PATIENT_STEPS && !atomic_load_explicit(&lock->wanted, memory_order_relaxed))
            atomic_store_explicit(&lock->wanted, true, memory_order_relaxed);
        back_off(step);
    }
    atomic_store_explicit(&lock->wanted, false, memory_order_relaxed); /* other waiters raise it again */
}

void lock_give_way(struct lock *lock)
{
    if (!atomic_load_explicit(&lock->wanted, memory_order_relaxed))
        return;
    atomic_store_explicit(&lock->wanted, false, memory_order_relaxed);
    lock_release(lock);
    spin(2 * STEP_PAUSES); /* time for a waiter's next look */
    lock_take(lock);
}
