/* A caller only stores its row in a shard of its own, stamped with the monotonic clock: a shared counter
 * would cost more than all the rest. The scribe takes every shard's rows at one instant, and merges them by
 * time. It has all signals blocked, so a file size limit or a closed pipe ends the trace, not the program. */
#include "trace/scribe.h"

#include "base/error.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define BUFFER_BYTES (256 * MIB)       /* of rows that may wait for the scribe before callers do */
#define LINGER_NS (NS_PER_SECOND / 10) /* how long it leaves a few rows alone */
enum { WAKE_SHEETS = 2 * SHARDS };     /* so many mean that some are full */

/* ---- Callers ---- */

static NOINLINE struct sheet *take_sheet(struct trace_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    while (writer->sheets_taken == BUFFER_BYTES / SHEET_BYTES)
        pthread_cond_wait(&writer->for_callers, &writer->lock);
    bool fresh = !writer->spare;
    struct sheet *sheet = writer->spare;
    if (fresh)
        sheet = (struct sheet *)(writer->sheets + writer->sheets_made++ * SHEET_BYTES);
    else
        writer->spare = sheet->next;
    if (++writer->sheets_taken == WAKE_SHEETS)
        pthread_cond_signal(&writer->for_scribe);
    pthread_mutex_unlock(&writer->lock);
#ifdef MADV_POPULATE_WRITE
    if (fresh)
        madvise(sheet, SHEET_BYTES, MADV_POPULATE_WRITE); /* one trip to the kernel in place of 16 faults */
#endif
    sheet->next = NULL;
    sheet->count = 0;
    return sheet;
}

void scribe_put(struct trace_writer *writer, unsigned shard_index, struct entry entry)
{
    struct shard *shard = &writer->shards[shard_index];
    lock_take(&shard->lock);
    if (unlikely(!shard->last || shard->last->count == COUNT_OF(shard->last->entries))) {
        lock_release(&shard->lock);
        struct sheet *sheet = take_sheet(writer);
        lock_take(&shard->lock);
        *(shard->last ? &shard->last->next : &shard->first) = sheet;
        shard->last = sheet;
    }
    entry.time_ns = monotonic_ns() + writer->clock_offset_ns; /* under the lock: see take_rows */
    struct entry *place = &shard->last->entries[shard->last->count++];
    *place = entry;
    __builtin_prefetch(place + 4, 1); /* else the next lock waits for this store's cache miss */
    lock_release(&shard->lock);
}

void scribe_flush(struct trace_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    uint64_t wanted = ++writer->flushes_asked;
    pthread_cond_signal(&writer->for_scribe);
    while (writer->flushes_done < wanted)
        pthread_cond_wait(&writer->for_callers, &writer->lock);
    pthread_mutex_unlock(&writer->lock);
}

/* ---- The scribe ---- */

/* Holds all the locks at once, so that every row left behind is later than every row taken. */
static size_t take_rows(struct trace_writer *writer, struct cursor cursors[SHARDS])
{
    size_t count = 0;
    for (size_t i = 0; i < SHARDS; i++)
        lock_take(&writer->shards[i].lock);
    for (struct shard *shard = writer->shards; shard < writer->shards + SHARDS; shard++) {
        if (shard->first)
            cursors[count++] = (struct cursor){shard->first->entries, shard->first};
        shard->first = shard->last = NULL;
        lock_release(&shard->lock);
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
        struct sheet *sheet = merge->spent;
        merge->spent = sheet->next;
        sheet->next = writer->spare;
        writer->spare = sheet;
        writer->sheets_taken--;
    }
    pthread_cond_broadcast(&writer->for_callers);
    pthread_mutex_unlock(&writer->lock);
}

static void write_rows(struct trace_writer *writer)
{
    struct cursor cursors[SHARDS];
    struct merge merge = {cursors, take_rows(writer, cursors), NULL};
    while (merge.count) {
        append(writer, writer->text, trace_format(&merge, writer->text, sizeof writer->text));
        give_back(writer, &merge);
    }
}

static void *run_scribe(void *argument)
{
    struct trace_writer *writer = argument;
    if (!writer->file.written_bytes)
        append(writer, TRACE_HEADER, strlen(TRACE_HEADER));
    pthread_mutex_lock(&writer->lock);
    while (!writer->closing) {
        uint64_t due_ns = monotonic_ns() + LINGER_NS;
        struct timespec due = {(time_t)(due_ns / NS_PER_SECOND), (long)(due_ns % NS_PER_SECOND)};
        if (writer->flushes_done == writer->flushes_asked && writer->sheets_taken < WAKE_SHEETS)
            pthread_cond_timedwait(&writer->for_scribe, &writer->lock, &due);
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

/* ---- Its life ---- */

void scribe_init(struct trace_writer *writer)
{
    struct timespec now;
    struct tm local = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    localtime_r(&now.tv_sec, &local);
    writer->clock_offset_ns = timespec_ns(now) + (uint64_t)local.tm_gmtoff * NS_PER_SECOND - monotonic_ns();

    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&writer->for_scribe, &monotonic);
    pthread_cond_init(&writer->for_callers, NULL);
    pthread_mutex_init(&writer->lock, NULL);
}

forebay_status scribe_start(struct trace_writer *writer)
{
    writer->sheets =
        mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (writer->sheets == MAP_FAILED)
        return fail_host_memory();
    /* Threads that fault on one huge page at once would each clear a copy of it. */
    madvise(writer->sheets, BUFFER_BYTES, MADV_NOHUGEPAGE);
    writer->sheets_made = 0;
    writer->spare = NULL;
    writer->closing = false;

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&writer->scribe, NULL, run_scribe, writer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        return FOREBAY_OK;
    munmap(writer->sheets, BUFFER_BYTES);
    return fail(FOREBAY_E_IO, "cannot start the trace's thread: %s", strerror(error));
}

void scribe_end(struct trace_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->closing = true;
    pthread_cond_signal(&writer->for_scribe);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->scribe, NULL);
    munmap(writer->sheets, BUFFER_BYTES);
}
