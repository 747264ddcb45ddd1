// PyTorch's CUDA allocator, served by forebay. forebay.torch compiles this file against the installed
// PyTorch. It adds to Tensors the calls that look at blocks or steer private pools.
#include "tensors.hpp"

namespace forebay_torch
{
namespace
{

using c10::CachingDeviceAllocator::StatArray;

void fill(StatArray &stats, const forebay_torch_figure (&figures)[3])
{
    for (size_t i = 0; i < stats.size(); i++)
        stats[i] = {figures[i].current, figures[i].peak, figures[i].allocated, figures[i].freed};
}

// PyTorch's state of a private pool, and ours of the blocks that restoring it brings back to life.
struct Checkpoint : AllocatorState {
    std::shared_ptr<AllocatorState> native;
    std::unordered_map<void *, Block> blocks;
};

class Allocator final : public Tensors
{
  public:
    explicit Allocator(CUDAAllocator *own) : Tensors(own)
    {
    }

    std::string name() override
    {
        return "forebay";
    }

    // ---- Figures ----

    // What has no meaning in a pool, such as segments and splits, stays the private pools' figure.
    DeviceStats getDeviceStats(DeviceIndex device) override
    {
        DeviceStats stats = native->getDeviceStats(device);
        forebay_torch_figures figures;
        forebay_torch_read_figures(device, &figures);
        fill(stats.allocation, figures.allocation);
        fill(stats.active, figures.allocation);
        fill(stats.allocated_bytes, figures.allocated_bytes);
        fill(stats.active_bytes, figures.allocated_bytes);
        fill(stats.requested_bytes, figures.requested_bytes);
        fill(stats.reserved_bytes, figures.reserved_bytes);
        stats.num_ooms += figures.num_ooms;
        return stats;
    }

    void resetAccumulatedStats(DeviceIndex device) override
    {
        native->resetAccumulatedStats(device);
        forebay_torch_reset_totals(device);
    }

    void resetPeakStats(DeviceIndex device) override
    {
        native->resetPeakStats(device);
        forebay_torch_reset_peaks(device);
    }

    // cudnn.benchmark takes as large a workspace as this offers. Half of the room leaves some for the other
    // threads and libraries, and makes nothing spill or overflow.
    void cacheInfo(DeviceIndex device, size_t *largest_bytes) override
    {
        const c10::cuda::CUDAGuard guard(device);
        const forebay_stats stats = stats_of(forebay_torch_make_pool(device));
        size_t free_bytes = 0;
        size_t total_bytes = 0;
        C10_CUDA_CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
        if (stats.limit_bytes != 0)
            free_bytes = std::min<size_t>(free_bytes, stats.limit_bytes - stats.mapped_bytes);
        *largest_bytes = std::max<size_t>((free_bytes + stats.cached_bytes) / 2, 1); // 0 would mean no answer
    }

    // ---- History ----

    void attachAllocatorTraceTracker(AllocatorTraceTracker tracker) override
    {
        history.add_tracker(std::move(tracker));
    }

#if FOREBAY_TORCH >= 208
    void pushCompileContext(std::string &compilation) override
    {
        native->pushCompileContext(compilation);
        History::compilations.push_back(compilation);
    }

    void popCompileContext() override
    {
        native->popCompileContext();
        if (!History::compilations.empty())
            History::compilations.pop_back();
    }
#endif

#if FOREBAY_TORCH >= 212
    Context getContextForPointer(const void *ptr) override
    {
        const std::optional<Block> block = pool_block(ptr);
        return block ? block->context : native->getContextForPointer(ptr);
    }
#endif

#if FOREBAY_TORCH >= 214
    void annotateMemory(const void *ptr, const std::string &metadata) override
    {
        const std::optional<Block> block = pool_block(ptr);
        block ? history.note_annotation(*block, metadata) : native->annotateMemory(ptr, metadata);
    }
#endif

    // ---- Private pools ----

    // PyTorch names a graph's pool just before the capture begins, when its filter takes no stream yet. The
    // pool cannot be trimmed fully during a capture, so that is done first, as torch.cuda.graph does too.
    void beginAllocateToPool(DeviceIndex device, MempoolId_t id, StreamFilter filter) override
    {
        const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream(device);
        const bool is_open = is_capturing(stream);
        const bool is_about_to_begin = !is_open && !filter(stream);
        if (is_about_to_begin && !has_captures())
            forebay_torch_trim();
        private_pools_of(device).begin_route(id, std::move(filter), is_open || is_about_to_begin);
    }

    void endAllocateToPool(DeviceIndex device, MempoolId_t id) override
    {
        private_pools_of(device).end_route(id);
    }

    void releasePool(DeviceIndex device, MempoolId_t id) override
    {
        if (FOREBAY_TORCH < 211 && native->getPoolUseCount(device, id) == 1) // later ones say so themselves
            set_lends(device, id, false);
        native->releasePool(device, id);
    }

    std::shared_ptr<AllocatorState> getCheckpointState(DeviceIndex device, MempoolId_t id) override
    {
        const auto checkpoint = std::make_shared<Checkpoint>();
        checkpoint->native = native->getCheckpointState(device, id);
        ledger.each([&](const Block &block) {
            if (block.native_deleter != nullptr && block.device == device)
                checkpoint->blocks.emplace(block.ptr, block);
        });
        return checkpoint;
    }

    CheckpointDelta setCheckpointPoolState(DeviceIndex device, std::shared_ptr<AllocatorState> state) override
    {
        const auto checkpoint = std::dynamic_pointer_cast<Checkpoint>(state);
        TORCH_CHECK(checkpoint, "forebay: this checkpoint is another allocator's");
        CheckpointDelta delta = [&] {
            const ProfilerMute mute;
            return native->setCheckpointPoolState(device, checkpoint->native);
        }();
        for (void *ptr : delta.ptrs_freed)
            if (const std::optional<Block> block = ledger.take(ptr))
                forebay_torch_count_free(ptr, block->bytes, device);
        for (c10::DataPtr &data : delta.dataptrs_allocd)
            data = owning(enter(checkpoint->blocks.at(data.release_context())), device);
        return delta;
    }

#if FOREBAY_TORCH >= 213
    c10::DataPtr allocateWithAddress(size_t bytes, void *address) override
    {
        c10::DataPtr data = [&] {
            const ProfilerMute mute;
            return native->allocateWithAddress(bytes, address); // in memory that a private pool has already
        }();
        const DeviceIndex device = data.device().index();
        const c10::DeleterFnPtr own_deleter = data.get_deleter();
        if (data.get() == nullptr)
            return data;
        return owning(enter({.ptr = data.release_context(),
                             .bytes = bytes,
                             .device = device,
                             .native_deleter = own_deleter}),
                      device);
    }
#endif

#if FOREBAY_TORCH >= 216
    void restoreExpandableSegment(DeviceIndex device, cudaStream_t stream, MempoolId_t id, bool is_small,
                                  size_t address, size_t reserved_bytes, size_t step_bytes,
                                  Expandable_Segments_Handle_Type handle_type,
                                  const std::vector<std::pair<size_t, size_t>> &mapped_ranges) override
    {
        size_t bytes = 0;
        for (const auto &range : mapped_ranges)
            bytes += range.second;
        check(private_pools_of(device).grow(bytes, [&] {
            native->restoreExpandableSegment(device, stream, id, is_small, address, reserved_bytes,
                                             step_bytes, handle_type, mapped_ranges);
        }));
    }
#endif

    // ---- Other processes and devices ----

    // Every release of PyTorch opens a bare cudaIpcMemHandle_t.
    ShareableHandle shareIpcHandle(void *ptr) override
    {
        const std::optional<Block> block = pool_block(ptr);
        if (!block)
            return native->shareIpcHandle(ptr);
        forebay_ipc_handle handle;
        check(forebay_ipc_export(forebay_torch_find_pool(block->device), ptr, &handle));
        return {static_cast<ptrdiff_t>(handle.offset_bytes),
                {std::begin(handle.chunk), std::end(handle.chunk)}};
    }

    void *getBaseAllocation(void *ptr, size_t *bytes) override
    {
        const std::optional<Block> block = pool_block(ptr);
        if (!block)
            return native->getBaseAllocation(ptr, bytes);
        if (bytes != nullptr)
            *bytes = block_bytes(block->bytes);
        return ptr;
    }

    // Without peer access, only the peer form can copy between the mapped pages of two devices.
    cudaError_t memcpyAsync(void *to, int to_device, const void *from, int from_device, size_t bytes,
                            cudaStream_t stream, bool has_peer_access) override
    {
        return has_peer_access || to_device == from_device
                   ? cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream)
                   : cudaMemcpyPeerAsync(to, to_device, from, from_device, bytes, stream);
    }

  private:
    std::optional<Block> pool_block(const void *ptr)
    {
        std::optional<Block> block = ledger.find(ptr);
        return block && block->native_deleter == nullptr ? block : std::nullopt;
    }

    bool has_captures()
    {
        return std::any_of(private_pools.begin(), private_pools.end(),
                           std::mem_fn(&PrivatePools::is_capturing));
    }

    void empty_cache(MempoolId_t id) override
    {
        release_private_pools(id);
        if (id == no_private_pool && !has_captures()) // a trim waits for the GPU
            forebay_torch_trim();
    }

    void add_to_snapshot(SnapshotInfo &snapshot, MempoolId_t id, bool with_traces) override
    {
        if (with_traces)
            history.fill(snapshot.device_traces);
        if (id != no_private_pool)
            return;
        ledger.each([&](const Block &block) {
            if (block.native_deleter == nullptr)
                snapshot.segments.push_back(segment_of(block));
        });
        std::sort(snapshot.segments.begin(), snapshot.segments.end(), [](const auto &a, const auto &b) {
            return std::tie(a.device, a.address) < std::tie(b.device, b.address);
        });
    }

    void set_history(const HistorySettings &settings) override
    {
        history.set(settings);
    }

    void set_lends(DeviceIndex device, MempoolId_t id, bool lends) override
    {
        private_pools_of(device).set_lends(id, lends);
    }
};

} // namespace
} // namespace forebay_torch

// Call it once, after forebay_torch_start and before PyTorch has initialised CUDA.
extern "C" FOREBAY_API void forebay_torch_become_allocator()
{
    using namespace forebay_torch;
    c10::FreeCudaMemoryCallbacksRegistry()->Register("forebay", [] { return std::make_unique<Probe>(); });
    auto *ours = new Allocator(get());
    allocator.store(ours);
    c10::SetAllocator(c10::kCUDA, ours,
                      UINT8_MAX); // for torch.accelerator; PyTorch's own may have a priority
}
