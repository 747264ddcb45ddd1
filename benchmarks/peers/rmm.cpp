// RMM's pool or arena, as the options say, over cudaMalloc. Each takes all that it needs up front, which is
// how they are meant to be used and where they fragment least.
#include "peers/peer.h"

#include <rmm/aligned.hpp>
#include <rmm/mr/arena_memory_resource.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

#include <optional>
#include <string>

namespace
{

constexpr size_t alignment = rmm::CUDA_ALLOCATION_ALIGNMENT;

std::optional<rmm::mr::pool_memory_resource> pool;
std::optional<rmm::mr::arena_memory_resource> arena;

const char *resource_open(const peer_setup *setup)
{
    static std::string failure;
    const bool limited = setup->limit_bytes != 0;
    const size_t bytes = rmm::align_down(limited ? setup->limit_bytes : setup->room_bytes, alignment);
    try {
        if (std::string(setup->options) == "arena") {
            arena.emplace(rmm::mr::cuda_memory_resource{}, bytes);
        } else {
            pool.emplace(rmm::mr::cuda_memory_resource{}, bytes,
                         limited ? std::optional<size_t>{bytes} : std::nullopt);
        }
        return nullptr;
    } catch (const std::exception &error) {
        failure = error.what();
        return failure.c_str();
    }
}

void resource_close()
{
    pool.reset();
    arena.reset();
}

void *resource_alloc(size_t bytes, forebay_stream stream)
{
    const cuda::stream_ref on{stream};
    try {
        return pool ? pool->allocate(on, bytes, alignment) : arena->allocate(on, bytes, alignment);
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
}

void resource_free(void *ptr, size_t bytes, forebay_stream stream)
{
    const cuda::stream_ref on{stream};
    if (pool) {
        pool->deallocate(on, ptr, bytes, alignment);
    } else {
        arena->deallocate(on, ptr, bytes, alignment);
    }
}

} // namespace

const peer bench_peer = {resource_open, resource_close, resource_alloc, resource_free, nullptr};
