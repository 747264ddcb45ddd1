/* What watches a pool's calls: the trace, debug guards and poison, and NVTX annotations.
 * A pool whose observer only traces stays on the fast path, and may hold a lane's lock in observe_free.
 * Any other leaves it, and makes every call below with no lock held. */
#ifndef FOREBAY_OBSERVE_OBSERVE_H
#define FOREBAY_OBSERVE_OBSERVE_H

#include "base/options.h"
#include "driver/context.h"
#include "tags/tag.h"

struct observer;

/* One alloc or free. */
struct observed {
    uint64_t address;
    uint64_t bytes;        /* as requested */
    forebay_stream stream; /* as named, never 0; FOREBAY_STREAM_ALL for a ready-now allocation */
    struct tag tag;        /* zeros on a free */
    bool capturing;        /* the stream is capturing */
    bool overflowed;       /* the block lies in host memory, under option overflow */
    bool guarded;          /* free: what observe_alloc answered for this block */
    bool shared;           /* free: forebay_use has named the block, or a graph holds it */
};

/* Before the backing is chosen. compute-sanitizer follows blocks only inside cuMemAlloc chunks, so under
 * it the virtual backing becomes the plain one, unless an option needs mapped pages. */
void observer_adapt_options(struct options *options);

/* Gives NULL, with success, when nothing watches. */
forebay_status observer_create(const struct options *options, const struct context *context,
                               struct observer **observer);
void observer_destroy(struct observer *observer);

/* Before the first call, and whenever the options change: says what the trace is to record of them. */
void observe_options(struct observer *observer, const struct options *options, int device,
                     uint64_t device_bytes);

bool observer_only_traces(const struct observer *observer);

/* Bytes that each block needs after its requested size: 0, or a multiple of 256. */
uint64_t observer_guard_bytes(const struct observer *observer);

/* After the block is taken and before the caller has it. Returns whether it wrote the guard. */
bool observe_alloc(struct observer *observer, const struct observed *call);
void observe_refusal(struct observer *observer, const struct observed *call);
/* After the free is sure to succeed and before anyone can be given the block. FOREBAY_E_CORRUPTED, with
 * its message, goes to the caller, and the block is freed all the same. */
forebay_status observe_free(struct observer *observer, const struct observed *call);

/* Puts the trace so far in its file: for forebay_pool_destroy, when live blocks keep the observer. */
void observe_flush(struct observer *observer);

/* Addresses that the pool takes from the driver (a chunk, or a reservation of pages), and gives back. */
void observe_region_added(struct observer *observer, uint64_t address, uint64_t bytes);
void observe_region_removed(struct observer *observer, uint64_t address, uint64_t bytes);

/* A named NVTX range around a slow path. Needs no observer. */
void observe_range_push(const char *name);
void observe_range_pop(void);

#endif
