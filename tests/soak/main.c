/* forebay_soak [--seconds N] [--threads N] [--overflow]: runs the soak, audits it as it goes, and prints its
 * counts. It has its own main, so this file stands in for the harness's runner. */
#include "soak.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#define SECOND_NS UINT64_C(1000000000)

/* A run of FULL_SECONDS on a GPU must reach these counts, and a shorter one its share of them. */
enum { FULL_SECONDS = 300, FULL_FOREIGN_FREES = 1000000, FULL_PAGE_MOVES = 1000, FULL_SPILLS = 100 };
enum { TICK_MS = 100, TICKS_A_TIDE = 10, FLOOD_TICKS = 3 };

static struct soak soak;
static uint64_t seconds = FULL_SECONDS, threads = 64, audits;

/* The most seen in each half of the run. */
static struct {
    uint64_t records_bytes, resident_bytes;
} host[2];

bool test_simulated(void)
{
    const char *name = getenv("FOREBAY_DRIVER");
    return name && strcmp(name, "sim") == 0;
}

/* A lane is kept by a live block, by a thread or its stream, or for a while after its stream has gone. */
static void check_lanes(forebay_pool *pool)
{
    enum { MOST_DEAD_LANES = 2048 };
    forebay_stats stats = stats_of(pool);
    CHECK_LE(stats.lanes, stats.live_blocks + (soak.overflows ? 2 : 1) * (4 * threads + MOST_DEAD_LANES));
}

/* Each thread has at most one scratch block live, and may cache about as much again. */
static void check_footprint(void)
{
    CHECK_LE(stats_of(soak.scratch).peak_mapped_bytes, threads * 4 * MOST_BLOCK_BYTES + GIB);
    check_lanes(soak.scratch);
    check_lanes(soak.pool);
}

static uint64_t mapped_bytes(forebay_pool *pool)
{
    return stats_of(pool).mapped_bytes + stats_of(pool).overflow_mapped_bytes;
}

/* Once every thread has gone, nothing of them is left. */
static void check_emptied(forebay_pool *pool)
{
    check_labels_are_empty(pool);
    /* The driver says in its own time that a graph is gone. */
    for (int tries = 0; tries < 2000 && (!tries || mapped_bytes(pool)); tries++) {
        test_sleep_ms(1);
        CHECK_OK(forebay_pool_trim(pool, 0));
    }
    CHECK_EQ(mapped_bytes(pool), 0);
    CHECK_LE(stats_of(pool).lanes, (soak.overflows ? 8 : 4) * threads);
}

/* With every thread stopped, all the room that live blocks leave must come in one block, with no spill. */
static void audit(void)
{
    pthread_rwlock_wrlock(&soak.world);
    CHECK_OK(forebay_pool_set_oom_handler(soak.pool, NULL, NULL));
    CHECK_OK(forebay_pool_validate(soak.pool));
    check_clean();
    check_footprint();
    size_t room = stats_of(soak.pool).limit_bytes - touched_bytes(soak.pool);
    /* The driver says in its own time that a graph is gone. */
    for (int tries = 0; tries < 2000 && try_alloc(soak.pool, room, PER_THREAD); tries++)
        test_sleep_ms(1);
    CHECK_OK(try_alloc(soak.pool, room, PER_THREAD));
    CHECK_OK(forebay_pool_set_oom_handler(soak.pool, soak_spill, &soak));
    audits++;
    pthread_rwlock_unlock(&soak.world);
}

static void measure_host(bool second_half)
{
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_SELF, &usage), 0);
    host[second_half].resident_bytes = (uint64_t)usage.ru_maxrss * KIB;
    host[second_half].records_bytes =
        max_u64(host[second_half].records_bytes, stats_of(soak.pool).host_bytes);
}

static uint64_t share_of(uint64_t full_count)
{
    return test_simulated() ? 1 : max_u64(1, full_count * seconds / FULL_SECONDS);
}

static bool has_done_enough(void)
{
    forebay_stats stats = stats_of(soak.pool);
    return stats.foreign_frees >= share_of(FULL_FOREIGN_FREES) &&
           stats.pages_moved >= share_of(FULL_PAGE_MOVES) && soak.spills >= share_of(FULL_SPILLS) &&
           soak.graphs && audits && (!soak.overflows || (stats.overflow_allocs && stats.memory_waits));
}

/* A slow machine gets extra time to reach the counts. */
static void direct(void)
{
    uint64_t start_ns = test_now_ns(), grace_seconds = test_simulated() ? 120 : 5;
    measure_host(false);
    for (uint64_t tick = 0, elapsed_ns = 0; elapsed_ns < (seconds + grace_seconds) * SECOND_NS; tick++) {
        bool overtime = elapsed_ns >= seconds * SECOND_NS;
        if (overtime && has_done_enough())
            break;
        soak.flood = tick % TICKS_A_TIDE < FLOOD_TICKS || (overtime && !soak.spills);
        test_sleep_ms(TICK_MS);
        char text[256];
        size_t length = 0;
        CHECK_OK(forebay_pool_stats_json(soak.pool, text, sizeof text, &length)); /* as a dashboard would */
        if (tick % (TICKS_A_TIDE - 3) == 5) /* at every state of the tide in turn */
            audit();
        elapsed_ns = test_now_ns() - start_ns;
        measure_host(tick >= TICKS_A_TIDE && elapsed_ns > seconds * SECOND_NS / 2);
    }
    soak.over = true;
}

static void take_part(int index, void *unused)
{
    (void)unused;
    if (index == 0)
        direct();
    while (!soak.over)
        test_on_thread(soak_live, &soak);
}

static void report(double elapsed_seconds)
{
    forebay_stats stats = stats_of(soak.pool);
    const struct {
        const char *name;
        uint64_t count;
    } rows[] = {{"allocations", stats.allocs},
                {"foreign frees", stats.foreign_frees},
                {"pages moved", stats.pages_moved},
                {"spills", soak.spills},
                {"overflows", stats.overflow_allocs},
                {"waits for memory", stats.memory_waits},
                {"refused for a forbidden fence", soak.forbidden},
                {"threads", soak.threads},
                {"streams", soak.streams},
                {"graphs", soak.graphs},
                {"legacy fences", stats.legacy_fences},
                {"context fences", stats.context_fences},
                {"audits", audits},
                {"scratch pool's peak, MiB", stats_of(soak.scratch).peak_mapped_bytes / MIB},
                {"records, first half, KiB", host[0].records_bytes / KIB},
                {"records, second half, KiB", host[1].records_bytes / KIB},
                {"resident, first half, KiB", host[0].resident_bytes / KIB},
                {"resident, second half, KiB", host[1].resident_bytes / KIB}};
    printf("soak on the %s driver: %.1f s, %" PRIu64 " threads at once, limit %" PRIu64 " MiB\n",
           test_simulated() ? "simulated" : "CUDA", elapsed_seconds, threads, stats.limit_bytes / MIB);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        printf("%-30s %12" PRIu64 "\n", rows[i].name, rows[i].count);
}

static bool read_flags(int argc, char **argv)
{
    static const struct option flags[] = {{"seconds", required_argument, NULL, 's'},
                                          {"threads", required_argument, NULL, 't'},
                                          {"overflow", no_argument, NULL, 'o'},
                                          {0}};
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        char *end = NULL;
        soak.overflows |= flag == 'o';
        if (flag == 'o')
            continue;
        long value = flag == '?' ? 0 : strtol(optarg, &end, 10);
        if (value < 1 || *end || value > (flag == 's' ? 1000000 : 64))
            return false;
        *(flag == 's' ? &seconds : &threads) = value;
    }
    return optind == argc;
}

int main(int argc, char **argv)
{
    if (!read_flags(argc, argv)) {
        fprintf(stderr, "usage: forebay_soak [--seconds 1..1000000] [--threads 1..64] [--overflow]\n");
        return 2;
    }
    test_use_device(0);
    /* Room for a largest block in each thread's hands, but not for all that a flood puts in the table. */
    soak.pool = pool_limited(threads * (MOST_BLOCK_BYTES + 2 * PAGE) + 256 * MIB,
                             soak.overflows ? "overflow=256MiB,wait=2ms" : "");
    soak.scratch = pool_new("");
    soak.world = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    CHECK_OK(forebay_pool_set_oom_handler(soak.pool, soak_spill, &soak));

    uint64_t start_ns = test_now_ns();
    test_on_threads((int)threads + 1, take_part, NULL);
    soak_empty_table(&soak);
    audit();
    report((double)(test_now_ns() - start_ns) / 1e9);

    CHECK(has_done_enough());
    CHECK_LE(host[1].records_bytes, host[0].records_bytes * 5 / 4 + 2 * MIB);
    if (!test_simulated()) /* whose device memory is the host's */
        CHECK_LE(host[1].resident_bytes, host[0].resident_bytes * 11 / 10 + 64 * MIB);
    check_emptied(soak.pool);
    check_emptied(soak.scratch);
    pool_end(soak.pool);
    pool_end(soak.scratch);
    puts("passed: no wrong byte, no false refusal, a bounded footprint, flat host memory");
    return EXIT_SUCCESS;
}
