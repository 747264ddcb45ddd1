/* Ranges entering, leaving and cooling in the commons. */
#include "pool/commons.h"

#include "base/host.h"

enum { SPARES_NEEDED = 3, SPARES_KEPT = 256 };

static void add_spare(struct commons *commons, struct block *block)
{
    block->next = commons->spare;
    commons->spare = block;
    commons->spares++;
}

bool commons_reserve(struct commons *commons)
{
    while (commons->spares < SPARES_NEEDED) {
        struct range *range = host_alloc(sizeof *range);
        if (!range)
            return false;
        add_spare(commons, &range->node.block);
    }
    return true;
}

static struct range *take_spare(struct commons *commons)
{
    struct block *block = commons->spare;
    assert(block);
    commons->spare = block->next;
    commons->spares--;
    return range_of(block);
}

static void file(struct commons *commons, struct block *block)
{
    if (block->state == BLOCK_FREE)
        bins_insert(&commons->idle[block->side], block);
    else
        list_push(block->state == BLOCK_COOLING ? &commons->cooling : &commons->unmapped, block);
    commons->mapped_bytes += block->state == BLOCK_UNMAPPED ? 0 : block->bytes;
}

static void unfile(struct commons *commons, struct block *block)
{
    if (block->state == BLOCK_FREE)
        bins_remove(&commons->idle[block->side], block);
    else
        list_remove(block);
    commons->mapped_bytes -= block->state == BLOCK_UNMAPPED ? 0 : block->bytes;
}

/* Of a range that is not filed. */
static void discard(struct commons *commons, struct block *block)
{
    tree_remove(&commons->root, &range_of(block)->node);
    stamp_set_drop(range_of(block)->more);
    if (commons->spares < SPARES_KEPT)
        add_spare(commons, block);
    else
        host_free(block, sizeof(struct range));
}

static bool alike(const struct block *a, const struct block *b)
{
    return a && b && a->state == b->state && a->seq == b->seq && range_of(a)->clock == range_of(b)->clock &&
           range_of(a)->more == range_of(b)->more;
}

static void absorb_after(struct commons *commons, struct block *block)
{
    struct block *after = block->after;
    block->bytes += after->bytes;
    block_join(block, after->after);
    discard(commons, after);
}

/* Merges a range that is not filed with its like, and files the result. */
static struct block *settle(struct commons *commons, struct block *block)
{
    if (alike(block, block->after)) {
        unfile(commons, block->after);
        absorb_after(commons, block);
    }
    if (alike(block->before, block)) {
        block = block->before;
        unfile(commons, block);
        absorb_after(commons, block);
    }
    file(commons, block);
    return block;
}

void commons_add(struct commons *commons, const struct piece *piece)
{
    struct range *range = take_spare(commons);
    struct block *block = &range->node.block;
    bool stamped = !stamp_is_done(piece->stamp);
    *range = (struct range){.clock = stamped ? piece->stamp.clock : NULL,
                            .more = stamp_set_share(piece->more),
                            .region = piece->region};
    *block = (struct block){.address = piece->address,
                            .bytes = piece->bytes,
                            .seq = stamped ? piece->stamp.seq : 0,
                            .side = (uint8_t)piece->side,
                            .state = piece->unmapped          ? BLOCK_UNMAPPED
                                     : stamped || piece->more ? BLOCK_COOLING
                                                              : BLOCK_FREE};
    struct range *below = (struct range *)tree_floor(commons->root, block->address);
    struct range *above = (struct range *)tree_ceiling(commons->root, block->address);
    assert(!below || block_end(&below->node.block) <= block->address);
    assert(!above || above->node.block.address >= block_end(block));
    if (below && below->region == range->region && block_end(&below->node.block) == block->address)
        block_join(&below->node.block, block);
    if (above && above->region == range->region && above->node.block.address == block_end(block))
        block_join(block, &above->node.block);
    tree_insert(&commons->root, &range->node);
    settle(commons, block);
}

/* Cuts a range in two at address, and returns the upper part. Both keep every stamp. */
static struct block *split(struct commons *commons, struct block *block, uint64_t address)
{
    struct range *upper = take_spare(commons);
    unfile(commons, block);
    *upper = *range_of(block);
    stamp_set_share(upper->more);
    upper->node.block.address = address;
    upper->node.block.bytes = block_end(block) - address;
    block->bytes = address - block->address;
    block_join(&upper->node.block, block->after);
    block_join(block, &upper->node.block);
    tree_insert(&commons->root, &upper->node);
    file(commons, block);
    file(commons, &upper->node.block);
    return &upper->node.block;
}

void commons_remove(struct commons *commons, uint64_t address, uint64_t bytes)
{
    uint64_t end = address + bytes;
    struct block *block = commons_at(commons, address);
    if (block->address < address)
        block = split(commons, block, address);
    block_join(block->before, NULL);
    while (block && block_end(block) <= end) {
        struct block *after = block->after;
        assert(after || block_end(block) == end);
        unfile(commons, block);
        discard(commons, block);
        block = after;
    }
    block_join(NULL, block);
    if (block && block->address < end) { /* it keeps its place in the tree */
        unfile(commons, block);
        block->bytes = block_end(block) - end;
        block->address = end;
        file(commons, block);
    }
}

void commons_clear(struct commons *commons)
{
    while (commons->root)
        discard(commons, &commons->root->block);
    while (commons->spare)
        host_free(take_spare(commons), sizeof(struct range));
    *commons = (struct commons){0};
}

static bool has_cooled(const struct block *block, struct stamp_memo *unfinished)
{
    for (uint32_t i = 0; i < range_stamp_count(block); i++)
        if (unfinished ? !stamp_poll_once(unfinished, range_stamp(block, i))
                       : !stamp_is_done(range_stamp(block, i)))
            return false;
    return true;
}

bool commons_refresh(struct commons *commons, struct stamp_memo *unfinished, uint64_t enough_bytes)
{
    bool changed = false;
    for (struct block *block = commons->cooling, *next; block; block = next) {
        next = block->next;
        if (!has_cooled(block, unfinished))
            continue;
        struct range *range = range_of(block);
        unfile(commons, block);
        stamp_set_drop(range->more);
        range->more = NULL;
        range->clock = NULL;
        block->seq = 0;
        block->state = BLOCK_FREE;
        changed = true;
        if (settle(commons, block)->bytes >= enough_bytes)
            break;
    }
    return changed;
}

const char *commons_check(const struct commons *commons)
{
    uint64_t mapped_bytes = 0;
    const struct block *last = NULL;
    for (struct tree_node *node = tree_ceiling(commons->root, 0); node;
         node = tree_ceiling(commons->root, node->block.address + 1)) {
        const struct block *block = &node->block;
        bool touches =
            last && block_end(last) == block->address && range_of(last)->region == range_of(block)->region;
        if (!block->bytes || (last && block_end(last) > block->address))
            return "ranges of the commons are empty or overlap";
        if (block->before != (touches ? last : NULL) || (last && last->after != (touches ? block : NULL)))
            return "a range of the commons does not know its neighbour";
        if (*block->link != block || (touches && alike(last, block)))
            return "a range of the commons is not filed, or not merged";
        if ((block->state == BLOCK_COOLING) != (range_of(block)->clock || range_of(block)->more))
            return "a range of the commons disagrees with its stamps";
        mapped_bytes += block->state == BLOCK_UNMAPPED ? 0 : block->bytes;
        last = block;
    }
    return mapped_bytes == commons->mapped_bytes ? NULL : "the commons has miscounted its bytes";
}
