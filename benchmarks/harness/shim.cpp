// The C face of Google Benchmark.
#include "harness/shim.h"

#include <benchmark/benchmark.h>

#include <iostream>

struct shim_case {
    benchmark::State &state;
};

void shim_initialize(int *argc, char **argv)
{
    benchmark::Initialize(argc, argv, [] {});
}

void shim_add(const char *name, void (*run)(shim_case *self, void *user), void *user)
{
    const auto body = [run, user](benchmark::State &state) {
        shim_case self{state};
        while (state.KeepRunning()) {
            run(&self, user);
        }
    };
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library keeps what it registers
    benchmark::RegisterBenchmark(name, body)->Iterations(1)->UseManualTime()->Unit(benchmark::kMillisecond);
}

void shim_run(int verbose)
{
    std::ostream nowhere(nullptr);
    std::ostream *output = verbose != 0 ? &std::cerr : &nowhere;
    benchmark::ConsoleReporter reporter(benchmark::ConsoleReporter::OO_None);
    reporter.SetOutputStream(output);
    reporter.SetErrorStream(output);
    benchmark::RunSpecifiedBenchmarks(&reporter);
    benchmark::Shutdown();
}

void shim_set_seconds(shim_case *self, double seconds)
{
    self->state.SetIterationTime(seconds);
}

void shim_set_counter(shim_case *self, const char *name, double value)
{
    self->state.counters[name] = value;
}

void shim_skip(shim_case *self, const char *why)
{
    self->state.SkipWithError(why);
}
