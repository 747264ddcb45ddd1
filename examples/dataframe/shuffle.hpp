// Where partitions wait between the thread that makes them and the thread that joins them, and the spill
// policy, which is the same for every allocator: when an allocation is refused, move the oldest waiting
// pieces to pinned memory and try again. The job fails when an allocation is refused and no piece is left to
// move.
#ifndef DATAFRAME_SHUFFLE_HPP
#define DATAFRAME_SHUFFLE_HPP

#include "operators.hpp"

#include <rmm/error.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

namespace dataframe
{

// Pinned room for every row that passes the filter. A piece is spilled at most once, so the room is filled
// from its start and needs no allocator of its own.
struct spill_room {
    std::uint32_t *customer;
    std::int64_t *cents;
    std::size_t rows;
};

class shuffle
{
  public:
    // A spill moves at least least_spill_bytes, where that much is waiting.
    shuffle(std::size_t pieces, spill_room room, std::size_t least_spill_bytes)
        : room_(room), least_spill_bytes_(least_spill_bytes), pieces_(pieces)
    {
    }

    // The work that wrote the table must have ended, since any thread may now read it and free it.
    void put(std::size_t number, sales &&table)
    {
        const std::lock_guard lock(mutex_);
        pieces_[number].rows = table.rows();
        pieces_[number].on_device.emplace(std::move(table));
        oldest_first_.push_back(number);
    }

    // Valid once every put has returned.
    [[nodiscard]] std::size_t rows(std::size_t number) const
    {
        return pieces_[number].rows;
    }

    // Copies a piece into a table from first_row on, and frees it on this thread's stream.
    void take(std::size_t number, sales &into, std::size_t first_row)
    {
        std::unique_lock lock(mutex_);
        const std::optional<sales> table = std::exchange(pieces_[number].on_device, std::nullopt);
        const std::size_t spilled_at = pieces_[number].spilled_at;
        lock.unlock();
        copy_rows(into.customer.data() + first_row,
                  table ? table->customer.data() : room_.customer + spilled_at, rows(number));
        copy_rows(into.cents.data() + first_row, table ? table->cents.data() : room_.cents + spilled_at,
                  rows(number));
    }

    [[nodiscard]] std::size_t spills() const
    {
        return spills_.load();
    }

    [[nodiscard]] std::size_t spilled_bytes()
    {
        const std::lock_guard lock(mutex_);
        return spilled_rows_ * sales::row_bytes;
    }

    // Whether a refused allocation is worth another try: this call has spilled, or another thread has since
    // spills() was spills_before.
    bool make_room(std::size_t bytes, std::size_t spills_before)
    {
        const std::lock_guard lock(mutex_);
        if (spills_ != spills_before)
            return true;

        std::vector<sales> leaving;
        const std::size_t enough_rows =
            spilled_rows_ + std::max(bytes, least_spill_bytes_) / sales::row_bytes;
        for (; spilled_rows_ <= enough_rows && !oldest_first_.empty(); oldest_first_.pop_front()) {
            piece &next = pieces_[oldest_first_.front()];
            if (next.on_device)
                leaving.push_back(start_spill(next));
        }
        if (leaving.empty())
            return false;
        finish_own_stream();
        leaving.clear();
        spills_++;
        return true;
    }

  private:
    struct piece {
        std::size_t rows = 0;
        std::optional<sales> on_device; // empty once it is spilled or taken
        std::size_t spilled_at = 0;     // its first row in the room
    };

    sales start_spill(piece &leaving)
    {
        if (leaving.rows > room_.rows - spilled_rows_)
            throw std::runtime_error("the filter kept more rows on the GPU than on the CPU");
        sales table = *std::exchange(leaving.on_device, std::nullopt);
        leaving.spilled_at = std::exchange(spilled_rows_, spilled_rows_ + leaving.rows);
        copy_rows(room_.customer + leaving.spilled_at, table.customer.data(), leaving.rows);
        copy_rows(room_.cents + leaving.spilled_at, table.cents.data(), leaving.rows);
        return table;
    }

    const spill_room room_;
    const std::size_t least_spill_bytes_;
    std::mutex mutex_; // guards what follows; spills_ may be read without it
    std::vector<piece> pieces_;
    std::deque<std::size_t> oldest_first_;
    std::size_t spilled_rows_ = 0;
    std::atomic<std::size_t> spills_{0};
};

// An RMM resource that spills when the allocator under it throws rmm::out_of_memory.
class spilling_resource
{
  public:
    spilling_resource(const memory &upstream, shuffle &waiting) : upstream_(upstream), waiting_(&waiting)
    {
    }

    void *allocate(cuda::stream_ref stream, std::size_t bytes, std::size_t alignment)
    {
        for (;;) {
            const std::size_t spills_before = waiting_->spills();
            try {
                return upstream_.allocate(stream, bytes, alignment);
            } catch (const rmm::out_of_memory &) {
                if (!waiting_->make_room(bytes, spills_before))
                    throw;
            }
        }
    }
    void deallocate(cuda::stream_ref stream, void *ptr, std::size_t bytes, std::size_t alignment) noexcept
    {
        upstream_.deallocate(stream, ptr, bytes, alignment);
    }
    void *allocate_sync(std::size_t bytes, std::size_t alignment)
    {
        void *ptr = allocate(own_stream(), bytes, alignment);
        finish_own_stream();
        return ptr;
    }
    void deallocate_sync(void *ptr, std::size_t bytes, std::size_t alignment) noexcept
    {
        deallocate(own_stream(), ptr, bytes, alignment);
    }

    bool operator==(const spilling_resource &other) const noexcept
    {
        return waiting_ == other.waiting_;
    }
    friend constexpr void get_property(const spilling_resource &, cuda::mr::device_accessible) noexcept
    {
    }

  private:
    memory upstream_;
    shuffle *waiting_;
};

} // namespace dataframe

#endif
