/* Frees from a key destructor, where the driver has forgotten the thread and the exit hook did not leave
 * its lane closed behind the old stream. */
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
