/* The fuzzer's games, from fixed seeds, for every build. FOREBAY_TEST_GAMES sets how many each case plays. */
#include "play.h"

#include <stdio.h>
#include <stdlib.h>

TEST_EACH(random_calls_keep_every_promise, TEST_SIM_ONLY | TEST_SLOW, 4)
{
    const char *wanted = getenv("FOREBAY_TEST_GAMES");
    long games = wanted ? strtol(wanted, NULL, 10) : scaled(100);
    for (long game = 0; game < games; game++) {
        uint64_t random = game * 4 + test_variant;
        uint8_t data[1000];
        for (size_t i = 0; i < sizeof data; i++)
            data[i] = (uint8_t)test_random(&random);
        fprintf(stderr, "game %ld\n", game);
        play_bytes(data, sizeof data);
    }
}
