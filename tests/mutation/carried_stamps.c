/* A stamp stays with its bytes wherever they go. In each case one stream's write is held up behind a gate,
 * the memory takes some way through a full pool, and its last owner must still come after that write. */
#include "base/host.h"
#include "inside.h"

enum { MOST_BLOCKS = 32 };

static forebay_pool *pool;
static CUstream writer, second, third;
static struct test_gate *gate;
static size_t limit_bytes, block_bytes;
static char *blocks[MOST_BLOCKS];

static void start(size_t limit)
{
    limit_bytes = limit;
    pool = pool_limited(limit, "fence=never");
    writer = test_stream();
    second = test_stream();
    third = test_stream();
    gate = test_gate_close(writer);
}

static void record_all(void)
{
    record_on(pool, writer);
    record_on(pool, second);
    record_on(pool, third);
}

/* On a new stream, which nothing orders after the writer. */
static char *take_and_write(size_t bytes)
{
    CUstream stream = test_stream();
    record_all();
    char *block = ALLOC(pool, bytes, stream);
    paint(stream, block, bytes, new_seed());
    return block;
}

static void finish(void)
{
    test_gate_open(gate);
    check_clean();
    CHECK_OK(forebay_pool_validate(pool));
}

/* ---- Through heaps, queues and the commons ---- */

static void take_all(CUstream stream)
{
    record_all();
    for (size_t i = 0; i < limit_bytes / block_bytes; i++)
        blocks[i] = ALLOC(pool, block_bytes, stream);
}

/* The first foreign free of a lane's blocks is not the usual one, so the first block is left unwritten. */
static void write_and_free_all(CUstream stream, bool writes)
{
    size_t count = limit_bytes / block_bytes;
    give_credit(pool, stream);
    for (size_t i = 0; i < count; i++) {
        if (writes && (i || count == 1))
            paint(stream, blocks[i], block_bytes, new_seed());
        FREE(pool, blocks[i], stream);
        if (i == 0)
            record_on(pool, stream);
    }
}

static void freed_by_its_owner(void)
{
    take_all(writer);
    write_and_free_all(writer, true);
}

static void freed_by_another_stream(void)
{
    take_all(second);
    write_and_free_all(writer, true);
}

static void reused_and_freed_elsewhere_untouched(void)
{
    freed_by_its_owner();
    take_all(writer);
    write_and_free_all(second, false);
}

static void taken_behind_a_wait_and_freed_elsewhere_untouched(void)
{
    freed_by_its_owner();
    take_all(second);
    write_and_free_all(third, false);
}

static void (*const ways[])(void) = {freed_by_its_owner, freed_by_another_stream,
                                     reused_and_freed_elsewhere_untouched,
                                     taken_behind_a_wait_and_freed_elsewhere_untouched};
static const size_t sizes[] = {PAGE / MOST_BLOCKS, PAGE, LARGE_BYTES};

TEST_EACH(a_block_of_any_size_keeps_its_stamp_on_every_way, TEST_SIM_ONLY, COUNT_OF(ways) * COUNT_OF(sizes))
{
    block_bytes = sizes[test_variant % COUNT_OF(sizes)];
    start(max_u64(block_bytes, PAGE));
    ways[test_variant / COUNT_OF(sizes)]();
    take_and_write(limit_bytes);
    finish();
}

SIM_TEST(what_is_left_of_a_split_block_keeps_its_stamp)
{
    block_bytes = PAGE;
    start(PAGE);
    freed_by_its_owner();
    ALLOC(pool, PAGE / 2, writer);
    take_and_write(PAGE / 2);
    finish();
}

/* ---- Back from an alloc that fails ---- */

TEST_EACH(memory_whose_wait_fails_goes_back_with_all_its_stamps, TEST_SIM_ONLY, 4)
{
    void *block = NULL;
    start(test_variant % 2 ? LARGE_BYTES : PAGE);
    CUstream streams[] = {writer, second};
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        blocks[i] = ALLOC(pool, limit_bytes / 2, streams[i]);
    paint(writer, blocks[0], limit_bytes / 2, new_seed());
    struct test_gate *second_gate = test_gate_close(second);
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        FREE(pool, blocks[i], streams[i]);
    record_all();
    forebay_sim_fail("cuStreamWaitEvent", 1, CUDA_ERROR_UNKNOWN, FOREBAY_SIM_ONCE);
    CHECK_STATUS(forebay_alloc(pool, limit_bytes, streams[test_variant / 2], &block), FOREBAY_E_CUDA);
    take_and_write(limit_bytes);
    test_gate_open(second_gate);
    finish();
}

SIM_TEST(a_span_that_its_lane_has_no_records_for_goes_back_with_its_stamp)
{
    uint64_t nth = 0;
    for (bool failed = true; failed;) {
        void *block = NULL;
        block_bytes = LARGE_BYTES;
        start(LARGE_BYTES);
        freed_by_its_owner();
        host_fail_nth(++nth);
        forebay_status status = forebay_alloc(pool, PAGE, writer, &block);
        failed = !host_fail_nth(0);
        CHECK(!status || failed);
        ALLOC(pool, limit_bytes - PAGE, writer); /* whose stamp would hide the loss of the span's */
        FREE(pool, block, second);
        take_and_write(PAGE);
        finish();
    }
    CHECK_GT(nth, 1);
}

/* ---- With pages that move ---- */

enum { PAGES = 6 };

static void free_page(size_t page, size_t busy_page)
{
    if (page == busy_page)
        paint(writer, blocks[page], PAGE, new_seed());
    FREE(pool, blocks[page], page == busy_page ? writer : second);
    record_all();
    stream_sync(second);
}

/* Page 1 moves to follow page 5. Page 4 then moves to where page 1 was, before page 2. */
TEST_EACH(a_block_on_moved_pages_waits_for_them_and_for_the_holes_beside_them, TEST_SIM_ONLY, 4)
{
    static const size_t freed[] = {1, 5, 2, 4};
    size_t busy_page = freed[test_variant];
    block_bytes = PAGE;
    start(PAGES * PAGE);
    take_all(second);
    for (size_t i = 0; i < COUNT_OF(freed) && i <= (size_t)test_variant; i += 2) {
        free_page(freed[i], busy_page);
        free_page(freed[i + 1], busy_page);
        CHECK(take_and_write(2 * PAGE) == blocks[i ? 1 : 5]);
    }
    finish();
}

SIM_TEST(the_rest_of_a_moved_page_keeps_its_stamps)
{
    block_bytes = PAGE;
    start(PAGES * PAGE);
    take_all(second);
    free_page(1, 1);
    free_page(5, 1);
    char *block = ALLOC(pool, PAGE + PAGE / 2, third);
    CHECK(take_and_write(PAGE / 2) == block + PAGE + PAGE / 2);
    finish();
}
