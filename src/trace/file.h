/* The file that a process traces or dumps to. Processes inherit one option, so each must find a file of its
 * own. */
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
 * log.csv becomes log.PID.csv. The file stays this process's until the descriptor is closed. With
 * keep_contents, so it does if the file holds anything. kind is a word for messages, here and below. */
forebay_status trace_file_open(struct trace_file *file, const char *path, const char *kind,
                               bool keep_contents);
/* Makes path absolute, for a file that is opened when the program may have changed its directory. */
forebay_status trace_file_anchor(char path[PATH_MAX], const char *kind);
/* Fails if the file, whose path is absolute, could not be written. It makes no file. */
forebay_status trace_file_check(const char *path, const char *kind);
/* For a launcher: makes or empties the file, unless a running process has it. Returns 0, or an errno. */
int trace_file_clear(const char *path);
/* Whether path leads to this file, by either of those names. */
bool trace_file_is(const struct trace_file *file, const char *path);
/* Appends whole rows. Returns 0, or an errno with the file cut back to the end of a row. */
int trace_file_append(struct trace_file *file, const char *text, size_t bytes);

#endif
