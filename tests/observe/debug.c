/* debug=on: guards and poison that find bugs, and make none. The simulator fails a case that races. */
#include "observe/observe.h"
#include "observing.h"

#include <stdlib.h>

static const char *const backings[] = {"debug=on", "debug=on,backing=plain", "debug=on,backing=pinned",
                                       "debug=on,backing=managed"};

static uint32_t word_at(const char *ptr)
{
    uint32_t word = 0;
    test_sync();
    CHECK_OK(forebay_copy_sync(&word, ptr, sizeof word, PER_THREAD));
    return word;
}

SIM_TEST(a_pool_that_nothing_watches_has_no_observer)
{
    struct options options;
    struct context context;
    struct observer *observer = NULL;
    options_default(&options);
    CHECK_OK(context_current(&context));
    setenv("NVTX_INJECTION64_PATH", "libToolsInjection64.so", 1); /* a profiler's */
    observer_adapt_options(&options);
    CHECK_EQ(options.backing, FOREBAY_BACKING_VIRTUAL);
    CHECK_OK(observer_create(&options, &context, &observer));
    CHECK(!observer);
}

TEST_EACH(an_overrun_of_one_byte_is_reported_at_the_free, 0, COUNT_OF(backings))
{
    static const size_t sizes[] = {1, 1001, 1024, 2 * MIB};
    forebay_pool *pool = new_pool(backings[test_variant]);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        char *exact = take(pool, sizes[i], PER_THREAD);
        char *overrun = take(pool, sizes[i], PER_THREAD);
        CHECK_OK(forebay_fill(exact, 0, sizes[i], PER_THREAD));
        CHECK_OK(forebay_fill(overrun, 0, sizes[i] + 1, PER_THREAD));
        CHECK_STATUS(forebay_free(pool, overrun, PER_THREAD), FOREBAY_E_CORRUPTED);
        CHECK_CONTAINS(forebay_last_error(), "was overrun");
        CHECK_OK(forebay_free(pool, exact, PER_THREAD));
    }
    CHECK_EQ(stats_of(pool).live_blocks, 0);
    CHECK_OK(forebay_pool_destroy(pool));
}

TEST(an_overrun_that_is_still_queued_is_waited_for)
{
    forebay_pool *pool = new_pool("debug=on");
    CUstream streams[] = {PER_THREAD, FOREBAY_STREAM_LEGACY, test_stream()};
    CUstream frees[] = {streams[2], FOREBAY_STREAM_ORIGIN, streams[2]};
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        char *ptr = take(pool, 1000, streams[i]);
        test_fill_late(streams[i], ptr + 1100, 4, 1);
        CHECK_STATUS(forebay_free(pool, ptr, frees[i]), FOREBAY_E_CORRUPTED);
        CHECK_CONTAINS(forebay_last_error(), "at offset 1100");
    }
    CHECK_OK(forebay_pool_destroy(pool));
}

TEST(new_and_freed_blocks_hold_poison)
{
    forebay_pool *pool = new_pool("debug=on");
    CUstream stream = test_stream();
    char *neighbour = take(pool, 4096, stream);
    char *ptr = take(pool, 4096, stream);
    CHECK_EQ(word_at(ptr), UINT32_MAX);
    test_fill_late(stream, ptr, 4096, 1);
    test_expect(stream, ptr, 4096, 1);
    CHECK_OK(forebay_free(pool, ptr, stream));
    CHECK_EQ(word_at(ptr), UINT32_MAX);
    CHECK_EQ(word_at(ptr + 4092), UINT32_MAX);
    CHECK_OK(forebay_free(pool, neighbour, stream));
    CHECK_OK(forebay_pool_destroy(pool));
}

static void take_write_and_read(void *argument)
{
    struct errand *errand = argument;
    take_and_write(errand);
    test_spin(PER_THREAD, 50000000);
    test_expect(PER_THREAD, errand->ptr, errand->bytes, 1);
}

TEST(poison_never_lands_under_work_on_other_streams)
{
    forebay_pool *pool = new_pool("debug=on");
    CUstream stream = test_stream();
    CUstream reader = test_stream();
    struct test_worker *worker = test_worker_start();
    CUstream frees[] = {stream, PER_THREAD, FOREBAY_STREAM_ORIGIN, FOREBAY_STREAM_ALL};
    for (size_t i = 0; i < COUNT_OF(frees); i++) {
        struct errand errand = {pool, 4096, NULL};
        test_worker_call(worker, take_write_and_read, &errand);
        test_sleep_ms(test_simulated() ? 0 : 60); /* into the gap between the write and the read */
        CHECK_OK(forebay_free(pool, errand.ptr, frees[i]));
    }

    char *used = take(pool, 4096, stream);
    test_fill(stream, used, 4096, 2);
    CHECK_CUDA(driver.cuStreamWaitEvent(reader, test_record(stream), 0));
    CHECK_OK(forebay_use(pool, used, reader));
    test_spin(reader, 50000000);
    test_expect(reader, used, 4096, 2);
    CHECK_OK(forebay_free(pool, used, stream));
    CHECK_OK(forebay_free(pool, take(pool, 4096, stream), stream));

    char *orphan = take(pool, 4096, reader);
    test_fill_late(reader, orphan, 4096, 3);
    CHECK_CUDA(driver.cuStreamDestroy(reader));
    CHECK_OK(forebay_free(pool, orphan, FOREBAY_STREAM_ORIGIN));
    CHECK_EQ(test_wrong_words(), 0);
    test_worker_exit(worker);
    CHECK_OK(forebay_pool_destroy(pool));
}

static void use_the_pool(void *pool)
{
    CHECK_OK(forebay_free(pool, take(pool, 4096, PER_THREAD), PER_THREAD));
}

TEST_EACH(no_capture_is_broken_and_no_graph_reads_poison, 0, 2)
{
    forebay_pool *pool = new_pool("debug=on");
    CUstream stream = test_variant ? test_blocking_stream() : test_stream();
    char *input = take(pool, 4096, stream);
    test_fill(stream, input, 4096, 1);
    test_expect(stream, input, 4096, 1);

    test_capture_begin(stream);
    use_the_pool(pool);
    test_on_thread(use_the_pool, pool);
    char *scratch = take(pool, 4096, stream);
    test_fill(stream, scratch, 4096, 2);
    test_expect(stream, scratch, 4096, 2);
    test_expect(stream, input, 4096, 1);
    CHECK_OK(forebay_free(pool, scratch, stream));
    CHECK_OK(forebay_free(pool, input, stream));
    test_capture_end_and_run(stream);
    CHECK_EQ(test_wrong_words(), 0);
    CHECK_OK(forebay_pool_destroy(pool));
}
