/* What a workload is, and what it runs on. A worker has one entrant and one open row, so both are global. */
#ifndef FOREBAY_BENCHMARKS_WORKLOAD_H
#define FOREBAY_BENCHMARKS_WORKLOAD_H

#include "driver/context.h"
#include "driver/kernels.h"
#include "harness/bench.h"
#include "peers/peer.h"

#include <pthread.h>

/* open and close are NULL where each repeat makes and ends all that it needs. */
struct workload {
    void (*open)(void); /* makes the pool and warms it up */
    void (*measure)(unsigned repeat, struct result *result);
    void (*close)(void);
};

/* Each thread replaces a random one of its live blocks. The second also times every call. */
extern const struct workload churn, churn_latency;
/* The row's script: pass after pass against the clock, one pass, and the tests of how tightly it fits. */
extern const struct workload script_repeated, script_once, script_fit;
extern const struct workload fill, overlap, whole_job, stall, scaling, polled_churn;

uint64_t churn_mean_live_bytes(const struct row *row);

enum { OVERLAP_STREAMS = 4 };

struct stage {
    struct peer peer;
    struct peer_extras extras;
    const struct entrant *entrant;
    const struct row *row;
    struct context context;
    struct kernels kernels;
};

extern struct stage stage;

void stage_open_pool(uint64_t room_bytes, uint64_t limit_bytes);
void stage_close_pool(void);
/* Makes, uses and closes a small pool, so that no timed one pays for starting the entrant's library. */
void stage_start_library(void);
pthread_t stage_start_thread(void *(*run)(void *argument), void *argument);
uint64_t stage_free_bytes(void);
/* Whether the device's free memory has fallen well below *least_free_bytes, which it brings up to date. */
bool stage_has_grown(uint64_t *least_free_bytes);
_Noreturn void stage_refused(uint64_t bytes);

/* Leaves stats as they are for an entrant that has none. */
static inline void stage_stats(forebay_stats *stats)
{
    if (stage.extras.stats) {
        stage.extras.stats(stats);
    }
}

/* 0 for an entrant that cannot tell. */
static inline uint64_t stage_peak_mapped_bytes(void)
{
    return stage.extras.peak_mapped_bytes ? stage.extras.peak_mapped_bytes() : 0;
}

static inline const char *stage_last_error(void)
{
    return stage.extras.last_error ? stage.extras.last_error() : "";
}

/* A refusal fails the turn. */
static inline void *stage_alloc(uint64_t bytes, CUstream stream)
{
    void *ptr = stage.peer.alloc(bytes, stream);
    if (unlikely(!ptr)) {
        stage_refused(bytes);
    }
    return ptr;
}

static inline void must(forebay_status status)
{
    if (unlikely(status != FOREBAY_OK)) {
        bench_fail("%s", forebay_last_error());
    }
}

/* SplitMix64. Every entrant starts from the same seeds. */
static inline uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

/* From 0 up to, but not including, 1. */
static inline double random_fraction(uint64_t *state)
{
    return (double)(random_next(state) >> 11) * 0x1p-53;
}

/* Maps 32 random bits onto 0 to bound - 1. */
static inline uint32_t random_below(uint32_t bits, uint32_t bound)
{
    return (uint32_t)(((uint64_t)bits * bound) >> 32);
}

#endif
