/* Calls from a thread whose exit hook has run. */
#include "base/process.h"
#include "test.h"

#include <pthread.h>

#define PTDS FOREBAY_STREAM_PER_THREAD

enum story { HOOK_FAILS, LANE_IS_RETIRED, STORIES };

static forebay_pool *pool;
static CUcontext context;

static void free_late(void *block)
{
    CHECK_CUDA(driver.cuCtxSetCurrent(context));
    CHECK_OK(forebay_free(pool, block, PTDS));
}

static void write_and_exit(void *block)
{
    pthread_key_t key = 0;
    void *own = NULL;
    CHECK_OK(forebay_alloc(pool, MIB, PTDS, &own));
    if (test_variant == LANE_IS_RETIRED) {
        CHECK_OK(forebay_free(pool, own, PTDS));
        CHECK_OK(forebay_pool_trim(pool, 0));
    }
    block = block ? block : own;
    test_fill_late(PTDS, block, MIB, 1);
    CHECK_EQ(pthread_key_create(&key, free_late), 0);
    CHECK_EQ(pthread_setspecific(key, block), 0);
    if (test_variant == HOOK_FAILS)
        forebay_sim_fail("cuEventRecord", 1, CUDA_ERROR_UNKNOWN, FOREBAY_SIM_ONCE);
}

TEST_EACH(a_late_free_waits_for_the_forgotten_stream_when_the_hook_closed_no_lane, TEST_SIM_ONLY, STORIES)
{
    CUstream stream = test_stream();
    void *block = NULL;
    context = test_use_device(0);
    CHECK_OK(forebay_pool_create("limit=2MiB", &pool));
    if (test_variant == LANE_IS_RETIRED)
        CHECK_OK(forebay_alloc(pool, MIB, stream, &block));
    test_on_thread(write_and_exit, block);
    CHECK_OK(forebay_alloc(pool, 2 * MIB, stream, &block));
    test_fill(stream, block, 2 * MIB, 2);
    test_sync();
    test_expect(stream, block, 2 * MIB, 2);
}

static void allocate_late(void *block)
{
    CHECK_OK(forebay_alloc(pool, 2 * MIB, PTDS, block));
}

static void arm_before_the_hook(void *block)
{
    void *own = NULL;
    CHECK(process_at_thread_exit(allocate_late, block));
    CHECK_OK(forebay_alloc(pool, 256, PTDS, &own));
    CHECK_OK(forebay_free(pool, own, PTDS));
}

SIM_TEST(a_block_from_a_late_call_comes_back_with_no_wide_fence)
{
    void *block = NULL;
    CHECK_OK(forebay_pool_create("limit=2MiB,fence=never", &pool));
    test_on_thread(arm_before_the_hook, &block);
    CHECK_OK(forebay_free(pool, block, PTDS));
    CHECK_OK(forebay_alloc(pool, 2 * MIB, PTDS, &block));
}
