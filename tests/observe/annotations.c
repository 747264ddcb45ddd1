/* What a pool tells compute-sanitizer, heard by fake_sanitizer.c. sanitizer.sh asks the real one. */
#include "observing.h"

#include <dlfcn.h>
#include <stdlib.h>

static bool (*reported)(const char *start, size_t bytes);

static forebay_pool *sanitized_pool(const char *options)
{
    void *tool = dlopen(FAKE_SANITIZER, RTLD_NOW);
    CHECK(tool);
    reported = (bool (*)(const char *, size_t))dlsym(tool, "fake_sanitizer_reports");
    setenv("NVTX_INJECTION64_PATH", FAKE_SANITIZER, 1);
    return new_pool(options);
}

SIM_TEST(only_the_bytes_asked_for_are_open_and_neighbours_are_apart)
{
    static const size_t sizes[] = {1001, 1024, 1024, 2 * MIB, 2 * MIB, 100 * MIB};
    forebay_pool *pool = sanitized_pool("initial=8MiB");
    CHECK_EQ(stats_of(pool).backing, FOREBAY_BACKING_PLAIN);
    char *blocks[COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        blocks[i] = take(pool, sizes[i], PER_THREAD);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        CHECK(!reported(blocks[i], sizes[i]));
        CHECK(reported(blocks[i] + sizes[i], 1));
        CHECK(reported(blocks[i] + sizes[i] + 255, 1));
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        CHECK_OK(forebay_free(pool, blocks[i], PER_THREAD));
        CHECK(reported(blocks[i], 1));
    }
    CHECK_OK(forebay_pool_destroy(pool));
    CHECK(!reported(blocks[0], 1));
}

SIM_TEST(a_block_closes_only_when_its_work_has_ended)
{
    forebay_pool *pool = sanitized_pool(NULL);
    CUstream stream = test_stream();
    char *own = take(pool, 4096, stream);
    test_fill_late(stream, own, 4096, 1);
    CHECK_OK(forebay_free(pool, own, stream));
    forebay_sim_host_access(own, 4096, true);

    struct errand errand = {pool, 4096, NULL};
    struct test_worker *worker = test_worker_start();
    test_worker_call(worker, take_and_write, &errand);
    CHECK_OK(forebay_free(pool, errand.ptr, stream));
    CHECK(!reported(errand.ptr, 4096));
    test_worker_exit(worker);
    CHECK_OK(forebay_pool_destroy(pool));
}

SIM_TEST(what_a_graph_uses_stays_open)
{
    forebay_pool *pool = sanitized_pool(NULL);
    CUstream stream = test_stream();
    test_capture_begin(stream);
    char *first = take(pool, 8192, stream);
    CHECK_OK(forebay_free(pool, first, stream));
    char *second = take(pool, 1001, stream);
    CHECK(!reported(second, 1001));
    for (size_t offset = 0; offset < 8192; offset += 16)
        CHECK(!reported(first + offset, 16));
    test_capture_end_and_run(stream);
    CHECK_OK(forebay_free(pool, second, stream));
    CHECK(!reported(second, 1001));
    CHECK_OK(forebay_pool_destroy(pool));
}

SIM_TEST(an_option_that_needs_mapped_pages_keeps_them)
{
    forebay_pool *pool = sanitized_pool("exportable=on");
    CHECK_EQ(stats_of(pool).backing, FOREBAY_BACKING_VIRTUAL);
    CHECK_OK(forebay_pool_destroy(pool));
}
