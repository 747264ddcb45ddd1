/* Reads the rows of an allocation log, as any RMM wrote it or a spreadsheet saved it, in fixed memory. */
#ifndef FOREBAY_TRACE_READER_H
#define FOREBAY_TRACE_READER_H

#include "trace/log.h"

#include <stdio.h>

/* After TRACE_BAD, forebay_last_error() has the line and the cause. */
enum trace_read { TRACE_GOT, TRACE_END, TRACE_BAD };

struct trace_reader;

/* Reads file, which stays the caller's, as far as the header or the first row. NULL leaves
 * forebay_last_error(). */
struct trace_reader *trace_reader_open(FILE *file);
void trace_reader_close(struct trace_reader *reader);

/* Stream 0 comes as TRACE_STREAM_LEGACY, and time runs on past midnight. */
enum trace_read trace_reader_next(struct trace_reader *reader, struct trace_row *row);

/* The line of the last row, from 1. */
uint64_t trace_reader_line(const struct trace_reader *reader);
/* The last line, if it was left out because the file ends in the middle of it; else 0. */
uint64_t trace_reader_cut_line(const struct trace_reader *reader);
/* The first text above the header or the first row, or "". */
const char *trace_reader_title(const struct trace_reader *reader);

/* The lines so far that held text but were neither a row nor a header. */
struct trace_skipped {
    uint64_t lines;
    uint64_t first_line;
};

struct trace_skipped trace_reader_skipped(const struct trace_reader *reader);

#endif
