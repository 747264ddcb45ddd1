/* The soak: threads that come and go pass blocks through one table, in a pool that is often full. */
#ifndef FOREBAY_TESTS_SOAK_H
#define FOREBAY_TESTS_SOAK_H

#include "rig.h"

#include <pthread.h>

enum { SOAK_SLOTS = 1024, MOST_BLOCK_BYTES = 16 << 20 };

struct soak {
    forebay_pool *pool;
    forebay_pool *scratch;  /* has no limit, so its footprint shows what is stranded */
    pthread_rwlock_t world; /* each step reads it, and an audit stops them all */
    atomic_bool flood;      /* blocks are large now, and overflow the limit */
    bool overflows;         /* options overflow and wait are on, and the handler often declines */
    atomic_bool over;
    _Atomic(struct parcel *) slots[SOAK_SLOTS];
    _Atomic uint64_t threads, streams, graphs, spills, forbidden;
};

/* One thread's life: some hundreds of steps. The argument, here and below, is the soak. */
void soak_live(void *argument);
forebay_oom_answer soak_spill(forebay_pool *pool, size_t bytes, unsigned attempt, void *argument);
void soak_empty_table(struct soak *soak);

#endif
