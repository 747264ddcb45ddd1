/* What one process counts for its summary. Under `forebay run --summary` this is a file that the process
 * maps, so the figures outlive _exit, exec and a fatal signal. */
#ifndef FOREBAY_PRELOAD_SUMMARY_H
#define FOREBAY_PRELOAD_SUMMARY_H

#include "base/monotonic.h"
#include "base/options.h"

#include <inttypes.h>
#include <stdio.h>

/* Names the folder for those files. */
#define SUMMARY_FOLDER_VARIABLE "FOREBAY_SUMMARY_FOLDER"
#define SUMMARY_STRIPES 128

enum call_kind { CALL_DEVICE, CALL_ORDERED, CALL_PINNED, CALL_OTHER, CALL_KINDS };
enum stream_kind { STREAM_LEGACY, STREAM_PER_THREAD, STREAM_EXPLICIT, STREAM_CAPTURING, STREAM_KINDS };

/* Each thread counts in a stripe of its own, until there are more threads than stripes. */
struct summary_stripe {
    _Alignas(2 * CACHE_LINE_BYTES) _Atomic uint64_t served[CALL_KINDS];
    _Atomic uint64_t passed[CALL_KINDS];
    _Atomic uint64_t reused[CALL_KINDS]; /* allocations that took a cached block */
    _Atomic uint64_t streams[STREAM_KINDS];
};

struct summary {
    int pid;
    char program[64];
    _Atomic uint64_t peak_live_bytes[CALL_KINDS];
    _Atomic uint64_t peak_mapped_bytes[CALL_KINDS];
    uint64_t start_ns; /* this and the two times below are on the monotonic clock */
    _Atomic uint64_t overflows, overflow_bytes, peak_overflow_bytes, first_overflow_ns, last_overflow_ns;
    _Atomic uint64_t waits, wait_ns, timeouts, deadlocks;
    struct summary_stripe stripes[SUMMARY_STRIPES];
};

struct summary_totals {
    uint64_t served[CALL_KINDS], passed[CALL_KINDS], reused[CALL_KINDS], streams[STREAM_KINDS];
    uint64_t all_served, all_passed;
};

static inline struct summary_totals summary_add_up(const struct summary *summary)
{
    struct summary_totals totals = {0};
    for (const struct summary_stripe *stripe = summary->stripes; stripe < summary->stripes + SUMMARY_STRIPES;
         stripe++) {
        for (int kind = 0; kind < CALL_KINDS; kind++) {
            totals.served[kind] += stripe->served[kind];
            totals.passed[kind] += stripe->passed[kind];
            totals.reused[kind] += stripe->reused[kind];
        }
        for (int kind = 0; kind < STREAM_KINDS; kind++)
            totals.streams[kind] += stripe->streams[kind];
    }
    for (int kind = 0; kind < CALL_KINDS; kind++) {
        totals.all_served += totals.served[kind];
        totals.all_passed += totals.passed[kind];
    }
    return totals;
}

static inline void summary_print_shortage(const struct summary *summary, FILE *out)
{
    if (summary->overflows)
        fprintf(out,
                "forebay:   overflow: %s in %" PRIu64
                " blocks went to the host, at most %s at once, from %.3f s to "
                "%.3f s after CUDA started\n",
                size_text(summary->overflow_bytes).text, (uint64_t)summary->overflows,
                size_text(summary->peak_overflow_bytes).text,
                (double)(summary->first_overflow_ns - summary->start_ns) / NS_PER_SECOND,
                (double)(summary->last_overflow_ns - summary->start_ns) / NS_PER_SECOND);
    if (summary->waits || summary->deadlocks)
        fprintf(out,
                "forebay:   waiting: %" PRIu64 " requests slept for %.3f s in all; %" PRIu64
                " ran out of time, %" PRIu64 " gave up in a deadlock\n",
                (uint64_t)summary->waits, (double)summary->wait_ns / NS_PER_SECOND,
                (uint64_t)summary->timeouts, (uint64_t)summary->deadlocks);
}

static inline void summary_print(const struct summary *summary, FILE *out)
{
    static const char *const names[CALL_KINDS] = {"cudaMalloc", "cudaMallocAsync", "cudaMallocHost",
                                                  "other allocators"};
    struct summary_totals totals = summary_add_up(summary);
    fprintf(out, "forebay: process %d (%.63s): ", summary->pid, summary->program);
    if (!totals.all_served && !totals.all_passed) {
        fprintf(out, "no call was caught\n");
        return;
    }
    fprintf(out, "%" PRIu64 " calls served, %" PRIu64 " passed on\n", totals.all_served, totals.all_passed);
    for (int kind = 0; kind < CALL_KINDS; kind++) {
        if (!totals.served[kind] && !totals.passed[kind])
            continue;
        fprintf(out, "forebay:   %s: %" PRIu64 " served, %" PRIu64 " passed on", names[kind],
                totals.served[kind], totals.passed[kind]);
        if (totals.reused[kind])
            fprintf(out, ", %" PRIu64 " blocks reused", totals.reused[kind]);
        if (totals.served[kind])
            fprintf(out, "; peak %s live, %s mapped", size_text(summary->peak_live_bytes[kind]).text,
                    size_text(summary->peak_mapped_bytes[kind]).text);
        fputc('\n', out);
    }
    summary_print_shortage(summary, out);
    fprintf(out,
            "forebay:   calls by stream: %" PRIu64 " legacy, %" PRIu64 " per-thread, %" PRIu64
            " explicit, %" PRIu64 " capturing\n",
            totals.streams[STREAM_LEGACY], totals.streams[STREAM_PER_THREAD], totals.streams[STREAM_EXPLICIT],
            totals.streams[STREAM_CAPTURING]);
}

#endif
