/* Memory that a capture has touched stays with the graph for as long as the graph can run, and no longer. */
#include "capture.h"

#define LIMIT (4 * PAGE)

static void write_and_read(CUstream stream, char *block, size_t bytes)
{
    uint32_t seed = new_seed();
    paint(stream, block, bytes, seed);
    expect_paint(stream, block, bytes, seed);
}

/* Others take all that they can, the graph is replayed over them, and then it goes. */
static void check_graph_holds(forebay_pool *pool, CUgraphExec graph, size_t held_pages)
{
    CUstream replayer = test_stream();
    CHECK_OK(forebay_pool_trim(pool, 0));
    struct filler others = fill_up(pool);
    CHECK_EQ(others.count, LIMIT / PAGE - held_pages);
    launch(graph, replayer);
    launch(graph, replayer);
    drain(&others);
    graph_destroy(graph);
    check_comes_back(pool, LIMIT);
    stream_destroy(replayer);
    pool_end(pool);
}

GRAPH_TEST(a_graph_replays_after_others_have_filled_the_pool_and_then_gives_its_memory_back)
{
    forebay_pool *pool = pool_limited(LIMIT, "");
    capture_begin(stream);
    char *block = ALLOC(pool, PAGE, stream);
    write_and_read(stream, block, PAGE);
    FREE(pool, block, stream);
    CUgraphExec graph = test_capture_end(stream);
    CHECK_EQ(stats_of(pool).capture_calls, 2);
    check_graph_holds(pool, graph, 1);
}

GRAPH_TEST(a_thousand_pairs_in_one_capture_cost_one_block)
{
    forebay_pool *pool = pool_limited(LIMIT, "");
    capture_begin(stream);
    for (int i = 0; i < 1000; i++) {
        char *block = ALLOC(pool, PAGE, stream);
        if (i % 100 == 0)
            write_and_read(stream, block, PAGE);
        FREE(pool, block, stream);
    }
    check_graph_holds(pool, test_capture_end(stream), 1);
}

GRAPH_TEST(a_block_from_before_the_capture_stays_with_the_graph_that_frees_or_uses_it)
{
    forebay_pool *pool = pool_limited(LIMIT, "");
    CUstream other = test_stream();
    char *own = ALLOC(pool, PAGE, stream), *foreign = ALLOC(pool, PAGE, other),
         *used = ALLOC(pool, PAGE, other);
    capture_begin(stream);
    write_and_read(stream, own, PAGE);
    write_and_read(stream, foreign, PAGE);
    CHECK_OK(forebay_use(pool, used, stream));
    write_and_read(stream, used, PAGE);
    FREE(pool, own, stream);
    FREE(pool, foreign, stream);
    CUgraphExec graph = test_capture_end(stream);
    FREE(pool, used, other);
    stream_destroy(other);
    check_graph_holds(pool, graph, 3);
}

GRAPH_TEST(a_block_from_a_capture_stays_with_the_graph_wherever_it_is_freed)
{
    forebay_pool *pool = pool_limited(LIMIT, "");
    CUstream frees[] = {stream, FOREBAY_STREAM_ORIGIN, FOREBAY_STREAM_ALL};
    char *blocks[COUNT_OF(frees)];
    capture_begin(stream);
    for (size_t i = 0; i < COUNT_OF(frees); i++) {
        blocks[i] = ALLOC(pool, PAGE, stream);
        write_and_read(stream, blocks[i], PAGE);
    }
    CUgraphExec graph = test_capture_end(stream);
    for (size_t i = 0; i < COUNT_OF(frees); i++)
        FREE(pool, blocks[i], frees[i]);
    check_graph_holds(pool, graph, COUNT_OF(frees));
}

GRAPH_TEST(a_live_block_outlives_its_graph)
{
    forebay_pool *pool = pool_limited(LIMIT, "");
    uint32_t seed = new_seed();
    capture_begin(stream);
    char *result = ALLOC(pool, PAGE, stream), *scratch = ALLOC(pool, PAGE, stream);
    paint(stream, result, PAGE, seed);
    FREE(pool, scratch, stream);
    CUgraphExec graph = test_capture_end(stream);
    launch(graph, stream);
    graph_destroy(graph);
    check_comes_back(pool, PAGE);

    struct filler others = fill_up(pool);
    check_intact(result, PAGE, seed);
    drain(&others);
    paint_late(stream, result, PAGE, new_seed());
    FREE(pool, result, stream);
    others = fill_up(pool);
    drain(&others);
    check_comes_back(pool, LIMIT);
    pool_end(pool);
}

/* The origin is then the real stream that captured, on which the program goes on using the block. */
GRAPH_TEST(free_on_the_origin_of_a_graphs_block_waits_for_the_stream_that_captured)
{
    forebay_pool *pool = pool_limited(PAGE, "");
    capture_begin(stream);
    char *block = ALLOC(pool, PAGE, stream);
    paint(stream, block, PAGE, new_seed());
    graph_destroy(test_capture_end(stream));
    test_sync();
    paint_late(stream, block, PAGE, new_seed());
    FREE(pool, block, FOREBAY_STREAM_ORIGIN);
    struct filler others = fill_up(pool);
    drain(&others);
    check_comes_back(pool, PAGE);
    pool_end(pool);
}

GRAPH_TEST(a_graph_destroyed_in_mid_launch_keeps_its_memory_to_the_end)
{
    forebay_pool *pool = pool_limited(LIMIT, "");
    capture_begin(stream);
    char *block = ALLOC(pool, PAGE, stream);
    paint_late(stream, block, PAGE, new_seed());
    FREE(pool, block, stream);
    CUgraphExec graph = test_capture_end(stream);
    launch(graph, stream);
    graph_destroy(graph);
    struct filler others = fill_up(pool);
    drain(&others);
    check_comes_back(pool, LIMIT);
    pool_end(pool);
}

GRAPH_TEST(two_graphs_of_one_stream_share_nothing_and_may_run_together)
{
    forebay_pool *pool = pool_limited(LIMIT, "");
    CUstream other = test_stream();
    CUgraphExec graphs[2];
    char *blocks[2];
    for (int i = 0; i < 2; i++) {
        capture_begin(stream);
        blocks[i] = ALLOC(pool, PAGE, stream);
        write_and_read(stream, blocks[i], PAGE);
        FREE(pool, blocks[i], stream);
        graphs[i] = test_capture_end(stream);
    }
    CHECK(!overlap(blocks[0], PAGE, blocks[1], PAGE));
    launch(graphs[0], stream);
    launch(graphs[1], other);
    graph_destroy(graphs[0]);
    check_comes_back(pool, PAGE);
    check_clean();
    graph_destroy(graphs[1]);
    check_comes_back(pool, LIMIT);
    stream_destroy(other);
    pool_end(pool);
}

GRAPH_TEST(a_block_passed_from_one_graph_to_another_waits_for_both)
{
    for (int kept = 0; kept < 2; kept++) {
        forebay_pool *pool = pool_limited(LIMIT, "");
        CUgraphExec graphs[2];
        capture_begin(stream);
        char *block = ALLOC(pool, PAGE, stream);
        write_and_read(stream, block, PAGE);
        graphs[0] = test_capture_end(stream);
        capture_begin(stream);
        write_and_read(stream, block, PAGE);
        FREE(pool, block, stream);
        graphs[1] = test_capture_end(stream);
        graph_destroy(graphs[!kept]);
        check_graph_holds(pool, graphs[kept], 1);
    }
}

/* As a destructor does. The pool can know of the capture only from an earlier call within it. */
static void check_origin_free_joins_the_capture(forebay_pool *pool, char *block, CUstream stream)
{
    capture_begin(stream);
    CHECK_OK(try_alloc(pool, PAGE, stream));
    write_and_read(stream, block, PAGE);
    FREE(pool, block, FOREBAY_STREAM_ORIGIN);
    check_graph_holds(pool, test_capture_end(stream), 2);
}

GRAPH_TEST(a_block_freed_on_its_origin_while_that_captures_stays_with_the_graph)
{
    forebay_pool *pool = pool_limited(LIMIT, "");
    check_origin_free_joins_the_capture(pool, ALLOC(pool, PAGE, stream), stream);

    pool = pool_limited(LIMIT, "");
    capture_begin(stream);
    char *from_an_older_graph = ALLOC(pool, PAGE, stream);
    graph_destroy(test_capture_end(stream));
    check_origin_free_joins_the_capture(pool, from_an_older_graph, stream);

    CHECK_OK(forebay_pool_create("backing=pinned,limit=8MiB", &pool));
    check_origin_free_joins_the_capture(pool, ALLOC(pool, PAGE, stream), stream);
}

GRAPH_TEST(a_destroyed_pool_leaves_a_graph_its_memory)
{
    forebay_pool *pool = pool_new("");
    capture_begin(stream);
    char *block = ALLOC(pool, PAGE, stream);
    write_and_read(stream, block, PAGE);
    FREE(pool, block, stream);
    CUgraphExec graph = test_capture_end(stream);
    pool_end(pool);
    launch(graph, stream);
    check_clean();
    graph_destroy(graph);
}

GRAPH_TEST(a_capture_that_the_program_breaks_costs_no_memory)
{
    forebay_pool *pool = pool_limited(LIMIT, "");
    CUgraph graph = NULL;
    capture_begin(stream);
    char *block = ALLOC(pool, PAGE, stream);
    paint(stream, block, PAGE, new_seed());
    CHECK_NE(driver.cuStreamSynchronize(stream), CUDA_SUCCESS);
    FREE(pool, block, stream); /* as a destructor would, while the error unwinds */
    CHECK_RESULT(driver.cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    check_comes_back(pool, LIMIT);
    pool_end(pool);
}

SIM_TEST(graphs_that_come_and_go_leave_a_flat_footprint)
{
    forebay_pool *pool = pool_new("");
    CUstream stream = test_stream();
    uint64_t early_host_bytes = 0;
    for (int i = 0; i < 1000; i++) {
        capture_begin(stream);
        char *block = ALLOC(pool, 8 * MIB, stream);
        test_fill(stream, block, 256, 0);
        FREE(pool, block, stream);
        CUgraphExec graph = test_capture_end(stream);
        launch(graph, stream);
        graph_destroy(graph);
        stream_sync(stream);
        if (i == 200)
            early_host_bytes = stats_of(pool).host_bytes;
    }
    CHECK_LE(stats_of(pool).peak_mapped_bytes, 128 * MIB);
    CHECK_LE(stats_of(pool).host_bytes, early_host_bytes + MIB);
    pool_end(pool);
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_LIVE_USER_OBJECTS), 0);
}
