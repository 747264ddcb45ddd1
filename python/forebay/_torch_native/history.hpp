// The events behind torch.cuda.memory._record_memory_history, both ours and those of the private pools.
//
// A pool's pages move, so it has no lasting segments. To PyTorch's tools each block is a segment of its own.
#ifndef FOREBAY_TORCH_HISTORY_HPP
#define FOREBAY_TORCH_HISTORY_HPP

#include "hook.h"
#include "ledger.hpp"

#include <deque>
#include <map>

namespace forebay_torch
{

inline SegmentInfo segment_of(const Block &block)
{
    BlockInfo inside;
    inside.size = block_bytes(block.bytes);
    inside.requested_size = block.bytes;
    inside.allocated = inside.active = true;
    inside.context_when_allocated = block.context;

    SegmentInfo segment;
    segment.device = block.device;
    segment.address = reinterpret_cast<uintptr_t>(block.ptr);
    segment.total_size = segment.allocated_size = segment.active_size = inside.size;
    segment.requested_size = block.bytes;
    segment.stream = block.stream;
    segment.is_large = inside.size > most_small_bytes;
    segment.context_when_allocated = block.context;
    segment.blocks = {inside};
    return segment;
}

class History
{
  public:
    // What torch.compile is compiling on this thread, innermost last.
    static inline thread_local std::vector<std::string> compilations;

    explicit History(CUDAAllocator *own) : native(own)
    {
    }

    void set(const HistorySettings &wanted)
    {
        const std::lock_guard guard(lock);
        settings = wanted;
        if (wanted.gather != nullptr)
            gatherer = wanted.gather;
        when = wanted.enabled && wanted.gather != nullptr ? wanted.when : RecordContext::NEVER;
        is_wanted = wanted.enabled || !trackers.empty();
        if (!wanted.enabled || wanted.clear)
            entries.clear();
    }

    void add_tracker(AllocatorTraceTracker tracker)
    {
        const std::lock_guard guard(lock);
        trackers.push_back(std::move(tracker));
        is_wanted = true;
    }

    // The caller's stack, if that level of detail is wanted. It may take the GIL, so hold no lock.
    Context gather(RecordContext level) const
    {
        return when >= level ? gatherer.load()() : nullptr;
    }

    void note_alloc(const Block &block)
    {
        note(TraceEntry::SEGMENT_ALLOC, block, block_bytes(block.bytes), block.context);
        note(TraceEntry::ALLOC, block, block.bytes, block.context);
    }

    // Before the address can be given out again.
    void note_free(const Block &block)
    {
        if (!is_wanted)
            return;
        const Context own = gather(RecordContext::ALL);
        const Context &context = own ? own : block.context;
        note(TraceEntry::FREE_REQUESTED, block, block.bytes, context);
        note(TraceEntry::FREE_COMPLETED, block, block.bytes, context);
        note(TraceEntry::SEGMENT_FREE, block, block_bytes(block.bytes), context);
    }

    void note_refusal(Block request, size_t device_free_bytes)
    {
        request.ptr = reinterpret_cast<void *>(device_free_bytes); // as PyTorch's viewer expects
        note(TraceEntry::OOM, request, request.bytes, request.context);
    }

#if FOREBAY_TORCH >= 214
    void note_annotation(const Block &block, const std::string &metadata)
    {
        TraceEntry entry = entry_of(TraceEntry::ANNOTATE, block, block.bytes, gather(RecordContext::ALLOC));
        entry.user_metadata_ = metadata;
        add(std::move(entry));
    }
#endif

    void add(TraceEntry entry)
    {
        if (!is_wanted)
            return;
        const std::lock_guard guard(lock);
        for (const AllocatorTraceTracker &tracker : trackers)
            tracker(entry);
        if (!settings.enabled || is_skipped(entry.action_))
            return;
        std::deque<TraceEntry> &own = entries[entry.device_];
        own.push_back(std::move(entry));
        while (own.size() > std::max<size_t>(settings.most_entries, 1))
            own.pop_front();
    }

    // Replaces the traces, which have a place for each device.
    void fill(std::vector<std::vector<TraceEntry>> &traces)
    {
        const auto to_ns = clock.makeConverter();
        const std::lock_guard guard(lock);
        for (size_t device = 0; device < traces.size(); device++) {
            const std::deque<TraceEntry> &own = entries[static_cast<DeviceIndex>(device)];
            traces[device].assign(own.begin(), own.end());
            for (TraceEntry &entry : traces[device])
                entry.time_.t_ = to_ns(entry.time_.approx_t_) / 1000;
        }
    }

  private:
    void note(TraceEntry::Action action, const Block &block, size_t bytes, const Context &context)
    {
        if (is_wanted)
            add(entry_of(action, block, bytes, when >= RecordContext::ALLOC ? context : nullptr));
    }

    TraceEntry entry_of(TraceEntry::Action action, const Block &block, size_t bytes, Context context) const
    {
        const auto address = reinterpret_cast<uintptr_t>(block.ptr);
        const c10::approx_time_t now = c10::getApproximateTime();
#if FOREBAY_TORCH >= 208
        TraceEntry entry(action, block.device, address, bytes, block.stream, no_private_pool, now,
                         std::move(context), compilations.empty() ? "N/A" : compilations.back());
#else
        TraceEntry entry(action, block.device, address, bytes, block.stream, now, std::move(context));
#endif
#if FOREBAY_TORCH >= 210
        entry.user_metadata_ = native->getUserMetadata();
#endif
        return entry;
    }

    bool is_skipped(TraceEntry::Action action) const
    {
        static const std::map<TraceEntry::Action, std::string> &names =
            *new std::map<TraceEntry::Action, std::string>{{TraceEntry::ALLOC, "alloc"},
                                                           {TraceEntry::FREE_REQUESTED, "free_requested"},
                                                           {TraceEntry::FREE_COMPLETED, "free_completed"},
                                                           {TraceEntry::SEGMENT_ALLOC, "segment_alloc"},
                                                           {TraceEntry::SEGMENT_FREE, "segment_free"},
                                                           {TraceEntry::SNAPSHOT, "snapshot"},
                                                           {TraceEntry::OOM, "oom"}};
        const auto name = names.find(action);
        const std::vector<std::string> &skipped = settings.skipped_actions;
        return name != names.end() && std::count(skipped.begin(), skipped.end(), name->second) != 0;
    }

    [[maybe_unused]] CUDAAllocator *const native;
    c10::ApproximateClockToUnixTimeConverter clock;
    std::atomic<bool> is_wanted = false;
    std::atomic<RecordContext> when = RecordContext::NEVER;
    std::atomic<CreateContextFn> gatherer = nullptr; // set before when is raised, and never cleared

    std::mutex lock; // guards the rest, and is taken under PyTorch's own
    HistorySettings settings;
    std::vector<AllocatorTraceTracker> trackers;
    std::map<DeviceIndex, std::deque<TraceEntry>> entries;
};

} // namespace forebay_torch

#endif
