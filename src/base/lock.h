/* The library's locks, and the order in which they are taken. */
#ifndef FOREBAY_BASE_LOCK_H
#define FOREBAY_BASE_LOCK_H

#include "base/base.h"

#include <pthread.h>

/* A thread takes a lock only if its rank is higher than that of every lock that the thread holds. Debug
 * builds assert it. */
enum lock_rank {
    RANK_REGISTRY,      /* the list of pools */
    RANK_STREAM_SETS,   /* the pools that a thread's exit visits */
    RANK_GRAPH_OPENING, /* from making a graph's lane until it is tied to the graph */
    RANK_DUMP,          /* while a pool's first refusal is written down */
    RANK_SETTINGS,      /* a pool's changeable options, and its waiters */
    RANK_LANE_WALK,     /* a visit to many lanes; no lane is retired meanwhile */
    RANK_LANE_TABLE,    /* from a stream's name to its lane */
    RANK_STREAM_CACHE,  /* the streams and events that the library lends out */
    RANK_CAPTURES,      /* the open captures, and the holds on the wide fences */
    RANK_RECORDING,     /* one clock's record */
    /* The rest are spin locks, which are never held across a driver call. */
    RANK_LANE,    /* one lane */
    RANK_CLAIMS,  /* foreign frees of one lane's blocks */
    RANK_INBOX,   /* those that have come home */
    RANK_COMMONS, /* the shared ranges */
    RANK_LEAF,    /* no ranked lock is taken under it */
    RANK_NONE     /* outside the order: a trace's buffers, which its writer locks all at once */
};

#ifdef NDEBUG
#define rank_acquire(rank) ((void)(rank))
#define rank_release(rank) ((void)(rank))
#define assert_holds(rank) ((void)0)
#else
extern _Thread_local unsigned held_ranks; /* a bit for each */
void rank_acquire(enum lock_rank rank);
void rank_release(enum lock_rank rank);
#define assert_holds(rank) assert(held_ranks >> (rank)&1)
/* Whether the calling thread holds no lock of this rank or a higher one. For assertions. */
bool holds_no_lock_from(enum lock_rank rank);
#endif

/* ---- A spin lock, for short holds: one atomic exchange to take and one store to release ---- */

struct lock {
    atomic_bool held;
};

void lock_wait(struct lock *lock);

/* Acquire and release: the lock orders what it guards and nothing else. */
ALWAYS_INLINE void lock_take(struct lock *lock, enum lock_rank rank)
{
    rank_acquire(rank);
    if (unlikely(atomic_exchange_explicit(&lock->held, true, memory_order_acquire)))
        lock_wait(lock);
}

ALWAYS_INLINE void lock_release(struct lock *lock, enum lock_rank rank)
{
    atomic_store_explicit(&lock->held, false, memory_order_release);
    rank_release(rank);
}

/* ---- A mutex, for holds that may be long ---- */

struct mutex {
    pthread_mutex_t mutex;
    enum lock_rank rank;
};

#define MUTEX_OF_RANK(rank)                         \
    {                                               \
        PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, rank \
    }

static inline void mutex_lock(struct mutex *mutex)
{
    rank_acquire(mutex->rank);
    pthread_mutex_lock(&mutex->mutex);
}

static inline bool mutex_try_lock(struct mutex *mutex)
{
    if (pthread_mutex_trylock(&mutex->mutex) != 0)
        return false;
    rank_acquire(mutex->rank);
    return true;
}

static inline void mutex_unlock(struct mutex *mutex)
{
    rank_release(mutex->rank);
    pthread_mutex_unlock(&mutex->mutex);
}

/* One step of a wait for another thread: spins at first, then yields, then sleeps. */
void back_off(unsigned step);
/* The same for a thread whose late waking would hold up others: it never sleeps. */
void back_off_awake(unsigned step);

#endif
