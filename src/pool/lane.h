/* A lane is one real stream's part of a pool: its clock, and a heap of blocks that it may use at once.
 *
 * Every free block in the heap is behind this stream's own work and nothing else. A block that is behind
 * another stream's waits in the inbox, as a parcel. Lanes are reused and last as long as their pool, so an
 * old pointer to one is safe to lock; its key then says whose it is. */
#ifndef FOREBAY_POOL_LANE_H
#define FOREBAY_POOL_LANE_H

#include "base/lock.h"
#include "heap/heap.h"
#include "order/stamps.h"

/* Another lane that uses a live block. At the free it becomes a stamp. */
struct use {
    struct use *next;
    struct lane *lane;
    uint64_t seq;
    bool origin;      /* its stream asked for the block, which came from the ready lane or a graph's */
    bool origin_only; /* and the free need wait for it only if made on FOREBAY_STREAM_ORIGIN */
};

enum {
    STAMP_FREER,
    STAMP_BEFORE_CAPTURE, /* of a freer that is capturing: its stream's work from before the capture */
    STAMP_OWN_GRAPH,      /* of a pinned block from a capture */
    PARCEL_STAMPS
};

/* A detached block, with what it is behind. */
struct parcel {
    uint64_t address;
    uint64_t seq; /* on its own lane's clock */
    struct use *uses;
    struct stamp stamps[PARCEL_STAMPS];
};

struct lane_counts {
    uint64_t allocs;
    uint64_t own_frees;    /* of its blocks, on its stream */
    uint64_t lost;         /* of its blocks, on other streams */
    uint64_t origin_frees; /* of its blocks, on FOREBAY_STREAM_ORIGIN */
};

struct inbox {
    struct parcel *parcels;
    size_t count;
    size_t promised; /* places kept for frees in progress */
    size_t capacity;
    uint64_t bytes;
    uint64_t collected;           /* parcels, ever */
    _Atomic uintptr_t next_place; /* most likely; read without the lock */
};

struct lane {
    /* Guarded by lock. The fast path needs one cache line of these, and a foreign free the inbox's too. */
    OWN_LINE struct lock lock;
    uint8_t kind;        /* a forebay_lane_kind; fixed while the lane is in use */
    uint8_t eager_frees; /* how many more frees record at once */
    uint64_t key;        /* see lane_key; 0 while the lane is spare. Written under the table's lock too */
    uint64_t live_bytes;
    uint64_t peak_live_bytes;
    uint64_t low_water_bytes; /* a free that leaves less than this live calls lane_tend */
    struct lane_counts counts;
    uint64_t granted_bytes;       /* its share of the pool's budget for unfenced bytes */
    uint64_t segment_bytes;       /* its largest recent request, rounded up to a power of two */
    uint64_t surplus_floor_bytes; /* after a vain search for surplus: do not look again until live is less */
    uint64_t calls_at_restart;
    OWN_LINE struct inbox inbox;

    /* What its own thread writes in a foreign free, away from the lines that other freers take. */
    OWN_LINE atomic_uint pins;      /* calls in progress outside the lock; raised under it or the table's */
    _Atomic uint64_t foreign_frees; /* of other lanes' blocks, on its stream */
    _Atomic uint64_t unsent_blocks; /* those since its last record */
    _Atomic uint64_t unsent_bytes;

    /* Fixed while the lane is in use. stream is an explicit stream's handle, which is never given to the
     * driver, or a PTDS's thread serial, which is too small to be taken for one. */
    OWN_LINE uint64_t id; /* for statistics */
    uint64_t stream;
    struct lane *real; /* a graph's lane: the stream's own, or the ready lane when that is not known */

    uint64_t last_stream_id;  /* an exited thread's, and its alone: 1 more than the id of its PTDS */
    atomic_uint references;   /* uses, and graphs' lanes, that name it */
    atomic_uint misses;       /* in progress */
    _Atomic uint64_t visitor; /* serial of the thread that last missed here */
    struct lane *next;        /* in the pool's list of all; never changes */
    struct lane *chain;       /* in the table, or among the spares; the table's lock guards it */

    /* Guarded by the pool's lock. */
    uint64_t seen_calls; /* at the last census */
    uint64_t swept_at;   /* see sweep_mark */
    bool swept_in_part;  /* at that mark, so a full sweep would find more */
    bool running;

    OWN_LINE struct clock clock;
    OWN_LINE struct heap heap; /* guarded by lock */
};

/* value is the thread's serial, the stream's id (its handle under checks=off), the capture's id, or 0. */
ALWAYS_INLINE uint64_t lane_key(forebay_lane_kind kind, uint64_t value)
{
    return value << 3 | (kind + 1U);
}

static inline struct lane *lane_of_clock(const struct clock *clock)
{
    return (struct lane *)((char *)clock - offsetof(struct lane, clock));
}

/* A pinned lane is not retired, and its pool is not torn down. */
static inline void lane_pin(struct lane *lane)
{
    atomic_fetch_add(&lane->pins, 1);
}

static inline void lane_unpin(struct lane *lane)
{
    atomic_fetch_sub(&lane->pins, 1);
}

/* Starts to fetch all that a foreign free of address touches under the lane's lock. Other cores have those
 * lines, and each miss under the lock keeps other freers waiting. Relaxed: a stale hint wastes a prefetch. */
ALWAYS_INLINE void lane_prefetch_for_free(const struct lane *lane, uint64_t address)
{
    prefetch_to_write((uintptr_t)&lane->inbox);
    __builtin_prefetch(&lane->clock.next);
    __builtin_prefetch(&lane->heap.table);
    table_prefetch(atomic_load_explicit(&lane->heap.hint, memory_order_relaxed), address);
    uintptr_t place = atomic_load_explicit(&lane->inbox.next_place, memory_order_relaxed);
    prefetch_to_write(place);
    prefetch_to_write(place + sizeof(struct parcel) - 1);
}

/* ---- With the lane's lock held ---- */

ALWAYS_INLINE uint64_t lane_block_live_bytes(const struct lane *lane, const struct entry *entry)
{
    return round_up(heap_requested_bytes(&lane->heap, entry), GRAIN_BYTES);
}

/* Counts a block that has just been taken, and returns its address. */
ALWAYS_INLINE uint64_t lane_hand_out(struct lane *lane, const struct entry *entry, uint64_t requested_bytes)
{
    lane->counts.allocs++;
    lane->live_bytes += round_up(requested_bytes, GRAIN_BYTES);
    lane->peak_live_bytes = max_u64(lane->peak_live_bytes, lane->live_bytes);
    return entry_address(entry);
}

static inline struct use *lane_uses(const struct lane *lane, const struct entry *entry)
{
    return entry->key & ENTRY_HAS_USES ? heap_record(&lane->heap, entry)->uses : NULL;
}

static inline void lane_add_use(struct lane *lane, struct entry *entry, struct use *use)
{
    use->next = lane_uses(lane, entry);
    heap_record(&lane->heap, entry)->uses = use;
    entry->key |= ENTRY_HAS_USES;
    atomic_fetch_add(&use->lane->references, 1);
}

static inline uint64_t lane_live_blocks(const struct lane *lane)
{
    return lane->counts.allocs - lane->counts.own_frees - lane->counts.origin_frees - lane->counts.lost;
}

static inline uint64_t lane_calls(const struct lane *lane)
{
    return lane->counts.allocs + lane->counts.own_frees + lane->foreign_frees;
}

/* Whether its stream is likely to go on. An explicit one may be destroyed at any time, but one that has
 * made many calls is no stream of a single small task. */
static inline bool lane_is_steady(const struct lane *lane)
{
    enum { MANY_CALLS = 4096 };
    return lane->kind == FOREBAY_LANE_EXPLICIT ? lane_calls(lane) >= MANY_CALLS
                                               : lane->kind <= FOREBAY_LANE_PER_THREAD;
}

/* Of a lane with nothing live. Work that repeats then starts from the same heap each time, and so needs no
 * more memory than it did the first. It is done only after so many calls that its cost does not show. */
static inline void lane_restart(struct lane *lane)
{
    enum { FEW_BLOCKS = 32, CALLS_PER_BLOCK = 8 };
    size_t count = lane->heap.table.count;
    if (count > FEW_BLOCKS && lane_calls(lane) - lane->calls_at_restart >= CALLS_PER_BLOCK * count) {
        heap_clear_shelves(&lane->heap, 0);
        lane->heap.shelf_seq = 0;
        lane->calls_at_restart = lane_calls(lane);
    }
}

static inline uint64_t lane_cached_bytes(const struct lane *lane)
{
    return heap_held_bytes(&lane->heap) - lane->live_bytes;
}

/* ---- The inbox, with the lane's lock held ---- */

/* For inbox_promise. */
bool inbox_grow(struct lane *lane);

/* Keeps a place for one parcel. False when host memory is out. */
static inline bool inbox_promise(struct lane *lane)
{
    if (unlikely(lane->inbox.count + lane->inbox.promised == lane->inbox.capacity) && !inbox_grow(lane))
        return false;
    lane->inbox.promised++;
    return true;
}

/* Both use up a promise. inbox_add returns the place, which the caller fills with a block of that size. */
static inline struct parcel *inbox_add(struct lane *lane, uint64_t bytes)
{
    struct parcel *place = &lane->inbox.parcels[lane->inbox.count++];
    lane->inbox.promised--;
    lane->inbox.bytes += bytes;
    /* Relaxed: it is only ever prefetched. */
    atomic_store_explicit(&lane->inbox.next_place, (uintptr_t)(place + 1), memory_order_relaxed);
    return place;
}

static inline void inbox_withdraw(struct lane *lane)
{
    lane->inbox.promised--;
}

/* Forgets a parcel and its uses; the last parcel takes its place. Returns its block's entry. */
struct entry *inbox_remove(struct lane *lane, size_t index);
void inbox_clear(struct lane *lane);

/* Calls each(stamp) for a parcel's stamps but its own lane's, and stops at the first false. */
bool parcel_each_stamp(const struct parcel *parcel, bool (*each)(struct stamp, void *), void *user);

/* For each clock that parcels are behind, the first and last of their recorded, unfinished stamps. */
struct awaited {
    size_t count;
    struct {
        struct clock *clock;
        uint64_t first_seq;
        uint64_t last_seq;
    } clocks[64];
};

void inbox_survey(struct lane *lane, struct awaited *awaited);
/* Moves into the heap each parcel whose stamps are done, or that the lane's stream has been made to wait
 * for, as waited (or NULL) says. Returns whether there was one. Between parcels it may let go of the lock for
 * a moment, so the lane must be pinned, or the pool's lock held. */
bool inbox_collect(struct lane *lane, const struct awaited *waited);

/* With the lock not held: asks the driver about what the inbox is behind. */
void awaited_poll(const struct awaited *awaited, struct stamp_memo *unfinished);

#endif
