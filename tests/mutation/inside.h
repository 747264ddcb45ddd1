/* Reaching into a pool, for the cases that need a lane in an exact state. */
#ifndef FOREBAY_TESTS_MUTATION_INSIDE_H
#define FOREBAY_TESTS_MUTATION_INSIDE_H

#include "lane/private.h"
#include "pool/pool.h"
#include "rig.h"

/* The lane of an explicit stream, which is made if need be. It is not pinned. */
static inline struct lane *lane_of(forebay_pool *pool, CUstream stream)
{
    struct call call;
    CHECK_OK(call_begin(&call, &pool->streams, stream));
    call_end(&call);
    return call.lane;
}

/* Lets the stream free for a while without recording an event or giving anything to the commons. */
static inline struct lane *give_credit(forebay_pool *pool, CUstream stream)
{
    struct lane *lane = lane_of(pool, stream);
    lane->credit_bytes = lane->batch_bytes = INT32_MAX;
    atomic_store(&lane->clock.asked, false);
    return lane;
}

/* Covers the stream's frees so far by an event of its own. A wide fence would cover other streams too, and so
 * hide a stamp that has been lost. */
static inline void record_on(forebay_pool *pool, CUstream stream)
{
    CHECK_OK(clock_record(&lane_of(pool, stream)->clock, stream, NULL));
}

#endif
