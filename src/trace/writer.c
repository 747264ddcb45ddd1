/* The writers of a process: one for each file, kept through fork and exit. */
#include "trace/writer.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/process.h"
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

uint16_t trace_number_options(const struct options *options, int device, uint64_t device_bytes)
{
    char text[TRACE_OPTIONS_BYTES];
    struct options own = *options;
    own.device = device;
    options_format_for_trace(&own, device_bytes, machine_memory().total_bytes, text, sizeof text);
    return trace_options_id(text);
}

void trace_write(struct trace_writer *writer, const struct trace_call *call)
{
    static atomic_uint threads_seen;
    if (unlikely(!this_thread.id)) {
        this_thread.id = process_thread_id();
        this_thread.shard = atomic_fetch_add(&threads_seen, 1) % SHARDS;
    }
    /* Naming takes the loader's lock. The writer thread must not: a caller may hold it, and wait for a
     * flush. */
    if (unlikely(call->tag.stack))
        stack_text(call->tag.stack);
    if (likely(!atomic_load(&writer->stopped)))
        writer_thread_put(writer, this_thread.shard,
                          (struct entry){0, call->pointer, call->bytes, spell_stream(call->stream),
                                         this_thread.id, call->tag.label, call->tag.stack, call->options,
                                         (uint8_t)call->action, call->overflowed});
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

static forebay_status find_writer(const char *path, struct trace_writer **found)
{
    for (*found = writers; *found; *found = (*found)->next) {
        if (!(*found)->inherited && trace_file_is(&(*found)->file, path))
            return FOREBAY_OK;
    }
    struct trace_writer *writer = aligned_alloc(_Alignof(struct trace_writer), sizeof *writer);
    if (!writer)
        return fail_host_memory();
    memset(writer, 0, sizeof *writer);
    forebay_status status = trace_file_open(&writer->file, path, "trace", getenv(TRACE_KEEP_VARIABLE));
    if (status != FOREBAY_OK) {
        free(writer);
        return status;
    }
    writer_thread_init(writer);
    writer->next = writers;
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
