// The life of each block that PyTorch asks for: from the pool or a private pool, through record_stream, to
// its free or its refusal.
#ifndef FOREBAY_TORCH_TENSORS_HPP
#define FOREBAY_TORCH_TENSORS_HPP

#include "history.hpp"
#include "private_pools.hpp"

#include <c10/core/impl/GPUTrace.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/ThreadLocalDebugInfo.h>

namespace forebay_torch
{

inline void check(forebay_status status)
{
    TORCH_CHECK(status == FOREBAY_OK, "forebay: ", forebay_last_error());
}

inline bool is_capturing(c10::cuda::CUDAStream stream)
{
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    if (stream.stream() != nullptr) // the legacy stream never is, and may answer with an error
        C10_CUDA_CHECK(cudaStreamIsCapturing(stream.stream(), &status));
    return status != cudaStreamCaptureStatusNone;
}

// PyTorch's allocator would give the profiler totals of the private pools alone, so it is not heard.
class ProfilerMute
{
    struct Deaf : c10::MemoryReportingInfoBase {
        void reportMemoryUsage(void *, int64_t, size_t, size_t, c10::Device) override
        {
        }
        bool memoryProfilingEnabled() const override
        {
            return false;
        }
    };

    c10::DebugInfoGuard guard{c10::DebugInfoKind::PROFILER_STATE,
                              c10::memoryProfilingEnabled() ? std::make_shared<Deaf>() : nullptr};
};

// A pool knows only the streams of its own device. So one of those waits for the other device's, and the
// block for that one. The work of a capture does not run now, and its graph is the caller's to order.
inline void wait_for_peers(const Block &block)
{
    forebay_stream relay = nullptr;
    check(forebay_stream_acquire(block.device, &relay));
    const auto release = c10::make_scope_exit([&] { forebay_stream_release(relay); });
    for (const c10::cuda::CUDAStream &stream : block.peer_streams) {
        const c10::cuda::CUDAGuard guard(stream.device_index());
        forebay_fence *fence = nullptr;
        if (is_capturing(stream))
            continue;
        check(forebay_fence_record(stream.stream(), &fence));
        const auto destroy = c10::make_scope_exit([&] { forebay_fence_destroy(fence); });
        check(forebay_fence_wait(fence, relay));
    }
    check(forebay_use(forebay_torch_find_pool(block.device), block.ptr, relay));
}

class Tensors : public Forwarder
{
  public:
    void init(int device_count) override
    {
        native->init(device_count);
        if (!private_pools.empty())
            return;
        for (int device = 0; device < device_count; device++)
            private_pools.emplace_back(native, static_cast<DeviceIndex>(device));
        native->attachAllocatorTraceTracker([this](const TraceEntry &entry) { history.add(entry); });
    }

    // With caching turned off, PyTorch calls cudaMalloc for each block and counts none.
    c10::DataPtr allocate(size_t bytes) override
    {
        if (!native->isEnabled())
            return native->allocate(bytes);
        const DeviceIndex device = c10::cuda::current_device();
        return owning(alloc(bytes, device, c10::cuda::getCurrentCUDAStream(device)), device);
    }

    void *raw_alloc(size_t bytes) override
    {
        return raw_alloc_with_stream(bytes, c10::cuda::getCurrentCUDAStream());
    }

    void *raw_alloc_with_stream(size_t bytes, cudaStream_t stream) override
    {
        return native->isEnabled() ? alloc(bytes, c10::cuda::current_device(), stream)
                                   : native->raw_alloc_with_stream(bytes, stream);
    }

    c10::DeleterFnPtr raw_deleter() const override
    {
        return native->isEnabled() ? deleter : native->raw_deleter();
    }

    void raw_delete(void *ptr) override
    {
        if (ptr == nullptr)
            return;
        const std::optional<Block> block = ledger.take(ptr);
        if (!block)
            return native->raw_delete(ptr);
        forebay_torch_count_free(ptr, block->bytes, block->device);
        if (block->native_deleter != nullptr) {
            const ProfilerMute mute;
            return block->native_deleter(ptr);
        }
        history.note_free(*block);
        if (const auto *sanitizer = c10::impl::GPUTrace::get_trace())
            (*sanitizer)->trace_gpu_memory_deallocation(c10::kCUDA, reinterpret_cast<uintptr_t>(ptr));
        if (!block->peer_streams.empty())
            wait_for_peers(*block);
        forebay_torch_give_block(ptr, block->device);
    }

    // PyTorch's own allocator records on the stream at the free, so its callers keep the stream until then.
    // It too ignores memory that is not its own.
    void recordStream(const c10::DataPtr &data, c10::cuda::CUDAStream stream) override
    {
        const std::optional<Block> block = ledger.find(data.get());
        if (!block)
            return;
        if (block->native_deleter != nullptr) {
            c10::DataPtr same(block->ptr, nullptr, block->native_deleter, data.device());
            return native->recordStream(same, stream);
        }
        if (stream.device_index() != block->device)
            return ledger.add_peer_stream(block->ptr, stream);
        const c10::cuda::CUDAGuard guard(block->device);
        check(forebay_use_alive(forebay_torch_find_pool(block->device), block->ptr, stream.stream()));
    }

    double getMemoryFraction(DeviceIndex device) override
    {
        apply_configured_fraction(device);
        return forebay_torch_memory_fraction(device);
    }

    void setMemoryFraction(double fraction, DeviceIndex device) override
    {
        apply_configured_fraction(device);
        forebay_torch_set_memory_fraction(fraction, device);
    }

    void attachOutOfMemoryObserver(OutOfMemoryObserver observer) override
    {
        native->attachOutOfMemoryObserver(observer);
        const std::lock_guard guard(observers_lock);
        observers.push_back(std::move(observer));
    }

  protected:
    // There is one, and it is never destroyed, since static destructors free tensors too.
    explicit Tensors(CUDAAllocator *own) : Forwarder(own), history(own)
    {
        instance = this;
    }

    static c10::DataPtr owning(void *ptr, DeviceIndex device)
    {
        return {ptr, ptr, deleter, c10::Device(c10::kCUDA, device)};
    }

    PrivatePools &private_pools_of(DeviceIndex device)
    {
        TORCH_CHECK(device >= 0 && static_cast<size_t>(device) < private_pools.size(),
                    "forebay: PyTorch has not initialised device ", static_cast<int>(device));
        return private_pools[device];
    }

    // Gives back the private pools that no graph needs any more. Returns whether there were any.
    bool release_private_pools(MempoolId_t id)
    {
        bool any = false;
        if (id != no_private_pool ||
            std::none_of(private_pools.begin(), private_pools.end(), std::mem_fn(&PrivatePools::is_routing)))
            empty_native_cache(id);
        for (PrivatePools &pools : private_pools)
            any |= pools.settle();
        return any;
    }

    void *enter(Block block)
    {
        void *ptr = block.ptr;
        forebay_torch_count_alloc(ptr, block.bytes, block.device);
        ledger.add(std::move(block));
        return ptr;
    }

    [[noreturn]] void refuse(const Block &request, const std::string &cause)
    {
        size_t free_bytes = 0;
        size_t total_bytes = 0;
        C10_CUDA_CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
        forebay_torch_count_refusal(request.bytes, request.device);
        history.note_refusal(request, free_bytes);
        const size_t limit_bytes = stats_of(forebay_torch_find_pool(request.device)).limit_bytes;
        std::unique_lock guard(observers_lock);
        const std::vector<OutOfMemoryObserver> listening = observers;
        guard.unlock();
        for (const OutOfMemoryObserver &observer : listening)
            observer(request.device, request.bytes, limit_bytes != 0 ? limit_bytes : total_bytes, free_bytes);
        C10_THROW_ERROR(OutOfMemoryError, refusal_opening + cause);
    }

    Ledger ledger;
    History history;
    std::deque<PrivatePools> private_pools; // by device

  private:
    static void deleter(void *ptr)
    {
        instance->raw_delete(ptr);
    }

    forebay_status try_alloc(Block &block)
    {
        PrivatePools &pools = private_pools_of(block.device);
        if (!pools.takes(block.stream))
            return forebay_torch_take_block(block.bytes, block.device, block.stream, &block.ptr);
        const ProfilerMute mute;
        const forebay_status status = pools.alloc(block.bytes, block.stream, &block.ptr);
        block.native_deleter = status == FOREBAY_OK ? native->raw_deleter() : nullptr;
        return status;
    }

    // The callbacks free the tensors that other processes have finished with.
    bool release_what_pytorch_keeps()
    {
        bool any = release_private_pools(no_private_pool);
        for (const std::string &name : c10::FreeCudaMemoryCallbacksRegistry()->Keys())
            any |= c10::FreeCudaMemoryCallbacksRegistry()->Create(name)->Execute();
        return any;
    }

    void borrow_or_refuse(Block &block, const std::string &cause)
    {
        if (!private_pools_of(block.device).takes(block.stream)) {
            const ProfilerMute mute;
            block.ptr = private_pools_of(block.device).borrow(block.bytes, block.stream);
            block.native_deleter = native->raw_deleter();
        }
        if (block.ptr == nullptr)
            refuse(block, cause);
    }

    // From 2.10, PYTORCH_CUDA_ALLOC_CONF can give one. It waits for a device's first use, which makes its
    // pool.
    void apply_configured_fraction(DeviceIndex device)
    {
        private_pools_of(device);
        if (FOREBAY_TORCH < 210 || was_used[device] || was_used[device].exchange(true))
            return;
        if (native->getMemoryFraction(device) < 1)
            forebay_torch_set_memory_fraction(native->getMemoryFraction(device), device);
        native->setMemoryFraction(1, device);
    }

    void *alloc(size_t bytes, DeviceIndex device, cudaStream_t stream)
    {
        if (bytes == 0)
            return nullptr;
        apply_configured_fraction(device);
        Block block{.bytes = bytes, .device = device, .stream = stream};
        block.context = history.gather(RecordContext::STATE);
        forebay_status status = try_alloc(block);
        if (is_refusal(status)) {
            const std::string cause = forebay_last_error();
            if (!release_what_pytorch_keeps())
                borrow_or_refuse(block, cause);
            else if (is_refusal(status = try_alloc(block)))
                borrow_or_refuse(block, forebay_last_error());
        }
        if (block.ptr == nullptr)
            check(status);
        if (block.native_deleter == nullptr) {
            history.note_alloc(block);
            if (const auto *sanitizer = c10::impl::GPUTrace::get_trace())
                (*sanitizer)->trace_gpu_memory_allocation(c10::kCUDA, reinterpret_cast<uintptr_t>(block.ptr));
        }
        return enter(std::move(block));
    }

    static inline Tensors *instance = nullptr;
    std::array<std::atomic<bool>, max_devices> was_used{};
    std::mutex observers_lock;
    std::vector<OutOfMemoryObserver> observers;
};

} // namespace forebay_torch

#endif
