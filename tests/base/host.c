/* Host memory. This file is built once for each allocator, which EXPECTED_ALLOCATOR names. */
#include "base/host.h"
#include "test.h"

#include <dlfcn.h>

static bool is_zero(const unsigned char *memory, size_t bytes)
{
    return bytes == 0 || (memory[0] == 0 && memcmp(memory, memory + 1, bytes - 1) == 0);
}

TEST_WITH(records_come_from_the_expected_allocator, TEST_BARE)
{
    CHECK_CONTAINS(host_allocator_name(), EXPECTED_ALLOCATOR);
}

#ifdef HAS_PROCESS_JEMALLOC
TEST_WITH(records_live_in_an_arena_of_their_own, TEST_BARE)
{
    int (*control)(const char *, void *, size_t *, void *, size_t) = dlsym(RTLD_DEFAULT, "mallctl");
    unsigned arena = 0;
    unsigned programs_arena = 0;
    size_t bytes = sizeof arena;
    void *record = host_alloc(64);
    CHECK_EQ(control("arenas.lookup", &arena, &bytes, &record, sizeof record), 0);
    CHECK_EQ(control("opt.narenas", &programs_arena, &bytes, NULL, 0), 0);
    CHECK_GE(arena, programs_arena);
    host_free(record, 64);
}
#endif

static void churn(int index, void *unused)
{
    (void)unused;
    uint64_t random = (uint64_t)index;
    for (int round = 0; round < 2000; round++) {
        size_t bytes = test_random(&random) % 40 * (round % 2 ? CACHE_LINE_BYTES : 24);
        unsigned char *memory = host_alloc(bytes);
        CHECK(memory && is_zero(memory, bytes));
        CHECK(!bytes || bytes % CACHE_LINE_BYTES || (uintptr_t)memory % CACHE_LINE_BYTES == 0);
        memset(memory, 0xFF, bytes);
        host_free(memory, bytes);
    }
}

TEST_WITH(reused_memory_is_zeroed_aligned_and_counted, TEST_BARE)
{
    test_on_threads(4, churn, NULL);
    CHECK_EQ(host_bytes_in_use(), 0);
}

TEST_WITH(growing_keeps_the_old_bytes_and_zeroes_the_new, TEST_BARE)
{
    unsigned char *memory = host_grow(NULL, 0, 100);
    memset(memory, 7, 100);
    memory = host_grow(memory, 100, 100000);
    CHECK(memory[0] == 7 && memory[99] == 7 && is_zero(memory + 100, 100000 - 100));
    CHECK_EQ(host_bytes_in_use(), 100000);
    host_free(memory, 100000);
}

TEST_WITH(the_nth_call_fails_once_and_loses_nothing, TEST_BARE)
{
    host_fail_nth(2);
    unsigned char *memory = host_alloc(8);
    memory[7] = 1;
    CHECK(!host_grow(memory, 8, 16));
    CHECK_EQ(host_fail_nth(5), 0);
    memory = host_grow(memory, 8, 16);
    CHECK_EQ(memory[7], 1);
    CHECK_EQ(host_fail_nth(0), 4);
    host_free(memory, 16);
}
