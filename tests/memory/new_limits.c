/* A running pool's limit can change, and another allocator's memory can count against it. */
#include "rig.h"

BACKINGS_TEST(a_higher_limit_serves_what_the_old_one_refused, 0)
{
    forebay_pool *pool = pool_new("limit=16MiB");
    CHECK_STATUS(try_alloc(pool, 32 * MIB, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_OK(forebay_pool_configure(pool, "limit=32MiB"));
    CHECK_OK(try_alloc(pool, 32 * MIB, PER_THREAD));
    CHECK_STATUS(try_alloc(pool, 64 * MIB, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_OK(forebay_pool_configure(pool, "headroom=1MiB"));
    CHECK_EQ(stats_of(pool).limit_bytes, 32 * MIB);
    CHECK_OK(forebay_pool_configure(pool, "limit=none"));
    CHECK_OK(try_alloc(pool, 64 * MIB, PER_THREAD));
    CHECK_EQ(stats_of(pool).limit_bytes, 0);
    pool_end(pool);
}

BACKINGS_TEST(a_lower_limit_gives_back_free_memory_once_its_work_has_ended, 0)
{
    forebay_pool *pool = pool_new("");
    CUstream stream = test_stream();
    uint32_t seed = new_seed();
    char *kept = ALLOC(pool, 16 * MIB, stream);
    char *freed = ALLOC(pool, 128 * MIB, stream);
    paint(stream, kept, 16 * MIB, seed);
    paint_late(stream, freed, 128 * MIB, new_seed());
    FREE(pool, freed, stream);
    CHECK_OK(forebay_pool_configure(pool, "limit=64MiB"));
    CHECK_LE(stats_of(pool).mapped_bytes, 64 * MIB);
    CHECK_STATUS(try_alloc(pool, 56 * MIB, stream), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_OK(try_alloc(pool, 40 * MIB, stream));
    check_intact(kept, 16 * MIB, seed);
    FREE(pool, kept, stream);
    CHECK_OK(forebay_pool_reset_peaks(pool)); /* which were reached under the old limit */
    pool_end(pool);
}

TEST(a_limit_below_what_is_live_is_refused_and_changes_nothing)
{
    forebay_pool *pool = pool_new("limit=64MiB");
    char *block = ALLOC(pool, 32 * MIB, PER_THREAD);
    CHECK_STATUS(forebay_pool_configure(pool, "fail_nth=1,limit=16MiB"), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_CONTAINS(forebay_last_error(), "32.00 MiB is live");
    CHECK_STATUS(forebay_pool_configure(pool, "limit=1MiB"), FOREBAY_E_BAD_OPTION);
    CHECK_STATUS(forebay_pool_configure(pool, "limit=48MiB,headroom=much"), FOREBAY_E_BAD_OPTION);
    CHECK_EQ(stats_of(pool).limit_bytes, 64 * MIB);
    CHECK_OK(try_alloc(pool, 32 * MIB, PER_THREAD));
    FREE(pool, block, PER_THREAD);
    pool_end(pool);
}

BACKINGS_TEST(external_memory_counts_against_the_limit_and_in_the_statistics, 0)
{
    forebay_pool *pool = pool_new("limit=64MiB");
    CHECK_OK(try_alloc(pool, 64 * MIB, PER_THREAD));
    CHECK_OK(forebay_external_add(pool, 40 * MIB));
    forebay_stats stats = stats_of(pool);
    CHECK_EQ(stats.external_bytes, 40 * MIB);
    CHECK_EQ(stats.mapped_bytes, 40 * MIB + stats.cached_bytes);
    CHECK_EQ(stats.peak_mapped_bytes, 64 * MIB);
    CHECK_EQ(stats.mapped_total_bytes, 104 * MIB);
    CHECK_STATUS(try_alloc(pool, 26 * MIB, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_CONTAINS(forebay_last_error(), "40.00 MiB in external memory");

    char *block = ALLOC(pool, 24 * MIB, PER_THREAD);
    CHECK_STATUS(forebay_external_add(pool, PAGE), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_STATUS(forebay_external_add(pool, SIZE_MAX), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_STATUS(forebay_external_remove(pool, 40 * MIB + 1), FOREBAY_E_INVALID);
    CHECK_EQ(stats_of(pool).external_bytes, 40 * MIB);
    CHECK_OK(forebay_external_remove(pool, 40 * MIB));
    CHECK_OK(try_alloc(pool, 40 * MIB, PER_THREAD));
    FREE(pool, block, PER_THREAD);
    pool_end(pool);
}

static forebay_oom_answer spill(forebay_pool *pool, size_t bytes, unsigned attempt, void *block)
{
    CHECK_EQ(bytes, 32 * MIB);
    if (attempt == 1)
        FREE(pool, block, PER_THREAD);
    return attempt == 1 ? FOREBAY_OOM_RETRY : FOREBAY_OOM_FAIL;
}

TEST(external_memory_runs_the_handler_and_never_overflows)
{
    forebay_pool *pool = pool_new("limit=64MiB,overflow=1GiB");
    char *block = ALLOC(pool, 48 * MIB, PER_THREAD);
    CHECK_STATUS(forebay_external_add(pool, 32 * MIB), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_EQ(stats_of(pool).overflow_allocs, 0);
    CHECK_OK(forebay_pool_set_oom_handler(pool, spill, block));
    CHECK_OK(forebay_external_add(pool, 32 * MIB));
    pool_end(pool);
}

SIM_TEST(a_pool_with_no_limit_leaves_the_device_room_for_external_memory)
{
    CUdeviceptr external;
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_MEMORY_MIB, 1024), 0);
    forebay_pool *pool = pool_new("");
    CHECK_OK(try_alloc(pool, 900 * MIB, PER_THREAD));
    CHECK_OK(forebay_external_add(pool, 512 * MIB));
    CHECK_CUDA(driver.cuMemAlloc(&external, 512 * MIB));
    CHECK_CUDA(driver.cuMemFree(external));
    pool_end(pool);
}

static void ask_or_make_room(int index, void *pool)
{
    if (index == 0) {
        CHECK_OK(try_alloc(pool, 16 * MIB, PER_THREAD));
        return;
    }
    while (!stats_of(pool).memory_waits)
        test_sleep_ms(1);
    CHECK_OK(test_variant ? forebay_external_remove(pool, 16 * MIB)
                          : forebay_pool_configure(pool, "limit=80MiB"));
}

TEST_EACH(more_room_wakes_a_request_that_waits, 0, 2)
{
    forebay_pool *pool = pool_new("limit=64MiB,wait=60s");
    CHECK_OK(forebay_external_add(pool, 16 * MIB));
    char *block = ALLOC(pool, 48 * MIB, PER_THREAD);
    test_on_threads(2, ask_or_make_room, pool);
    FREE(pool, block, PER_THREAD);
    pool_end(pool);
}

static void allocate_or_squeeze(int index, void *pool)
{
    uint64_t state = (uint64_t)index;
    for (int round = 0; round < scaled(300); round++) {
        forebay_stats stats = stats_of(pool);
        CHECK_LE(stats.mapped_bytes, stats.limit_bytes);
        size_t bytes = random_size(&state, KIB, 32 * MIB);
        forebay_status status = index == 0
                                    ? forebay_pool_configure(pool, round % 2 ? "limit=48M" : "limit=1G")
                                : index == 1 ? forebay_external_add(pool, bytes)
                                             : try_alloc(pool, bytes, PER_THREAD);
        CHECK(status == FOREBAY_OK || status == FOREBAY_E_OUT_OF_MEMORY);
        if (index == 1 && !status)
            CHECK_OK(forebay_external_remove(pool, bytes));
    }
}

BACKINGS_TEST(the_limit_holds_while_it_changes_under_other_threads, 0)
{
    forebay_pool *pool = pool_new("limit=1GiB");
    test_on_threads(5, allocate_or_squeeze, pool);
    CHECK_EQ(stats_of(pool).external_bytes, 0);
    CHECK_OK(forebay_pool_reset_peaks(pool));
    pool_end(pool);
}
