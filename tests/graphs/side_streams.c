/* Blocks that a capture lends to a side stream come back once that stream has joined again, and not before.
 */
#include "capture.h"

enum { USES = 50 };

static const size_t sizes[] = {256 * KIB, 32 * MIB};

/* The side stream checks what the main one wrote, so a block that is reused too soon shows a wrong word. */
static char *lend(forebay_pool *pool, size_t bytes, CUstream stream, CUstream side, bool by_use)
{
    uint32_t seed = new_seed();
    char *block = ALLOC(pool, bytes, stream);
    paint(stream, block, 4 * KIB, seed);
    order_after(side, stream);
    if (by_use)
        CHECK_OK(forebay_use(pool, block, side));
    test_spin(side, 20000);
    expect_paint(side, block, 4 * KIB, seed);
    return block;
}

static void run_and_end(forebay_pool *pool, CUstream stream, CUstream side)
{
    test_capture_end_and_run(stream);
    check_clean();
    stream_destroy(side);
    pool_end(pool);
}

/* How many different blocks' worth of addresses those cover. */
static size_t count_apart(char *const *blocks, size_t bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < USES; i++) {
        size_t earlier = 0;
        while (earlier < i && !overlap(blocks[earlier], bytes, blocks[i], bytes))
            earlier++;
        count += earlier == i;
    }
    return count;
}

GRAPH_TEST(fifty_joined_uses_in_one_capture_hold_about_one_block)
{
    for (size_t variant = 0; variant < 2 * COUNT_OF(sizes); variant++) {
        size_t bytes = sizes[variant / 2];
        bool joins_first = variant % 2;
        forebay_pool *pool = pool_new("");
        CUstream side = test_stream();
        char *blocks[USES];
        capture_begin(stream);
        for (size_t i = 0; i < USES; i++) {
            blocks[i] = lend(pool, bytes, stream, side, true);
            if (joins_first)
                order_after(stream, side);
            FREE(pool, blocks[i], stream);
            order_after(stream, side);
        }
        /* Small blocks may first use up the page that the capture has anyway. */
        CHECK_LE(count_apart(blocks, bytes) * bytes, max_u64(2 * bytes, 2 * PAGE));
        run_and_end(pool, stream, side);
    }
}

GRAPH_TEST(a_block_whose_side_stream_has_not_joined_is_not_reused)
{
    static const size_t unjoined_sizes[] = {256 * KIB, 16 * MIB};
    for (size_t variant = 0; variant < 2 * COUNT_OF(unjoined_sizes); variant++) {
        size_t bytes = unjoined_sizes[variant / 2];
        bool by_use = variant % 2;
        forebay_pool *pool = pool_new("");
        CUstream side = test_stream(), other = test_stream();
        char *blocks[USES];
        capture_begin(stream);
        for (size_t i = 0; i < USES; i++) {
            blocks[i] = lend(pool, bytes, stream, side, by_use);
            FREE(pool, blocks[i], by_use ? stream : side);
            order_after(other, stream); /* a branch that does join must not count for the one that does not */
            test_spin(other, 1000);
            order_after(stream, other);
        }
        CHECK_EQ(count_apart(blocks, bytes), USES);
        order_after(stream, side);
        run_and_end(pool, stream, side);
        stream_destroy(other);
    }
}
