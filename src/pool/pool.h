/* A pool: its lanes, its commons and its backing.
 *
 * Locks, in the order of taking: the registry's, the pool's, the lane table's, one lane's.
 * The usual alloc and free take only the last. */
#ifndef FOREBAY_POOL_POOL_H
#define FOREBAY_POOL_POOL_H

#include "backing/backing.h"
#include "heap/owners.h"
#include "pool/commons.h"
#include "pool/lane.h"

/* Reasons for every call to take the slow path. */
enum care {
    CARE_OBSERVED = 1,
    CARE_FAIL_NTH = 2,
    CARE_READY_ONLY = 4, /* pinned memory: the host writes it first */
    CARE_CLOSING = 8,    /* destroyed, with blocks still live */
    CARE_LOST = 16       /* the context is gone */
};

/* Addresses whose pages have moved. They stay mapped, and out of the commons, until their stamps pass. */
struct vacated {
    struct vacated *next;
    uint64_t address;
    uint64_t bytes;
    struct stamp_set *stamps;
};

enum pool_count {
    MISSES,
    RECORDS,
    WAITS,
    HOST_WAITS,
    PAGES_MOVED,
    LEGACY_FENCES,
    CONTEXT_FENCES,
    REFUSALS,
    POOL_COUNTS
};

struct forebay_pool {
    /* Read by every call, and seldom or never written. */
    OWN_LINE uint64_t id; /* never reused */
    atomic_uint care;
    bool checks;
    bool is_default;
    bool sides_apart;
    enum fence_policy fence;
    struct observer *observer;
    struct context context;
    struct lane *ready; /* serves ready-now blocks; its clock ticks with the context fence */
    _Atomic uint64_t release_threshold_bytes;
    _Atomic(struct lane *) lanes; /* all of them, newest first; only grows */
    atomic_uint open_lanes;       /* of streams that may call again */
    atomic_uint graph_lanes;
    atomic_bool crowded;          /* lanes have been seen running at once: they trade whole segments */
    _Atomic uint64_t share_bytes; /* when crowded: an open lane's equal part of what the pool may map */
    struct owners owners;         /* address to lane; written under lock */

    OWN_LINE _Atomic uint64_t counts[POOL_COUNTS];
    _Atomic uint64_t granted_bytes; /* of the budget for unfenced bytes */
    _Atomic uint64_t calls_to_refusal;
    struct event_stock events;

    OWN_LINE struct {
        pthread_mutex_t lock;
        struct lane **chains;
        size_t chain_count;
        size_t count;
        size_t tidy_at;
        struct lane *spare;
    } table;

    /* Guards the rest, and serialises reclamation. */
    OWN_LINE pthread_mutex_t lock;
    struct option_size headroom;
    uint64_t demand_bytes;  /* the peak of live bytes since the last trim, which the headroom is added to */
    uint64_t crowd_bytes;   /* the most seen live in lanes that were running beside a miss */
    uint64_t crowd_lanes;   /* the most such lanes */
    uint64_t trading_lanes; /* the most of them that were handing large blocks to other streams */
    uint64_t moved_bytes;   /* since the last trim */
    unsigned queued_misses; /* at the last census */
    uint64_t transit_bytes; /* the most seen in inboxes while crowded */
    uint64_t peak_live_bytes;
    uint64_t peak_held_bytes;
    uint64_t peak_mapped_bytes;
    struct lane_counts retired[FOREBAY_LANE_READY + 1]; /* by kind */
    uint64_t retired_foreign_frees[FOREBAY_LANE_READY + 1];
    forebay_oom_handler handler;
    void *handler_user;
    struct vacated *vacated;
    struct backing backing;
    struct commons commons;

    /* Guarded by the registry's lock. */
    forebay_pool *next;
    uint64_t reaped_in; /* the last round of teardown that tried it; UINT64_MAX while one is at it */
};

/* Relaxed: no data hangs on these bits. A lane's lock settles the race between a free and a destroy. */
ALWAYS_INLINE unsigned pool_care(const forebay_pool *pool)
{
    return atomic_load_explicit(&pool->care, memory_order_relaxed);
}

static inline void pool_count(forebay_pool *pool, enum pool_count which, uint64_t more)
{
    atomic_fetch_add(&pool->counts[which], more);
}

/* Whether the order of the lane's own stream makes its frees safe for its next allocs. The ready lane has
 * no stream, and the host writes a pinned block before the graph that is being captured has run. */
static inline bool lane_reuses_in_order(const forebay_pool *pool, const struct lane *lane)
{
    return lane->kind != FOREBAY_LANE_READY && !(pool_care(pool) & CARE_READY_ONLY);
}

static inline uint64_t pool_held_bytes(const forebay_pool *pool)
{
    return pool->backing.mapped_bytes - pool->commons.mapped_bytes;
}

/* Near the limit a lane takes no more than it needs, and fits blocks exactly. */
static inline bool pool_is_thrifty(const forebay_pool *pool)
{
    return pool_held_bytes(pool) > backing_capacity_bytes(&pool->backing) / 2;
}

#define EACH_LANE(name, pool) \
    for (struct lane * (name) = atomic_load(&(pool)->lanes); (name); (name) = (name)->next)

/* Refuses a null pool, and any pool once the process is over. */
forebay_status pool_check(const forebay_pool *pool);
/* Enters the pool's context, and notes it if that has been lost. */
forebay_status pool_enter(forebay_pool *pool, struct visit *visit);

/* ---- pool.c ---- */

forebay_status pool_make(struct options *options, const struct context *context, forebay_pool **pool);
/* Neither waits for the GPU. The first gives all memory back, and the second frees the records too. */
void pool_drop_memory(forebay_pool *pool);
void pool_unmake(forebay_pool *pool);

/* ---- registry.c ---- */

/* Tears down each destroyed pool that has no live block left. May wait for the GPU. */
void registry_reap(void);
/* Calls visit for every pool, under the registry's lock. Returns the last failure. */
forebay_status registry_each(forebay_status (*visit)(forebay_pool *pool));

/* ---- lanes.c ---- */

struct lane_name {
    forebay_lane_kind kind;
    uint64_t value;  /* as for lane_key */
    uint64_t stream; /* as in struct lane */
    uint64_t id;
    struct lane *real;
};

/* Each gives the lane pinned, or NULL. */
struct lane *lanes_find(forebay_pool *pool, const struct lane_name *name);
/* Finds or makes. NULL means that host memory is out. */
struct lane *lanes_open(forebay_pool *pool, const struct lane_name *name, bool *made);
/* The newest lane of an explicit stream with this handle, or of a capture on it. */
struct lane *lanes_find_by_handle(forebay_pool *pool, forebay_lane_kind kind, uint64_t stream);
/* Puts a lane that could not be set up beyond finding. It retires like any other. */
void lanes_disown(forebay_pool *pool, struct lane *lane);
/* Whether enough lanes have been made since the last time that it is worth looking for dead ones. */
bool lanes_need_tidying(forebay_pool *pool);
/* With the pool's lock: makes spare each lane that nothing needs any more. Returns how many are left. */
size_t lanes_retire(forebay_pool *pool);
void lanes_destroy(forebay_pool *pool, bool context_alive);

/* Locks and returns the only lane that can have a live block at address, or NULL. */
static inline struct lane *lanes_lock_owner(forebay_pool *pool, uint64_t address)
{
    struct lane *owner = owners_find(&pool->owners, address);
    if (owner)
        lock_take(&owner->lock);
    return owner;
}

/* ---- tend.c ---- */

/* With the lane's lock: sets its low water from what it now holds. */
void lane_rearm(forebay_pool *pool, struct lane *lane);
/* Whether enough foreign frees are waiting for the lane's next event. Needs no lock. */
bool lane_batch_is_full(const struct lane *lane);
/* With the lane's lock: whether no batch of foreign frees could bring it to its low water. */
bool lane_is_calm(const struct lane *lane);
/* With no lane's lock: the lane's clock has just been recorded. */
void lane_note_record(forebay_pool *pool, struct lane *lane);

/* ---- trim.c ---- */

forebay_status pool_trim(forebay_pool *pool, uint64_t keep_bytes);
/* Of a pool whose context is lost, and all its work with it: gives back the pages of no live block. */
void pool_release_lost(forebay_pool *pool);
/* Applies the release threshold to memory that is idle by now, with no wait and no wide fence. stream,
 * which the caller has just synchronised, may be NULL. */
void pool_release_idle(forebay_pool *pool, forebay_stream stream);

#endif
