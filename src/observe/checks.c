/* A freed block may be poisoned, or closed to kernels, only once all its work has ended. That is known when
 * the freeing thread can name and wait for each stream that the work is on: the block is then settled. Any
 * other block is left as it is until it is allocated again, on a stream that is ordered after that work. */
#include "observe/checks.h"

#include "base/error.h"
#include "base/host.h"
#include "base/process.h"
#include "observe/nvtx.h"

#include <inttypes.h>
#include <pthread.h>
#include <search.h>

struct checks {
    struct context context;
    bool annotating; /* in place of guards and poison, which the sanitizer would report */
    CUstream own;    /* non-blocking, so that it waits for nothing and is part of no capture */

    pthread_mutex_t lock; /* guards the rest */
    void *origins;        /* a tree of tsearch */
    struct annotations annotations;
};

/* Where a live block was allocated. One allocated in a capture has none. */
struct origin {
    uint64_t address;
    forebay_stream stream;
    uint64_t thread;
};

/* Unlike the system's ids, never that of a thread that has gone. */
static uint64_t this_thread(void)
{
    static _Atomic uint64_t threads_seen;
    static _Thread_local uint64_t number;
    if (!number)
        number = atomic_fetch_add(&threads_seen, 1) + 1;
    return number;
}

static int compare_origins(const void *left, const void *right)
{
    const struct origin *a = left;
    const struct origin *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static void free_origin(void *origin)
{
    host_free(origin, sizeof(struct origin));
}

static void keep_origin(struct checks *checks, const struct observed *call)
{
    struct origin *origin = host_alloc(sizeof *origin);
    if (!origin)
        return;
    *origin = (struct origin){call->address, call->stream, this_thread()};
    pthread_mutex_lock(&checks->lock);
    struct origin **kept = tsearch(origin, &checks->origins, compare_origins);
    if (!kept || *kept != origin)
        free_origin(origin);
    pthread_mutex_unlock(&checks->lock);
}

/* The result's stream is NULL if none was kept. */
static struct origin take_origin(struct checks *checks, uint64_t address)
{
    struct origin origin = {.address = address};
    pthread_mutex_lock(&checks->lock);
    struct origin **found = tfind(&origin, &checks->origins, compare_origins);
    if (found) {
        struct origin *kept = *found;
        origin = *kept;
        tdelete(kept, &checks->origins, compare_origins);
        free_origin(kept);
    }
    pthread_mutex_unlock(&checks->lock);
    return origin;
}

/* ---- Work on the GPU, inside context_enter ---- */

/* False if it could not wait. Asking about the legacy stream fails while any blocking stream captures. */
static bool wait_for(CUstream stream)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    if (driver.cuStreamIsCapturing(stream, &capture) != CUDA_SUCCESS ||
        capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return false;
    CUevent event = NULL;
    if (driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS)
        return false;
    bool waited = driver.cuEventRecord(event, stream) == CUDA_SUCCESS &&
                  driver.cuEventSynchronize(event) == CUDA_SUCCESS;
    driver.cuEventDestroy(event);
    return waited;
}

/* Waits for as much of the block's work as it can, and returns whether that was all. */
static bool settle(const struct observed *call, struct origin origin)
{
    if (call->capturing || !origin.stream || call->stream == FOREBAY_STREAM_ALL)
        return false;
    bool per_thread = origin.stream == FOREBAY_STREAM_PER_THREAD;
    bool settled = !per_thread || (origin.thread == this_thread() && wait_for(origin.stream));
    if (call->stream != FOREBAY_STREAM_ORIGIN)
        settled = wait_for(call->stream) && settled;
    else if (!per_thread) /* an explicit origin may have been destroyed, so its handle cannot be used */
        settled = origin.stream == FOREBAY_STREAM_LEGACY && wait_for(origin.stream);
    return settled && !call->shared;
}

/* What we have queued must end before its target is used again, so a failed wait is tried another way. */
static bool finish_own(const struct checks *checks)
{
    return wait_for(checks->own) || driver.cuStreamSynchronize(checks->own) == CUDA_SUCCESS;
}

static bool fill(struct checks *checks, uint64_t address, unsigned char byte, uint64_t bytes)
{
    return driver.cuMemsetD8Async(address, byte, bytes, checks->own) == CUDA_SUCCESS && finish_own(checks);
}

static forebay_status check_guard(struct checks *checks, const struct observed *call)
{
    unsigned char guard[GUARD_BYTES];
    CUresult copied =
        driver.cuMemcpyAsync((CUdeviceptr)guard, call->address + call->bytes, GUARD_BYTES, checks->own);
    if (copied != CUDA_SUCCESS || !finish_own(checks))
        return FOREBAY_OK;
    for (uint64_t i = 0; i < GUARD_BYTES; i++) {
        if (guard[i] != GUARD_BYTE)
            return fail(FOREBAY_E_CORRUPTED,
                        "the block of %" PRIu64 " bytes at 0x%" PRIx64 " was overrun: its guard was "
                        "overwritten at offset %" PRIu64,
                        call->bytes, call->address, call->bytes + i);
    }
    return FOREBAY_OK;
}

/* ---- The calls ---- */

static void annotate_block(struct checks *checks, const struct observed *call, bool idle)
{
    /* Work that has yet to run may use an earlier block here, so its last bytes stay open. */
    uint64_t padded_bytes = round_up(call->bytes, GUARD_BYTES) + GUARD_BYTES;
    pthread_mutex_lock(&checks->lock);
    if (idle)
        annotate_close(&checks->annotations, call->address, padded_bytes);
    annotate_open(&checks->annotations, call->address, idle ? call->bytes : padded_bytes - GUARD_BYTES);
    pthread_mutex_unlock(&checks->lock);
}

static bool enter(struct checks *checks, struct visit *visit)
{
    return !process_is_over() && context_enter(&checks->context, visit) == FOREBAY_OK;
}

bool checks_alloc(struct checks *checks, const struct observed *call)
{
    struct visit visit;
    if (!enter(checks, &visit))
        return false;
    if (!call->capturing)
        keep_origin(checks, call);
    bool idle = !call->capturing && (call->stream == FOREBAY_STREAM_ALL || wait_for(call->stream));
    bool guarded = false;
    if (checks->annotating)
        annotate_block(checks, call, idle);
    else if (idle)
        guarded = fill(checks, call->address, POISON_BYTE, call->bytes) &&
                  fill(checks, call->address + call->bytes, GUARD_BYTE, GUARD_BYTES);
    context_leave(&visit);
    return guarded;
}

forebay_status checks_free(struct checks *checks, const struct observed *call)
{
    struct origin origin = take_origin(checks, call->address);
    struct visit visit;
    if (!enter(checks, &visit))
        return FOREBAY_OK;
    bool settled = settle(call, origin);
    forebay_status status = call->guarded ? check_guard(checks, call) : FOREBAY_OK;
    if (settled && checks->annotating) {
        pthread_mutex_lock(&checks->lock);
        annotate_close(&checks->annotations, call->address, round_up(call->bytes, GUARD_BYTES));
        pthread_mutex_unlock(&checks->lock);
    } else if (settled) {
        fill(checks, call->address, POISON_BYTE, call->bytes);
    }
    context_leave(&visit);
    return status;
}

void checks_region_added(struct checks *checks, uint64_t address, uint64_t bytes)
{
    if (!checks->annotating)
        return;
    pthread_mutex_lock(&checks->lock);
    annotate_chunk(&checks->annotations, address, bytes);
    pthread_mutex_unlock(&checks->lock);
}

void checks_region_removed(struct checks *checks, uint64_t address, uint64_t bytes)
{
    if (!checks->annotating)
        return;
    pthread_mutex_lock(&checks->lock);
    annotate_chunk_gone(&checks->annotations, address, bytes);
    pthread_mutex_unlock(&checks->lock);
}

forebay_status checks_create(const struct options *options, const struct context *context,
                             struct checks **checks)
{
    bool annotating = options->backing == FOREBAY_BACKING_PLAIN && sanitizer_is_attached();
    *checks = NULL;
    if (!annotating && !options->debug)
        return FOREBAY_OK;
    struct checks *made = host_alloc(sizeof *made);
    if (!made)
        return fail_host_memory();
    struct visit visit;
    forebay_status status = context_enter(context, &visit);
    if (status == FOREBAY_OK) {
        status = DRIVER(cuStreamCreate, &made->own, CU_STREAM_NON_BLOCKING);
        context_leave(&visit);
    }
    if (status != FOREBAY_OK) {
        host_free(made, sizeof *made);
        return status;
    }
    made->context = *context;
    made->annotating = annotating;
    pthread_mutex_init(&made->lock, NULL);
    *checks = made;
    return FOREBAY_OK;
}

void checks_destroy(struct checks *checks)
{
    if (!checks)
        return;
    struct visit visit;
    if (enter(checks, &visit)) {
        driver.cuStreamDestroy(checks->own);
        context_leave(&visit);
    }
    tdestroy(checks->origins, free_origin);
    annotations_destroy(&checks->annotations);
    pthread_mutex_destroy(&checks->lock);
    host_free(checks, sizeof *checks);
}
