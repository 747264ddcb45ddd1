/* Nothing tells us that a capture has ended, and by then its stream may be destroyed. So a stream of our
 * own, a witness, joins the capture and adds nothing to it. It reports "capturing" until the end. */
#include "order/capture.h"

#include "base/error.h"
#include "base/host.h"
#include "base/process.h"

struct witness {
    struct witness *next;
    struct context context;
    uint64_t capture_id;
    CUstream stream;
    CUevent event;
};

/* Guards the two below it. It is not held across a wide fence, which may wait for a whole device. */
static struct mutex captures = MUTEX_OF_RANK(RANK_CAPTURES);
static struct witness *witnesses;
static uint64_t holds;
static atomic_uint fences_in_progress; /* raised under the lock, and only while there is no hold */

static void CUDA_CB graph_is_gone(void *argument)
{
    struct clock *clock = argument;
    /* One store to each, recorded last: once that is seen the pool may go. */
    uint64_t seq = atomic_load(&clock->next);
    atomic_store(&clock->done, seq);
    atomic_store(&clock->recorded, seq);
}

forebay_status capture_tie_clock(CUgraph graph, struct clock *clock)
{
    CUuserObject object;
    clock_stamp(clock);
    forebay_status status =
        DRIVER(cuUserObjectCreate, &object, clock, graph_is_gone, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (status) {
        graph_is_gone(clock);
        return status;
    }
    status = DRIVER(cuGraphRetainUserObject, graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
    if (status)
        driver.cuUserObjectRelease(object, 1);
    return status;
}

static enum capture_state ask(const struct witness *witness)
{
    assert_holds(RANK_CAPTURES);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (witness->stream && driver.cuStreamIsCapturing(witness->stream, &status) != CUDA_SUCCESS)
        return CAPTURE_UNKNOWN;
    return status == CU_STREAM_CAPTURE_STATUS_NONE ? CAPTURE_ENDED : CAPTURE_OPEN;
}

static forebay_status join_capture(struct witness *witness, CUstream stream)
{
    CUstream made_stream = witness->stream;
    CUevent made_event = witness->event;
    forebay_status status =
        made_stream ? FOREBAY_OK : DRIVER(cuStreamCreate, &made_stream, CU_STREAM_NON_BLOCKING);
    if (status)
        return status;
    witness->stream = made_stream;
    status = made_event ? FOREBAY_OK : DRIVER(cuEventCreate, &made_event, CU_EVENT_DISABLE_TIMING);
    if (status)
        return status;
    witness->event = made_event;
    status = DRIVER(cuEventRecord, witness->event, stream);
    if (!status)
        status = DRIVER(cuStreamWaitEvent, witness->stream, witness->event, 0);
    if (!status)
        status = DRIVER(cuEventRecord, witness->event, witness->stream);
    return status ? status : DRIVER(cuStreamWaitEvent, stream, witness->event, 0);
}

static forebay_status watch_locked(const struct context *context, CUstream stream, uint64_t capture_id)
{
    struct witness *idle = NULL;
    for (struct witness *witness = witnesses; witness; witness = witness->next) {
        if (witness->context.id != context->id)
            continue;
        if (ask(witness) == CAPTURE_ENDED)
            idle = witness;
        else if (witness->capture_id == capture_id)
            return FOREBAY_OK;
    }
    if (!idle) {
        idle = host_alloc(sizeof *idle);
        if (!idle)
            return fail_host_memory();
        *idle = (struct witness){.next = witnesses, .context = *context};
        witnesses = idle;
    }
    idle->capture_id = capture_id;
    return join_capture(idle, stream);
}

forebay_status capture_watch(const struct context *context, CUstream stream, uint64_t capture_id)
{
    mutex_lock(&captures);
    forebay_status status = watch_locked(context, stream, capture_id);
    mutex_unlock(&captures);
    return status;
}

enum capture_state capture_state(const struct context *context, uint64_t capture_id)
{
    enum capture_state state = CAPTURE_ENDED;
    mutex_lock(&captures);
    for (struct witness *witness = witnesses; witness && state == CAPTURE_ENDED; witness = witness->next)
        if (witness->context.id == context->id && witness->capture_id == capture_id)
            state = ask(witness);
    mutex_unlock(&captures);
    return state;
}

bool wide_fence_begin(const struct context *context, enum wide_fence fence)
{
    mutex_lock(&captures);
    bool allowed = holds == 0;
    for (struct witness *witness = witnesses; witness && allowed && fence == WIDE_CONTEXT;
         witness = witness->next)
        allowed = witness->context.id != context->id || ask(witness) == CAPTURE_ENDED;
    allowed = allowed && no_blocking_stream_captures();
    atomic_fetch_add(&fences_in_progress, allowed);
    mutex_unlock(&captures);
    return allowed;
}

bool unnamed_record_begin(void)
{
    mutex_lock(&captures);
    bool allowed = holds == 0;
    atomic_fetch_add(&fences_in_progress, allowed);
    mutex_unlock(&captures);
    return allowed;
}

void wide_fence_end(void)
{
    atomic_fetch_sub(&fences_in_progress, 1);
}

/* A forked child makes no fence, and may have inherited the lock held. */
void forebay_wide_fences_hold(void)
{
    if (process_is_forked())
        return;
    mutex_lock(&captures);
    holds++;
    mutex_unlock(&captures);
    for (unsigned step = 0; atomic_load(&fences_in_progress); step++)
        back_off(step);
}

void forebay_wide_fences_release(void)
{
    if (process_is_forked())
        return;
    mutex_lock(&captures);
    holds -= holds > 0;
    mutex_unlock(&captures);
}
