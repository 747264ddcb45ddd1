/* What the files of this folder share. */
#ifndef FOREBAY_BACKING_PRIVATE_H
#define FOREBAY_BACKING_PRIVATE_H

#include "backing/backing.h"
#include "base/lock.h"

enum { MAX_PEERS = 64 };

/* One for each unit of a reservation. Only the thread that has those addresses to itself writes it. */
struct slot {
    CUmemGenericAllocationHandle handle; /* in a page's first slot; 0 once the page has moved on */
    uint32_t units_before;               /* of the same page */
    uint32_t page_units;                 /* 0 when nothing is mapped here */
};

struct region {
    struct extent extent;
    unsigned unit_shift;
    struct slot *slots; /* NULL for a chunk */
    bool is_registered; /* a pinned chunk that we mapped ourselves */
    struct region *next;
};

struct backing {
    struct backing_facts facts;
    CUdevice device;
    CUmemAllocationProp properties;
    void (*watch)(void *user, struct extent region, bool added);
    void *watcher;
    atomic_bool registers; /* pinned chunks are our own pages, until the driver refuses to register some */
    int numa_node;         /* nearest to the device, or -1 */

    /* The driver maps for one thread at a time, and its own lock lets a busy thread overtake the others again
     * and again. So threads take numbered turns here, of a few pages each. A turn also guards the rest. */
    atomic_uint next_turn;
    atomic_uint turn;
    uint64_t peers; /* bit n: device n may reach the memory */
    struct region *regions;
};

static inline void take_turn(struct backing *backing)
{
    assert(holds_no_lock_from(RANK_LANE));
    unsigned mine = atomic_fetch_add(&backing->next_turn, 1);
    /* A sleep lasts about as long as a turn, so the next two in line stay awake. */
    for (unsigned step = 0, ahead; (ahead = mine - atomic_load(&backing->turn)); step++)
        (ahead > 2 ? back_off : back_off_awake)(step);
}

static inline void end_turn(struct backing *backing)
{
    atomic_fetch_add(&backing->turn, 1);
}

/* Settles the size of a unit, and falls back to the plain kind where there can be no pages. */
forebay_status pages_init(struct backing *backing, const struct options *options);
/* In a turn. After a failure some pages may have changed. */
forebay_status pages_set_access(const struct region *region, int device, bool allowed);
void pages_unmap_all(struct backing *backing, struct region *region);

void pinning_init(struct backing *backing);
/* Of a chunk whose size is set. */
forebay_status pinning_obtain(struct backing *backing, struct region *chunk);
forebay_status pinning_give_back(const struct region *chunk, bool context_alive);

#endif
