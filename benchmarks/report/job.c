/* The tables of the job, and its targets. */
#include "report/suites.h"

#include <math.h>
#include <stdio.h>

static const double most_cold = 1.10, most_warm = 1.03; /* times the ideal */
static const double most_warm_with_no_limit = 1.05;
static const double most_mapped = 1.35, mapped_slack_bytes = 256 * MIB; /* with no limit */

static double cold_ms_of(const struct result *result)
{
    return result->passes[JOB_COLD].seconds * 1000;
}

static double warm_ms_of(const struct result *result)
{
    return result->passes[JOB_WARM].seconds * 1000;
}

static double over(const struct row *row, enum entrant_id id, enum entrant_id other, figure_of *figure)
{
    return median(row, id, figure) / median(row, other, figure);
}

static uint64_t refusals_in(const struct row *row, enum entrant_id id, unsigned pass)
{
    uint64_t refusals = 0;
    for (unsigned i = 0; i < row->outcomes[id].count; i++) {
        refusals += row->outcomes[id].repeats[i].passes[pass].refusals;
    }
    return refusals;
}

static double bytes_over_bound(const struct result *result)
{
    return (double)result->peak_mapped_bytes - most_mapped * (double)result->peak_live_bytes -
           mapped_slack_bytes;
}

/* The repeat that mapped the most for its live bytes. */
static const struct result *most_wasteful(const struct row *row, enum entrant_id id)
{
    const struct outcome *outcome = &row->outcomes[id];
    const struct result *worst = outcome->repeats;
    for (unsigned i = 1; i < outcome->count; i++) {
        if (bytes_over_bound(&outcome->repeats[i]) > bytes_over_bound(worst)) {
            worst = &outcome->repeats[i];
        }
    }
    return worst;
}

static void cell_of_times(const struct row *row, enum entrant_id id)
{
    cell_pair(median(row, id, cold_ms_of), median(row, id, warm_ms_of), 0);
}

static void cell_of_ratios(const struct row *row, enum entrant_id id)
{
    cell_pair(over(row, id, IDEAL, cold_ms_of), over(row, id, IDEAL, warm_ms_of), 3);
}

static void cell_of_refusals(const struct row *row, enum entrant_id id)
{
    cell_pair((double)refusals_in(row, id, JOB_COLD), (double)refusals_in(row, id, JOB_WARM), 0);
}

static void cell_of_memory(const struct row *row, enum entrant_id id)
{
    const struct result *result = most_wasteful(row, id);
    cell_pair(result->peak_mapped_bytes ? (double)result->peak_mapped_bytes / MIB : NAN,
              (double)result->peak_live_bytes / MIB, 0);
}

static void line_of_targets(const struct row *row, enum entrant_id id)
{
    double cold = over(row, id, IDEAL, cold_ms_of);
    double warm = over(row, id, IDEAL, warm_ms_of);
    const struct result *memory = most_wasteful(row, id);
    bool limited = row->limit_bytes != 0;
    line_begin(row->title);
    cell_text(id == FOREBAY ? "PTDS" : "explicit");
    cell_verdict(ON_TIME, limited ? cold : NAN, cold <= most_cold);
    cell_verdict(ON_TIME, warm, warm <= (limited ? most_warm : most_warm_with_no_limit));
    cell_verdict(ON_MEMORY, limited ? 0 : NAN,
                 refusals_in(row, id, JOB_COLD) + refusals_in(row, id, JOB_WARM) == 0);
    cell_number((double)memory->peak_mapped_bytes / (double)memory->peak_live_bytes, "x");
    cell_verdict(ON_MEMORY, limited ? NAN : 0, bytes_over_bound(memory) <= 0);
    cell_pair(over(row, id, RELEASED, cold_ms_of), over(row, id, RELEASED, warm_ms_of), 3);
    line_end();
}

static void table_of_targets(enum suite_id suite)
{
    table_begin("forebay's targets.",
                "job | streams | cold, at most 1.10x | warm, at most 1.03x (no limit: 1.05x) | no refusal | "
                "mapped over live | at most 1.35x + 256 MiB | time over the released build's");
    foreach(row, suite)
    {
        for (enum entrant_id id = FOREBAY; id <= FOREBAY_EXPLICIT; id++) {
            if (last_result(row, id)) {
                line_of_targets(row, id);
            }
        }
    }
}

static void line_of_pass_counters(const struct row *row, enum entrant_id id)
{
    const struct outcome *outcome = &row->outcomes[id];
    line_begin(row->name);
    cell_text(entrants[id].name);
    for (unsigned counter = 0; counter < COUNTER_COUNT; counter++) {
        double cold = 0;
        double both = 0;
        for (unsigned i = 0; i < outcome->count; i++) {
            cold += counter_of(&outcome->repeats[i].passes[JOB_COLD].stats, counter);
            both += counter_of(&outcome->repeats[i].passes[JOB_WARM].stats, counter);
        }
        cell_pair(cold / outcome->count, (both - cold) / outcome->count, 0);
    }
    line_end();
}

void report_job(enum suite_id suite)
{
    table_of_cells(suite,
                   "Milliseconds, cold / warm. A job is named by its limit, the share of it that admits "
                   "tasks, the mean column and the number of tasks.",
                   ALL_ENTRANTS, cell_of_times);
    table_of_cells(suite, "Time over the ideal's, cold / warm.", ~ENTRANT(IDEAL), cell_of_ratios);
    table_of_cells(suite, "Refusals in all repeats, cold / warm. Each makes a task start again.",
                   ~ENTRANT(IDEAL), cell_of_refusals);
    table_of_cells(suite,
                   "Peak mapped / peak live MiB, in the worst repeat. RMM takes the whole limit at once.",
                   ~ENTRANT(IDEAL), cell_of_memory);
    table_of_targets(suite);

    table_begin("forebay's counters in a pass, cold / warm.", "row | entrant | " COUNTER_TITLES);
    foreach(row, suite)
    {
        for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
            if (is_forebay(id) && last_result(row, id)) {
                line_of_pass_counters(row, id);
            }
        }
    }
}
