/* The writers of a process: one for each file, kept through fork and exit. */
#include "trace/writer.h"

#include "base/error.h"
#include "trace/writer_thread.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A writer outlives its users, so that the file stays this process's. */
static pthread_mutex_t writers_lock = PTHREAD_MUTEX_INITIALIZER;
static struct trace_writer *writers;
static atomic_bool exiting;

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
                 forebay_stream stream, bool overflowed)
{
    static atomic_uint threads_seen;
    if (unlikely(!this_thread.id)) {
        this_thread.id = (uint32_t)gettid();
        this_thread.shard = atomic_fetch_add(&threads_seen, 1) % SHARDS;
    }
    if (likely(!atomic_load(&writer->stopped)))
        writer_thread_put(writer, this_thread.shard,
                          (struct entry){0, pointer, bytes, spell_stream(stream), this_thread.id,
                                         (uint8_t)action, overflowed});
    if (unlikely(atomic_load(&exiting)))
        trace_writer_flush(writer);
}

void trace_writer_flush(struct trace_writer *writer)
{
    if (!writer->inherited)
        writer_thread_flush(writer);
}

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

static forebay_status find_writer(const char *path, bool with_location, struct trace_writer **found)
{
    for (*found = writers; *found; *found = (*found)->next) {
        if (!(*found)->inherited && trace_file_is(&(*found)->file, path))
            return FOREBAY_OK;
    }
    struct trace_writer *writer = aligned_alloc(_Alignof(struct trace_writer), sizeof *writer);
    if (!writer)
        return fail_host_memory();
    memset(writer, 0, sizeof *writer);
    forebay_status status = trace_file_open(&writer->file, path);
    if (status != FOREBAY_OK) {
        free(writer);
        return status;
    }
    writer->has_location = with_location;
    writer_thread_init(writer);
    writer->next = writers;
    *found = writers = writer;
    return FOREBAY_OK;
}

forebay_status trace_writer_open(const char *path, bool with_location, struct trace_writer **writer)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_process);

    struct trace_writer *found = NULL;
    lock_writers();
    forebay_status status = find_writer(path, with_location, &found);
    if (found && !found->users)
        status = writer_thread_start(found);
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
        writer_thread_end(writer);
    unlock_writers();
}
