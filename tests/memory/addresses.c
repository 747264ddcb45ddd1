/* A pool reserves addresses as it grows, makes do with few or none, and says so when they are the cause. */
#include "rig.h"

#include <stdlib.h>

TEST(hundreds_of_pools_each_serve_a_block)
{
    forebay_pool *pools[300];
    char *blocks[COUNT_OF(pools)];
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        pools[i] = pool_new("");
        blocks[i] = ALLOC(pools[i], KIB, PER_THREAD);
        paint(PER_THREAD, blocks[i], KIB, i);
    }
    if (test_simulated())
        CHECK_LE(forebay_sim_read(FOREBAY_SIM_RESERVED_BYTES), COUNT_OF(pools) * 8 * GIB);
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        expect_paint(PER_THREAD, blocks[i], KIB, i);
        FREE(pools[i], blocks[i], PER_THREAD);
        pool_end(pools[i]);
    }
    if (test_simulated())
        CHECK_EQ(forebay_sim_read(FOREBAY_SIM_RESERVED_BYTES), 0);
}

static void bound_addresses(uint64_t bytes)
{
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_ADDRESS_MIB, bytes / MIB), 0);
}

static void refuse_reservations(bool refuse, CUresult error)
{
    forebay_sim_fail("cuMemAddressReserve", refuse, error, FOREBAY_SIM_FROM_THEN_ON);
}

struct held {
    forebay_pool *pool;
    size_t count;
    struct byte_range blocks[512];
};

static bool take(struct held *held, size_t bytes)
{
    void *ptr = NULL;
    forebay_status status = forebay_alloc(held->pool, bytes, PER_THREAD, &ptr);
    if (status) {
        CHECK_STATUS(status, FOREBAY_E_OUT_OF_MEMORY);
        return false;
    }
    CHECK_LT(held->count, COUNT_OF(held->blocks));
    paint(PER_THREAD, ptr, bytes, held->count << 8);
    held->blocks[held->count++] = (struct byte_range){ptr, bytes};
    return true;
}

static void give_all(struct held *held)
{
    CHECK_OK(forebay_pool_validate(held->pool));
    while (held->count) {
        struct byte_range block = held->blocks[--held->count];
        expect_paint(PER_THREAD, block.ptr, block.bytes, held->count << 8);
        FREE(held->pool, block.ptr, PER_THREAD);
    }
    check_clean();
}

/* The variants begin with a small block, with a large one, or with both. */
TEST_EACH(most_of_a_small_address_space_can_be_filled, TEST_SIM_ONLY, 3)
{
    bound_addresses(3 * GIB);
    struct held held = {.pool = pool_new("")};
    CHECK(test_variant == 1 || take(&held, KIB));
    CHECK(test_variant == 0 || take(&held, 64 * MIB));
    while (take(&held, 64 * MIB)) {
    }
    CHECK_CONTAINS(forebay_last_error(), "addresses");
    CHECK_GT(stats_of(held.pool).live_bytes, 3 * GIB / 2);
    give_all(&held);
    pool_end(held.pool);
}

SIM_TEST(a_pool_that_has_met_only_large_blocks_has_addresses_for_a_small_one)
{
    bound_addresses(GIB);
    struct held held = {.pool = pool_new("")};
    CHECK(take(&held, 64 * MIB));
    CHECK(take(&held, KIB));
    give_all(&held);
    pool_end(held.pool);
}

SIM_TEST(addresses_that_hold_nothing_live_can_serve_one_larger_block)
{
    bound_addresses(4 * GIB);
    struct held held = {.pool = pool_new("")};
    CHECK(take(&held, KIB) && take(&held, 64 * MIB));
    give_all(&held);
    CHECK(take(&held, 3 * GIB));
    give_all(&held);
    pool_end(held.pool);
}

/* Drivers differ in the error that they give. */
TEST_EACH(a_driver_that_reserves_nothing_gives_chunks, TEST_SIM_ONLY, 3)
{
    static const CUresult errors[] = {CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_INVALID_VALUE,
                                      CUDA_ERROR_NOT_SUPPORTED};
    refuse_reservations(true, errors[test_variant]);
    struct held held = {.pool = pool_limited(256 * MIB, "")};
    CHECK(take(&held, KIB) && take(&held, 3 * MIB) && take(&held, 100 * MIB));
    give_all(&held);
    CHECK(take(&held, 256 * MIB));
    CHECK(!take(&held, 256));
    CHECK(!strstr(forebay_last_error(), "addresses")); /* the limit is the cause */
    give_all(&held);
    pool_end(held.pool);
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES), 0);
}

SIM_TEST(one_reservation_that_fails_is_tried_again_and_costs_no_chunk)
{
    forebay_pool *pool = pool_new("");
    forebay_sim_fail("cuMemAddressReserve", 1, CUDA_ERROR_OUT_OF_MEMORY, FOREBAY_SIM_ONCE);
    CHECK_OK(try_alloc(pool, 64 * MIB, PER_THREAD));
    CHECK(forebay_sim_failed_call());
    CHECK_EQ(forebay_sim_calls("cuMemAlloc"), 0);
    pool_end(pool);
}

SIM_TEST(chunks_and_pages_share_one_limit_and_each_makes_room_for_the_other)
{
    struct held held = {.pool = pool_limited(GIB, "")};
    refuse_reservations(true, CUDA_ERROR_OUT_OF_MEMORY);
    CHECK(take(&held, KIB) && take(&held, 300 * MIB));
    refuse_reservations(false, CUDA_SUCCESS);
    CHECK(take(&held, 400 * MIB));
    CHECK_GT(forebay_sim_calls("cuMemAlloc"), 0);
    CHECK_GT(forebay_sim_read(FOREBAY_SIM_MAPPED_BYTES), 0);
    CHECK(!take(&held, 400 * MIB));
    give_all(&held);
    CHECK(take(&held, GIB));
    give_all(&held);
    CHECK_OK(forebay_pool_trim(held.pool, 0));
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES), 0);
    pool_end(held.pool);
}

SIM_TEST(a_pool_that_needs_pages_names_the_addresses_as_the_cause_and_recovers)
{
    forebay_pool *pool = pool_new("exportable=on");
    refuse_reservations(true, CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_STATUS(try_alloc(pool, MIB, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_CONTAINS(forebay_last_error(), "addresses");
    CHECK_CONTAINS(forebay_last_error(), "exportable");
    CHECK_EQ(forebay_sim_calls("cuMemAlloc"), 0);
    refuse_reservations(false, CUDA_SUCCESS);
    CHECK_OK(try_alloc(pool, MIB, PER_THREAD));
    pool_end(pool);
}

SIM_TEST(a_full_device_is_not_blamed_on_addresses)
{
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_MEMORY_MIB, 1024), 0);
    struct held held = {.pool = pool_new("")};
    while (take(&held, 100 * MIB)) {
    }
    CHECK_EQ(held.count, 10);
    CHECK(!strstr(forebay_last_error(), "addresses"));
    give_all(&held);
    pool_end(held.pool);
}

static PFN_cuMemGetInfo_v3020 real_get_info;

/* An integrated GPU leaves the host's page cache out of its free bytes. */
static CUresult report_little_free(size_t *free_bytes, size_t *total_bytes)
{
    CUresult result = real_get_info(free_bytes, total_bytes);
    *free_bytes = MIB;
    return result;
}

BACKINGS_TEST(a_driver_that_reports_too_little_free_memory_causes_no_refusal, TEST_SIM_ONLY)
{
    real_get_info = driver.cuMemGetInfo;
    driver.cuMemGetInfo = report_little_free;
    struct held held = {.pool = pool_new("initial=64MiB")};
    size_t fit = 0;
    CHECK_OK(forebay_pool_largest_fit(held.pool, &fit));
    CHECK(take(&held, KIB) && take(&held, GIB) && take(&held, 4 * GIB));
    give_all(&held);
    pool_end(held.pool);
    driver.cuMemGetInfo = real_get_info;
}
