/* Parcels: a lane's blocks that were freed behind other streams' work, until that work is over. */
#include "base/host.h"
#include "pool/lane.h"

bool inbox_grow(struct lane *lane)
{
    size_t capacity = lane->inbox.capacity;
    size_t grown = capacity * 2 + 8;
    struct parcel *parcels =
        host_grow(lane->inbox.parcels, capacity * sizeof *parcels, grown * sizeof *parcels);
    if (!parcels)
        return false;
    lane->inbox.parcels = parcels;
    lane->inbox.capacity = grown;
    return true;
}

struct entry *inbox_remove(struct lane *lane, size_t index)
{
    struct parcel *parcel = &lane->inbox.parcels[index];
    struct entry *entry = heap_find_detached(&lane->heap, parcel->address);
    for (struct use *use = parcel->uses, *next; use; use = next) {
        next = use->next;
        host_free(use, sizeof *use);
    }
    *parcel = lane->inbox.parcels[--lane->inbox.count];
    lane->inbox.bytes -= heap_block_bytes(&lane->heap, entry);
    return entry;
}

void inbox_clear(struct lane *lane)
{
    while (lane->inbox.count)
        inbox_remove(lane, 0);
    host_free(lane->inbox.parcels, lane->inbox.capacity * sizeof *lane->inbox.parcels);
    lane->inbox.parcels = NULL;
    lane->inbox.capacity = 0;
}

bool parcel_each_stamp(const struct parcel *parcel, bool (*each)(struct stamp, void *), void *user)
{
    for (size_t i = 0; i < COUNT_OF(parcel->stamps); i++)
        if (parcel->stamps[i].clock && !each(parcel->stamps[i], user))
            return false;
    for (const struct use *use = parcel->uses; use; use = use->next)
        if (!each((struct stamp){&use->lane->clock, use->seq}, user))
            return false;
    return true;
}

static size_t place_of(const struct awaited *awaited, const struct clock *clock)
{
    size_t place = 0;
    while (place < awaited->count && awaited->clocks[place].clock != clock)
        place++;
    return place;
}

static bool note(struct stamp stamp, void *user)
{
    struct awaited *awaited = user;
    if (stamp_is_done(stamp))
        return true;
    if (!stamp_is_recorded(stamp))
        return false;
    size_t place = place_of(awaited, stamp.clock);
    if (place == COUNT_OF(awaited->clocks))
        return false;
    if (place == awaited->count) {
        awaited->count++;
        awaited->clocks[place].clock = stamp.clock;
        awaited->clocks[place].first_seq = awaited->clocks[place].last_seq = stamp.seq;
    }
    awaited->clocks[place].first_seq = min_u64(awaited->clocks[place].first_seq, stamp.seq);
    awaited->clocks[place].last_seq = max_u64(awaited->clocks[place].last_seq, stamp.seq);
    return true;
}

void inbox_survey(struct lane *lane, struct awaited *awaited)
{
    awaited->count = 0;
    for (size_t i = 0; i < lane->inbox.count; i++)
        parcel_each_stamp(&lane->inbox.parcels[i], note, awaited);
}

void awaited_poll(const struct awaited *awaited, struct stamp_memo *unfinished)
{
    for (size_t i = 0; i < awaited->count; i++)
        if (!stamp_poll_once(unfinished,
                             (struct stamp){awaited->clocks[i].clock, awaited->clocks[i].last_seq}))
            stamp_poll_once(unfinished,
                            (struct stamp){awaited->clocks[i].clock, awaited->clocks[i].first_seq});
}

struct collection {
    const struct awaited *waited;
    bool behind_wait;
};

static bool is_settled(struct stamp stamp, void *user)
{
    struct collection *collection = user;
    const struct awaited *waited = collection->waited;
    if (stamp_is_done(stamp))
        return true;
    size_t place = waited ? place_of(waited, stamp.clock) : 0;
    collection->behind_wait = true;
    return waited && place < waited->count && stamp.seq <= waited->clocks[place].last_seq;
}

bool inbox_collect(struct lane *lane, const struct awaited *waited)
{
    enum { AHEAD = 8, STRETCH = 16 };
    bool any = false;
    for (size_t i = lane->inbox.count; i-- > 0;) {
        /* Other cores wrote the parcels and their entries. */
        if (i >= (size_t)2 * AHEAD)
            prefetch_to_write((uintptr_t)&lane->inbox.parcels[i - (size_t)2 * AHEAD]);
        if (i >= AHEAD)
            table_prefetch(table_hint(&lane->heap.table), lane->inbox.parcels[i - AHEAD].address);
        struct collection collection = {.waited = waited};
        if (parcel_each_stamp(&lane->inbox.parcels[i], is_settled, &collection)) {
            uint64_t seq = collection.behind_wait ? clock_stamp(&lane->clock) : lane->inbox.parcels[i].seq;
            heap_put(&lane->heap, inbox_remove(lane, i), seq);
            lane->inbox.collected++;
            any = true;
        }
        if (i && i % STRETCH == 0) {
            lock_give_way(&lane->lock);        /* or every freer would soon be waiting for this lane */
            i = min_u64(i, lane->inbox.count); /* another thread may have collected too */
        }
    }
    return any;
}
