// Plans the comparison's trials, and prints what they found.
#include "compare.hpp"
#include "worker.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <iterator>
#include <string>
#include <vector>

namespace dataframe
{
namespace
{

constexpr std::size_t allocators = std::size(allocator_names);
// Enough to tell medians apart that differ by a hundredth, where the time allowed lasts for them.
constexpr int timed_runs = 31;
// Threads meet differently in each run, so one lucky finish does not show that a limit is enough.
constexpr int passes_needed = 3;
constexpr std::size_t step_mib = 2;

using workers = std::array<worker, allocators>;

// The next limit of a search by halves on a log scale, or 0 once the bounds are a step or 3% apart.
std::size_t next_limit(const standing &so_far)
{
    const std::size_t low = so_far.failed_mib, high = so_far.least_mib;
    if (high <= low + step_mib || high * 100 <= low * 103)
        return 0;
    const double middle = low == 0 ? high / 4.0 : std::sqrt(static_cast<double>(low) * high);
    return std::clamp(std::lround(middle / step_mib) * step_mib, low + step_mib, high - step_mib);
}

class contest
{
  public:
    contest(workers &processes, const trial_runner &run, const patience &allowed, std::FILE *log,
            const workload &load, std::size_t index)
        : processes_(processes), run_(run), allowed_(allowed), log_(log), load_(load), index_(index)
    {
    }

    comparison hold(clock::time_point end)
    {
        warm_up_all();
        if (!result_.has_gpu)
            return result_;
        const clock::time_point start = clock::now();
        time_all(load_.roomy_mib(), &standing::roomy, start + (end - start) / 4);
        search_all(end - (end - start) / 6);

        // A tenth more than the hungriest needs, in whole steps of the driver's pool.
        for (const standing &each : result_.of)
            result_.tight_mib = std::max(result_.tight_mib, (each.least_mib * 11 / 10 + driver_step_mib - 1) /
                                                                driver_step_mib * driver_step_mib);
        time_all(result_.tight_mib, &standing::tight, end);
        return result_;
    }

  private:
    [[nodiscard]] trial request(std::size_t who, std::size_t limit_mib) const
    {
        return {index_, static_cast<allocator>(who), limit_mib};
    }

    outcome collect(std::size_t who, std::size_t limit_mib, clock::time_point deadline, bool may_run_out)
    {
        const outcome result = processes_[who].receive(deadline);
        if (log_ != nullptr)
            print_outcome(load_, request(who, limit_mib), result, log_);
        if (result.end == ending::no_gpu)
            result_.has_gpu = false;
        if (result.end != ending::finished && !(may_run_out && result.end == ending::out_of_memory))
            result_.of[who].faults.push_back(std::string(ending_names[static_cast<int>(result.end)]) +
                                             " at " + std::to_string(limit_mib) + " MiB: " + result.cause);
        return result;
    }

    // An untimed run starts CUDA and loads the kernels. An allocator that cannot finish it takes no more
    // part.
    void warm_up_all()
    {
        const std::size_t roomy_mib = load_.roomy_mib();
        for (std::size_t who = 0; who < allocators; who++)
            processes_[who].send(run_, request(who, roomy_mib));
        const clock::time_point deadline = clock::now() + allowed_.start;
        for (std::size_t who = 0; who < allocators; who++)
            if (collect(who, roomy_mib, deadline, false).end == ending::finished)
                result_.of[who].least_mib = roomy_mib;
    }

    outcome attempt(std::size_t who, std::size_t limit_mib, bool may_run_out)
    {
        if (!processes_[who].running()) {
            processes_[who].send(run_, request(who, load_.roomy_mib()));
            const outcome warm_up = collect(who, load_.roomy_mib(), clock::now() + allowed_.start, false);
            if (warm_up.end != ending::finished)
                return warm_up;
        }
        processes_[who].send(run_, request(who, limit_mib));
        return collect(who, limit_mib, clock::now() + allowed_.trial, may_run_out);
    }

    void time_all(std::size_t limit_mib, std::vector<outcome> standing::*runs, clock::time_point end)
    {
        for (int round = 0; round < timed_runs && clock::now() < end; round++) {
            for (std::size_t turn = 0; turn < allocators; turn++) {
                const std::size_t who = (turn + round) % allocators;
                if (result_.of[who].least_mib == 0)
                    continue;
                const outcome result = attempt(who, limit_mib, false);
                if (result.end == ending::finished)
                    (result_.of[who].*runs).push_back(result);
            }
        }
    }

    bool passes(std::size_t who, std::size_t limit_mib)
    {
        for (int pass = 0; pass < passes_needed; pass++)
            if (attempt(who, limit_mib, true).end != ending::finished)
                return false;
        return true;
    }

    void search_all(clock::time_point end)
    {
        for (bool searching = true; searching;) {
            searching = false;
            for (std::size_t who = 0; who < allocators && clock::now() < end; who++) {
                standing &bounds = result_.of[who];
                if (const std::size_t limit_mib = next_limit(bounds)) {
                    (passes(who, limit_mib) ? bounds.least_mib : bounds.failed_mib) = limit_mib;
                    searching = true;
                }
            }
        }
    }

    workers &processes_;
    const trial_runner &run_;
    const patience &allowed_;
    std::FILE *log_;
    const workload &load_;
    std::size_t index_;
    comparison result_;
};

template <class Value> std::vector<double> sorted(const std::vector<outcome> &runs, Value outcome::*field)
{
    std::vector<double> values;
    values.reserve(runs.size());
    for (const outcome &run : runs)
        values.push_back(static_cast<double>(run.*field));
    std::sort(values.begin(), values.end());
    return values;
}

template <class Value> double median(const std::vector<outcome> &runs, Value outcome::*field)
{
    const std::vector<double> values = sorted(runs, field);
    return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

void print_times(const comparison &result, std::vector<outcome> standing::*which, std::size_t limit_mib,
                 std::FILE *out)
{
    std::fprintf(out, "\n  in %5zu MiB  %9s %9s %9s %5s %10s %12s\n", limit_mib, "median ms", "fastest",
                 "slowest", "runs", "set-up ms", "spilled MiB");
    for (std::size_t who = 0; who < allocators; who++) {
        const std::vector<outcome> &runs = result.of[who].*which;
        std::fprintf(out, "  %-13s ", allocator_names[who]);
        if (runs.empty()) {
            std::fprintf(out, "%9s\n", "none");
            continue;
        }
        const std::vector<double> times = sorted(runs, &outcome::job_ms);
        std::fprintf(out, "%9.1f %9.1f %9.1f %5zu %10.1f %12.0f\n", median(runs, &outcome::job_ms),
                     times.front(), times.back(), runs.size(), median(runs, &outcome::setup_ms),
                     median(runs, &outcome::spilled_bytes) / mib);
    }
}

} // namespace

std::vector<comparison> compare(const std::vector<workload> &workloads, const trial_runner &run,
                                const patience &allowed, std::FILE *log)
{
    const clock::time_point end = clock::now() + allowed.whole;
    workers processes;
    std::vector<comparison> results;
    for (std::size_t index = 0; index < workloads.size(); index++) {
        const auto share = (end - clock::now()) / static_cast<int>(workloads.size() - index);
        contest next(processes, run, allowed, log, workloads[index], index);
        results.push_back(next.hold(clock::now() + share));
    }
    return results;
}

void print_comparison(const workload &load, const comparison &result, std::FILE *out)
{
    std::fprintf(out, "\n%s: %zu rows in %u batches, on %u threads\n", load.size.name, load.expected.rows,
                 load.size.batches, load.size.threads);
    print_times(result, &standing::roomy, load.roomy_mib(), out);
    print_times(result, &standing::tight, result.tight_mib, out);

    std::fprintf(out, "\n  %-13s %9s %9s\n", "least memory", "MiB", "fails in");
    for (std::size_t who = 0; who < allocators; who++) {
        const standing &found = result.of[who];
        if (found.least_mib == 0)
            std::fprintf(out, "  %-13s %9s\n", allocator_names[who], "none");
        else
            std::fprintf(out, "  %-13s %9zu %9zu%s\n", allocator_names[who], found.least_mib,
                         found.failed_mib,
                         next_limit(found) != 0 ? "  (time ran out before the search ended)" : "");
    }
    for (std::size_t who = 0; who < allocators; who++)
        for (const std::string &fault : result.of[who].faults)
            std::fprintf(out, "  ! %s: %s\n", allocator_names[who], fault.c_str());
}

void print_outcome(const workload &load, const trial &request, const outcome &result, std::FILE *out)
{
    std::fprintf(out, "%s on %s in %zu MiB: ", load.size.name, allocator_names[static_cast<int>(request.on)],
                 request.limit_mib);
    if (result.end == ending::finished)
        std::fprintf(out, "same answer as the CPU, %.1f ms after %.1f ms of set-up, spilled %.1f MiB\n",
                     result.job_ms, result.setup_ms, static_cast<double>(result.spilled_bytes) / mib);
    else
        std::fprintf(out, "%s: %s\n", ending_names[static_cast<int>(result.end)], result.cause);
    std::fflush(out);
}

} // namespace dataframe
