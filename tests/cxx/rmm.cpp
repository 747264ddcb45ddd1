// The RMM resources, called through RMM's own references. It is built against each of RMM's interfaces.
// RMM's containers call the CUDA runtime, so their cases need a real driver.
#include "modes.hpp"

#include <forebay/rmm.hpp>

#include <rmm/device_uvector.hpp>
#include <rmm/mr/per_device_resource.hpp>
#include <rmm/mr/statistics_resource_adaptor.hpp>
#include <rmm/resource_ref.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace
{

constexpr std::size_t usual_alignment = rmm::CUDA_ALLOCATION_ALIGNMENT;

void *allocate(rmm::device_async_resource_ref from, std::size_t bytes, CUstream stream = nullptr)
{
    return from.allocate(cuda::stream_ref{stream}, bytes, usual_alignment);
}

void deallocate(rmm::device_async_resource_ref from, void *ptr, std::size_t bytes, CUstream stream = nullptr)
{
    from.deallocate(cuda::stream_ref{stream}, ptr, bytes, usual_alignment);
}

} // namespace

MODE_TEST(resource_takes_stream_zero_as_the_unit_that_made_it_does)
{
    const forebay::pool pool("");
    const auto resource = std::make_unique<forebay::memory_resource>(pool);
    deallocate(*resource, allocate(*resource, 100), 100);
    CHECK_CALLS_ON_STREAM_ZERO(pool, 2);
}

MODE_TEST(resource_passes_named_streams_as_they_are)
{
    forebay::memory_resource resource("");
    for (CUstream stream : {FOREBAY_STREAM_LEGACY, FOREBAY_STREAM_PER_THREAD, test_stream()})
        deallocate(resource, allocate(resource, 100, stream), 100, stream);
    check_default_calls(resource.get_pool(), 2, 2);
    CHECK_EQ(resource.get_pool().stats().explicit_calls, 2);
}

MODE_TEST(resource_gives_null_for_zero_bytes)
{
    forebay::memory_resource resource;
    CHECK(allocate(resource, 0) == nullptr);
    deallocate(resource, nullptr, 0);
    CHECK(resource.get_pool() == forebay::pool::of_device());
}

MODE_TEST(full_pool_throws_rmm_out_of_memory_and_a_retry_succeeds)
{
    forebay::memory_resource resource(room_for_one);
    void *block = allocate(resource, only_block_bytes);
    const std::string refusal = thrown<rmm::out_of_memory>([&] { allocate(resource, mib); });
    CHECK_CONTAINS(refusal.c_str(), forebay_last_error());
    deallocate(resource, block, only_block_bytes);
    deallocate(resource, allocate(resource, mib), mib);
}

MODE_TEST(memory_behind_a_forbidden_fence_is_out_of_memory_too)
{
    thrown<rmm::out_of_memory>([] { forebay::detail::check_for_rmm(FOREBAY_E_FENCE_FORBIDDEN); });
}

MODE_TEST_WITH(driver_failure_is_not_thrown_as_out_of_memory, TEST_SIM_ONLY)
{
    forebay::memory_resource resource("");
    forebay_sim_fail("cuMemCreate", 1, CUDA_ERROR_ILLEGAL_ADDRESS, FOREBAY_SIM_FROM_THEN_ON);
    thrown<rmm::bad_alloc>([&] { allocate(resource, 64 * mib); });
}

MODE_TEST(free_on_another_threads_default_stream_waits_for_the_owner)
{
    forebay::memory_resource resource(room_for_one);
    void *block = allocate(resource, only_block_bytes, FOREBAY_STREAM_PER_THREAD);
    test_fill_late(FOREBAY_STREAM_PER_THREAD, block, only_block_bytes, 1);
    on_other_thread([&] { deallocate(resource, block, only_block_bytes, FOREBAY_STREAM_PER_THREAD); });
    check_reuse_is_ordered(resource.get_pool());
}

MODE_TEST(resources_are_equal_when_they_share_a_pool)
{
    std::optional<forebay::memory_resource> first(std::in_place, "");
    forebay::memory_resource copy = *first;
    CHECK(copy == *first);
    CHECK(copy == forebay::basic_memory_resource<forebay::default_stream::legacy>(copy.get_pool()));
    CHECK(copy != forebay::memory_resource(""));
    void *block = allocate(*first, 100);
    first.reset();
    deallocate(copy, block, 100);
    deallocate(copy, allocate(copy, 100), 100);
    CHECK_EQ(copy.get_pool().stats().frees, 2);
}

MODE_TEST(rmm_adaptor_stacks_on_the_resource)
{
    forebay::memory_resource resource("");
#if FOREBAY_RMM_HAS_BASE_CLASS
    rmm::mr::statistics_resource_adaptor<rmm::mr::device_memory_resource> counted(&resource);
#else
    rmm::mr::statistics_resource_adaptor counted(resource);
#endif
    deallocate(counted, allocate(counted, 1024), 1024);
    CHECK_EQ(counted.get_bytes_counter().peak, 1024);
    CHECK_EQ(resource.get_pool().stats().frees, 1);
}

MODE_TEST(pinned_block_is_the_hosts_as_soon_as_it_is_allocated)
{
    forebay::pinned_memory_resource resource(room_for_one);
    rmm::host_device_async_resource_ref both_sides(resource);
    CUstream stream = test_stream();
    void *block = both_sides.allocate(cuda::stream_ref{stream}, only_block_bytes, usual_alignment);
    thrown<rmm::out_of_memory>([&] { allocate(resource, mib); });
    test_fill_late(stream, block, only_block_bytes, 1);
    deallocate(resource, block, only_block_bytes, stream);

    auto *bytes = static_cast<unsigned char *>(allocate(resource, only_block_bytes, stream));
    memset(bytes, 7, only_block_bytes);
    test_sync();
    CHECK(std::vector<unsigned char>(bytes, bytes + only_block_bytes) ==
          std::vector<unsigned char>(only_block_bytes, 7));
    deallocate(resource, bytes, only_block_bytes, stream);
}

MODE_TEST(pinned_resource_refuses_a_pool_of_device_memory)
{
    const auto from_pool = [] { (void)forebay::pinned_memory_resource(forebay::pool("")); };
    CHECK_CONTAINS(thrown<forebay::error>(from_pool).c_str(), "backing=pinned");
    thrown<forebay::error>([] { (void)forebay::pinned_memory_resource("backing=plain"); });
    CHECK_EQ(forebay::pinned_memory_resource().get_pool().stats().backing, FOREBAY_BACKING_PINNED);
    static_assert(!cuda::has_property<forebay::memory_resource, cuda::mr::host_accessible>);
}

#if !FOREBAY_RMM_HAS_BASE_CLASS

MODE_TEST(resource_honours_or_refuses_an_alignment)
{
    forebay::memory_resource resource("");
    const cuda::stream_ref stream{test_stream()};
    for (std::size_t alignment = 1; alignment <= 2 * mib; alignment *= 2) {
        CHECK_EQ(reinterpret_cast<std::uintptr_t>(resource.allocate(stream, 300, alignment)) % alignment, 0);
        CHECK_EQ(reinterpret_cast<std::uintptr_t>(resource.allocate_sync(300, alignment)) % alignment, 0);
    }
    for (const std::size_t alignment : {std::size_t{48}, std::size_t{768}, 4 * mib})
        thrown<rmm::bad_alloc>([&] { (void)resource.allocate(stream, 300, alignment); });
}

MODE_TEST(synchronous_block_is_safe_on_any_stream)
{
    forebay::memory_resource resource(room_for_one);
    void *block = resource.allocate_sync(only_block_bytes);
    test_fill_late(FOREBAY_STREAM_DEFAULT, block, only_block_bytes, 1);
    resource.deallocate_sync(block, only_block_bytes);

    block = resource.allocate_sync(only_block_bytes);
    CUstream stream = test_stream();
    test_fill(stream, block, only_block_bytes, 2);
    test_sync();
    test_expect(stream, block, only_block_bytes, 2);
    CHECK_EQ(test_wrong_words(), 0);
}

MODE_TEST(synchronous_free_returns_after_the_work_on_stream_zero)
{
    forebay::memory_resource resource("");
    void *block = resource.allocate_sync(mib);
    test_hold(FOREBAY_STREAM_DEFAULT, 100);
    resource.deallocate_sync(block, mib);
    CHECK(test_stream_finishes(FOREBAY_STREAM_DEFAULT, 0));
}

#endif

MODE_TEST_WITH(documented_rmm_example_runs, TEST_GPU_ONLY)
{
    forebay::memory_resource resource("limit=8GiB");
#if FOREBAY_RMM_HAS_BASE_CLASS
    rmm::mr::set_current_device_resource(&resource); // RMM before 26.06
#else
    rmm::mr::set_current_device_resource(resource);
#endif
    rmm::device_uvector<int> column(1000, cuda::stream_ref{cudaStreamPerThread});

    const int seven = 7;
    column.set_element(999, seven, cuda::stream_ref{cudaStreamPerThread});
    CHECK_EQ(column.element(999, cuda::stream_ref{cudaStreamPerThread}), 7);
    CHECK_EQ(resource.get_pool().stats().live_blocks, 1);
}

MODE_TEST_WITH(device_buffer_may_be_destroyed_on_another_thread, TEST_GPU_ONLY)
{
    forebay::memory_resource resource(room_for_one);
    std::optional<rmm::device_buffer> buffer(std::in_place, only_block_bytes,
                                             cuda::stream_ref{cudaStreamPerThread}, resource);
    thrown<rmm::out_of_memory>([&] { buffer->resize(2 * only_block_bytes, buffer->stream()); });
    test_fill_late(FOREBAY_STREAM_PER_THREAD, buffer->data(), only_block_bytes, 1);
    on_other_thread([&] { buffer.reset(); });
    check_reuse_is_ordered(resource.get_pool());
}
