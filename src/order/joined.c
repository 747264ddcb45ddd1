/* A graph has no cycles. So if each node is either a dependency of the stream or has an edge to some later
 * node, following edges from any node ends at a dependency, and every node precedes the stream's next one.
 *
 * Only an edge with default data counts. Any other, such as a programmatic dependency, lets the later node
 * start while the earlier one still runs. */
#include "order/joined.h"

#include "base/host.h"

#include <stdlib.h>
#include <string.h>

/* Nodes, each with the data of an edge that leaves it. data is NULL where the driver has no edge data. */
struct edge_sources {
    const CUgraphNode *nodes;
    const struct edge_data *data;
    size_t count;
};

static bool read_dependencies(CUstream stream, CUgraph *graph, struct edge_sources *found)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result =
        driver.get_capture_info_with_data
            ? driver.get_capture_info_with_data(stream, &status, NULL, graph, &found->nodes, &found->data,
                                                &found->count)
            : driver.cuStreamGetCaptureInfo(stream, &status, NULL, graph, &found->nodes, &found->count);
    return result == CUDA_SUCCESS && status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

static CUresult read_edges(CUgraph graph, CUgraphNode *from, CUgraphNode *to, struct edge_data *data,
                           size_t *count)
{
    return driver.get_edges_with_data ? driver.get_edges_with_data(graph, from, to, data, count)
                                      : driver.cuGraphGetEdges(graph, from, to, count);
}

/* Copies the nodes whose edge has default data, and returns how many. kept may be sources.nodes itself. */
static size_t keep_ordered(struct edge_sources sources, CUgraphNode *kept)
{
    static const struct edge_data full_order;
    size_t count = 0;
    for (size_t i = 0; i < sources.count; i++)
        if (!sources.data || memcmp(&sources.data[i], &full_order, sizeof full_order) == 0)
            kept[count++] = sources.nodes[i];
    return count;
}

static int compare_nodes(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)(*(const CUgraphNode *)left);
    uintptr_t b = (uintptr_t)(*(const CUgraphNode *)right);
    return (a > b) - (a < b);
}

/* Whether each node of the graph is among the given ones, which it sorts. */
static bool covers_graph(CUgraph graph, CUgraphNode *followed, size_t followed_count)
{
    /* One place more than could be covered: a larger graph then shows a node that is not. */
    size_t count = followed_count + 1;
    size_t bytes = count * sizeof(CUgraphNode);
    CUgraphNode *nodes = host_alloc(bytes);
    bool covered = nodes && driver.cuGraphGetNodes(graph, nodes, &count) == CUDA_SUCCESS;
    qsort(followed, followed_count, sizeof(CUgraphNode), compare_nodes);
    for (size_t i = 0; covered && i < count; i++)
        covered = bsearch(&nodes[i], followed, followed_count, sizeof(CUgraphNode), compare_nodes) != NULL;
    host_free(nodes, bytes);
    return covered;
}

bool capture_is_joined(CUstream stream)
{
    CUgraph graph = NULL;
    struct edge_sources dependencies = {0};
    size_t edge_count = 0;
    if (!read_dependencies(stream, &graph, &dependencies) || read_edges(graph, NULL, NULL, NULL, &edge_count))
        return false;

    /* One allocation holds the edges' three arrays, with room for the dependencies after the sources. */
    size_t places = edge_count + dependencies.count + 1;
    size_t bytes = places * (2 * sizeof(CUgraphNode) + sizeof(struct edge_data));
    CUgraphNode *from = host_alloc(bytes);
    if (!from)
        return false;
    CUgraphNode *to = from + places;
    struct edge_data *data = (struct edge_data *)(to + places);
    bool joined = !edge_count || read_edges(graph, from, to, data, &edge_count) == CUDA_SUCCESS;
    if (joined) {
        size_t count = keep_ordered((struct edge_sources){from, data, edge_count}, from);
        count += keep_ordered(dependencies, from + count);
        joined = covers_graph(graph, from, count);
    }
    host_free(from, bytes);
    return joined;
}
