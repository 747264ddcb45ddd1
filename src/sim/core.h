/* What every part of the simulated driver shares: one lock, the calling thread, settings and reports.
 * Unless a comment says otherwise, the lock guards all data and callers hold it. */
#ifndef FOREBAY_SIM_CORE_H
#define FOREBAY_SIM_CORE_H

#include "base/base.h"
#include "base/monotonic.h"
#include "sim/calls.h"

#include <forebay/sim.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEVICES = 8, MOST_STACKED_CONTEXTS = 64, MOST_CONTEXTS_A_THREAD = 32 };
enum { ADDRESS_SPACE_MIB = 63 << 20 };

struct thread {
    uint64_t id;      /* from 1, given at its first call */
    const char *call; /* the one that it is in */
    bool zero_is_per_thread;
    bool in_callback;
    bool gave_callback; /* in this call, for call_after_unlock to run later on any thread */
    unsigned lock_depth;
    CUstreamCaptureMode capture_mode;
    unsigned context_depth;
    struct context *contexts[MOST_STACKED_CONTEXTS];
    struct own_stream {
        struct context *context;
        uint64_t context_id; /* the stream is gone unless the context still has this id */
        struct stream *stream;
    } streams[MOST_CONTEXTS_A_THREAD];
};

extern _Thread_local struct thread this_thread;

/* The lock nests. Callbacks put off by call_after_unlock run when it is last released. */
void sim_lock(void);
void sim_unlock(void);
void call_after_unlock(CUhostFn function, void *argument);
void run_callback(CUhostFn function, void *argument);
/* Lets other threads in for a moment. Any handle may be dead afterwards. */
void sim_pause(void);

/* Both take no lock. admit counts the call, and gives the error that it must return in place of running. */
CUresult admit(enum call call, unsigned rules);
uint64_t setting(forebay_sim_setting which);

/* Starts watching for fork and the end of main. */
void process_start(void);
void clear_sticky_fault(void);

/* These take the lock themselves. misuse returns its first argument. */
void report_race(const char *format, ...) __attribute__((format(printf, 1, 2)));
CUresult misuse(CUresult result, const char *format, ...) __attribute__((format(printf, 2, 3)));

extern uint64_t gauges[FOREBAY_SIM_TIES + 1];

/* The simulator aborts when the host has no memory, so that no caller need check. */
__attribute__((noreturn)) void die(const char *cause);
void *must_resize(void *old, size_t bytes);
void *must_zeroed(size_t bytes);
/* For an array that only this function has sized: makes room for an element after the first count. */
void *must_fit_one_more(void *array, size_t count, size_t element_bytes);
#define NEW(type) ((type *)must_zeroed(sizeof(type)))

/* NULL for a code that the simulator does not know. */
const char *error_name(CUresult error);
const char *error_meaning(CUresult error);

/* Leaves the calling function unless the call succeeds. */
#define TRY(call)                      \
    do {                               \
        const CUresult tried = (call); \
        if (tried)                     \
            return tried;              \
    } while (0)

static inline CUresult valid(bool condition)
{
    return condition ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

#endif
