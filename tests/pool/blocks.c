/* Aligned and ready-now blocks, and finding a block from a pointer into it. */
#include "rig.h"

static char *alloc_ready(forebay_pool *pool, size_t bytes, size_t alignment)
{
    void *ptr = NULL;
    CHECK_OK(forebay_alloc_ready(pool, bytes, alignment, &ptr));
    CHECK_EQ((uintptr_t)ptr % max_u64(alignment, 256), 0);
    return ptr;
}

BACKINGS_TEST(a_ready_block_is_safe_on_any_stream_at_once, 0)
{
    CUstream writer = test_stream(), stranger = test_stream();
    CUstream frees[] = {writer, FOREBAY_STREAM_ORIGIN, FOREBAY_STREAM_ALL};
    forebay_pool *pool = pool_limited(4 * MIB, "");
    warm_lane(pool, writer);
    char *block = ALLOC(pool, 4 * MIB, writer);
    for (size_t i = 0; i < COUNT_OF(frees); i++) {
        paint_late(writer, block, 4 * MIB, new_seed());
        FREE(pool, block, frees[i]);
        uint32_t seed = new_seed();
        block = alloc_ready(pool, 4 * MIB, 0);
        paint(stranger, block, 4 * MIB, seed);
        check_intact(block, 4 * MIB, seed);
    }
    FREE(pool, block, FOREBAY_STREAM_ORIGIN);
    pool_end(pool);
}

BACKINGS_TEST(ready_blocks_wait_for_freed_memory_rather_than_grow_for_ever, TEST_SIM_ONLY)
{
    forebay_pool *pool = pool_new("headroom=16MiB");
    CUstream stream = test_stream();
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_LAG, 1000000), 0); /* only a wait ends the work */
    for (int i = 0; i < 200; i++) {
        char *block = alloc_ready(pool, 4 * MIB, 0);
        paint(stream, block, 4 * MIB, new_seed());
        FREE(pool, block, i % 2 ? stream : FOREBAY_STREAM_ORIGIN);
    }
    CHECK_GT(stats_of(pool).host_waits, 0);
    CHECK_LE(stats_of(pool).peak_mapped_bytes, 64 * MIB);
    pool_end(pool);
}

BACKINGS_TEST(a_ready_block_does_not_wait_while_there_is_headroom, 0)
{
    forebay_pool *pool = pool_new("headroom=1GiB");
    CUstream stream = test_stream();
    struct test_gate *gate = test_gate_close(stream);
    for (size_t shift = 0; shift <= 21; shift++) {
        char *block = alloc_ready(pool, 1000, (size_t)1 << shift);
        paint(stream, block, 1000, new_seed());
        FREE(pool, block, stream);
    }
    CHECK_EQ(stats_of(pool).host_waits, 0);
    test_gate_open(gate);
    pool_end(pool);
}

BACKINGS_TEST(the_padding_before_an_aligned_block_is_not_lost, TEST_SIM_ONLY)
{
    forebay_pool *pool = pool_limited(8 * MIB, "");
    for (int lap = 0; lap < 100; lap++) {
        void *aligned = NULL;
        char *small = ALLOC(pool, 256 + 256 * (size_t)lap, PER_THREAD);
        CHECK_OK(forebay_alloc_aligned(pool, 300, (size_t)1 << (9 + lap % 13), PER_THREAD, &aligned));
        CHECK_EQ((uintptr_t)aligned % ((size_t)1 << (9 + lap % 13)), 0);
        CHECK_EQ(stats_of(pool).live_bytes, 256 + 256 * lap + 512);
        FREE(pool, small, PER_THREAD);
        FREE(pool, aligned, PER_THREAD);
    }
    CHECK_OK(try_alloc(pool, 8 * MIB, PER_THREAD));
    pool_end(pool);
}

SIM_TEST(an_aligned_block_may_fill_the_limit)
{
    forebay_pool *pool = pool_limited(8 * MIB, "");
    void *block = NULL;
    CHECK_OK(forebay_alloc_aligned(pool, 8 * MIB, PAGE, PER_THREAD, &block));
    FREE(pool, block, PER_THREAD);
    FREE(pool, alloc_ready(pool, 8 * MIB, PAGE), FOREBAY_STREAM_ORIGIN);
    pool_end(pool);
}

BACKINGS_TEST(a_block_is_found_from_any_of_its_bytes_and_only_while_it_lives, TEST_SIM_ONLY)
{
    forebay_pool *pool = pool_new("");
    struct byte_range blocks[200];
    uint64_t random = 1;
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        blocks[i].bytes = random_size(&random, 1, 64 * MIB);
        blocks[i].ptr = ALLOC(pool, blocks[i].bytes, i % 2 ? PER_THREAD : LEGACY);
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        size_t offsets[] = {0, random_below(&random, blocks[i].bytes), blocks[i].bytes - 1};
        for (size_t k = 0; k < COUNT_OF(offsets); k++) {
            void *start = NULL;
            size_t bytes = 0;
            CHECK_OK(forebay_block_find(pool, blocks[i].ptr + offsets[k], &start, &bytes));
            CHECK_EQ(start, blocks[i].ptr);
            CHECK_EQ(bytes, blocks[i].bytes);
        }
        FREE(pool, blocks[i].ptr, PER_THREAD);
        for (size_t k = 0; k < COUNT_OF(offsets); k++)
            CHECK_STATUS(forebay_block_find(pool, blocks[i].ptr + offsets[k], NULL, NULL),
                         FOREBAY_E_BAD_POINTER);
    }
    pool_end(pool);
}

SIM_TEST(a_use_ends_with_its_block)
{
    forebay_pool *pool = pool_limited(PAGE, "");
    CUstream owner = test_stream(), user = test_stream();
    char *block = ALLOC(pool, PAGE, owner);
    CHECK_OK(forebay_use(pool, block, user));
    FREE(pool, block, owner);
    block = ALLOC(pool, PAGE, owner);
    test_sync();

    struct test_gate *gate = test_gate_close(user);
    FREE(pool, block, owner);
    CHECK_OK(try_alloc(pool, PAGE, owner));
    CHECK(test_stream_finishes(owner, 5000));
    test_gate_open(gate);
    pool_end(pool);
}
