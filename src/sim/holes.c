/* A treap in address order. Each node knows the largest hole below it, so a search passes over whole
 * subtrees of holes that are too small. */
#include "sim/holes.h"

struct hole {
    uint64_t start, end;
    uint64_t priority;
    uint64_t largest_bytes; /* of this hole and those below it */
    struct hole *lower, *upper;
};

static uint64_t largest_bytes(const struct hole *tree)
{
    return tree ? tree->largest_bytes : 0;
}

static struct hole *update(struct hole *tree)
{
    tree->largest_bytes =
        max_u64(tree->end - tree->start, max_u64(largest_bytes(tree->lower), largest_bytes(tree->upper)));
    return tree;
}

static struct hole *join(struct hole *lower, struct hole *upper)
{
    if (!lower || !upper)
        return lower ? lower : upper;
    if (lower->priority > upper->priority) {
        lower->upper = join(lower->upper, upper);
        return update(lower);
    }
    upper->lower = join(lower, upper->lower);
    return update(upper);
}

/* *lower gets the holes that start below position, and *upper the others. */
static void split(struct hole *tree, uint64_t position, struct hole **lower, struct hole **upper)
{
    if (!tree) {
        *lower = *upper = NULL;
    } else if (tree->start < position) {
        split(tree->upper, position, &tree->upper, upper);
        *lower = update(tree);
    } else {
        split(tree->lower, position, lower, &tree->lower);
        *upper = update(tree);
    }
}

static void insert(struct holes *holes, uint64_t start, uint64_t end)
{
    if (start == end)
        return;
    uint64_t hash = start * GOLDEN_MULTIPLIER;
    struct hole *made = NEW(struct hole), *lower = NULL, *upper = NULL;
    *made = (struct hole){.start = start, .end = end, .priority = (hash ^ hash >> 32) * GOLDEN_MULTIPLIER};
    split(holes->root, start, &lower, &upper);
    holes->root = join(join(lower, update(made)), upper);
}

static void erase(struct holes *holes, uint64_t start)
{
    struct hole *lower = NULL, *found = NULL, *upper = NULL;
    split(holes->root, start, &lower, &upper);
    split(upper, start + 1, &found, &upper);
    free(found);
    holes->root = join(lower, upper);
}

static const struct hole *lowest_fit(const struct hole *tree, uint64_t bytes, uint64_t alignment)
{
    if (!tree || tree->largest_bytes < bytes)
        return NULL;
    const struct hole *found = lowest_fit(tree->lower, bytes, alignment);
    if (found)
        return found;
    return round_up(tree->start, alignment) + bytes <= tree->end ? tree
                                                                 : lowest_fit(tree->upper, bytes, alignment);
}

uint64_t holes_take(struct holes *holes, uint64_t bytes, uint64_t alignment)
{
    const struct hole *found = lowest_fit(holes->root, bytes, alignment);
    if (!found)
        return 0;
    struct hole old = *found;
    uint64_t start = round_up(old.start, alignment);
    erase(holes, old.start);
    insert(holes, old.start, start);
    insert(holes, start + bytes, old.end);
    return start;
}

/* The last hole that starts at or below position, or NULL. */
static const struct hole *at_or_below(const struct hole *tree, uint64_t position)
{
    const struct hole *found = NULL;
    for (; tree; tree = tree->start <= position ? tree->upper : tree->lower)
        if (tree->start <= position)
            found = tree;
    return found;
}

void holes_add(struct holes *holes, uint64_t start, uint64_t end)
{
    const struct hole *neighbour = at_or_below(holes->root, end);
    if (neighbour && neighbour->start == end) {
        end = neighbour->end;
        erase(holes, neighbour->start);
    }
    neighbour = at_or_below(holes->root, start);
    if (neighbour && neighbour->end == start) {
        start = neighbour->start;
        erase(holes, start);
    }
    insert(holes, start, end);
}
