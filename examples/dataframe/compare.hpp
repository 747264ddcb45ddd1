// The comparison: for each workload and allocator, the time with room to spare, the least memory in which the
// job finishes, and the time under a tight limit. The allocators take turns, so that a drifting clock or the
// end of the time allowed touches them alike.
#ifndef DATAFRAME_COMPARE_HPP
#define DATAFRAME_COMPARE_HPP

#include "trial.hpp"

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <iterator>
#include <string>
#include <vector>

namespace dataframe
{

struct patience {
    std::chrono::milliseconds whole; // no new trial starts after this
    std::chrono::milliseconds trial; // a longer one has hung
    std::chrono::milliseconds start; // the same, for a process's first
};

struct standing {
    std::vector<outcome> roomy, tight; // the timed runs that finished
    std::size_t least_mib = 0;         // the least limit that passed; 0 if none did
    std::size_t failed_mib = 0;        // the greatest limit below it that did not
    std::vector<std::string> faults;   // every ending but finishing, or running out during the search
};

struct comparison {
    bool has_gpu = true;
    std::size_t tight_mib = 0;
    std::array<standing, std::size(allocator_names)> of; // indexed by allocator
};

// One comparison for each workload. Trials run in child processes; log, unless null, gets a line for each.
std::vector<comparison> compare(const std::vector<workload> &workloads, const trial_runner &run,
                                const patience &allowed, std::FILE *log);

void print_comparison(const workload &load, const comparison &result, std::FILE *out);
void print_outcome(const workload &load, const trial &request, const outcome &result, std::FILE *out);

} // namespace dataframe

#endif
