/* The file that a process traces to. Processes inherit one option, so each must find a file of its own. */
#ifndef FOREBAY_TRACE_FILE_H
#define FOREBAY_TRACE_FILE_H

#include "base/base.h"

#include <forebay/forebay.h>
#include <limits.h>

/* While this variable is set, a file that holds anything counts as another process's. It is for a launcher
 * that has emptied the file, and whose children may run one after the other. */
#define TRACE_KEEP_VARIABLE "FOREBAY_TRACE_KEEP"

struct trace_file {
    int descriptor;
    uint64_t written_bytes;
    char path[PATH_MAX];
};

/* Opens path, with the process id in place of "%p", and empties it. If another process is tracing to it,
 * log.csv becomes log.PID.csv. The file stays this process's until the descriptor is closed. */
forebay_status trace_file_open(struct trace_file *file, const char *path);
/* For a launcher: makes or empties the file, unless a running process has it. Returns 0, or an errno. */
int trace_file_clear(const char *path);
/* Whether path leads to this file, by either of those names. */
bool trace_file_is(const struct trace_file *file, const char *path);
/* Appends whole rows. Returns 0, or an errno with the file cut back to the end of a row. */
int trace_file_append(struct trace_file *file, const char *text, size_t bytes);

#endif
