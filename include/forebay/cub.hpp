// Temporary storage for CUB's device-wide algorithms. As in CUB, failures are cudaError_t values, not
// exceptions; forebay_last_error() has the cause in words.
#ifndef FOREBAY_CUB_HPP
#define FOREBAY_CUB_HPP

#include <forebay/forebay.hpp>

#include <driver_types.h>

#include <cstddef>
#include <utility>

namespace forebay
{
namespace detail
{

inline cudaError_t to_cuda_error(forebay_status status) noexcept
{
    switch (status) {
    case FOREBAY_OK:
        return cudaSuccess;
    case FOREBAY_E_OUT_OF_MEMORY:
    case FOREBAY_E_FENCE_FORBIDDEN:
    case FOREBAY_E_HOST_MEMORY:
        return cudaErrorMemoryAllocation;
    case FOREBAY_E_CUDA: // the runtime numbers its errors as the driver does
        return static_cast<cudaError_t>(forebay_last_cuda_error());
    case FOREBAY_E_CONTEXT_LOST:
        return cudaErrorContextIsDestroyed;
    case FOREBAY_E_SHUTDOWN:
        return cudaErrorCudartUnloading;
    default:
        return cudaErrorInvalidValue;
    }
}

} // namespace detail

// Takes the place of a cub::CachingDeviceAllocator for one device.
template <default_stream Zero> class basic_cub_allocator
{
  public:
    explicit basic_cub_allocator(pool from) noexcept : pool_(std::move(from))
    {
    }

    cudaError_t DeviceAllocate(void **ptr, std::size_t bytes, forebay_stream stream = nullptr) const noexcept
    {
        // CUB reads null storage as a question about its size, so zero bytes must give a block too.
        return detail::to_cuda_error(
            (forebay_alloc)(pool_.get(), bytes == 0 ? 1 : bytes, resolve<Zero>(stream), ptr));
    }

    // Frees on the stream that allocated.
    cudaError_t DeviceFree(void *ptr) const noexcept
    {
        return detail::to_cuda_error((forebay_free)(pool_.get(), ptr, FOREBAY_STREAM_ORIGIN));
    }

    // Makes both of CUB's calls, algorithm(void *storage, size_t &bytes): one for the size, and one with that
    // much storage on stream, which must be the stream that the algorithm runs on. It does not wait.
    template <class Algorithm> cudaError_t run(forebay_stream stream, Algorithm &&algorithm) const
    {
        std::size_t bytes = 0;
        scratch storage{pool_.get(), resolve<Zero>(stream), nullptr};
        cudaError_t result = algorithm(storage.ptr, bytes);
        if (result == cudaSuccess)
            result = DeviceAllocate(&storage.ptr, bytes, stream);
        return result == cudaSuccess ? algorithm(storage.ptr, bytes) : result;
    }

  private:
    struct scratch {
        forebay_pool *from;
        forebay_stream stream;
        void *ptr;

        ~scratch()
        {
            detail::free_or_report(from, ptr, stream);
        }
    };

    pool pool_;
};

using cub_allocator = basic_cub_allocator<this_default_stream>;

} // namespace forebay

#endif
