/* Getting memory back from lanes, and from and to the driver. Calls need the pool's lock and its context
 * entered, and no lane's lock, unless they say otherwise. */
#ifndef FOREBAY_POOL_RECLAIM_H
#define FOREBAY_POOL_RECLAIM_H

#include "order/capture.h"
#include "pool/pool.h"

/* ---- sweep.c ---- */

/* Spans smaller than this are not worth a trip to the commons until memory is short. */
#define LEAST_SPAN_BYTES (32 * KIB)
#define LEAST_SEGMENT_BYTES (4 * MIB)

/* Which of a lane's free blocks go to the commons. */
struct giving {
    unsigned sides; /* a bit for each side */
    uint64_t least_bytes;
    uint64_t least_part_bytes; /* of a block that is not a whole span */
    uint64_t keep_bytes;       /* stop when the lane caches no more than this */
    bool unrecorded;           /* those whose stamps are not recorded too */
};

/* With the lane's lock too, and no need of the context. Returns the bytes given. */
uint64_t lane_give(forebay_pool *pool, struct lane *lane, const struct giving *giving);

/* Takes what is fenced and worth taking from each lane, and asks for the rest to be fenced.
 * From self, which may be NULL, it takes what is not fenced too. */
void sweep_lanes(forebay_pool *pool, const struct lane *self, struct stamp_memo *unfinished);
/* Takes half the free memory, as far as it is fenced, of the lane that has most. False when no lane has half
 * a share to spare, or none that has changed since it was last swept. */
bool sweep_richest_lane(forebay_pool *pool, struct stamp_memo *unfinished);
/* Takes every free byte from every lane, fenced or not: a lane that keeps running could otherwise stamp
 * its memory again after each fence. False when host memory ran out on the way. */
bool drain_lanes(forebay_pool *pool, uint64_t *bytes);

/* Takes the lock itself. Frees the lanes of streams, threads and graphs that have gone. */
void reclaim_dead_lanes(forebay_pool *pool);

/* ---- census.c ---- */

/* With the lane's lock: whether most of its blocks are freed on other streams. */
static inline bool lane_hands_over(const struct lane *lane)
{
    return lane->counts.lost > lane->counts.own_frees;
}

/* The live bytes of all lanes. Raises the pool's peaks. Needs no context. */
uint64_t census_live_bytes(forebay_pool *pool);
/* A census, and the peak of live bytes that the headroom would be added to with more_bytes live too. */
uint64_t census_demand_bytes(forebay_pool *pool, uint64_t more_bytes);
/* After either: watches for a moment to see which other lanes are running, and which are parked. */
void census_watch(forebay_pool *pool, const struct lane *self);
/* Counts as running only the lanes that wait for memory and have little. Threads that take turns on a core
 * can each gather far more than they need, and look busy all the while. */
void census_doubt(forebay_pool *pool);
/* Waits for a moment for running lanes to record what a sweep has just taken from them. */
void census_await_records(forebay_pool *pool);
/* Free bytes that only this fence can reach, since their lanes are not running. */
uint64_t census_stranded_bytes(forebay_pool *pool, const struct lane *self, enum wide_fence fence);
/* Whether a refusal would be only for where the live blocks lie, and a few frees on other threads could
 * open a hole of bytes. After a drain. */
bool census_hole_may_open(forebay_pool *pool, uint64_t bytes);
/* How far the pool may grow past its demand before it reclaims. */
uint64_t headroom_bytes(const forebay_pool *pool, uint64_t demand_bytes);

/* ---- wide.c ---- */

/* Records, for each lane that the fence covers and that has unrecorded stamps, unless the options or a
 * capture forbid it. *fenced says whether anything was recorded. */
forebay_status fence_lanes(forebay_pool *pool, enum wide_fence fence, bool *fenced);
/* Without the pool's lock: the context fence for the frees on FOREBAY_STREAM_ALL so far. */
void fence_all_frees(forebay_pool *pool);
/* Of a lane that is in use. The context fence covers all but a graph's. */
bool fence_covers(enum wide_fence fence, const struct lane *lane);
/* Whether the commons has a stamp that is not recorded, and that the context fence would cover. */
bool has_unfenced_memory(const forebay_pool *pool);

/* ---- grow.c ---- */

/* Adds addresses to the commons: a reservation that holds bytes, or a mapped chunk of just that size. */
forebay_status grow_region(forebay_pool *pool, uint64_t bytes, enum side side);
/* Maps new pages under a window, from its start, until most_bytes are added or none is missing. */
forebay_status grow_pages(forebay_pool *pool, const struct window *window, uint64_t most_bytes);
forebay_status grow_initial(forebay_pool *pool, uint64_t bytes);

/* Gives idle pages, or idle chunks, back to the driver until at most keep_bytes are mapped. */
forebay_status shrink_to(forebay_pool *pool, uint64_t keep_bytes);

/* ---- move.c ---- */

/* Runs of whole free pages, best to take first; on the other backings, whole free chunks. */
struct donors {
    struct donor {
        uint64_t address;
        uint64_t bytes;
        bool cooling;
    } * runs;
    size_t count;
    size_t capacity;
    uint64_t bytes;
};

/* Leaves out the pages under spared, if given. False when host memory is out. Free the list either way. */
bool donors_find(forebay_pool *pool, const struct reach *reach, const struct window *spared,
                 struct donors *donors);
void donors_free(struct donors *donors);

/* Maps donors' pages under a window until none is missing. They bring their stamps along. */
forebay_status move_pages(forebay_pool *pool, const struct window *window, const struct donors *donors);
/* Returns to the commons the addresses that pages have left, where their stamps have passed. */
void clear_vacated(forebay_pool *pool, struct stamp_memo *unfinished);

/* The first unmapped pages under a window: false when there are none. In grow.c. */
bool first_gap(const forebay_pool *pool, const struct window *window, struct piece *gap);

/* ---- round.c ---- */

struct call;

struct request {
    uint64_t requested_bytes;
    uint64_t bytes; /* rounded up, with any guard */
    uint64_t alignment;
};

/* With no lock: finds a block for lane, the call's own or the ready one, wherever one can be had. */
forebay_status lane_miss(struct call *call, struct lane *lane, const struct request *request,
                         uint64_t *address);

/* ---- refusal.c ---- */

/* Leaves the message, and returns FOREBAY_E_FENCE_FORBIDDEN or else FOREBAY_E_OUT_OF_MEMORY. The search says
 * which, since stamps may have passed since it ended. */
forebay_status refuse(forebay_pool *pool, uint64_t bytes, bool forbidden);
/* The largest block that the commons and the backing could give, if every stream's stamps were recorded. */
uint64_t largest_fit_bytes(forebay_pool *pool);

#endif
