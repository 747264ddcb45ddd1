#include "preload/wholes.h"

#include "base/host.h"
#include "preload/block_policy.h"

pthread_mutex_t wholes_lock = PTHREAD_MUTEX_INITIALIZER;
static struct tree_node *wholes;        /* of all caches, by address */
static uint64_t all_live[CALL_KINDS];   /* bytes, for the summary */
static uint64_t all_mapped[CALL_KINDS]; /* likewise */

struct whole *whole_holding(CUdeviceptr ptr)
{
    struct tree_node *node = tree_floor(wholes, ptr);
    return node && ptr < block_end(&node->block) ? (struct whole *)node : NULL;
}

/* Among blocks of one size the latest freed comes first, so that a surplus grows old. */
static uint64_t size_key(uint64_t bytes, uint32_t frees)
{
    return bytes / DRIVER_GRAIN_BYTES << 32 | (uint32_t)~frees;
}

static void begin_life(struct whole *whole, uint64_t requested_bytes)
{
    struct block_cache *cache = whole->cache;
    whole->state = WHOLE_LIVE;
    whole->requested_bytes = requested_bytes;
    cache->live_bytes += requested_bytes;
    cache->needed_bytes += policy_needed_bytes(requested_bytes);
    cache->peak_live_bytes = max_u64(cache->peak_live_bytes, cache->live_bytes);
    cache->peak_needed_bytes = max_u64(cache->peak_needed_bytes, cache->needed_bytes);
    all_live[cache->kind] += requested_bytes;
    tally_peaks(cache->kind, all_live[cache->kind], all_mapped[cache->kind]);
}

static void end_life(struct whole *whole)
{
    whole->cache->live_bytes -= whole->requested_bytes;
    whole->cache->needed_bytes -= policy_needed_bytes(whole->requested_bytes);
    all_live[whole->cache->kind] -= whole->requested_bytes;
}

static void begin_idling(struct whole *whole)
{
    struct block_cache *cache = whole->cache;
    whole->state = WHOLE_IDLE;
    whole->by_size.block.address = size_key(whole_bytes(whole), cache->frees++);
    tree_insert(&cache->idle_by_size, &whole->by_size);
    whole->newer = NULL;
    whole->older = cache->newest_idle;
    *(whole->older ? &whole->older->newer : &cache->oldest_idle) = whole;
    cache->newest_idle = whole;
    cache->idle_bytes += whole_bytes(whole);
}

static void end_idling(struct whole *whole)
{
    struct block_cache *cache = whole->cache;
    tree_remove(&cache->idle_by_size, &whole->by_size);
    *(whole->older ? &whole->older->newer : &cache->oldest_idle) = whole->newer;
    *(whole->newer ? &whole->newer->older : &cache->newest_idle) = whole->older;
    cache->idle_bytes -= whole_bytes(whole);
}

void whole_forget(struct whole *whole)
{
    if (whole->state == WHOLE_IDLE)
        end_idling(whole);
    else
        end_life(whole);
    tree_remove(&wholes, &whole->by_address);
    whole->cache->mapped_bytes -= whole_bytes(whole);
    all_mapped[whole->cache->kind] -= whole_bytes(whole);
}

/* For a block that the driver has freed, or will free, without us. */
static void drop(struct whole *whole)
{
    whole_forget(whole);
    if (whole->state == WHOLE_WAITING)
        whole->state = WHOLE_GONE; /* its freer still holds the record */
    else
        host_free(whole, sizeof *whole);
}

void whole_add(struct whole *whole, uint64_t requested_bytes)
{
    /* Records at these addresses are of a context that ended unseen. */
    struct tree_node *stale;
    while ((stale = tree_floor(wholes, whole_address(whole) + whole_bytes(whole) - 1)) &&
           block_end(&stale->block) > whole_address(whole))
        drop((struct whole *)stale);
    tree_insert(&wholes, &whole->by_address);
    whole->cache->mapped_bytes += whole_bytes(whole);
    all_mapped[whole->cache->kind] += whole_bytes(whole);
    begin_life(whole, requested_bytes);
}

struct whole *wholes_take_best_fit(struct block_cache *cache, uint64_t bytes)
{
    struct tree_node *node =
        tree_ceiling(cache->idle_by_size, size_key(policy_needed_bytes(bytes), UINT32_MAX));
    struct whole *whole = node ? (struct whole *)((char *)node - offsetof(struct whole, by_size)) : NULL;
    if (!whole || whole_bytes(whole) > policy_largest_fit(cache, bytes))
        return NULL;
    end_idling(whole);
    begin_life(whole, bytes);
    return whole;
}

struct whole *wholes_take_surplus(struct block_cache *cache, uint64_t keep_bytes)
{
    struct whole *surplus = NULL;
    while (cache->oldest_idle && cache->mapped_bytes > keep_bytes) {
        struct whole *whole = cache->oldest_idle;
        whole_forget(whole);
        whole->older = surplus;
        surplus = whole;
    }
    return surplus;
}

void whole_keep(struct whole *whole)
{
    end_life(whole);
    begin_idling(whole);
}

void wholes_drop_all(struct block_cache *cache)
{
    struct tree_node *node;
    for (uint64_t from = 0; cache->mapped_bytes && (node = tree_ceiling(wholes, from));) {
        from = block_end(&node->block);
        if (((struct whole *)node)->cache == cache)
            drop((struct whole *)node);
    }
}
