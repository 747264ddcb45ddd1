/* Blocks in address order: a treap whose priorities are a hash of the node's own place in host memory. */
#ifndef FOREBAY_HEAP_TREE_H
#define FOREBAY_HEAP_TREE_H

#include "heap/block.h"

struct tree_node {
    struct block block;
    struct tree_node *lower;
    struct tree_node *higher;
};

void tree_insert(struct tree_node **root, struct tree_node *node);
void tree_remove(struct tree_node **root, struct tree_node *node);
/* The last node that starts at or below address, and the first that starts at or above it. */
struct tree_node *tree_floor(struct tree_node *root, uint64_t address);
struct tree_node *tree_ceiling(struct tree_node *root, uint64_t address);

#endif
