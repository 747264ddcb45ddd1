/* Settings, reports and gauges. */
#include "sim/core.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum { REPORT_TEXT_BYTES = 4096, REPORT_LINE_BYTES = 320, STRICT_EXIT_STATUS = 99 };

static struct setting_row {
    const char *name;
    uint64_t most;
    _Atomic uint64_t value;
} settings[] = {
    [FOREBAY_SIM_DEVICES] = {"FOREBAY_SIM_DEVICES", MOST_DEVICES, 1},
    [FOREBAY_SIM_MEMORY_MIB] = {"FOREBAY_SIM_MEMORY_MIB", 1 << 20, 81920},
    [FOREBAY_SIM_TAKEN_MIB] = {"FOREBAY_SIM_TAKEN_MIB", 1 << 20, 0},
    [FOREBAY_SIM_DRIVER_VERSION] = {"FOREBAY_SIM_DRIVER_VERSION", 99999, 13000},
    [FOREBAY_SIM_VMM] = {"FOREBAY_SIM_VMM", 1, 1},
    [FOREBAY_SIM_LAG] = {"FOREBAY_SIM_LAG", UINT32_MAX, 1},
    [FOREBAY_SIM_STRICT] = {"FOREBAY_SIM_STRICT", 1, 0},
    [FOREBAY_SIM_PEER_ACCESS] = {"FOREBAY_SIM_PEER_ACCESS", 1, 1},
    [FOREBAY_SIM_ADDRESS_MIB] = {"FOREBAY_SIM_ADDRESS_MIB", ADDRESS_SPACE_MIB, ADDRESS_SPACE_MIB},
    [FOREBAY_SIM_HOST_POINTERS] = {"FOREBAY_SIM_HOST_POINTERS", 1, 0},
};

static pthread_once_t environment_read = PTHREAD_ONCE_INIT;
static uint64_t report_counts[FOREBAY_SIM_MISUSE + 1];
static char report_text[REPORT_TEXT_BYTES];
static bool unloaded;

static void read_environment(void)
{
    for (struct setting_row *row = settings; row < settings + COUNT_OF(settings); row++) {
        const char *text = getenv(row->name);
        if (!text || !*text)
            continue;
        char *rest = NULL;
        uint64_t value = strtoull(text, &rest, 10);
        if (rest == text || rest[strspn(rest, " \t\r\n")] || value > row->most) {
            fprintf(stderr,
                    "forebay's simulated driver: %s must be a whole number from 0 to %" PRIu64 ", not '%s'\n",
                    row->name, row->most, text);
            _exit(2);
        }
        row->value = value;
    }
}

uint64_t setting(forebay_sim_setting which)
{
    pthread_once(&environment_read, read_environment);
    return settings[which].value;
}

int forebay_sim_set(forebay_sim_setting which, uint64_t value)
{
    pthread_once(&environment_read, read_environment);
    if ((size_t)which >= COUNT_OF(settings) || value > settings[which].most)
        return -1;
    settings[which].value = value;
    return 0;
}

static void exit_if_strict(void)
{
    if (!report_text[0] || !setting(FOREBAY_SIM_STRICT))
        return;
    fprintf(stderr, "forebay's simulated driver reported:\n%s", report_text);
    fflush(NULL);
    while (this_thread.lock_depth) /* ThreadSanitizer objects to an exit under the lock */
        sim_unlock();
    _exit(STRICT_EXIT_STATUS);
}

__attribute__((destructor)) static void end_of_process(void)
{
    sim_lock();
    unloaded = true;
    exit_if_strict();
    sim_unlock();
}

static void report(forebay_sim_report_kind kind, const char *format, va_list arguments)
{
    char line[REPORT_LINE_BYTES];
    sim_lock();
    report_counts[kind]++;
    size_t used = strlen(report_text);
    if (used + 2 * sizeof line < sizeof report_text) {
        vsnprintf(line, sizeof line, format, arguments);
        snprintf(report_text + used, sizeof report_text - used, "%s in %s: %s\n",
                 kind == FOREBAY_SIM_RACE ? "race" : "misuse", this_thread.call, line);
    }
    if (unloaded)
        exit_if_strict();
    sim_unlock();
}

void report_race(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(FOREBAY_SIM_RACE, format, arguments);
    va_end(arguments);
}

CUresult misuse(CUresult result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(FOREBAY_SIM_MISUSE, format, arguments);
    va_end(arguments);
    return result;
}

uint64_t forebay_sim_reports(forebay_sim_report_kind kind)
{
    sim_lock();
    uint64_t count = (size_t)kind < COUNT_OF(report_counts) ? report_counts[kind] : 0;
    sim_unlock();
    return count;
}

const char *forebay_sim_report_text(void)
{
    static _Thread_local char copy[REPORT_TEXT_BYTES];
    sim_lock();
    memcpy(copy, report_text, sizeof copy);
    sim_unlock();
    return copy;
}

void forebay_sim_clear_reports(void)
{
    sim_lock();
    memset(report_counts, 0, sizeof report_counts);
    report_text[0] = '\0';
    sim_unlock();
}

uint64_t forebay_sim_read(forebay_sim_gauge gauge)
{
    sim_lock();
    uint64_t value = (size_t)gauge < COUNT_OF(gauges) ? gauges[gauge] : 0;
    sim_unlock();
    return value;
}
