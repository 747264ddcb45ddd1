/* Green contexts, and memory that several devices use. */
#include "rig.h"

#include <stdlib.h>

/* Drivers from 12.6 to 12.9 will not name such a stream's context, and later ones name the green one. */
TEST_EACH(a_green_contexts_stream_is_ordered_like_any_other, TEST_BARE, 2)
{
    if (test_variant)
        setenv("FOREBAY_SIM_DRIVER_VERSION", "12080", 1);
    test_use_device(0);
    CUstream green = test_green_stream();
    CUstream plain = test_stream();
    forebay_fence *fence = NULL;
    forebay_pool *pool = pool_limited(8 * MIB, "");
    char *block = ALLOC(pool, 8 * MIB, green);
    paint_late(green, block, 8 * MIB, 1);
    FREE(pool, block, green);
    block = ALLOC(pool, 8 * MIB, plain);
    paint(plain, block, 8 * MIB, 2);
    check_intact(block, 8 * MIB, 2);

    CHECK_OK(forebay_fill(block, 0, 256, green));
    CHECK_OK(forebay_fence_record(green, &fence));
    CHECK_OK(forebay_fence_wait(fence, plain));
    CHECK_OK(forebay_fence_destroy(fence));
    FREE(pool, block, plain);
    pool_end(pool);
}

/* Variant 0 has peer access, and variant 1 has none. */
TEST_EACH(with_peers_auto_other_devices_can_use_the_memory_as_they_can_cumemallocs, TEST_BARE | TEST_SIM_ONLY,
          2)
{
    setenv("FOREBAY_SIM_DEVICES", "2", 1);
    setenv("FOREBAY_SIM_PEER_ACCESS", test_variant ? "0" : "1", 1);
    test_use_device(0);
    forebay_pool *first = pool_new("device=0,peers=auto");
    char *from = ALLOC(first, MIB, LEGACY);
    test_use_device(1);
    forebay_pool *second = pool_new("device=1,peers=auto");
    char *to = ALLOC(second, MIB, LEGACY);
    CHECK_EQ(stats_of(first).backing, test_variant ? FOREBAY_BACKING_PLAIN : FOREBAY_BACKING_VIRTUAL);
    if (!test_variant)
        test_fill(LEGACY, from, MIB, 1);
    CHECK_CUDA(driver.cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, MIB, LEGACY));
    test_sync();
}

TEST_WITH(forebay_copy_joins_pages_of_devices_that_have_no_peer_access, TEST_BARE | TEST_SIM_ONLY)
{
    setenv("FOREBAY_SIM_DEVICES", "2", 1);
    setenv("FOREBAY_SIM_PEER_ACCESS", "0", 1);
    test_use_device(1);
    char *to = ALLOC(pool_new("device=1"), MIB, LEGACY);
    test_use_device(0);
    char *from = ALLOC(pool_new("device=0"), MIB, LEGACY);
    test_fill(LEGACY, from, MIB, 1);
    CHECK_OK(forebay_copy_sync(to, from, MIB, LEGACY));
    test_use_device(1);
    test_expect(LEGACY, to, MIB, 1);
}
