/* A caller only stores its row in a shard of its own, stamped with the monotonic clock: a shared counter
 * would cost more than all the rest. The writer thread takes every shard's rows at one instant, and merges
 * them by time. It has all signals blocked, so a file size limit or a closed pipe ends the trace, not the
 * program. */
#include "trace/writer_thread.h"

#include "base/error.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define BUFFER_BYTES (256 * MIB)       /* of rows that may wait for the writer thread before callers do */
#define LINGER_NS (NS_PER_SECOND / 10) /* how long a few rows may wait before they are written */
enum { WAKE_BATCHES = 2 * SHARDS };    /* With this many in use some must be full, so the thread is woken. */

/* ---- Callers ---- */

static NOINLINE struct batch *take_batch(struct trace_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    while (writer->batches_taken == BUFFER_BYTES / BATCH_BYTES)
        pthread_cond_wait(&writer->for_callers, &writer->lock);
    bool fresh = !writer->spare;
    struct batch *batch = writer->spare;
    if (fresh)
        batch = (struct batch *)(writer->batches + writer->batches_made++ * BATCH_BYTES);
    else
        writer->spare = batch->next;
    if (++writer->batches_taken == WAKE_BATCHES)
        pthread_cond_signal(&writer->for_writer_thread);
    pthread_mutex_unlock(&writer->lock);
#ifdef MADV_POPULATE_WRITE
    if (fresh)
        madvise(batch, BATCH_BYTES, MADV_POPULATE_WRITE); /* one trip to the kernel in place of 16 faults */
#endif
    batch->next = NULL;
    batch->count = 0;
    return batch;
}

void writer_thread_put(struct trace_writer *writer, unsigned shard_index, struct entry entry)
{
    struct shard *shard = &writer->shards[shard_index];
    lock_take(&shard->lock, RANK_NONE);
    if (unlikely(!shard->last || shard->last->count == COUNT_OF(shard->last->entries))) {
        lock_release(&shard->lock, RANK_NONE);
        struct batch *batch = take_batch(writer);
        lock_take(&shard->lock, RANK_NONE);
        *(shard->last ? &shard->last->next : &shard->first) = batch;
        shard->last = batch;
    }
    entry.time_ns = monotonic_ns() + writer->clock_offset_ns; /* under the lock: see take_rows */
    struct entry *place = &shard->last->entries[shard->last->count++];
    *place = entry;
    __builtin_prefetch(place + 4, 1); /* else the next lock waits for this store's cache miss */
    lock_release(&shard->lock, RANK_NONE);
}

void writer_thread_flush(struct trace_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    uint64_t wanted = ++writer->flushes_asked;
    pthread_cond_signal(&writer->for_writer_thread);
    while (writer->flushes_done < wanted)
        pthread_cond_wait(&writer->for_callers, &writer->lock);
    pthread_mutex_unlock(&writer->lock);
}

/* ---- The writer thread ---- */

/* Holds all the locks at once, so that every row left behind is later than every row taken. */
static size_t take_rows(struct trace_writer *writer, struct cursor cursors[SHARDS])
{
    size_t count = 0;
    for (size_t i = 0; i < SHARDS; i++)
        lock_take(&writer->shards[i].lock, RANK_NONE);
    for (struct shard *shard = writer->shards; shard < writer->shards + SHARDS; shard++) {
        if (shard->first)
            cursors[count++] = (struct cursor){shard->first->entries, shard->first};
        shard->first = shard->last = NULL;
        lock_release(&shard->lock, RANK_NONE);
    }
    return count;
}

static void append(struct trace_writer *writer, const char *text, size_t length)
{
    int error = atomic_load(&writer->stopped) ? 0 : trace_file_append(&writer->file, text, length);
    if (!error)
        return;
    atomic_store(&writer->stopped, true);
    dprintf(STDERR_FILENO, "forebay: the trace %s stops here: %s\n", writer->file.path, strerror(error));
}

static void give_back(struct trace_writer *writer, struct merge *merge)
{
    pthread_mutex_lock(&writer->lock);
    while (merge->spent) {
        struct batch *batch = merge->spent;
        merge->spent = batch->next;
        batch->next = writer->spare;
        writer->spare = batch;
        writer->batches_taken--;
    }
    pthread_cond_broadcast(&writer->for_callers);
    pthread_mutex_unlock(&writer->lock);
}

static void write_rows(struct trace_writer *writer)
{
    struct cursor cursors[SHARDS];
    struct merge merge = {cursors, take_rows(writer, cursors), NULL, &writer->written};
    while (merge.count) {
        append(writer, writer->text, trace_format(&merge, writer->text, sizeof writer->text));
        give_back(writer, &merge);
    }
}

static void *run_writer_thread(void *argument)
{
    struct trace_writer *writer = argument;
    if (!writer->file.written_bytes)
        append(writer, TRACE_FULL_HEADER, strlen(TRACE_FULL_HEADER));
    pthread_mutex_lock(&writer->lock);
    while (!writer->closing) {
        uint64_t due_ns = monotonic_ns() + LINGER_NS;
        struct timespec due = {(time_t)(due_ns / NS_PER_SECOND), (long)(due_ns % NS_PER_SECOND)};
        if (writer->flushes_done == writer->flushes_asked && writer->batches_taken < WAKE_BATCHES)
            pthread_cond_timedwait(&writer->for_writer_thread, &writer->lock, &due);
        uint64_t asked = writer->flushes_asked;
        pthread_mutex_unlock(&writer->lock);
        write_rows(writer);
        pthread_mutex_lock(&writer->lock);
        writer->flushes_done = asked;
        pthread_cond_broadcast(&writer->for_callers);
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

/* ---- Starting and stopping ---- */

void writer_thread_init(struct trace_writer *writer)
{
    struct timespec now;
    struct tm local = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    localtime_r(&now.tv_sec, &local);
    writer->clock_offset_ns = timespec_ns(now) + (uint64_t)local.tm_gmtoff * NS_PER_SECOND - monotonic_ns();

    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&writer->for_writer_thread, &monotonic);
    pthread_cond_init(&writer->for_callers, NULL);
    pthread_mutex_init(&writer->lock, NULL);
}

forebay_status writer_thread_start(struct trace_writer *writer)
{
    writer->batches =
        mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (writer->batches == MAP_FAILED)
        return fail_host_memory();
    /* Threads that fault on one huge page at once would each clear a copy of it. */
    madvise(writer->batches, BUFFER_BYTES, MADV_NOHUGEPAGE);
    writer->batches_made = 0;
    writer->spare = NULL;
    writer->closing = false;

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&writer->thread, NULL, run_writer_thread, writer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        return FOREBAY_OK;
    munmap(writer->batches, BUFFER_BYTES);
    return fail(FOREBAY_E_IO, "cannot start the trace's thread: %s", strerror(error));
}

void writer_thread_end(struct trace_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->closing = true;
    pthread_cond_signal(&writer->for_writer_thread);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->thread, NULL);
    munmap(writer->batches, BUFFER_BYTES);
}
