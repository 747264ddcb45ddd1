// The job, in two stages on one set of task threads. First each batch is scanned, filtered and split into a
// piece for each partition. Then runs of a partition's pieces are put together, joined and grouped, mostly by
// other threads than made them.
#ifndef DATAFRAME_JOB_HPP
#define DATAFRAME_JOB_HPP

#include "shuffle.hpp"

#include <atomic>
#include <barrier>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace dataframe
{

class job
{
  public:
    job(const shape &size, const memory &allocator, std::size_t limit_bytes, spill_room room)
        : shape_(size), waiting_(std::size_t{size.batches} * size.threads, room, limit_bytes / 16),
          spilling_(allocator, waiting_), split_done_(size.threads), totals_(regions)
    {
    }

    // Throws what the first task to fail threw.
    answer run()
    {
        std::vector<std::jthread> threads;
        for (std::uint32_t thread = 0; thread < shape_.threads; thread++)
            threads.emplace_back([this] { task_thread(); });
        threads.clear();
        if (failure_)
            std::rethrow_exception(failure_);
        return totals_;
    }

    [[nodiscard]] std::size_t spilled_bytes()
    {
        return waiting_.spilled_bytes();
    }

  private:
    // A partition's pieces from some batches in a row.
    struct join_task {
        std::uint32_t partition, first_batch, end_batch;
        std::size_t rows;
    };

    void task_thread()
    {
        run_stage([this] {
            check_cuda(cudaSetDevice(0));
            for (std::uint32_t next = next_batch_++; next < shape_.batches && !failed_; next = next_batch_++)
                split_batch(next);
        });
        split_done_.arrive_and_wait();
        run_stage([this] {
            std::call_once(planned_, [this] { plan_joins(); });
            answer sum(regions);
            for (std::size_t next = next_join_++; next < joins_.size() && !failed_; next = next_join_++)
                join_and_group(joins_[next], sum);
            const std::lock_guard lock(totals_mutex_);
            add_to(totals_, sum);
        });
    }

    template <class Stage> void run_stage(Stage stage)
    {
        try {
            stage();
            finish_own_stream();
        } catch (...) {
            if (!failed_.exchange(true))
                failure_ = std::current_exception();
            cudaStreamSynchronize(cudaStreamPerThread); // an error here is a consequence of the first
        }
    }

    [[nodiscard]] std::size_t piece(std::uint32_t batch_number, std::uint32_t partition) const
    {
        return std::size_t{batch_number} * shape_.threads + partition;
    }

    void split_batch(std::uint32_t number)
    {
        std::vector<sales> pieces =
            split_by_customer(scan_and_filter(batch(shape_, number), spilling_), shape_.threads, spilling_);
        finish_own_stream();
        for (std::uint32_t partition = 0; partition < shape_.threads; partition++)
            waiting_.put(piece(number, partition), std::move(pieces[partition]));
    }

    // A task takes pieces until it has a mean batch's rows.
    void plan_joins()
    {
        for (std::uint32_t partition = 0; partition < shape_.threads; partition++) {
            join_task task{partition, 0, 0, 0};
            while (task.end_batch < shape_.batches) {
                task.rows += waiting_.rows(piece(task.end_batch++, partition));
                if (task.rows >= shape_.mean_rows || task.end_batch == shape_.batches)
                    joins_.push_back(std::exchange(task, {partition, task.end_batch, task.end_batch, 0}));
            }
        }
    }

    void join_and_group(const join_task &task, answer &sum)
    {
        sales table(task.rows, spilling_);
        std::size_t row = 0;
        for (std::uint32_t number = task.first_batch; number < task.end_batch; number++) {
            waiting_.take(piece(number, task.partition), table, row);
            row += waiting_.rows(piece(number, task.partition));
        }
        group_by_region(join_customers(std::move(table), shape_, task.partition, spilling_), sum, spilling_);
    }

    const shape shape_;
    shuffle waiting_; // its columns hold their own copies of spilling_
    spilling_resource spilling_;

    std::atomic<std::uint32_t> next_batch_{0};
    std::barrier<> split_done_;
    std::once_flag planned_;
    std::vector<join_task> joins_;
    std::atomic<std::size_t> next_join_{0};

    std::mutex totals_mutex_;
    answer totals_;
    std::atomic<bool> failed_{false};
    std::exception_ptr failure_; // written by the thread that set failed_
};

} // namespace dataframe

#endif
