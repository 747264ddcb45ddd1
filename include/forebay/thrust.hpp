// Thrust on a pool: execution policies whose temporary storage comes from it, and an allocator for vectors.
//
// Thrust copies these into code that is also compiled for the device, so they do not own their pool: keep it
// until they have made their last allocation. A full pool throws forebay::out_of_memory, a std::bad_alloc.
#ifndef FOREBAY_THRUST_HPP
#define FOREBAY_THRUST_HPP

#include <forebay/forebay.hpp>

#include <thrust/device_malloc_allocator.h>
#include <thrust/device_ptr.h>
#include <thrust/system/cuda/execution_policy.h>

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>

namespace forebay
{
namespace detail
{

class scratch_allocator
{
  public:
    using value_type = char;

    scratch_allocator(forebay_pool *from, forebay_stream resolved) noexcept : pool_(from), stream_(resolved)
    {
    }

    char *allocate(std::size_t bytes)
    {
        void *ptr = nullptr;
        check((forebay_alloc)(pool_, bytes, stream_, &ptr));
        return static_cast<char *>(ptr);
    }

    void deallocate(char *ptr, std::size_t /*bytes*/) noexcept
    {
        free_or_report(pool_, ptr, stream_);
    }

  private:
    forebay_pool *pool_;
    forebay_stream stream_;
};

inline void order_after(forebay_stream waiter, forebay_stream other)
{
    forebay_fence *recorded = nullptr;
    check((forebay_fence_record)(other, &recorded));
    const std::unique_ptr<forebay_fence, decltype(&forebay_fence_destroy)> fence(recorded,
                                                                                 forebay_fence_destroy);
    check((forebay_fence_wait)(fence.get(), waiter));
}

} // namespace detail

// As thrust::cuda::par.on(stream): the algorithm has ended when it returns.
template <default_stream Zero = this_default_stream>
auto par(const pool &from, forebay_stream stream = nullptr)
{
    forebay_stream resolved = resolve<Zero>(stream);
    return thrust::cuda::par(detail::scratch_allocator(from.get(), resolved)).on(resolved);
}

// As thrust::cuda::par_nosync.on(stream): the algorithm waits on the host only for a value that it returns.
template <default_stream Zero = this_default_stream>
auto par_nosync(const pool &from, forebay_stream stream = nullptr)
{
    forebay_stream resolved = resolve<Zero>(stream);
    return thrust::cuda::par_nosync(detail::scratch_allocator(from.get(), resolved)).on(resolved);
}

// For thrust::device_vector. A vector fills and copies itself on stream 0 whatever its allocator, so the
// storage is safe on that stream as well as on the one given here, and its free waits for both.
template <class T, default_stream Zero> class basic_allocator : public thrust::device_malloc_allocator<T>
{
  public:
    using pointer = thrust::device_ptr<T>;
    using propagate_on_container_move_assignment = std::true_type;
    using propagate_on_container_swap = std::true_type;
    using is_always_equal = std::false_type;
    template <class U> struct rebind {
        using other = basic_allocator<U, Zero>;
    };

    // Over the default pool of the current device.
    basic_allocator() : basic_allocator(pool::of_device())
    {
    }

    explicit basic_allocator(const pool &from, forebay_stream stream = nullptr) noexcept
        : pool_(from.get()), stream_(resolve<Zero>(stream))
    {
    }

    template <class U>
    __host__ __device__ basic_allocator(const basic_allocator<U, Zero> &other) noexcept
        : pool_(other.pool_), stream_(other.stream_)
    {
    }

    pointer allocate(std::size_t count)
    {
        if (count > this->max_size())
            throw std::bad_array_new_length();
        basic_buffer<Zero> storage(pool_, count * sizeof(T), stream_);
        if (!on_stream_zero()) {
            detail::order_after(resolve<Zero>(nullptr), stream_);
            storage.use(nullptr);
        }
        return pointer(static_cast<T *>(storage.release()));
    }

    // A vector may outlive an explicit stream, and may die on a thread whose stream 0 is another.
    void deallocate(pointer ptr, std::size_t /*count*/) noexcept
    {
        if (Zero == default_stream::per_thread && !on_stream_zero())
            static_cast<void>((forebay_use)(pool_, ptr.get(), FOREBAY_STREAM_PER_THREAD));
        detail::free_or_report(pool_, ptr.get(), on_stream_zero() ? stream_ : FOREBAY_STREAM_ORIGIN);
    }

    // Equal allocators are interchangeable, which takes the same stream too.
    __host__ __device__ bool operator==(const basic_allocator &other) const noexcept
    {
        return pool_ == other.pool_ && stream_ == other.stream_;
    }
    __host__ __device__ bool operator!=(const basic_allocator &other) const noexcept
    {
        return !(*this == other);
    }

  private:
    template <class, default_stream> friend class basic_allocator;

    [[nodiscard]] bool on_stream_zero() const noexcept
    {
        return stream_ == resolve<Zero>(nullptr);
    }

    forebay_pool *pool_;
    forebay_stream stream_;
};

template <class T> using allocator = basic_allocator<T, this_default_stream>;

} // namespace forebay

#endif
