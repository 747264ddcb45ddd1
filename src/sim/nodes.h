/* A captured graph as CUDA shows it: a node for each piece of work, and edges between the nodes. */
#ifndef FOREBAY_SIM_NODES_H
#define FOREBAY_SIM_NODES_H

#include "sim/core.h"

/* The nodes that a capturing stream's next node will follow. Each has the eight bytes of the coming edge's
 * CUgraphEdgeData, which are 0 for an ordinary edge. */
struct dependencies {
    CUgraphNode *nodes;
    uint64_t *data;
    size_t count;
};

struct topology {
    CUgraphNode *nodes;
    struct edge *edges;
    size_t node_count, edge_count;
};

/* Adds those of more that the set lacks. */
void dependencies_merge(struct dependencies *set, const struct dependencies *more);
void dependencies_clear(struct dependencies *set);
bool dependencies_have_data(const struct dependencies *set);

/* Adds a node with an edge from each of the set, and leaves only that node in the set. */
void topology_add_node(struct topology *topology, struct dependencies *set);
void topology_clear(struct topology *topology);
/* As cuGraphGetNodes and cuGraphGetEdges. */
CUresult topology_get_nodes(const struct topology *topology, CUgraphNode *nodes, size_t *count);
CUresult topology_get_edges(const struct topology *topology, CUgraphNode *from, CUgraphNode *to, void *data,
                            size_t *count);

/* CUDA_ERROR_LOSSY_QUERY, which headers before CUDA 12.3 lack: an answer would have left edge data out. */
#define LOSSY_QUERY ((CUresult)402)

#endif
