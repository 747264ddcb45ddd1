// CUB's caching allocator, with a bin for each power of two and no cap on its cache. With its defaults it
// would pass every block over 2 MiB to cudaMalloc.
#include "peers/peer.h"

#include <cuda_runtime.h>

#include <cub/util_allocator.cuh>

#include <cstdlib>
#include <memory>

namespace
{

std::unique_ptr<cub::CachingDeviceAllocator> cache;

const char *cache_open(const peer_setup * /*setup*/)
{
    constexpr unsigned bin_growth = 2;
    constexpr unsigned smallest_bin = 8;
    cache = std::make_unique<cub::CachingDeviceAllocator>(bin_growth, smallest_bin);
    const cudaError_t error = cudaSetDevice(0);
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

void cache_close()
{
    cache.reset();
}

void *cache_alloc(size_t bytes, forebay_stream stream)
{
    void *ptr = nullptr;
    return cache->DeviceAllocate(&ptr, bytes, stream) == cudaSuccess ? ptr : nullptr;
}

void cache_free(void *ptr, size_t /*bytes*/, forebay_stream /*stream*/)
{
    if (cache->DeviceFree(ptr) != cudaSuccess) {
        std::abort();
    }
}

} // namespace

const peer bench_peer = {cache_open, cache_close, cache_alloc, cache_free, nullptr};
