/* Threads put rows in shards of their own, stamped with the monotonic clock: a shared counter would cost
 * more than all the rest. The thread that fills a shard takes every shard's rows at one instant, and merges
 * them into text while the others go on. A scribe thread writes the texts in the order of those instants.
 * It has all signals blocked, so a file size limit or a closed pipe ends the trace and not the program. */
#include "trace/writer.h"

#include "base/error.h"
#include "trace/file.h"
#include "trace/format.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SHARDS = 32, SHARD_ROWS = 2048 };
#define BACKLOG_BYTES (256 * MIB)      /* text that may wait for the disk before callers do */
#define LINGER_NS (NS_PER_SECOND / 10) /* how long a row may stay in its shard */

struct rows {
    struct trace_row *row; /* SHARD_ROWS of them, or NULL */
    size_t count;
};

struct shard {
    _Alignas(2 * CACHE_LINE_BYTES) pthread_mutex_t lock;
    struct rows rows;
};

/* Takes the shards' rows in exchange for its own empty arrays. */
struct harvest {
    struct harvest *next;
    struct rows rows[SHARDS];
};

struct text {
    struct text *next;
    char *bytes;
    size_t length;
    bool ready;
};

struct trace_writer {
    struct shard shards[SHARDS];
    uint64_t clock_offset_ns; /* from the monotonic clock to the local time of day */
    atomic_bool stopped;
    bool inherited; /* by a forked child, where its locks and its scribe mean nothing */

    _Alignas(2 * CACHE_LINE_BYTES) pthread_mutex_t lock; /* taken before a shard's; guards the next group */
    pthread_cond_t for_scribe;
    pthread_cond_t for_callers;
    struct text *first, *last;
    struct harvest *spare;
    uint64_t texts_begun, texts_written, backlog_bytes;
    bool closing;

    struct trace_file file; /* the scribe's alone */
    pthread_t scribe;
    unsigned users; /* this and next are guarded by writers_lock */
    struct trace_writer *next;
};

/* A writer outlives its users, so that the file stays this process's. */
static pthread_mutex_t writers_lock = PTHREAD_MUTEX_INITIALIZER;
static struct trace_writer *writers;
static atomic_bool exiting;

static uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static void stop(struct trace_writer *writer, int error)
{
    if (!atomic_exchange(&writer->stopped, true))
        (void)dprintf(STDERR_FILENO, "forebay: the trace %s stops here: %s\n", writer->file.path,
                      strerror(error));
}

/* ---- From shards to texts ---- */

/* Holds all the locks at once, so that every row left behind is later than every row taken. */
static size_t take_rows(struct trace_writer *writer, struct harvest *harvest)
{
    size_t total = 0;
    for (size_t i = 0; i < SHARDS; i++)
        pthread_mutex_lock(&writer->shards[i].lock);
    for (size_t i = 0; i < SHARDS; i++) {
        struct rows taken = writer->shards[i].rows;
        harvest->rows[i].count = 0;
        if (taken.count) {
            writer->shards[i].rows = harvest->rows[i];
            harvest->rows[i] = taken;
            total += taken.count;
        }
        pthread_mutex_unlock(&writer->shards[i].lock);
    }
    return total;
}

static size_t format_harvest(const struct harvest *harvest, char *bytes)
{
    struct trace_run runs[SHARDS];
    size_t count = 0;
    for (const struct rows *rows = harvest->rows; rows < harvest->rows + SHARDS; rows++) {
        if (rows->count)
            runs[count++] = (struct trace_run){rows->row, rows->row + rows->count};
    }
    return trace_format(runs, count, bytes);
}

/* Queues all rows so far as one text. Called with the writer's lock, which it drops while it formats. */
static void gather(struct trace_writer *writer)
{
    if (!writer->spare)
        writer->spare = calloc(1, sizeof *writer->spare);
    struct harvest *harvest = writer->spare;
    struct text *text = calloc(1, sizeof *text);
    if (!harvest || !text)
        stop(writer, ENOMEM);
    size_t rows = harvest && text ? take_rows(writer, harvest) : 0;
    if (!rows) {
        free(text);
        return;
    }
    writer->spare = harvest->next;
    *(writer->first ? &writer->last->next : &writer->first) = text;
    writer->last = text;
    writer->texts_begun++;

    pthread_mutex_unlock(&writer->lock);
    text->bytes = malloc(rows * TRACE_ROW_MOST_BYTES);
    text->length = text->bytes ? format_harvest(harvest, text->bytes) : 0;
    pthread_mutex_lock(&writer->lock);

    text->ready = true;
    writer->backlog_bytes += text->length;
    harvest->next = writer->spare;
    writer->spare = harvest;
    pthread_cond_signal(&writer->for_scribe);
}

static bool shard_is_full(struct shard *shard)
{
    pthread_mutex_lock(&shard->lock);
    bool full = shard->rows.count == SHARD_ROWS;
    pthread_mutex_unlock(&shard->lock);
    return full;
}

static NOINLINE void make_room(struct trace_writer *writer, struct shard *shard)
{
    pthread_mutex_lock(&writer->lock);
    while (writer->backlog_bytes > BACKLOG_BYTES)
        pthread_cond_wait(&writer->for_callers, &writer->lock);
    if (shard_is_full(shard))
        gather(writer);
    pthread_mutex_unlock(&writer->lock);
}

static bool shard_put(struct trace_writer *writer, struct shard *shard, struct trace_row *row)
{
    pthread_mutex_lock(&shard->lock);
    struct rows *rows = &shard->rows;
    if (unlikely(!rows->row))
        rows->row = malloc(SHARD_ROWS * sizeof *rows->row);
    bool has_room = rows->row && rows->count < SHARD_ROWS;
    if (likely(has_room)) {
        row->time_ns =
            clock_ns(CLOCK_MONOTONIC) + writer->clock_offset_ns; /* under the lock: see take_rows */
        rows->row[rows->count++] = *row;
    } else if (!rows->row) {
        stop(writer, ENOMEM);
    }
    pthread_mutex_unlock(&shard->lock);
    return has_room;
}

static uint64_t spell_stream(forebay_stream stream)
{
    if (stream == FOREBAY_STREAM_ORIGIN)
        return TRACE_STREAM_ORIGIN;
    if (stream == FOREBAY_STREAM_ALL)
        return TRACE_STREAM_ALL;
    return stream ? (uintptr_t)stream : TRACE_STREAM_LEGACY;
}

static _Thread_local struct {
    uint32_t id;
    uint32_t shard;
} this_thread;

void trace_write(struct trace_writer *writer, enum trace_action action, uint64_t pointer, uint64_t bytes,
                 forebay_stream stream)
{
    static atomic_uint threads_seen;
    if (unlikely(!this_thread.id)) {
        this_thread.id = (uint32_t)gettid();
        this_thread.shard = atomic_fetch_add(&threads_seen, 1) % SHARDS;
    }
    struct shard *shard = &writer->shards[this_thread.shard];
    struct trace_row row = {this_thread.id, 0, pointer, bytes, spell_stream(stream), action};
    while (!atomic_load(&writer->stopped) && !shard_put(writer, shard, &row))
        make_room(writer, shard);
    if (unlikely(atomic_load(&exiting)))
        trace_writer_flush(writer);
}

void trace_writer_flush(struct trace_writer *writer)
{
    if (writer->inherited)
        return;
    pthread_mutex_lock(&writer->lock);
    gather(writer);
    uint64_t wanted = writer->texts_begun;
    while (writer->texts_written < wanted)
        pthread_cond_wait(&writer->for_callers, &writer->lock);
    pthread_mutex_unlock(&writer->lock);
}

/* ---- From texts to the file ---- */

static void append(struct trace_writer *writer, const char *bytes, size_t length)
{
    if (atomic_load(&writer->stopped))
        return;
    int error = bytes ? trace_file_append(&writer->file, bytes, length) : ENOMEM;
    if (error)
        stop(writer, error);
}

static void write_first_text(struct trace_writer *writer)
{
    struct text *text = writer->first;
    writer->first = text->next;
    pthread_mutex_unlock(&writer->lock);
    append(writer, text->bytes, text->length);
    free(text->bytes);
    pthread_mutex_lock(&writer->lock);
    writer->backlog_bytes -= text->length;
    writer->texts_written++;
    free(text);
    pthread_cond_broadcast(&writer->for_callers);
}

static void *scribe(void *argument)
{
    struct trace_writer *writer = argument;
    if (!writer->file.written_bytes)
        append(writer, TRACE_HEADER, strlen(TRACE_HEADER));
    pthread_mutex_lock(&writer->lock);
    writer->texts_written++;
    pthread_cond_broadcast(&writer->for_callers);
    while (!writer->closing) {
        if (writer->first && writer->first->ready) {
            write_first_text(writer);
            continue;
        }
        uint64_t due_ns = clock_ns(CLOCK_MONOTONIC) + LINGER_NS;
        struct timespec due = {(time_t)(due_ns / NS_PER_SECOND), (long)(due_ns % NS_PER_SECOND)};
        if (pthread_cond_timedwait(&writer->for_scribe, &writer->lock, &due) == ETIMEDOUT)
            gather(writer);
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

static forebay_status start_scribe(struct trace_writer *writer)
{
    sigset_t all;
    sigset_t before;
    writer->closing = false;
    writer->texts_written = 0;
    writer->texts_begun = 1; /* the header */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&writer->scribe, NULL, scribe, writer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? fail(FOREBAY_E_IO, "cannot start the trace's thread: %s", strerror(error)) : FOREBAY_OK;
}

static void end_scribe(struct trace_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->closing = true;
    pthread_cond_signal(&writer->for_scribe);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->scribe, NULL);

    for (size_t i = 0; i < SHARDS; i++) {
        free(writer->shards[i].rows.row);
        writer->shards[i].rows = (struct rows){0};
    }
    while (writer->spare) {
        struct harvest *harvest = writer->spare;
        writer->spare = harvest->next;
        for (size_t i = 0; i < SHARDS; i++)
            free(harvest->rows[i].row);
        free(harvest);
    }
}

/* ---- The writers of the process ---- */

static void lock_writers(void)
{
    pthread_mutex_lock(&writers_lock);
}

static void unlock_writers(void)
{
    pthread_mutex_unlock(&writers_lock);
}

static void disown_writers(void)
{
    for (struct trace_writer *writer = writers; writer; writer = writer->next) {
        if (!writer->inherited)
            close(writer->file.descriptor);
        writer->inherited = true;
        atomic_store(&writer->stopped, true);
    }
    this_thread.id = 0;
    unlock_writers();
}

static void flush_at_exit(void)
{
    atomic_store(&exiting, true);
    lock_writers();
    for (struct trace_writer *writer = writers; writer; writer = writer->next) {
        if (writer->users)
            trace_writer_flush(writer);
    }
    unlock_writers();
}

static void watch_process(void)
{
    pthread_atfork(lock_writers, unlock_writers, disown_writers);
    (void)atexit(flush_at_exit);
}

static uint64_t clock_offset_ns(void)
{
    uint64_t real_ns = clock_ns(CLOCK_REALTIME);
    time_t seconds = (time_t)(real_ns / NS_PER_SECOND);
    struct tm local = {0};
    localtime_r(&seconds, &local);
    return real_ns + (uint64_t)local.tm_gmtoff * NS_PER_SECOND - clock_ns(CLOCK_MONOTONIC);
}

static forebay_status find_writer(const char *path, struct trace_writer **found)
{
    for (*found = writers; *found; *found = (*found)->next) {
        if (!(*found)->inherited && trace_file_is(&(*found)->file, path))
            return FOREBAY_OK;
    }
    struct trace_writer *writer = aligned_alloc(_Alignof(struct trace_writer), sizeof *writer);
    if (!writer)
        return fail_host_memory();
    *writer = (struct trace_writer){.clock_offset_ns = clock_offset_ns(), .next = writers};
    forebay_status status = trace_file_open(&writer->file, path);
    if (status != FOREBAY_OK) {
        free(writer);
        return status;
    }
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&writer->for_scribe, &monotonic);
    pthread_cond_init(&writer->for_callers, NULL);
    pthread_mutex_init(&writer->lock, NULL);
    for (size_t i = 0; i < SHARDS; i++)
        pthread_mutex_init(&writer->shards[i].lock, NULL);
    *found = writers = writer;
    return FOREBAY_OK;
}

forebay_status trace_writer_open(const char *path, struct trace_writer **writer)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_process);

    struct trace_writer *found = NULL;
    lock_writers();
    forebay_status status = find_writer(path, &found);
    if (found && !found->users)
        status = start_scribe(found);
    if (found && status == FOREBAY_OK) {
        found->users++;
        *writer = found;
    }
    unlock_writers();
    return status;
}

void trace_writer_close(struct trace_writer *writer)
{
    if (!writer || writer->inherited)
        return;
    lock_writers();
    trace_writer_flush(writer);
    if (--writer->users == 0)
        end_scribe(writer);
    unlock_writers();
}
