// A trial is one run of the job on a new allocator under a limit. Its request and its outcome are plain
// values, so that they can pass between processes.
#ifndef DATAFRAME_TRIAL_HPP
#define DATAFRAME_TRIAL_HPP

#include "data.hpp"

#include <cstddef>
#include <cstdio>
#include <functional>
#include <vector>

namespace dataframe
{

constexpr std::size_t driver_step_mib = 32; // by which a pool of cudaMallocAsync grows

constexpr std::size_t mib = 1U << 20;

enum class allocator { forebay, pool, arena, async };
constexpr const char *allocator_names[] = {"forebay", "pool", "arena", "async"};

struct trial {
    std::size_t workload; // which of the program's workloads
    allocator on;
    std::size_t limit_mib;
};

enum class ending { finished, out_of_memory, wrong_answer, failed, crashed, hung, no_gpu };
constexpr const char *ending_names[] = {"finished", "out of memory", "wrong answer", "failed",
                                        "crashed",  "hung",          "no GPU"};

struct outcome {
    ending end = ending::finished;
    double setup_ms = 0; // making the allocator, which takes its whole limit from the driver
    double job_ms = 0;   // from starting the task threads to holding the answer
    std::size_t spilled_bytes = 0;
    char cause[800] = "";
};

inline outcome ended(ending end, const char *cause)
{
    outcome result;
    result.end = end;
    std::snprintf(result.cause, sizeof result.cause, "%s", cause);
    return result;
}

struct workload {
    shape size;
    reference expected;

    // Ample for finishing without a spill: every row that is kept, and three times each thread's columns.
    [[nodiscard]] std::size_t roomy_mib() const
    {
        const std::size_t bytes = expected.rows_kept * 16 + std::size_t{size.threads} * size.mean_rows * 96;
        return (bytes / (256 * mib) + 1) * 256;
    }
};

using trial_runner = std::function<outcome(const trial &)>;

// Runs a trial in this process, on device 0. Every call must be given the same workloads.
outcome run_on_gpu(const std::vector<workload> &workloads, const trial &request);

} // namespace dataframe

#endif
