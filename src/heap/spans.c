/* Spans entering and leaving a heap.
 *
 * A span that may be joined ends in two edges: empty blocks that the table holds under the span's first or
 * last address and a tag. A new span looks there for the spans that it touches. */
#include "heap/heap.h"

static struct block *new_block(struct heap *heap, uint64_t address, uint64_t bytes, uint64_t seq)
{
    struct block *block = heap_new_record(heap);
    *block = (struct block){
        .address = address, .bytes = bytes, .seq = seq, .state = BLOCK_TAKEN, .number = block->number};
    return block;
}

/* An edge keeps its region in seq and its tag in bin. */
static struct block *new_edge(struct heap *heap, uint64_t address, unsigned tag, uint64_t region)
{
    struct block *edge = new_block(heap, address, 0, region);
    edge->state = BLOCK_EDGE;
    edge->bin = (uint16_t)tag;
    table_insert(&heap->table, entry_name(address, tag), edge->number);
    return edge;
}

static void remove_edge(struct heap *heap, struct block *edge)
{
    table_remove(&heap->table, table_find(&heap->table, entry_name(edge->address, edge->bin)));
    heap_recycle(heap, edge);
}

/* What lies past one end of a new span: the last block of a span that it touches, or else a new edge. */
static struct block *beyond(struct heap *heap, uint64_t address, unsigned tag, uint64_t region)
{
    struct entry *entry =
        table_find(&heap->table, entry_name(address, tag == TAG_START_EDGE ? TAG_END_EDGE : TAG_START_EDGE));
    struct block *edge = entry ? heap_record(heap, entry) : NULL;
    if (!edge || edge->seq != region)
        return new_edge(heap, address, tag, region);
    struct block *neighbour = tag == TAG_START_EDGE ? edge->before : edge->after;
    remove_edge(heap, edge);
    return neighbour;
}

struct block *heap_add_span(struct heap *heap, const struct span *span)
{
    struct block *block = new_block(heap, span->address, span->bytes, span->seq);
    if (span->side == SIDE_LARGE && span->region) {
        block_join(beyond(heap, block->address, TAG_START_EDGE, span->region), block);
        block_join(block, beyond(heap, block_end(block), TAG_END_EDGE, span->region));
    }
    uint64_t before = heap->held_bytes[SIDE_SMALL];
    heap->held_bytes[span->side] += span->bytes;
    if (log2_floor(heap->held_bytes[SIDE_SMALL]) != log2_floor(before))
        heap_size_shelves(heap);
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
        block_join(block->before, edged ? new_edge(heap, block->address, TAG_END_EDGE, region) : NULL);
    if (block->after && block->after->state == BLOCK_EDGE)
        remove_edge(heap, block->after);
    else if (block->after)
        block_join(edged ? new_edge(heap, block_end(block), TAG_START_EDGE, region) : NULL, block->after);
    heap->held_bytes[side] -= block->bytes;
    heap_recycle(heap, block);
}
