/* From the stream that a call names to its lane: the quick way, and the full one. */
#ifndef FOREBAY_POOL_CALL_H
#define FOREBAY_POOL_CALL_H

#include "base/process.h"
#include "order/capture.h"
#include "pool/thread.h"

/* Locks and returns the lane of a plain, known stream that is not capturing. NULL for anything else.
 * Its two driver calls scale with threads, which the obvious ones, on the PTDS itself, do not. */
ALWAYS_INLINE struct lane *lock_usual_lane(struct thread *self, forebay_pool *pool, forebay_stream stream)
{
    unsigned long long id = (uintptr_t)stream;
    uint64_t key;
    if (unlikely(pool_care(pool) | self->careful | process_is_over()))
        return NULL;
    if ((uintptr_t)stream <= (uintptr_t)FOREBAY_STREAM_PER_THREAD) {
        if (pool->checks && unlikely(driver.cuCtxGetId(NULL, &id) != CUDA_SUCCESS || id != pool->context.id ||
                                     !no_blocking_stream_captures()))
            return NULL;
        key = stream == FOREBAY_STREAM_PER_THREAD ? lane_key(FOREBAY_LANE_PER_THREAD, self->serial)
                                                  : lane_key(FOREBAY_LANE_LEGACY, 0);
    } else {
        /* In this order: asking a capturing stream for its id breaks the capture. */
        CUstreamCaptureStatus status;
        if (unlikely((uintptr_t)stream <= (uintptr_t)FOREBAY_STREAM_ALL) ||
            (pool->checks && unlikely(driver.cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
                                      status != CU_STREAM_CAPTURE_STATUS_NONE ||
                                      driver.cuStreamGetId(stream, &id) != CUDA_SUCCESS)))
            return NULL;
        key = lane_key(FOREBAY_LANE_EXPLICIT, id);
    }
    return thread_lock_lane(self, pool, key);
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
    bool guest; /* the legacy stream or PTDS, with another context current */
    bool late;  /* the PTDS of a thread whose exit hook has run */
    bool calm;  /* lane_is_calm, when the call began */
    bool entered;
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
