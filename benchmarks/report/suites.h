/* The suites whose tables have a file of their own. */
#ifndef FOREBAY_BENCHMARKS_SUITES_H
#define FOREBAY_BENCHMARKS_SUITES_H

#include "report/table.h"

void report_job(enum suite_id suite);
void report_stall(enum suite_id suite);
void report_scaling(enum suite_id suite);

#endif
