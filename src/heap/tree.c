#include "heap/tree.h"

static uint64_t priority(const struct tree_node *node)
{
    uint64_t mixed = (uintptr_t)node * GOLDEN_MULTIPLIER;
    return (mixed ^ mixed >> 32) * GOLDEN_MULTIPLIER;
}

static struct tree_node **toward(struct tree_node *from, const struct tree_node *node)
{
    return node->block.address < from->block.address ? &from->lower : &from->higher;
}

void tree_insert(struct tree_node **root, struct tree_node *node)
{
    while (*root && priority(*root) > priority(node))
        root = toward(*root, node);
    struct tree_node **lower = &node->lower;
    struct tree_node **higher = &node->higher;
    for (struct tree_node *rest = *root; rest;) {
        if (rest->block.address < node->block.address) {
            *lower = rest;
            lower = &rest->higher;
            rest = rest->higher;
        } else {
            *higher = rest;
            higher = &rest->lower;
            rest = rest->lower;
        }
    }
    *lower = *higher = NULL;
    *root = node;
}

void tree_remove(struct tree_node **root, struct tree_node *node)
{
    while (*root != node)
        root = toward(*root, node);
    struct tree_node *lower = node->lower;
    struct tree_node *higher = node->higher;
    while (lower && higher) {
        if (priority(lower) > priority(higher)) {
            *root = lower;
            root = &lower->higher;
            lower = lower->higher;
        } else {
            *root = higher;
            root = &higher->lower;
            higher = higher->lower;
        }
    }
    *root = lower ? lower : higher;
}

struct tree_node *tree_floor(struct tree_node *root, uint64_t address)
{
    struct tree_node *found = NULL;
    while (root) {
        bool fits = root->block.address <= address;
        found = fits ? root : found;
        root = fits ? root->higher : root->lower;
    }
    return found;
}

struct tree_node *tree_ceiling(struct tree_node *root, uint64_t address)
{
    struct tree_node *found = NULL;
    while (root) {
        bool fits = root->block.address >= address;
        found = fits ? root : found;
        root = fits ? root->lower : root->higher;
    }
    return found;
}
