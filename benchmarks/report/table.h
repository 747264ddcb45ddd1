/* Figures, cells and verdicts. A figure that could not be had is NaN, and so is all that follows from it. */
#ifndef FOREBAY_BENCHMARKS_TABLE_H
#define FOREBAY_BENCHMARKS_TABLE_H

#include "report/report.h"

/* Each row of a suite. clang-format knows this name for a loop. */
#define foreach(row, of_suite)                                                       \
    for (const struct row *row = plan.rows; row < plan.rows + plan.row_count; row++) \
        if (row->suite == (of_suite))

typedef double figure_of(const struct result *result);

/* Million pairs a second. */
double rate_of(const struct result *result);
/* The result's figure, which is a share, as a percentage. */
double percent_of(const struct result *result);
double median(const struct row *row, enum entrant_id id, figure_of *figure);
/* NULL if the entrant has no figure. */
const struct result *last_result(const struct row *row, enum entrant_id id);

/* forebay's counters of slow events, in the order of their titles. */
enum { COUNTER_COUNT = 7 };
#define COUNTER_TITLES "misses | records | waits | host waits | pages moved | legacy fences | context fences"
double counter_of(const forebay_stats *stats, unsigned counter);

/* Titles are separated by |. The first column is set left and the rest right. */
void table_begin(const char *caption, const char *titles);
void line_begin(const char *title);
void cell_text(const char *text);
/* To three significant digits or so. */
void cell_number(double value, const char *unit);
/* Two figures in one cell, with a slash between them. */
void cell_pair(double first, double second, int decimals);
/* Prints whether a target is met and counts it, unless the figure is NaN. A target on time is not judged on
 * the simulated driver. One on growth is, since it compares the pool's own work at two sizes. */
enum target_kind { ON_TIME, ON_MEMORY, ON_GROWTH };
void cell_verdict(enum target_kind kind, double figure, bool met);
void line_end(void);

/* A line for each row of the suite, and a column for each entrant of the set that took part. print_cell is
 * called only where the entrant has a figure. */
void table_of_cells(enum suite_id suite, const char *caption, unsigned set,
                    void (*print_cell)(const struct row *row, enum entrant_id id));
/* The median of a figure for each row and entrant of the suite. */
void table_of_entrants(enum suite_id suite, const char *caption, figure_of *figure);

#endif
