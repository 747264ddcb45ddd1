/* Stream capture: which streams belong to a capture, and which calls break it. */
#include "sim/stream.h"

struct capture {
    struct capture *next;
    uint64_t id, thread_id;
    CUstreamCaptureMode mode;
    bool broken;
    CUgraph graph;
    struct stream **streams; /* by branch; NULL for one that has been destroyed */
    unsigned stream_count;
    struct dependencies *records; /* what a wait on each recorded event adds to the waiter's */
    size_t record_count;
};

static struct capture *open_captures;
static uint64_t newest_id;

static void add_stream(struct capture *capture, struct stream *stream)
{
    capture->streams = must_fit_one_more(capture->streams, capture->stream_count, sizeof *capture->streams);
    stream->branch = capture->stream_count++;
    capture->streams[stream->branch] = stream;
    stream->capture = capture;
    stream->capture_status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    stream->context->blocking_captures += stream->blocking;
}

static void remove_stream(struct stream *stream)
{
    stream->capture->streams[stream->branch] = NULL;
    stream->capture = NULL;
    dependencies_clear(&stream->dependencies);
    stream->capture_status = CU_STREAM_CAPTURE_STATUS_NONE;
    stream->context->blocking_captures -= stream->blocking;
}

/* Gives its graph, or NULL if it is broken. */
static CUgraph close_capture(struct capture *capture)
{
    struct capture **link = &open_captures;
    while (*link != capture)
        link = &(*link)->next;
    *link = capture->next;
    for (unsigned i = 0; i < capture->stream_count; i++)
        if (capture->streams[i])
            remove_stream(capture->streams[i]);
    CUgraph graph = capture->broken ? NULL : capture->graph;
    if (!graph)
        sim_cuGraphDestroy(capture->graph);
    for (size_t i = 0; i < capture->record_count; i++)
        dependencies_clear(&capture->records[i]);
    free(capture->records);
    free(capture->streams);
    free(capture);
    return graph;
}

CUresult capture_break(struct capture *capture, CUresult error)
{
    gauges[FOREBAY_SIM_BROKEN_CAPTURES] += !capture->broken;
    capture->broken = true;
    for (unsigned i = 0; i < capture->stream_count; i++)
        if (capture->streams[i])
            capture->streams[i]->capture_status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return error;
}

void capture_abandon(struct stream *stream)
{
    struct capture *capture = stream->capture;
    if (capture && stream->branch) {
        remove_stream(stream);
    } else if (capture) {
        capture_break(capture, CUDA_SUCCESS);
        close_capture(capture);
    }
}

static bool forbids_unsafe_calls(const struct capture *capture, const struct thread *caller)
{
    if (caller->capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (capture->thread_id == caller->id)
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           caller->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult captures_allow_unsafe_call(void)
{
    CUresult result = CUDA_SUCCESS;
    for (struct capture *capture = open_captures; capture; capture = capture->next)
        if (forbids_unsafe_calls(capture, &this_thread))
            result = capture_break(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

CUresult captures_break(const struct context *context, bool blocking_only, CUresult error)
{
    CUresult result = CUDA_SUCCESS;
    if (blocking_only && !context->blocking_captures)
        return result;
    for (struct capture *capture = open_captures; capture; capture = capture->next) {
        for (unsigned i = 0; i < capture->stream_count; i++) {
            const struct stream *stream = capture->streams[i];
            if (stream && stream->context == context && (stream->blocking || !blocking_only))
                result = capture_break(capture, error);
        }
    }
    return result;
}

void capture_work(struct stream *stream, const struct work *work)
{
    graph_add(stream->capture->graph,
              (struct step){.kind = STEP_WORK, .branch = stream->branch, .work = *work});
    topology_add_node(graph_topology(stream->capture->graph), &stream->dependencies);
}

struct capture_mark capture_record(struct stream *stream)
{
    struct step record = {.kind = STEP_RECORD, .branch = stream->branch};
    struct capture *capture = stream->capture;
    size_t number = capture->record_count++;
    capture->records = must_fit_one_more(capture->records, number, sizeof *capture->records);
    capture->records[number] = (struct dependencies){0};
    dependencies_merge(&capture->records[number], &stream->dependencies);
    return (struct capture_mark){capture->id, graph_add(capture->graph, record), number};
}

static struct capture *capture_of(struct capture_mark mark)
{
    struct capture *capture = open_captures;
    while (capture && capture->id != mark.capture_id)
        capture = capture->next;
    if (!capture)
        misuse(CUDA_ERROR_INVALID_VALUE, "the event was last recorded in a capture that has ended");
    return capture;
}

CUresult capture_wait(struct stream *stream, struct capture_mark mark)
{
    struct capture *capture = capture_of(mark);
    TRY(valid(capture));
    if (capture->broken)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (stream == stream->context->legacy)
        return capture_break(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (!stream->capture)
        add_stream(capture, stream);
    if (stream->capture != capture)
        return capture_break(capture, capture_break(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE));
    graph_add(capture->graph,
              (struct step){.kind = STEP_WAIT, .branch = stream->branch, .record = mark.step});
    dependencies_merge(&stream->dependencies, &capture->records[mark.record]);
    return CUDA_SUCCESS;
}

CUresult capture_refuse_query(struct capture_mark mark)
{
    struct capture *capture = capture_of(mark);
    return capture ? capture_break(capture, CUDA_ERROR_CAPTURED_EVENT) : CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status)
{
    struct stream *stream = NULL;
    TRY(valid(status));
    TRY(stream_find(handle, &stream));
    if (stream == stream->context->legacy && stream->context->blocking_captures)
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *status = stream->capture_status;
    return CUDA_SUCCESS;
}

CUresult capture_get_info(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                          const CUgraphNode **nodes, const void **data, size_t *count)
{
    struct stream *stream = NULL;
    TRY(valid(nodes || !data));
    TRY(sim_cuStreamIsCapturing(handle, status));
    TRY(stream_find(handle, &stream));
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return CUDA_SUCCESS;
    if (nodes && !data && dependencies_have_data(&stream->dependencies))
        return LOSSY_QUERY;
    if (id)
        *id = stream->capture->id;
    if (graph)
        *graph = stream->capture->graph;
    if (nodes)
        *nodes = stream->dependencies.nodes;
    if (data)
        *data = stream->dependencies.data;
    if (count)
        *count = stream->dependencies.count;
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
                                    CUgraph *graph, const CUgraphNode **nodes, size_t *count)
{
    return capture_get_info(handle, status, id, graph, nodes, NULL, count);
}

/* Only one use is simulated: giving new edge data to the dependencies that the stream already has. */
CUresult sim_cuStreamUpdateCaptureDependencies(CUstream handle, CUgraphNode *nodes, const void *data,
                                               size_t count, unsigned flags)
{
    struct stream *stream = NULL;
    TRY(stream_use(handle, &stream));
    if (!stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    struct dependencies *set = &stream->dependencies;
    if (flags != CU_STREAM_SET_CAPTURE_DEPENDENCIES || !nodes || !data || !count || count != set->count ||
        memcmp(nodes, set->nodes, count * sizeof(CUgraphNode)) != 0)
        return CUDA_ERROR_NOT_SUPPORTED;
    memmove(set->data, data, count * sizeof *set->data);
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode)
{
    struct stream *stream = NULL;
    TRY(valid(mode <= CU_STREAM_CAPTURE_MODE_RELAXED));
    TRY(stream_find(handle, &stream));
    if (stream == stream->context->legacy)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    struct capture *capture = NEW(struct capture);
    *capture = (struct capture){.next = open_captures,
                                .id = ++newest_id,
                                .thread_id = this_thread.id,
                                .mode = mode,
                                .graph = graph_new()};
    open_captures = capture;
    add_stream(capture, stream);
    return CUDA_SUCCESS;
}

/* The old graph is left as it is, and the capture makes a new one. */
CUresult sim_cuStreamBeginRecaptureToGraph(CUstream handle, CUstreamCaptureMode mode, CUgraph graph,
                                           void *callback, void *user)
{
    (void)callback, (void)user;
    TRY(valid(graph));
    return sim_cuStreamBeginCapture(handle, mode);
}

CUresult sim_cuStreamEndCapture(CUstream handle, CUgraph *graph)
{
    struct stream *stream = NULL;
    TRY(valid(graph));
    TRY(stream_find(handle, &stream));
    struct capture *capture = stream->capture;
    *graph = NULL;
    if (!capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (stream->branch)
        return capture_break(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    CUresult result = CUDA_SUCCESS;
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread_id != this_thread.id)
        result = capture_break(capture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    else if (capture->broken)
        result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    else if (!graph_is_joined(capture->graph))
        result = capture_break(capture, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    *graph = close_capture(capture);
    return result;
}

CUresult sim_cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    TRY(valid(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED));
    CUstreamCaptureMode old = this_thread.capture_mode;
    this_thread.capture_mode = *mode;
    *mode = old;
    return CUDA_SUCCESS;
}
