/* The nodes and edges of an open capture, and capture_is_joined, which reads them. */
#include "order/joined.h"

#include "base/host.h"
#include "helpers.h"

enum { EDGE_DATA_VERSION = 12030, LOSSY_QUERY = 402 };

static size_t dependencies_of(CUstream stream, CUgraph *graph, CUgraphNode *first)
{
    CUstreamCaptureStatus status;
    const CUgraphNode *nodes = NULL;
    size_t count = 0;
    CHECK_CUDA(driver.cuStreamGetCaptureInfo(stream, &status, NULL, graph, &nodes, &count));
    CHECK_EQ(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
    *first = count ? nodes[0] : NULL;
    return count;
}

TEST(an_open_capture_shows_its_nodes_edges_and_dependencies)
{
    CUstream stream = test_stream(), side = test_stream();
    CUgraph graph = NULL;
    CUgraphNode root = NULL, other = NULL, nodes[4], from[4], to[4];
    size_t count = COUNT_OF(nodes);
    begin_capture(stream);
    CHECK_EQ(dependencies_of(stream, &graph, &root), 0);
    test_spin(stream, 1);
    CHECK_EQ(dependencies_of(stream, &graph, &root), 1);
    follow(side, stream);
    CHECK_EQ(dependencies_of(side, &graph, &other), 1);
    CHECK_EQ(other, root);
    test_spin(side, 1);
    test_spin(stream, 1);
    follow(stream, side);
    CHECK_EQ(dependencies_of(stream, &graph, &other), 2);

    CHECK_CUDA(driver.cuGraphGetNodes(graph, nodes, &count));
    CHECK_EQ(count, 3);
    CHECK_EQ(nodes[3], NULL);
    count = 2;
    CHECK_CUDA(driver.cuGraphGetNodes(graph, nodes, &count));
    CHECK_EQ(count, 2);
    count = COUNT_OF(from);
    CHECK_CUDA(driver.cuGraphGetEdges(graph, from, to, &count));
    CHECK_EQ(count, 2);
    CHECK(from[0] == root && from[1] == root && to[0] != to[1]);
    CHECK_EQ(end_capture(stream), graph);
}

static void check_joins(CUstream stream)
{
    CUstream side = test_stream(), third = test_stream();
    CHECK(!capture_is_joined(stream));
    begin_capture(stream);
    CHECK(capture_is_joined(stream));
    test_spin(stream, 1);
    follow(side, stream);
    CHECK(capture_is_joined(stream) && capture_is_joined(side));
    for (int round = 0; round < 20; round++) {
        follow(side, stream);
        test_spin(side, 1);
        CHECK(!capture_is_joined(stream) && capture_is_joined(side));
        test_spin(stream, 1);
        CHECK(!capture_is_joined(stream) && !capture_is_joined(side));
        follow(third, side);
        follow(stream, third);
        CHECK(capture_is_joined(stream) && !capture_is_joined(third));
        test_spin(stream, 1);
        CHECK(capture_is_joined(stream));
    }
    end_capture(stream);
    CHECK(!capture_is_joined(stream));
}

/* Variants: an explicit stream, a per-thread one. */
TEST_EACH(a_stream_is_joined_when_all_captured_work_comes_before_its_next_node, 0, 2)
{
    check_joins(test_variant ? PTDS : test_stream());
}

TEST_WITH(a_driver_without_edge_data_gives_the_same_answers, TEST_SIM_ONLY | TEST_BARE)
{
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_DRIVER_VERSION, 12000), 0);
    test_use_device(0);
    CHECK(!driver.get_edges_with_data && !driver.get_capture_info_with_data);
    check_joins(test_stream());
}

TEST(a_branch_with_no_edge_to_the_rest_is_not_joined)
{
    CUstream stream = test_stream(), side = test_stream();
    begin_capture(stream);
    follow(side, stream);
    test_spin(side, 1);
    CHECK(!capture_is_joined(stream));
    test_spin(stream, 1);
    CHECK(!capture_is_joined(stream));
    follow(stream, side);
    CHECK(capture_is_joined(stream));
    end_capture(stream);
}

TEST(a_programmatic_dependency_is_not_order)
{
    if (driver.version < EDGE_DATA_VERSION)
        test_skip("edge data needs CUDA 12.3");
    CUresult (*update)(CUstream, CUgraphNode *, const struct edge_data *, size_t, unsigned) =
        find_call("cuStreamUpdateCaptureDependencies", EDGE_DATA_VERSION, false);
    const struct edge_data programmatic = {.from_port = 1, .type = 1};
    CUstream stream = test_stream(), side = test_stream();
    CUgraph graph = NULL;
    CUgraphNode first = NULL, from = NULL, to = NULL;
    size_t count = 1;
    begin_capture(stream);
    test_spin(stream, 1);
    follow(side, stream);
    CHECK_EQ(dependencies_of(stream, &graph, &first), 1);
    CHECK_CUDA(update(stream, &first, &programmatic, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES));
    CHECK(!capture_is_joined(stream));
    test_spin(stream, 1);
    CHECK(!capture_is_joined(stream));
    CHECK_RESULT(driver.get_edges_with_data(graph, &from, &to, NULL, &count), LOSSY_QUERY);
    test_spin(side, 1); /* this kernel follows the first by an ordinary edge */
    follow(stream, side);
    CHECK(capture_is_joined(stream));
    end_capture(stream);
}

TEST(a_broken_capture_is_not_joined)
{
    CUstream stream = test_stream();
    CUgraph graph = NULL;
    begin_capture(stream);
    CHECK(driver.cuCtxSynchronize() != CUDA_SUCCESS);
    CHECK(!capture_is_joined(stream));
    CHECK_RESULT(driver.cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

SIM_TEST(any_failure_means_not_joined_and_leaks_nothing)
{
    CUstream stream = test_stream();
    begin_capture(stream);
    test_spin(stream, 1);
    test_spin(stream, 1);
    uint64_t host_bytes = host_bytes_in_use();
    for (uint64_t nth = 1; nth <= 4; nth++) {
        forebay_sim_fail(NULL, nth, CUDA_ERROR_UNKNOWN, FOREBAY_SIM_ONCE);
        CHECK(!capture_is_joined(stream));
    }
    for (uint64_t nth = 1; nth <= 2; nth++) {
        host_fail_nth(nth);
        CHECK(!capture_is_joined(stream));
    }
    CHECK(capture_is_joined(stream));
    CHECK_EQ(host_bytes_in_use(), host_bytes);
    end_capture(stream);
}
