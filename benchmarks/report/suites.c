/* The tables of the suites that have no file of their own, and the heading of each suite. */
#include "report/suites.h"
#include "workloads/workload.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char rates_caption[] = "Million alloc+free pairs a second.";

static double figure_as_is(const struct result *result)
{
    return result->figure;
}

static double call_ns_of(const struct result *result)
{
    return result->seconds * 1e9 / (2 * result->pairs);
}

/* The fastest peer's rate, and its title. */
static double best_peer(const struct row *row, const char **title)
{
    double best = NAN;
    *title = "-";
    for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
        double rate = median(row, id, rate_of);
        if (entrants[id].role == ROLE_PEER && !isnan(rate) && !(rate <= best)) {
            best = rate;
            *title = entrants[id].title;
        }
    }
    return best;
}

/* A ratio, the least that it may be, and the verdict. A least of 0 is no target. */
static void cells_of_ratio(double ratio, double least)
{
    cell_number(ratio, "x");
    if (least > 0) {
        printf(" %gx |", least);
    } else {
        cell_text("-");
    }
    cell_verdict(ON_TIME, least > 0 ? ratio : NAN, ratio >= least);
}

static void table_of_footprints(enum suite_id suite)
{
    table_begin("Peak mapped bytes over the peak of simultaneously live bytes.",
                "workload | allocator | live, MiB | mapped, MiB | ratio");
    foreach(row, suite)
    {
        for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
            const struct result *result = last_result(row, id);
            if (!result || !is_forebay(id)) {
                continue;
            }
            double live = (double)result->peak_live_bytes;
            double mapped = (double)result->peak_mapped_bytes;
            line_begin(row->title);
            cell_text(entrants[id].title);
            cell_number(live / MIB, "");
            cell_number(mapped / MIB, "");
            cell_number(mapped / live, "x");
            line_end();
        }
    }
}

static void line_of_counters(const struct row *row, enum entrant_id id)
{
    const struct outcome *outcome = &row->outcomes[id];
    const struct result *end = outcome->repeats + outcome->count;
    double pairs = 0;
    double slowest = INFINITY;
    double fastest = 0;
    for (const struct result *result = outcome->repeats; result < end; result++) {
        pairs += result->pairs;
        slowest = fmin(slowest, rate_of(result));
        fastest = fmax(fastest, rate_of(result));
    }
    line_begin(row->name);
    cell_text(entrants[id].name);
    cell_number(slowest, "");
    cell_number(fastest, "");
    for (unsigned counter = 0; counter < COUNTER_COUNT; counter++) {
        double count = 0;
        for (const struct result *result = outcome->repeats; result < end; result++) {
            count += counter_of(&result->after, counter) - counter_of(&result->before, counter);
        }
        cell_number(count / pairs, "");
    }
    line_end();
}

static void table_of_counters(enum suite_id suite)
{
    table_begin("forebay's slowest and fastest repeat, in million pairs a second, and its counters per pair.",
                "row | entrant | slowest | fastest | " COUNTER_TITLES);
    foreach(row, suite)
    {
        for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
            if (is_forebay(id) && last_result(row, id)) {
                line_of_counters(row, id);
            }
        }
    }
}

static void report_race(enum suite_id suite)
{
    table_of_entrants(suite, rates_caption, rate_of);
    table_begin("forebay's ratios.", "workload | best peer | of the best peer | at least | target | "
                                     "of the released build | at least | target");
    foreach(row, suite)
    {
        const char *title;
        double rate = median(row, FOREBAY, rate_of);
        double lead = rate / best_peer(row, &title);
        line_begin(row->title);
        cell_text(title);
        cells_of_ratio(lead, row->of_best_peer);
        cells_of_ratio(rate / median(row, RELEASED, rate_of), row->of_released);
        line_end();
    }
}

static void report_speed(enum suite_id suite)
{
    report_race(suite);
    table_of_footprints(suite);
}

static double live_blocks_of(const struct result *result)
{
    return (double)result->live_blocks;
}

static double mean_seconds(const struct row *row, enum entrant_id id)
{
    const struct outcome *outcome = &row->outcomes[id];
    double seconds = last_result(row, id) ? 0 : NAN;
    for (unsigned i = 0; i < outcome->count; i++) {
        seconds += outcome->repeats[i].seconds / outcome->count;
    }
    return seconds;
}

static void line_of_fill(const struct row *row, enum entrant_id id)
{
    double percent = median(row, id, percent_of);
    double of_released = id == FOREBAY ? mean_seconds(row, id) / mean_seconds(row, RELEASED) : NAN;
    line_begin(entrants[id].title);
    if (row->outcomes[id].verdict) {
        cell_text(row->outcomes[id].verdict);
    } else {
        cell_number(percent, "%");
    }
    cell_verdict(ON_MEMORY, id == FOREBAY ? percent : NAN, percent >= row->fill_percent);
    cell_number(round(median(row, id, live_blocks_of)), "");
    cell_number(5 * mean_seconds(row, id), " s");
    cell_number(of_released, "x");
    cell_verdict(ON_TIME, row->fills_no_slower ? of_released : NAN, of_released <= 1);
    line_end();
}

static void report_fill(enum suite_id suite)
{
    foreach(row, suite)
    {
        char titles[200];
        (void)snprintf(
            titles, sizeof titles,
            "allocator | full at first refusal | at least %g%% | live blocks then | time for 5 seeds | "
            "of the released build's | no slower",
            row->fill_percent);
        table_begin(row->title, titles);
        for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
            if (row->entrants & ENTRANT(id)) {
                line_of_fill(row, id);
            }
        }
    }
}

static void report_fit(enum suite_id suite)
{
    table_begin("The least limit under which each log runs, in MiB.",
                "log | peak live | forebay | released forebay | ratio | no larger | "
                "pages moved in runs 3 to 5 with no limit");
    foreach(row, suite)
    {
        const struct result *result = last_result(row, FOREBAY);
        double least_bytes = median(row, FOREBAY, figure_as_is);
        double released_bytes = median(row, RELEASED, figure_as_is);
        line_begin(row->title);
        cell_number((double)row->live_bytes / MIB, "");
        cell_number(least_bytes / MIB, "");
        cell_number(released_bytes / MIB, "");
        cell_number(least_bytes / released_bytes, "x");
        cell_verdict(ON_MEMORY, least_bytes / released_bytes, least_bytes <= released_bytes);
        cell_number(result ? (double)(result->after.pages_moved - result->before.pages_moved) : NAN, "");
        line_end();
    }
    table_of_footprints(suite);
}

static void report_overlap(enum suite_id suite)
{
    table_of_entrants(suite, "Kernels running at once, of 4.", figure_as_is);
}

/* The time of one load that depends on the last, in as much memory as a million blocks' records may take. */
static double cache_miss_ns(void)
{
    enum { WORDS_A_LINE = CACHE_LINE_BYTES / sizeof(uint32_t), LINES = 1 << 21, LOADS = 500000 };
    volatile uint32_t *next = bench_alloc(LINES, CACHE_LINE_BYTES);
    for (size_t line = 0; line < LINES; line++) {
        next[line * WORDS_A_LINE] = (line * 1664525 + 1013904223) % LINES; /* one cycle through them all */
    }
    uint64_t start_ns = monotonic_ns();
    for (size_t i = 0, line = 0; i < LOADS; i++) {
        line = next[line * WORDS_A_LINE];
    }
    double ns = seconds_since(start_ns) * 1e9 / LOADS;
    free((void *)next);
    return ns;
}

static void report_scale(enum suite_id suite)
{
    table_of_entrants(suite, "Nanoseconds a call, with one thread and sizes to 64 KiB.", call_ns_of);
    table_begin("forebay's host memory, and its growth in time from the row above.",
                "workload | host bytes a block | growth, ns | one cache miss, ns | growth, misses");
    double last_ns = NAN;
    foreach(row, suite)
    {
        const struct result *result = last_result(row, FOREBAY);
        double host_bytes = result ? (double)result->after.host_bytes / row->live_blocks : NAN;
        double growth_ns = median(row, FOREBAY, call_ns_of) - last_ns;
        double miss_ns = isnan(growth_ns) ? NAN : cache_miss_ns();
        last_ns = median(row, FOREBAY, call_ns_of);
        line_begin(row->title);
        cell_number(host_bytes, "");
        cell_number(growth_ns, "");
        cell_number(miss_ns, "");
        cell_number(growth_ns / miss_ns, "");
        line_end();
    }
}

static void report_tracing(enum suite_id suite)
{
    table_begin("Nanoseconds of a thread's time for each call.",
                "workload | without `trace=` | with it | cost");
    foreach(row, suite)
    {
        double running = fmin(row->threads, (double)sysconf(_SC_NPROCESSORS_ONLN));
        double plain_ns = running * median(row, FOREBAY, call_ns_of);
        double traced_ns = running * median(row, FOREBAY_TRACED, call_ns_of);
        line_begin(row->title);
        cell_number(plain_ns, "");
        cell_number(traced_ns, "");
        cell_number(traced_ns - plain_ns, "");
        line_end();
    }
}

static void report_holders(enum suite_id suite)
{
    table_begin("Nanoseconds of a thread's time for each call. All threads share the one label.",
                "workload | plain | with a label | rate lost, % | with `stacks=on`");
    foreach(row, suite)
    {
        double running = fmin(row->threads, (double)sysconf(_SC_NPROCESSORS_ONLN));
        double plain_ns = running * median(row, FOREBAY, call_ns_of);
        double labelled_ns = running * median(row, FOREBAY_LABELLED, call_ns_of);
        line_begin(row->title);
        cell_number(plain_ns, "");
        cell_number(labelled_ns, "");
        cell_number(100 * (1 - plain_ns / labelled_ns), "");
        cell_number(running * median(row, FOREBAY_SAMPLED, call_ns_of), "");
        line_end();
    }
}

static void line_of_latency(const struct row *row, enum entrant_id id)
{
    enum { P99 = 1 };
    const struct outcome *outcome = &row->outcomes[id];
    const struct result *result = last_result(row, id);
    double pairs = 0;
    for (unsigned i = 0; i < outcome->count; i++) {
        pairs += outcome->repeats[i].pairs;
    }
    line_begin(entrants[id].title);
    if (outcome->verdict) {
        cell_text(outcome->verdict);
    } else {
        cell_number(pairs, "");
    }
    for (int i = 0; i < PERCENTILE_COUNT; i++) {
        cell_number(result ? result->alloc_ns[i] : NAN, "");
    }
    for (int i = 0; i < PERCENTILE_COUNT; i++) {
        cell_number(result ? result->free_ns[i] : NAN, "");
    }
    const struct result *released = id == FOREBAY ? last_result(row, RELEASED) : NULL;
    cell_number(result && released ? result->alloc_ns[P99] / released->alloc_ns[P99] : NAN, "x");
    line_end();
}

static void report_latency(enum suite_id suite)
{
    foreach(row, suite)
    {
        char caption[320];
        (void)snprintf(caption, sizeof caption, "Nanoseconds a call: %s.", row->title);
        table_begin(caption, "allocator | pairs | alloc p50 | p99 | p99.9 | free p50 | p99 | p99.9 | alloc "
                             "p99, of the released build's");
        for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
            if (row->entrants & ENTRANT(id)) {
                line_of_latency(row, id);
            }
        }
        for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
            const struct result *result = last_result(row, id);
            if (result && is_forebay(id)) {
                printf("\nBy its own counters, %s mapped %.0f MiB for a peak of %.0f MiB live.\n",
                       entrants[id].title, (double)result->after.peak_mapped_bytes / MIB,
                       (double)result->after.peak_live_bytes / MIB);
            }
        }
    }
}

void report_suite(enum suite_id suite)
{
    static const struct {
        const char *heading;
        void (*print)(enum suite_id suite);
        bool own_counters; /* it prints those that it needs, so the table of counters per pair is left out */
    } reports[SUITE_COUNT] = {
        [JOB] = {"A whole job", .print = report_job, .own_counters = true},
        [SPEED] = {"Speed", .print = report_speed},
        [PARKED] = {"Parked threads", .print = table_of_footprints},
        [FILL] = {"Fill test", .print = report_fill},
        [FIT] = {"Memory for logs", .print = report_fit},
        [STALL] = {"Stalls", .print = report_stall, .own_counters = true},
        [SCALING] = {"Scaling", .print = report_scaling, .own_counters = true},
        [REPLAY] = {"Replay of logs", .print = report_race},
        [RANDOM] = {"Random allocations", .print = report_race},
        [OVERLAP] = {"Overlap of streams", .print = report_overlap},
        [SCALE] = {"A million blocks", .print = report_scale},
        [TRACING] = {"Cost of tracing", .print = report_tracing},
        [HOLDERS] = {"Cost of labels and stacks", .print = report_holders},
        [LATENCY] = {"Latency", .print = report_latency},
    };
    printf("\n### %s\n", reports[suite].heading);
    reports[suite].print(suite);
    if (!reports[suite].own_counters) {
        table_of_counters(suite);
    }
    report_notes();
}
