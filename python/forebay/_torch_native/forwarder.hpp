// An allocator that passes calls on to PyTorch's own, and evens out how the interface differs between
// releases. FOREBAY_TORCH is the release as a number, such as 211 for 2.11.
#ifndef FOREBAY_TORCH_FORWARDER_HPP
#define FOREBAY_TORCH_FORWARDER_HPP

#include <c10/cuda/CUDACachingAllocator.h>

namespace forebay_torch
{

using namespace c10::cuda::CUDACachingAllocator;
using c10::DeviceIndex;
using c10::cuda::MempoolId_t;
using Context = std::shared_ptr<c10::GatheredContext>;
using StreamFilter = std::function<bool(cudaStream_t)>;

constexpr MempoolId_t no_private_pool{0, 0};

struct HistorySettings {
    bool enabled = false;
    CreateContextFn gather = nullptr;
    size_t most_entries = 0;
    RecordContext when = RecordContext::NEVER;
    bool clear = false;
    std::vector<std::string> skipped_actions{};
};

class Forwarder : public CUDAAllocator
{
  protected:
    explicit Forwarder(CUDAAllocator *own) : native(own)
    {
    }

    CUDAAllocator *const native;

    // ---- What a derived class does for the calls whose signatures vary ----

    virtual void empty_cache(MempoolId_t id) = 0;
    virtual void add_to_snapshot(SnapshotInfo &snapshot, MempoolId_t id, bool with_traces) = 0;
    virtual void set_history(const HistorySettings &settings) = 0;
    virtual void set_lends(DeviceIndex device, MempoolId_t id, bool lends) = 0;

    void empty_native_cache([[maybe_unused]] MempoolId_t id) const
    {
#if FOREBAY_TORCH >= 208
        native->emptyCache(id);
#else
        native->emptyCache();
#endif
    }

  public:
#if FOREBAY_TORCH >= 211
    SnapshotInfo snapshot(MempoolId_t id, bool with_traces) override
    {
        return completed(native->snapshot(id, with_traces), id, with_traces);
    }
    void recordHistory(bool enabled, CreateContextFn gather, size_t most_entries, RecordContext when,
                       bool clear, const std::vector<std::string> &skipped_actions) override
    {
        native->recordHistory(enabled, gather, most_entries, when, clear, skipped_actions);
        set_history({enabled, gather, most_entries, when, clear, skipped_actions});
    }
    void createOrIncrefPool(DeviceIndex device, MempoolId_t id, std::shared_ptr<CUDAAllocator> from) override
    {
        native->createOrIncrefPool(device, id, std::move(from));
    }
    void setUseOnOOM(DeviceIndex device, MempoolId_t id, bool lends) override
    {
        native->setUseOnOOM(device, id, lends);
        set_lends(device, id, lends);
    }
#elif FOREBAY_TORCH >= 208
    SnapshotInfo snapshot(MempoolId_t id) override
    {
        return completed(native->snapshot(id), id, true);
    }
    void recordHistory(bool enabled, CreateContextFn gather, size_t most_entries, RecordContext when,
                       bool clear) override
    {
        native->recordHistory(enabled, gather, most_entries, when, clear);
        set_history({enabled, gather, most_entries, when, clear});
    }
    void createOrIncrefPool(DeviceIndex device, MempoolId_t id, CUDAAllocator *from) override
    {
        native->createOrIncrefPool(device, id, from);
    }
    void setUseOnOOM(DeviceIndex device, MempoolId_t id) override
    {
        native->setUseOnOOM(device, id);
        set_lends(device, id, true);
    }
#else
    SnapshotInfo snapshot() override
    {
        return completed(native->snapshot(), active_pool(), true);
    }
    void recordHistory(bool enabled, CreateContextFn gather, size_t most_entries, RecordContext when) override
    {
        native->recordHistory(enabled, gather, most_entries, when);
        set_history({enabled, gather, most_entries, when});
    }
    void ensureExistsAndIncrefPool(DeviceIndex device, MempoolId_t id) override
    {
        native->ensureExistsAndIncrefPool(device, id);
    }
    void emptyCache() override
    {
        empty_cache(active_pool());
    }
    static MempoolId_t active_pool()
    {
        c10::cuda::MemPool *pool = c10::cuda::MemPoolContext::getActiveMemPool();
        return pool != nullptr ? pool->id() : no_private_pool;
    }
#endif

#if FOREBAY_TORCH >= 208
    void emptyCache(MempoolId_t id) override
    {
        empty_cache(id);
    }
#endif

    // ---- What is PyTorch's business alone ----

    bool initialized() override
    {
        return native->initialized();
    }
    void enable(bool value) override
    {
        native->enable(value);
    }
    bool isEnabled() const override
    {
        return native->isEnabled();
    }
    bool isHistoryEnabled() override
    {
        return native->isHistoryEnabled();
    }
    void copy_data(void *to, const void *from, size_t bytes) const override
    {
        native->copy_data(to, from, bytes);
    }
    int getPoolUseCount(DeviceIndex device, MempoolId_t id) override
    {
        return native->getPoolUseCount(device, id);
    }
    bool checkPoolLiveAllocations(DeviceIndex device, MempoolId_t id,
                                  const std::unordered_set<void *> &expected) override
    {
        return native->checkPoolLiveAllocations(device, id, expected);
    }
    std::shared_ptr<void> getIpcDevPtr(std::string handle) override
    {
        return native->getIpcDevPtr(std::move(handle));
    }
    void recordAnnotation(const std::vector<std::pair<std::string, std::string>> &annotation) override
    {
        native->recordAnnotation(annotation);
    }
    void enablePeerAccess(DeviceIndex device, DeviceIndex owner) override
    {
        native->enablePeerAccess(device, owner);
    }
#if FOREBAY_TORCH >= 210
    std::vector<StreamSegmentSize> getExpandableSegmentSizes(DeviceIndex device) override
    {
        return native->getExpandableSegmentSizes(device);
    }
    void setNoSplit(DeviceIndex device, MempoolId_t id) override
    {
        native->setNoSplit(device, id);
    }
    void setUserMetadata(const std::string &metadata) override
    {
        native->setUserMetadata(metadata);
    }
    std::string getUserMetadata() override
    {
        return native->getUserMetadata();
    }
#endif
#if FOREBAY_TORCH >= 212
    void attachOomRejectionObserver(OomRejectionObserver observer) override
    {
        native->attachOomRejectionObserver(std::move(observer));
    }
#endif
#if FOREBAY_TORCH >= 213
    void markCaptureBegin(DeviceIndex device) override
    {
        native->markCaptureBegin(device);
    }
    void markCaptureEnd(DeviceIndex device) override
    {
        native->markCaptureEnd(device);
    }
#endif
#if FOREBAY_TORCH >= 214
    bool supportsUserMetadata() override
    {
        return native->supportsUserMetadata();
    }
#endif
#if FOREBAY_TORCH >= 216
    bool isCaptureContext(DeviceIndex device) override
    {
        return native->isCaptureContext(device);
    }
#endif

  private:
    SnapshotInfo completed(SnapshotInfo snapshot, MempoolId_t id, bool with_traces)
    {
        add_to_snapshot(snapshot, id, with_traces);
        return snapshot;
    }
};

} // namespace forebay_torch

#endif
