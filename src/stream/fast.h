/* The quick way from a stream to its lane, inline. It serves streams that the thread has used before. */
#ifndef FOREBAY_STREAM_FAST_H
#define FOREBAY_STREAM_FAST_H

#include "base/process.h"
#include "lane/fast.h"
#include "stream/stream.h"

/* The fields are this folder's. */
struct thread {
    uint64_t serial; /* never reused; 0 until the thread first needs a lane */
    int slow_reasons;
    bool hooked;
    bool exited;
    struct tag tag;       /* for its next block, with no stack; zeros while it has no label */
    uint32_t id;          /* Linux's id of the thread; 0 until a tag needs it */
    uintptr_t table_hint; /* of the lane that it last freed on */

    /* An entry is only a guess: the lane's key decides. */
    struct cached_lane {
        uint64_t pool_id;
        struct lane *lane;
    } cached_lanes[64];
};

extern _Thread_local struct thread this_thread;

/* In a shared library each use of this_thread is a call, which the compiler would rather repeat than keep the
 * answer. The empty statement hides where the address came from. */
ALWAYS_INLINE struct thread *thread_self(void)
{
    struct thread *self = &this_thread;
    __asm__("" : "+r"(self));
    return self;
}

/* As thread_tag with no sampling. */
ALWAYS_INLINE const struct tag *thread_plain_tag(const struct thread *self)
{
    return &self->tag;
}

/* kind and value are as in a lane's name. */
ALWAYS_INLINE struct cached_lane *thread_cached_lane(struct thread *self, const struct streams *streams,
                                                     forebay_lane_kind kind, uint64_t value)
{
    /* A thread has one stream of each other kind. Explicit ones made one after another get entries one after
     * another, and handles are spread by their high bits. */
    uint64_t stream = kind == FOREBAY_LANE_EXPLICIT ? value + (value >> 8) + (value >> 14) : 0;
    return &self->cached_lanes[(stream + kind * 21U + streams->id * 5) % COUNT_OF(self->cached_lanes)];
}

ALWAYS_INLINE struct lane *thread_lock_lane(struct thread *self, const struct streams *streams,
                                            forebay_lane_kind kind, uint64_t value)
{
    struct cached_lane *cached = thread_cached_lane(self, streams, kind, value);
    return likely(cached->pool_id == streams->id) && lane_lock_if(cached->lane, kind, value) ? cached->lane
                                                                                             : NULL;
}

/* Whether the legacy stream and the PTDS are the pool's context's, and not capturing. These two driver calls
 * scale with threads, which the obvious ones, on the PTDS itself, do not. */
ALWAYS_INLINE bool default_streams_are_plain(const struct streams *streams)
{
    unsigned long long id;
    return likely(driver.cuCtxGetId(NULL, &id) == CUDA_SUCCESS) && likely(id == streams->context.id) &&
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

/* Locks and returns the lane of a stream that this thread has used before and that is not capturing. NULL for
 * anything else. */
ALWAYS_INLINE struct lane *streams_lock_lane(struct thread *self, struct streams *streams,
                                             forebay_stream stream)
{
    if (unlikely(streams_flags(streams) | self->slow_reasons | process_is_over()))
        return NULL;
    if (likely((uintptr_t)stream <= (uintptr_t)FOREBAY_STREAM_PER_THREAD)) {
        if (likely(streams->checks) && unlikely(!default_streams_are_plain(streams)))
            return NULL;
        return likely(stream == FOREBAY_STREAM_PER_THREAD)
                   ? thread_lock_lane(self, streams, FOREBAY_LANE_PER_THREAD, self->serial)
                   : thread_lock_lane(self, streams, FOREBAY_LANE_LEGACY, 0);
    }
    unsigned long long id = (uintptr_t)stream;
    if (unlikely((uintptr_t)stream <= (uintptr_t)FOREBAY_STREAM_ALL) ||
        (likely(streams->checks) && unlikely(!explicit_stream_is_plain(stream, &id))))
        return NULL;
    return thread_lock_lane(self, streams, FOREBAY_LANE_EXPLICIT, id);
}

/* The same for a free. The block's entry is fetched while the driver answers. */
ALWAYS_INLINE struct lane *streams_lock_lane_to_free(struct streams *streams, forebay_stream stream,
                                                     uint64_t address)
{
    struct thread *self = thread_self();
    table_prefetch(self->table_hint, address);
    struct lane *lane = streams_lock_lane(self, streams, stream);
    if (likely(lane))
        self->table_hint = lane_table_hint(lane);
    return lane;
}

/* For this folder's own files. */
struct lane_name thread_lane_name(void);
/* Arranges for the thread's lanes to be closed when it exits. */
void thread_hook_exit(void);

#endif
