#include "order/stamps.h"

#include "base/host.h"

static size_t set_bytes(size_t capacity)
{
    return sizeof(struct stamp_set) + capacity * sizeof(struct stamp);
}

bool stamp_set_add(struct stamp_set **set, struct stamp stamp)
{
    struct stamp_set *self = *set;
    if (stamp_is_done(stamp))
        return true;
    for (uint32_t i = 0; i < stamp_set_count(self); i++)
        if (self->stamps[i].clock == stamp.clock) {
            self->stamps[i].seq = max_u64(self->stamps[i].seq, stamp.seq);
            return true;
        }
    if (!self || self->count == self->capacity) {
        size_t capacity = self ? self->capacity * 2 : 2;
        self = self ? host_grow(self, set_bytes(self->capacity), set_bytes(capacity))
                    : host_alloc(set_bytes(capacity));
        if (!self)
            return false;
        self->holders = 1;
        self->capacity = capacity;
        *set = self;
    }
    self->stamps[self->count++] = stamp;
    return true;
}

struct stamp_set *stamp_set_share(struct stamp_set *set)
{
    if (set)
        set->holders++;
    return set;
}

void stamp_set_drop(struct stamp_set *set)
{
    if (set && --set->holders == 0)
        host_free(set, set_bytes(set->capacity));
}

static struct stamp *memo_entry(struct stamp_memo *memo, const struct clock *clock)
{
    return &memo->entries[((uintptr_t)clock * GOLDEN_MULTIPLIER >> 40) % COUNT_OF(memo->entries)];
}

bool stamp_poll_once(struct stamp_memo *unfinished, struct stamp stamp)
{
    if (stamp_is_done(stamp))
        return true;
    struct stamp *entry = memo_entry(unfinished, stamp.clock);
    if (!stamp_is_recorded(stamp) || (entry->clock == stamp.clock && entry->seq <= stamp.seq))
        return false;
    if (stamp_poll(stamp))
        return true;
    *entry = (struct stamp){stamp.clock, stamp_first_alike(stamp)};
    return false;
}

bool stamp_memo_covers(struct stamp_memo *memo, struct stamp stamp)
{
    struct stamp *entry = memo_entry(memo, stamp.clock);
    if (entry->clock == stamp.clock && entry->seq >= stamp.seq)
        return true;
    *entry = stamp;
    return false;
}
