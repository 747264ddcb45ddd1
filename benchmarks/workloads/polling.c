/* What it costs a busy pool that another thread reads its statistics 100 times a second. Stretches of the
 * churn workload with and without that thread take turns on one pool. */
#include "workloads/workload.h"

#include <pthread.h>

enum { STRETCHES = 4 /* of each kind, in a repeat */, PERIOD_NS = 10000000 };

static atomic_bool polling;

static void poll_once(void)
{
    static char text[MIB];
    forebay_stats stats;
    if (stage.row->polls == POLLS_JSON) {
        stage.extras.stats_json(text, sizeof text);
    } else {
        stage.extras.stats(&stats);
    }
}

static void *poll_until_told(void *unused)
{
    must(DRIVER(cuCtxSetCurrent, stage.context.handle));
    /* The polls fall in the middle of their periods, so a stretch of whole periods gets exactly its share. */
    for (uint64_t due_ns = monotonic_ns() + PERIOD_NS / 2;; due_ns += PERIOD_NS) {
        struct timespec due = {(time_t)(due_ns / NS_PER_SECOND), (long)(due_ns % NS_PER_SECOND)};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        if (!polling) {
            return unused;
        }
        poll_once();
    }
}

static void add_stretch(unsigned repeat, struct result *sum)
{
    struct result stretch = {0};
    churn.measure(repeat, &stretch);
    sum->pairs += stretch.pairs;
    sum->seconds += stretch.seconds;
}

/* The rate is that of the polled stretches, and the figure is the share of the quiet rate that they lose. */
static void polling_measure(unsigned repeat, struct result *result)
{
    struct result quiet = {0};
    for (int i = 0; i < STRETCHES; i++) {
        add_stretch(repeat, &quiet);
        polling = true;
        pthread_t poller = stage_start_thread(poll_until_told, NULL);
        add_stretch(repeat, result);
        polling = false;
        pthread_join(poller, NULL);
    }
    result->figure = 1 - (result->pairs / result->seconds) / (quiet.pairs / quiet.seconds);
}

static void polling_open(void)
{
    churn.open();
}

static void polling_close(void)
{
    churn.close();
}

const struct workload polled_churn = {polling_open, polling_measure, polling_close};
