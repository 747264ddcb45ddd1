/* What the files of this folder share. */
#ifndef FOREBAY_LANE_PRIVATE_H
#define FOREBAY_LANE_PRIVATE_H

#include "heap/owners.h"
#include "lane/fast.h"

struct use {
    struct use *next;
    struct lane *lane; /* which it holds a reference to */
    CUstream alive;    /* as for lanes_use */
    bool origin;       /* its stream asked for the block, which came from the ready lane or a graph's */
    bool origin_only;  /* and the free need wait for it only if made on FOREBAY_STREAM_ORIGIN */
};

struct lanes {
    struct commons *commons;
    struct event_stock *events;
    struct label_account *accounts; /* the pool's, by label */
    bool host_writes_first;
    atomic_bool closing;
    atomic_size_t graph_count;
    struct owners owners; /* from an address in a span to its lane; written under owners_lock */
    OWN_LINE struct lock owners_lock;

    /* The roster says which lanes a scavenging need look at, so that its time does not grow with the rest. */
    OWN_LINE struct lock roster_lock;
    struct lane *rosters[LANE_STRANDED + 1]; /* by activity; quiet lanes are in none */
    size_t active_count;
    struct lanes_outlook outlook;
    uint64_t release_threshold_bytes;

    /* Held for any visit to many lanes. Only its holder takes a lane off a roster or retires one. */
    struct mutex walk_lock;
    _Atomic uint64_t scavengings; /* from 1, so that no lane starts as busy in the one before */
    uint64_t peak_live_bytes;
    forebay_stats retired; /* the counts of the lanes that have been retired */

    struct mutex table_lock;
    struct lane *all; /* in use, newest first */
    struct lane *spare;
    struct lane **chains; /* chain_count by key, then as many by handle */
    size_t chain_count;
    atomic_size_t count;
    atomic_size_t changes; /* lanes made or emptied since the last retirements */
};

/* ---- Lists of lanes. offset is that of a struct link in a lane. ---- */

#define LINK(name) offsetof(struct lane, name)

static inline struct link *link_at(struct lane *lane, size_t offset)
{
    return (struct link *)((char *)lane + offset);
}

static inline void link_push(struct lane **head, struct lane *lane, size_t offset)
{
    *link_at(lane, offset) = (struct link){*head, head};
    if (*head)
        link_at(*head, offset)->back = &link_at(lane, offset)->next;
    *head = lane;
}

static inline void link_remove(struct lane *lane, size_t offset)
{
    struct link *link = link_at(lane, offset);
    if (link->back)
        *link->back = link->next;
    if (link->back && link->next)
        link_at(link->next, offset)->back = link->back;
    link->back = NULL;
}

static inline struct lane *lanes_newest(struct lanes *lanes)
{
    assert_holds(RANK_LANE_WALK);
    mutex_lock(&lanes->table_lock);
    struct lane *lane = lanes->all;
    mutex_unlock(&lanes->table_lock);
    return lane;
}

/* With the walk's lock. Lanes that are made meanwhile are left out. */
#define EACH_LANE(name, lanes) \
    for (struct lane * (name) = lanes_newest(lanes); (name); (name) = (name)->in_all.next)

static inline struct lane *lane_of_clock(const struct clock *clock)
{
    return (struct lane *)((char *)clock - offsetof(struct lane, clock));
}

/* ---- roster.c ---- */

/* With the walk's lock: the first lane of a roster, or the one after lane. */
struct lane *roster_next(struct lanes *lanes, enum activity activity, const struct lane *lane);
#define EACH_ACTIVE_LANE(name, lanes)                                          \
    for (struct lane * (name) = roster_next(lanes, LANE_ACTIVE, NULL); (name); \
         (name) = roster_next(lanes, LANE_ACTIVE, name))
/* With the walk's lock. Call it before taking what the lane has, so that a free meanwhile activates it
 * again. */
void lane_quieten(struct lane *lane);
/* With the walk's lock and the lane's, of a lane that has been quietened. */
void lane_strand(struct lane *lane, uint64_t bytes);
void lanes_set_running(struct lanes *lanes, uint64_t headroom_bytes);
/* With the lane's lock. */
struct lane_snapshot lane_snapshot(struct lane *lane);

/* ---- spans.c: with the lane's lock ---- */

static inline uint64_t lane_live_blocks(const struct lane *lane)
{
    assert_holds(RANK_LANE);
    return lane->allocs - lane->own_frees - lane->origin_frees - lane->lost_frees -
           atomic_load(&lane->claims.freed_blocks);
}

static inline uint64_t lane_calls(const struct lane *lane)
{
    return lane->allocs + lane->own_frees + lane->foreign_frees;
}

/* About how much it has live in small blocks. */
static inline uint64_t lane_small_bytes(const struct lane *lane)
{
    return min_u64(lane->live_bytes - lane->large_bytes, lane->heap.held_bytes[BAND_SMALL]);
}

/* Takes the frees that other lanes have made out of the live bytes, and returns those. */
uint64_t lane_fold(struct lane *lane);
/* The free bytes in its heap. */
uint64_t lane_cached_bytes(struct lane *lane);
/* Tells the commons its small live bytes. */
struct usage lane_report(struct lane *lane);

uint64_t lane_unrecorded_bytes(struct lane *lane);
/* Counts bytes that have gone to the commons under this number on its clock. */
void lane_add_unrecorded(struct lane *lane, uint64_t seq, uint64_t bytes);

/* Each of these four is false when host memory is out, and has then lost nothing. */
bool lane_make_room(struct lane *lane);
bool lanes_set_owner(struct lanes *lanes, struct extent span, struct lane *owner);
/* Of a block that is about to leave the heap. */
bool lane_give_block(struct lane *lane, const struct block *block, uint64_t seq, struct stamp_set *more);
/* Gives the commons free blocks, the largest first, until keep_bytes are cached or only scraps are left. */
bool lane_give(struct lane *lane, uint64_t keep_bytes, bool scraps);

/* ---- queue.c: with the lane's lock ---- */

/* Claims a live entry, and keeps it a place in the inbox. */
forebay_status inbox_claim(struct lane *lane, struct entry *entry, bool foreign);
/* Needs no lock. */
void inbox_add(struct lane *lane, struct pending_free item);
/* Puts each block that has arrived in the heap, or if it is still behind others, in the commons. False when
 * some are left for want of host memory. */
bool inbox_collect(struct lane *lane);

/* Of a free whose one other stamp is on this lane's clock. False when host memory is out. */
bool queue_add(struct lane *lane, struct pending_free item);
/* Sends frees to their owners' inboxes, oldest first: those that are done, and then others until keep_bytes
 * are left. */
void queue_send(struct lane *lane, uint64_t keep_bytes);
/* The usual foreign free, as lane_free. */
uint64_t queue_foreign_free(struct lane *lane, struct lane *owner, uint64_t address);
/* Frees the records of the queue, the inbox and the heap. */
void queue_clear(struct lane *lane);

/* ---- lane.c: with the lane's lock ---- */

/* As lane_maintain. */
bool lane_apply_budget(struct lane *lane);

/* ---- labels.c: with the lane's lock ---- */

/* Takes what the lane has ahead out of its label's account. */
void lane_settle_label(struct lane *lane);

/* ---- report.c: with the lane's lock ---- */

void lane_add_counts(const struct lane *lane, forebay_stats *stats);

#endif
