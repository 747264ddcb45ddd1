/* The preload library's view of a pool. pool_release_idle is in trim.c. */
#include "pool/embed.h"

#include "pool/pool.h"

bool pool_is_observed(const forebay_pool *pool)
{
    return pool->observer != NULL;
}

bool pool_may_hold(const forebay_pool *pool, uint64_t address)
{
    return owners_find(&pool->owners, address) != NULL;
}

bool pool_holds_address(forebay_pool *pool, uint64_t address)
{
    pthread_mutex_lock(&pool->lock);
    bool holds = backing_region(&pool->backing, address) != NULL;
    pthread_mutex_unlock(&pool->lock);
    return holds;
}

bool pool_has_pages(const forebay_pool *pool)
{
    return backing_has_pages(&pool->backing);
}

uint64_t pool_mapped_bytes(const forebay_pool *pool)
{
    pthread_mutex_t *lock = (pthread_mutex_t *)&pool->lock;
    if (pthread_mutex_trylock(lock) != 0)
        return 0;
    uint64_t bytes = pool->backing.mapped_bytes;
    pthread_mutex_unlock(lock);
    return bytes;
}

void pool_lose_context(forebay_pool *pool)
{
    atomic_fetch_or(&pool->care, CARE_LOST);
}
