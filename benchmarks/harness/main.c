/* The benchmark program's flags. */
#include "harness/bench.h"
#include "harness/conductor.h"
#include "harness/shim.h"

#include <errno.h>
#include <ftw.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: forebay-bench [flags]\n"
    "Runs forebay beside other allocators, and prints Markdown tables.\n\n"
    "  --suites A,B   only these suites\n"
    "  --rows A,B     only these rows; \"small\" stands for small-1 and small-16\n"
    "  --peers A,B    only these entrants; \"rmm\" stands for rmm-pool and rmm-arena\n"
    "  --logs FOLDER  replay the .csv logs in FOLDER, which are in RMM's format\n"
    "  --baseline LIB also measure LIB, another build of libforebay.so, as forebay-released\n"
    "  --ms N         milliseconds that a repeat lasts (40)\n"
    "  --repeats N    repeats of each row (5, or 1 where a repeat takes seconds, as in job)\n"
    "  --scaling N    percent of its usual sizes at which the suite scaling runs (100)\n"
    "  --timeout N    seconds after which a repeat counts as hung (9, or 124 with --sim);\n"
    "                 one that takes seconds gets three times that\n"
    "  --sim          run on the simulated driver, with no peers; it gives no GPU figure\n"
    "  --list         list the selected suites, rows and entrants, and run nothing\n"
    "  --verbose      print each repeat on stderr\n"
    "  --benchmark_*  Google Benchmark's flags, such as --benchmark_out=FILE\n\n"
    "The status is 1 if forebay could not run a row, and 2 for a bad flag or log.\n";

static double number(const char *flag, const char *text, double least, double most)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= least && value <= most)) {
        bench_fail("%s takes a number from %g to %g, not \"%s\"", flag, least, most, text);
    }
    return value;
}

/* Gives an absolute path, since the loader would search its own folders for a bare name. */
static const char *existing_file(const char *flag, const char *path)
{
    const char *absolute = realpath(path, NULL);
    if (!absolute) {
        bench_fail("%s %s: %s", flag, path, strerror(errno));
    }
    return absolute;
}

static void list(void)
{
    for (const struct row *row = plan.rows; row < plan.rows + plan.row_count; row++) {
        printf("%-8s %-24s %s\n        ", suite_names[row->suite], row->name, row->title);
        for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
            if (row->entrants & ENTRANT(id)) {
                printf(" %s", entrants[id].name);
            }
        }
        printf("\n");
    }
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static bool run(bool verbose)
{
    const char *temporary = getenv("TMPDIR");
    (void)snprintf(plan.trace_folder, sizeof plan.trace_folder, "%s/forebay-bench-XXXXXX",
                   temporary && *temporary ? temporary : "/tmp");
    if (!mkdtemp(plan.trace_folder)) {
        bench_fail("cannot make %s: %s", plan.trace_folder, strerror(errno));
    }
    bool ran = conduct(verbose);
    nftw(plan.trace_folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return ran;
}

/* Takes --help out of Google Benchmark's reach, which would exit on it. */
static bool wants_help(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
            return true;
        }
    }
    return false;
}

int main(int argc, char **argv)
{
    static const struct option flags[] = {
        {"suites", required_argument, NULL, 's'},
        {"rows", required_argument, NULL, 'r'},
        {"peers", required_argument, NULL, 'p'},
        {"logs", required_argument, NULL, 'l'},
        {"baseline", required_argument, NULL, 'b'},
        {"ms", required_argument, NULL, 'm'},
        {"repeats", required_argument, NULL, 'n'},
        {"scaling", required_argument, NULL, 'c'},
        {"timeout", required_argument, NULL, 't'},
        {"sim", no_argument, NULL, 'S'},
        {"list", no_argument, NULL, 'L'},
        {"verbose", no_argument, NULL, 'v'},
        {0},
    };
    if (wants_help(argc, argv)) {
        (void)fputs(usage, stdout);
        return 0;
    }
    shim_initialize(&argc, argv);

    struct selection selection = {0};
    bool listing = false;
    bool verbose = false;
    plan = (struct plan){.repeats = 5, .lengthy_repeats = 1, .box_seconds = 0.04, .scaling_share = 1};
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        switch (flag) {
        case 's':
            selection.suites = optarg;
            break;
        case 'r':
            selection.rows = optarg;
            break;
        case 'p':
            selection.entrants = optarg;
            break;
        case 'l':
            selection.log_folder = optarg;
            break;
        case 'b':
            plan.baseline = existing_file("--baseline", optarg);
            break;
        case 'm':
            plan.box_seconds = number("--ms", optarg, 1, 60000) / 1000;
            break;
        case 'n':
            plan.repeats = (unsigned)number("--repeats", optarg, 1, MAX_REPEATS);
            plan.lengthy_repeats = plan.repeats;
            break;
        case 'c':
            plan.scaling_share = number("--scaling", optarg, 1, 1000) / 100;
            break;
        case 't':
            plan.timeout_seconds = number("--timeout", optarg, 0.001, 86400);
            break;
        case 'S':
            setenv("FOREBAY_DRIVER", "sim", 1);
            break;
        case 'L':
            listing = true;
            break;
        case 'v':
            verbose = true;
            break;
        default:
            bench_fail("see --help");
        }
    }
    if (optind < argc) {
        bench_fail("\"%s\" is not a flag; see --help", argv[optind]);
    }
    const char *driver_name = getenv("FOREBAY_DRIVER");
    selection.simulated = driver_name && strcmp(driver_name, "sim") == 0;
    if (plan.timeout_seconds == 0) {
        /* A first turn also warms up, for a bounded number of boxes. */
        plan.timeout_seconds = (selection.simulated ? 120 : 5) + 100 * plan.box_seconds;
    }

    plan_rows(&selection);
    if (listing) {
        list();
        return 0;
    }
    return run(verbose) ? 0 : 1;
}
