/* Free memory is found and reused, wherever it lies and whatever shape it has. */
#include "rig.h"

#include <stdio.h>

static void write_and_free(forebay_pool *pool, size_t bytes, CUstream stream)
{
    char *block = ALLOC(pool, bytes, stream);
    paint_late(stream, block, bytes, new_seed());
    FREE(pool, block, stream);
}

static void check_fits(forebay_pool *pool, size_t bytes, CUstream stream)
{
    uint32_t seed = new_seed();
    char *block = ALLOC(pool, bytes, stream);
    paint(stream, block, bytes, seed);
    check_intact(block, bytes, seed);
    FREE(pool, block, stream);
}

BACKINGS_TEST(what_the_pool_already_holds_does_not_block_a_larger_request, 0)
{
    forebay_pool *pool = pool_new("initial=256MiB,limit=1GiB");
    CHECK_EQ(stats_of(pool).mapped_bytes, 256 * MIB);
    check_fits(pool, GIB, PER_THREAD);
    pool_end(pool);

    CUstream takers[] = {PER_THREAD, test_stream()};
    for (size_t i = 0; i < COUNT_OF(takers); i++) {
        pool = pool_new("limit=1GiB");
        write_and_free(pool, 512 * MIB, PER_THREAD);
        check_fits(pool, 768 * MIB, takers[i]);
        pool_end(pool);
    }
}

BACKINGS_TEST(blocks_interleaved_on_two_streams_merge_into_one, 0)
{
    static const size_t sizes[] = {256 * KIB, 4 * MIB};
    CUstream streams[] = {test_stream(), test_stream()};
    for (size_t k = 0; k < COUNT_OF(sizes); k++) {
        forebay_pool *pool = pool_limited(64 * MIB, "");
        char *blocks[256];
        size_t count = (on_plain_backing() ? 48 : 64) * MIB / sizes[k]; /* chunks do not pack exactly */
        for (size_t i = 0; i < count; i++)
            blocks[i] = ALLOC(pool, sizes[k], streams[i % 2]);
        be_late(streams[0]);
        be_late(streams[1]);
        for (size_t i = 0; i < count; i++) {
            paint(streams[i % 2], blocks[i], sizes[k], new_seed());
            FREE(pool, blocks[i], streams[i % 2]);
        }
        check_fits(pool, 64 * MIB, streams[k]);
        pool_end(pool);
    }
}

TEST(pages_move_round_a_small_block_in_the_middle)
{
    CUstream owner = test_stream();
    CUstream takers[] = {owner, test_stream(), PER_THREAD};
    for (size_t i = 0; i < COUNT_OF(takers); i++) {
        forebay_pool *pool = pool_limited(258 * MIB, "");
        char *low = ALLOC(pool, 128 * MIB, owner);
        char *middle = ALLOC(pool, PAGE, owner);
        char *high = ALLOC(pool, 128 * MIB, owner);
        uint32_t seed = new_seed();
        paint(owner, middle, PAGE, seed);
        paint_late(owner, low, 128 * MIB, new_seed());
        paint(owner, high, 128 * MIB, new_seed());
        FREE(pool, low, owner);
        FREE(pool, high, owner);

        check_fits(pool, 256 * MIB, takers[i]);
        CHECK_GT(stats_of(pool).pages_moved, 0);
        check_intact(middle, PAGE, seed);
        FREE(pool, middle, owner);
        check_fits(pool, 258 * MIB, takers[i]);
        pool_end(pool);
    }
}

TEST(pages_move_behind_a_running_kernel_with_no_wait_on_the_host)
{
    enum { BLOCKS = 32 };
    forebay_pool *pool = pool_limited(BLOCKS * PAGE, "");
    CUstream owner = test_stream(), taker = test_stream();
    char *blocks[BLOCKS];
    for (uint32_t i = 0; i < BLOCKS; i++)
        blocks[i] = ALLOC(pool, PAGE, owner);
    struct test_gate *gate = test_gate_close(owner);
    for (uint32_t i = 0; i < BLOCKS; i++)
        paint(owner, blocks[i], PAGE, i);
    for (uint32_t i = 0; i < BLOCKS; i += 2)
        FREE(pool, blocks[i], owner);

    /* Each lap gathers the free pages anew, while their first addresses are still to be written. */
    size_t bytes = BLOCKS / 2 * PAGE;
    char *large = ALLOC(pool, bytes, taker);
    paint(taker, large, bytes, BLOCKS);
    for (uint32_t i = 1; i < BLOCKS; i += 4) {
        FREE(pool, large, taker);
        FREE(pool, blocks[i], owner);
        bytes += PAGE;
        large = ALLOC(pool, bytes, taker);
        paint(taker, large, bytes, BLOCKS);
    }
    CHECK_GE(stats_of(pool).pages_moved, BLOCKS / 2 - 1);
    CHECK_EQ(stats_of(pool).host_waits, 0);
    test_gate_open(gate);

    check_intact(large, bytes, BLOCKS);
    FREE(pool, large, taker);
    for (uint32_t i = 3; i < BLOCKS; i += 4) {
        check_intact(blocks[i], PAGE, i);
        FREE(pool, blocks[i], owner);
    }
    CHECK_OK(forebay_pool_trim(pool, 0));
    if (test_simulated())
        CHECK_EQ(forebay_sim_read(FOREBAY_SIM_MAPPED_BYTES), 0); /* the old addresses too */
    pool_end(pool);
}

/* Fills the pool with a page, and a block whose pages lay on both sides of that one. */
static char *gather_pages(forebay_pool *pool, size_t pages, char **pin)
{
    char *first = ALLOC(pool, pages / 2 * PAGE, PER_THREAD);
    *pin = ALLOC(pool, PAGE, PER_THREAD);
    char *last = ALLOC(pool, pages / 2 * PAGE, PER_THREAD);
    FREE(pool, first, PER_THREAD);
    FREE(pool, last, PER_THREAD);
    CHECK_OK(forebay_thread_idle());
    test_sync();
    return ALLOC(pool, pages * PAGE, PER_THREAD);
}

SIM_TEST(a_move_unmaps_nothing_and_a_trim_still_frees_the_moved_pages)
{
    enum { PAGES = 8 };
    char *pin;
    forebay_pool *pool = pool_limited((PAGES + 1) * PAGE, "");
    uint64_t device_bytes = forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES);
    char *large = gather_pages(pool, PAGES, &pin);
    CHECK_GT(stats_of(pool).pages_moved, 0);
    CHECK_EQ(forebay_sim_calls("cuMemUnmap"), 0);
    FREE(pool, large, PER_THREAD);
    CHECK_OK(forebay_pool_trim(pool, 0));
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES), device_bytes + PAGE);
    FREE(pool, pin, PER_THREAD);
    pool_end(pool);
}

TEST(an_address_that_a_page_has_left_can_be_given_another)
{
    enum { PAGES = 8 };
    char *pin;
    forebay_pool *pool = pool_limited((PAGES + 1) * PAGE, "");
    char *large = gather_pages(pool, PAGES, &pin);
    FREE(pool, large, PER_THREAD);

    /* The free pages are cut in two, so that those below the cut are best joined by the old addresses. */
    FREE(pool, pin, PER_THREAD);
    char *low = ALLOC(pool, (PAGES / 2 + 1) * PAGE, PER_THREAD);
    char *cut = ALLOC(pool, PAGE, PER_THREAD);
    uint32_t seed = new_seed();
    paint(PER_THREAD, cut, PAGE, seed);
    FREE(pool, low, PER_THREAD);
    check_fits(pool, PAGES * PAGE, PER_THREAD);
    check_intact(cut, PAGE, seed);
    if (test_simulated())
        CHECK_GT(forebay_sim_calls("cuMemUnmap"), 0);
    FREE(pool, cut, PER_THREAD);
    pool_end(pool);
}

SIM_TEST(small_blocks_of_many_streams_share_pages)
{
    enum { STREAMS = 64 };
    forebay_pool *pool = pool_limited(2 * PAGE, "");
    char *blocks[STREAMS];
    for (int i = 0; i < STREAMS; i++)
        blocks[i] = ALLOC(pool, KIB, test_stream());
    for (int i = 0; i < STREAMS; i++)
        FREE(pool, blocks[i], FOREBAY_STREAM_ORIGIN);
    pool_end(pool);
}

/* ---- Filling a pool ---- */

struct held {
    char *ptr;
    size_t bytes;
    uint32_t seed;
    CUstream stream;
};

static void release(forebay_pool *pool, const struct held *block)
{
    expect_paint(block->stream, block->ptr, block->bytes, block->seed);
    FREE(pool, block->ptr, block->stream);
}

/* Live bytes climb from half the limit to past it, under random frees. */
static void fill_at_random(uint64_t limit_bytes, size_t most_bytes, uint64_t random)
{
    enum { STEPS = 600 };
    static struct held blocks[STEPS];
    size_t count = 0;
    uint64_t live_bytes = 0;
    forebay_pool *pool = pool_limited(limit_bytes, "");
    CUstream streams[8] = {PER_THREAD};
    for (size_t i = 1; i < COUNT_OF(streams); i++)
        streams[i] = test_stream();

    for (uint64_t step = 0; step < STEPS; step++) {
        struct held block = {NULL, random_size(&random, 4 * KIB, most_bytes), new_seed(),
                             streams[random_below(&random, COUNT_OF(streams))]};
        while (count && live_bytes + block.bytes > limit_bytes / 2 + limit_bytes * step / STEPS * 3 / 4) {
            struct held *victim = &blocks[random_below(&random, count)];
            release(pool, victim);
            live_bytes -= victim->bytes;
            *victim = blocks[--count];
        }
        forebay_status status = forebay_alloc(pool, block.bytes, block.stream, (void **)&block.ptr);
        if (status == FOREBAY_E_OUT_OF_MEMORY) {
            check_refusal_is_true(pool, block.bytes);
            continue;
        }
        CHECK_OK(status);
        test_spin(block.stream, 20000);
        paint(block.stream, block.ptr, block.bytes, block.seed);
        live_bytes += block.bytes;
        blocks[count++] = block;
    }
    CHECK_GT(stats_of(pool).pages_moved, 0);
    CHECK_GT(stats_of(pool).refusals, 0);
    while (count)
        release(pool, &blocks[--count]);
    check_clean();
    pool_end(pool);
    for (size_t i = 1; i < COUNT_OF(streams); i++)
        stream_destroy(streams[i]);
}

TEST(a_pool_refuses_only_when_touched_pages_and_the_request_exceed_the_limit)
{
    for (int seed = 0; seed < (test_simulated() ? scaled(8) : 1); seed++) {
        fprintf(stderr, "seed %d\n", seed);
        fill_at_random(512 * MIB, 64 * MIB, seed);
        fill_at_random(32 * MIB, 8 * MIB, seed);
    }
}

BACKINGS_TEST(the_largest_fit_fits_and_little_more_does, TEST_SIM_ONLY)
{
    forebay_pool *pool = pool_limited(64 * MIB, "");
    char *blocks[16];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = ALLOC(pool, 3 * MIB, PER_THREAD);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        size_t fit = 0;
        FREE(pool, blocks[i * 7 % COUNT_OF(blocks)], PER_THREAD);
        CHECK_OK(forebay_pool_largest_fit(pool, &fit));
        CHECK_STATUS(try_alloc(pool, fit + 2 * PAGE, LEGACY), FOREBAY_E_OUT_OF_MEMORY);
        CHECK_OK(try_alloc(pool, fit, LEGACY));
    }
    pool_end(pool);
}
