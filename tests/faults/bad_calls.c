/* A bad call gives a status and a message, and changes nothing. */
#include "rig.h"

#include <pthread.h>
#include <stdlib.h>

/* Each check leaves a message of another kind behind, so that a call that sets none is noticed. */
static void check_refused(forebay_status found, forebay_status wanted, int line)
{
    forebay_pool *pool = NULL;
    test_check_status(__FILE__, line, "the call", found, wanted);
    if (!*forebay_last_error() || strstr(forebay_last_error(), "stale_message"))
        test_fail(__FILE__, line, "the call left no message");
    CHECK_STATUS(forebay_pool_create("stale_message=1", &pool), FOREBAY_E_BAD_OPTION);
}

#define REFUSED(call, status) check_refused((call), (status), __LINE__)

static void check_unchanged(forebay_pool *pool, forebay_stats before)
{
    forebay_stats after = stats_of(pool);
    CHECK_EQ(after.live_bytes, before.live_bytes);
    CHECK_EQ(after.allocs, before.allocs);
    CHECK_EQ(after.frees, before.frees);
    CHECK_EQ(after.mapped_bytes, before.mapped_bytes);
    CHECK_OK(forebay_pool_validate(pool));
}

BACKINGS_TEST(only_the_start_of_a_live_block_can_be_freed, TEST_SIM_ONLY)
{
    forebay_pool *pool = pool_new(""), *other = pool_new("");
    CUstream streams[] = {PER_THREAD, LEGACY, test_stream(), FOREBAY_STREAM_ORIGIN, FOREBAY_STREAM_ALL};
    CUdeviceptr raw = 0;
    CHECK_CUDA(driver.cuMemAlloc(&raw, MIB));
    char *small = ALLOC(pool, KIB, PER_THREAD), *large = ALLOC(pool, 9 * MIB, PER_THREAD);
    char *foreign = ALLOC(other, KIB, PER_THREAD), *freed[COUNT_OF(streams)];
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        freed[i] = ALLOC(pool, KIB, PER_THREAD);
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        FREE(pool, freed[i], streams[i]);

    void *inside[] = {small + 1, small + 256, large + PAGE, large + 9 * MIB - 1};
    void *outside[] = {freed[0],
                       freed[1],
                       freed[2],
                       freed[3],
                       freed[4],
                       foreign,
                       (void *)raw,
                       &raw,
                       (void *)1,
                       (void *)256,
                       (void *)UINTPTR_MAX,
                       large + 512 * GIB,
                       (void *)((uintptr_t)small | (uintptr_t)1 << 63)};
    forebay_stats before = stats_of(pool);
    for (size_t s = 0; s < COUNT_OF(streams); s++) {
        for (size_t i = 0; i < COUNT_OF(inside); i++)
            REFUSED(forebay_free(pool, inside[i], streams[s]), FOREBAY_E_BAD_POINTER);
        for (size_t i = 0; i < COUNT_OF(outside); i++) {
            REFUSED(forebay_free(pool, outside[i], streams[s]), FOREBAY_E_BAD_POINTER);
            REFUSED(forebay_use(pool, outside[i], streams[s % 3]), FOREBAY_E_BAD_POINTER);
            REFUSED(forebay_block_find(pool, outside[i], NULL, NULL), FOREBAY_E_BAD_POINTER);
        }
    }
    check_unchanged(pool, before);
    FREE(pool, small, PER_THREAD);
    FREE(pool, large, PER_THREAD);
    FREE(other, foreign, PER_THREAD);
    pool_end(pool);
    pool_end(other);
}

enum { RACERS = 3, RACE_BLOCKS = 64 };

struct race {
    forebay_pool *pool;
    pthread_barrier_t barrier;
    char *blocks[RACE_BLOCKS];
    atomic_int wins[RACE_BLOCKS];
};

/* The first racer owns the blocks, so a lane's own free races with foreign ones. */
static void race_to_free(int index, void *argument)
{
    struct race *race = argument;
    CUstream stream = index == 2 ? FOREBAY_STREAM_ORIGIN : PER_THREAD;
    for (int lap = 1; lap <= scaled(400); lap++) {
        for (size_t i = 0; index == 0 && i < RACE_BLOCKS; i++)
            race->blocks[i] = ALLOC(race->pool, i % 8 ? KIB : 3 * MIB, PER_THREAD);
        pthread_barrier_wait(&race->barrier);
        for (size_t i = 0; i < RACE_BLOCKS; i++) {
            forebay_status status =
                index == 1 ? forebay_use(race->pool, race->blocks[i], LEGACY) : FOREBAY_OK;
            CHECK(status == FOREBAY_OK || status == FOREBAY_E_BAD_POINTER);
            status = forebay_free(race->pool, race->blocks[i], stream);
            CHECK(status == FOREBAY_OK || status == FOREBAY_E_BAD_POINTER);
            atomic_fetch_add_explicit(&race->wins[i], status == FOREBAY_OK, memory_order_relaxed);
        }
        pthread_barrier_wait(&race->barrier);
        for (size_t i = 0; index == 0 && i < RACE_BLOCKS; i++)
            CHECK_EQ(race->wins[i], lap);
    }
}

SIM_TEST(of_double_frees_that_race_exactly_one_succeeds)
{
    struct race race = {.pool = pool_new("")};
    CHECK_EQ(pthread_barrier_init(&race.barrier, NULL, RACERS), 0);
    test_on_threads(RACERS, race_to_free, &race);
    pthread_barrier_destroy(&race.barrier);
    pool_end(race.pool);
}

BACKINGS_TEST(sizes_that_would_overflow_are_refused_at_once, TEST_SIM_ONLY)
{
    static const size_t sizes[] = {SIZE_MAX,     SIZE_MAX - 254,   SIZE_MAX - 255,  SIZE_MAX - PAGE,
                                   SIZE_MAX / 2, SIZE_MAX / 2 + 1, (size_t)1 << 48, ((size_t)1 << 40) + 256};
    static const char *const options[] = {"", "limit=1GiB", "debug=on"};
    for (size_t k = 0; k < COUNT_OF(options); k++) {
        forebay_pool *pool = pool_new(options[k]);
        warm_lane(pool, PER_THREAD);
        forebay_stats before = stats_of(pool);
        forebay_sim_clear_calls();
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            void *ptr = NULL;
            REFUSED(forebay_alloc(pool, sizes[i], PER_THREAD, &ptr), FOREBAY_E_OUT_OF_MEMORY);
            REFUSED(forebay_alloc_aligned(pool, sizes[i], PAGE, LEGACY, &ptr), FOREBAY_E_OUT_OF_MEMORY);
            REFUSED(forebay_alloc_ready(pool, sizes[i], 0, &ptr), FOREBAY_E_OUT_OF_MEMORY);
        }
        CHECK_EQ(forebay_sim_calls("cuMemCreate"), 0);
        check_unchanged(pool, before);
        pool_end(pool);
    }
}

SIM_TEST(null_and_out_of_range_arguments_are_invalid)
{
    forebay_pool *pool = pool_new(""), *made = NULL;
    char *block = ALLOC(pool, KIB, LEGACY);
    forebay_stats before = stats_of(pool), unsized = {0};
    void *ptr = NULL;
    size_t bytes = 0;

    REFUSED(forebay_pool_create(NULL, NULL), FOREBAY_E_INVALID);
    REFUSED(forebay_default_pool(0, NULL), FOREBAY_E_INVALID);
    CHECK_NE(forebay_default_pool(-2, &made), FOREBAY_OK);
    REFUSED(forebay_default_pool(INT32_MAX, &made), FOREBAY_E_NO_DEVICE);
    REFUSED(forebay_alloc(NULL, 1, LEGACY, &ptr), FOREBAY_E_INVALID);
    REFUSED(forebay_alloc(pool, 1, LEGACY, NULL), FOREBAY_E_INVALID);
    REFUSED(forebay_alloc(pool, 1, FOREBAY_STREAM_ORIGIN, &ptr), FOREBAY_E_INVALID);
    REFUSED(forebay_alloc(pool, 1, FOREBAY_STREAM_ALL, &ptr), FOREBAY_E_INVALID);
    REFUSED(forebay_alloc_aligned(NULL, 1, 256, LEGACY, &ptr), FOREBAY_E_INVALID);
    REFUSED(forebay_alloc_aligned(pool, 1, 768, LEGACY, &ptr), FOREBAY_E_INVALID);
    REFUSED(forebay_alloc_aligned(pool, 1, 2 * PAGE, LEGACY, &ptr), FOREBAY_E_INVALID);
    REFUSED(forebay_alloc_ready(NULL, 1, 0, &ptr), FOREBAY_E_INVALID);
    REFUSED(forebay_alloc_ready(pool, 1, 3, &ptr), FOREBAY_E_INVALID);
    REFUSED(forebay_alloc_ready(pool, 1, 0, NULL), FOREBAY_E_INVALID);
    REFUSED(forebay_free(NULL, block, LEGACY), FOREBAY_E_INVALID);
    REFUSED(forebay_use(NULL, block, LEGACY), FOREBAY_E_INVALID);
    REFUSED(forebay_use(pool, block, FOREBAY_STREAM_ORIGIN), FOREBAY_E_INVALID);
    REFUSED(forebay_use(pool, block, FOREBAY_STREAM_ALL), FOREBAY_E_INVALID);
    REFUSED(forebay_block_find(NULL, block, NULL, NULL), FOREBAY_E_INVALID);
    REFUSED(forebay_pool_trim(NULL, 0), FOREBAY_E_INVALID);
    REFUSED(forebay_pool_configure(NULL, "headroom=0"), FOREBAY_E_INVALID);
    REFUSED(forebay_pool_set_access(NULL, 0, 1), FOREBAY_E_INVALID);
    CHECK_NE(forebay_pool_set_access(pool, -7, 1), FOREBAY_OK);
    CHECK_NE(forebay_pool_set_access(pool, 0, 0), FOREBAY_OK); /* its own device */
    REFUSED(forebay_pool_set_oom_handler(NULL, NULL, NULL), FOREBAY_E_INVALID);
    REFUSED(forebay_pool_stats(NULL, &before), FOREBAY_E_INVALID);
    REFUSED(forebay_pool_stats(pool, NULL), FOREBAY_E_INVALID);
    REFUSED(forebay_pool_stats(pool, &unsized), FOREBAY_E_INVALID);
    REFUSED(forebay_pool_reset_peaks(NULL), FOREBAY_E_INVALID);
    REFUSED(forebay_pool_largest_fit(NULL, &bytes), FOREBAY_E_INVALID);
    REFUSED(forebay_pool_largest_fit(pool, NULL), FOREBAY_E_INVALID);
    REFUSED(forebay_pool_lanes(pool, NULL, NULL), FOREBAY_E_INVALID);
    REFUSED(forebay_pool_blocks(pool, NULL, NULL), FOREBAY_E_INVALID);
    REFUSED(forebay_pool_validate(NULL), FOREBAY_E_INVALID);

    check_unchanged(pool, before);
    FREE(pool, block, LEGACY);
    pool_end(pool);
}

SIM_TEST(hostile_options_make_no_pool_and_change_none)
{
    enum { LONG_BYTES = 1 << 20 };
    char *endless = calloc(LONG_BYTES + 1, 1);
    CHECK(endless);
    memset(endless, '9', LONG_BYTES);
    for (size_t i = 0; i < strlen("headroom="); i++)
        endless[i] = "headroom="[i];
    const char *texts[] = {"limit",
                           "limit=",
                           "=1",
                           "limit=-1",
                           "limit=0",
                           "limit=1e400",
                           "limit=nan",
                           "limit=99999999999999999999",
                           "limit=17179869184GiB",
                           "limit=200%",
                           "limit=1GiBs",
                           "%s%n%s%n=%n",
                           "\xff\xfe=\x80",
                           "backing=vapour",
                           "page_size=3MiB",
                           "fail_nth=1,headroom=oops",
                           endless};
    forebay_pool *pool = pool_new("");
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        forebay_pool *made = NULL;
        REFUSED(forebay_pool_create(texts[i], &made), FOREBAY_E_BAD_OPTION);
        CHECK(!made);
        REFUSED(forebay_pool_configure(pool, texts[i]), FOREBAY_E_BAD_OPTION);
    }
    REFUSED(forebay_pool_configure(pool, "fail_nth=1,page_size=2MiB"), FOREBAY_E_BAD_OPTION);
    CHECK_OK(try_alloc(pool, 4 * MIB, LEGACY));
    pool_end(pool);
    free(endless);
}

SIM_TEST(options_at_the_far_end_of_their_range_do_not_wrap)
{
    static const char *const texts[] = {"limit=1000000GiB", "headroom=1000000GiB",
                                        "release_threshold=1000000GiB", "page_size=1GiB"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        forebay_pool *pool = pool_new(texts[i]);
        CHECK_OK(try_alloc(pool, 3 * MIB, LEGACY));
        CHECK_STATUS(try_alloc(pool, 81 * GIB, LEGACY), FOREBAY_E_OUT_OF_MEMORY);
        pool_end(pool);
    }
}

SIM_TEST(a_second_destroy_of_a_pool_with_live_blocks_releases_nothing)
{
    forebay_pool *pool = pool_new("");
    char *block = ALLOC(pool, MIB, LEGACY);
    paint(LEGACY, block, MIB, 1);
    CHECK_OK(forebay_pool_destroy(pool));
    (void)forebay_pool_destroy(pool);
    check_intact(block, MIB, 1);
    FREE(pool, block, LEGACY);
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES), 0);
}
