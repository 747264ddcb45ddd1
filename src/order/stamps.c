#include "order/stamps.h"

#include "base/host.h"

static size_t set_bytes(size_t capacity)
{
    return sizeof(struct stamp_set) + capacity * sizeof(struct stamp);
}

bool stamp_set_reserve(struct stamp_set **set, size_t more)
{
    struct stamp_set *self = *set;
    size_t needed = stamp_set_count(self) + more;
    if (needed <= (self ? self->capacity : 0))
        return true;
    size_t capacity = power_of_two_ceil(needed + 1);
    self = host_grow(self, self ? set_bytes(self->capacity) : 0, set_bytes(capacity));
    if (!self)
        return false;
    atomic_init(&self->holders, 1);
    self->capacity = capacity;
    *set = self;
    return true;
}

bool stamp_set_add(struct stamp_set **set, struct stamp stamp)
{
    if (stamp_is_done(stamp))
        return true;
    for (uint32_t i = 0; i < stamp_set_count(*set); i++) {
        struct stamp *other = &(*set)->stamps[i];
        if (other->clock == stamp.clock) {
            other->seq = max_u64(other->seq, stamp.seq);
            return true;
        }
    }
    if (!stamp_set_reserve(set, 1))
        return false;
    (*set)->stamps[(*set)->count++] = stamp;
    return true;
}

struct stamp_set *stamp_set_share(struct stamp_set *set)
{
    if (set)
        atomic_fetch_add(&set->holders, 1);
    return set;
}

void stamp_set_drop(struct stamp_set *set)
{
    if (set && atomic_fetch_sub(&set->holders, 1) == 1)
        host_free(set, set_bytes(set->capacity));
}

static size_t memo_index(const struct stamp_memo *memo, const struct clock *clock)
{
    return (clock ? clock->number : 0) % COUNT_OF(memo->entries);
}

bool stamp_is_known_unfinished(const struct stamp_memo *unfinished, struct stamp stamp)
{
    const struct stamp *entry = &unfinished->entries[memo_index(unfinished, stamp.clock)];
    return entry->clock == stamp.clock && entry->seq <= stamp.seq;
}

bool stamp_poll_once(struct stamp_memo *unfinished, struct stamp stamp)
{
    if (stamp_is_done(stamp))
        return true;
    if (!stamp_is_recorded(stamp) || stamp_is_known_unfinished(unfinished, stamp))
        return false;
    if (stamp_poll(stamp))
        return true;
    unfinished->entries[memo_index(unfinished, stamp.clock)] =
        (struct stamp){stamp.clock, stamp_first_alike(stamp)};
    return false;
}
