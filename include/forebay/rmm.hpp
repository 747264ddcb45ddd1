// Memory resources for RMM and libcudf: forebay::memory_resource and forebay::pinned_memory_resource.
//
// Before RMM 26.06 they derive from rmm::mr::device_memory_resource; from then on they are values that model
// cuda::mr::resource_with. Copies share the pool. RMM does not say who passed a stream, so stream 0 means
// what it does in the translation unit that made the resource.
#ifndef FOREBAY_RMM_HPP
#define FOREBAY_RMM_HPP

#include <forebay/forebay.hpp>

#include <rmm/version_config.hpp>

#if RMM_VERSION_MAJOR * 100 + RMM_VERSION_MINOR < 2512
#error "forebay needs RMM 25.12 or later"
#endif

#include <rmm/aligned.hpp>
#include <rmm/error.hpp>

#if RMM_VERSION_MAJOR * 100 + RMM_VERSION_MINOR < 2606
#define FOREBAY_RMM_HAS_BASE_CLASS 1
#include <rmm/mr/device_memory_resource.hpp>
#else
#define FOREBAY_RMM_HAS_BASE_CLASS 0
#include <cuda/memory_resource>
#include <cuda/stream>
#endif

#include <cstddef>
#include <string>
#include <utility>

namespace forebay
{
namespace detail
{

// Spilling and retrying callers catch rmm::out_of_memory alone, so nothing else may be thrown as that.
inline void check_for_rmm(forebay_status status)
{
    if (is_out_of_memory(status))
        throw rmm::out_of_memory(forebay_last_error());
    if (status != FOREBAY_OK)
        throw rmm::bad_alloc(forebay_last_error());
}

#if FOREBAY_RMM_HAS_BASE_CLASS

class rmm_resource_base : public rmm::mr::device_memory_resource
{
  public:
    [[nodiscard]] const pool &get_pool() const noexcept
    {
        return pool_;
    }

  protected:
    explicit rmm_resource_base(pool from) noexcept : pool_(std::move(from))
    {
    }

  private:
    [[nodiscard]] bool do_is_equal(const rmm::mr::device_memory_resource &other) const noexcept override
    {
        const auto *ours = dynamic_cast<const rmm_resource_base *>(&other);
        return ours != nullptr && ours->pool_ == pool_;
    }

    pool pool_;
};

template <default_stream Zero> class rmm_resource : public rmm_resource_base
{
  protected:
    using rmm_resource_base::rmm_resource_base;

  private:
    void *do_allocate(std::size_t bytes, rmm::cuda_stream_view stream) override
    {
        void *ptr = nullptr;
        check_for_rmm((forebay_alloc)(get_pool().get(), bytes, resolve<Zero>(stream.value()), &ptr));
        return ptr;
    }

    void do_deallocate(void *ptr, std::size_t /*bytes*/, rmm::cuda_stream_view stream) noexcept override
    {
        free_or_report(get_pool().get(), ptr, resolve<Zero>(stream.value()));
    }
};

#else

inline void synchronize_or_report(forebay_stream resolved) noexcept
{
    forebay_fence *fence = nullptr;
    forebay_status status = (forebay_fence_record)(resolved, &fence);
    if (status == FOREBAY_OK)
        status = forebay_fence_synchronize(fence);
    // After main has returned no CUDA call may be made, which is no fault of the caller's.
    const free_failure_handler handler = on_free_failure.load();
    if (status != FOREBAY_OK && status != FOREBAY_E_SHUTDOWN && handler != nullptr)
        handler(status, forebay_last_error());
    forebay_fence_destroy(fence);
}

template <default_stream Zero> class rmm_resource
{
  public:
    [[nodiscard]] void *allocate(cuda::stream_ref stream, std::size_t bytes,
                                 std::size_t alignment = rmm::CUDA_ALLOCATION_ALIGNMENT)
    {
        forebay_stream resolved = resolve<Zero>(stream.get());
        void *ptr = nullptr;
        check_for_rmm(every_block_has(alignment)
                          ? (forebay_alloc)(pool_.get(), bytes, resolved, &ptr)
                          : (forebay_alloc_aligned)(pool_.get(), bytes, alignment, resolved, &ptr));
        return ptr;
    }

    void deallocate(cuda::stream_ref stream, void *ptr, std::size_t /*bytes*/,
                    std::size_t /*alignment*/ = rmm::CUDA_ALLOCATION_ALIGNMENT) noexcept
    {
        free_or_report(pool_.get(), ptr, resolve<Zero>(stream.get()));
    }

    // A block that every stream may use at once.
    [[nodiscard]] void *allocate_sync(std::size_t bytes,
                                      std::size_t alignment = rmm::CUDA_ALLOCATION_ALIGNMENT)
    {
        void *ptr = nullptr;
        check_for_rmm(forebay_alloc_ready(pool_.get(), bytes, alignment, &ptr));
        return ptr;
    }

    // Frees on stream 0 and then waits on the host for that stream, as RMM's pool does. Work on the block in
    // other streams must have ended.
    void deallocate_sync(void *ptr, std::size_t /*bytes*/,
                         std::size_t /*alignment*/ = rmm::CUDA_ALLOCATION_ALIGNMENT) noexcept
    {
        free_or_report(pool_.get(), ptr, resolve<Zero>(nullptr));
        synchronize_or_report(resolve<Zero>(nullptr));
    }

    [[nodiscard]] const pool &get_pool() const noexcept
    {
        return pool_;
    }

    template <default_stream Other> bool operator==(const rmm_resource<Other> &other) const noexcept
    {
        return pool_ == other.get_pool();
    }
    template <default_stream Other> bool operator!=(const rmm_resource<Other> &other) const noexcept
    {
        return pool_ != other.get_pool();
    }

    friend constexpr void get_property(const rmm_resource &, cuda::mr::device_accessible) noexcept
    {
    }

  protected:
    explicit rmm_resource(pool from) noexcept : pool_(std::move(from))
    {
    }

  private:
    static constexpr bool every_block_has(std::size_t alignment) noexcept
    {
        return alignment - 1 < rmm::CUDA_ALLOCATION_ALIGNMENT && (alignment & (alignment - 1)) == 0;
    }

    pool pool_;
};

#endif

} // namespace detail

// Device memory. Allocation throws rmm::out_of_memory when the pool is full and rmm::bad_alloc otherwise.
template <default_stream Zero> class basic_memory_resource final : public detail::rmm_resource<Zero>
{
  public:
    // Over the default pool of the current device.
    basic_memory_resource() : basic_memory_resource(pool::of_device())
    {
    }
    // Over a new pool, made from options such as "limit=8GiB".
    explicit basic_memory_resource(const std::string &options) : basic_memory_resource(pool(options))
    {
    }
    explicit basic_memory_resource(pool from) noexcept : detail::rmm_resource<Zero>(std::move(from))
    {
    }
};

// Pinned host memory. The host may write a block as soon as it is allocated; its free is ordered on a stream.
template <default_stream Zero> class basic_pinned_memory_resource final : public detail::rmm_resource<Zero>
{
  public:
    // Over a new pool, made from options such as "limit=2GiB".
    explicit basic_pinned_memory_resource(const std::string &options = {})
        : basic_pinned_memory_resource(pool(options.empty() ? "backing=pinned" : "backing=pinned," + options))
    {
    }
    // Throws forebay::error unless the pool has backing=pinned.
    explicit basic_pinned_memory_resource(pool from) : detail::rmm_resource<Zero>(std::move(from))
    {
        if (this->get_pool().stats().backing != FOREBAY_BACKING_PINNED)
            throw error(FOREBAY_E_INVALID, "a pinned memory resource needs a pool with backing=pinned");
    }

    friend constexpr void get_property(const basic_pinned_memory_resource &,
                                       cuda::mr::host_accessible) noexcept
    {
    }
};

using memory_resource = basic_memory_resource<this_default_stream>;
using pinned_memory_resource = basic_pinned_memory_resource<this_default_stream>;

} // namespace forebay

#endif
