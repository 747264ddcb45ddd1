// Real Thrust and CUB on a pool, with per-thread default streams. The CUDA runtime needs a real driver.
#include "modes.hpp"

#include <forebay/cub.hpp>
#include <forebay/thrust.hpp>

#include <cub/device/device_reduce.cuh>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>

#include <cstdint>
#include <utility>

using pooled_vector = thrust::device_vector<long, forebay::allocator<long>>;

TEST_WITH(documented_thrust_and_cub_examples_run, TEST_GPU_ONLY)
{
    cudaStream_t stream = test_stream();

    forebay::pool pool("limit=1GiB");
    thrust::device_vector<long, forebay::allocator<long>> values(100000,
                                                                 forebay::allocator<long>(pool, stream));
    thrust::sequence(forebay::par_nosync(pool, stream), values.begin(), values.end());
    long sum = thrust::reduce(forebay::par(pool, stream), values.begin(), values.end());

    CHECK_EQ(sum, 4999950000);
    const std::uint64_t allocs = pool.stats().allocs;
    CHECK_GE(allocs, 2);

    forebay::buffer total(pool, sizeof(long), stream);
    cudaError_t result = forebay::cub_allocator(pool).run(stream, [&](void *storage, size_t &bytes) {
        return cub::DeviceReduce::Sum(storage, bytes, values.data().get(), total.data<long>(), 1000, stream);
    });

    CHECK_EQ(result, cudaSuccess);
    CHECK_OK(forebay_copy_sync(&sum, total.data(), sizeof sum, stream));
    CHECK_EQ(sum, 499500);
    CHECK_EQ(pool.stats().allocs, allocs + 2);
    CHECK_EQ(pool.stats().live_blocks, 2);
}

TEST_WITH(vectors_keep_their_pool_as_they_grow_move_and_swap, TEST_GPU_ONLY)
{
    const forebay::pool first(""), second("");
    {
        pooled_vector one(10, 1, forebay::allocator<long>(first)),
            two(10, 2, forebay::allocator<long>(second));
        one.resize(100000, 3);
        CHECK_GE(first.stats().live_bytes, 100000 * sizeof(long));
        one.swap(two);
        CHECK(one[9] == 2 && two[9] == 1 && two[10] == 3);
        one = std::move(two);
        CHECK_EQ(one.size(), 100000);
    }
    CHECK_EQ(first.stats().live_blocks + second.stats().live_blocks, 0);
    CHECK_EQ(forebay::pool::of_device().stats().allocs, 0);
}

TEST_WITH(threads_share_a_small_pool_and_get_right_sums, TEST_GPU_ONLY)
{
    forebay::pool pool("limit=64MiB");
    const auto sum_vectors = [](int thread, void *shared) {
        const forebay::pool &from = *static_cast<forebay::pool *>(shared);
        for (long count = 1000; count < 300000; count += 9973) {
            pooled_vector values(count, forebay::allocator<long>(from));
            thrust::sequence(forebay::par_nosync(from), values.begin(), values.end(), long{thread});
            CHECK_EQ(thrust::reduce(forebay::par(from), values.begin(), values.end()),
                     count * (count - 1) / 2 + count * thread);
        }
    };
    test_on_threads(8, sum_vectors, &pool);
    CHECK_EQ(pool.stats().live_blocks, 0);
    CHECK_EQ(pool.stats().legacy_calls, 0);
}

TEST_WITH(algorithm_without_room_throws_and_leaves_cuda_usable, TEST_GPU_ONLY)
{
    const forebay::pool pool(room_for_one), other("");
    pooled_vector values(only_block_bytes / sizeof(long), 1, forebay::allocator<long>(pool));
    thrown<forebay::out_of_memory>(
        [&] { (void)thrust::reduce(forebay::par(pool), values.begin(), values.end()); });
    CHECK_EQ(thrust::reduce(forebay::par(other), values.begin(), values.end()), values.size());
}
