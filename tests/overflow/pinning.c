/* How host memory is pinned, and how much the host is asked for. The kernel's files are made up here. */
#include "rig.h"

#include <stdio.h>
#include <sys/mman.h>

struct made_up_file {
    const char *path, *text;
};

static const struct made_up_file *files; /* up to one with no path; NULL for the real ones */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
FILE *__real_fopen(const char *path, const char *mode);
FILE *__wrap_fopen(const char *path, const char *mode);

FILE *__wrap_fopen(const char *path, const char *mode)
{
    if (!files || (strncmp(path, "/proc/", 6) != 0 && strncmp(path, "/sys/", 5) != 0))
        return __real_fopen(path, mode);
    for (const struct made_up_file *file = files; file->path; file++)
        if (strcmp(file->path, path) == 0)
            return fmemopen((void *)file->text, strlen(file->text), "r");
    return NULL;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#define LARGE_MACHINE                                                                         \
    {                                                                                         \
        "/proc/meminfo", "MemTotal:  67108864 kB\nMemFree: 1 kB\nMemAvailable: 60000000 kB\n" \
    }

/* Each has 1 GiB in all, of which 164 MiB are free or in file pages. */
static const struct made_up_file machines[][8] = {
    {{"/proc/meminfo", "MemTotal:  1048576 kB\nMemFree: 1 kB\nMemAvailable: 167936 kB\n"}},
    {LARGE_MACHINE, /* version 2, bounded by a group above its own */
     {"/proc/self/cgroup", "0::/jobs/one\n"},
     {"/sys/fs/cgroup/jobs/one/memory.max", "max\n"},
     {"/sys/fs/cgroup/jobs/memory.max", "1073741824\n"},
     {"/sys/fs/cgroup/jobs/memory.current", "1006632960\n"},
     {"/sys/fs/cgroup/jobs/memory.stat", "anon 5\ninactive_file 52428800\nactive_file 52428800\n"}},
    {LARGE_MACHINE, /* version 1, in a container that sees its own group at the root */
     {"/proc/self/cgroup", "5:devices:/docker/abc\n4:memory:/docker/abc\n0::/\n"},
     {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "1073741824\n"},
     {"/sys/fs/cgroup/memory/memory.usage_in_bytes", "1006632960\n"},
     {"/sys/fs/cgroup/memory/memory.stat",
      "active_file 7\ntotal_inactive_file 104857600\ntotal_active_file 0\n"}},
};

TEST_EACH(overflow_takes_only_what_the_machine_and_the_cgroup_can_spare, TEST_SIM_ONLY, COUNT_OF(machines))
{
    files = machines[test_variant];
    forebay_sim_clear_calls();
    forebay_pool *pool = pool_limited(PAGE, "overflow=50%");
    CHECK_EQ(stats_of(pool).overflow_limit_bytes, 512 * MIB);
    CHECK_STATUS(try_alloc(pool, 102 * MIB, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_CONTAINS(forebay_last_error(), "limit 2.00 MiB");
    CHECK_CONTAINS(forebay_last_error(), "overflow limit 512.00 MiB");
    CHECK_CONTAINS(forebay_last_error(), "can spare 100.00 MiB");
    CHECK_EQ(forebay_sim_calls("cuMemHostAlloc"), 0);
    CHECK_OK(try_alloc(pool, 100 * MIB, PER_THREAD));
    pool_end(pool);
    files = NULL;
}

static bool is_resident(void *page)
{
    unsigned char state = 0;
    return mincore(page, 1, &state) == 0 && state & 1;
}

static const char *const host_pools[] = {"limit=2MiB,overflow=256MiB", "backing=pinned"};

TEST_EACH(registered_pages_serve_the_host_and_kernels_and_go_with_a_trim, 0, COUNT_OF(host_pools))
{
    enum { BYTES = 70 << 20 }; /* enough for several threads to touch */
    uint32_t seed = new_seed();
    void *block = NULL;
    if (test_simulated())
        CHECK_EQ(forebay_sim_set(FOREBAY_SIM_HOST_POINTERS, 1), 0);
    forebay_pool *pool = pool_new(host_pools[test_variant]);
    CHECK_OK(forebay_alloc_ready(pool, BYTES, 0, &block));
    char *last_page = (char *)block + BYTES - 64 * KIB;
    if (test_simulated()) {
        CHECK_EQ(forebay_sim_calls("cuMemHostRegister"), 1);
        CHECK(is_resident(last_page));
    }
    CHECK_OK(forebay_fill_sync(last_page, 7, 4, PER_THREAD));
    CHECK_EQ(last_page[3], 7);
    paint_late(PER_THREAD, block, BYTES, seed);
    expect_paint(PER_THREAD, block, BYTES, seed);
    FREE(pool, block, PER_THREAD);
    CHECK_OK(forebay_pool_trim(pool, 0));
    CHECK(!test_simulated() || !is_resident(last_page));
    pool_end(pool);
}

SIM_TEST(a_driver_that_will_not_register_is_asked_once_and_then_allocates)
{
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_HOST_POINTERS, 1), 0);
    forebay_sim_clear_calls();
    forebay_sim_fail("cuMemHostRegister", 1, CUDA_ERROR_NOT_SUPPORTED, FOREBAY_SIM_FROM_THEN_ON);
    forebay_pool *pool = pool_new(host_pools[0]);
    CHECK_OK(try_alloc(pool, 4 * MIB, PER_THREAD));
    CHECK_OK(try_alloc(pool, 16 * MIB, PER_THREAD));
    CHECK_EQ(forebay_sim_calls("cuMemHostRegister"), 1);
    CHECK_EQ(forebay_sim_calls("cuMemHostAlloc"), 2);
    pool_end(pool);
}

SIM_TEST(registered_pages_go_back_to_the_host_after_a_reset)
{
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_HOST_POINTERS, 1), 0);
    forebay_pool *pool = pool_new(host_pools[0]);
    char *block = ALLOC(pool, 4 * MIB, PER_THREAD);
    test_reset_device(0);
    CHECK(is_resident(block));
    CHECK_STATUS(forebay_pool_trim(pool, 0), FOREBAY_E_CONTEXT_LOST);
    CHECK(!is_resident(block));
    FREE(pool, block, PER_THREAD);
    pool_end(pool);
}
