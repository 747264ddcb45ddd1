/* A writer's insides: callers fill batches, and its writer thread empties them into the file. */
#ifndef FOREBAY_TRACE_WRITER_THREAD_H
#define FOREBAY_TRACE_WRITER_THREAD_H

#include "base/lock.h"
#include "trace/file.h"
#include "trace/format.h"

#include <pthread.h>

enum { SHARDS = 32 };

/* A chain of batches in order of time. Threads share one only when there are more than SHARDS. */
struct shard {
    _Alignas(2 * CACHE_LINE_BYTES) struct lock lock;
    struct batch *first, *last;
};

struct trace_writer {
    struct shard shards[SHARDS];
    uint64_t clock_offset_ns; /* from the monotonic clock to the local time of day */
    atomic_bool stopped;
    bool inherited; /* set in a forked child, where its locks and its writer thread mean nothing */

    /* Guards this group, and is never held with a shard's. */
    _Alignas(2 * CACHE_LINE_BYTES) pthread_mutex_t lock;
    pthread_cond_t for_writer_thread;
    pthread_cond_t for_callers;
    char *batches;        /* addresses for every batch, touched only when it is first used */
    size_t batches_made;  /* so far */
    size_t batches_taken; /* and not given back */
    struct batch *spare;
    uint64_t flushes_asked, flushes_done;
    bool closing;

    struct trace_file file; /* this and the next two are the writer thread's alone */
    struct written written;
    char text[256 * KIB];
    pthread_t thread;
    unsigned users; /* this and next are guarded by the lock of writer.c's list */
    struct trace_writer *next;
};

/* Call it once, on a zeroed writer. */
void writer_thread_init(struct trace_writer *writer);
forebay_status writer_thread_start(struct trace_writer *writer);
/* Stamps the entry with the time, and queues it. */
void writer_thread_put(struct trace_writer *writer, unsigned shard_index, struct entry entry);
void writer_thread_flush(struct trace_writer *writer);
/* Stops the thread. Flush first, and add no entry afterwards. */
void writer_thread_end(struct trace_writer *writer);

#endif
