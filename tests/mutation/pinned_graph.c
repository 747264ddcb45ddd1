/* A pinned pool's lanes do not trust stream order, so a graph's block needs its graph's stamp spelled out. */
#include "test.h"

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
