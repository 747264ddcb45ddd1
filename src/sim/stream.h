/* Contexts, streams, captures and graphs. */
#ifndef FOREBAY_SIM_STREAM_H
#define FOREBAY_SIM_STREAM_H

#include "sim/handles.h"
#include "sim/nodes.h"
#include "sim/work.h"

/* Calls that take no lock read the atomic fields, and those that never change. */
struct context {
    struct handle handle;
    _Atomic uint64_t id; /* 0 while it is destroyed, or a primary one that has been reset */
    CUdevice device;
    bool primary;
    unsigned retains;
    unsigned flags;               /* which are only kept */
    struct context *green_of;     /* a green context's primary one, or NULL */
    uint64_t peers[MOST_DEVICES]; /* the id of each device's context whose memory it may reach */
    struct stream *legacy;
    /* Timelines with work that the host has not seen end, newest first. The index is `blocking`, so that a
     * call on the legacy stream need not pass the non-blocking ones. */
    struct timeline *busy[2];
    _Atomic unsigned blocking_captures; /* blocking streams that are capturing */
};

struct stream {
    struct handle handle;
    uint64_t id;
    struct context *context;
    struct context *green; /* the green context that made it, or NULL */
    bool blocking;
    struct timeline *timeline;
    uint64_t joined; /* the newest tick that the legacy stream's implicit order has made it follow */
    uint64_t queried, refusals; /* the tick that was last queried, and how often */
    _Atomic(CUstreamCaptureStatus) capture_status;
    struct capture *capture;
    unsigned branch;                  /* its number in that capture */
    struct dependencies dependencies; /* of its next node there */
};

/* ---- context.c ---- */

CUresult device_check(CUdevice device);
bool device_reaches(CUdevice device, CUdevice peer);
/* NULL is the current one. Needs no lock. */
CUresult context_find(CUcontext handle, struct context **context);
/* For calls with the rule IN_CONTEXT. */
struct context *current_context(void);
CUresult context_get_device(CUcontext handle, CUdevice *device);
CUresult context_synchronize(CUcontext handle);
/* Waits for all its work, and breaks no capture. It may release the lock. */
void context_drain(struct context *context);

void contexts_visit(void (*visit)(void *context, void *argument), void *argument);

/* What goes with a context. */
void streams_end_with(struct context *context);
void events_end_with(struct context *context);
void modules_end_with(struct context *context);

/* ---- stream.c ---- */

struct stream *stream_new_default(struct context *context);
/* Needs no lock. */
CUresult stream_find(CUstream handle, struct stream **stream);
/* The same for a call that uses the stream, which fails where that would break a capture or one is broken. */
CUresult stream_use(CUstream handle, struct stream **stream);
CUresult stream_get_contexts(CUstream handle, CUcontext *context, void **green);
/* Adds the order that the legacy stream implies. Call it before anything is queued on the timeline. */
struct timeline *stream_timeline(struct stream *stream);
/* Queues the work, or captures it. */
void stream_queue(struct stream *stream, const struct work *work);
/* May release the lock. */
void stream_drain(struct stream *stream);

/* ---- capture.c ---- */

/* An event recorded in a capture. */
struct capture_mark {
    uint64_t capture_id; /* 0 for none */
    size_t step;
    size_t record; /* its number among the capture's records */
};

CUresult captures_allow_unsafe_call(void);
/* Breaks the context's captures, or those with a blocking stream. Returns error if there was one. */
CUresult captures_break(const struct context *context, bool blocking_only, CUresult error);
/* Returns error. */
CUresult capture_break(struct capture *capture, CUresult error);
/* The stream is about to go. */
void capture_abandon(struct stream *stream);
void capture_work(struct stream *stream, const struct work *work);
struct capture_mark capture_record(struct stream *stream);
CUresult capture_wait(struct stream *stream, struct capture_mark mark);
CUresult capture_refuse_query(struct capture_mark mark);
/* cuStreamGetCaptureInfo with edge data. */
CUresult capture_get_info(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                          const CUgraphNode **nodes, const void **data, size_t *count);

/* ---- graph.c ---- */

/* A graph is the calls that were captured, each on its stream's branch. Branch 0 began the capture. */
struct step {
    enum { STEP_WORK, STEP_RECORD, STEP_WAIT } kind;
    unsigned branch;
    size_t record; /* the step that a wait is for */
    struct work work;
};

CUgraph graph_new(void);
/* Returns the step's number. */
size_t graph_add(CUgraph handle, struct step step);
struct topology *graph_topology(CUgraph handle);
/* Whether each branch, and all its work, comes before the end of branch 0. */
bool graph_is_joined(CUgraph handle);

#endif
