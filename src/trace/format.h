/* Turns runs of rows, each in order of time, into the text of a log. */
#ifndef FOREBAY_TRACE_FORMAT_H
#define FOREBAY_TRACE_FORMAT_H

#include "trace/log.h"

enum { TRACE_ROW_MOST_BYTES = 120 };

struct trace_run {
    const struct trace_row *next;
    const struct trace_row *end;
};

/* Merges the runs, none of them empty, by time, and uses them up. Returns the length of the text. */
size_t trace_format(struct trace_run *runs, size_t count, char *text);

#endif
