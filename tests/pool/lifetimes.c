/* Pools that end before their blocks, streams that end before theirs, and processes that end before all. */
#include "rig.h"

#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static uint64_t device_bytes(void)
{
    return test_simulated() ? forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES) : 0;
}

BACKINGS_TEST(a_destroyed_pools_blocks_stay_valid_and_its_memory_goes_with_the_last, 0)
{
    uint64_t before = device_bytes();
    forebay_pool *pool = pool_new("");
    CUstream stream = test_stream();
    uint32_t seed = new_seed();
    char *first = ALLOC(pool, 3 * MIB, stream), *last = ALLOC(pool, 1000, PER_THREAD);
    paint_late(stream, first, 3 * MIB, seed);
    CHECK_OK(forebay_pool_destroy(pool));

    CHECK_STATUS(try_alloc(pool, 256, stream), FOREBAY_E_SHUTDOWN);
    CHECK_STATUS(try_alloc(pool, 256, PER_THREAD), FOREBAY_E_SHUTDOWN);
    check_intact(first, 3 * MIB, seed);
    paint_late(stream, first, 3 * MIB, seed);
    FREE(pool, first, stream);
    CHECK_STATUS(forebay_free(pool, first, stream), FOREBAY_E_BAD_POINTER);
    paint_late(PER_THREAD, last, 1000, seed);
    FREE(pool, last, PER_THREAD);
    CHECK_EQ(device_bytes(), before);
}

struct late_free {
    forebay_pool *pool;
    char *blocks[8][50];
};

static void free_a_row(int index, void *argument)
{
    struct late_free *late = argument;
    for (size_t i = 0; i < COUNT_OF(late->blocks[0]); i++) {
        FREE(late->pool, late->blocks[index][i], PER_THREAD);
        if (index == 0 && i == 10)
            CHECK_OK(forebay_pool_destroy(late->pool));
    }
}

BACKINGS_TEST(a_pool_destroyed_amid_frees_is_released_exactly_once, TEST_SIM_ONLY)
{
    for (int lap = 0; lap < scaled(40); lap++) {
        uint64_t before = device_bytes();
        struct late_free late = {.pool = pool_new("")};
        for (size_t row = 0; row < COUNT_OF(late.blocks); row++)
            for (size_t i = 0; i < COUNT_OF(late.blocks[0]); i++)
                late.blocks[row][i] = ALLOC(late.pool, 4 * KIB, PER_THREAD);
        test_on_threads(COUNT_OF(late.blocks), free_a_row, &late);
        CHECK_EQ(device_bytes(), before);
    }
}

BACKINGS_TEST(destroy_waits_for_the_work_that_free_memory_is_behind, 0)
{
    uint64_t before = device_bytes();
    forebay_pool *pool = pool_new("");
    CUstream stream = test_stream();
    warm_lane(pool, stream);
    char *block = ALLOC(pool, 8 * MIB, stream);
    paint_late(stream, block, 8 * MIB, new_seed());
    FREE(pool, block, stream);
    stream_destroy(stream);
    pool_end(pool);
    CHECK_EQ(device_bytes(), before);
    CHECK_OK(forebay_pool_destroy(NULL));
}

SIM_TEST(free_on_the_origin_never_touches_a_dead_handle)
{
    forebay_pool *pool = pool_new("");
    CUstream stream = test_stream();
    char *block = ALLOC(pool, MIB, stream);
    stream_destroy(stream);
    forebay_sim_clear_calls();
    FREE(pool, block, FOREBAY_STREAM_ORIGIN);
    CHECK_EQ(forebay_sim_calls("cuStreamGetId") + forebay_sim_calls("cuEventRecord"), 0);
    CHECK_OK(forebay_thread_idle());
    CHECK_OK(forebay_pool_trim(pool, 0));
    CHECK_EQ(stats_of(pool).mapped_bytes, 0);
    pool_end(pool);
}

BACKINGS_TEST(a_refusal_leaves_no_cuda_error_behind, 0)
{
    forebay_pool *pool = pool_new("");
    CUstream stream = test_stream();
    size_t free_bytes = 0, total_bytes = 0;
    CHECK_CUDA(driver.cuMemGetInfo(&free_bytes, &total_bytes));
    CHECK_STATUS(try_alloc(pool, 2 * total_bytes, stream), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_EQ(stats_of(pool).peak_mapped_bytes, 0);

    uint32_t seed = new_seed();
    char *block = ALLOC(pool, MIB, stream);
    paint(stream, block, MIB, seed);
    check_intact(block, MIB, seed);
    FREE(pool, block, stream);
    pool_end(pool);
}

/* Two pools on one thread and one stream: the thread's shortcut to its lane must tell them apart. */
SIM_TEST(many_pools_serve_one_thread_side_by_side)
{
    forebay_pool *pools[20];
    char *blocks[COUNT_OF(pools)];
    CUstream streams[] = {PER_THREAD, test_stream(), LEGACY};
    for (size_t lap = 0; lap < 2 * COUNT_OF(streams); lap++) {
        CUstream stream = streams[lap % COUNT_OF(streams)];
        for (size_t i = 0; i < COUNT_OF(pools); i++) {
            pools[i] = pool_new("");
            blocks[i] = ALLOC(pools[i], 256 * (i + 1), stream);
        }
        for (size_t i = 0; i < COUNT_OF(pools); i++) {
            CHECK_EQ(stats_of(pools[i]).live_bytes, 256 * (i + 1));
            CHECK_STATUS(forebay_free(pools[i], blocks[(i + 1) % COUNT_OF(pools)], stream),
                         FOREBAY_E_BAD_POINTER);
        }
        for (size_t i = 0; i < COUNT_OF(pools); i++) {
            FREE(pools[i], blocks[i], stream);
            pool_end(pools[i]);
        }
    }
}

TEST_WITH(a_static_pool_and_late_threads_exit_cleanly_every_time, TEST_BARE | TEST_SLOW)
{
    char program[] = LATE_EXIT_PROGRAM;
    CHECK_EQ(setenv("FOREBAY_SIM_STRICT", "1", 1), 0);
    for (int run = 0; run < (test_simulated() ? scaled(1000) : 2); run++) {
        pid_t process = 0;
        int status = 0;
        CHECK_EQ(posix_spawn(&process, program, NULL, NULL, (char *[]){program, NULL}, environ), 0);
        CHECK_EQ(waitpid(process, &status, 0), process);
        if (status)
            FAIL("run %d ended with wait status 0x%x", run, status);
    }
}
