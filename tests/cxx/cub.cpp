// forebay::cub_allocator, with the harness's kernels in the place of CUB's.
#include "modes.hpp"

#include <forebay/cub.hpp>

MODE_TEST(cub_storage_is_safe_until_the_algorithm_ends)
{
    const forebay::pool pool(room_for_one);
    int calls = 0;
    const cudaError_t result = forebay::cub_allocator(pool).run(nullptr, [&](void *storage, size_t &bytes) {
        CHECK_EQ(storage == nullptr, calls++ == 0);
        bytes = only_block_bytes;
        if (storage != nullptr)
            test_fill_late(FOREBAY_STREAM_DEFAULT, storage, bytes, 1);
        return cudaSuccess;
    });
    CHECK_EQ(result, cudaSuccess);
    CHECK_EQ(calls, 2);
    CHECK_CALLS_ON_STREAM_ZERO(pool, 2);
    check_reuse_is_ordered(pool);
}

MODE_TEST(cub_algorithm_that_needs_no_storage_still_runs)
{
    const forebay::pool pool("");
    bool ran = false;
    const cudaError_t result = forebay::cub_allocator(pool).run(nullptr, [&](void *storage, size_t &bytes) {
        bytes = 0;
        ran = storage != nullptr;
        return cudaSuccess;
    });
    CHECK(result == cudaSuccess && ran);
}

MODE_TEST(cub_failures_are_returned_and_leak_nothing)
{
    const forebay::pool pool(room_for_one);
    const forebay::cub_allocator allocator(pool);
    const auto needing = [](size_t needed) {
        return [needed](void *storage, size_t &bytes) {
            bytes = needed;
            return storage == nullptr ? cudaSuccess : cudaErrorLaunchFailure;
        };
    };
    CHECK_EQ(allocator.run(nullptr, needing(8 * mib)), cudaErrorMemoryAllocation);
    CHECK_EQ(allocator.run(nullptr, needing(100)), cudaErrorLaunchFailure);
    CHECK_EQ(pool.stats().live_blocks, 0);
}

MODE_TEST(cub_free_follows_the_stream_that_allocated)
{
    const forebay::pool pool(room_for_one);
    const forebay::cub_allocator allocator(pool);
    CUstream stream = test_stream();
    void *block = nullptr;
    CHECK_EQ(allocator.DeviceAllocate(&block, only_block_bytes, stream), cudaSuccess);
    test_fill_late(stream, block, only_block_bytes, 1);
    CHECK_EQ(allocator.DeviceFree(block), cudaSuccess);
    CHECK_EQ(allocator.DeviceFree(block), cudaErrorInvalidValue);
    check_reuse_is_ordered(pool);
}
