/* The fuzzer's games, from fixed seeds, for every build. FOREBAY_TEST_GAMES sets how many each case plays,
 * and FOREBAY_TEST_FIRST_GAME where it starts. */
#include "play.h"

#include <stdio.h>
#include <stdlib.h>

TEST_EACH(random_calls_keep_every_promise, TEST_SIM_ONLY | TEST_SLOW, 4)
{
    const char *wanted = getenv("FOREBAY_TEST_GAMES");
    long games = wanted ? strtol(wanted, NULL, 10) : scaled(100);
    const char *from = getenv("FOREBAY_TEST_FIRST_GAME");
    long first = from ? strtol(from, NULL, 10) : 0;
    for (long game = first; game < first + games; game++) {
        uint64_t random = game * 4 + test_variant;
        uint8_t data[1000];
        for (size_t i = 0; i < sizeof data; i++)
            data[i] = (uint8_t)test_random(&random);
        fprintf(stderr, "game %ld\n", game);
        play_bytes(data, sizeof data);
    }
}

SIM_TEST(a_fault_in_a_threads_last_record_is_not_taken_for_a_leak_under_fence_never)
{
    static const struct move moves[] = {
        {TAKE, THREAD_A, 0, PAGE}, {REPLACE, THREAD_A, 0, 0}, {GIVE, THREAD_B, 0, 0}};
    struct fault fault = {.kind = ONE_DRIVER_CALL, .nth = 1, .error = CUDA_ERROR_UNKNOWN};
    while (play("limit=8MiB,fence=never", moves, COUNT_OF(moves), fault))
        fault.nth++;
    CHECK_GT(fault.nth, 1);
}
