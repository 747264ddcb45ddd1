/* How a case fails or skips, and the small things that need no driver. */
#include "base/monotonic.h"
#include "support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

void test_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    flockfile(stdout);
    printf("%s:%d: ", file, line);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    (void)fflush(stdout);
    _exit(EXIT_FAILURE); /* other threads still run, so no destructor may */
}

void test_skip(const char *reason)
{
    puts(reason);
    (void)fflush(stdout);
    end_skipped_case();
}

void test_check_status(const char *file, int line, const char *call, int found, int wanted)
{
    if (found != wanted)
        test_fail(file, line, "%s gave %s, not %s. Last error: %s", call, forebay_status_name(found),
                  forebay_status_name(wanted), forebay_last_error());
}

static const char *result_name(int result)
{
    const char *name = NULL;
    if (driver.cuGetErrorName)
        driver.cuGetErrorName(result, &name);
    return name ? name : "CUresult";
}

void test_check_result(const char *file, int line, const char *call, int found, int wanted)
{
    if (found != wanted)
        test_fail(file, line, "%s gave %s (%d), not %s (%d)\n%s", call, result_name(found), found,
                  result_name(wanted), wanted, test_simulated() ? forebay_sim_report_text() : "");
}

void test_check_contains(const char *file, int line, const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        test_fail(file, line, "no \"%s\" in \"%s\"", part, text ? text : "(null)");
}

uint64_t test_now_ns(void)
{
    return monotonic_ns();
}

uint64_t test_cpu_time_ns(void (*run)(void *), void *argument, int calls)
{
    enum { TRIES = 7 };
    uint64_t least_ns = UINT64_MAX;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        struct timespec start, end;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
        for (int call = 0; call < calls; call++)
            run(argument);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
        least_ns = min_u64(least_ns, timespec_ns(end) - timespec_ns(start));
    }
    return least_ns;
}

void test_sleep_ms(unsigned ms)
{
    nanosleep(&(struct timespec){.tv_sec = ms / 1000, .tv_nsec = (long)(ms % 1000) * 1000000}, NULL);
}

/* SplitMix64. */
uint64_t test_random(uint64_t *state)
{
    uint64_t value = *state += GOLDEN_MULTIPLIER;
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9U;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EBU;
    return value ^ (value >> 31);
}
