// Thrust's allocators, called as Thrust calls them. thrust_gpu.cu runs real algorithms on them.
#include "modes.hpp"

#include <forebay/thrust.hpp>

#include <thrust/memory.h>

#include <memory>
#include <new>

MODE_TEST(thrust_policy_takes_its_storage_on_its_own_stream)
{
    const forebay::pool pool(room_for_one);
    auto policy = forebay::par_nosync(pool);
    CHECK(thrust::cuda_cub::stream(policy) == FOREBAY_STREAM_DEFAULT);
    const auto storage = thrust::get_temporary_buffer<char>(policy, only_block_bytes);
    test_fill_late(FOREBAY_STREAM_DEFAULT, storage.first.get(), only_block_bytes, 1);
    thrust::return_temporary_buffer(policy, storage.first, storage.second);
    CHECK_CALLS_ON_STREAM_ZERO(pool, 2);
    check_reuse_is_ordered(pool);
}

MODE_TEST(thrust_allocator_keeps_its_pool_and_stream_when_rebound)
{
    const forebay::pool pool("");
    const auto of_chars = std::make_unique<forebay::allocator<char>>(pool);
    forebay::allocator<char>::rebind<double>::other of_doubles(*of_chars);
    const auto block = of_doubles.allocate(1024);
    CHECK_EQ(pool.stats().live_bytes, 1024 * sizeof(double));
    of_doubles.deallocate(block, 1024);
    CHECK_CALLS_ON_STREAM_ZERO(pool, 2);
    CHECK(of_doubles == forebay::allocator<double>(pool));
    CHECK(of_doubles != forebay::allocator<double>(pool, test_stream()));
    CHECK(of_doubles != forebay::allocator<double>());
}

MODE_TEST(vector_storage_on_an_explicit_stream_is_safe_on_stream_zero_too)
{
    const forebay::pool pool(room_for_one);
    CUstream stream = test_stream();
    forebay::allocator<char> allocator(pool, stream);
    auto block = allocator.allocate(only_block_bytes);
    test_fill_late(stream, block.get(), only_block_bytes, 1);
    allocator.deallocate(block, only_block_bytes);

    block = allocator.allocate(only_block_bytes);
    test_fill(FOREBAY_STREAM_DEFAULT, block.get(), only_block_bytes, 2);
    test_spin(FOREBAY_STREAM_DEFAULT, 100000000);
    test_expect(FOREBAY_STREAM_DEFAULT, block.get(), only_block_bytes, 2);
    allocator.deallocate(block, only_block_bytes);
    check_reuse_is_ordered(pool);
}

MODE_TEST(vector_storage_waits_for_stream_zero_of_the_thread_that_frees_it)
{
    const forebay::pool pool(room_for_one);
    CUstream stream = test_stream();
    forebay::allocator<char> allocator(pool, stream);
    const auto block = allocator.allocate(only_block_bytes);
    on_other_thread([&] {
        test_fill_late(FOREBAY_STREAM_DEFAULT, block.get(), only_block_bytes, 1);
        allocator.deallocate(block, only_block_bytes);
    });
    const forebay::buffer next(pool, only_block_bytes, stream); // no wide fence is needed to serve it
    test_fill(stream, next.data(), only_block_bytes, 2);
    test_sync();
    test_expect(stream, next.data(), only_block_bytes, 2);
    CHECK_EQ(test_wrong_words(), 0);
}

MODE_TEST(thrust_allocator_refuses_with_bad_alloc)
{
    const forebay::pool pool(room_for_one);
    forebay::allocator<double> allocator(pool);
    thrown<forebay::out_of_memory>([&] { allocator.allocate(mib); });
    thrown<std::bad_array_new_length>([&] { allocator.allocate(SIZE_MAX / sizeof(double) + 2); });
    CHECK_EQ(pool.stats().live_blocks, 0);
}
