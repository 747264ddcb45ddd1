/* From the stream that a call names to its lane: contexts, captures, threads that exit, and the fences that
 * record for a stream that cannot. */
#ifndef FOREBAY_STREAM_STREAM_H
#define FOREBAY_STREAM_STREAM_H

#include "lane/lane.h"
#include "order/capture.h"

/* Reasons for every call to take the slow path. */
enum slow_flag {
    SLOW_OBSERVED = 1,
    SLOW_FAIL_NTH = 2,
    SLOW_READY_ONLY = 4, /* pinned memory: the host writes it first */
    SLOW_CLOSING = 8,    /* destroyed, with blocks still live */
    SLOW_LOST = 16,      /* the context is gone */
    SLOW_WAITERS = 32,   /* memory that is freed is being kept for a request that ran out */
    SLOW_HOLDERS = 64    /* option wait needs to know which threads hold memory */
};

/* A pool's streams. The fields are this folder's; the struct is here for the inline fast path. */
struct streams {
    /* Read by every call, and seldom or never written. */
    OWN_LINE uint64_t id; /* never reused */
    atomic_uint slow_flags;
    bool checks;
    enum fence_policy fence;
    struct context context;
    struct lanes *lanes;
    struct lane *ready; /* serves ready-now blocks; its clock ticks with the context fence */

    OWN_LINE _Atomic uint64_t fences[WIDE_CONTEXT + 1]; /* of each kind, so far */
    _Atomic uint64_t waits;
    _Atomic uint64_t host_waits;
    atomic_bool has_frees_on_all;   /* since the last context fence */
    struct streams *next;           /* among those that a thread's exit visits */
    _Atomic(struct guest *) guests; /* the other contexts whose streams a pinned pool has met */
    struct event_stock events;
};

/* Of a zeroed struct. It makes no driver call. */
void streams_init(struct streams *streams, const struct context *context, const struct options *options);
/* With the context entered: makes the lanes. */
forebay_status streams_open(struct streams *streams, struct commons *commons, bool host_writes_first);
/* After this no thread that exits or parks touches the pool. */
void streams_unlist(struct streams *streams);
/* With the context entered, unless it is lost. */
void streams_close(struct streams *streams);

/* Relaxed: no data hangs on these bits. A lane's lock settles the race between a free and a destroy. */
ALWAYS_INLINE unsigned streams_flags(const struct streams *streams)
{
    return atomic_load_explicit(&streams->slow_flags, memory_order_relaxed);
}

/* Returns whether the flag was set before. */
bool streams_set_flag(struct streams *streams, enum slow_flag flag, bool set);

uint64_t streams_id(const struct streams *streams);
const struct context *streams_context(const struct streams *streams);
struct lanes *streams_lanes(const struct streams *streams);
struct lane *streams_ready_lane(const struct streams *streams);
enum fence_policy streams_fence_policy(const struct streams *streams);
/* Fills in the counts of records, waits and fences. */
void streams_add_up(const struct streams *streams, forebay_stats *stats);

/* Enters the pool's context, and notes it if that has been lost. */
forebay_status streams_enter(struct streams *streams, struct visit *visit);

/* ---- One call off the fast path ---- */

struct call {
    struct streams *streams;
    struct lane *lane; /* pinned */
    /* Pinned, or NULL: in a pinned pool, the lane of the stream in another context. For an explicit stream it
     * is lane too. For a default one, lane is that of the pool's stream of the same name. */
    struct lane *guest_lane;
    CUstream stream; /* as the driver names it; FOREBAY_STREAM_ALL for the ready lane */
    bool can_queue;  /* a record or a wait on stream breaks no capture */
    bool capturing;
    bool guest;   /* the legacy stream or PTDS, with another context current */
    bool late;    /* the PTDS of a thread whose exit hook has run */
    bool entered; /* see call_enter */
    struct visit visit;
};

static inline CUstream driver_stream(forebay_stream stream)
{
    return stream ? stream : CU_STREAM_LEGACY;
}

/* Whether the pool's context can queue nothing on the call's stream: it captures, or is another context's. */
static inline bool call_is_out_of_reach(const struct call *call)
{
    return call->capturing || call->lane == call->guest_lane;
}

/* stream may be FOREBAY_STREAM_ALL. End only a call that has begun. */
forebay_status call_begin(struct call *call, struct streams *streams, forebay_stream stream);
/* Begins with what streams_lock_lane gave, and unlocks it. */
void call_resume(struct call *call, struct streams *streams, struct lane *lane, forebay_stream stream);
void call_end(struct call *call);

/* Enters the pool's context until the call ends. Needed before any other driver call. */
forebay_status call_enter(struct call *call);

/* Records on the call's stream, if it can and a stamp is waiting for that. A failure costs only memory: the
 * stamps stay unrecorded, and the lane tries again at its next call. */
void call_record(struct call *call);
/* Refuses a default stream of another context while that, or the pool's of the same name, may be
 * capturing. */
forebay_status call_check_guest(struct call *call);
/* Of a guest's free: orders the pool's stream after the current context's of the same name. */
forebay_status call_follow_guest(struct call *call);

/* With the context entered: makes stream, or with NULL the host, wait for recorded stamps. */
forebay_status streams_wait(struct streams *streams, const struct stamp_set *stamps, CUstream stream);

/* The lane of a capture that may be open on the stream with this handle or thread serial, pinned; or NULL.
 * The stream cannot be asked, but the pool may have seen it capture. *surely says that the capture is known
 * to be open. */
struct lane *streams_find_open_graph(struct streams *streams, uint64_t stream, bool *surely);

/* ---- Recording for other lanes ---- */

/* With the context entered: records for each lane that the fence covers and that has unrecorded stamps,
 * unless the options or a capture forbid it. A stream of the library's own gets a record instead, and only
 * the context fence reaches any other explicit one. all is as for lanes_each_unrecorded. */
forebay_status streams_fence(struct streams *streams, enum wide_fence fence, bool all, bool *forbidden);
/* Frees on FOREBAY_STREAM_ALL share a context fence. The second call needs the context entered. */
void streams_note_free_on_all(struct streams *streams);
void streams_fence_frees_on_all(struct streams *streams);
/* Records for a pinned lane on its own stream, if that is known to be alive: alive, or one of the
 * library's. */
void streams_record_if_alive(struct streams *streams, struct lane *lane, CUstream alive);
/* Frees the lanes of streams, threads and graphs that have gone, if it is time to. */
void streams_tidy(struct streams *streams);

/* ---- The calling thread ---- */

/* Records on its PTDS if it has freed there since its last record. */
forebay_status thread_record(struct streams *streams);
/* Whether this is the name of its PTDS's lane. */
bool thread_owns(const struct lane_name *name);
bool thread_has_exited(void);
void thread_set_label(uint16_t label);
/* The tag of a block that it is about to allocate, or zeros if that needs none. The arguments are those of
 * stacks_sample, but sample_bytes may be 0. */
struct tag thread_tag(uint64_t bytes, uint64_t sample_bytes, const void *caller);
/* While it has reasons, its calls take the slow path. */
void thread_add_slow_reasons(int count);

#endif
