/* A graph may be launched on any stream at any time, so only order inside the graph counts for it. */
#include "capture.h"
#include "driver/kernels.h"

/* Launches the graph, which ends by writing seed to block, on a stream that has no order with any other. */
static void launch_and_check(CUgraphExec graph, const char *block, size_t bytes, uint32_t seed)
{
    CUstream replayer = test_stream();
    launch(graph, replayer);
    check_intact(block, bytes, seed);
    graph_destroy(graph);
    stream_destroy(replayer);
}

GRAPH_TEST(a_capture_is_not_given_memory_that_its_stream_still_writes)
{
    for (int warm = 0; warm < 2; warm++) {
        /* Warm, the free has no event and the capture forbids one, so the pool needs room to grow. */
        forebay_pool *pool = pool_limited(warm ? 2 * PAGE : PAGE, "");
        if (warm)
            warm_lane(pool, stream);
        char *block = ALLOC(pool, PAGE, stream);
        paint_late(stream, block, PAGE, new_seed());
        FREE(pool, block, stream);

        uint32_t seed = new_seed();
        capture_begin(stream);
        block = ALLOC(pool, warm ? MIB : PAGE, stream);
        paint(stream, block, MIB, seed);
        launch_and_check(test_capture_end(stream), block, MIB, seed);
        FREE(pool, block, stream);
        pool_end(pool);
    }
}

GRAPH_TEST(a_block_freed_in_a_capture_is_not_reused_ahead_of_work_from_before_it)
{
    forebay_pool *pool = pool_new("");
    char *old = ALLOC(pool, PAGE, stream);
    paint_late(stream, old, PAGE, new_seed());
    uint32_t seed = new_seed();
    capture_begin(stream);
    FREE(pool, old, stream);
    char *block = ALLOC(pool, PAGE, stream);
    paint(stream, block, PAGE, seed);
    launch_and_check(test_capture_end(stream), block, PAGE, seed);
    FREE(pool, block, stream);
    pool_end(pool);
}

GRAPH_TEST(a_block_freed_in_a_capture_still_waits_for_earlier_work_when_the_graph_is_gone)
{
    forebay_pool *pool = pool_limited(PAGE, "");
    char *block = ALLOC(pool, PAGE, stream);
    paint_late(stream, block, PAGE, new_seed());
    capture_begin(stream);
    FREE(pool, block, stream);
    graph_destroy(test_capture_end(stream));
    struct filler others = fill_up(pool);
    drain(&others);
    check_comes_back(pool, PAGE);
    pool_end(pool);
}

GRAPH_TEST(parallel_branches_of_a_capture_do_not_share_a_block)
{
    forebay_pool *pool = pool_new("");
    CUstream branch = test_stream();
    uint32_t seed = new_seed();
    capture_begin(stream);
    order_after(branch, stream);
    char *first = ALLOC(pool, PAGE, stream);
    paint_late(stream, first, PAGE, new_seed());
    FREE(pool, first, stream);
    char *second = ALLOC(pool, PAGE, branch);
    paint(branch, second, PAGE, seed);
    order_after(stream, branch);
    launch_and_check(test_capture_end(stream), second, PAGE, seed);
    FREE(pool, second, stream);
    stream_destroy(branch);
    pool_end(pool);
}

GRAPH_TEST(a_block_that_another_branch_uses_or_frees_is_not_reused_ahead_of_it)
{
    for (int by_use = 0; by_use < 2; by_use++) {
        forebay_pool *pool = pool_new("");
        CUstream branch = test_stream();
        uint32_t seed = new_seed();
        capture_begin(stream);
        char *first = ALLOC(pool, PAGE, stream);
        order_after(branch, stream);
        if (by_use)
            CHECK_OK(forebay_use(pool, first, branch));
        paint_late(branch, first, PAGE, new_seed());
        FREE(pool, first, by_use ? stream : branch);
        char *second = ALLOC(pool, PAGE, stream);
        paint(stream, second, PAGE, seed);
        order_after(stream, branch);
        launch_and_check(test_capture_end(stream), second, PAGE, seed);
        FREE(pool, second, stream);
        stream_destroy(branch);
        pool_end(pool);
    }
}

GRAPH_TEST(each_branch_of_a_capture_reuses_its_own_block)
{
    forebay_pool *pool = pool_limited(2 * PAGE, "");
    CUstream branches[] = {stream, stream == PER_THREAD ? test_stream() : PER_THREAD};
    capture_begin(stream);
    order_after(branches[1], stream);
    for (uint32_t i = 0; i < 40; i++) {
        char *block = ALLOC(pool, PAGE, branches[i % 2]);
        paint(branches[i % 2], block, PAGE, i);
        expect_paint(branches[i % 2], block, PAGE, i);
        FREE(pool, block, branches[i % 2]);
    }
    order_after(stream, branches[1]);
    CUgraphExec graph = test_capture_end(stream);
    launch(graph, stream);
    graph_destroy(graph);
    check_comes_back(pool, 2 * PAGE);
    pool_end(pool);
}

/* The host writes a staging block at once, and the graph reads it only when it is launched. */
GRAPH_TEST(pinned_blocks_staged_one_after_another_in_a_capture_keep_their_own_data)
{
    forebay_pool *pool = NULL;
    CHECK_OK(forebay_pool_create("backing=pinned", &pool));
    capture_begin(stream);
    for (uint32_t seed = 0; seed < 3; seed++) {
        uint32_t *word = (uint32_t *)ALLOC(pool, sizeof *word, stream);
        *word = kernels_word(seed, 0);
        test_expect(stream, word, sizeof *word, seed);
        FREE(pool, word, stream);
    }
    CUgraphExec graph = test_capture_end(stream);
    launch(graph, stream);
    check_clean();
    graph_destroy(graph);
    pool_end(pool);
}

static void move_pages_into_a_capture(CUstream stream)
{
    if (on_plain_backing())
        return;
    forebay_pool *pool = pool_limited(3 * PAGE, "");
    CUstream owner = test_stream();
    char *blocks[3];
    for (int i = 0; i < 3; i++)
        blocks[i] = ALLOC(pool, PAGE, owner);
    be_late(owner);
    for (uint32_t i = 0; i < 3; i++)
        paint(owner, blocks[i], PAGE, i);
    FREE(pool, blocks[0], owner);
    FREE(pool, blocks[2], owner);

    capture_begin(stream);
    char *moved = ALLOC(pool, 2 * PAGE, stream);
    paint(stream, moved, 2 * PAGE, 3);
    launch_and_check(test_capture_end(stream), moved, 2 * PAGE, 3);
    CHECK_GT(stats_of(pool).pages_moved, 0);
    check_intact(blocks[1], PAGE, 1);
    FREE(pool, blocks[1], owner);
    FREE(pool, moved, stream);
    stream_destroy(owner);
    pool_end(pool);
}

TEST(pages_move_into_a_capture_once_their_work_has_ended)
{
    for_each_capture(move_pages_into_a_capture);
}
