/* Writes an allocation log from any number of threads, in the order in which the calls happened. */
#ifndef FOREBAY_TRACE_WRITER_H
#define FOREBAY_TRACE_WRITER_H

#include "trace/log.h"

#include <forebay/forebay.h>

struct trace_writer;

/* Everyone in a process who opens one file shares its writer, and a later open carries the file on.
 * trace/file.h says which file a path names. The first open decides whether it has the column Location. Fails
 * with FOREBAY_E_IO. */
forebay_status trace_writer_open(const char *path, bool with_location, struct trace_writer **writer);
/* Flushes. What is still open at exit is flushed then, and each later row at once. NULL is a no-op. */
void trace_writer_close(struct trace_writer *writer);

/* Logs a call of this thread. For an order that replays, log an allocation after taking the block and a
 * free before giving it up. After a failed write, or in a forked child, it does nothing. */
void trace_write(struct trace_writer *writer, enum trace_action action, uint64_t pointer, uint64_t bytes,
                 forebay_stream stream, bool overflowed);

/* Returns when every row logged so far is in the file. */
void trace_writer_flush(struct trace_writer *writer);

#endif
