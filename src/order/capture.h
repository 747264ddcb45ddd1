/* Graph captures: tying a clock to a graph's life, and knowing when a wide fence would break a capture. */
#ifndef FOREBAY_ORDER_CAPTURE_H
#define FOREBAY_ORDER_CAPTURE_H

#include "driver/context.h"
#include "order/clock.h"

/* True when no PTDS or other blocking stream of the current context captures. Scales with threads. */
ALWAYS_INLINE bool no_blocking_stream_captures(void)
{
    CUstreamCaptureStatus status;
    return driver.cuStreamIsCapturing(CU_STREAM_LEGACY, &status) == CUDA_SUCCESS;
}

/* The clock stands still from now on, and closes, finished, when graph can no longer run. */
forebay_status capture_tie_clock(CUgraph graph, struct clock *clock);

/* Keeps context fences away until the capture on stream ends. */
forebay_status capture_watch(const struct context *context, CUstream stream, uint64_t capture_id);

/* Of a watched capture, from any thread. */
enum capture_state { CAPTURE_ENDED, CAPTURE_OPEN, CAPTURE_UNKNOWN /* the driver would not say */ };
enum capture_state capture_state(const struct context *context, uint64_t capture_id);

/* Brackets a wide fence in the current context. When begin returns false the fence would break a capture,
 * or the program holds wide fences off: do not fence, and do not end. */
enum wide_fence { WIDE_LEGACY, WIDE_CONTEXT };
bool wide_fence_begin(const struct context *context, enum wide_fence fence);
void wide_fence_end(void);
/* Begins a record on a stream that the call has not named, which the program's hold forbids too. */
bool unnamed_record_begin(void);

#endif
