// Files that include this are compiled twice, with and without per-thread default streams, and both copies go
// into one program, once in each link order. Each copy's cases must see its own meaning of stream 0.
#ifndef FOREBAY_TESTS_CXX_MODES_HPP
#define FOREBAY_TESTS_CXX_MODES_HPP

#include "test.h"

#include <forebay/forebay.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <typeinfo>

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define MODE_TEST_WITH(name, flags) TEST_WITH(name##_ptds, flags)
#define CHECK_CALLS_ON_STREAM_ZERO(pool, calls) check_default_calls(pool, 0, calls)
#else
#define MODE_TEST_WITH(name, flags) TEST_WITH(name##_legacy, flags)
#define CHECK_CALLS_ON_STREAM_ZERO(pool, calls) check_default_calls(pool, calls, 0)
#endif
#define MODE_TEST(name) MODE_TEST_WITH(name, 0)

constexpr std::size_t mib = 1U << 20;

// A pool with room for one block of only_block_bytes, so that the next one must reuse its memory.
constexpr const char *room_for_one = "limit=4MiB";
constexpr std::size_t only_block_bytes = 4 * mib;

inline void check_default_calls(const forebay::pool &pool, std::uint64_t legacy, std::uint64_t per_thread)
{
    CHECK_EQ(pool.stats().legacy_calls, legacy);
    CHECK_EQ(pool.stats().per_thread_calls, per_thread);
}

// The message of what the call throws, which must be exactly that class.
template <class Exception, class Call> std::string thrown(Call call)
{
    try {
        call();
    } catch (const Exception &caught) {
        CHECK(typeid(caught) == typeid(Exception));
        return caught.what();
    }
    FAIL("nothing was thrown");
}

template <class Call> void on_other_thread(Call call)
{
    test_on_thread([](void *erased) { (*static_cast<Call *>(erased))(); }, &call);
}

// Fails the case if work that is still queued on the freed block can meet its next owner's.
inline void check_reuse_is_ordered(const forebay::pool &pool)
{
    CHECK_EQ(pool.stats().live_blocks, 0);
    CUstream stream = test_stream();
    void *next = nullptr;
    CHECK_OK((forebay_alloc)(pool.get(), only_block_bytes, stream, &next));
    test_fill(stream, next, only_block_bytes, 99);
    test_sync();
    test_expect(stream, next, only_block_bytes, 99);
    CHECK_EQ(test_wrong_words(), 0);
    CHECK_OK((forebay_free)(pool.get(), next, stream));
}

#endif
