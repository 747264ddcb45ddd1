/* The threads of a row. They live as long as it is open, as a thread pool's do, and run jobs together. */
#ifndef FOREBAY_BENCHMARKS_TEAM_H
#define FOREBAY_BENCHMARKS_TEAM_H

#include "workloads/workload.h"

struct member {
    unsigned index;
    CUstream stream; /* the PTDS, or its own explicit stream */
};

enum lateness { IN_TIME, TIME_IS_UP, OVERRUN };

/* A job polls this, which costs one load of a line that nobody writes until the time is up. */
extern struct team_timer {
    _Alignas(CACHE_LINE_BYTES) _Atomic int lateness;
} team_timer;

static inline enum lateness team_lateness(void)
{
    /* Relaxed: it only ends a loop, and orders nothing. */
    return atomic_load_explicit(&team_timer.lateness, memory_order_relaxed);
}

void team_start(unsigned count);
void team_stop(void);

/* Runs job on every thread, and gives the seconds from the first start to the last end. The time is up after
 * box_seconds and overrun after three times that; never, for 0. The device is idle on return. */
double team_run(void (*job)(const struct member *self), double box_seconds);

#endif
