/* What the out-of-memory handler frees for a request goes to that request, and holding others back for its
 * sake never refuses or blocks them. */
#include "rig.h"

#include <pthread.h>

#define LIMIT (256 * MIB)
#define LARGE_REQUEST (64 * MIB)

/* Blocks that may be spilled, oldest first. */
struct cache {
    forebay_pool *pool;
    size_t block_bytes;
    pthread_mutex_t lock;
    size_t first, count;
    char *blocks[4096];
    struct test_worker *rival;
    uint64_t spilled_for_large_bytes;
    atomic_bool over;
};

static void keep(struct cache *cache, char *block)
{
    pthread_mutex_lock(&cache->lock);
    CHECK_LT(cache->count, COUNT_OF(cache->blocks));
    cache->blocks[(cache->first + cache->count++) % COUNT_OF(cache->blocks)] = block;
    pthread_mutex_unlock(&cache->lock);
}

/* It frees under the cache's lock, as a real handler would. */
static bool spill_one(struct cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    bool any = cache->count;
    if (any) {
        FREE(cache->pool, cache->blocks[cache->first++ % COUNT_OF(cache->blocks)], PER_THREAD);
        cache->count--;
    }
    pthread_mutex_unlock(&cache->lock);
    return any;
}

static void cache_one(void *argument)
{
    struct cache *cache = argument;
    keep(cache, ALLOC(cache->pool, cache->block_bytes, PER_THREAD));
}

static void fill_cache(struct cache *cache, size_t block_bytes, forebay_oom_handler handler)
{
    *cache = (struct cache){pool_limited(LIMIT, ""), block_bytes, PTHREAD_MUTEX_INITIALIZER,
                            .rival = test_worker_start()};
    for (void *block; forebay_alloc(cache->pool, block_bytes, PER_THREAD, &block) == FOREBAY_OK;)
        keep(cache, block);
    CHECK_OK(forebay_pool_set_oom_handler(cache->pool, handler, cache));
}

static void end_cache(struct cache *cache)
{
    while (spill_one(cache)) {
    }
    test_worker_exit(cache->rival);
    pool_end(cache->pool);
}

/* After each block that it spills for the large request, another thread asks for one. It waits for that
 * thread, so a pool that made the thread wait for the large request would never end. */
static forebay_oom_answer spill_beside_a_rival(forebay_pool *pool, size_t bytes, unsigned attempt, void *user)
{
    struct cache *cache = user;
    (void)pool;
    (void)attempt;
    if (!spill_one(cache))
        return FOREBAY_OOM_FAIL;
    if (bytes == LARGE_REQUEST) {
        cache->spilled_for_large_bytes += cache->block_bytes;
        CHECK_LE(cache->spilled_for_large_bytes, 3 * LARGE_REQUEST);
        test_worker_call(cache->rival, cache_one, cache);
    }
    return FOREBAY_OOM_RETRY;
}

TEST_EACH(what_is_spilled_for_a_large_request_goes_to_it, 0, 3)
{
    static const size_t sizes[] = {256 * KIB, 2 * MIB, 32 * MIB};
    static struct cache cache;
    fill_cache(&cache, sizes[test_variant], spill_beside_a_rival);
    CHECK_OK(try_alloc(cache.pool, LARGE_REQUEST, PER_THREAD));
    CHECK_GT(cache.spilled_for_large_bytes, 0);
    end_cache(&cache);
}

static void take_and_give(void *argument)
{
    struct cache *cache = argument;
    CHECK_OK(try_alloc(cache->pool, cache->block_bytes, PER_THREAD));
}

static forebay_oom_answer spill_for_the_large_alone(forebay_pool *pool, size_t bytes, unsigned attempt,
                                                    void *user)
{
    struct cache *cache = user;
    (void)pool;
    (void)attempt;
    if (bytes != LARGE_REQUEST || !spill_one(cache))
        return FOREBAY_OOM_FAIL;
    test_worker_call(cache->rival, take_and_give, cache);
    return FOREBAY_OOM_RETRY;
}

TEST(a_request_that_is_held_back_gets_free_memory_even_if_the_handler_gives_up)
{
    static struct cache cache;
    fill_cache(&cache, 2 * MIB, spill_for_the_large_alone);
    uint64_t refusals = stats_of(cache.pool).refusals;
    CHECK_OK(try_alloc(cache.pool, LARGE_REQUEST, PER_THREAD));
    CHECK_EQ(stats_of(cache.pool).refusals, refusals);
    end_cache(&cache);
}

static forebay_oom_answer count_and_give_up(forebay_pool *pool, size_t bytes, unsigned attempt, void *user)
{
    (void)pool;
    (void)attempt;
    ((struct cache *)user)->spilled_for_large_bytes += bytes;
    return FOREBAY_OOM_FAIL;
}

SIM_TEST(a_request_that_has_given_up_holds_nobody_back)
{
    static struct cache cache;
    fill_cache(&cache, 2 * MIB, count_and_give_up);
    CHECK_STATUS(try_alloc(cache.pool, LARGE_REQUEST, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    CHECK(spill_one(&cache));
    test_worker_call(cache.rival, cache_one, &cache);
    CHECK_EQ(cache.spilled_for_large_bytes, LARGE_REQUEST);
    end_cache(&cache);
}

static forebay_oom_answer spill_as_asked(forebay_pool *pool, size_t bytes, unsigned attempt, void *user)
{
    struct cache *cache = user;
    size_t spilled = 0;
    (void)pool;
    while (spilled < bytes && spill_one(cache))
        spilled += cache->block_bytes;
    if (bytes == LARGE_REQUEST)
        CHECK_LE(attempt, 20);
    return spilled ? FOREBAY_OOM_RETRY : FOREBAY_OOM_FAIL;
}

/* The first thread asks for large blocks while the others keep the cache full. */
static void compete(int index, void *argument)
{
    struct cache *cache = argument;
    while (index && !cache->over)
        cache_one(cache);
    for (int i = 0; !index && i < scaled(40); i++) {
        CHECK_OK(try_alloc(cache->pool, LARGE_REQUEST, PER_THREAD));
        while (stats_of(cache->pool).live_bytes < LIMIT * 7 / 8)
            cache_one(cache);
    }
    cache->over = true;
}

TEST(large_requests_are_served_among_threads_that_take_all_they_can)
{
    static struct cache cache;
    fill_cache(&cache, 2 * MIB, spill_as_asked);
    test_on_threads(5, compete, &cache);
    end_cache(&cache);
}
