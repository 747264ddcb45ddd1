/* Checks a pool's records against each other. */
#include "base/error.h"
#include "pool/pool.h"

static const char *check_lane(forebay_pool *pool, const struct lane *lane)
{
    const struct table *table = &lane->heap.table;
    uint64_t live_bytes = 0;
    size_t detached = 0;
    for (const struct entry *entry = table->entries; entry < table->entries + table_slots(table); entry++) {
        detached += entry->key && !(entry->key & (TAG_MASK | ENTRY_LIVE | ENTRY_SHELVED));
        if (!(entry->key & ENTRY_LIVE))
            continue;
        const struct block *block = heap_record(&lane->heap, entry);
        const struct tree_node *below = tree_floor(pool->commons.root, block_end(block) - 1);
        if (owners_find(&pool->owners, block->address) != lane ||
            owners_find(&pool->owners, block_end(block) - 1) != lane)
            return "a live block lies in another lane's span";
        if (below && block_end(&below->block) > block->address)
            return "a live block lies in the commons";
        live_bytes += lane_block_live_bytes(lane, entry);
    }
    if (detached != lane->inbox.count + lane->inbox.promised)
        return "a freed block is in no parcel";
    if (live_bytes != lane->live_bytes && !lane->inbox.promised) /* else an observed free is half way */
        return "a lane has miscounted its live bytes";
    return heap_check(&lane->heap);
}

forebay_status forebay_pool_validate(forebay_pool *pool)
{
    forebay_status status = pool_check(pool);
    if (status)
        return status;
    uint64_t held_bytes = 0;
    pthread_mutex_lock(&pool->lock);
    const char *fault = commons_check(&pool->commons);
    EACH_LANE (lane, pool) {
        lock_take(&lane->lock);
        fault = fault ? fault : check_lane(pool, lane);
        held_bytes += heap_held_bytes(&lane->heap);
        lock_release(&lane->lock);
    }
    if (!fault && held_bytes != pool_held_bytes(pool))
        fault = "the lanes and the commons do not add up to the mapped bytes";
    if (!fault && pool->backing.mapped_bytes > pool->backing.limit_bytes)
        fault = "more is mapped than the limit";
    pthread_mutex_unlock(&pool->lock);
    return fault ? fail(FOREBAY_E_CORRUPTED, "the pool's records are wrong: %s", fault) : FOREBAY_OK;
}
