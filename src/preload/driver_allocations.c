#include "preload/driver_allocations.h"

#include "base/host.h"
#include "preload/block_policy.h"

pthread_mutex_t allocations_lock = PTHREAD_MUTEX_INITIALIZER;
static struct tree_node *allocations;   /* of all caches, by address */
static uint64_t all_live[CALL_KINDS];   /* bytes, for the summary */
static uint64_t all_mapped[CALL_KINDS]; /* likewise */

struct driver_allocation *allocation_holding(CUdeviceptr ptr)
{
    struct tree_node *node = tree_floor(allocations, ptr);
    return node && ptr < block_end(&node->block) ? (struct driver_allocation *)node : NULL;
}

/* Among blocks of one size the latest freed comes first, so that unneeded ones age and are released. */
static uint64_t size_key(uint64_t bytes, uint32_t frees)
{
    return bytes / DRIVER_QUANTUM_BYTES << 32 | (uint32_t)~frees;
}

static void begin_life(struct driver_allocation *allocation, uint64_t requested_bytes)
{
    struct block_cache *cache = allocation->cache;
    allocation->state = ALLOCATION_LIVE;
    allocation->requested_bytes = requested_bytes;
    cache->live_bytes += requested_bytes;
    cache->needed_bytes += policy_needed_bytes(requested_bytes);
    cache->peak_live_bytes = max_u64(cache->peak_live_bytes, cache->live_bytes);
    cache->peak_needed_bytes = max_u64(cache->peak_needed_bytes, cache->needed_bytes);
    all_live[cache->kind] += requested_bytes;
    tally_peaks(cache->kind, all_live[cache->kind], all_mapped[cache->kind]);
}

static void end_life(struct driver_allocation *allocation)
{
    allocation->cache->live_bytes -= allocation->requested_bytes;
    allocation->cache->needed_bytes -= policy_needed_bytes(allocation->requested_bytes);
    all_live[allocation->cache->kind] -= allocation->requested_bytes;
}

static void begin_idling(struct driver_allocation *allocation)
{
    struct block_cache *cache = allocation->cache;
    allocation->state = ALLOCATION_IDLE;
    allocation->by_size.block.address = size_key(allocation_bytes(allocation), cache->frees++);
    tree_insert(&cache->idle_by_size, &allocation->by_size);
    allocation->newer = NULL;
    allocation->older = cache->newest_idle;
    *(allocation->older ? &allocation->older->newer : &cache->oldest_idle) = allocation;
    cache->newest_idle = allocation;
    cache->idle_bytes += allocation_bytes(allocation);
}

static void end_idling(struct driver_allocation *allocation)
{
    struct block_cache *cache = allocation->cache;
    tree_remove(&cache->idle_by_size, &allocation->by_size);
    *(allocation->older ? &allocation->older->newer : &cache->oldest_idle) = allocation->newer;
    *(allocation->newer ? &allocation->newer->older : &cache->newest_idle) = allocation->older;
    cache->idle_bytes -= allocation_bytes(allocation);
}

void allocation_forget(struct driver_allocation *allocation)
{
    if (allocation->state == ALLOCATION_IDLE)
        end_idling(allocation);
    else
        end_life(allocation);
    tree_remove(&allocations, &allocation->by_address);
    allocation->cache->mapped_bytes -= allocation_bytes(allocation);
    all_mapped[allocation->cache->kind] -= allocation_bytes(allocation);
}

/* Forgets a block that the driver has freed, or will free, without a call of ours. */
static void drop(struct driver_allocation *allocation)
{
    allocation_forget(allocation);
    if (allocation->state == ALLOCATION_WAITING)
        allocation->state = ALLOCATION_GONE; /* The thread that is freeing it will free the struct. */
    else
        host_free(allocation, sizeof *allocation);
}

void allocation_add(struct driver_allocation *allocation, uint64_t requested_bytes)
{
    /* Any entry at these addresses belongs to a context that ended through a call that has no hook. */
    struct tree_node *stale;
    while ((stale =
                tree_floor(allocations, allocation_address(allocation) + allocation_bytes(allocation) - 1)) &&
           block_end(&stale->block) > allocation_address(allocation))
        drop((struct driver_allocation *)stale);
    tree_insert(&allocations, &allocation->by_address);
    allocation->cache->mapped_bytes += allocation_bytes(allocation);
    all_mapped[allocation->cache->kind] += allocation_bytes(allocation);
    begin_life(allocation, requested_bytes);
}

struct driver_allocation *allocations_take_best_fit(struct block_cache *cache, uint64_t bytes)
{
    struct tree_node *node =
        tree_ceiling(cache->idle_by_size, size_key(policy_needed_bytes(bytes), UINT32_MAX));
    struct driver_allocation *allocation =
        node ? (struct driver_allocation *)((char *)node - offsetof(struct driver_allocation, by_size))
             : NULL;
    if (!allocation || allocation_bytes(allocation) > policy_largest_fit(cache, bytes))
        return NULL;
    end_idling(allocation);
    begin_life(allocation, bytes);
    return allocation;
}

struct driver_allocation *allocations_take_surplus(struct block_cache *cache, uint64_t keep_bytes)
{
    struct driver_allocation *surplus = NULL;
    while (cache->oldest_idle && cache->mapped_bytes > keep_bytes) {
        struct driver_allocation *allocation = cache->oldest_idle;
        allocation_forget(allocation);
        allocation->older = surplus;
        surplus = allocation;
    }
    return surplus;
}

void allocation_keep(struct driver_allocation *allocation)
{
    end_life(allocation);
    begin_idling(allocation);
}

struct driver_allocation *allocation_from(CUdeviceptr ptr)
{
    return (struct driver_allocation *)tree_ceiling(allocations, ptr);
}

void allocations_drop_all(struct block_cache *cache)
{
    struct driver_allocation *allocation;
    for (uint64_t from = 0; cache->mapped_bytes && (allocation = allocation_from(from));) {
        from = block_end(&allocation->by_address.block);
        if (allocation->cache == cache)
            drop(allocation);
    }
}
