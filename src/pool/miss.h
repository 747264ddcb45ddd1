/* One miss in progress. round.c runs it, miss.c orders its steps, and place.c does the trying. */
#ifndef FOREBAY_POOL_MISS_H
#define FOREBAY_POOL_MISS_H

#include "pool/call.h"
#include "pool/reclaim.h"

struct miss {
    struct call *call;
    forebay_pool *pool;
    struct lane *lane; /* the call's, or the ready lane */
    struct request request;
    enum side side;
    uint64_t span_bytes; /* how much the lane would like, to serve its next requests too */
    bool joins_spans;
    bool can_queue; /* it waits on the GPU; otherwise the host must */
    bool device_full;
    bool chunks_stuck;    /* releasing a chunk would have helped, and was forbidden */
    bool fence_forbidden; /* so would a wide fence */
    bool waited;
    bool slept;       /* for the pool's lock */
    unsigned naps;    /* taken in place of a refusal */
    struct reach own; /* what it may use with no wait */
    struct stamp_memo unfinished;

    /* Setting any of these ends the round. */
    uint64_t address; /* of the block */
    forebay_status status;
    struct stamp_set *host_waits; /* to wait for, with no lock held, before the next round */
    bool wants_nap;
};

static inline bool miss_is_over(const struct miss *miss)
{
    return miss->address || miss->status || miss->host_waits || miss->wants_nap;
}

/* How one try may go about it. */
struct means {
    bool any_side;
    bool wait;
    bool move;
    uint64_t grow_to_bytes;  /* it may map up to this much in all */
    uint64_t rather_move_at; /* with move: past this many mapped bytes, move pages before mapping more */
};

/* ---- miss.c, with the pool's lock ---- */

/* Works out how much the lane would like, and fits the lane's heap to how short memory is. */
void miss_choose_span(struct miss *miss);
/* Tries every step. It always ends the round. */
void miss_search(struct miss *miss);

/* ---- place.c, with the pool's lock. Each try returns miss_is_over. ---- */

bool try_place(struct miss *miss, struct means means);
/* Takes one idle range in constant time, where try_place would compare every run. */
bool try_idle_bins(struct miss *miss);
bool try_inbox_wait(struct miss *miss);
/* Gives the lane every large range that needs no wait. */
void adopt_large_ranges(struct miss *miss);
/* Gives the miss's side of the lane about most_bytes more, in idle ranges of least_bytes or more. */
void adopt_idle(struct miss *miss, uint64_t least_bytes, uint64_t most_bytes);

/* With the lane's lock: serves the request from what the lane has. */
bool take_from_lane(struct miss *miss);

#endif
