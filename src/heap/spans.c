/* Spans entering and leaving a heap.
 *
 * A span that may be joined ends in two edges: empty blocks that the table holds under the span's first or
 * last address plus a tag. A new span looks there for the spans that it touches. */
#include "heap/heap.h"

enum edge_tag { EDGE_START = 1, EDGE_END = 2 };

static struct block *new_edge(struct heap *heap, uint64_t address, enum edge_tag tag, uint64_t region)
{
    struct block *edge = heap_new_record(heap);
    *edge = (struct block){.address = address + tag, .seq = region, .state = BLOCK_EDGE};
    table_insert(&heap->table, edge);
    return edge;
}

static void remove_edge(struct heap *heap, struct block *edge)
{
    table_remove(&heap->table, edge);
    heap_recycle(heap, edge);
}

static void join(struct block *before, struct block *after)
{
    if (before)
        before->after = after;
    if (after)
        after->before = before;
}

/* What lies past one end of a new span: the last block of a span that it touches, or else a new edge. */
static struct block *beyond(struct heap *heap, uint64_t address, enum edge_tag tag, uint64_t region)
{
    struct block *edge = table_find(&heap->table, address + (tag == EDGE_START ? EDGE_END : EDGE_START));
    if (!edge || edge->seq != region)
        return new_edge(heap, address, tag, region);
    struct block *neighbour = tag == EDGE_START ? edge->before : edge->after;
    remove_edge(heap, edge);
    return neighbour;
}

struct block *heap_add_span(struct heap *heap, const struct span *span)
{
    struct block *block = heap_new_record(heap);
    *block = (struct block){.address = span->address, .bytes = span->bytes, .seq = span->seq};
    if (span->side == SIDE_LARGE && span->region) {
        join(beyond(heap, block->address, EDGE_START, span->region), block);
        join(block, beyond(heap, block_end(block), EDGE_END, span->region));
    }
    heap->held_bytes[span->side] += span->bytes;
    return heap_merge_on(heap, block, span->side);
}

void heap_drop(struct heap *heap, struct block *block, enum side side, uint64_t region)
{
    bool edged = side == SIDE_LARGE && region;
    if (block->state == BLOCK_FREE)
        bins_remove(&heap->bins[side], block);
    if (block->before && block->before->state == BLOCK_EDGE)
        remove_edge(heap, block->before);
    else if (block->before)
        join(block->before, edged ? new_edge(heap, block->address, EDGE_END, region) : NULL);
    if (block->after && block->after->state == BLOCK_EDGE)
        remove_edge(heap, block->after);
    else if (block->after)
        join(edged ? new_edge(heap, block_end(block), EDGE_START, region) : NULL, block->after);
    heap->held_bytes[side] -= block->bytes;
    heap_recycle(heap, block);
}
