// The dataframe example's comparison, on stand-ins for the job that need a known amount of memory, or crash.
#include "dataframe/compare.hpp"
#include "test.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <iterator>
#include <thread>

using namespace dataframe;
using namespace std::chrono_literals;

namespace
{

const workload load{{"test", 8, 32, 4U << 20}, {}};
const patience ample{20s, 5s, 5s};

outcome needing(std::size_t needed_mib, const trial &request)
{
    return request.limit_mib >= needed_mib ? outcome{} : ended(ending::out_of_memory, "full");
}

void check_found(const standing &found, std::size_t needed_mib)
{
    CHECK_GE(found.least_mib, needed_mib);
    CHECK_LT(found.failed_mib, needed_mib);
    CHECK_LE(found.least_mib, std::max(needed_mib + 1, needed_mib * 103 / 100));
}

} // namespace

TEST_WITH(search_finds_each_allocators_need, TEST_BARE)
{
    static constexpr std::size_t needs_mib[] = {1, 37, 500, 2000};
    const auto run = [](const trial &request) {
        return needing(needs_mib[static_cast<int>(request.on)], request);
    };
    for (const comparison &result : compare({load, load}, run, ample, nullptr)) {
        for (std::size_t who = 0; who < std::size(needs_mib); who++) {
            check_found(result.of[who], needs_mib[who]);
            CHECK(result.of[who].faults.empty());
            CHECK(result.of[who].roomy.size() == 31 && result.of[who].tight.size() == 31);
        }
        CHECK_GE(result.tight_mib, 2200);
    }
}

TEST_WITH(lucky_finish_does_not_count, TEST_BARE)
{
    const auto run = [](const trial &request) {
        static int trials = 0;
        return needing(++trials % 3 == 0 ? 300 : 100, request);
    };
    check_found(compare({load}, run, ample, nullptr)[0].of[0], 300);
}

TEST_WITH(crash_hang_and_wrong_answer_are_results, TEST_BARE)
{
    const auto run = [](const trial &request) {
        if (request.limit_mib >= 100 || request.on == allocator::forebay)
            return needing(50, request);
        if (request.on == allocator::pool)
            std::raise(SIGKILL);
        if (request.on == allocator::arena)
            pause();
        return ended(ending::wrong_answer, "totals");
    };
    const comparison result = compare({load}, run, {25s, 1s, 5s}, nullptr)[0];
    check_found(result.of[0], 50);
    const char *const faults[] = {nullptr, "crashed", "hung", "wrong answer"};
    for (std::size_t who = 1; who < std::size(faults); who++) {
        check_found(result.of[who], 100);
        CHECK_CONTAINS(result.of[who].faults.at(0).c_str(), faults[who]);
        CHECK_EQ(result.of[who].tight.size(), 31);
    }
}

TEST_WITH(allocator_that_never_finishes_has_no_figures, TEST_BARE)
{
    const auto run = [](const trial &request) {
        return needing(request.on == allocator::arena ? SIZE_MAX : 50, request);
    };
    const comparison result = compare({load}, run, ample, nullptr)[0];
    const standing &arena = result.of[static_cast<int>(allocator::arena)];
    CHECK(arena.least_mib == 0 && arena.roomy.empty() && arena.tight.empty());
    CHECK_EQ(arena.faults.size(), 1);
    CHECK_EQ(result.tight_mib, 64);
}

TEST_WITH(search_that_runs_out_of_time_says_so, TEST_BARE)
{
    const auto run = [](const trial &request) {
        std::this_thread::sleep_for(20ms);
        return needing(50, request);
    };
    char text[4000] = "";
    std::FILE *out = fmemopen(text, sizeof text, "w");
    print_comparison(load, compare({load}, run, {300ms, 5s, 5s}, nullptr)[0], out);
    std::fclose(out);
    CHECK_CONTAINS(text, "time ran out");
}
