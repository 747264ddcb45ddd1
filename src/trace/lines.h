/* A file as lines, ended by LF, CRLF or CR, and a line as fields. */
#ifndef FOREBAY_TRACE_LINES_H
#define FOREBAY_TRACE_LINES_H

#include "base/words.h"
#include "trace/reader.h"

#define LINE_MOST_BYTES (64 * KIB)

/* Starts as zeros, but for file. */
struct lines {
    FILE *file;
    uint64_t number; /* of the last line given */
    bool unended;    /* that line is the file's last, and has no end */
    bool drained;
    size_t begin, end; /* what is unread in buffer */
    uint64_t passed;   /* line ends before begin */
    char buffer[4 * LINE_MOST_BYTES];
};

/* The line is valid until the next call. With a delimiter other than 0, a quoted field may hold line ends. */
enum trace_read lines_next(struct lines *lines, char delimiter, struct slice *line);

/* Takes the next field from line, trimmed and without its quotes. After the last, line.begin is NULL. */
struct slice take_field(struct slice *line, char delimiter);

#endif
