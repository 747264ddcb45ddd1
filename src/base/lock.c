#include "base/lock.h"

#include <sched.h>
#include <time.h>

/* Each look at a lock takes its cache line from the holder, so the pauses between looks double. Most holders
 * are back long before a sleep would end, so a waiter sleeps only after many yields. */
enum { SPIN_STEPS = 16, MOST_PAUSES = 64, YIELD_STEPS = 500, SLEEP_NS = 50000 };

static void spin(uint64_t pauses)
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
        spin(min_u64((uint64_t)1 << step, MOST_PAUSES));
    else if (step < SPIN_STEPS + YIELD_STEPS)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = SLEEP_NS}, NULL);
}

void back_off_awake(unsigned step)
{
    back_off(step < SPIN_STEPS ? step : SPIN_STEPS);
}

void lock_wait(struct lock *lock)
{
    unsigned step = 0;
    /* The relaxed look keeps the cache line shared until an exchange may succeed. */
    do {
        back_off(step++);
    } while (atomic_load_explicit(&lock->held, memory_order_relaxed) ||
             atomic_exchange_explicit(&lock->held, true, memory_order_acquire));
}

#ifndef NDEBUG
_Thread_local unsigned held_ranks;

bool holds_no_lock_from(enum lock_rank rank)
{
    return held_ranks >> rank == 0;
}

void rank_acquire(enum lock_rank rank)
{
    assert(holds_no_lock_from(rank));
    held_ranks |= (unsigned)(rank != RANK_NONE) << rank;
}

void rank_release(enum lock_rank rank)
{
    assert(rank == RANK_NONE || held_ranks >> rank & 1);
    held_ranks &= ~(1U << rank);
}
#endif
