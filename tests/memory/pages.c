/* Pages come in sizes: how full a pool gets round survivors, and that data outlasts every change of pages. */
#include "rig.h"

#include <stdio.h>
#include <stdlib.h>

struct list {
    size_t count;
    char *blocks[1 << 17];
};

static void add(struct list *list, char *block)
{
    CHECK_LT(list->count, COUNT_OF(list->blocks));
    list->blocks[list->count++] = block;
}

/* Asks for blocks until it is refused, and then frees the whole list. Returns how many parts in a hundred of
 * the limit were live at the refusal. */
static uint64_t fill_and_free(forebay_pool *pool, struct list *list, size_t request_bytes)
{
    for (void *block; forebay_alloc(pool, request_bytes, PER_THREAD, &block) == FOREBAY_OK;)
        add(list, block);
    check_refusal_is_true(pool, request_bytes);
    forebay_stats stats = stats_of(pool);
    while (list->count)
        FREE(pool, list->blocks[--list->count], PER_THREAD);
    fprintf(stderr, "%.1f%% full\n", 100.0 * (double)stats.live_bytes / (double)stats.limit_bytes);
    return (200 * stats.live_bytes / stats.limit_bytes + 1) / 2;
}

/* The same, once all but one block in every few have been freed at random. It ends the pool. */
static uint64_t fill_round_survivors(forebay_pool *pool, struct list *list, unsigned one_in,
                                     size_t request_bytes)
{
    uint64_t random = 1;
    for (size_t i = 0; i < list->count; i++)
        if (random_below(&random, one_in)) {
            FREE(pool, list->blocks[i], PER_THREAD);
            list->blocks[i] = NULL;
        }
    uint64_t percent = fill_and_free(pool, list, request_bytes);
    pool_end(pool);
    return percent;
}

SIM_TEST(large_requests_fill_a_pool_round_scattered_survivors)
{
    static struct list list;
    forebay_pool *pool = pool_limited(16 * GIB, "");
    for (uint64_t random = 2, live_bytes = 0; live_bytes < 12 * GIB;) {
        size_t bytes = MIB + random_below(&random, 5 * MIB);
        add(&list, ALLOC(pool, bytes, PER_THREAD));
        live_bytes += bytes;
    }
    CHECK_GE(fill_round_survivors(pool, &list, 2, 128 * MIB), 86);
}

SIM_TEST(large_requests_fill_a_pool_round_small_survivors)
{
    static struct list list;
    forebay_pool *pool = pool_limited(8 * GIB, "");
    while (list.count < 7 * GIB / (64 * KIB))
        add(&list, ALLOC(pool, 64 * KIB, PER_THREAD));
    CHECK_GE(fill_round_survivors(pool, &list, 50, 16 * MIB), 55);
}

/* A training script runs out of memory, empties its cache and tries a smaller batch. What it keeps from that
 * try must not hold large pages in place when it fills the pool again. */
SIM_TEST(a_pool_that_was_full_before_a_trim_gets_as_full_after_it)
{
    static struct list list;
    forebay_pool *pool = pool_limited(16 * GIB, "");
    fill_and_free(pool, &list, 128 * MIB);
    CHECK_OK(forebay_pool_trim(pool, 0));
    char *temporaries[40];
    for (size_t i = 0; i < COUNT_OF(temporaries); i++) {
        temporaries[i] = ALLOC(pool, 150 * MIB, PER_THREAD);
        add(&list, ALLOC(pool, 8 * MIB, PER_THREAD));
    }
    for (size_t i = 0; i < COUNT_OF(temporaries); i++)
        FREE(pool, temporaries[i], PER_THREAD);
    CHECK_LE(touched_bytes(pool) - stats_of(pool).live_bytes, 16 * GIB / 200);
    CHECK_GE(fill_and_free(pool, &list, 128 * MIB), 99);
    pool_end(pool);
}

/* ---- Pages of mixed sizes ---- */

struct column {
    char *ptr;
    size_t bytes;
    uint32_t seed;
    CUstream stream;
};

static void drop_column(forebay_pool *pool, struct column *column)
{
    if (!column->ptr)
        return;
    expect_paint(column->stream, column->ptr, column->bytes, column->seed);
    FREE(pool, column->ptr, column->stream);
    column->ptr = NULL;
}

/* Tides of small and of huge columns take turns in a full pool, on streams that run behind. So pages of each
 * size are wanted where the others lie, both busy and idle. */
TEST(data_outlasts_pages_of_mixed_sizes_that_move_and_are_made_again)
{
    struct column columns[96] = {0};
    forebay_pool *pool = pool_limited(4 * GIB, "");
    CUstream streams[] = {PER_THREAD, test_stream(), test_stream()};
    uint64_t random = 3, page_sizes = 0;
    for (int step = 0; step < 1200; step++) {
        struct column *column = &columns[random_below(&random, COUNT_OF(columns))];
        drop_column(pool, column);
        if (step % 150 == 149)
            test_sync();
        size_t bytes =
            step / 200 % 2 ? random_size(&random, 256 * KIB, 64 * MIB) : random_size(&random, 32 * MIB, GIB);
        CUstream stream = streams[random_below(&random, COUNT_OF(streams))];
        void *ptr = NULL;
        forebay_status status = forebay_alloc(pool, bytes, stream, &ptr);
        if (status) {
            CHECK_STATUS(status, FOREBAY_E_OUT_OF_MEMORY);
            if (test_simulated())
                check_refusal_is_true(pool, bytes);
            continue;
        }
        *column = (struct column){ptr, bytes, new_seed(), stream};
        paint(stream, ptr, bytes, column->seed);
        if (test_simulated())
            page_sizes |= power_of_two_floor(page_at(ptr).bytes);
    }
    CHECK_GT(stats_of(pool).pages_moved, 0);
    if (test_simulated()) {
        CHECK_GT(__builtin_popcountll(page_sizes), 1);
        CHECK_GT(forebay_sim_calls("cuMemRelease"), 0);
    }
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        drop_column(pool, &columns[i]);
    check_clean();
    CHECK_OK(try_alloc(pool, 4 * GIB, PER_THREAD));
    pool_end(pool);
}
