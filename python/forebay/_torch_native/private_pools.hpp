// The memory of CUDA graphs and of torch.cuda.MemPool. PyTorch's own allocator keeps it, with the sharing and
// the checkpoints that its compiler relies on, and it counts as the forebay pool's external memory.
//
// Room must be made before that allocator grows, and not under its lock, since the pool's out-of-memory
// handler may free tensors. So a request is first made as a probe: the callback that PyTorch runs just before
// it grows then throws, which leaves its allocator as it was.
#ifndef FOREBAY_TORCH_PRIVATE_POOLS_HPP
#define FOREBAY_TORCH_PRIVATE_POOLS_HPP

#include "forwarder.hpp"
#include "hook.h"

#include <c10/util/ScopeExit.h>

#include <mutex>
#include <set>
#include <thread>

namespace forebay_torch
{

class Probe : public c10::FreeMemoryCallback
{
  public:
    bool Execute() override
    {
        if (is_probing)
            throw MustGrow();
        return false;
    }

    // NULL if PyTorch's allocator would have to grow.
    static void *try_alloc(CUDAAllocator *native, size_t bytes, cudaStream_t stream)
    {
        is_probing = true;
        const auto end = c10::make_scope_exit([] { is_probing = false; });
        try {
            return native->raw_alloc_with_stream(bytes, stream);
        } catch (const MustGrow &) {
            return nullptr;
        }
    }

  private:
    struct MustGrow : std::exception {
    };
    static inline thread_local bool is_probing = false;
};

// Those of one device.
class PrivatePools
{
  public:
    PrivatePools(CUDAAllocator *own, DeviceIndex index) : native(own), device(index)
    {
    }

    // ---- Which allocations go there ----

    // A capture need not allocate, so no forebay pool may see it. Until it ends, none may use a wide fence.
    void begin_route(MempoolId_t id, StreamFilter filter, bool is_capture)
    {
        native->beginAllocateToPool(device, id, filter);
        const std::lock_guard guard(lock);
        routes.push_back({id, std::move(filter), is_capture});
        has_routes = true;
        if (is_capture)
            forebay_wide_fences_hold();
    }

    void end_route(MempoolId_t id)
    {
        native->endAllocateToPool(device, id);
        const std::lock_guard guard(lock);
        const auto route = find_route(id);
        if (route == routes.end())
            return;
        if (route->is_capture)
            forebay_wide_fences_release();
        routes.erase(route);
        has_routes = !routes.empty();
    }

    bool is_routing() const
    {
        return has_routes;
    }

    bool is_capturing()
    {
        const std::lock_guard guard(lock);
        return std::any_of(routes.begin(), routes.end(), [](const Route &route) { return route.is_capture; });
    }

    bool takes(cudaStream_t stream)
    {
        if (!has_routes)
            return false;
        const std::lock_guard guard(lock);
        return std::any_of(routes.begin(), routes.end(),
                           [&](const Route &route) { return route.filter(stream); });
    }

    // ---- Their memory ----

    forebay_status alloc(size_t bytes, cudaStream_t stream, void **ptr)
    {
        *ptr = Probe::try_alloc(native, bytes, stream);
        if (*ptr == nullptr)
            return grow(most_growth_bytes(bytes),
                        [&] { *ptr = native->raw_alloc_with_stream(bytes, stream); });
        settle(); // in case a later PyTorch grows without its callbacks
        return FOREBAY_OK;
    }

    // Makes room for that many bytes, and runs a call that may take them.
    template <typename Call> forebay_status grow(size_t bytes, Call call)
    {
        const forebay_status status = forebay_external_add(forebay_torch_make_pool(device), bytes);
        if (status != FOREBAY_OK)
            return status;
        change_counts(static_cast<int64_t>(bytes), static_cast<int64_t>(bytes));
        const auto end = c10::make_scope_exit([&] {
            change_counts(0, -static_cast<int64_t>(bytes));
            settle();
        });
        call();
        return FOREBAY_OK;
    }

    // PyTorch takes 2 MiB for a small block. For a larger one it takes 20 MiB, or the block's size in steps
    // of 2 MiB, or with expandable segments in steps of 20 MiB.
    static size_t most_growth_bytes(size_t bytes)
    {
        const size_t step = size_t{bytes <= most_small_bytes ? 2U : 20U} << 20;
        return std::max(bytes, (bytes + step - 1) / step * step);
    }

    // Brings the pool's external bytes into line with what PyTorch holds. Returns whether they fell.
    bool settle()
    {
        forebay_pool *pool = forebay_torch_find_pool(device);
        if (pool == nullptr)
            return false;
        std::unique_lock guard(lock);
        const int64_t change =
            native->getDeviceStats(device).reserved_bytes[0].current + promised_bytes - counted_bytes;
        counted_bytes += change;
        guard.unlock();
        if ((change > 0 ? forebay_external_add(pool, change) : forebay_external_remove(pool, -change)) !=
            FOREBAY_OK)
            change_counts(-change, 0); // for the next call to try again
        return change < 0;
    }

    // ---- MemPool(use_on_oom=True) ----

    void set_lends(MempoolId_t id, bool lends)
    {
        const std::lock_guard guard(lock);
        if (lends)
            lenders.insert(id);
        else
            lenders.erase(id);
    }

    // A block from what such a pool has free, or NULL.
    void *borrow(size_t bytes, cudaStream_t stream)
    {
        std::unique_lock guard(lock);
        std::set<MempoolId_t> idle = lenders;
        std::erase_if(idle, [&](MempoolId_t id) { return find_route(id) != routes.end(); });
        guard.unlock();
        const auto own_thread = [id = std::this_thread::get_id()](cudaStream_t) {
            return std::this_thread::get_id() == id;
        };
        for (const MempoolId_t &id : idle) {
            native->beginAllocateToPool(device, id, own_thread);
            const auto end = c10::make_scope_exit([&] {
                native->endAllocateToPool(device, id);
                native->releasePool(device, id);
            });
            if (void *ptr = Probe::try_alloc(native, bytes, stream))
                return ptr;
        }
        return nullptr;
    }

  private:
    struct Route {
        MempoolId_t id;
        StreamFilter filter;
        bool is_capture;
    };

    std::vector<Route>::iterator find_route(MempoolId_t id)
    {
        return std::find_if(routes.begin(), routes.end(), [&](const Route &route) { return route.id == id; });
    }

    void change_counts(int64_t counted, int64_t promised)
    {
        const std::lock_guard guard(lock);
        counted_bytes += counted;
        promised_bytes += promised;
    }

    CUDAAllocator *const native;
    const DeviceIndex device;
    std::atomic<bool> has_routes = false;

    std::mutex lock; // guards the rest, and is taken before PyTorch's own
    std::vector<Route> routes;
    std::set<MempoolId_t> lenders;
    int64_t counted_bytes = 0;  // by the pool, as external
    int64_t promised_bytes = 0; // of those, for growth that is under way
};

} // namespace forebay_torch

#endif
