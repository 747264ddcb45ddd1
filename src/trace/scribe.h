/* A writer's insides: callers fill sheets, and its scribe thread empties them into the file. */
#ifndef FOREBAY_TRACE_SCRIBE_H
#define FOREBAY_TRACE_SCRIBE_H

#include "base/lock.h"
#include "trace/file.h"
#include "trace/format.h"

#include <pthread.h>

enum { SHARDS = 32 };

/* A chain of sheets in order of time. Threads share one only when there are more than SHARDS. */
struct shard {
    _Alignas(2 * CACHE_LINE_BYTES) struct lock lock;
    struct sheet *first, *last;
};

struct trace_writer {
    struct shard shards[SHARDS];
    uint64_t clock_offset_ns; /* from the monotonic clock to the local time of day */
    atomic_bool stopped;
    bool inherited; /* by a forked child, where its locks and its scribe mean nothing */

    /* Guards this group, and is never held with a shard's. */
    _Alignas(2 * CACHE_LINE_BYTES) pthread_mutex_t lock;
    pthread_cond_t for_scribe;
    pthread_cond_t for_callers;
    char *sheets;        /* addresses for all, touched as they are needed */
    size_t sheets_made;  /* so far */
    size_t sheets_taken; /* and not given back */
    struct sheet *spare;
    uint64_t flushes_asked, flushes_done;
    bool closing;

    struct trace_file file; /* this and text are the scribe's alone */
    char text[256 * KIB];
    pthread_t scribe;
    unsigned users; /* this and next are guarded by the lock of writer.c's list */
    struct trace_writer *next;
};

/* Once, on zeros. */
void scribe_init(struct trace_writer *writer);
forebay_status scribe_start(struct trace_writer *writer);
/* Stamps the entry with the time, and queues it. */
void scribe_put(struct trace_writer *writer, unsigned shard_index, struct entry entry);
void scribe_flush(struct trace_writer *writer);
/* After a flush, with no more entries to come. */
void scribe_end(struct trace_writer *writer);

#endif
