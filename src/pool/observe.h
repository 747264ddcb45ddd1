/* What watches a pool's calls: the trace, debug guards and poison, and NVTX annotations.
 * A pool with an observer leaves the fast path, and every call below is made with no lock held. */
#ifndef FOREBAY_POOL_OBSERVE_H
#define FOREBAY_POOL_OBSERVE_H

#include "base/options.h"
#include "driver/context.h"

struct observer;

/* One alloc or free. */
struct observed {
    uint64_t address;
    uint64_t bytes;        /* as requested */
    forebay_stream stream; /* as named, never 0; FOREBAY_STREAM_ALL for a ready-now allocation */
    bool capturing;        /* the stream is capturing */
    bool guarded;          /* free: what observe_alloc answered for this block */
};

/* Gives NULL, with success, when nothing watches. */
forebay_status observer_create(const struct options *options, const struct context *context,
                               struct observer **observer);
void observer_destroy(struct observer *observer);

/* Bytes that each block needs after its requested size: 0, or a multiple of 256. */
uint64_t observer_guard_bytes(const struct observer *observer);

/* After the block is taken and before the caller has it. Returns whether it wrote the guard. */
bool observe_alloc(struct observer *observer, const struct observed *call);
void observe_refusal(struct observer *observer, const struct observed *call);
/* After the free is sure to succeed and before anyone can be given the block. FOREBAY_E_CORRUPTED, with
 * its message, goes to the caller, and the block is freed all the same. */
forebay_status observe_free(struct observer *observer, const struct observed *call);

/* Addresses that the pool takes from the driver (a chunk, or a reservation of pages), and gives back.
 * These two may be called under the pool's lock. */
void observe_region_added(struct observer *observer, uint64_t address, uint64_t bytes);
void observe_region_removed(struct observer *observer, uint64_t address, uint64_t bytes);

/* A named NVTX range around a slow path. Needs no observer. */
void observe_range_push(const char *name);
void observe_range_pop(void);

#endif
