/* forebay-pinning: how fast a new pinned pool gets memory, beside cuMemHostAlloc. It prints a Markdown table.
 */
#include "base/monotonic.h"
#include "base/options.h"
#include "driver/context.h"

#include <stdio.h>
#include <stdlib.h>

enum { TRIALS = 5 };

static void check(forebay_status status)
{
    if (status) {
        (void)fprintf(stderr, "forebay-pinning: %s\n", forebay_last_error());
        exit(EXIT_FAILURE);
    }
}

static double time_driver(size_t bytes)
{
    void *block = NULL;
    uint64_t start_ns = monotonic_ns();
    check(DRIVER(cuMemHostAlloc, &block, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
    double seconds = seconds_since(start_ns);
    check(DRIVER(cuMemFreeHost, block));
    return seconds;
}

static double time_pool(size_t bytes)
{
    forebay_pool *pool = NULL;
    void *block = NULL;
    check(forebay_pool_create("backing=pinned", &pool));
    uint64_t start_ns = monotonic_ns();
    check(forebay_alloc(pool, bytes, FOREBAY_STREAM_PER_THREAD, &block));
    double seconds = seconds_since(start_ns);
    check(forebay_free(pool, block, FOREBAY_STREAM_PER_THREAD));
    check(forebay_pool_destroy(pool));
    return seconds;
}

static int rising(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static double median_gb_per_second(double (*time_one)(size_t), size_t bytes)
{
    double seconds[TRIALS];
    for (size_t i = 0; i < TRIALS; i++)
        seconds[i] = time_one(bytes);
    qsort(seconds, TRIALS, sizeof *seconds, rising);
    return (double)bytes / 1e9 / seconds[TRIALS / 2];
}

int main(void)
{
    struct context context;
    struct visit visit;
    check(context_primary(0, &context));
    check(context_enter(&context, &visit));
    puts("| block | cuMemHostAlloc, GB/s | forebay, GB/s |\n| ---: | ---: | ---: |");
    for (size_t bytes = 2 * MIB; bytes <= GIB; bytes *= 8) {
        double by_driver = median_gb_per_second(time_driver, bytes);
        printf("| %s | %.1f | %.1f |\n", size_text(bytes).text, by_driver,
               median_gb_per_second(time_pool, bytes));
    }
    context_leave(&visit);
    return EXIT_SUCCESS;
}
