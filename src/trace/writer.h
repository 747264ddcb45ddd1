/* Writes an allocation log from any number of threads, in the order in which the calls happened. */
#ifndef FOREBAY_TRACE_WRITER_H
#define FOREBAY_TRACE_WRITER_H

#include "tags/tag.h"
#include "trace/log.h"

#include <forebay/forebay.h>

struct trace_writer;

/* Everyone in a process who opens one file shares its writer, and a later open carries the file on.
 * trace/file.h says which file a path names. Fails with FOREBAY_E_IO. */
forebay_status trace_writer_open(const char *path, struct trace_writer **writer);
/* Flushes. What is still open at exit is flushed then, and each later row at once. NULL is a no-op. */
void trace_writer_close(struct trace_writer *writer);

/* A number that stands for a pool's options in its calls. */
uint16_t trace_number_options(const struct options *options, int device, uint64_t device_bytes);

struct trace_call {
    enum trace_action action;
    uint64_t pointer;
    uint64_t bytes;
    forebay_stream stream;
    bool overflowed;
    struct tag tag;   /* zeros on a free */
    uint16_t options; /* or 0 */
};

/* Logs a call of this thread. For an order that replays, log an allocation after taking the block and a
 * free before giving it up. After a failed write, or in a forked child, it does nothing. */
void trace_write(struct trace_writer *writer, const struct trace_call *call);

/* Returns when every row logged so far is in the file. */
void trace_writer_flush(struct trace_writer *writer);

#endif
