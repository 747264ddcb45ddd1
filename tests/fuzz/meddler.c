#include "meddler.h"

#include "looks.h"
#include "pool/pool.h"

static struct {
    forebay_pool *pool; /* NULL while it must not act */
    uint64_t random;
    uint64_t one_in;
    bool capture_is_open;
    bool paused;
} meddler;

static void move_on(forebay_pool *pool, struct stamp stamp)
{
    struct visit visit;
    CHECK_OK(streams_enter(&pool->streams, &visit));
    if (!stamp_is_recorded(stamp) && !meddler.capture_is_open && !atomic_load(&stamp.clock->of_graph))
        CHECK_OK(clock_record(stamp.clock, NULL, pool->streams.context.handle));
    if (stamp_is_recorded(stamp) && test_random(&meddler.random) % 2)
        CHECK_OK(stamp_wait_on_host(stamp));
    context_leave(&visit);
}

static void after_look(struct stamp stamp, bool answer)
{
    forebay_pool *pool = meddler.pool;
    EACH_TIER (tier, pool) {
        bool of_this_game = !meddler.paused && !answer &&
                            stamp.clock->stock == &tier->streams.events; /* older pools may linger */
        if (of_this_game && test_random(&meddler.random) % meddler.one_in == 0) {
            meddler.pool = NULL;
            move_on(tier, stamp);
            meddler.pool = pool;
        }
    }
}

void meddler_start(forebay_pool *pool, uint64_t seed)
{
    enum { NO_POLL_FINISHES = 1000 };
    meddler.pool = seed ? pool : NULL;
    test_after_look = after_look;
    meddler.random = seed;
    meddler.one_in = 2U << seed % 7;
    if (seed % 2)
        CHECK_EQ(forebay_sim_set(FOREBAY_SIM_LAG, NO_POLL_FINISHES), 0);
}

void meddler_stop(void)
{
    meddler.pool = NULL;
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_LAG, 1), 0);
}

void meddler_finish_clocks(forebay_pool *pool)
{
    EACH_TIER (tier, pool)
        lanes_finish_clocks(tier->lanes);
}

void meddler_pause(bool paused)
{
    meddler.paused = paused;
}

void meddler_note_capture(bool open)
{
    meddler.capture_is_open = open;
}
