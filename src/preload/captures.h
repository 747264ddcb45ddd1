/* Graph captures that the program has open. A wait for a whole context breaks every capture in it, so the
 * library makes one only while there is none, and a capture begins only once those waits have ended. */
#ifndef FOREBAY_PRELOAD_CAPTURES_H
#define FOREBAY_PRELOAD_CAPTURES_H

#include "driver/driver.h"

extern atomic_uint captures_open_count;

static inline bool captures_open(void)
{
    return atomic_load(&captures_open_count) != 0;
}

/* Whether a call on stream is the driver's to capture, or to refuse on account of a capture. */
static inline bool captures_include(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return unlikely(captures_open()) &&
           (driver.cuStreamIsCapturing(stream, &status) || status != CU_STREAM_CAPTURE_STATUS_NONE);
}

/* Keeps captures from beginning until captures_admit. Returns false, and holds nothing, if one is open. */
bool captures_exclude(void);
void captures_admit(void);

/* The context's captures end with it. */
void captures_forget(unsigned long long context_id);

#endif
