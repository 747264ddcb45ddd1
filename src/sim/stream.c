/* Streams: explicit, legacy and per-thread. A stream is a name for a timeline, which outlives it. */
#include "sim/stream.h"

#include <pthread.h>

static struct handles explicit_streams = {HANDLES_OF(struct stream), .reuse_at_once = true};
static struct handles default_streams = {HANDLES_OF(struct stream), .reuse_at_once = true};
static uint64_t newest_id;
static pthread_key_t exit_key;

static struct stream *stream_new(struct handles *kind, struct context *context, bool blocking)
{
    struct stream *made = handle_new(kind);
    made->id = ++newest_id;
    made->context = context;
    made->blocking = blocking;
    made->timeline = timeline_new(context, made->id, blocking);
    gauges[FOREBAY_SIM_LIVE_STREAMS] += kind == &explicit_streams;
    return made;
}

struct stream *stream_new_default(struct context *context)
{
    return stream_new(&default_streams, context, true);
}

static void stream_end(struct stream *stream)
{
    bool is_explicit = handle_find(&explicit_streams, stream);
    capture_abandon(stream);
    timeline_retire(stream->timeline);
    gauges[FOREBAY_SIM_LIVE_STREAMS] -= is_explicit;
    handle_free(is_explicit ? &explicit_streams : &default_streams, stream);
}

static void end_if_in(void *stream, void *context)
{
    if (((struct stream *)stream)->context == context)
        stream_end(stream);
}

void streams_end_with(struct context *context)
{
    handles_visit(&explicit_streams, end_if_in, context);
    handles_visit(&default_streams, end_if_in, context);
}

static bool is_alive(const struct own_stream *own)
{
    return own->stream && own->context->id == own->context_id;
}

/* Like CUDA, the simulator forgets a thread in a key destructor. A destructor that runs later finds no
 * current context, and a new, empty per-thread stream. */
static void forget_thread(void *argument)
{
    struct thread *self = argument;
    sim_lock();
    for (struct own_stream *own = self->streams; own < self->streams + MOST_CONTEXTS_A_THREAD; own++) {
        if (is_alive(own))
            stream_end(own->stream);
        own->stream = NULL;
    }
    self->context_depth = 0;
    sim_unlock();
}

__attribute__((constructor)) static void watch_threads(void)
{
    if (pthread_key_create(&exit_key, forget_thread))
        die("no thread key is left");
}

static struct stream *per_thread_stream(struct context *context)
{
    struct thread *self = &this_thread;
    struct own_stream *end = self->streams + MOST_CONTEXTS_A_THREAD;
    uint64_t id = context->id;
    for (struct own_stream *own = self->streams; own < end && own->stream; own++)
        if (own->context_id == id)
            return own->stream;

    struct own_stream *vacant = self->streams;
    sim_lock();
    while (is_alive(vacant))
        if (++vacant == end)
            die("one thread has per-thread streams in too many contexts");
    *vacant = (struct own_stream){context, id, stream_new_default(context)};
    pthread_setspecific(exit_key, self);
    sim_unlock();
    return vacant->stream;
}

CUresult stream_find(CUstream handle, struct stream **stream)
{
    if (!handle)
        handle = this_thread.zero_is_per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    if (handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
        struct context *context = NULL;
        TRY(context_find(NULL, &context));
        *stream = handle == CU_STREAM_LEGACY ? context->legacy : per_thread_stream(context);
        return CUDA_SUCCESS;
    }
    *stream = handle_find(&explicit_streams, handle);
    if (*stream)
        return CUDA_SUCCESS;
    misuse(CUDA_ERROR_INVALID_HANDLE, "stream %p is dead", (void *)handle);
    return CUDA_ERROR_INVALID_HANDLE;
}

static bool is_legacy(const struct stream *stream)
{
    return stream == stream->context->legacy;
}

CUresult stream_use(CUstream handle, struct stream **stream)
{
    TRY(stream_find(handle, stream));
    if (is_legacy(*stream))
        return captures_break((*stream)->context, true, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if ((*stream)->capture_status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    return CUDA_SUCCESS;
}

/* For the calls that ask after a stream's work or name, which a capturing stream does not have. */
static CUresult stream_use_uncaptured(CUstream handle, struct stream **stream)
{
    TRY(stream_use(handle, stream));
    if ((*stream)->capture)
        return capture_break((*stream)->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return CUDA_SUCCESS;
}

struct timeline *stream_timeline(struct stream *stream)
{
    struct context *context = stream->context;
    struct timeline *legacy = context->legacy->timeline;
    struct clock *implied = NULL;
    if (is_legacy(stream) && context->busy[true]) {
        implied = work_since(context, stream->joined, true);
        stream->joined = context->busy[true]->last;
    } else if (stream->blocking && legacy->last > stream->joined) {
        implied = timeline_now(legacy);
        stream->joined = legacy->last;
    }
    timeline_wait(stream->timeline, implied);
    clock_release(implied);
    return stream->timeline;
}

void stream_queue(struct stream *stream, const struct work *work)
{
    if (stream->capture)
        capture_work(stream, work);
    else
        timeline_queue(stream_timeline(stream), work);
}

static struct clock *queued_so_far(struct stream *stream)
{
    return is_legacy(stream) ? work_since(stream->context, 0, true) : timeline_now(stream->timeline);
}

void stream_drain(struct stream *stream)
{
    struct clock *clock = queued_so_far(stream);
    work_wait(clock);
    clock_release(clock);
}

CUresult sim_cuStreamCreate(CUstream *handle, unsigned flags)
{
    TRY(valid(handle && flags <= CU_STREAM_NON_BLOCKING));
    *handle = (CUstream)stream_new(&explicit_streams, current_context(), flags != CU_STREAM_NON_BLOCKING);
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamCreateWithPriority(CUstream *handle, unsigned flags, int priority)
{
    (void)priority;
    return sim_cuStreamCreate(handle, flags);
}

CUresult sim_cuStreamDestroy(CUstream handle)
{
    struct stream *stream = handle_find(&explicit_streams, handle);
    if (!stream)
        return misuse(CUDA_ERROR_INVALID_HANDLE, "stream %p is dead, or a default one", (void *)handle);
    stream_end(stream);
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamGetId(CUstream handle, unsigned long long *id)
{
    struct stream *stream = NULL;
    TRY(valid(id));
    TRY(stream_find(handle, &stream));
    if (stream->capture_status || (is_legacy(stream) && stream->context->blocking_captures)) {
        sim_lock();
        CUresult result = stream_use_uncaptured(handle, &stream);
        sim_unlock();
        TRY(result);
    }
    *id = stream->id;
    return CUDA_SUCCESS;
}

CUresult stream_get_contexts(CUstream handle, CUcontext *context, void **green)
{
    struct stream *stream = NULL;
    TRY(valid(context && green));
    TRY(stream_find(handle, &stream));
    *context = (CUcontext)stream->context;
    *green = stream->green;
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamGetCtx(CUstream handle, CUcontext *context)
{
    void *green = NULL;
    uint64_t version = setting(FOREBAY_SIM_DRIVER_VERSION);
    TRY(stream_get_contexts(handle, context, &green));
    if (green)
        *context = green;
    return green && version >= 12060 && version < 13000 ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult sim_cuStreamGetFlags(CUstream handle, unsigned *flags)
{
    struct stream *stream = NULL;
    TRY(valid(flags));
    TRY(stream_find(handle, &stream));
    *flags = stream->blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamQuery(CUstream handle)
{
    struct stream *stream = NULL;
    TRY(stream_use_uncaptured(handle, &stream));
    if (stream->queried != stream->timeline->last) {
        stream->queried = stream->timeline->last;
        stream->refusals = 0;
    }
    struct clock *clock = queued_so_far(stream);
    CUresult result = work_query(clock, &stream->refusals);
    clock_release(clock);
    return result;
}

CUresult sim_cuStreamSynchronize(CUstream handle)
{
    struct stream *stream = NULL;
    TRY(stream_use_uncaptured(handle, &stream));
    stream_drain(stream);
    return CUDA_SUCCESS;
}

uint64_t forebay_sim_stream_id(CUstream handle)
{
    struct stream *stream = NULL;
    bool is_default = !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
    if (!is_default && !handle_find(&explicit_streams, handle))
        return 0;
    return stream_find(handle ? handle : CU_STREAM_LEGACY, &stream) ? 0 : stream->id;
}
