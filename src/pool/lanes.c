/* The table of a pool's lanes: finding, making and retiring them. */
#include "base/host.h"
#include "pool/pool.h"

/* A short-lived stream is then fenced before it is destroyed, after which nothing can record on it. */
enum { EAGER_FREES = 16 };
enum { FIRST_CHAINS = 64, FEWEST_TO_TIDY = 32 };

static struct lane **chain_of(struct lane **chains, size_t chain_count, uint64_t key)
{
    return &chains[(key * GOLDEN_MULTIPLIER >> 32) % chain_count];
}

static struct lane *find_locked(forebay_pool *pool, const struct lane_name *name)
{
    uint64_t key = lane_key(name->kind, name->value);
    struct lane *lane =
        pool->table.chains ? *chain_of(pool->table.chains, pool->table.chain_count, key) : NULL;
    while (lane && (lane->key != key || lane->stream != name->stream))
        lane = lane->chain;
    if (lane)
        lane_pin(lane);
    return lane;
}

struct lane *lanes_find(forebay_pool *pool, const struct lane_name *name)
{
    pthread_mutex_lock(&pool->table.lock);
    struct lane *lane = find_locked(pool, name);
    pthread_mutex_unlock(&pool->table.lock);
    return lane;
}

struct lane *lanes_find_by_handle(forebay_pool *pool, forebay_lane_kind kind, uint64_t stream)
{
    struct lane *newest = NULL;
    pthread_mutex_lock(&pool->table.lock);
    EACH_LANE (lane, pool)
        if (lane->key && lane->kind == kind && lane->stream == stream && (!newest || lane->id > newest->id))
            newest = lane;
    if (newest)
        lane_pin(newest);
    pthread_mutex_unlock(&pool->table.lock);
    return newest;
}

static void link_in(struct lane **chains, size_t chain_count, struct lane *lane)
{
    struct lane **chain = chain_of(chains, chain_count, lane->key);
    lane->chain = *chain;
    *chain = lane;
}

static bool make_room(forebay_pool *pool)
{
    if (pool->table.count < pool->table.chain_count)
        return true;
    size_t chain_count = max_u64(pool->table.chain_count * 2, FIRST_CHAINS);
    struct lane **chains = host_alloc(chain_count * sizeof(struct lane *));
    if (!chains)
        return false;
    EACH_LANE (lane, pool)
        if (lane->key)
            link_in(chains, chain_count, lane);
    host_free(pool->table.chains, pool->table.chain_count * sizeof(struct lane *));
    pool->table.chains = chains;
    pool->table.chain_count = chain_count;
    return true;
}

static struct lane *take_spare(forebay_pool *pool)
{
    struct lane *lane = pool->table.spare;
    if (lane) {
        pool->table.spare = lane->chain;
        return lane;
    }
    lane = host_alloc(sizeof *lane);
    if (!lane)
        return NULL;
    clock_init(&lane->clock);
    lane->clock.stock = &pool->events;
    heap_init(&lane->heap);
    lane->next = atomic_load(&pool->lanes);
    atomic_store(&pool->lanes, lane);
    return lane;
}

static bool is_of_a_stream(const struct lane *lane)
{
    return lane->kind != FOREBAY_LANE_GRAPH && lane->kind != FOREBAY_LANE_READY;
}

static struct lane *make_locked(forebay_pool *pool, const struct lane_name *name)
{
    struct lane *lane = make_room(pool) ? take_spare(pool) : NULL;
    if (!lane)
        return NULL;
    lock_take(&lane->lock);
    lane->key = lane_key(name->kind, name->value);
    lane->kind = (uint8_t)name->kind;
    lane->id = name->id;
    lane->stream = name->stream;
    lane->real = name->real;

    lane->eager_frees = is_of_a_stream(lane) ? EAGER_FREES : 0;
    clock_reopen(&lane->clock);
    lane_rearm(pool, lane);
    lane_pin(lane);
    lock_release(&lane->lock);
    if (name->real)
        atomic_fetch_add(&name->real->references, 1);
    atomic_fetch_add(&pool->open_lanes, is_of_a_stream(lane));
    atomic_fetch_add(&pool->graph_lanes, lane->kind == FOREBAY_LANE_GRAPH);
    link_in(pool->table.chains, pool->table.chain_count, lane);
    pool->table.count++;
    return lane;
}

struct lane *lanes_open(forebay_pool *pool, const struct lane_name *name, bool *made)
{
    pthread_mutex_lock(&pool->table.lock);
    struct lane *lane = find_locked(pool, name);
    *made = !lane;
    if (!lane)
        lane = make_locked(pool, name);
    pthread_mutex_unlock(&pool->table.lock);
    return lane;
}

void lanes_disown(forebay_pool *pool, struct lane *lane)
{
    pthread_mutex_lock(&pool->table.lock);
    lock_take(&lane->lock);
    lane->stream = UINT64_MAX;
    lock_release(&lane->lock);
    pthread_mutex_unlock(&pool->table.lock);
}

bool lanes_need_tidying(forebay_pool *pool)
{
    pthread_mutex_lock(&pool->table.lock);
    bool needed = pool->table.count >= max_u64(pool->table.tidy_at, FEWEST_TO_TIDY);
    pthread_mutex_unlock(&pool->table.lock);
    return needed;
}

/* Pins, then references, then stamps: each is given up only after the next has been taken. A graph's
 * callback finishes the clock first and closes it last, and until then it is still writing to the lane. */
static bool is_needless(struct lane *lane)
{
    return lane->key && lane->kind != FOREBAY_LANE_READY && !heap_held_bytes(&lane->heap) &&
           !atomic_load(&lane->pins) && !atomic_load(&lane->references) &&
           stamp_is_done(clock_newest(&lane->clock)) &&
           (lane->kind != FOREBAY_LANE_GRAPH || clock_is_closed(&lane->clock));
}

static void add_counts(struct lane_counts *sum, const struct lane_counts *more)
{
    sum->allocs += more->allocs;
    sum->own_frees += more->own_frees;
    sum->origin_frees += more->origin_frees;
    sum->lost += more->lost;
}

static void retire(forebay_pool *pool, struct lane *lane)
{
    struct lane **link = chain_of(pool->table.chains, pool->table.chain_count, lane->key);
    while (*link != lane)
        link = &(*link)->chain;
    *link = lane->chain;
    lane->chain = pool->table.spare;
    pool->table.spare = lane;
    pool->table.count--;

    add_counts(&pool->retired[lane->kind], &lane->counts);
    pool->retired_foreign_frees[lane->kind] += atomic_exchange(&lane->foreign_frees, 0);
    pool->peak_live_bytes = max_u64(pool->peak_live_bytes, lane->peak_live_bytes);
    atomic_fetch_sub(&pool->granted_bytes, lane->granted_bytes);
    atomic_fetch_sub(&pool->open_lanes, is_of_a_stream(lane) && !clock_is_closed(&lane->clock));
    atomic_fetch_sub(&pool->graph_lanes, lane->kind == FOREBAY_LANE_GRAPH);
    if (lane->real)
        atomic_fetch_sub(&lane->real->references, 1);
    clock_finish(&lane->clock, atomic_load(&lane->clock.next));
    heap_clear(&lane->heap);
    inbox_clear(lane);
    lane->counts = (struct lane_counts){0};
    lane->key = lane->peak_live_bytes = lane->segment_bytes = lane->surplus_floor_bytes = 0;
    lane->granted_bytes = 0;
    atomic_store(&lane->unsent_bytes, 0);
    atomic_store(&lane->unsent_blocks, 0);
    lane->last_stream_id = lane->calls_at_restart = 0;
    lane->real = NULL;
}

size_t lanes_retire(forebay_pool *pool)
{
    pthread_mutex_lock(&pool->table.lock);
    EACH_LANE (lane, pool) {
        lock_take(&lane->lock);
        if (is_needless(lane))
            retire(pool, lane);
        lock_release(&lane->lock);
    }
    size_t left = pool->table.count;
    pool->table.tidy_at = left + max_u64(left / 4, FEWEST_TO_TIDY);
    pthread_mutex_unlock(&pool->table.lock);
    return left;
}

void lanes_destroy(forebay_pool *pool, bool context_alive)
{
    for (struct lane *lane = atomic_load(&pool->lanes), *next; lane; lane = next) {
        next = lane->next;
        inbox_clear(lane);
        heap_clear(&lane->heap);
        clock_destroy(&lane->clock, context_alive);
        host_free(lane, sizeof *lane);
    }
    host_free(pool->table.chains, pool->table.chain_count * sizeof(struct lane *));
}
