/* The table of stalls, and its target. */
#include "report/suites.h"

#include <math.h>
#include <stdio.h>

static const double most_ms = 5;

/* The repeat in which a small allocation took longest. A refusal in any repeat counts against it. */
static struct stall_phase worst_of(const struct outcome *outcome, int phase)
{
    struct stall_phase worst = outcome->repeats[0].phases[phase];
    bool refused = false;
    for (unsigned i = 0; i < outcome->count; i++) {
        const struct stall_phase *figures = &outcome->repeats[i].phases[phase];
        refused |= figures->refused;
        if (figures->worst_ns > worst.worst_ns) {
            worst = *figures;
        }
    }
    worst.refused = refused;
    return worst;
}

static double worst_ms(const struct row *row, enum entrant_id id, int phase)
{
    return last_result(row, id) ? (double)worst_of(&row->outcomes[id], phase).worst_ns * 1e-6 : NAN;
}

static void line_of_phase(const struct row *row, enum entrant_id id, int phase)
{
    static const char *const verbs[STALL_PHASES] = {"maps", "moves half of", "trims"};
    struct stall_phase figures = worst_of(&row->outcomes[id], phase);
    double ms = worst_ms(row, id, phase);
    char title[80];
    (void)snprintf(title, sizeof title, "%s %g GiB%s", verbs[phase], last_result(row, id)->figure / GIB,
                   figures.refused ? ", with a refusal" : "");
    line_begin(title);
    cell_text(entrants[id].title);
    cell_number(figures.seconds * 1000, "");
    cell_number(figures.calls, "");
    cell_number((double)figures.p99_ns * 1e-6, "");
    cell_number(ms, "");
    cell_number(id == FOREBAY ? ms / worst_ms(row, RELEASED, phase) : NAN, "x");
    cell_verdict(ON_TIME, id == FOREBAY ? ms : NAN, ms < most_ms && !figures.refused);
    cell_number(is_forebay(id) ? (double)figures.misses : NAN, "");
    cell_number(is_forebay(id) ? (double)figures.pages_moved : NAN, "");
    line_end();
}

void report_stall(enum suite_id suite)
{
    table_begin("Milliseconds for one thread's 2 MiB allocations while another works, in the worst repeat.",
                "the other thread | allocator | which takes | small allocs | p99 | worst | "
                "of the released build's | under 5 ms | misses of both | pages moved");
    foreach(row, suite)
    {
        for (int phase = 0; phase < STALL_PHASES; phase++) {
            for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
                if (last_result(row, id)) {
                    line_of_phase(row, id, phase);
                }
            }
        }
    }
}
