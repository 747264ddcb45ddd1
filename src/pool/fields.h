/* The numbers of forebay_stats, for writing them as text. */
#ifndef FOREBAY_POOL_FIELDS_H
#define FOREBAY_POOL_FIELDS_H

#include <forebay/forebay.h>

struct stats_field {
    const char *name;
    size_t offset;
    const char *metric; /* Prometheus's name; a counter's ends with _total */
    const char *help;
};

/* The table's rows, then NULL. */
const struct stats_field *stats_field(size_t index);
uint64_t stats_value(const forebay_stats *stats, const struct stats_field *field);
const char *stats_backing_name(const forebay_stats *stats);

#endif
