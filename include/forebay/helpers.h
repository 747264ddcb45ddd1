/* General CUDA helpers that need no pool: fences, cached streams and events, and copies. forebay.h includes
 * this header, and its rules for threads, failures and stream 0 hold here too. */
#ifndef FOREBAY_HELPERS_H
#define FOREBAY_HELPERS_H

#include "forebay.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Fences ---- */

typedef struct forebay_fence forebay_fence;

/* Marks the work queued on stream so far. The fence may be handed to any thread, and outlives the stream. */
FOREBAY_API forebay_status forebay_fence_record(forebay_stream stream, forebay_fence **fence);
/* Makes later work on stream wait, on the GPU, for the fence. */
FOREBAY_API forebay_status forebay_fence_wait(forebay_fence *fence, forebay_stream stream);
FOREBAY_API forebay_status forebay_fence_query(forebay_fence *fence, int *done);
/* Waits on the host for the fence. */
FOREBAY_API forebay_status forebay_fence_synchronize(forebay_fence *fence);
/* The fence's event, which stays the fence's own. */
FOREBAY_API forebay_event forebay_fence_event(const forebay_fence *fence);
/* After every other call on the fence has returned. Waits that were queued still hold. NULL is a no-op. */
FOREBAY_API forebay_status forebay_fence_destroy(forebay_fence *fence);

/* ---- Cached streams and events ---- */

/* A non-blocking stream, or an event without timing, from the device's cache. Release may come from any
 * thread with any device current. A released stream's work runs on. */
FOREBAY_API forebay_status forebay_stream_acquire(int device, forebay_stream *stream);
FOREBAY_API forebay_status forebay_stream_release(forebay_stream stream);
FOREBAY_API forebay_status forebay_event_acquire(int device, forebay_event *event);
FOREBAY_API forebay_status forebay_event_release(forebay_event event);

/* ---- Copies and fills ---- */

/* Queue on stream, between any kinds of memory. As in CUDA, a copy to or from pageable host memory may
 * wait for the stream. */
FOREBAY_API forebay_status forebay_copy(void *to, const void *from, size_t bytes, forebay_stream stream);
FOREBAY_API forebay_status forebay_fill(void *to, int byte, size_t bytes, forebay_stream stream);
/* The same, then wait on the host for that work, and not for what other threads queue later. */
FOREBAY_API forebay_status forebay_copy_sync(void *to, const void *from, size_t bytes, forebay_stream stream);
FOREBAY_API forebay_status forebay_fill_sync(void *to, int byte, size_t bytes, forebay_stream stream);

#ifdef __cplusplus
}
#endif

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define forebay_fence_record(stream, fence) forebay_fence_record(forebay_resolve_(stream), fence)
#define forebay_fence_wait(fence, stream) forebay_fence_wait(fence, forebay_resolve_(stream))
#define forebay_copy(to, from, bytes, stream) forebay_copy(to, from, bytes, forebay_resolve_(stream))
#define forebay_fill(to, byte, bytes, stream) forebay_fill(to, byte, bytes, forebay_resolve_(stream))
#define forebay_copy_sync(to, from, bytes, stream) \
    forebay_copy_sync(to, from, bytes, forebay_resolve_(stream))
#define forebay_fill_sync(to, byte, bytes, stream) \
    forebay_fill_sync(to, byte, bytes, forebay_resolve_(stream))
#endif

#endif
