/* A CUDA context, known by its id: a reset keeps the handle and changes the id. */
#ifndef FOREBAY_DRIVER_CONTEXT_H
#define FOREBAY_DRIVER_CONTEXT_H

#include "driver/driver.h"

struct context {
    CUcontext handle;
    unsigned long long id;
    CUdevice device;
    bool primary;
};

/* Each loads the driver. A primary context is retained for the rest of the process. */

/* The primary context of device; for FOREBAY_CURRENT_DEVICE, of the current context's device, or of 0. */
forebay_status context_primary(int device, struct context *context);
/* The calling thread's context. When it has none, device 0's primary, which is not made current. */
forebay_status context_current(struct context *context);
/* A public call's device number: context_current for FOREBAY_CURRENT_DEVICE, else context_primary. */
static inline forebay_status context_of_device(int device, struct context *context)
{
    return device == FOREBAY_CURRENT_DEVICE ? context_current(context) : context_primary(device, context);
}

/* The context whose memory and events an explicit stream works with. For a green context's stream that is the
 * primary one, which the context fence and a synchronise of the primary context cover too. */
forebay_status context_of_stream(CUstream stream, CUcontext *handle);

/* Whether some other device cannot reach this one's memory. */
bool device_lacks_a_peer(CUdevice device);

/* False once the context has been reset or destroyed. Its streams and events are then gone too. */
bool context_is_alive(const struct context *context);

/* A stretch of driver calls made in one context, in relaxed capture mode, so that a query or an
 * allocation breaks nobody's capture. It switches context only when another is current. */
struct visit {
    bool pushed;
    CUstreamCaptureMode mode;
};

/* Fails with FOREBAY_E_CONTEXT_LOST when the context is not alive. Leave only after a success. */
forebay_status context_enter(const struct context *context, struct visit *visit);
void context_leave(struct visit *visit);

#endif
