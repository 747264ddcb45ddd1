/* Whether the branches of a graph capture have all been joined into one stream. */
#ifndef FOREBAY_ORDER_JOINED_H
#define FOREBAY_ORDER_JOINED_H

#include "driver/driver.h"

/* Whether everything captured so far, on any stream of this stream's capture, ends before the stream's next
 * node starts. False for a stream that is not capturing, and after any failure; it keeps no error message.
 * It adds nothing to the capture and does not break it. It reads the whole graph, in O(n log n) for n nodes
 * and edges. CUDA does not lock a graph, so no other thread should be adding to this capture meanwhile. */
bool capture_is_joined(CUstream stream);

#endif
