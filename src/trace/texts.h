/* The labels, stacks and options of a log that is being read. Its labels and stacks get numbers of their own,
 * within the limits that a process has. */
#ifndef FOREBAY_TRACE_TEXTS_H
#define FOREBAY_TRACE_TEXTS_H

#include "tags/interner.h"
#include "tags/tag.h"
#include "trace/log.h"

struct trace_texts;

/* NULL when host memory is out. */
struct trace_texts *trace_texts_create(void);
void trace_texts_destroy(struct trace_texts *texts);

/* Before the log is read again from its start. Labels and stacks keep their numbers. */
void trace_texts_rewind(struct trace_texts *texts);
/* Takes in a row's texts, and returns its label and its stack. A field that forebay did not write, as in a
 * user's own column of that name, counts as empty. So does a stack whose text has not come yet. */
struct tag trace_texts_read(struct trace_texts *texts, const struct trace_row *row);

const char *trace_texts_label(const struct trace_texts *texts, uint16_t label);
const char *trace_texts_stack(const struct trace_texts *texts, uint16_t stack);

/* Of the pools so far, the options of the one with the highest limit, or none; "" if the log has no
 * options. */
const char *trace_texts_options(const struct trace_texts *texts);
/* The highest option stacks of any of them, or 0. */
uint64_t trace_texts_sample_bytes(const struct trace_texts *texts);

#endif
