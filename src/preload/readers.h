/* Lets any number of threads use something that another may destroy, without sharing a cache line.
 * The destroyer hides the thing, waits for the readers who may have seen it, and only then destroys it. */
#ifndef FOREBAY_PRELOAD_READERS_H
#define FOREBAY_PRELOAD_READERS_H

#include "preload/service.h"

extern THREAD_LOCAL atomic_uint *reader_own_count;
atomic_uint *reader_take_count(void);

/* A thread is a reader from reader_enter to reader_leave. The pairs may nest. */
static inline void reader_enter(void)
{
    atomic_fetch_add(likely(reader_own_count) ? reader_own_count : reader_take_count(), 1);
}

static inline void reader_leave(void)
{
    atomic_fetch_sub(reader_own_count, 1);
}

/* Returns when every thread that was a reader at the call has left. The caller must not be a reader. */
void readers_wait(void);

#endif
