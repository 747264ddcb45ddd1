/* The heap and the owner map know nothing of locks, so they cannot assert that their callers hold one. The
 * linker's --wrap sends the calls here, which does that for every case of this program, in a build with
 * assertions. The cases of this file lead to the calls that are made only after a failure. */
#include "base/host.h"
#include "inside.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
void __real_owners_set(struct owners *owners, uint64_t address, uint64_t bytes, void *owner);
bool __real_heap_make_room(struct heap *heap);
void __real_heap_clear(struct heap *heap);

void __wrap_owners_set(struct owners *owners, uint64_t address, uint64_t bytes, void *owner)
{
    assert(!holds_no_lock_from(RANK_COMMONS)); /* the commons' lock, or that of the lanes' map */
    __real_owners_set(owners, address, bytes, owner);
}

bool __wrap_heap_make_room(struct heap *heap)
{
    assert_holds(RANK_CLAIMS);
    return __real_heap_make_room(heap);
}

void __wrap_heap_clear(struct heap *heap)
{
    assert_holds(RANK_CLAIMS);
    __real_heap_clear(heap);
}
/* NOLINTEND(bugprone-reserved-identifier) */

SIM_TEST(addresses_that_the_driver_will_not_take_back_stay_usable)
{
    forebay_pool *pool = pool_new("");
    char *block = ALLOC(pool, LARGE_BYTES, LEGACY);
    FREE(pool, block, LEGACY);
    forebay_sim_fail("cuMemAddressFree", 1, CUDA_ERROR_UNKNOWN, FOREBAY_SIM_ONCE);
    CHECK_OK(forebay_pool_trim(pool, 0));
    CHECK(ALLOC(pool, LARGE_BYTES, LEGACY) == block);
    FREE(pool, block, LEGACY);
    pool_end(pool);
}

SIM_TEST(a_free_block_that_the_commons_has_no_records_for_stays_with_its_lane)
{
    uint64_t nth = 0;
    for (bool failed = true; failed;) {
        forebay_pool *pool = pool_new("");
        CUstream stream = test_stream();
        char *blocks[16];
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            blocks[i] = ALLOC(pool, KIB, stream);
        give_credit(pool, stream);
        for (size_t i = 0; i < COUNT_OF(blocks); i += 2)
            FREE(pool, blocks[i], stream);
        host_fail_nth(++nth);
        bool whole = lanes_drain(pool->lanes);
        failed = !host_fail_nth(0);
        CHECK_EQ(whole, !failed);
        for (size_t i = 0; i < COUNT_OF(blocks); i += 2) {
            blocks[i] = ALLOC(pool, KIB, stream);
            CHECK_OK(forebay_pool_validate(pool));
        }
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            FREE(pool, blocks[i], stream);
        pool_end(pool);
    }
    CHECK_GT(nth, 1);
}
