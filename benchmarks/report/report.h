/* The Markdown that a run prints. */
#ifndef FOREBAY_BENCHMARKS_REPORT_H
#define FOREBAY_BENCHMARKS_REPORT_H

#include "harness/worker.h"

void report_hardware(const struct hardware *hardware);
void report_suite(enum suite_id suite);
void report_summary(double seconds);

/* A note is kept for the next report_notes, which follows each suite. */
void report_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
void report_notes(void);

#endif
