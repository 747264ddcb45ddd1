/* What a pool costs does not grow with its past. Each case makes a past, then one that is ten times as long,
 * and compares counts: of driver calls for the same work afterwards, of host bytes, of lanes and of events.
 */
#include "rig.h"

#include <stdio.h>
#include <stdlib.h>

enum { SHORT_PAST = 300, LONG_PAST = 10 * SHORT_PAST, PROBES = 200 };

struct past {
    forebay_pool *pool;
    CUstream idle;
    size_t count;
    char *results[LONG_PAST]; /* live until the past is over */
};

struct costs {
    uint64_t making_calls;
    uint64_t calls_beside_results;
    uint64_t calls_afterwards;
    uint64_t mapped_bytes;
    uint64_t host_bytes, lanes, events; /* that a trim leaves */
};

/* The driver calls of allocs that their lane cannot serve, and of frees on the origin. */
static uint64_t probe(forebay_pool *pool)
{
    char *blocks[PROBES];
    CUstream stream = test_stream();
    uint64_t before = forebay_sim_calls(NULL);
    for (int i = 0; i < PROBES; i++)
        blocks[i] = ALLOC(pool, i % 10 ? 512 * KIB : 64 * MIB, stream);
    for (int i = 0; i < PROBES; i++)
        FREE(pool, blocks[i], FOREBAY_STREAM_ORIGIN);
    stream_destroy(stream);
    return forebay_sim_calls(NULL) - before;
}

static struct costs measure(void (*task)(void *), size_t tasks)
{
    static struct past past;
    struct costs costs;
    past = (struct past){.pool = pool_new(""), .idle = test_stream()};
    uint64_t calls = forebay_sim_calls(NULL), host_bytes = stats_of(past.pool).host_bytes;
    for (size_t i = 0; i < tasks; i++)
        task(&past);
    costs.making_calls = forebay_sim_calls(NULL) - calls;
    costs.mapped_bytes = stats_of(past.pool).peak_mapped_bytes;
    test_sync();
    probe(past.pool); /* this one may pay once for what the past has left undone */
    costs.calls_beside_results = probe(past.pool);
    while (past.count)
        FREE(past.pool, past.results[--past.count], FOREBAY_STREAM_ORIGIN);
    CHECK_OK(forebay_pool_trim(past.pool, 0));
    forebay_stats stats = stats_of(past.pool);
    CHECK_EQ(stats.mapped_bytes, 0);
    costs.host_bytes = excess(stats.host_bytes, host_bytes);
    costs.lanes = stats.lanes;
    costs.events = forebay_sim_read(FOREBAY_SIM_LIVE_EVENTS);
    costs.calls_afterwards = probe(past.pool);
    pool_end(past.pool);
    fprintf(stderr, "%zu tasks: calls %d, %d, %d; %d MiB mapped; %d KiB on the host, %d lanes, %d events\n",
            tasks, (int)costs.making_calls, (int)costs.calls_beside_results, (int)costs.calls_afterwards,
            (int)(costs.mapped_bytes / MIB), (int)(costs.host_bytes / KIB), (int)costs.lanes,
            (int)costs.events);
    return costs;
}

/* A lane whose result is live must exist, and a spare lane keeps its record and events. So only a past that
 * leaves no results is held to a bound on those. */
static void check_past(void (*task)(void *), bool leaves_results)
{
    struct costs early = measure(task, SHORT_PAST), late = measure(task, LONG_PAST);
    CHECK_LE(late.making_calls, 15 * early.making_calls);
    CHECK_LE(late.calls_beside_results, 2 * early.calls_beside_results);
    CHECK_LE(late.calls_afterwards, 2 * early.calls_afterwards);
    CHECK_LE(late.mapped_bytes, early.mapped_bytes + 512 * MIB);
    CHECK_LE(late.lanes, early.lanes + 10);
    if (leaves_results)
        return;
    CHECK_LE(late.host_bytes, early.host_bytes + MIB);
    CHECK_LE(late.events, early.events + SHORT_PAST);
}

static void work(struct past *past, CUstream stream, bool leaves_result)
{
    char *scratch = ALLOC(past->pool, 512 * KIB, stream);
    if (leaves_result)
        past->results[past->count++] = ALLOC(past->pool, 4 * KIB, stream);
    FREE(past->pool, scratch, stream);
    stream_sync(stream);
}

static void work_on_a_new_stream(void *past)
{
    CUstream own = test_stream();
    work(past, own, test_variant);
    stream_destroy(own);
}

TEST_EACH(streams_that_have_gone_cost_nothing, TEST_SIM_ONLY, 2)
{
    check_past(work_on_a_new_stream, test_variant);
}

static void work_here(void *past)
{
    work(past, PER_THREAD, test_variant);
}

static void work_on_a_new_thread(void *past)
{
    test_on_thread(work_here, past);
}

TEST_EACH(threads_that_have_gone_cost_nothing, TEST_SIM_ONLY | TEST_SLOW, 2)
{
    check_past(work_on_a_new_thread, test_variant);
}

static void run_a_graph(void *argument)
{
    struct past *past = argument;
    test_capture_begin(past->idle);
    char *block = ALLOC(past->pool, 512 * KIB, past->idle);
    test_fill(past->idle, block, 256, 0);
    FREE(past->pool, block, past->idle);
    if (test_variant)
        past->results[past->count++] = ALLOC(past->pool, 4 * KIB, past->idle);
    test_capture_end_and_run(past->idle);
}

TEST_EACH(graphs_that_have_gone_cost_nothing, TEST_SIM_ONLY, 2)
{
    check_past(run_a_graph, test_variant);
}

static void free_behind_an_idle_stream(void *argument)
{
    struct past *past = argument;
    for (int i = 0; i < 10; i++) {
        char *block = ALLOC(past->pool, 256, PER_THREAD);
        CHECK_OK(forebay_use(past->pool, block, past->idle));
        FREE(past->pool, block, PER_THREAD);
    }
}

SIM_TEST(frees_that_wait_on_an_idle_stream_cost_an_alloc_nothing)
{
    check_past(free_behind_an_idle_stream, true);
}

static void align_after_a_trim(void *argument)
{
    struct past *past = argument;
    void *block = NULL;
    CHECK_OK(forebay_alloc_aligned(past->pool, 3 * MIB, 2 * MIB, PER_THREAD, &block));
    FREE(past->pool, block, PER_THREAD);
    CHECK_OK(forebay_pool_trim(past->pool, 0));
}

SIM_TEST(trims_leave_nothing_behind)
{
    check_past(align_after_a_trim, false);
}
