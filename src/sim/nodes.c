/* A node's handle is only a number that is never given twice. No call looks inside a node. */
#include "sim/nodes.h"

struct edge {
    CUgraphNode from, to;
    uint64_t data;
};

static uint64_t nodes_made;

static void add_dependency(struct dependencies *set, CUgraphNode node, uint64_t data)
{
    set->nodes = must_fit_one_more(set->nodes, set->count, sizeof(CUgraphNode));
    set->data = must_fit_one_more(set->data, set->count, sizeof data);
    set->nodes[set->count] = node;
    set->data[set->count++] = data;
}

void dependencies_merge(struct dependencies *set, const struct dependencies *more)
{
    size_t old_count = set->count;
    for (size_t i = 0; i < more->count; i++) {
        size_t at = 0;
        while (at < old_count && (set->nodes[at] != more->nodes[i] || set->data[at] != more->data[i]))
            at++;
        if (at == old_count)
            add_dependency(set, more->nodes[i], more->data[i]);
    }
}

void dependencies_clear(struct dependencies *set)
{
    free(set->nodes);
    free(set->data);
    *set = (struct dependencies){0};
}

bool dependencies_have_data(const struct dependencies *set)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->data[i])
            return true;
    return false;
}

void topology_add_node(struct topology *topology, struct dependencies *set)
{
    /* Scattered, because the addresses of CUDA's nodes say nothing of their order. */
    CUgraphNode node = (CUgraphNode)(uintptr_t)(++nodes_made * GOLDEN_MULTIPLIER);
    topology->nodes = must_fit_one_more(topology->nodes, topology->node_count, sizeof(CUgraphNode));
    topology->nodes[topology->node_count++] = node;
    for (size_t i = 0; i < set->count; i++) {
        topology->edges = must_fit_one_more(topology->edges, topology->edge_count, sizeof(struct edge));
        topology->edges[topology->edge_count++] = (struct edge){set->nodes[i], node, set->data[i]};
    }
    set->count = 0;
    add_dependency(set, node, 0);
}

void topology_clear(struct topology *topology)
{
    free(topology->nodes);
    free(topology->edges);
    *topology = (struct topology){0};
}

CUresult topology_get_nodes(const struct topology *topology, CUgraphNode *nodes, size_t *count)
{
    TRY(valid(count && (!nodes || *count)));
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = i < topology->node_count ? topology->nodes[i] : NULL;
    *count = nodes ? min_u64(*count, topology->node_count) : topology->node_count;
    return CUDA_SUCCESS;
}

CUresult topology_get_edges(const struct topology *topology, CUgraphNode *from, CUgraphNode *to, void *data,
                            size_t *count)
{
    TRY(valid(count && (from ? to && *count : !to && !data)));
    for (size_t i = 0; from && i < *count; i++) {
        struct edge edge = i < topology->edge_count ? topology->edges[i] : (struct edge){0};
        if (edge.data && !data)
            return LOSSY_QUERY;
        from[i] = edge.from;
        to[i] = edge.to;
        if (data)
            memcpy((char *)data + i * sizeof edge.data, &edge.data, sizeof edge.data);
    }
    *count = from ? min_u64(*count, topology->edge_count) : topology->edge_count;
    return CUDA_SUCCESS;
}
