/* A sorted set of ranges that do not overlap. Each struct kept in one starts with a struct range. */
#ifndef FOREBAY_SIM_RANGES_H
#define FOREBAY_SIM_RANGES_H

#include "sim/core.h"

struct range {
    uint64_t start, end;
    struct range *children[2];
};

struct ranges {
    struct range *root;
};

void ranges_insert(struct ranges *ranges, struct range *range);
void ranges_remove(struct ranges *ranges, struct range *range);
/* Each gives NULL when there is none. */
void *ranges_from(const struct ranges *ranges, uint64_t position); /* the first that ends after position */
void *ranges_at(const struct ranges *ranges, uint64_t position);
void *ranges_last(const struct ranges *ranges);

/* Cuts in two the range that has position strictly inside it. Gives the upper part, a malloc'd copy of the
 * struct, or NULL. */
void *ranges_cut(struct ranges *ranges, uint64_t position, size_t struct_bytes);

#endif
