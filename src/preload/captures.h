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

/* Whether a call on stream must go to the driver, which will capture it or refuse it because of a capture. */
static inline bool captures_include(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return unlikely(captures_open()) &&
           (driver.cuStreamIsCapturing(stream, &status) || status != CU_STREAM_CAPTURE_STATUS_NONE);
}

/* Keeps captures from beginning until captures_admit. Returns false, and holds nothing, if one is open. */
bool captures_exclude(void);
void captures_admit(void);

/* These two go around the driver's call that begins a capture. The first waits until no wait for a whole
 * context is under way. The second takes that call's result, and returns it. */
void captures_before_begin(void);
CUresult captures_after_begin(CUresult result, CUstream stream);
/* Notes the end of the capture that began on the stream, if there is one. */
void captures_end(CUstream stream);
/* Notes the end of every capture of a context that has ended. */
void captures_forget(unsigned long long context_id);

#endif
