/* Times of calls, in buckets about 3% wide. */
#ifndef FOREBAY_BENCHMARKS_HISTOGRAM_H
#define FOREBAY_BENCHMARKS_HISTOGRAM_H

#include "base/base.h"

enum { HISTOGRAM_FINE_BITS = 5, HISTOGRAM_FINE = 1 << HISTOGRAM_FINE_BITS };

struct histogram {
    uint64_t counts[64 * HISTOGRAM_FINE];
};

static inline void histogram_add(struct histogram *self, uint64_t ns)
{
    uint64_t shift = excess(log2_floor(ns), HISTOGRAM_FINE_BITS);
    self->counts[shift * HISTOGRAM_FINE + (ns >> shift)]++;
}

static inline void histogram_merge(struct histogram *self, const struct histogram *other)
{
    for (size_t i = 0; i < COUNT_OF(self->counts); i++) {
        self->counts[i] += other->counts[i];
    }
}

/* The lower edge of the first bucket by which that share of the calls had ended. */
static inline uint64_t histogram_percentile(const struct histogram *self, double share)
{
    uint64_t total = 0;
    for (size_t i = 0; i < COUNT_OF(self->counts); i++) {
        total += self->counts[i];
    }
    size_t bucket = 0;
    for (uint64_t seen = self->counts[0]; (double)seen < share * (double)total;) {
        seen += self->counts[++bucket];
    }
    uint64_t shift = excess(bucket / HISTOGRAM_FINE, 1);
    return (bucket - shift * HISTOGRAM_FINE) << shift;
}

#endif
