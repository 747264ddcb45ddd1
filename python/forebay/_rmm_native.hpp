// forebay::memory_resource for a pool that may not have been made yet. Only _rmm_native.pyx includes it.
#ifndef FOREBAY_PYTHON_RMM_NATIVE_HPP
#define FOREBAY_PYTHON_RMM_NATIVE_HPP

#include <forebay/rmm.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace forebay::python
{

// Finds the pool at the first call, by asking Python.
class lazy_pool
{
  public:
    // start returns the pool of the key, or null with the cause in forebay_last_error().
    lazy_pool(std::uintptr_t pool, std::uintptr_t start, std::uintptr_t key)
        : pool_(reinterpret_cast<forebay_pool *>(pool)), start_(reinterpret_cast<decltype(start_)>(start)),
          key_(key)
    {
    }

    memory_resource started()
    {
        forebay_pool *found = pool_;
        if (found == nullptr) {
            found = start_(key_);
            if (found == nullptr)
                throw rmm::bad_alloc(forebay_last_error());
            pool_ = found;
        }
        return memory_resource(pool(found));
    }

    // For a free, which may be of a block from another resource over the same pool.
    template <typename Free> void free_with(Free free) noexcept
    {
        try {
            free(started());
        } catch (const rmm::bad_alloc &) {
            return; // A pool that cannot be made has no block to free.
        }
    }

  private:
    std::atomic<forebay_pool *> pool_;
    forebay_pool *(*start_)(std::uintptr_t key);
    std::uintptr_t key_;
};

#if FOREBAY_RMM_HAS_BASE_CLASS

class resource final : public rmm::mr::device_memory_resource
{
  public:
    explicit resource(lazy_pool *from) noexcept : from_(from)
    {
    }

  private:
    void *do_allocate(std::size_t bytes, rmm::cuda_stream_view stream) override
    {
        return from_->started().allocate(stream, bytes);
    }

    void do_deallocate(void *ptr, std::size_t bytes, rmm::cuda_stream_view stream) noexcept override
    {
        from_->free_with([&](memory_resource to) { to.deallocate(stream, ptr, bytes); });
    }

    lazy_pool *from_;
};

#else

class resource final
{
  public:
    explicit resource(lazy_pool *from) noexcept : from_(from)
    {
    }

    void *allocate(cuda::stream_ref stream, std::size_t bytes,
                   std::size_t alignment = rmm::CUDA_ALLOCATION_ALIGNMENT)
    {
        return from_->started().allocate(stream, bytes, alignment);
    }

    void deallocate(cuda::stream_ref stream, void *ptr, std::size_t bytes,
                    std::size_t alignment = rmm::CUDA_ALLOCATION_ALIGNMENT) noexcept
    {
        from_->free_with([&](memory_resource to) { to.deallocate(stream, ptr, bytes, alignment); });
    }

    void *allocate_sync(std::size_t bytes, std::size_t alignment = rmm::CUDA_ALLOCATION_ALIGNMENT)
    {
        return from_->started().allocate_sync(bytes, alignment);
    }

    void deallocate_sync(void *ptr, std::size_t bytes,
                         std::size_t alignment = rmm::CUDA_ALLOCATION_ALIGNMENT) noexcept
    {
        from_->free_with([&](memory_resource to) { to.deallocate_sync(ptr, bytes, alignment); });
    }

    bool operator==(const resource &) const = default;

    friend constexpr void get_property(const resource &, cuda::mr::device_accessible) noexcept
    {
    }

  private:
    lazy_pool *from_;
};

#endif

// There is one for each pool, and it is never deleted: RMM's C++ objects refer to a resource without owning
// it, and may free their blocks after the last Python object has gone. It takes 48 bytes at most.
struct pool_resource {
    pool_resource(std::uintptr_t pool, std::uintptr_t start, std::uintptr_t key) : from(pool, start, key)
    {
    }

    lazy_pool from;
    resource value{&from};
};

// Gives an object of RMM's Python base class its C++ resource. RMM 26.06 changed the member that holds it.
template <typename Base> void attach(Base *base, pool_resource *to)
{
#if FOREBAY_RMM_HAS_BASE_CLASS
    base->c_obj = std::shared_ptr<rmm::mr::device_memory_resource>(std::shared_ptr<void>(), &to->value);
#else
    base->c_ref.emplace(rmm::device_async_resource_ref(to->value));
#endif
}

} // namespace forebay::python

#endif
