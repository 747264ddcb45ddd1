/* The tables of each suite, with the targets that no row carries. */
#include "report/suites.h"
#include "workloads/workload.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const double explicit_share = 0.95; /* "as fast", allowing for noise */
static const double unchecked_lead = 15;
static const double fill_percent = 97, fill_seconds = 4;
static const double least_overlap = 0.75 * OVERLAP_STREAMS;
static const double most_host_bytes = 128, most_misses = 4;
static const double most_tracing_ns = 200;

static const char rates_caption[] = "Million alloc+free pairs a second.";

static double figure_as_is(const struct result *result)
{
    return result->figure;
}

static double percent_of(const struct result *result)
{
    return 100 * result->figure;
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

static void cells_of_lead(const struct row *row, enum entrant_id id, double least)
{
    const char *title;
    double lead = median(row, id, rate_of) / best_peer(row, &title);
    cell_text(title);
    cell_number(lead, "x");
    cell_verdict(ON_TIME, lead, lead > least);
}

static void table_of_footprints(enum suite_id suite)
{
    table_begin("Peak mapped bytes over the peak of simultaneously live bytes.",
                "workload | streams | live, MiB | mapped, MiB | ratio | under | target");
    foreach(row, suite)
    {
        for (enum entrant_id id = FOREBAY; id <= FOREBAY_EXPLICIT; id++) {
            const struct result *result = last_result(row, id);
            if (!result) {
                continue;
            }
            double live = (double)result->peak_live_bytes;
            double mapped = (double)result->peak_mapped_bytes;
            line_begin(row->title);
            cell_text(suite == FIT ? "the log's" : id == FOREBAY ? "PTDS" : "explicit");
            cell_number(live / MIB, "");
            cell_number(mapped / MIB, "");
            cell_number(mapped / live, "x");
            printf(" %gx + %g MiB |", row->footprint_ratio, (double)row->footprint_slack_bytes / MIB);
            cell_verdict(ON_MEMORY, mapped,
                         mapped <= row->footprint_ratio * live + (double)row->footprint_slack_bytes);
            line_end();
        }
    }
}

static void line_of_counters(const struct row *row, enum entrant_id id)
{
    static const size_t offsets[] = {
        offsetof(forebay_stats, misses),         offsetof(forebay_stats, records),
        offsetof(forebay_stats, waits),          offsetof(forebay_stats, host_waits),
        offsetof(forebay_stats, pages_moved),    offsetof(forebay_stats, legacy_fences),
        offsetof(forebay_stats, context_fences),
    };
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
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        uint64_t count = 0;
        for (const struct result *result = outcome->repeats; result < end; result++) {
            count += *(const uint64_t *)((const char *)&result->after + offsets[i]) -
                     *(const uint64_t *)((const char *)&result->before + offsets[i]);
        }
        cell_number((double)count / pairs, "");
    }
    line_end();
}

static void table_of_counters(enum suite_id suite)
{
    table_begin("forebay's slowest and fastest repeat, in million pairs a second, and its counters per pair.",
                "row | entrant | slowest | fastest | misses | records | waits | host waits | pages moved | "
                "legacy fences | context fences");
    foreach(row, suite)
    {
        for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
            if (entrants[id].role == ROLE_FOREBAY && last_result(row, id)) {
                line_of_counters(row, id);
            }
        }
    }
}

static void report_speed(enum suite_id suite)
{
    table_of_entrants(suite, rates_caption, rate_of);
    table_begin("forebay's ratios.",
                "workload | best peer | of the best peer | lead | of the floor | at least | "
                "target | explicit streams, of PTDS | at least 95%");
    foreach(row, suite)
    {
        double rate = median(row, FOREBAY, rate_of);
        double share = rate / median(row, FLOOR, rate_of);
        double on_explicit = median(row, FOREBAY_EXPLICIT, rate_of) / rate;
        line_begin(row->title);
        cells_of_lead(row, FOREBAY, 1);
        cell_number(100 * share, "%");
        cell_number(round(100 * row->floor_share), "%");
        cell_verdict(ON_TIME, share, share >= row->floor_share);
        cell_number(100 * on_explicit, "%");
        cell_verdict(ON_TIME, on_explicit, on_explicit >= explicit_share);
        line_end();
    }
    foreach(row, suite)
    {
        if (last_result(row, FOREBAY_UNCHECKED)) {
            table_begin("With `checks=off`.", "workload | best peer | of the best peer | at least 15x");
            line_begin(row->title);
            cells_of_lead(row, FOREBAY_UNCHECKED, unchecked_lead);
            line_end();
        }
    }
    table_of_footprints(suite);
}

static void report_race(enum suite_id suite)
{
    table_of_entrants(suite, rates_caption, rate_of);
    table_begin("forebay's ratios.", "workload | best peer | of the best peer | lead");
    foreach(row, suite)
    {
        line_begin(row->title);
        cells_of_lead(row, FOREBAY, 1);
        line_end();
    }
}

static void line_of_fill(const struct row *row, enum entrant_id id)
{
    const struct outcome *outcome = &row->outcomes[id];
    double percent = median(row, id, percent_of);
    double seconds = outcome->verdict ? NAN : 0;
    for (unsigned i = 0; i < outcome->count; i++) {
        seconds += outcome->repeats[i].seconds * 5 / outcome->count;
    }
    line_begin(entrants[id].title);
    if (outcome->verdict) {
        cell_text(outcome->verdict);
    } else {
        cell_number(percent, "%");
    }
    cell_number(seconds, " s");
    cell_verdict(ON_MEMORY, id == FOREBAY ? percent : NAN, percent >= fill_percent);
    cell_verdict(ON_TIME, id == FOREBAY ? seconds : NAN, seconds < fill_seconds);
    line_end();
}

static void report_fill(enum suite_id suite)
{
    foreach(row, suite)
    {
        table_begin(row->title,
                    "allocator | full at first refusal | time for 5 seeds | at least 97% | under 4 s");
        for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
            if (row->entrants & ENTRANT(id)) {
                line_of_fill(row, id);
            }
        }
    }
}

static void report_fit(enum suite_id suite)
{
    table_begin("Each log under a limit of 1.03 times its peak plus 32 MiB, and played five times with none.",
                "log | limit, MiB | runs under it | pages moved in runs 3 to 5 | none");
    foreach(row, suite)
    {
        const struct result *result = last_result(row, FOREBAY);
        double moved = result ? (double)(result->after.pages_moved - result->before.pages_moved) : NAN;
        line_begin(row->title);
        cell_number((double)fit_limit_bytes(row->live_bytes) / MIB, "");
        cell_verdict(ON_MEMORY, moved, result && result->figure > 0);
        cell_number(moved, "");
        cell_verdict(ON_MEMORY, moved, moved == 0);
        line_end();
    }
    table_of_footprints(suite);
}

static void report_overlap(enum suite_id suite)
{
    table_of_entrants(suite, "Kernels running at once, of 4.", figure_as_is);
    table_begin("forebay's kernels.", "workload | at once | at least 3");
    foreach(row, suite)
    {
        double at_once = median(row, FOREBAY, figure_as_is);
        line_begin(row->title);
        cell_number(at_once, "");
        cell_verdict(ON_TIME, at_once, at_once >= least_overlap);
        line_end();
    }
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
    table_begin(
        "forebay's host memory, and its growth in time from the row above.",
        "workload | host bytes a block | under 128 | growth, ns | one cache miss, ns | growth, misses | "
        "at most 4");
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
        cell_verdict(ON_MEMORY, row->live_blocks >= 1000000 ? host_bytes : NAN, host_bytes < most_host_bytes);
        cell_number(growth_ns, "");
        cell_number(miss_ns, "");
        cell_number(growth_ns / miss_ns, "");
        cell_verdict(ON_TIME, growth_ns, growth_ns <= most_misses * miss_ns);
        line_end();
    }
}

static void report_tracing(enum suite_id suite)
{
    table_begin("Nanoseconds of a thread's time for each call.",
                "workload | without `trace=` | with it | cost | under 200");
    foreach(row, suite)
    {
        double running = fmin(row->threads, (double)sysconf(_SC_NPROCESSORS_ONLN));
        double plain_ns = running * median(row, FOREBAY, call_ns_of);
        double traced_ns = running * median(row, FOREBAY_TRACED, call_ns_of);
        line_begin(row->title);
        cell_number(plain_ns, "");
        cell_number(traced_ns, "");
        cell_number(traced_ns - plain_ns, "");
        cell_verdict(ON_TIME, traced_ns - plain_ns, traced_ns - plain_ns < most_tracing_ns);
        line_end();
    }
}

static void cell_of_best_p99(const struct row *row, const struct result *own)
{
    enum { P99 = 1 };
    double margin_ns = NAN;
    for (enum entrant_id id = 0; own && id < ENTRANT_COUNT; id++) {
        const struct result *peer = last_result(row, id);
        if (peer && entrants[id].role == ROLE_PEER) {
            margin_ns = fmin(margin_ns, peer->alloc_ns[P99] - own->alloc_ns[P99]);
            margin_ns = fmin(margin_ns, peer->free_ns[P99] - own->free_ns[P99]);
        }
    }
    cell_verdict(ON_TIME, margin_ns, margin_ns > 0);
}

static void line_of_latency(const struct row *row, enum entrant_id id)
{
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
    cell_of_best_p99(row, id == FOREBAY ? result : NULL);
    line_end();
}

static void report_latency(enum suite_id suite)
{
    foreach(row, suite)
    {
        char caption[320];
        (void)snprintf(caption, sizeof caption, "Nanoseconds a call: %s.", row->title);
        table_begin(caption,
                    "allocator | pairs | alloc p50 | p99 | p99.9 | free p50 | p99 | p99.9 | best p99");
        for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
            if (row->entrants & ENTRANT(id)) {
                line_of_latency(row, id);
            }
        }
        const struct result *ours = last_result(row, FOREBAY);
        if (ours) {
            printf("\nBy its own counters, forebay mapped %.0f MiB for a peak of %.0f MiB live.\n",
                   (double)ours->after.peak_mapped_bytes / MIB, (double)ours->after.peak_live_bytes / MIB);
        }
    }
}

void report_suite(enum suite_id suite)
{
    static const struct {
        const char *heading;
        void (*print)(enum suite_id suite);
    } reports[SUITE_COUNT] = {
        [JOB] = {"A whole job", report_job},
        [SPEED] = {"Speed", report_speed},
        [PARKED] = {"Parked threads", table_of_footprints},
        [FILL] = {"Fill test", report_fill},
        [FIT] = {"Memory for logs", report_fit},
        [REPLAY] = {"Replay of logs", report_race},
        [RANDOM] = {"Random allocations", report_race},
        [OVERLAP] = {"Overlap of streams", report_overlap},
        [SCALE] = {"A million blocks", report_scale},
        [TRACING] = {"Cost of tracing", report_tracing},
        [LATENCY] = {"Latency", report_latency},
    };
    printf("\n### %s\n", reports[suite].heading);
    reports[suite].print(suite);
    if (suite != JOB) {
        table_of_counters(suite);
    }
    report_notes();
}
