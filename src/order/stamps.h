/* Stamps in numbers: a set that free ranges share, and a short list for one round of polls. */
#ifndef FOREBAY_ORDER_STAMPS_H
#define FOREBAY_ORDER_STAMPS_H

#include "order/clock.h"

/* At most one stamp to a clock. It does not change once shared. */
struct stamp_set {
    atomic_uint holders;
    uint32_t count;
    size_t capacity;
    struct stamp stamps[];
};

/* Adds a stamp, unless it is done, to a set that is not yet shared. An empty set is NULL.
 * False when host memory is out; the set is then as it was. */
bool stamp_set_add(struct stamp_set **set, struct stamp stamp);
/* Makes room in such a set for that many more stamps, so that adding them cannot fail. */
bool stamp_set_reserve(struct stamp_set **set, size_t more);
struct stamp_set *stamp_set_share(struct stamp_set *set);
void stamp_set_drop(struct stamp_set *set);

static inline uint32_t stamp_set_count(const struct stamp_set *set)
{
    return set ? set->count : 0;
}

/* Remembers one number for each of a few clocks, to spare a round its repeated driver calls.
 * It forgets when two clocks meet in one entry, which costs a call and nothing else. */
struct stamp_memo {
    struct stamp entries[64];
};

/* stamp_poll, unless this round has found the same or an earlier event of that clock unfinished. */
bool stamp_poll_once(struct stamp_memo *unfinished, struct stamp stamp);
/* Whether this round has found that. */
bool stamp_is_known_unfinished(const struct stamp_memo *unfinished, struct stamp stamp);

#endif
