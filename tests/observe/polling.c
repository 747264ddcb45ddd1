/* Reading statistics changes nothing: the same calls give the same addresses, counters and driver calls with
 * a reader as without. The simulator is needed because there the same calls always play alike. */
#include "rig.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STEPS = 3000, SLOTS = 64 };

struct run {
    uint64_t addresses[STEPS];
    uint64_t events; /* recorded, waited for or queried */
    forebay_stats stats;
};

static void add_cached(const forebay_lane_stats *lane, void *sum)
{
    *(uint64_t *)sum += lane->cached_bytes;
}

static void add_bytes(const forebay_block_info *block, void *sum)
{
    *(uint64_t *)sum += block->bytes;
}

static void read_nothing(forebay_pool *pool)
{
    (void)pool;
}

static void read_counters(forebay_pool *pool)
{
    stats_of(pool);
}

static void read_lanes_and_blocks(forebay_pool *pool)
{
    uint64_t sum = 0;
    CHECK_OK(forebay_pool_lanes(pool, add_cached, &sum));
    CHECK_OK(forebay_pool_blocks(pool, add_bytes, &sum));
}

static void read_json(forebay_pool *pool)
{
    char text[4096];
    size_t length = 0;
    CHECK_OK(forebay_pool_stats_json(pool, text, sizeof text, &length));
}

/* Blocks of all sizes pass among streams, some of which are destroyed. */
static void run_calls(const char *options, void (*poll)(forebay_pool *), struct run *run)
{
    void *blocks[SLOTS] = {0};
    CUstream streams[] = {PER_THREAD, LEGACY, test_stream(), test_stream(), FOREBAY_STREAM_ORIGIN};
    forebay_pool *pool = pool_new(options);
    uint64_t random = 1;
    forebay_sim_clear_calls();
    for (int step = 0; step < scaled(STEPS); step++) {
        void **block = &blocks[random_below(&random, SLOTS)];
        CUstream stream = streams[random_below(&random, 4)];
        FREE(pool, *block, streams[random_below(&random, COUNT_OF(streams))]);
        poll(pool);
        size_t bytes = random_size(&random, 256, step / 100 % 4 ? MIB : 128 * MIB);
        forebay_status status = forebay_alloc(pool, bytes, stream, block);
        CHECK(status == FOREBAY_OK || status == FOREBAY_E_OUT_OF_MEMORY);
        run->addresses[step] = (uintptr_t)*block;
        test_spin(stream, 1000);
        poll(pool);
        if (step % 50 == 49) {
            stream_destroy(streams[3]);
            streams[3] = test_stream();
        }
    }
    run->events = forebay_sim_calls("cuEventRecord") + forebay_sim_calls("cuStreamWaitEvent") +
                  forebay_sim_calls("cuEventQuery");
    run->stats = stats_of(pool);
    for (size_t i = 0; i < SLOTS; i++)
        FREE(pool, blocks[i], PER_THREAD);
    pool_end(pool);
    test_sync();
}

/* Each run has a new process, so that its streams and its pool have the same ids. */
static struct run *run_apart(const char *options, void (*poll)(forebay_pool *))
{
    struct run *run = mmap(NULL, sizeof *run, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(run != MAP_FAILED);
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        CHECK_EQ(forebay_sim_set(FOREBAY_SIM_LAG, 0),
                 0); /* or the number of queries would decide what has ended */
        test_use_device(0);
        run_calls(options, poll, run);
        _exit(0);
    }
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    return run;
}

TEST_EACH(polling_changes_no_address_and_no_counter, TEST_SIM_ONLY | TEST_BARE, 4)
{
    static const char *const options[] = {"", "limit=256MiB", "backing=plain", "release_threshold=16MiB"};
    static void (*const readers[])(forebay_pool *) = {read_nothing, read_counters, read_lanes_and_blocks,
                                                      read_json};
    const struct run *quiet = run_apart(options[test_variant], read_nothing);
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        fprintf(stderr, "reader %zu\n", i);
        struct run *polled = run_apart(options[test_variant], readers[i]);
        for (size_t step = 0; step < STEPS; step++)
            CHECK_EQ(polled->addresses[step], quiet->addresses[step]);
        CHECK_EQ(polled->events, quiet->events);
        /* With several lanes the peak is a lower bound, which each reading may bring nearer to the truth. */
        CHECK_GE(polled->stats.peak_live_bytes, quiet->stats.peak_live_bytes);
        polled->stats.peak_live_bytes = quiet->stats.peak_live_bytes;
        polled->stats.host_bytes = quiet->stats.host_bytes; /* a walk drops the records of passed stamps */
        CHECK_EQ(memcmp(&polled->stats, &quiet->stats, sizeof quiet->stats), 0);
    }
}

TEST(polling_leaves_a_lane_its_cache)
{
    forebay_pool *pool = pool_new("");
    for (int i = 0; i < 1000; i++)
        CHECK_OK(try_alloc(pool, 64 * KIB, PER_THREAD));
    uint64_t misses = stats_of(pool).misses, before = 0, after = 0;
    CHECK_OK(forebay_pool_lanes(pool, add_cached, &before));
    read_json(pool);
    read_counters(pool);
    CHECK_OK(forebay_pool_lanes(pool, add_cached, &after));
    CHECK_GE(before, 64 * KIB);
    CHECK_EQ(after, before);
    CHECK_OK(try_alloc(pool, 64 * KIB, PER_THREAD));
    CHECK_EQ(stats_of(pool).misses, misses);
    pool_end(pool);
}
