/* One miss in progress. miss.c says what to try, in what order; place.c does the trying. */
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
    bool chunks_stuck; /* releasing a chunk would have helped, and was forbidden */
    bool waited;
    bool slept;       /* for the pool's lock */
    struct reach own; /* what it may use with no wait */
    struct stamp_memo unfinished;

    /* Setting any of these ends the round. */
    uint64_t address; /* of the block */
    forebay_status status;
    struct stamp_set *host_waits; /* to wait for, with no lock held, before the next round */
};

static inline bool miss_is_over(const struct miss *miss)
{
    return miss->address || miss->status || miss->host_waits;
}

/* How one try may go about it. */
struct means {
    bool any_side;
    bool wait;
    bool move;
    uint64_t grow_to_bytes;  /* it may map up to this much in all */
    uint64_t rather_move_at; /* with move: past this many mapped bytes, move pages before mapping more */
};

/* Each needs the pool's lock, and returns miss_is_over. */
bool try_place(struct miss *miss, struct means means);
bool try_inbox_wait(struct miss *miss);
/* Gives the lane up to most_bytes more for one side, in spans of least_bytes or more that need no wait. */
void adopt_commons(struct miss *miss, enum side side, uint64_t least_bytes, uint64_t most_bytes);

/* With the lane's lock: serves the request from what the lane has. */
bool take_from_lane(struct miss *miss);

#endif
