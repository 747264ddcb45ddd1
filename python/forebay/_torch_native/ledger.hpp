// The blocks that PyTorch holds, by address. A deleter is given nothing but that.
#ifndef FOREBAY_TORCH_LEDGER_HPP
#define FOREBAY_TORCH_LEDGER_HPP

#include "forwarder.hpp"

#include <c10/util/flat_hash_map.h>
#include <c10/util/hash.h>

#include <array>
#include <mutex>
#include <optional>

namespace forebay_torch
{

struct Block {
    void *ptr = nullptr;
    size_t bytes = 0; // as requested
    DeviceIndex device = 0;
    cudaStream_t stream = nullptr;
    c10::DeleterFnPtr native_deleter = nullptr; // set if it lies in a private pool, which is PyTorch's
    Context context{};
    std::vector<c10::cuda::CUDAStream> peer_streams{}; // of other devices, from record_stream
};

class Ledger
{
  public:
    void add(Block block)
    {
        Shard &shard = shard_of(block.ptr);
        const std::lock_guard guard(shard.lock);
        void *ptr = block.ptr;
        shard.blocks.emplace(ptr, std::move(block));
    }

    std::optional<Block> take(void *ptr)
    {
        Shard &shard = shard_of(ptr);
        const std::lock_guard guard(shard.lock);
        const auto found = shard.blocks.find(ptr);
        if (found == shard.blocks.end())
            return std::nullopt;
        std::optional<Block> block = std::move(found->second);
        shard.blocks.erase(found);
        return block;
    }

    std::optional<Block> find(const void *ptr)
    {
        Shard &shard = shard_of(ptr);
        const std::lock_guard guard(shard.lock);
        const auto found = shard.blocks.find(ptr);
        return found == shard.blocks.end() ? std::nullopt : std::optional(found->second);
    }

    void add_peer_stream(const void *ptr, c10::cuda::CUDAStream stream)
    {
        Shard &shard = shard_of(ptr);
        const std::lock_guard guard(shard.lock);
        auto &streams = shard.blocks.at(ptr).peer_streams;
        if (std::find(streams.begin(), streams.end(), stream) == streams.end())
            streams.push_back(stream);
    }

    // A lock is held while visit runs.
    template <typename Visit> void each(Visit visit)
    {
        for (Shard &shard : shards) {
            const std::lock_guard guard(shard.lock);
            for (const auto &entry : shard.blocks)
                visit(entry.second);
        }
    }

  private:
    struct alignas(64) Shard {
        std::mutex lock;
        ska::flat_hash_map<const void *, Block> blocks;
    };

    Shard &shard_of(const void *ptr)
    {
        return shards[c10::twang_mix64(reinterpret_cast<uintptr_t>(ptr)) % shards.size()];
    }

    std::array<Shard, 64> shards;
};

} // namespace forebay_torch

#endif
