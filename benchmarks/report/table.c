/* Markdown tables, the notes beneath them, and the lines that open and close a run. */
#include "report/table.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

static bool simulated;
static unsigned targets_met, targets_missed;
static char notes[16384];

double rate_of(const struct result *result)
{
    return result->pairs / result->seconds * 1e-6;
}

double percent_of(const struct result *result)
{
    return 100 * result->figure;
}

const struct result *last_result(const struct row *row, enum entrant_id id)
{
    const struct outcome *outcome = &row->outcomes[id];
    return outcome->count && !outcome->verdict ? &outcome->repeats[outcome->count - 1] : NULL;
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double median(const struct row *row, enum entrant_id id, figure_of *figure)
{
    if (!last_result(row, id)) {
        return NAN;
    }
    const struct outcome *outcome = &row->outcomes[id];
    double values[MAX_REPEATS] = {0};
    for (unsigned i = 0; i < outcome->count; i++) {
        values[i] = figure(&outcome->repeats[i]);
    }
    qsort(values, outcome->count, sizeof *values, by_value);
    return (values[(outcome->count - 1) / 2] + values[outcome->count / 2]) / 2;
}

double counter_of(const forebay_stats *stats, unsigned counter)
{
    const uint64_t counts[COUNTER_COUNT] = {stats->misses,        stats->records,     stats->waits,
                                            stats->host_waits,    stats->pages_moved, stats->legacy_fences,
                                            stats->context_fences};
    return (double)counts[counter];
}

void table_begin(const char *caption, const char *titles)
{
    printf("\n%s%s\n\n| %s |\n| --- |", caption, simulated ? " (simulated driver: no GPU figure)" : "",
           titles);
    for (const char *bar = strchr(titles, '|'); bar; bar = strchr(bar + 1, '|')) {
        printf(" ---: |");
    }
    printf("\n");
}

void line_begin(const char *title)
{
    printf("| %s |", title);
}

void cell_text(const char *text)
{
    printf(" %s |", text);
}

void cell_number(double value, const char *unit)
{
    if (isnan(value)) {
        cell_text("-");
        return;
    }
    int decimals = value == floor(value) ? 0 : (int)fmin(7, fmax(0, 2 - floor(log10(fabs(value)))));
    printf(" %.*f%s |", decimals, value, unit);
}

void cell_pair(double first, double second, int decimals)
{
    if (isnan(second)) {
        cell_text("-");
    } else if (isnan(first)) {
        printf(" - / %.*f |", decimals, second);
    } else {
        printf(" %.*f / %.*f |", decimals, first, decimals, second);
    }
}

void cell_verdict(enum target_kind kind, double figure, bool met)
{
    if (isnan(figure) || (simulated && kind == ON_TIME)) {
        cell_text("-");
        return;
    }
    cell_text(met ? "met" : "**missed**");
    targets_met += met;
    targets_missed += !met;
}

void line_end(void)
{
    printf("\n");
}

static bool any_partial(const struct outcome *outcome)
{
    bool partial = false;
    for (unsigned i = 0; i < outcome->count; i++) {
        partial |= outcome->repeats[i].partial;
    }
    return partial;
}

/* Gives the entrants that have a column. */
static unsigned begin_table_of_entrants(enum suite_id suite, const char *caption, unsigned set)
{
    unsigned present = 0;
    foreach(row, suite)
    {
        present |= row->entrants & set;
    }
    char titles[512] = "workload";
    for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
        if (present & ENTRANT(id)) {
            size_t length = strlen(titles);
            (void)snprintf(titles + length, sizeof titles - length, " | %s", entrants[id].title);
        }
    }
    table_begin(caption, titles);
    return present;
}

/* Prints the cell of an entrant that has no figure, if it has a column. True where it has a figure. */
static bool needs_cell(const struct row *row, enum entrant_id id, unsigned present)
{
    if (!(present & ENTRANT(id))) {
        return false;
    }
    if (!last_result(row, id)) {
        cell_text(row->outcomes[id].verdict ? row->outcomes[id].verdict : "-");
        return false;
    }
    return true;
}

void table_of_cells(enum suite_id suite, const char *caption, unsigned set,
                    void (*print_cell)(const struct row *row, enum entrant_id id))
{
    unsigned present = begin_table_of_entrants(suite, caption, set);
    foreach(row, suite)
    {
        line_begin(row->title);
        for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
            if (needs_cell(row, id, present)) {
                print_cell(row, id);
            }
        }
        line_end();
    }
}

void table_of_entrants(enum suite_id suite, const char *caption, figure_of *figure)
{
    unsigned present = begin_table_of_entrants(suite, caption, ALL_ENTRANTS);
    bool marked = false;
    foreach(row, suite)
    {
        line_begin(row->title);
        for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
            if (needs_cell(row, id, present)) {
                bool partial = any_partial(&row->outcomes[id]);
                marked |= partial;
                cell_number(median(row, id, figure), partial ? " †" : "");
            }
        }
        line_end();
    }
    if (marked) {
        printf("\n† Too slow for a whole pass in each repeat: each went on where the last had stopped.\n");
    }
}

void report_note(const char *format, ...)
{
    char note[600];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    size_t length = strlen(notes);
    (void)snprintf(notes + length, sizeof notes - length, "- %s\n", note);
}

void report_notes(void)
{
    if (notes[0]) {
        printf("\n%s", notes);
        notes[0] = '\0';
    }
    (void)fflush(stdout);
}

/* Prints the rest of the file's first line that matches the scanf pattern. */
static void print_fact(const char *path, const char *pattern)
{
    FILE *file = fopen(path, "r");
    if (!file) {
        return;
    }
    char line[256];
    char fact[256];
    while (fgets(line, sizeof line, file)) {
        if (sscanf(line, pattern, fact) == 1) {
            printf(", %s", fact);
            break;
        }
    }
    (void)fclose(file);
}

void report_hardware(const struct hardware *hardware)
{
    simulated = hardware->simulated;
    if (simulated) {
        printf("**Simulated driver: nothing below is a GPU figure.**\n\n");
    }
    struct utsname system;
    uname(&system);
    printf("- Device: %s, %.0f GiB, CUDA %d.%d\n", hardware->device, (double)hardware->total_bytes / GIB,
           hardware->driver_version / 1000, hardware->driver_version % 1000 / 10);
    printf("- Host: %ld cores", sysconf(_SC_NPROCESSORS_ONLN));
    print_fact("/proc/cpuinfo", "model name : %255[^\n]");
    printf(", %s %s\n", system.sysname, system.release);
    printf("- Built with: %s\n", BENCH_VERSIONS);
    printf("- Repeats: %u of %g ms, and %u where a repeat takes seconds\n", plan.repeats,
           plan.box_seconds * 1000, plan.lengthy_repeats);
    if (plan.baseline) {
        printf("- Released forebay: `%s`\n", plan.baseline);
    }
    const char *conf = getenv("FOREBAY_CONF");
    if (conf && *conf) {
        printf("- Not the default options: `FOREBAY_CONF=%s`\n", conf);
    }
}

void report_summary(double seconds)
{
    printf("\nTargets: %u met, %u missed. The run took %.0f s.\n", targets_met, targets_missed, seconds);
}
