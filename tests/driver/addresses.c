/* Where reservations and pages may lie, and the simulator's bound on addresses. */
#include "helpers.h"

TEST(a_page_of_any_multiple_of_2_mib_maps_at_any_multiple_of_2_mib)
{
    static const size_t sizes[] = {2 * MIB, 6 * MIB, 8 * MIB, 34 * MIB, 256 * MIB, 2 * MIB};
    char *first = reserve_addresses(GIB) + PAGE_BYTES, *at = first;
    for (size_t i = 0; i < COUNT_OF(sizes); at += sizes[i++])
        map_page(at, sizes[i], new_page(sizes[i]));
    test_fill(PTDS, first, (size_t)(at - first), 5);
    test_expect(PTDS, first, (size_t)(at - first), 5);
    CHECK_EQ(test_wrong_words(), 0);
    CHECK_CUDA(driver.cuMemUnmap((CUdeviceptr)first + sizes[0], sizes[1]));
    map_page(first + sizes[0] + PAGE_BYTES, 4 * MIB, new_page(4 * MIB));
}

static CUresult try_reserve(CUdeviceptr *start, size_t bytes, size_t alignment)
{
    return driver.cuMemAddressReserve(start, bytes, alignment, 0, 0);
}

SIM_TEST(the_address_setting_bounds_reservations_and_allocations_together)
{
    CUdeviceptr first = 0, more = 0;
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_ADDRESS_MIB, 1024), 0);
    CHECK_RESULT(try_reserve(&first, 2 * GIB, 0), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_CUDA(try_reserve(&first, 768 * MIB, 0));
    CHECK_RESULT(try_reserve(&more, 512 * MIB, 0), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_RESULT(driver.cuMemAlloc(&more, 512 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES), 0);
    CHECK_CUDA(driver.cuMemAlloc(&more, 256 * MIB));
    CHECK_RESULT(try_reserve(&more, PAGE_BYTES, 0), CUDA_ERROR_OUT_OF_MEMORY);
    map_page((void *)first, 64 * MIB, new_page(64 * MIB)); /* a mapping needs no further addresses */
    CHECK_CUDA(driver.cuMemUnmap(first, 64 * MIB));
    CHECK_CUDA(driver.cuMemAddressFree(first, 768 * MIB));
    CHECK_CUDA(try_reserve(&more, 768 * MIB, 0));
}

enum { PLACES = 4096 };

/* The first aligned run of that many unused places. */
static size_t lowest_fit(const bool used[PLACES], size_t places, size_t alignment)
{
    size_t first = 0;
    while (memchr(used + first, true, places))
        first += alignment;
    return first;
}

SIM_TEST(a_reservation_takes_the_lowest_place_that_fits_whatever_came_before)
{
    static bool used[PLACES];
    struct {
        size_t first, places;
    } held[64] = {0};
    uint64_t random = 1;
    CUdeviceptr base = 0, start = 0;
    CHECK_CUDA(try_reserve(&base, PAGE_BYTES, 0));
    CHECK_CUDA(driver.cuMemAddressFree(base, PAGE_BYTES));
    for (int step = 0; step < 5000; step++) {
        size_t i = test_random(&random) % COUNT_OF(held);
        if (held[i].places) {
            CHECK_CUDA(
                driver.cuMemAddressFree(base + held[i].first * PAGE_BYTES, held[i].places * PAGE_BYTES));
            memset(used + held[i].first, false, held[i].places);
            held[i].places = 0;
            continue;
        }
        size_t alignment = (size_t)1 << test_random(&random) % 4;
        held[i].places = 1 + test_random(&random) % 12;
        held[i].first = lowest_fit(used, held[i].places, alignment);
        CHECK_CUDA(try_reserve(&start, held[i].places * PAGE_BYTES, alignment * PAGE_BYTES));
        CHECK_EQ(start, base + held[i].first * PAGE_BYTES);
        memset(used + held[i].first, true, held[i].places);
    }
}
