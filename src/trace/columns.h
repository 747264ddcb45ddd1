/* One line of a log as columns: whether it is a header, a row, a damaged row or some other text. */
#ifndef FOREBAY_TRACE_COLUMNS_H
#define FOREBAY_TRACE_COLUMNS_H

#include "base/words.h"
#include "trace/log.h"

enum column { ACTION, POINTER, SIZE, STREAM, THREAD, TIME, LOCATION, LABEL, STACK, OPTIONS, COLUMNS };
enum { NEEDED_COLUMNS = THREAD, USUAL_COLUMNS = LOCATION, ABSENT = -1 };

struct header {
    char delimiter;
    int place[COLUMNS]; /* among the fields, or ABSENT */
    int fields;
    int needed_found;
    int repeated; /* a column that is there twice, or ABSENT */
};

struct fields {
    struct slice of[COLUMNS]; /* begin is NULL for one that the line lacks */
    int filled;               /* fields up to the last that is not empty */
    int count;
};

const char *column_name(enum column column);

/* The line read as a header, with whichever delimiter finds the most of the needed columns. */
struct header best_header(struct slice line);
/* The header to assume for a line that has none above it: RMM's, with the line's own delimiter. */
struct header usual_header(struct slice line);

struct fields split_row(const struct header *header, struct slice line);
/* False leaves the line's number and the cause in forebay_last_error(). */
bool read_row(const struct header *header, const struct fields *fields, uint64_t line, struct trace_row *row);

/* Whether the line could be a row whose end is missing: all its fields are good but the last. */
bool is_start_of_row(const struct header *header, struct slice line);
/* Whether a line that does not read as a row seems to be, or to hold, part of one. */
bool resembles_row(const struct header *header, struct slice line);

#endif
