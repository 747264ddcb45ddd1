/* A file as lines, ended by LF, CRLF or CR, and a line as fields. */
#ifndef FOREBAY_TRACE_LINES_H
#define FOREBAY_TRACE_LINES_H

#include "base/words.h"
#include "trace/reader.h"

#define LINE_MOST_BYTES (64 * KIB)

/* Starts as zeros, but for file. */
struct lines {
    FILE *file;
    uint64_t number;     /* of the last line given */
    bool unended;        /* that line is the file's last, and has no end */
    bool goes_on;        /* only a piece of it was given, and more follows */
    bool is_later_piece; /* what was given follows such a piece */
    bool drained;
    size_t begin, end; /* what is unread in buffer */
    uint64_t passed;   /* line ends before begin */
    size_t last_begin; /* where the last line given starts */
    char buffer[4 * LINE_MOST_BYTES];
};

/* The line is valid until the next call. A quoted field may hold line ends. A line that is too long, or
 * has a quote that is not closed, gives TRACE_BAD and stays unread. */
enum trace_read lines_next(struct lines *lines, char delimiter, struct slice *line);
/* The same for text of any kind: quotes mean nothing, and a line that is too long comes in pieces. */
enum trace_read lines_next_piece(struct lines *lines, struct slice *line);
/* Makes the whole line that was just given unread again. */
void lines_step_back(struct lines *lines);
/* Leaves the message that the last line is too long. */
void lines_refuse_length(const struct lines *lines);

/* Takes the next field from line, trimmed and without its quotes. After the last, line.begin is NULL. */
struct slice take_field(struct slice *line, char delimiter);

#endif
