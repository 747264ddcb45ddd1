/* Runs the suite on one thread and on several, and checks which kind of stream the pool saw. */
#include "suite.h"

#include <stdio.h>

enum { THREADS = 4 };
enum build { LEGACY_BUILD, PER_THREAD_BUILD, BOTH_BUILDS };

struct plan {
    forebay_pool *pool;
    enum suite_streams streams;
    enum build build;
};

static void run_thread(int index, void *argument)
{
    const struct plan *plan = argument;
    bool per_thread = plan->build == BOTH_BUILDS ? index % 2 : plan->build == PER_THREAD_BUILD;
    (per_thread ? suite_built_for_per_thread : suite_built_for_legacy)(plan->pool, plan->streams, index);
}

static void run_suite(enum suite_streams streams, enum build build, int threads, const char *options)
{
    fprintf(stderr, "  streams %d, build %d, %d threads; %s\n", streams, build, threads, options);
    struct plan plan = {pool_new(options), streams, build};
    test_on_threads(threads, run_thread, &plan);
    check_clean();

    forebay_stats stats = stats_of(plan.pool);
    bool mixed = streams == STREAMS_MIXED, zero = streams == STREAM_ZERO;
    CHECK_EQ(stats.legacy_calls > 0,
             mixed || streams == STREAM_LEGACY || (zero && build != PER_THREAD_BUILD));
    CHECK_EQ(stats.per_thread_calls > 0,
             mixed || streams == STREAM_PER_THREAD || (zero && build != LEGACY_BUILD));
    CHECK_EQ(stats.explicit_calls > 0, mixed || streams == STREAM_EXPLICIT);
    CHECK_EQ(stats.legacy_calls + stats.per_thread_calls + stats.explicit_calls, stats.allocs + stats.frees);
    CHECK_EQ(stats.foreign_frees > 0, mixed);
    pool_end(plan.pool);
}

static void run_every_kind(enum build build, int threads)
{
    for (int streams = STREAM_ZERO; streams <= STREAMS_MIXED; streams++)
        run_suite(streams, build, threads, "");
}

BACKINGS_TEST(the_suite_passes_on_one_thread, 0)
{
    run_every_kind(LEGACY_BUILD, 1);
    run_every_kind(PER_THREAD_BUILD, 1);
}

BACKINGS_TEST(the_suite_passes_on_many_threads_built_for_the_legacy_stream, 0)
{
    run_every_kind(LEGACY_BUILD, THREADS);
}

BACKINGS_TEST(the_suite_passes_on_many_threads_built_for_per_thread_streams, 0)
{
    run_every_kind(PER_THREAD_BUILD, THREADS);
}

BACKINGS_TEST(code_built_in_both_stream_modes_shares_one_pool, 0)
{
    run_suite(STREAM_ZERO, BOTH_BUILDS, THREADS, "");
    run_suite(STREAMS_MIXED, BOTH_BUILDS, THREADS, "headroom=0");
    run_suite(STREAMS_MIXED, BOTH_BUILDS, THREADS, "headroom=0,fence=context");
    run_suite(STREAM_ZERO, BOTH_BUILDS, THREADS, "headroom=0,fence=never");
    run_suite(STREAM_ZERO, BOTH_BUILDS, THREADS, "checks=off");
}
