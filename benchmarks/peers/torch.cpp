// PyTorch's caching allocator, through libc10_cuda alone. It reads PYTORCH_CUDA_ALLOC_CONF when it loads.
#include "peers/peer.h"

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>

#include <string>

// Device guards ask this hook, which throws until libtorch_cuda sets it. No header declares the setter.
namespace c10::cuda::_internal // NOLINT(bugprone-reserved-identifier)
{
C10_CUDA_API void setHasPrimaryContext(bool (*answer)(DeviceIndex));
}

namespace
{

namespace caching = c10::cuda::CUDACachingAllocator;

const char *cache_open(const peer_setup *setup)
{
    static std::string failure;
    try {
        c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex device) { return device == 0; });
        caching::init(1);
        const double share =
            static_cast<double>(setup->limit_bytes) / static_cast<double>(setup->device_bytes);
        caching::setMemoryFraction(setup->limit_bytes != 0 ? share : 1.0, 0);
        return nullptr;
    } catch (const std::exception &error) {
        failure = error.what();
        return failure.c_str();
    }
}

void cache_close()
{
    caching::emptyCache();
}

void *cache_alloc(size_t bytes, forebay_stream stream)
{
    try {
        return caching::raw_alloc_with_stream(bytes, stream);
    } catch (const c10::OutOfMemoryError &) {
        return nullptr;
    }
}

void cache_free(void *ptr, size_t /*bytes*/, forebay_stream /*stream*/)
{
    caching::raw_delete(ptr);
}

} // namespace

const peer bench_peer = {cache_open, cache_close, cache_alloc, cache_free, nullptr};
