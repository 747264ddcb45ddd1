/* A graph's stamp passes only when the graph is gone. No fence reaches it, and no page moves from under it.
 */
#include "inside.h"

/* A pinned pool's lanes do not trust stream order, so a graph's block needs its graph's stamp spelled out. */
SIM_TEST(a_pinned_block_from_a_capture_stays_with_its_graph_when_freed_elsewhere)
{
    CUstream stream = test_stream();
    forebay_pool *pool = NULL;
    CUgraph graph = NULL;
    void *block = NULL;
    CHECK_OK(forebay_pool_create("backing=pinned,limit=2MiB", &pool));
    CHECK_CUDA(driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK_OK(forebay_alloc(pool, 2 * MIB, stream, &block));
    test_fill(stream, block, 2 * MIB, 1);
    CHECK_CUDA(driver.cuStreamEndCapture(stream, &graph));
    CHECK_OK(forebay_free(pool, block, test_stream()));
    CHECK_STATUS(forebay_alloc_ready(pool, 2 * MIB, 0, &block), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_CUDA(driver.cuGraphDestroy(graph));
    CHECK_OK(forebay_alloc_ready(pool, 2 * MIB, 0, &block));
}

static CUgraphExec graph_that_holds_a_page(forebay_pool *pool)
{
    CUstream stream = test_stream();
    test_capture_begin(stream);
    char *block = ALLOC(pool, PAGE, stream);
    test_fill(stream, block, PAGE, 1);
    FREE(pool, block, stream);
    return test_capture_end(stream);
}

SIM_TEST(a_context_fence_does_not_release_what_a_graph_holds)
{
    forebay_pool *pool = pool_limited(2 * PAGE, "");
    CUstream parked = test_stream();
    CUgraphExec graph = graph_that_holds_a_page(pool);
    char *block = ALLOC(pool, PAGE, parked);
    give_credit(pool, parked);
    FREE(pool, block, parked);
    CHECK(ALLOC(pool, PAGE, LEGACY) == block);
    CHECK_GT(stats_of(pool).context_fences, 0);
    CHECK_STATUS(try_alloc(pool, PAGE, LEGACY), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_CUDA(driver.cuGraphExecDestroy(graph));
    CHECK_OK(try_alloc(pool, PAGE, LEGACY));
}

SIM_TEST(what_a_graph_holds_is_named_in_a_refusal_and_left_out_of_the_largest_fit)
{
    forebay_pool *pool = pool_limited(PAGE, "");
    size_t bytes = 0;
    graph_that_holds_a_page(pool);
    CHECK_OK(forebay_pool_largest_fit(pool, &bytes));
    CHECK_EQ(bytes, 0);
    CHECK_STATUS(try_alloc(pool, PAGE, LEGACY), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_CONTAINS(forebay_last_error(), "graphs hold 2");
}

SIM_TEST(a_capture_does_not_move_the_pages_that_it_has_freed)
{
    forebay_pool *pool = pool_limited(4 * PAGE, "");
    CUstream stream = test_stream();
    char *blocks[4];
    test_capture_begin(stream);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = ALLOC(pool, PAGE, stream);
    FREE(pool, blocks[0], stream);
    FREE(pool, blocks[2], stream);
    CHECK_STATUS(try_alloc(pool, 2 * PAGE, stream), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_EQ(stats_of(pool).pages_moved, 0);
    test_capture_end_and_drop(stream);
}

/* A second launch would read the block from outside after the first had overwritten it. */
SIM_TEST(a_capture_does_not_reuse_a_block_from_outside_even_when_all_other_work_on_it_has_ended)
{
    forebay_pool *pool = pool_new("");
    CUstream stream = test_stream();
    char *outer = ALLOC(pool, LARGE_BYTES, stream);
    struct clock *clock = &lane_of(pool, stream)->clock;
    test_capture_begin(stream);
    FREE(pool, outer, stream);
    clock_finish(clock, clock_issue(clock));
    CHECK(!overlap(ALLOC(pool, LARGE_BYTES, stream), LARGE_BYTES, outer, LARGE_BYTES));
    test_capture_end_and_drop(stream);
}

TEST_EACH(a_join_drops_only_the_stamps_of_the_captures_own_streams, TEST_SIM_ONLY, 2)
{
    forebay_pool *pool = pool_new("");
    CUstream stream = test_stream();
    CUstream side = test_stream();
    bool is_used_outside = test_variant;
    CUstream outside = test_stream();
    test_capture_begin(stream);
    char *block = ALLOC(pool, LARGE_BYTES, stream);
    order_after(side, stream);
    CHECK_OK(forebay_use(pool, block, side));
    if (is_used_outside)
        CHECK_OK(forebay_use(pool, block, outside));
    order_after(stream, side);
    FREE(pool, block, stream);
    CHECK_EQ(overlap(ALLOC(pool, LARGE_BYTES, stream), LARGE_BYTES, block, LARGE_BYTES), !is_used_outside);
    test_capture_end_and_drop(stream);
}
