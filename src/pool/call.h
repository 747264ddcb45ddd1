/* From the stream that a call names to its lane: the quick way, and the full one. */
#ifndef FOREBAY_POOL_CALL_H
#define FOREBAY_POOL_CALL_H

#include "base/process.h"
#include "order/capture.h"
#include "pool/thread.h"

/* Whether the legacy stream and the PTDS are the pool's context's, and not capturing. These two driver calls
 * scale with threads, which the obvious ones, on the PTDS itself, do not. */
ALWAYS_INLINE bool default_streams_are_plain(const forebay_pool *pool)
{
    unsigned long long id;
    return likely(driver.cuCtxGetId(NULL, &id) == CUDA_SUCCESS) && likely(id == pool->context.id) &&
           likely(no_blocking_stream_captures());
}

/* Whether an explicit stream is not capturing. Only then is it asked for its id, which breaks a capture. */
ALWAYS_INLINE bool explicit_stream_is_plain(forebay_stream stream, unsigned long long *id)
{
    CUstreamCaptureStatus status;
    return likely(driver.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS) &&
           likely(status == CU_STREAM_CAPTURE_STATUS_NONE) &&
           likely(driver.cuStreamGetId(stream, id) == CUDA_SUCCESS);
}

/* Locks and returns the lane of a stream that this thread has used before and that is not capturing.
 * NULL for anything else. */
ALWAYS_INLINE struct lane *lock_usual_lane(struct thread *self, forebay_pool *pool, forebay_stream stream)
{
    if (unlikely(pool_care(pool) | self->careful | process_is_over()))
        return NULL;
    if (likely((uintptr_t)stream <= (uintptr_t)FOREBAY_STREAM_PER_THREAD)) {
        if (likely(pool->checks) && unlikely(!default_streams_are_plain(pool)))
            return NULL;
        return likely(stream == FOREBAY_STREAM_PER_THREAD)
                   ? thread_lock_lane(self, pool, FOREBAY_LANE_PER_THREAD, self->serial)
                   : thread_lock_lane(self, pool, FOREBAY_LANE_LEGACY, 0);
    }
    unsigned long long id = (uintptr_t)stream;
    if (unlikely((uintptr_t)stream <= (uintptr_t)FOREBAY_STREAM_ALL) ||
        (likely(pool->checks) && unlikely(!explicit_stream_is_plain(stream, &id))))
        return NULL;
    return thread_lock_lane(self, pool, FOREBAY_LANE_EXPLICIT, id);
}

static inline CUstream driver_stream(forebay_stream stream)
{
    return stream ? stream : CU_STREAM_LEGACY;
}

/* A call off the fast path. */
struct call {
    forebay_pool *pool;
    struct lane *lane; /* pinned */
    CUstream stream;   /* as the driver names it; FOREBAY_STREAM_ALL for the ready lane */
    bool can_queue;    /* a record or a wait on stream breaks no capture */
    bool capturing;
    bool guest;   /* the legacy stream or PTDS, with another context current */
    bool late;    /* the PTDS of a thread whose exit hook has run */
    bool calm;    /* lane_is_calm, when the call began */
    bool entered; /* see call_enter */
    struct visit visit;
};

/* stream may be FOREBAY_STREAM_ALL. End only a call that has begun. */
forebay_status call_begin(struct call *call, forebay_pool *pool, forebay_stream stream);
/* Begins with what lock_usual_lane gave, and unlocks it. */
void call_resume(struct call *call, forebay_pool *pool, struct lane *lane, forebay_stream stream);
void call_end(struct call *call);

/* Enters the pool's context until call_leave or the end. Needed before any other driver call. */
forebay_status call_enter(struct call *call);
void call_leave(struct call *call);

/* Records on the call's stream, if it can and a stamp is waiting for that. A failure costs only memory:
 * the stamps stay unrecorded, and the lane tries again at its next call. */
void call_record(struct call *call);

/* Of a guest's free: orders the pool's stream after the current context's of the same name. */
forebay_status call_follow_guest(struct call *call);

/* After an alloc or free that found the lane asked, or below its low water: records, and gives up
 * surplus, as needed. In tend.c. */
void lane_tend(struct call *call);

#endif
