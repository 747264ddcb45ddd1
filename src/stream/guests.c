/* A stream of another context has a lane like any other, but an event can be recorded only in its own
 * context, and a clock's events are the pool's. So each record goes in two steps: an event of the guest's
 * context on the guest's stream, and then the clock's event on a relay stream that has waited for it. */
#include "stream/guests.h"

#include "base/error.h"
#include "base/host.h"
#include "order/cache.h"

/* Set in the value and the stream of a guest's lane name, and too high for any id, serial or address. The
 * rest of the stream is the address of its struct guest. */
#define GUEST_BIT (UINT64_C(1) << 59)

/* One other context. It never changes once it is listed, and lasts as long as the pool. */
struct guest {
    struct context context;
    CUstream relay; /* in the pool's context */
    struct guest *next;
};

static struct guest *guest_of(const struct lane *lane)
{
    return (struct guest *)(uintptr_t)(lane_name(lane)->stream & ~GUEST_BIT);
}

bool lane_is_guest(const struct lane *lane)
{
    return lane_name(lane)->stream & GUEST_BIT;
}

/* Two threads may both add one context. A stream can then have two lanes, which is safe. */
static forebay_status add_guest(struct streams *streams, struct context context, struct guest **added)
{
    struct guest *guest = host_alloc(sizeof *guest);
    forebay_status status =
        guest ? DRIVER(cuStreamCreate, &guest->relay, CU_STREAM_NON_BLOCKING) : fail_host_memory();
    if (status) {
        host_free(guest, sizeof *guest);
        return status;
    }
    guest->context = context;
    guest->next = atomic_load(&streams->guests);
    while (!atomic_compare_exchange_weak(&streams->guests, &guest->next, guest)) {
    }
    *added = guest;
    return FOREBAY_OK;
}

forebay_status guest_name_lane(struct streams *streams, CUcontext handle, struct lane_name *name)
{
    struct context context = {.handle = handle};
    forebay_status status = DRIVER(cuCtxGetId, handle, &context.id);
    struct guest *guest = atomic_load(&streams->guests);
    while (guest && guest->context.id != context.id)
        guest = guest->next;
    if (!status && !guest)
        status = add_guest(streams, context, &guest);
    name->value |= GUEST_BIT;
    name->stream = (uintptr_t)guest | GUEST_BIT;
    return status;
}

void guests_close(struct streams *streams, bool context_alive)
{
    for (struct guest *guest = atomic_exchange(&streams->guests, NULL), *next; guest; guest = next) {
        next = guest->next;
        if (context_alive)
            driver.cuStreamDestroy(guest->relay);
        host_free(guest, sizeof *guest);
    }
}

/* ---- Recording ---- */

struct crossing {
    const struct guest *guest;
    CUstream stream; /* NULL for all of the context */
    CUevent event;
};

/* Puts the relay behind the guest's work. */
static forebay_status cross(void *user)
{
    const struct crossing *crossing = user;
    const struct guest *guest = crossing->guest;
    bool has_event = crossing->stream || driver.cuCtxRecordEvent;
    CUcontext left;
    forebay_status status = DRIVER(cuCtxPushCurrent, guest->context.handle);
    if (status)
        return status;
    status = crossing->stream ? DRIVER(cuEventRecord, crossing->event, crossing->stream)
             : has_event      ? DRIVER(cuCtxRecordEvent, guest->context.handle, crossing->event)
                              : driver_status(driver.cuCtxSynchronize(), "cuCtxSynchronize");
    if (!status && (uintptr_t)crossing->stream > (uintptr_t)CU_STREAM_PER_THREAD &&
        !is_outside_capture(crossing->stream))
        status = FOREBAY_E_WRONG_CONTEXT; /* the event may have landed in a capture that has just begun */
    driver.cuCtxPopCurrent(&left);
    return status || !has_event ? status : DRIVER(cuStreamWaitEvent, guest->relay, crossing->event, 0);
}

static forebay_status record_across(struct lane *lane, CUstream stream)
{
    struct guest *guest = guest_of(lane);
    struct cached *event = NULL;
    forebay_status status = cache_take(&guest->context, CACHED_EVENT, &event);
    if (status) /* the status for a lost context would speak of the pool's */
        return status == FOREBAY_E_CONTEXT_LOST ? FOREBAY_E_WRONG_CONTEXT : status;
    status = clock_record_behind(lane_clock(lane), guest->relay, cross,
                                 &(struct crossing){guest, stream, event->handle});
    cache_put(event);
    return status;
}

void guest_record(struct lane *lane, CUstream stream)
{
    struct visit visit;
    if (stamp_is_recorded(clock_newest(lane_clock(lane))) || context_enter(&guest_of(lane)->context, &visit))
        return;
    bool plain = is_outside_capture(stream);
    context_leave(&visit);
    if (plain && !record_across(lane, stream))
        lane_activate(lane);
}

forebay_status guest_fence(struct lane *lane, enum wide_fence fence, bool *forbidden)
{
    const struct context *context = &guest_of(lane)->context;
    struct visit visit;
    forebay_status status = context_enter(context, &visit);
    if (status == FOREBAY_E_CONTEXT_LOST) { /* its work has gone with it */
        clock_finish(lane_clock(lane), clock_issue(lane_clock(lane)));
        return FOREBAY_OK;
    }
    if (status)
        return status;
    *forbidden = !wide_fence_begin(context, fence);
    context_leave(&visit);
    if (*forbidden)
        return FOREBAY_OK;
    status = record_across(lane, fence == WIDE_LEGACY ? CU_STREAM_LEGACY : NULL);
    wide_fence_end();
    return status;
}
