/* Queued work and its order.
 *
 * A timeline is one stream's queue. Each piece of work gets a tick from a counter that all timelines share,
 * and a clock (a vector clock) holds, for some timelines, the last tick that comes before a point. Work that
 * the host has seen end comes before everything queued later, so clocks leave it out and stay small. */
#ifndef FOREBAY_SIM_WORK_H
#define FOREBAY_SIM_WORK_H

#include "sim/core.h"

struct moment {
    struct timeline *timeline;
    uint64_t tick;
};

/* Never changed once made. NULL is the empty clock. Functions that return one give a reference. */
struct clock {
    size_t references, count;
    struct moment moments[]; /* by timeline's address */
};

enum work_kind { WORK_NOTHING, WORK_FILL, WORK_CHECK, WORK_COPY, WORK_GATE, WORK_HOST_FUNCTION };

/* The 32-bit word at address a is first + step * (a / 4). */
struct pattern {
    uint32_t first, step;
};

struct gate_flag {
    _Atomic uint32_t open, timed_out;
};

struct work {
    enum work_kind kind;
    bool is_kernel;           /* unlike a copy, it reaches only what its context has access to */
    uint64_t to, from, bytes; /* what it writes and what it reads; 0 for neither */
    bool to_pageable, from_pageable;
    struct pattern pattern;
    uint64_t counter;       /* of a check */
    struct gate_flag *flag; /* of a gate, with */
    uint64_t limit_ns;      /* a span until it is queued, and from then on a deadline */
    CUhostFn function;      /* the caller's for a host function; else ours, to run at its end */
    void *argument;
    bool tells_host; /* the host learns of its end with no query, through a callback */

    struct clock *told; /* these three are set when it is queued */
    uint64_t tick;
    struct work *next;
};

/* Ticks only grow, so a timeline whose work has all been seen is reused, and old moments of it stay seen. */
struct timeline {
    struct context *context;
    uint64_t stream_id;
    bool blocking, retired;
    uint64_t last;                       /* its newest tick */
    uint64_t seen;                       /* the host has seen everything up to here end */
    struct clock *before;                /* what its next work follows, its own work aside */
    struct work *first_work, *last_work; /* not run yet */
    size_t work_count, gate_count;
    struct timeline *newer, *older; /* in its context's list, while last > seen */
};

/* ---- clock.c ---- */

struct clock *clock_retain(struct clock *clock);
void clock_release(struct clock *clock);
/* Releases *holder and moves clock's reference there. */
void clock_set(struct clock **holder, struct clock *clock);
struct clock *clock_of(struct moment moment);
struct clock *clock_join(struct clock *left, struct clock *right);
uint64_t clock_tick(const struct clock *clock, const struct timeline *timeline);

static inline bool moment_is_seen(struct moment moment)
{
    return !moment.timeline || moment.tick <= moment.timeline->seen;
}

static inline bool moment_has_run(struct moment moment)
{
    const struct work *first = moment.timeline->first_work;
    return !first || first->tick > moment.tick;
}

/* Whether moment comes before what is queued on timeline next. NULL stands for the host. */
bool moment_precedes(struct moment moment, const struct timeline *timeline);

/* ---- timeline.c ---- */

struct timeline *timeline_new(struct context *context, uint64_t stream_id, bool blocking);
/* It takes no more work. What it has runs on. */
void timeline_retire(struct timeline *timeline);
/* Everything queued on it so far. */
struct clock *timeline_now(struct timeline *timeline);
/* Makes later work wait for clock. Returns whether that adds work that has not run. */
bool timeline_wait(struct timeline *timeline, struct clock *clock);
/* Checks the work's accesses and queues a copy of it. */
void timeline_queue(struct timeline *timeline, const struct work *work);

/* Whether a timeline of the first stream waits for work of the second that has not run. */
bool timelines_are_tied(uint64_t waiter_id, uint64_t other_id);

/* All work of the context, or of its blocking streams, that is newer than a tick. */
struct clock *work_since(const struct context *context, uint64_t since, bool blocking_only);

/* Both run the work, and note that the host has seen it end. A query first uses up the lag, counting in
 * *refusals. A wait may release the lock. */
CUresult work_query(struct clock *clock, uint64_t *refusals);
void work_wait(struct clock *clock);

#endif
