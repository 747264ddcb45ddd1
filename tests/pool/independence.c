/* The pool neither ties streams together while other memory is at hand, nor waits on the host. */
#include "rig.h"

enum { FINISH_MS = 5000 };

static void work_once(forebay_pool *pool, size_t bytes, CUstream stream)
{
    char *block = ALLOC(pool, bytes, stream);
    paint(stream, block, bytes, new_seed());
    FREE(pool, block, stream);
}

BACKINGS_TEST(streams_used_in_rotation_run_side_by_side, 0)
{
    enum { STREAMS = 4 };
    forebay_pool *pool = pool_new("");
    CUstream streams[STREAMS];
    for (int i = 0; i < STREAMS; i++)
        streams[i] = test_stream();
    for (int held = 0; held < STREAMS; held++) {
        struct test_gate *gate = test_gate_close(streams[held]);
        for (int turn = 0; turn < 25 * STREAMS; turn++)
            work_once(pool, turn / STREAMS % 2 ? 4 * MIB : 64 * KIB, streams[turn % STREAMS]);
        for (int i = 0; i < STREAMS; i++)
            CHECK(i == held || test_stream_finishes(streams[i], FINISH_MS));
        test_gate_open(gate);
    }
    CHECK_EQ(stats_of(pool).waits, 0);
    pool_end(pool);
}

/* Half of a full pool is free behind a held stream, and the other half on a stream that has finished. */
static void check_idle_half_is_chosen(bool by_its_own_stream)
{
    enum { BLOCKS = 4 };
    forebay_pool *pool = pool_limited(2 * PAGE * BLOCKS, "");
    CUstream slow = test_stream(), quick = test_stream();
    CUstream taker = by_its_own_stream ? quick : test_stream();
    char *behind = ALLOC(pool, BLOCKS * PAGE, slow), *blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = ALLOC(pool, PAGE, quick);
    struct test_gate *gate = test_gate_close(slow);
    paint(slow, behind, BLOCKS * PAGE, new_seed());
    FREE(pool, behind, slow);
    for (int i = 0; i < BLOCKS; i++)
        FREE(pool, blocks[i], quick);
    stream_sync(quick);

    for (int i = 0; i < BLOCKS; i++) {
        blocks[i] = ALLOC(pool, PAGE, taker);
        paint(taker, blocks[i], PAGE, new_seed());
    }
    CHECK(test_stream_finishes(taker, FINISH_MS));
    test_gate_open(gate);
    for (int i = 0; i < BLOCKS; i++)
        FREE(pool, blocks[i], taker);
    pool_end(pool);
}

BACKINGS_TEST(idle_memory_is_reused_without_waiting_for_a_slow_stream, 0)
{
    check_idle_half_is_chosen(true);
    check_idle_half_is_chosen(false);
}

BACKINGS_TEST(a_stream_reuses_its_own_block_at_once, 0)
{
    CUstream streams[] = {test_stream(), PER_THREAD, LEGACY};
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        forebay_pool *pool = pool_limited(PAGE, "");
        struct test_gate *gate = test_gate_close(streams[i]);
        for (int pair = 0; pair < 100; pair++)
            work_once(pool, PAGE, streams[i]);
        forebay_stats stats = stats_of(pool);
        CHECK_EQ(stats.waits + stats.host_waits + stats.legacy_fences + stats.context_fences, 0);
        test_gate_open(gate);
        pool_end(pool);
    }
}

BACKINGS_TEST(memory_behind_unfinished_work_comes_behind_a_wait_on_the_gpu, 0)
{
    forebay_pool *pool = pool_limited(4 * MIB, "");
    CUstream slow = test_stream(), taker = test_stream();
    struct test_gate *gate = test_gate_close(slow);
    work_once(pool, 4 * MIB, slow);

    uint32_t seed = new_seed();
    char *block = ALLOC(pool, 4 * MIB, taker);
    paint(taker, block, 4 * MIB, seed);
    CHECK(!test_stream_finishes(taker, 20));
    CHECK_GE(stats_of(pool).waits, 1);
    CHECK_EQ(stats_of(pool).host_waits, 0);
    test_gate_open(gate);
    check_intact(block, 4 * MIB, seed);
    FREE(pool, block, taker);
    pool_end(pool);
}

struct held_thread {
    forebay_pool *pool;
    struct test_gate *gate;
    char *blocks[200];
};

static void allocate_behind_a_gate(void *argument)
{
    struct held_thread *held = argument;
    held->gate = test_gate_close(PER_THREAD);
    for (size_t i = 0; i < COUNT_OF(held->blocks); i++)
        held->blocks[i] = ALLOC(held->pool, 16 * KIB, PER_THREAD);
}

BACKINGS_TEST(thread_exit_and_foreign_frees_neither_wait_nor_hold_the_freer_up, 0)
{
    struct held_thread held = {.pool = pool_new("")};
    CUstream freer = test_stream();
    test_on_thread(allocate_behind_a_gate, &held);
    for (size_t i = 0; i < COUNT_OF(held.blocks); i++) {
        CHECK_OK(forebay_use(held.pool, held.blocks[i], freer));
        FREE(held.pool, held.blocks[i], i % 2 ? freer : FOREBAY_STREAM_ORIGIN);
    }
    work_once(held.pool, 16 * KIB, freer);
    CHECK(test_stream_finishes(freer, FINISH_MS));
    CHECK_EQ(stats_of(held.pool).host_waits, 0);
    test_gate_open(held.gate);
    pool_end(held.pool);
}
