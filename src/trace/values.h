/* The values of a log's columns. Each call takes a trimmed field and returns NULL, or what is wrong. */
#ifndef FOREBAY_TRACE_VALUES_H
#define FOREBAY_TRACE_VALUES_H

#include "base/words.h"
#include "trace/log.h"

/* As slice_trim, and quick on a field that needs none. */
static inline struct slice trim_field(struct slice field)
{
    bool bare = slice_length(field) && (signed char)field.begin[0] > ' ' && (signed char)field.end[-1] > ' ';
    return bare ? field : slice_trim(field);
}

const char *read_whole_number(struct slice field, uint64_t *number);
const char *read_action(struct slice field, enum trace_action *action);
const char *read_pointer(struct slice field, uint64_t *pointer);
const char *read_stream(struct slice field, uint64_t *stream);

/* Nothing is played by time, so a spelling that is not known gives TRACE_NO_TIME and no error. */
uint64_t read_time_ns(struct slice field);

#endif
