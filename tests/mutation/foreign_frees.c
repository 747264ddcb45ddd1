/* Blocks that come home to their lane: behind a wait, or because their stamps have passed. */
#include "rig.h"

enum { BLOCK_BYTES = 4096, BLOCKS = 2 * MIB / BLOCK_BYTES };

SIM_TEST(a_foreign_free_that_its_lane_has_waited_for_is_not_idle_to_others)
{
    static void *blocks[BLOCKS];
    forebay_pool *pool = NULL;
    CUstream owner = test_stream();
    CUstream freer = test_stream();
    CUstream third = test_stream();
    void *again = NULL;
    void *taken = NULL;
    CHECK_OK(forebay_pool_create("limit=2MiB", &pool));
    for (size_t i = 0; i < BLOCKS; i++)
        CHECK_OK(forebay_alloc(pool, BLOCK_BYTES, owner, &blocks[i]));

    /* Two that are parts of a span, so that they stay in the inbox. The owner waits for both to get one. */
    struct test_gate *gate = test_gate_close(freer);
    for (size_t i = 1; i <= 3; i += 2) {
        test_fill(freer, blocks[i], BLOCK_BYTES, 1);
        CHECK_OK(forebay_free(pool, blocks[i], freer));
    }
    CHECK_OK(forebay_alloc(pool, BLOCK_BYTES, owner, &again));
    CHECK_OK(forebay_alloc(pool, BLOCK_BYTES, third, &taken));
    CHECK(taken == blocks[1] || taken == blocks[3]);
    test_fill(third, taken, BLOCK_BYTES, 2);
    test_gate_open(gate);
    test_sync();
    test_expect(third, taken, BLOCK_BYTES, 2);
}

SIM_TEST(foreign_frees_behind_a_finished_event_come_home_while_a_later_one_is_unfinished)
{
    static void *blocks[BLOCKS];
    forebay_pool *pool = NULL;
    CUstream owner = test_stream();
    CUstream freer = test_stream();
    void *again = NULL;
    CHECK_OK(forebay_pool_create("limit=2MiB", &pool));
    for (size_t i = 0; i < BLOCKS; i++)
        CHECK_OK(forebay_alloc(pool, BLOCK_BYTES, i ? owner : test_stream(), &blocks[i]));

    /* Each of a lane's first frees records. A poll tries the oldest event too, so that is another's. */
    CHECK_OK(forebay_free(pool, blocks[0], freer));
    CHECK_OK(forebay_free(pool, blocks[1], freer));
    test_sync();
    struct test_gate *gate = test_gate_close(freer);
    CHECK_OK(forebay_free(pool, blocks[3], freer));
    uint64_t misses = stats_of(pool).misses;
    CHECK_OK(forebay_alloc(pool, BLOCK_BYTES, owner, &again));
    CHECK(again == blocks[1]);
    CHECK_EQ(stats_of(pool).misses, misses);
    test_gate_open(gate);
}
