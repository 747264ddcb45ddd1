/* What a pool does once it has seen threads run at once. The cases tell it so, and then take turns, so that
 * each plays alike every time. */
#include "pool/pool.h"
#include "rig.h"

#include <time.h>

static forebay_pool *pool;

/* ---- Naps in place of a refusal ---- */

enum { LIMIT_PAGES = 8, MOST_BLOCKS = 512 };

static struct test_worker *neighbour;
static char *blocks[MOST_BLOCKS];
static size_t block_bytes;
static void (*during_nap)(void *);
static _Thread_local int naps;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
int __real_nanosleep(const struct timespec *time, struct timespec *left);

int __wrap_nanosleep(const struct timespec *time, struct timespec *left)
{
    void (*action)(void *) = during_nap;
    during_nap = NULL;
    naps++;
    if (action)
        test_worker_call(neighbour, action, NULL);
    return __real_nanosleep(time, left);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static size_t block_count(void)
{
    return LIMIT_PAGES * PAGE / block_bytes;
}

static void fill_the_pool(void *unused)
{
    (void)unused;
    for (size_t i = 0; i < block_count(); i++)
        blocks[i] = ALLOC(pool, block_bytes, PER_THREAD);
}

static void free_every_other_block(void *unused)
{
    (void)unused;
    for (size_t i = 0; i < block_count(); i += 2)
        FREE(pool, blocks[i], PER_THREAD);
}

static void free_one_more(void *unused)
{
    (void)unused;
    paint_late(PER_THREAD, blocks[1], block_bytes, new_seed());
    FREE(pool, blocks[1], PER_THREAD);
}

static void let_a_neighbour_fill_the_pool(size_t bytes)
{
    pool = pool_limited(LIMIT_PAGES * PAGE, "");
    neighbour = test_worker_start();
    block_bytes = bytes;
    test_worker_call(neighbour, fill_the_pool, NULL);
    atomic_store(&pool->crowded, true);
}

static int naps_before_a_refusal(void)
{
    naps = 0;
    CHECK_STATUS(try_alloc(pool, PAGE, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    return naps;
}

SIM_TEST(a_request_that_only_scattered_blocks_keep_out_gets_the_next_hole)
{
    uint32_t seed = new_seed();
    let_a_neighbour_fill_the_pool(PAGE / 2);
    test_worker_call(neighbour, free_every_other_block, NULL);
    during_nap = free_one_more;
    char *block = ALLOC(pool, PAGE, PER_THREAD);
    CHECK_EQ(naps, 1);
    paint(PER_THREAD, block, PAGE, seed);
    check_intact(block, PAGE, seed);
}

SIM_TEST(a_refusal_comes_after_eight_naps_at_most)
{
    let_a_neighbour_fill_the_pool(PAGE / 2);
    test_worker_call(neighbour, free_every_other_block, NULL);
    CHECK_EQ(naps_before_a_refusal(), 8);
}

SIM_TEST(a_refusal_comes_at_once_where_no_hole_is_likely_to_open)
{
    let_a_neighbour_fill_the_pool(PAGE / 2);
    CHECK_EQ(naps_before_a_refusal(), 0); /* the pool is full */

    test_worker_call(neighbour, free_every_other_block, NULL);
    atomic_store(&pool->crowded, false);
    CHECK_EQ(naps_before_a_refusal(), 0); /* threads have only taken turns */

    test_worker_exit(neighbour);
    atomic_store(&pool->crowded, true);
    CHECK_EQ(naps_before_a_refusal(), 0); /* the other thread has gone */

    let_a_neighbour_fill_the_pool(LIMIT_PAGES * PAGE / MOST_BLOCKS);
    test_worker_call(neighbour, free_every_other_block, NULL);
    CHECK_EQ(naps_before_a_refusal(), 0); /* too many blocks would have to go */
}

/* ---- Blocks that change hands ---- */

enum { THREADS = 32, SLOTS = 32 * THREADS, MOST_IN_A_TURN = 32 };

static char *table[SLOTS];

static void replace_some_blocks(void *random)
{
    for (uint64_t left = 1 + random_below(random, MOST_IN_A_TURN); left; left--) {
        size_t bytes = random_size(random, 256, 4 * MIB);
        char **slot = &table[random_below(random, SLOTS)];
        FREE(pool, *slot, PER_THREAD);
        *slot = ALLOC(pool, bytes, PER_THREAD);
        CHECK_CUDA(forebay_sim_access(PER_THREAD, *slot, bytes, true));
    }
    stream_sync(PER_THREAD);
}

SIM_TEST(a_crowd_that_hands_blocks_over_seldom_misses_and_keeps_within_its_headroom)
{
    struct test_worker *workers[THREADS];
    forebay_stats before = {0};
    uint64_t random = 1;
    pool = pool_new("");
    atomic_store(&pool->crowded, true);
    for (int i = 0; i < THREADS; i++)
        workers[i] = test_worker_start();
    for (int lap = 0; lap < 2; lap++) {
        before = stats_of(pool);
        for (int turn = 0; turn < 1000; turn++)
            test_worker_call(workers[random_below(&random, THREADS)], replace_some_blocks, &random);
    }
    forebay_stats after = stats_of(pool);
    CHECK_LT(after.misses - before.misses, (after.allocs - before.allocs) / 25);
    CHECK_LE(after.peak_mapped_bytes, after.peak_live_bytes * 8 / 5 + 40 * MIB * THREADS + 64 * MIB);
    CHECK_OK(forebay_pool_validate(pool));
}
