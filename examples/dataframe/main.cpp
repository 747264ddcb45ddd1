// A small dataframe job on RMM and Thrust, run once on one allocator or compared on all four.
#include "compare.hpp"

#include <getopt.h>

#include <charconv>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <exception>
#include <iterator>
#include <optional>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

using namespace dataframe;
using namespace std::chrono_literals;

namespace
{

constexpr int exit_failed = 1, exit_usage = 2, exit_no_gpu = 77;

constexpr const char *usage =
    "usage: dataframe [--shape SHAPE] [--allocator NAME] [--limit-mib N]\n"
    "       dataframe --compare [--shape SHAPE] [--seconds N] [--verbose]\n"
    "\n"
    "  --shape      large (few large batches), small (many small ones) or tiny.\n"
    "               One run takes small; a comparison takes large and small\n"
    "  --allocator  forebay (the default), pool or arena (RMM's), or async (cudaMallocAsync)\n"
    "  --limit-mib  device memory for the allocator; by default, enough not to spill\n"
    "  --compare    time every allocator, and find the least memory in which each finishes\n"
    "  --seconds    when the comparison stops starting trials (default 70)\n"
    "  --verbose    print each trial of the comparison\n";

struct arguments {
    std::optional<shape> size;
    std::optional<allocator> on;
    std::optional<unsigned> limit_mib, seconds;
    bool comparing = false, verbose = false, help = false;
};

unsigned read_count(const std::string &option, const char *text)
{
    unsigned count = 0;
    const char *end = text + std::strlen(text);
    const auto [stop, failure] = std::from_chars(text, end, count);
    if (failure != std::errc() || stop != end || count == 0)
        throw std::invalid_argument(option + " takes a whole number above 0, not '" + text + "'");
    return count;
}

shape read_shape(const std::string &name)
{
    for (const shape &each : shapes)
        if (name == each.name)
            return each;
    throw std::invalid_argument("there is no shape '" + name + "'");
}

allocator read_allocator(const std::string &name)
{
    for (std::size_t who = 0; who < std::size(allocator_names); who++)
        if (name == allocator_names[who])
            return static_cast<allocator>(who);
    throw std::invalid_argument("there is no allocator '" + name + "'");
}

arguments read_arguments(int argc, char **argv)
{
    const option options[] = {
        {"shape", required_argument, nullptr, 's'},
        {"allocator", required_argument, nullptr, 'a'},
        {"limit-mib", required_argument, nullptr, 'l'},
        {"seconds", required_argument, nullptr, 't'},
        {"compare", no_argument, nullptr, 'c'},
        {"verbose", no_argument, nullptr, 'v'},
        {"help", no_argument, nullptr, 'h'},
        {},
    };
    arguments given;
    for (int letter = 0; (letter = getopt_long(argc, argv, "h", options, nullptr)) != -1;) {
        switch (letter) {
        case 's':
            given.size = read_shape(optarg);
            break;
        case 'a':
            given.on = read_allocator(optarg);
            break;
        case 'l':
            given.limit_mib = read_count("--limit-mib", optarg);
            break;
        case 't':
            given.seconds = read_count("--seconds", optarg);
            break;
        case 'c':
            given.comparing = true;
            break;
        case 'v':
            given.verbose = true;
            break;
        case 'h':
            given.help = true;
            break;
        default:
            throw std::invalid_argument("cannot read the options");
        }
    }
    if (optind < argc)
        throw std::invalid_argument(std::string("unexpected argument '") + argv[optind] + "'");
    if (given.comparing && (given.on || given.limit_mib))
        throw std::invalid_argument("--compare chooses its own allocators and limits");
    if (!given.comparing && (given.seconds || given.verbose))
        throw std::invalid_argument("--seconds and --verbose need --compare");
    return given;
}

workload prepare(const shape &size)
{
    return {size, answer_on_cpu(size)};
}

int run_once(const arguments &given)
{
    const std::vector<workload> workloads{prepare(given.size.value_or(read_shape("small")))};
    const trial request{0, given.on.value_or(allocator::forebay),
                        given.limit_mib.value_or(workloads[0].roomy_mib())};
    const outcome result = run_on_gpu(workloads, request);
    print_outcome(workloads[0], request, result, stdout);
    if (result.end == ending::no_gpu)
        return exit_no_gpu;
    return result.end == ending::finished ? 0 : exit_failed;
}

// Another allocator's fault is a finding. One of forebay's fails the program.
int run_comparison(const arguments &given)
{
    std::vector<workload> workloads{prepare(given.size.value_or(read_shape("large")))};
    if (!given.size)
        workloads.push_back(prepare(read_shape("small")));
    const patience allowed{std::chrono::seconds(given.seconds.value_or(70)), 3s, 20s};
    const std::vector<comparison> results = compare(
        workloads, [&](const trial &request) { return run_on_gpu(workloads, request); }, allowed,
        given.verbose ? stdout : nullptr);

    int status = 0;
    for (std::size_t index = 0; index < results.size(); index++) {
        const standing &ours = results[index].of[static_cast<int>(allocator::forebay)];
        if (!results[index].has_gpu) {
            std::puts("dataframe: no GPU");
            return exit_no_gpu;
        }
        print_comparison(workloads[index], results[index], stdout);
        if (!ours.faults.empty())
            status = exit_failed;
    }
    return status;
}

} // namespace

int main(int argc, char **argv)
{
    try {
        const arguments given = read_arguments(argc, argv);
        if (given.help) {
            std::fputs(usage, stdout);
            return 0;
        }
        return given.comparing ? run_comparison(given) : run_once(given);
    } catch (const std::invalid_argument &mistake) {
        std::fprintf(stderr, "dataframe: %s\n%s", mistake.what(), usage);
        return exit_usage;
    } catch (const std::exception &failure) {
        std::fprintf(stderr, "dataframe: %s\n", failure.what());
        return exit_failed;
    }
}
