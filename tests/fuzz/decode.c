/* Any bytes as a game: four for the pool and the fault, then four for each move. */
#include "play.h"

enum { MOST_MOVES = 400, MOVE_BYTES = 4 };

static const char *const pools[] = {
    "limit=8MiB",
    "limit=24MiB",
    "limit=24MiB,fence=context",
    "limit=24MiB,fence=never",
    "limit=64MiB,initial=16MiB,headroom=0",
    "",
    "headroom=0",
    "release_threshold=4MiB",
    "headroom=0,debug=on",
    "backing=plain,limit=24MiB",
    "backing=plain,headroom=0,release_threshold=0",
    "backing=pinned,limit=24MiB",
    "backing=managed,limit=24MiB",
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
    const char *options = pools[data[0] % COUNT_OF(pools)];
    struct fault fault = {
        data[1] < 192 ? NO_FAULT : 1 + data[1] % DEVICE_LOST, 1 + data[2] + 256 * (data[3] % 4),
        data[3] & 4 ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN, data[1] < 96 ? data[2] : 0};
    /* With no wide fence, only a thread's exit is sure to give its memory back. */
    unsigned actors = strstr(options, "fence=never") ? THREAD_C + 1 : ACTORS;
    struct move moves[MOST_MOVES];
    size_t count = min_u64(size / MOVE_BYTES - 1, MOST_MOVES);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *bytes = data + (i + 1) * MOVE_BYTES;
        moves[i] = (struct move){kind_of(bytes[0]), bytes[1] % actors, bytes[2] % SLOTS, size_of(bytes[3])};
    }
    play(options, moves, count, fault);
}
