/* One row of an allocation log in RMM's format: Thread,Time,Action,Pointer,Size,Stream. */
#ifndef FOREBAY_TRACE_LOG_H
#define FOREBAY_TRACE_LOG_H

#include "base/monotonic.h"
#include "base/words.h"

#define TRACE_HEADER "Thread,Time,Action,Pointer,Size,Stream\n"
/* What forebay writes: format 2 of docs/traces.md. */
#define TRACE_FULL_HEADER "Thread,Time,Action,Pointer,Size,Stream,Location,Label,Stack,Options\n"

enum trace_action { TRACE_ALLOCATE, TRACE_FREE, TRACE_FAILURE };

/* The Stream column holds a handle or one of these. They are part of the stored format. The last two are
 * forebay's own: to RMM's tools they are handles like any other, and no real stream has them. */
#define TRACE_STREAM_LEGACY UINT64_C(0x1)
#define TRACE_STREAM_PER_THREAD UINT64_C(0x2)
#define TRACE_STREAM_ORIGIN UINT64_C(0xfffffffffffffff0)
#define TRACE_STREAM_ALL UINT64_C(0xfffffffffffffff1) /* on an allocation: a ready-now block */

#define NS_PER_DAY (86400 * NS_PER_SECOND)
#define TRACE_NO_TIME UINT64_MAX

struct trace_row {
    uint64_t thread;  /* 0 in a log without that column */
    uint64_t time_ns; /* since a midnight, or TRACE_NO_TIME */
    uint64_t pointer;
    uint64_t bytes;
    uint64_t stream;
    enum trace_action action;
    bool overflowed;
    struct slice label, stack, options; /* the fields as they stand, until the next row is read */
};

#endif
