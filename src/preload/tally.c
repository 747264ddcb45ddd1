#include "preload/tally.h"

#include "base/error.h"
#include "preload/service.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* A process that is killed leaves the pools' peaks as they were last read, so they are read at each of a
 * thread's first calls, and at intervals after those. */
#define EARLY_CALLS 64
#define CALLS_BETWEEN_READINGS 4096

struct summary *tally_summary;
static bool prints_at_exit;
static atomic_uint stripes_taken;
static THREAD_LOCAL struct summary_stripe *own_stripe;

/* The file for `forebay run`, or -1 when there is none to be had, as on another host. */
static int open_shared_file(void)
{
    const char *folder = getenv(SUMMARY_FOLDER_VARIABLE);
    char path[PATH_MAX];
    if (!folder)
        return -1;
    snprintf(path, sizeof path, "%s/%010d-XXXXXX", folder, getpid());
    int file = mkostemp(path, O_CLOEXEC);
    if (file >= 0 && posix_fallocate(file, 0, sizeof(struct summary)) != 0) {
        unlink(path);
        close(file);
        return -1;
    }
    return file;
}

static void name_process(struct summary *summary)
{
    summary->pid = getpid();
    snprintf(summary->program, sizeof summary->program, "%s", program_invocation_short_name);
}

forebay_status tally_start(void)
{
    if (!service_options.summary)
        return FOREBAY_OK;
    int file = open_shared_file();
    prints_at_exit = file < 0;
    struct summary *summary = mmap(NULL, sizeof *summary, PROT_READ | PROT_WRITE,
                                   file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
    if (file >= 0)
        close(file);
    if (summary == MAP_FAILED)
        return fail_host_memory();
    name_process(summary);
    summary->start_ns = monotonic_ns();
    tally_summary = summary;
    return FOREBAY_OK;
}

static struct summary_stripe *stripe(void)
{
    if (unlikely(!own_stripe))
        own_stripe = &tally_summary->stripes[atomic_fetch_add(&stripes_taken, 1) % SUMMARY_STRIPES];
    return own_stripe;
}

bool tally_add(enum call_kind kind, enum outcome outcome)
{
    if (outcome == PASSED_ON) {
        stripe()->passed[kind]++;
        return false;
    }
    if (outcome == REUSED)
        stripe()->reused[kind]++;
    uint64_t calls = ++stripe()->served[kind];
    return calls < EARLY_CALLS || calls % CALLS_BETWEEN_READINGS == 0;
}

void tally_add_stream(CUstream stream, bool capturing)
{
    enum stream_kind kind = STREAM_EXPLICIT;
    if (capturing)
        kind = STREAM_CAPTURING;
    else if (stream == CU_STREAM_LEGACY)
        kind = STREAM_LEGACY;
    else if (stream == CU_STREAM_PER_THREAD)
        kind = STREAM_PER_THREAD;
    stripe()->streams[kind]++;
}

void tally_peaks(enum call_kind kind, uint64_t live_bytes, uint64_t mapped_bytes)
{
    if (!tally_summary)
        return;
    atomic_raise(&tally_summary->peak_live_bytes[kind], live_bytes);
    atomic_raise(&tally_summary->peak_mapped_bytes[kind], mapped_bytes);
}

void tally_overflow(uint64_t bytes)
{
    uint64_t now_ns = monotonic_ns();
    atomic_compare_exchange_strong(&tally_summary->first_overflow_ns, &(uint64_t){0}, now_ns);
    atomic_raise(&tally_summary->last_overflow_ns, now_ns);
    tally_summary->overflow_bytes += bytes;
    tally_summary->overflows++;
}

void tally_shortage(const forebay_stats *sum)
{
    atomic_raise(&tally_summary->peak_overflow_bytes, sum->overflow_peak_live_bytes);
    atomic_raise(&tally_summary->waits, sum->memory_waits);
    atomic_raise(&tally_summary->wait_ns, sum->memory_wait_ns);
    atomic_raise(&tally_summary->timeouts, sum->memory_timeouts);
    atomic_raise(&tally_summary->deadlocks, sum->deadlocks);
}

void tally_print_empty(void)
{
    static struct summary empty;
    name_process(&empty);
    summary_print(&empty, stderr);
}

void tally_finish(void)
{
    /* One write, so that the summaries of several processes do not mix. */
    char text[2048] = "";
    FILE *out = prints_at_exit ? fmemopen(text, sizeof text, "w") : NULL;
    if (out) {
        summary_print(tally_summary, out);
        fclose(out);
        fputs(text, stderr);
    }
}
