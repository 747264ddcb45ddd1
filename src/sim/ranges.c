/* A treap, whose priorities are a hash of each range's start. */
#include "sim/ranges.h"

enum { LOWER, UPPER };

static uint64_t priority(const struct range *range)
{
    uint64_t hash = range->start * GOLDEN_MULTIPLIER;
    return (hash ^ (hash >> 32)) * 0xD6E8FEB86659FD93U;
}

void ranges_insert(struct ranges *ranges, struct range *range)
{
    struct range **link = &ranges->root;
    while (*link && priority(*link) > priority(range))
        link = &(*link)->children[range->start > (*link)->start];
    struct range *rest = *link;
    struct range **ends[] = {&range->children[LOWER], &range->children[UPPER]};
    *link = range;
    while (rest) {
        int side = rest->start > range->start;
        *ends[side] = rest;
        ends[side] = &rest->children[!side];
        rest = *ends[side];
    }
    *ends[LOWER] = *ends[UPPER] = NULL;
}

void ranges_remove(struct ranges *ranges, struct range *range)
{
    struct range **link = &ranges->root;
    while (*link != range)
        link = &(*link)->children[range->start > (*link)->start];
    struct range *parts[] = {range->children[LOWER], range->children[UPPER]};
    while (parts[LOWER] && parts[UPPER]) {
        int side = priority(parts[UPPER]) > priority(parts[LOWER]);
        *link = parts[side];
        link = &parts[side]->children[!side];
        parts[side] = *link;
    }
    *link = parts[LOWER] ? parts[LOWER] : parts[UPPER];
}

void *ranges_from(const struct ranges *ranges, uint64_t position)
{
    struct range *found = NULL;
    for (struct range *range = ranges->root; range; range = range->children[range->end <= position])
        if (range->end > position)
            found = range;
    return found;
}

void *ranges_at(const struct ranges *ranges, uint64_t position)
{
    struct range *found = ranges_from(ranges, position);
    return found && found->start <= position ? found : NULL;
}

void *ranges_last(const struct ranges *ranges)
{
    struct range *range = ranges->root;
    while (range && range->children[UPPER])
        range = range->children[UPPER];
    return range;
}

void *ranges_cut(struct ranges *ranges, uint64_t position, size_t struct_bytes)
{
    struct range *lower = ranges_at(ranges, position);
    if (!lower || lower->start == position)
        return NULL;
    struct range *upper = memcpy(must_resize(NULL, struct_bytes), lower, struct_bytes);
    lower->end = upper->start = position;
    ranges_insert(ranges, upper);
    return upper;
}
