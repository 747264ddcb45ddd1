/* Checks whose loss hands out no block early, but leaves memory waiting, or takes it from a lane that needs
 * it.
 */
#include "inside.h"

SIM_TEST(a_miss_asks_for_a_record_on_memory_that_would_have_served_it)
{
    forebay_pool *pool = pool_new("");
    CUstream stream = test_stream();
    char *block = ALLOC(pool, LARGE_BYTES, stream);
    struct lane *lane = give_credit(pool, stream);
    FREE(pool, block, stream);
    CHECK(!lane_is_asked(lane));
    CHECK(ALLOC(pool, LARGE_BYTES, LEGACY) != block);
    CHECK(lane_is_asked(lane));
}

SIM_TEST(a_queue_is_not_worth_a_poll_before_its_record)
{
    forebay_pool *pool = pool_new("");
    CUstream freer = test_stream();
    char *block = ALLOC(pool, 256, LEGACY);
    struct lane *lane = give_credit(pool, freer);
    FREE(pool, block, freer);
    CHECK(!lane_has_sent_frees(lane));
    record_on(pool, freer);
    CHECK(lane_has_sent_frees(lane));
}

static bool keeps_its_cache(forebay_pool *pool, const struct lane *lane)
{
    lanes_scavenge(pool->lanes, NULL, UINT64_MAX, &(struct stamp_memo){0});
    return heap_held_bytes(&lane->heap) != 0;
}

SIM_TEST(a_lane_keeps_its_cache_while_it_makes_calls_or_is_in_one)
{
    forebay_pool *pool = pool_new("");
    CUstream stream = test_stream();
    struct lane *lane = lane_of(pool, stream);
    warm_lane(pool, stream);
    lane_pin(lane);
    CHECK(keeps_its_cache(pool, lane));
    lane_unpin(lane);
    warm_lane(pool, stream);
    CHECK(keeps_its_cache(pool, lane));
    CHECK(!keeps_its_cache(pool, lane));
}

SIM_TEST(a_fence_for_frees_on_all_streams_that_was_forbidden_is_tried_again)
{
    forebay_pool *pool = pool_new("");
    struct clock *clock = lane_clock(streams_ready_lane(&pool->streams));
    forebay_wide_fences_hold();
    FREE(pool, ALLOC(pool, 256, LEGACY), FOREBAY_STREAM_ALL);
    streams_fence_frees_on_all(&pool->streams);
    CHECK(!stamp_is_recorded(clock_newest(clock)));
    forebay_wide_fences_release();
    streams_fence_frees_on_all(&pool->streams);
    CHECK(stamp_is_recorded(clock_newest(clock)));
}
