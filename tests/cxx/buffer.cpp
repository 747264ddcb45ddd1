// forebay::pool and forebay::buffer.
#include "modes.hpp"

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

extern "C" void destroy_stream(CUstream stream);

MODE_TEST(buffer_takes_stream_zero_as_its_own_unit_does)
{
    const forebay::pool pool("");
    forebay::buffer direct(pool, 100);
    // The linker keeps one copy of these templates for each type that they are given.
    const auto forwarded = std::make_unique<forebay::buffer>(pool, 100, nullptr);
    std::vector<forebay::buffer> emplaced;
    emplaced.emplace_back(pool, 100);
    CHECK_CALLS_ON_STREAM_ZERO(pool, 3);
    direct.free(nullptr);
    CHECK_CALLS_ON_STREAM_ZERO(pool, 4);
}

MODE_TEST(buffer_frees_once_however_it_is_moved)
{
    const forebay::pool pool("");
    {
        forebay::buffer first(pool, 1000), second(pool, 2000);
        void *kept = first.data();
        forebay::buffer moved(std::move(first));
        second = std::move(moved);
        CHECK_EQ(pool.stats().frees, 1);
        forebay::basic_buffer<forebay::default_stream::legacy> legacy(std::move(second));
        const forebay::basic_buffer<forebay::default_stream::per_thread> last(std::move(legacy));
        CHECK(last.data() == kept);
        CHECK_EQ(last.size(), 1000);
        CHECK_EQ(pool.stats().live_blocks, 1);
    }
    CHECK_EQ(pool.stats().frees, 2);
}

MODE_TEST(released_buffer_leaves_its_block_live)
{
    const forebay::pool pool("");
    void *block = forebay::buffer(pool, 100).release();
    CHECK_OK(forebay_free(pool.get(), block, nullptr));
}

MODE_TEST(empty_buffer_takes_every_call)
{
    const forebay::pool pool("");
    for (forebay::buffer &empty : std::vector<forebay::buffer>(1)) {
        empty.use(nullptr);
        empty.free();
        empty = forebay::buffer(pool, 0);
        CHECK(empty.data() == nullptr);
        empty.use(nullptr);
    }
    CHECK_EQ(pool.stats().live_blocks, 0);
}

MODE_TEST(buffer_destroyed_on_another_thread_waits_for_its_own_stream)
{
    const forebay::pool pool(room_for_one);
    std::optional<forebay::buffer> buffer(std::in_place, pool, only_block_bytes);
    test_fill_late(FOREBAY_STREAM_DEFAULT, buffer->data(), buffer->size(), 1);
    on_other_thread([&] { buffer.reset(); });
    check_reuse_is_ordered(pool);
}

MODE_TEST(buffer_outlives_its_stream)
{
    const forebay::pool pool(room_for_one);
    {
        CUstream stream = test_stream();
        const forebay::buffer buffer(pool, only_block_bytes, stream);
        test_fill_late(stream, buffer.data(), buffer.size(), 1);
        destroy_stream(stream);
    }
    check_reuse_is_ordered(pool);
}

MODE_TEST(buffer_waits_for_the_streams_that_use_it)
{
    const forebay::pool pool(room_for_one);
    {
        CUstream other = test_stream();
        const forebay::buffer buffer(pool, only_block_bytes);
        buffer.use(other);
        test_fill_late(other, buffer.data(), buffer.size(), 1);
    }
    check_reuse_is_ordered(pool);
}

MODE_TEST_WITH(last_buffer_of_a_dropped_pool_gives_its_memory_back, TEST_SIM_ONLY)
{
    const std::uint64_t before = forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES);
    forebay::buffer buffer(forebay::pool(""), 64 * mib);
    test_fill(FOREBAY_STREAM_DEFAULT, buffer.data(), 1000, 1);
    CHECK_GE(forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES), before + 64 * mib);
    buffer.free();
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES), before);
}

MODE_TEST(borrowed_pool_is_not_destroyed)
{
    const forebay::pool owner("");
    CHECK(forebay::pool(owner.get()) == owner);
    CHECK(forebay::buffer(owner, 100).data() != nullptr);
    CHECK(forebay::pool::of_device(0) != owner);
    CHECK(forebay::pool::of_device(0) == forebay::pool::of_device());
}

MODE_TEST(failures_are_exceptions_that_name_the_cause)
{
    CHECK_CONTAINS(thrown<forebay::error>([] { forebay::pool("limt=1GiB").trim(); }).c_str(), "limt");
    const forebay::pool pool(room_for_one);
    const std::string refusal =
        thrown<forebay::out_of_memory>([&] { forebay::buffer(pool, 8 * mib).free(); });
    CHECK(refusal == forebay_last_error());
}

MODE_TEST(refused_free_keeps_the_block)
{
    const forebay::pool pool("fence=never");
    forebay::buffer buffer(pool, 100);
    try {
        buffer.free(FOREBAY_STREAM_ALL);
    } catch (const std::exception &) {
        CHECK_EQ(buffer.size(), 100);
    }
    CHECK_EQ(pool.stats().live_blocks, 1);
    buffer.free();
    CHECK_EQ(pool.stats().live_blocks, 0);
}

MODE_TEST(destructor_reports_a_failed_free_to_the_handler)
{
    static forebay_status reported = FOREBAY_OK;
    forebay::on_free_failure = [](forebay_status status, const char *) noexcept { reported = status; };
    const forebay::pool pool("");
    {
        const forebay::buffer buffer(pool, 100);
        CHECK_OK(forebay_free(pool.get(), buffer.data(), nullptr));
    }
    CHECK_EQ(reported, FOREBAY_E_BAD_POINTER);
}

MODE_TEST(documented_buffer_example_runs)
{
    CUstream stream = test_stream();
    std::vector<float> host(1000, 1.0F);

    forebay::pool pool("limit=1GiB");
    forebay::buffer buffer(pool, 1000 * sizeof(float), stream);
    forebay::check(forebay_fill(buffer.data(), 0, buffer.size(), stream));
    forebay::check(forebay_copy_sync(host.data(), buffer.data<float>(), buffer.size(), stream));

    CHECK(host == std::vector<float>(1000, 0.0F));
}
