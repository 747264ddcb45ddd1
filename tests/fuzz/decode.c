/* Any bytes as a game: four for the pool and the fault, then four for each move. */
#include "play.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_MOVES = 400, MOVE_BYTES = 4 };

/* The pools with larger blocks have pages of several sizes. */
static const struct {
    const char *options;
    unsigned scale; /* of every size */
    uint64_t address_bytes;
} pools[] = {
    {"limit=8MiB", 1, 0},
    {"limit=24MiB", 1, 0},
    {"limit=24MiB,fence=context", 1, 0},
    {"limit=24MiB,fence=never", 1, 0},
    {"limit=64MiB,initial=16MiB,headroom=0", 1, 0},
    {"", 1, 0},
    {"headroom=0", 1, 0},
    {"release_threshold=4MiB", 1, 0},
    {"headroom=0,debug=on", 1, 0},
    {"backing=plain,limit=24MiB", 1, 0},
    {"backing=plain,headroom=0,release_threshold=0", 1, 0},
    {"backing=pinned,limit=24MiB", 1, 0},
    {"backing=managed,limit=24MiB", 1, 0},
    {"limit=2GiB", 32, 0},
    {"limit=4GiB,headroom=0", 32, 0},
    {"limit=3GiB,fence=never", 64, 0},
    {"limit=6GiB,fence=context", 64, 0},
    {"", 32, 0},
    {"release_threshold=64MiB", 16, 0},
    {"limit=64MiB", 1, 96 * MIB},
    {"", 32, 3 * GIB},
    {"limit=8MiB,overflow=24MiB,wait=1us", 1, 0},
    {"limit=8MiB,overflow=64MiB,fence=never", 1, 0},
    {"limit=16MiB,overflow=32MiB,wait=1us,debug=on", 1, 0},
    {"backing=plain,limit=16MiB,overflow=24MiB,wait=1us,release_threshold=4MiB", 1, 0},
    {"limit=256MiB,overflow=1GiB,wait=1us", 16, 0},
};

/* Half of all moves take and give, or few blocks would ever be reused. */
static enum move_kind kind_of(uint8_t byte)
{
    if (byte < 128)
        return byte % 2 ? TAKE : GIVE;
    return byte % MOVE_KINDS;
}

/* From 4 bytes to 16 MiB. The high half picks the power of two. */
static size_t size_of(uint8_t byte)
{
    static const unsigned shifts[] = {2, 8, 10, 12, 14, 16, 17, 18, 19, 20, 20, 21, 21, 22, 22, 23};
    size_t base = (size_t)1 << shifts[byte >> 4];
    return base + base * (byte & 15) / 16;
}

void play_bytes(const uint8_t *data, size_t size)
{
    if (size < MOVE_BYTES)
        return;
    size_t pool = data[0] % COUNT_OF(pools);
    const char *options = pools[pool].options;
    struct fault fault = {data[1] < 192 ? NO_FAULT : 1 + data[1] % DEVICE_LOST,
                          1 + data[2] + 256 * (data[3] % 4),
                          data[3] & 4 ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN,
                          data[1] < 96 ? data[2] : 0, pools[pool].address_bytes};
    /* With no wide fence, only a thread's exit is sure to give its memory back. */
    unsigned actors = strstr(options, "fence=never") ? THREAD_C + 1 : ACTORS;
    struct move moves[MOST_MOVES];
    size_t count = min_u64(size / MOVE_BYTES - 1, MOST_MOVES);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *bytes = data + (i + 1) * MOVE_BYTES;
        moves[i] = (struct move){kind_of(bytes[0]), bytes[1] % actors, bytes[2] % SLOTS,
                                 size_of(bytes[3]) * pools[pool].scale};
    }
    if (getenv("FOREBAY_TEST_MOVES")) {
        fprintf(stderr, "pool %s; fault of kind %d at %d\n", options, fault.kind, (int)fault.nth);
    }
    play(options, moves, count, fault);
}
