// The native PyTorch hook, called as PyTorch calls it. These cases need no PyTorch.
#include "test.h"

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <utility>

using graph_pool_id = std::pair<unsigned long long, unsigned long long>;

extern "C" {
void forebay_torch_start(forebay_pool *pool, int device, forebay_pool *(*other_pool)(int device),
                         void *c10_library);
void *forebay_torch_alloc(size_t bytes, int device, forebay_stream stream);
void forebay_torch_free(void *ptr, size_t bytes, int device, forebay_stream stream);
void forebay_torch_record_stream(void *ptr, forebay_stream stream);
void forebay_torch_empty_cache();
void forebay_torch_begin_capture(int device, graph_pool_id id, std::function<bool(forebay_stream)>);
void forebay_torch_end_capture(int device, graph_pool_id id);
}

namespace
{

constexpr size_t whole_bytes = size_t{16} << 20;

forebay_pool *make_pool(int device)
{
    forebay_pool *pool = nullptr;
    forebay_pool_create(("limit=16MiB,device=" + std::to_string(device)).c_str(), &pool);
    return pool;
}

forebay_pool *start()
{
    static forebay_pool *pool = make_pool(0);
    CHECK(pool != nullptr);
    forebay_torch_start(pool, 0, make_pool, nullptr);
    return pool;
}

forebay_stats stats_of(forebay_pool *pool)
{
    forebay_stats stats{};
    stats.size = sizeof stats;
    CHECK_OK(forebay_pool_stats(pool, &stats));
    return stats;
}

std::string failure_of_alloc(size_t bytes, int device)
{
    try {
        forebay_torch_free(forebay_torch_alloc(bytes, device, nullptr), bytes, device, nullptr);
    } catch (const std::runtime_error &error) {
        return error.what();
    }
    return "";
}

} // namespace

TEST(a_refusal_is_thrown_in_the_words_that_retrying_libraries_look_for)
{
    start();
    CHECK_EQ(failure_of_alloc(whole_bytes + 1, 0).find("CUDA out of memory."), 0);
    CHECK(failure_of_alloc(whole_bytes, 0).empty());
}

TEST(blocks_are_aligned_as_those_of_pytorchs_own_allocator)
{
    start();
    void *blocks[8];
    size_t bytes = 1;
    for (void *&block : blocks) {
        block = forebay_torch_alloc(bytes, 0, nullptr);
        CHECK_EQ(reinterpret_cast<uintptr_t>(block) % 512, 0);
        bytes += 200;
    }
    for (void *block : blocks)
        forebay_torch_free(block, 0, 0, nullptr);
    CHECK_EQ(failure_of_alloc(SIZE_MAX, 0).find("CUDA out of memory."), 0);
}

TEST(record_stream_takes_an_interior_pointer_and_delays_reuse)
{
    start();
    CUstream own = test_stream(), side = test_stream();
    auto *first = static_cast<char *>(forebay_torch_alloc(whole_bytes, 0, own));
    test_fill_late(side, first, whole_bytes, 1);
    forebay_torch_record_stream(first + 512, side);
    forebay_torch_free(first, whole_bytes, 0, own);

    void *second = forebay_torch_alloc(whole_bytes, 0, own);
    test_fill(own, second, whole_bytes, 2);
    test_sync();
    test_expect(own, second, whole_bytes, 2);
    forebay_torch_free(second, whole_bytes, 0, own);
}

TEST(record_stream_ignores_memory_that_is_not_the_pools)
{
    forebay_pool *pool = start();
    const uint64_t calls_before = stats_of(pool).explicit_calls; // cases may share a process
    int foreign = 0;
    forebay_torch_record_stream(&foreign, test_stream());
    forebay_torch_record_stream(nullptr, test_stream());
    CHECK_EQ(stats_of(pool).explicit_calls, calls_before);
}

TEST(a_capture_keeps_wide_fences_and_trims_away_until_it_ends)
{
    forebay_pool *pool = start();
    forebay_torch_empty_cache();
    const uint64_t fences_before = stats_of(pool).context_fences;
    forebay_torch_begin_capture(0, {1, 0}, nullptr);
    CHECK_OK(forebay_free(pool, forebay_torch_alloc(whole_bytes, 0, nullptr), FOREBAY_STREAM_ALL));
    forebay_torch_end_capture(0, {2, 0}); // never begun
    forebay_torch_empty_cache();
    CHECK(!failure_of_alloc(whole_bytes, 0).empty());
    CHECK_EQ(stats_of(pool).context_fences, fences_before);

    forebay_torch_end_capture(0, {1, 0});
    forebay_torch_empty_cache();
    CHECK_EQ(stats_of(pool).mapped_bytes, 0);
}

SIM_TEST(another_device_gets_its_own_pool_or_a_message)
{
    test_use_device(1);
    forebay_pool *pool = start();
    const uint64_t allocs_before = stats_of(pool).allocs;
    CHECK(failure_of_alloc(whole_bytes, 1).empty());
    CHECK_EQ(stats_of(pool).allocs, allocs_before);
    const std::string missing = failure_of_alloc(1, 7);
    CHECK_CONTAINS(missing.c_str(), "no pool for device 7");
}
