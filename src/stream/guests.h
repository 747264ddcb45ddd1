/* The streams of other contexts, which a pinned pool accepts because its memory is portable. */
#ifndef FOREBAY_STREAM_GUESTS_H
#define FOREBAY_STREAM_GUESTS_H

#include "stream/stream.h"

/* Renames a stream of the context with this handle, so that its lane is a guest's. */
forebay_status guest_name_lane(struct streams *streams, CUcontext handle, struct lane_name *name);
bool lane_is_guest(const struct lane *lane);

/* Both take a guest's lane and need the pool's context entered. */

/* Records behind the lane's own stream, unless that is capturing. A failure costs only memory. */
void guest_record(struct lane *lane, CUstream stream);
/* Records behind a wide fence in the lane's context, unless a capture or a hold forbids that. */
forebay_status guest_fence(struct lane *lane, enum wide_fence fence, bool *forbidden);

/* Forgets them all. It makes no driver call unless the pool's context is alive. */
void guests_close(struct streams *streams, bool context_alive);

#endif
