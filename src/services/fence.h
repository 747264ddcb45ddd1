/* Getting ready to queue work on a stream that a user names, which fences and copies both do. */
#ifndef FOREBAY_SERVICES_FENCE_H
#define FOREBAY_SERVICES_FENCE_H

#include "driver/context.h"

struct stream_visit {
    struct context context; /* the stream's */
    struct visit visit;
    bool capturing;
    cuuint64_t capture_id;
};

/* Enters the stream's context, which stays current afterwards if the thread had none. Refuses the legacy
 * stream while a blocking one captures, since any work on it would break that capture.
 * After a success, end with context_leave(&self->visit). */
forebay_status stream_visit_begin(CUstream stream, struct stream_visit *self);

#endif
