/* forebay demo: runs the shuffle on a GPU, or else on the simulated device, and prints the verdict. */
#include "base/words.h"
#include "cli/commands.h"
#include "cli/demo_shuffle.h"

#include <dlfcn.h>
#include <forebay/sim.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GPU_BUFFERS 40000
#define SIM_BUFFERS 4000 /* its kernels run on the host */
#define MOST_BUFFERS UINT32_MAX

static const char usage[] =
    "Usage: forebay demo [--threads N] [--buffers N] [--options OPTIONS] [--sim]\n\n"
    "Map threads allocate buffers on their per-thread default streams, fill them with a kernel and hand\n"
    "them to reduce threads, which check them with a kernel and free them. The host never waits for the GPU\n"
    "between an allocation and its free. It exits with 1 if a byte was wrong or a call failed.\n\n"
    "  --threads N        from 2 to 256, half of each kind (default 8)\n"
    "  --buffers N        of 256 B to 1 MiB (default 40000, or 4000 on the simulated device)\n"
    "  --options OPTIONS  for the pool; see `forebay options`\n"
    "  --sim              use the simulated device, as it does when there is no GPU\n";

struct request {
    uint64_t threads;
    uint64_t buffers; /* 0 for the default */
    const char *options;
    bool simulate;
};

static int read_flag_count(const char *flag, uint64_t least, uint64_t most, uint64_t *count)
{
    if (!read_count(slice_trim(slice_of(optarg)), most, count) && *count >= least)
        return GO_ON;
    return usage_error("demo", "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", flag,
                       least, most, optarg);
}

/* Returns GO_ON, or the exit status. */
static int read_request(int argc, char **argv, struct request *request)
{
    static const struct option flags[] = {
        {"threads", required_argument, NULL, 't'}, {"buffers", required_argument, NULL, 'b'},
        {"options", required_argument, NULL, 'o'}, {"sim", no_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},          {0}};
    int status = GO_ON;
    while (status == GO_ON) {
        const char *word = argv[optind];
        switch (getopt_long(argc, argv, "+:h", flags, NULL)) {
        case 't':
            status = read_flag_count("--threads", 2, SHUFFLE_MOST_THREADS, &request->threads);
            break;
        case 'b':
            status = read_flag_count("--buffers", 1, MOST_BUFFERS, &request->buffers);
            break;
        case 'o':
            status = take_options_flag("demo", optarg, &request->options);
            break;
        case 's':
            request->simulate = true;
            break;
        case 'h':
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        case ':':
            return usage_error("demo", "%s needs a value", word);
        case -1:
            return optind < argc ? usage_error("demo", "unexpected '%s'", argv[optind]) : GO_ON;
        default:
            return usage_error("demo", "unknown flag '%s'", word);
        }
    }
    return status;
}

static forebay_status open_device(const struct request *request, int device)
{
    struct context context;
    char name[256];
    forebay_status status = load_gpu_or_sim(request->simulate);
    if (!status)
        status = context_primary(device, &context);
    if (!status)
        status = DRIVER(cuCtxSetCurrent, context.handle);
    if (!status)
        status = DRIVER(cuDeviceGetName, name, sizeof name, context.device);
    if (status)
        return status;
    if (driver.simulated)
        puts("Running on the simulated device, not a GPU, so the speed below is not a GPU's.");
    else
        printf("Running on GPU %d, %s.\n", context.device, name);
    fflush(stdout);
    return FOREBAY_OK;
}

static void print_counters(const forebay_stats *stats)
{
    printf("\nThe pool's counters:\n");
    printf("  allocs          %" PRIu64 "\n", stats->allocs);
    printf("  frees           %" PRIu64 "\n", stats->frees);
    printf("  foreign frees   %" PRIu64 "\n", stats->foreign_frees);
    printf("  calls on a PTDS %" PRIu64 "\n", stats->per_thread_calls);
    printf("  misses          %" PRIu64 "\n", stats->misses);
    printf("  events recorded %" PRIu64 "\n", stats->records);
    printf("  GPU-side waits  %" PRIu64 "\n", stats->waits);
    printf("  host waits      %" PRIu64 "\n", stats->host_waits);
    printf("  wide fences     %" PRIu64 "\n", stats->legacy_fences + stats->context_fences);
    printf("  pages moved     %" PRIu64 "\n", stats->pages_moved);
    printf("  peak mapped     %s\n", size_text(stats->peak_mapped_bytes).text);
    printf("  live at the end %s\n", size_text(stats->live_bytes).text);
}

/* The simulator also sees an early reuse that happened to corrupt nothing. */
static bool print_order_check(void)
{
    __typeof__(&forebay_sim_reports) reports = FOREBAY_SIM_FIND(driver.library, forebay_sim_reports);
    uint64_t count = reports(FOREBAY_SIM_RACE) + reports(FOREBAY_SIM_MISUSE);
    if (!count) {
        puts("The simulator's order checker found no race.");
        return true;
    }
    const char *text = FOREBAY_SIM_FIND(driver.library, forebay_sim_report_text)();
    printf("FAILED: the simulator's order checker made %" PRIu64 " reports. The first: %.*s\n", count,
           (int)strcspn(text, "\n"), text);
    return false;
}

static bool print_result(const struct request *request, const struct shuffle_result *result)
{
    printf("\n%" PRIu64 " map threads handed %" PRIu64 " buffers to %" PRIu64
           " reduce threads, which freed them with no host synchronisation.\n"
           "%" PRIu64 " were read; %" PRIu64
           " were cancelled, and freed with their writers still running.\n\n",
           request->threads - request->threads / 2, request->buffers, request->threads / 2,
           result->checked_buffers, result->cancelled_buffers);
    if (result->wrong_words)
        printf("FAILED: wrong bytes in %" PRIu64 " words of the %s checked.\n", result->wrong_words,
               size_text(result->checked_bytes).text);
    else
        printf("Every byte was right: %s checked.\n", size_text(result->checked_bytes).text);
    bool ordered = !driver.simulated || print_order_check();
    printf("Throughput: %.0f buffers/s, %s/s, in %.2f s, with some kernels slowed to tempt an early reuse.\n",
           (double)request->buffers / result->seconds,
           size_text((uint64_t)((double)result->checked_bytes / result->seconds)).text, result->seconds);
    return ordered && !result->wrong_words;
}

int command_demo(int argc, char **argv)
{
    struct request request = {.threads = 8};
    struct options options;
    int exit_status = read_request(argc, argv, &request);
    if (exit_status != GO_ON)
        return exit_status;
    if (options_load(&options, request.options))
        return usage_error("demo", "%s", forebay_last_error());

    forebay_pool *pool = NULL;
    struct shuffle_result result;
    forebay_stats stats = {.size = sizeof stats};
    forebay_status status = open_device(&request, options.device);
    if (!request.buffers)
        request.buffers = driver.simulated ? SIM_BUFFERS : GPU_BUFFERS;
    if (status || forebay_pool_create(request.options, &pool) ||
        shuffle_run(pool, (unsigned)request.threads, request.buffers, &result) ||
        forebay_pool_stats(pool, &stats)) {
        fprintf(stderr, "forebay demo: %s\n", forebay_last_error());
        forebay_pool_destroy(pool);
        return EXIT_FAILURE;
    }
    bool right = print_result(&request, &result);
    print_counters(&stats);
    forebay_pool_destroy(pool);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
