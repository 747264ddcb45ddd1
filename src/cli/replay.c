/* forebay replay: plays an allocation log and says what the pool made of it. */
#include "base/error.h"
#include "base/words.h"
#include "cli/commands.h"
#include "cli/replay_play.h"
#include "driver/driver.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MOST_RUNS 100000
#define LIMIT_STEP_BYTES LEAST_PAGE_BYTES

static const char usage[] =
    "Usage: forebay replay FILE [--options OPTIONS] [--sim] [--json] [--repeat N] [--find-limit]\n"
    "                           [--retry-failures]\n\n"
    "Plays an allocation log of forebay or RMM, with its threads and streams, in its order. FILE may be -\n"
    "for standard input. It exits with 1 if an allocation was refused, and with 2 on a bad file or flag.\n\n"
    "  --options OPTIONS  for the pool, such as limit=8GiB; see `forebay options`\n"
    "  --sim              use the simulated device, as it does when there is no GPU\n"
    "  --json             print the result as JSON\n"
    "  --repeat N         play it N times on one pool, freeing what each run leaves live\n"
    "  --find-limit       find the smallest limit under which nothing is refused\n"
    "  --retry-failures   also ask for what the log says was refused, and free it at once\n";

struct request {
    const char *path;
    const char *options;
    bool simulate, json, find_limit;
    struct play_request play;
};

struct outcome {
    struct play_run *runs;
    struct play_run total; /* counts summed, and the highest peaks */
    struct play_refusal first_refusal;
    uint64_t smallest_limit_bytes; /* 0 unless it was found */
};

/* Returns GO_ON, or the exit status. */
static int read_request(int argc, char **argv, struct request *request)
{
    static const struct option flags[] = {
        {"options", required_argument, NULL, 'o'}, {"repeat", required_argument, NULL, 'n'},
        {"sim", no_argument, NULL, 's'},           {"json", no_argument, NULL, 'j'},
        {"find-limit", no_argument, NULL, 'f'},    {"retry-failures", no_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},          {0}};
    int status = GO_ON;
    while (status == GO_ON) {
        const char *word = argv[optind];
        switch (getopt_long(argc, argv, "-:h", flags, NULL)) {
        case 1:
            status = take_log_name("replay", optarg, &request->path);
            break;
        case 'o':
            status = take_options_flag("replay", optarg, &request->options);
            break;
        case 'n':
            if (read_count(slice_of(optarg), MOST_RUNS, &request->play.runs) || !request->play.runs)
                return usage_error("replay", "--repeat takes a whole number from 1 to %d, not '%s'",
                                   MOST_RUNS, optarg);
            break;
        case 's':
            request->simulate = true;
            break;
        case 'j':
            request->json = true;
            break;
        case 'f':
            request->find_limit = true;
            break;
        case 'r':
            request->play.retry_failures = true;
            break;
        case 'h':
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        case ':':
            return usage_error("replay", "%s needs a value", word);
        case -1:
            while (status == GO_ON && optind < argc) /* what follows -- */
                status = take_log_name("replay", argv[optind++], &request->path);
            return request->path ? status : usage_error("replay", "name the log to play");
        default:
            return usage_error("replay", "unknown flag '%s'", word);
        }
    }
    return status;
}

/* ---- Playing ---- */

static forebay_status play(struct log_file *log, const struct play_request *request, struct outcome *outcome)
{
    forebay_status status = play_log(log, request, outcome->runs, &outcome->first_refusal);
    struct play_run total = {.stats = outcome->runs[request->runs - 1].stats};
    for (const struct play_run *run = outcome->runs; run < outcome->runs + request->runs; run++) {
        total.allocations += run->allocations;
        total.frees += run->frees;
        total.failed += run->failed;
        total.seconds += run->seconds;
        total.peak_live_bytes = max_u64(total.peak_live_bytes, run->peak_live_bytes);
        total.stats.peak_mapped_bytes = max_u64(total.stats.peak_mapped_bytes, run->stats.peak_mapped_bytes);
    }
    outcome->total = total;
    return status;
}

static forebay_status play_under(struct log_file *log, struct play_request request, uint64_t limit_steps,
                                 struct outcome *outcome)
{
    char label[64];
    snprintf(label, sizeof label, "trying %s", size_text(limit_steps * LIMIT_STEP_BYTES).text);
    request.label = label;
    request.options.limit = (struct option_size){.unit = SIZE_BYTES, .bytes = limit_steps * LIMIT_STEP_BYTES};
    request.options.initial.unit = SIZE_UNSET;
    request.stop_at_refusal = true;
    return play(log, &request, outcome);
}

/* Starts from an outcome with no refusal, and replaces it with that of the smallest limit that had none. That
 * limit is not played again, since on a GPU a second run may go differently. The answer is usually just above
 * the peak of live bytes, so the search strides up from there, and then halves the gap. Limits are counted in
 * steps. trial is room for the runs that are tried. */
static forebay_status find_limit(struct log_file *log, const struct request *request, struct outcome *outcome,
                                 struct outcome *trial)
{
    const struct option_size *page = &request->play.options.page_size;
    uint64_t least_bytes = max_u64(outcome->total.peak_live_bytes, option_size_bytes(*page, 0, 1));
    uint64_t ample = 2 * outcome->total.stats.peak_mapped_bytes / LIMIT_STEP_BYTES + GIB / LIMIT_STEP_BYTES;
    uint64_t too_small = (least_bytes - 1) / LIMIT_STEP_BYTES;
    uint64_t enough = 0;
    for (uint64_t stride = 1; enough != too_small + 1; stride *= 2) {
        uint64_t tried = enough ? (too_small + enough) / 2 : too_small + stride;
        forebay_status status = play_under(log, request->play, tried, trial);
        if (status != FOREBAY_OK)
            return status;
        if (trial->total.failed && tried > ample)
            return fail(FOREBAY_E_OUT_OF_MEMORY, "no limit was found: %s", trial->first_refusal.cause);
        if (trial->total.failed) {
            too_small = tried;
            continue;
        }
        enough = tried;
        outcome->total = trial->total;
        memcpy(outcome->runs, trial->runs, request->play.runs * sizeof *outcome->runs);
    }
    outcome->smallest_limit_bytes = enough * LIMIT_STEP_BYTES;
    return FOREBAY_OK;
}

/* ---- Printing ---- */

static void put_number(const char *key, uint64_t value)
{
    printf("\"%s\": %" PRIu64 ", ", key, value);
}

static void put_run(const struct play_run *run, const forebay_stats *before)
{
    put_number("allocations", run->allocations);
    put_number("frees", run->frees);
    put_number("failed", run->failed);
    put_number("peak_live_bytes", run->peak_live_bytes);
    put_number("peak_mapped_bytes", run->stats.peak_mapped_bytes);
#define PUT_COUNTER(name) put_number(#name, run->stats.name - before->name)
    PUT_COUNTER(foreign_frees);
    PUT_COUNTER(misses);
    PUT_COUNTER(records);
    PUT_COUNTER(waits);
    PUT_COUNTER(host_waits);
    PUT_COUNTER(pages_moved);
    PUT_COUNTER(legacy_fences);
    PUT_COUNTER(context_fences);
    PUT_COUNTER(overflow_allocs);
    PUT_COUNTER(overflow_total_bytes);
#undef PUT_COUNTER
    printf("\"seconds\": %.6f", run->seconds);
}

static void print_json(const struct log_file *log, uint64_t runs, const struct outcome *outcome)
{
    static const forebay_stats zeros;
    printf("{");
    put_run(&outcome->total, &zeros);
    printf(",\n \"simulated\": %s, ", driver.simulated ? "true" : "false");
    put_number("limit_bytes", outcome->total.stats.limit_bytes);
    put_number("page_bytes", outcome->total.stats.page_bytes);
    if (outcome->smallest_limit_bytes)
        put_number("smallest_limit_bytes", outcome->smallest_limit_bytes);
    if (outcome->first_refusal.line)
        put_number("first_failed_line", outcome->first_refusal.line);
    put_number("rows", log->totals.rows);
    put_number("skipped_lines", log->skipped.lines);
    put_number("threads", log->totals.threads);
    put_number("legacy_calls", log->calls[KIND_LEGACY]);
    put_number("per_thread_calls", log->calls[KIND_PER_THREAD]);
    put_number("explicit_calls", log->calls[KIND_EXPLICIT]);
    put_number("streamless_calls", log->calls[KIND_STREAMLESS]);
    put_number("logged_failures", log->totals.failures);
    put_number("logged_overflows", log->totals.overflows);
    put_number("unmatched_frees", log->totals.unmatched_frees);
    put_number("missing_frees", log->totals.missing_frees);
    put_number("live_blocks_at_end", log->totals.live_blocks);
    put_number("live_bytes_at_end", log->totals.live_bytes);
    printf("\"runs\": [");
    for (uint64_t i = 0; i < runs; i++) {
        printf("%s\n  {", i ? "," : "");
        put_run(&outcome->runs[i], i ? &outcome->runs[i - 1].stats : &zeros);
        printf("}");
    }
    printf("]}\n");
}

static void print_log(const struct log_file *log)
{
    const struct trace_totals *totals = &log->totals;
    printf("The log\n");
    printf("  rows             %" PRIu64 "\n", totals->rows);
    if (log->skipped.lines)
        printf("  skipped lines    %" PRIu64 "\n", log->skipped.lines);
    if (*trace_texts_options(log->texts))
        printf("  recorded with    %s\n", trace_texts_options(log->texts));
    printf("  threads          %" PRIu32 "\n", totals->threads);
    printf("  calls by stream  %" PRIu64 " per-thread, %" PRIu64 " legacy, %" PRIu64 " explicit, %" PRIu64
           " with none\n",
           log->calls[KIND_PER_THREAD], log->calls[KIND_LEGACY], log->calls[KIND_EXPLICIT],
           log->calls[KIND_STREAMLESS]);
    printf("  live at its end  %s in %" PRIu64 " blocks\n", size_text(totals->live_bytes).text,
           totals->live_blocks);
    if (totals->unmatched_frees)
        printf("  left out         %" PRIu64 " frees of blocks from before it began\n",
               totals->unmatched_frees);
    if (totals->overflows)
        printf("  overflowed       %s in %" PRIu64 " blocks\n", size_text(totals->overflow_bytes).text,
               totals->overflows);
    if (totals->failures)
        printf("  failures         %" PRIu64 ", played only with --retry-failures\n", totals->failures);
}

static void print_text(const struct log_file *log, uint64_t runs, const struct outcome *outcome)
{
    const struct play_run *total = &outcome->total;
    const forebay_stats *stats = &total->stats;
    print_log(log);
    if (driver.simulated)
        printf("The replay, on the simulated device");
    else
        printf("The replay, on GPU %" PRId32, stats->device);
    printf(runs > 1 ? ", %" PRIu64 " times\n" : "\n", runs);
    printf("  allocations      %" PRIu64 "\n", total->allocations);
    printf("  refused          %" PRIu64 "\n", total->failed);
    printf("  peak live        %s\n", size_text(total->peak_live_bytes).text);
    printf("  peak mapped      %s\n", size_text(stats->peak_mapped_bytes).text);
    printf("  limit            %s\n", stats->limit_bytes ? size_text(stats->limit_bytes).text : "none");
    if (stats->overflow_limit_bytes)
        printf("  overflowed       %s in %" PRIu64 " blocks, at most %s at once\n",
               size_text(stats->overflow_total_bytes).text, stats->overflow_allocs,
               size_text(stats->overflow_peak_live_bytes).text);
    printf("  foreign frees    %" PRIu64 "\n", stats->foreign_frees);
    printf("  GPU-side waits   %" PRIu64 "\n", stats->waits);
    printf("  wide fences      %" PRIu64 "\n", stats->legacy_fences + stats->context_fences);
    printf("  pages moved      %" PRIu64 "\n", stats->pages_moved);
    const struct play_refusal *first = &outcome->first_refusal;
    if (first->line)
        printf("The first refusal was of %s at line %" PRIu64 ", with %s live: %s\n",
               size_text(first->bytes).text, first->line, size_text(first->live_bytes).text, first->cause);
    if (outcome->smallest_limit_bytes)
        printf("The smallest limit that runs this log is %s (%" PRIu64 " bytes): limit=%" PRIu64 "MiB\n",
               size_text(outcome->smallest_limit_bytes).text, outcome->smallest_limit_bytes,
               outcome->smallest_limit_bytes / MIB);
}

static int replay(struct log_file *log, struct request *request)
{
    struct outcome outcome = {.runs = calloc(2 * request->play.runs, sizeof *outcome.runs)};
    if (!outcome.runs)
        return play_failure("replay", fail_host_memory());
    struct outcome trial = {.runs = outcome.runs + request->play.runs};
    if (request->find_limit)
        request->play.options.limit = request->play.options.overflow =
            (struct option_size){.unit = SIZE_UNSET};
    forebay_status status = play(log, &request->play, &outcome);
    if (status == FOREBAY_OK && request->find_limit && outcome.total.failed)
        fputs("forebay replay: the log does not fit this device under any limit; --sim with "
              "FOREBAY_SIM_MEMORY_MIB set gives a larger one\n",
              stderr);
    else if (status == FOREBAY_OK && request->find_limit)
        status = find_limit(log, request, &outcome, &trial);
    if (status == FOREBAY_OK)
        (request->json ? print_json : print_text)(log, request->play.runs, &outcome);
    free(outcome.runs);
    if (status != FOREBAY_OK)
        return play_failure("replay", status);
    return outcome.total.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_replay(int argc, char **argv)
{
    struct request request = {.play = {.label = "playing", .runs = 1}};
    int status = read_request(argc, argv, &request);
    if (status != GO_ON)
        return status;
    status = play_prepare("replay", request.options, request.simulate, &request.play.options);
    if (status)
        return status;
    struct log_file log;
    status = log_file_open(&log, "replay", request.path) ? replay(&log, &request) : EXIT_USAGE;
    log_file_close(&log);
    return status;
}
