/* Fails each driver call and each host allocation of each main scenario in turn. The player judges every
 * run: a fitting status, no block handed out early, no leak, and a pool that works afterwards. */
#include "base/host.h"
#include "play.h"

#include <stdio.h>

static const struct move across_streams[] = {
    {TAKE, STREAM_A, 0, 8 * MIB},  {GIVE, STREAM_A, 0, 0},
    {TAKE, STREAM_B, 0, 64 * KIB}, {TAKE, STREAM_B, 1, 6 * MIB},
    {GIVE, LEGACY_STREAM, 1, 0},   {GIVE, STREAM_B, 0, 0},
    {FINISH, STREAM_B, 0, 0},      {TAKE_ALIGNED, STREAM_A, 20, KIB},
    {TAKE, STREAM_C, 2, 7 * MIB},
};

static const struct move across_threads[] = {
    {TAKE, THREAD_A, 0, 4 * MIB}, {TAKE, THREAD_A, 1, 4 * MIB}, {GIVE, THREAD_B, 0, 0},
    {TAKE, THREAD_B, 0, 4 * MIB}, {READ, THREAD_C, 1, 0},       {READ, STREAM_A, 1, 0},
    {IDLE, THREAD_C, 0, 0},       {GIVE, THREAD_B, 1, 0},       {TAKE, THREAD_A, 1, 4 * MIB},
};

static const struct move exits_and_dead_streams[] = {
    {WARM, THREAD_A, 0, 0},        {TAKE, THREAD_A, 0, 8 * MIB}, {REPLACE, THREAD_A, 0, 0},
    {GIVE, THREAD_A, 0, 0},        {TAKE, STREAM_A, 0, 8 * MIB}, {REPLACE, STREAM_A, 0, 0},
    {GIVE_ORIGIN, THREAD_B, 0, 0}, {TAKE, STREAM_A, 0, 8 * MIB}, {GIVE_ALL, STREAM_A, 0, 0},
    {TAKE, THREAD_B, 0, 8 * MIB},
};

static const struct move moving_pages[] = {
    {TAKE, STREAM_A, 0, PAGE},    {TAKE, STREAM_A, 1, PAGE},    {TAKE, STREAM_A, 2, PAGE},
    {TAKE, STREAM_A, 3, PAGE},    {GIVE, STREAM_A, 0, 0},       {GIVE, STREAM_A, 2, 0},
    {TAKE, STREAM_B, 0, 4 * MIB}, {TAKE, STREAM_C, 2, PAGE},    {GIVE, STREAM_B, 0, 0},
    {GIVE, STREAM_A, 1, 0},       {TAKE, THREAD_A, 0, 6 * MIB}, {READ, STREAM_B, 3, 0},
    {FINISH_ALL, STREAM_A, 0, 0}, {TRIM, STREAM_A, 0, 0},
};

static const struct move ready_blocks_and_trim[] = {
    {TAKE, STREAM_A, 0, 8 * MIB},  {GIVE, STREAM_A, 0, 0},    {TAKE_READY, THREAD_A, 8, 8 * MIB},
    {GIVE_ORIGIN, THREAD_A, 8, 0}, {TRIM, MAIN_THREAD, 0, 0}, {TAKE, MAIN_THREAD, 0, 3 * MIB},
    {GIVE, MAIN_THREAD, 0, 0},     {TRIM, THREAD_A, 0, 0},    {TAKE_READY, STREAM_B, 8, KIB},
};

static const struct move graphs[] = {
    {TAKE, STREAM_A, 0, 8 * MIB}, {GIVE, STREAM_A, 0, 0},    {CAPTURE, STREAM_A, 0, PAGE},
    {TAKE, STREAM_A, 0, PAGE},    {TAKE, THREAD_A, 1, PAGE}, {LAUNCH, STREAM_A, 0, 0},
    {CAPTURE, THREAD_A, 1, PAGE}, {LAUNCH, THREAD_A, 1, 0},  {TAKE, STREAM_B, 2, 4 * MIB},
    {DROP_GRAPH, STREAM_B, 0, 0}, {TAKE, STREAM_B, 3, PAGE}, {LAUNCH, STREAM_C, 1, 0},
};

static void fail_in_turn(const char *options, const struct move *moves, size_t count)
{
    static const struct fault faults[] = {
        {.kind = HOST_ALLOCATION},
        {.kind = ONE_DRIVER_CALL, .error = CUDA_ERROR_UNKNOWN},
        {.kind = DRIVER_CALLS_UNTIL_RETURN, .error = CUDA_ERROR_OUT_OF_MEMORY},
        {.kind = DEVICE_LOST, .error = CUDA_ERROR_ILLEGAL_ADDRESS}};
    /* A sanitizer's build is slower, so there the faults that last take every eighth call. */
    uint64_t stride = 8 / scaled(8);
    play(options, moves, count, (struct fault){0});
    for (size_t kind = 0; kind < COUNT_OF(faults); kind++) {
        struct fault fault = faults[kind];
        uint64_t host_bytes = host_bytes_in_use();
        for (fault.nth = 1;; fault.nth += fault.kind > ONE_DRIVER_CALL ? stride : 1) {
            fprintf(stderr, "%s: fault of kind %d at %d\n", options, fault.kind, (int)fault.nth);
            if (!play(options, moves, count, fault))
                break;
        }
        CHECK_GT(fault.nth, 1);
        if (fault.kind == HOST_ALLOCATION)
            CHECK_LE(host_bytes_in_use(), host_bytes);
    }
}

static const char *const scenario_options[] = {"limit=8MiB", "limit=8MiB,backing=plain",
                                               "limit=4MiB,overflow=8MiB,wait=1us"};

#define SCENARIO(moves)                                                                                  \
    TEST_EACH(every_fault_is_survived_in_##moves, TEST_SIM_ONLY | TEST_SLOW, COUNT_OF(scenario_options)) \
    {                                                                                                    \
        fail_in_turn(scenario_options[test_variant], (moves), COUNT_OF(moves));                          \
    }

SCENARIO(across_streams)
SCENARIO(across_threads)
SCENARIO(exits_and_dead_streams)
SCENARIO(moving_pages)
SCENARIO(ready_blocks_and_trim)
SCENARIO(graphs)

TEST_EACH(every_fault_is_survived_with_other_options, TEST_SIM_ONLY | TEST_SLOW, 6)
{
    static const char *const options[] = {"limit=8MiB,backing=pinned,initial=2MiB",
                                          "limit=8MiB,backing=managed",
                                          "initial=4MiB,headroom=0,release_threshold=0",
                                          "limit=8MiB,fence=context",
                                          "headroom=0,debug=on",
                                          "limit=2MiB,overflow=12MiB,wait=1us"};
    fail_in_turn(options[test_variant], across_threads, 0);
    fail_in_turn(options[test_variant], across_threads, COUNT_OF(across_threads));
}
