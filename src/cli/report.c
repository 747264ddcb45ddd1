/* forebay report: puts a log's facts, as JSON, into the page of report.html, whose script draws them. */
#include "base/error.h"
#include "cli/commands.h"
#include "cli/report_facts.h"
#include "page/page.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SIM_LEAST_MIB (80 * KIB)
#define SIM_MOST_MIB (1024 * KIB)
enum { LATER_REFUSAL_HOLDERS = 24 }; /* which keeps the page small */

static const unsigned char page[] = {
#include "report_page.inc"
    0};

static const char usage[] =
    "Usage: forebay report FILE [-o OUT.html] [--options OPTIONS]\n\n"
    "Turns an allocation log of forebay or RMM into one self-contained page. The log gives the live bytes,\n"
    "and a replay on the simulated device gives the mapped bytes. FILE may be - for standard input.\n\n"
    "  -o, --output OUT   where the page goes, or - for standard output (default FILE.html)\n"
    "  --options OPTIONS  for the replay's pool, such as limit=8GiB, in place of those in the log\n";

struct request {
    const char *path;
    const char *output;
    const char *options;
};

/* Returns GO_ON, or the exit status. */
static int read_request(int argc, char **argv, struct request *request)
{
    static const struct option flags[] = {{"output", required_argument, NULL, 'o'},
                                          {"options", required_argument, NULL, 'p'},
                                          {"sim", no_argument, NULL, 's'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    int status = GO_ON;
    while (status == GO_ON) {
        const char *word = argv[optind];
        switch (getopt_long(argc, argv, "-:ho:", flags, NULL)) {
        case 1:
            status = take_log_name("report", optarg, &request->path);
            break;
        case 'o':
            request->output = optarg;
            break;
        case 'p':
            status = take_options_flag("report", optarg, &request->options);
            break;
        case 's': /* replay's flag; a report always simulates */
            break;
        case 'h':
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        case ':':
            return usage_error("report", "%s needs a value", word);
        case -1:
            while (status == GO_ON && optind < argc) /* what follows -- */
                status = take_log_name("report", argv[optind++], &request->path);
            return request->path ? status : usage_error("report", "name the log to read");
        default:
            return usage_error("report", "unknown flag '%s'", word);
        }
    }
    return status;
}

/* ---- The data ---- */

static struct mentions mentions;

/* As text, since a script's numbers have 53 bits. */
static void put_place(FILE *out, uint64_t thread_id, uint64_t handle)
{
    fprintf(out, "\"thread\":\"%" PRIu64 "\",\"stream\":\"0x%" PRIx64 "\"}", thread_id, handle);
}

static void put_block(FILE *out, const struct block_fact *block)
{
    fputc('{', out);
    page_put_number(out, "bytes", block->bytes);
    page_put_number(out, "line", block->line);
    page_put_tag(out, block->tag, &mentions);
    put_place(out, block->thread_id, block->handle);
}

static void put_sample(FILE *out, const struct sample *sample)
{
    fputc('{', out);
    page_put_number(out, "step", sample->step);
    page_put_number(out, "line", sample->line);
    page_put_number(out, "ns", sample->time_ns);
    page_put_number(out, "live", sample->live_bytes);
    page_put_number(out, "mapped", sample->mapped_bytes);
    page_put_number(out, "overflow", sample->overflow_bytes);
    fputs("\"threads\":", out);
    page_put_numbers(out, sample->group_bytes[BY_THREAD], GROUPS);
    fputs(",\"streams\":", out);
    page_put_numbers(out, sample->group_bytes[BY_STREAM], GROUPS);
    fputc('}', out);
}

static void put_moment(FILE *out, const struct moment *moment, size_t most_holders)
{
    fputc('{', out);
    page_put_rankings(out, &moment->holders, most_holders, &mentions);
    page_put_number(out, "blocks", moment->blocks);
    page_put_number(out, "logged", moment->logged);
    fputs("\"asked\":", out);
    put_block(out, &moment->asked);
    fputs(",\"sample\":", out);
    put_sample(out, &moment->sample);
    fputs(",\"largest\":[", out);
    for (size_t i = 0; i < LARGEST_BLOCKS && moment->largest[i].line; i++) {
        fputs(i ? "," : "", out);
        put_block(out, &moment->largest[i]);
    }
    fputs("]}", out);
}

static void put_overflow(FILE *out, const struct facts *facts)
{
    fputs("\"overflow\":{", out);
    page_put_number(out, "blocks", facts->overflow.blocks);
    page_put_number(out, "bytes", facts->overflow.bytes);
    page_put_number(out, "limit", facts->follows_log ? 0 : facts->run.stats.overflow_limit_bytes);
    fputs("\"first\":", out);
    put_sample(out, &facts->overflow.first);
    fputs(",\"peak\":", out);
    put_sample(out, &facts->overflow.peak);
    fputs(",\"last\":", out);
    put_sample(out, &facts->overflow.last);
    fputs("},\n", out);
}

static void put_groups(FILE *out, const char *key, const struct group *groups)
{
    fprintf(out, "\"%s\":[", key);
    for (size_t i = 0; i < GROUPS && groups[i].members; i++) {
        fputs(i ? ",{" : "{", out);
        page_put_number(out, "members", groups[i].members);
        page_put_number(out, "allocations", groups[i].allocations);
        page_put_number(out, "frees", groups[i].frees);
        page_put_number(out, "allocated", groups[i].allocated_bytes);
        page_put_number(out, "peak", groups[i].peak_live_bytes);
        put_place(out, groups[i].thread_id, groups[i].handle);
    }
    fputs("],\n", out);
}

static void put_log(FILE *out, const struct log_file *log)
{
    page_put_text(out, "name", basename(log->name));
    page_put_text(out, "title", log->title);
    page_put_text(out, "recordedOptions", trace_texts_options(log->texts));
    page_put_number(out, "sampleBytes", trace_texts_sample_bytes(log->texts));
    page_put_number(out, "rows", log->totals.rows);
    page_put_number(out, "steps", log->steps);
    page_put_number(out, "durationNs", log->timed ? log->last_ns - log->first_ns : 0);
    page_put_number(out, "threadCount", log->totals.threads);
    page_put_number(out, "unmatchedFrees", log->totals.unmatched_frees);
    page_put_number(out, "missingFrees", log->totals.missing_frees);
    page_put_number(out, "skippedLines", log->skipped.lines);
    page_put_number(out, "cutLine", log->cut_line);
    page_put_number(out, "legacyCalls", log->calls[KIND_LEGACY]);
    page_put_number(out, "perThreadCalls", log->calls[KIND_PER_THREAD]);
    page_put_number(out, "explicitCalls", log->calls[KIND_EXPLICIT]);
    page_put_number(out, "streamlessCalls", log->calls[KIND_STREAMLESS]);
}

static void put_data(FILE *out, const struct log_file *log, const struct facts *facts, const char *options)
{
    fputc('{', out);
    put_log(out, log);
    page_put_text(out, "version", forebay_version());
    page_put_text(out, "options", options ? options : "");
    page_put_number(out, "followsLog", facts->follows_log);
    page_put_number(out, "columns", CHART_COLUMNS);
    page_put_number(out, "allocations",
                    facts->follows_log ? log->totals.allocations : facts->run.allocations);
    page_put_number(out, "peakMapped",
                    facts->run.stats.peak_mapped_bytes + facts->run.stats.overflow_peak_mapped_bytes);
    page_put_number(out, "limit", facts->run.stats.limit_bytes);
    page_put_number(out, "foreignFrees", facts->run.stats.foreign_frees);
    page_put_number(out, "blocksAtEnd",
                    facts->follows_log ? log->totals.live_blocks : facts->run.stats.live_blocks);
    page_put_number(out, "refusalCount", facts->refusal_count);
    put_overflow(out, facts);
    put_groups(out, "threads", facts->groups[BY_THREAD]);
    put_groups(out, "streams", facts->groups[BY_STREAM]);
    fputs("\"sizeCounts\":", out);
    page_put_numbers(out, facts->class_counts, SIZE_CLASSES);
    fputs(",\"sizeBytes\":", out);
    page_put_numbers(out, facts->class_bytes, SIZE_CLASSES);
    fputs(",\"peak\":", out);
    put_moment(out, &facts->peak, RANKED_MOST);
    fputs(",\"refusals\":[", out);
    for (size_t i = 0; i < min_u64(facts->refusal_count, REFUSALS_MOST); i++) {
        fputs(i ? ",\n" : "\n", out);
        put_moment(out, &facts->refusals[i], i ? LATER_REFUSAL_HOLDERS : RANKED_MOST);
    }
    fputs("],", out);
    page_put_mentions(out, &mentions, log->texts);
    fputs("\"samples\":[", out);
    for (size_t i = 0; i < facts->sample_count; i++) {
        fputs(i ? ",\n" : "\n", out);
        put_sample(out, &facts->samples[i]);
    }
    fputs("]}", out);
}

/* ---- The command ---- */

static int write_page(const struct request *request, const struct log_file *log, const struct facts *facts)
{
    bool to_stdout = strcmp(request->output, "-") == 0;
    FILE *out = to_stdout ? stdout : fopen(request->output, "we");
    if (out) {
        page_begin(out, (const char *)page);
        put_data(out, log, facts, request->options);
        page_end(out, (const char *)page);
        if (to_stdout)
            return EXIT_SUCCESS;
        bool failed = ferror(out);
        if (fclose(out) == 0 && !failed) {
            printf("Wrote %s\n", request->output);
            return EXIT_SUCCESS;
        }
    }
    fprintf(stderr, "forebay report: cannot write %s: %s\n", request->output, strerror(errno));
    return EXIT_USAGE;
}

static bool is_same_file(FILE *file, const char *path)
{
    struct stat open;
    struct stat named;
    return fstat(fileno(file), &open) == 0 && stat(path, &named) == 0 && open.st_dev == named.st_dev &&
           open.st_ino == named.st_ino;
}

/* The log ran somewhere, so the simulated device should not be what refuses it. */
static void size_device(const struct log_file *log)
{
    char mib[24];
    uint64_t ample_mib = min_u64(2 * log->totals.peak_live_bytes / MIB, SIM_MOST_MIB);
    snprintf(mib, sizeof mib, "%" PRIu64, max_u64(ample_mib, SIM_LEAST_MIB));
    setenv("FOREBAY_SIM_MEMORY_MIB", mib, 0);
}

/* Gives the replay the options that the log was recorded with, as far as they decide how much is mapped.
 * Several pools that shared the log may have had more live than any one's limit, and then the replay has
 * none. */
static bool follow_log(const struct log_file *log, struct options *options)
{
    static struct options recorded;
    options_default(&recorded);
    if (!*trace_texts_options(log->texts) || options_parse(&recorded, trace_texts_options(log->texts)))
        return false;
    options->backing = recorded.backing == FOREBAY_BACKING_VIRTUAL ? recorded.backing : FOREBAY_BACKING_PLAIN;
    options->headroom = recorded.headroom;
    options->release_threshold = recorded.release_threshold;
    options->page_size = recorded.page_size;
    options->fence = recorded.fence;
    if (excess(log->totals.peak_live_bytes, recorded.overflow.bytes) <=
        option_size_bytes(recorded.limit, 0, UINT64_MAX)) {
        options->initial = recorded.initial;
        options->limit = recorded.limit;
        options->overflow = recorded.overflow;
    }
    return true;
}

static int report(const struct request *request, struct log_file *log)
{
    static struct options options;
    static struct facts facts;
    if (is_same_file(log->file, request->output))
        return usage_error("report", "%s is the log itself", request->output);
    size_device(log);
    int exit_status = play_prepare("report", request->options, true, &options);
    if (exit_status)
        return exit_status;
    facts.follows_log = !request->options && follow_log(log, &options);
    forebay_status status = gather_facts(log, &options, &facts);
    return status == FOREBAY_OK ? write_page(request, log, &facts) : play_failure("report", status);
}

int command_report(int argc, char **argv)
{
    struct request request = {0};
    int status = read_request(argc, argv, &request);
    if (status != GO_ON || !request.path)
        return status;
    char output[PATH_MAX + 8];
    snprintf(output, sizeof output, strcmp(request.path, "-") == 0 ? "%s" : "%s.html", request.path);
    if (!request.output)
        request.output = output;
    struct log_file log;
    status = log_file_open(&log, "report", request.path) ? report(&request, &log) : EXIT_USAGE;
    log_file_close(&log);
    return status;
}
