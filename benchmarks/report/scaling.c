/* The tables of costs that must not grow with a pool's past, and of the cost of reading its statistics. */
#include "report/suites.h"

#include <math.h>

/* A cost that is linear in the past grows tenfold. This bound leaves room for noise and for a logarithm. */
static const double most_growth = 2;
static const double most_polling_percent = 5;

static double small_ns_of(const struct result *result)
{
    return result->costs[0].mean_ns;
}

static double large_ns_of(const struct result *result)
{
    return result->costs[1].mean_ns;
}

static double first_ns_of(const struct result *result)
{
    return result->costs[1].first_ns;
}

static double growth_of(const struct row *row, enum entrant_id id)
{
    return median(row, id, large_ns_of) / median(row, id, small_ns_of);
}

static void line_of_growth(const struct row *row)
{
    double growth = growth_of(row, FOREBAY);
    line_begin(row->title);
    cell_pair(row->scaling_count, row->scaling_count * SCALING_FACTOR, 0);
    cell_pair(median(row, FOREBAY, small_ns_of), median(row, FOREBAY, large_ns_of), 0);
    cell_number(growth, "x");
    cell_verdict(ON_GROWTH, growth, growth <= most_growth);
    cell_number(median(row, FOREBAY, first_ns_of), "");
    cell_pair(median(row, RELEASED, small_ns_of), median(row, RELEASED, large_ns_of), 0);
    cell_number(growth_of(row, RELEASED), "x");
    cell_number(median(row, FOREBAY, large_ns_of) / median(row, RELEASED, large_ns_of), "x");
    line_end();
}

static void line_of_polling(const struct row *row)
{
    double percent = median(row, FOREBAY, percent_of);
    line_begin(row->title);
    cell_number(median(row, FOREBAY, rate_of), "");
    cell_number(percent, "%");
    cell_verdict(ON_TIME, percent, percent < most_polling_percent);
    cell_number(median(row, RELEASED, rate_of), "");
    cell_number(median(row, RELEASED, percent_of), "%");
    cell_number(median(row, FOREBAY, rate_of) / median(row, RELEASED, rate_of), "x");
    line_end();
}

void report_scaling(enum suite_id suite)
{
    unsigned growth_lines = 0;
    unsigned polling_lines = 0;
    foreach(row, suite)
    {
        if (row->scaling_case) {
            if (!growth_lines++) {
                table_begin(
                    "Nanoseconds a call, after a past of one size / of ten times that.",
                    "call | how many | forebay | growth | at most 2x | first call at the larger size | "
                    "released forebay | its growth | time over the released build's, at the larger size");
            }
            line_of_growth(row);
        } else {
            if (!polling_lines++) {
                table_begin(
                    "Million alloc+free pairs a second on 8 threads, while another polls 100 times a second.",
                    "polled call | forebay | rate lost | under 5% | released forebay | its rate lost | "
                    "rate over the released build's");
            }
            line_of_polling(row);
        }
    }
}
