/* One thread is stopped inside a slow driver call, and others go on. A pool that held them up would never let
 * the case end, since only they let the stopped thread go. */
#include "rig.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

/* ---- Stopping a thread, by standing in for three calls in the driver's table ---- */

static struct driver real;
static _Thread_local const char *stop_in; /* the call that this thread next stops in */
static sem_t has_stopped, may_go_on;

static void stop_if(const char *name)
{
    if (!stop_in || strcmp(stop_in, name) != 0)
        return;
    stop_in = NULL;
    sem_post(&has_stopped);
    CHECK_EQ(sem_wait(&may_go_on), 0);
}

static CUresult stopping_create(CUmemGenericAllocationHandle *handle, size_t bytes,
                                const CUmemAllocationProp *properties, unsigned long long flags)
{
    stop_if("cuMemCreate");
    return real.cuMemCreate(handle, bytes, properties, flags);
}

static CUresult stopping_unmap(CUdeviceptr address, size_t bytes)
{
    stop_if("cuMemUnmap");
    return real.cuMemUnmap(address, bytes);
}

static CUresult stopping_free(CUdeviceptr address)
{
    stop_if("cuMemFree");
    return real.cuMemFree(address);
}

struct stopped {
    forebay_pool *pool;
    const char *call;
    size_t keep_bytes; /* for a trim */
    pthread_t thread;
};

/* It grows the pool to reach cuMemCreate, and trims it to reach the others. */
static void *run_into_the_call(void *argument)
{
    struct stopped *stopped = argument;
    test_use_device(0);
    stop_in = stopped->call;
    if (strcmp(stopped->call, "cuMemCreate") == 0)
        CHECK_OK(try_alloc(stopped->pool, GIB, PER_THREAD));
    else
        CHECK_OK(forebay_pool_trim(stopped->pool, stopped->keep_bytes));
    CHECK(!stop_in);
    return NULL;
}

static void stop(struct stopped *stopped)
{
    real = driver;
    driver.cuMemCreate = stopping_create;
    driver.cuMemUnmap = stopping_unmap;
    driver.cuMemFree = stopping_free;
    sem_init(&has_stopped, 0, 0);
    sem_init(&may_go_on, 0, 0);
    CHECK_EQ(pthread_create(&stopped->thread, NULL, run_into_the_call, stopped), 0);
    CHECK_EQ(sem_wait(&has_stopped), 0);
}

static void let_go(struct stopped *stopped)
{
    sem_post(&may_go_on);
    CHECK_EQ(pthread_join(stopped->thread, NULL), 0);
}

/* Once no other thread is left. */
static void restore_driver(void)
{
    driver = real;
}

/* ---- The cases ---- */

static void count_lane(const forebay_lane_stats *lane, void *count)
{
    (void)lane;
    ++*(int *)count;
}

/* From a new thread and a new stream, so that every alloc misses. */
static void use_free_memory(void *pool)
{
    char text[8192];
    size_t length = 0;
    int lanes = 0;
    CUstream streams[] = {PER_THREAD, test_stream()};
    for (int i = 0; i < 2; i++) {
        char *small = ALLOC(pool, 4 * KIB, streams[i]), *large = ALLOC(pool, 32 * MIB, streams[i]);
        CHECK_OK(forebay_use(pool, large + MIB, streams[!i]));
        FREE(pool, small, streams[!i]);
        FREE(pool, large, streams[i]);
    }
    CHECK_GE(stats_of(pool).allocs, 4);
    CHECK_OK(forebay_pool_lanes(pool, count_lane, &lanes));
    CHECK_GE(lanes, 2);
    CHECK_OK(forebay_pool_stats_json(pool, text, sizeof text, &length));
    stream_destroy(streams[1]);
}

/* Leaves free memory for blocks of both sizes, between live blocks. */
static void prepare(forebay_pool *pool, char *live[2])
{
    char *small[64], *large[8];
    live[0] = ALLOC(pool, 256, PER_THREAD);
    for (size_t i = 0; i < COUNT_OF(small); i++)
        small[i] = ALLOC(pool, 64 * KIB, PER_THREAD);
    for (size_t i = 0; i < COUNT_OF(large); i++)
        large[i] = ALLOC(pool, 64 * MIB, PER_THREAD);
    live[1] = ALLOC(pool, 64 * MIB, PER_THREAD);
    for (size_t i = 0; i < COUNT_OF(small); i++)
        FREE(pool, small[i], PER_THREAD);
    for (size_t i = 0; i < COUNT_OF(large); i++)
        FREE(pool, large[i], PER_THREAD);
    size_t fit = 0;
    CHECK_OK(forebay_pool_largest_fit(pool, &fit)); /* which takes the lane's cache */
    CHECK_OK(forebay_thread_idle());
    test_sync();
}

TEST_EACH(allocs_from_free_memory_and_statistics_go_on_while_the_driver_is_slow, TEST_SIM_ONLY, 3)
{
    static const char *const calls[] = {"cuMemCreate", "cuMemUnmap", "cuMemFree"};
    struct stopped stopped = {pool_new(test_variant == 2 ? "backing=plain" : ""),
                              .call = calls[test_variant]};
    char *live[2];
    prepare(stopped.pool, live);
    /* Growth would otherwise move the free pages, and rightly leave none for others. */
    CHECK_OK(forebay_pool_configure(stopped.pool, "headroom=4GiB"));
    stopped.keep_bytes = stats_of(stopped.pool).mapped_bytes - 64 * MIB;
    stop(&stopped);
    test_on_thread(use_free_memory, stopped.pool);
    let_go(&stopped);
    restore_driver();
    FREE(stopped.pool, live[0], PER_THREAD);
    FREE(stopped.pool, live[1], PER_THREAD);
    pool_end(stopped.pool);
}

static atomic_bool is_asking;

static void note_asking(void)
{
    is_asking = true;
}

static void ask_or_let_go(int index, void *argument)
{
    struct stopped *stopped = argument;
    if (index) {
        CHECK_OK(try_alloc(stopped->pool, 256 * MIB, PER_THREAD));
        return;
    }
    while (!is_asking)
        sched_yield();
    test_sleep_ms(50); /* time for a pool that would refuse to do so; no length can fail a right one */
    let_go(stopped);
}

BACKINGS_TEST(nobody_is_refused_while_a_trim_has_the_memory_in_transit, TEST_SIM_ONLY)
{
    struct stopped stopped = {pool_limited(256 * MIB, ""),
                              .call = on_plain_backing() ? "cuMemFree" : "cuMemUnmap"};
    CHECK_OK(try_alloc(stopped.pool, 256 * MIB, PER_THREAD));
    stop(&stopped);
    is_asking = false;
    forebay_set_wait_hook(note_asking);
    test_on_threads(2, ask_or_let_go, &stopped);
    forebay_set_wait_hook(NULL);
    restore_driver();
    pool_end(stopped.pool);
}

/* These need what is shared by the whole process: a capture, both wide fences, and a chunk's release. */
static void work_on_the_second_device(void *unused)
{
    (void)unused;
    test_use_device(1);
    forebay_pool *pool = pool_limited(64 * MIB, "device=1,backing=plain");
    CUstream stream = test_stream();
    test_capture_begin(stream);
    CHECK_OK(try_alloc(pool, MIB, stream));
    test_capture_end_and_run(stream);
    FREE(pool, ALLOC(pool, 32 * MIB, stream), FOREBAY_STREAM_ALL);
    CHECK_OK(try_alloc(pool, 64 * MIB, PER_THREAD));
    CHECK_GT(stats_of(pool).context_fences, 0);
    pool_end(pool);
}

SIM_TEST(a_chunks_release_on_one_device_holds_up_no_call_on_another)
{
    test_use_device(1);
    test_use_device(0);
    struct stopped stopped = {pool_new("backing=plain"), .call = "cuMemFree"};
    CHECK_OK(try_alloc(stopped.pool, 64 * MIB, PER_THREAD));
    stop(&stopped);
    test_on_thread(work_on_the_second_device, NULL);
    let_go(&stopped);
    restore_driver();
    pool_end(stopped.pool);
}

/* The gate stands for a kernel that waits for work queued later. It fails the case if anything waits for it.
 */
TEST_EACH(no_free_waits_for_the_device_under_fence_never, 0, 3)
{
    static const char *const options[] = {"fence=never,release_threshold=0,backing=plain",
                                          "fence=never,release_threshold=0,backing=pinned",
                                          "fence=never,release_threshold=0,backing=managed"};
    forebay_pool *pool = pool_new(options[test_variant]);
    CUstream stream = test_stream(), busy = test_stream();
    char *blocks[24];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = ALLOC(pool, i % 6 ? 512 * KIB : 32 * MIB, stream);
    struct test_gate *gate = test_gate_close(busy);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        FREE(pool, blocks[i], i % 2 ? stream : PER_THREAD);
        stream_sync(stream);
        stream_sync(PER_THREAD);
    }
    test_gate_open(gate);
    pool_end(pool);
}
