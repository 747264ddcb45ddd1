/* Every call of the library at once, on shared streams and a small pool, with threads paused between locks.
 * The order checker judges the streams, and ThreadSanitizer the host. */
#include "rig.h"

#define PTDS FOREBAY_STREAM_PER_THREAD

enum { THREADS = 6, SHARED_STREAMS = 2, MAILBOXES = 8, MOST_HELD = 4, STEPS = 150 };

static forebay_pool *pool;
static CUstream shared[SHARED_STREAMS];
static _Atomic(void *) mailboxes[MAILBOXES];

struct block {
    void *ptr;
    size_t bytes;
    CUstream stream;
};

static uint64_t below(uint64_t *random, uint64_t bound)
{
    return test_random(random) % bound;
}

static CUstream some_stream(uint64_t *random)
{
    CUstream streams[] = {PTDS, PTDS, PTDS, shared[0], shared[0], shared[1], FOREBAY_STREAM_LEGACY};
    return streams[below(random, COUNT_OF(streams))];
}

static bool is_served(forebay_status status)
{
    if (status != FOREBAY_E_OUT_OF_MEMORY && status != FOREBAY_E_FENCE_FORBIDDEN)
        CHECK_OK(status);
    return !status;
}

static struct block take(CUstream stream, uint64_t *random)
{
    struct block block = {.bytes = (size_t)1024 << below(random, 14), .stream = stream};
    forebay_status status = below(random, 12) ? forebay_alloc(pool, block.bytes, stream, &block.ptr)
                                              : forebay_alloc_ready(pool, block.bytes, 0, &block.ptr);
    if (is_served(status))
        CHECK_CUDA(forebay_sim_access(stream, block.ptr, block.bytes, true));
    return block;
}

static void read_on(CUstream reader, struct block block)
{
    forebay_fence *fence = NULL;
    CHECK_OK(forebay_use(pool, block.ptr, reader));
    CHECK_OK(forebay_fence_record(block.stream, &fence));
    CHECK_OK(forebay_fence_wait(fence, reader));
    CHECK_OK(forebay_fence_destroy(fence));
    CHECK_CUDA(forebay_sim_access(reader, block.ptr, block.bytes, false));
}

static void give_back(struct block block, uint64_t *random)
{
    uint64_t way = below(random, 8);
    if (!block.ptr)
        return;
    if (way == 0)
        read_on(some_stream(random), block);
    if (way < 3) {
        CHECK_OK(forebay_free(pool, block.ptr, block.stream));
    } else if (way < 5) {
        CHECK_OK(forebay_free(pool, block.ptr, way == 3 ? FOREBAY_STREAM_ORIGIN : FOREBAY_STREAM_ALL));
    } else {
        CHECK_OK(forebay_use(pool, block.ptr, block.stream));
        void *other = atomic_exchange(&mailboxes[below(random, MAILBOXES)], block.ptr);
        CHECK_OK(forebay_free(pool, other, some_stream(random)));
    }
}

static void on_short_lived_streams(uint64_t *random)
{
    for (int i = 0; i < 6; i++) {
        CUstream stream = test_stream();
        CHECK_OK(forebay_free(pool, take(stream, random).ptr, stream));
        CHECK_CUDA(driver.cuStreamDestroy(stream));
    }
}

static void on_own_stream(void *random)
{
    give_back(take(PTDS, random), random);
}

static void on_short_lived_thread(uint64_t *random)
{
    test_on_thread(on_own_stream, random);
}

static void in_a_graph(uint64_t *random)
{
    CUstream stream = NULL;
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    void *outer = NULL, *inner = NULL;
    CHECK_OK(forebay_stream_acquire(0, &stream));
    is_served(forebay_alloc(pool, 4096, stream, &outer));
    forebay_wide_fences_hold();
    CHECK_CUDA(driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    if (is_served(forebay_alloc(pool, 4096, stream, &inner)))
        CHECK_CUDA(forebay_sim_access(stream, inner, 4096, true));
    CHECK_OK(forebay_free(pool, inner, below(random, 2) ? stream : FOREBAY_STREAM_ORIGIN));
    CHECK_OK(forebay_free(pool, outer, below(random, 2) ? stream : FOREBAY_STREAM_ORIGIN));
    CHECK_CUDA(driver.cuStreamEndCapture(stream, &graph));
    forebay_wide_fences_release();
    CHECK_CUDA(driver.cuGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK_CUDA(driver.cuGraphLaunch(executable, stream));
    CHECK_CUDA(driver.cuGraphExecDestroy(executable));
    CHECK_CUDA(driver.cuGraphDestroy(graph));
    CHECK_OK(forebay_stream_release(stream));
}

static void in_other_pools(uint64_t *random)
{
    forebay_pool *own = NULL, *common = NULL;
    void *ptr = NULL;
    CHECK_OK(forebay_pool_create("limit=4MiB", &own));
    CHECK_OK(forebay_default_pool(0, &common));
    CHECK_OK(forebay_alloc(own, 4096, some_stream(random), &ptr));
    CHECK_OK(forebay_pool_destroy(own));
    CHECK_OK(forebay_free(own, ptr, FOREBAY_STREAM_ORIGIN));
}

static void count_lane(const forebay_lane_stats *lane, void *count)
{
    *(uint64_t *)count += lane->live_blocks;
}

static void count_block(const forebay_block_info *block, void *count)
{
    *(uint64_t *)count += block->ptr != NULL;
}

static void look_on(uint64_t *random)
{
    forebay_stats stats = {.size = sizeof stats};
    uint64_t count = 0;
    size_t bytes = 0;
    switch (below(random, 6)) {
    case 0:
        CHECK_OK(forebay_pool_stats(pool, &stats));
        break;
    case 1:
        CHECK_OK(forebay_pool_lanes(pool, count_lane, &count));
        break;
    case 2:
        CHECK_OK(forebay_pool_blocks(pool, count_block, &count));
        break;
    case 3:
        CHECK_OK(forebay_pool_largest_fit(pool, &bytes));
        break;
    case 4:
        CHECK_OK(forebay_pool_reset_peaks(pool));
        break;
    default:
        CHECK_OK(forebay_pool_validate(pool));
    }
}

static forebay_oom_answer retry_once(forebay_pool *refusing, size_t bytes, unsigned attempt, void *user)
{
    CHECK(refusing == pool && bytes && !user);
    return attempt == 1 ? FOREBAY_OOM_RETRY : FOREBAY_OOM_FAIL;
}

static void meddle(uint64_t *random)
{
    static const char *const changes[] = {"headroom=0", "headroom=auto", "fail_nth=1",
                                          "release_threshold=4MiB", "release_threshold=none"};
    void *ptr = NULL;
    switch (below(random, 7)) {
    case 0:
        CHECK_OK(forebay_pool_trim(pool, below(random, 2) * 8 * MIB));
        break;
    case 1:
        CHECK_OK(forebay_pool_set_oom_handler(pool, below(random, 2) ? retry_once : NULL, NULL));
        break;
    case 2:
        CHECK_OK(forebay_pool_set_access(pool, 1, (int)below(random, 2)));
        break;
    case 3:
        CHECK(!is_served(forebay_alloc(pool, 1024 * GIB, PTDS, &ptr)));
        break;
    case 4:
        CHECK_OK(forebay_thread_idle());
        break;
    default:
        CHECK_OK(forebay_pool_configure(pool, changes[below(random, COUNT_OF(changes))]));
    }
}

static void take_part(int index, void *unused)
{
    static void (*const asides[])(uint64_t *) = {look_on,
                                                 look_on,
                                                 look_on,
                                                 meddle,
                                                 meddle,
                                                 meddle,
                                                 in_a_graph,
                                                 in_other_pools,
                                                 on_short_lived_streams,
                                                 on_short_lived_thread};
    struct block held[MOST_HELD] = {0};
    uint64_t random = (uint64_t)test_variant * THREADS + (uint64_t)index;
    (void)unused;
    for (int step = 0; step < STEPS; step++) {
        struct block *block = &held[below(&random, MOST_HELD)];
        give_back(*block, &random);
        *block = take(some_stream(&random), &random);
        if (below(&random, 2))
            asides[below(&random, COUNT_OF(asides))](&random);
    }
    for (int i = 0; i < MOST_HELD; i++)
        give_back(held[i], &random);
}

static const char *const pool_options[] = {"limit=32MiB", "", "limit=48MiB,debug=on", "limit=64MiB"};

TEST_EACH(all_calls_at_once_keep_order_and_lose_no_block, TEST_SIM_ONLY, COUNT_OF(pool_options))
{
    forebay_stats stats = {.size = sizeof stats};
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_DEVICES, 2), 0);
    CHECK_OK(forebay_pool_create(pool_options[test_variant], &pool));
    for (int i = 0; i < SHARED_STREAMS; i++)
        shared[i] = test_stream();
    test_on_threads(THREADS, take_part, NULL);
    for (int i = 0; i < MAILBOXES; i++)
        CHECK_OK(forebay_free(pool, mailboxes[i], PTDS));
    CHECK_OK(forebay_pool_validate(pool));
    CHECK_OK(forebay_pool_stats(pool, &stats));
    CHECK_EQ(stats.live_blocks, 0);
    CHECK_GT(stats.foreign_frees, STEPS / 2);
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_BROKEN_CAPTURES), 0);
}

static void miss_on_one_stream(int index, void *unused)
{
    uint64_t random = (uint64_t)index;
    (void)unused;
    for (int step = 0; step < STEPS; step++) {
        struct block block = take(shared[0], &random);
        CHECK_OK(forebay_free(pool, block.ptr, block.stream));
        if (index == 0)
            CHECK_OK(forebay_pool_trim(pool, 0));
    }
}

SIM_TEST(threads_that_share_a_stream_may_use_its_lane_during_a_miss)
{
    CHECK_OK(forebay_pool_create("limit=12MiB,headroom=0", &pool));
    shared[0] = test_stream();
    test_on_threads(THREADS, miss_on_one_stream, NULL);
    CHECK_OK(forebay_pool_validate(pool));
}

enum { SHARE_PAGES = 3 };

static void stay_within_a_share(int index, void *unused)
{
    uint64_t random = (uint64_t)index;
    (void)unused;
    for (int step = 0; step < STEPS; step++) {
        struct block block = {.bytes = PAGE * min_u64(1 + below(&random, 5), SHARE_PAGES),
                              .stream = some_stream(&random)};
        CHECK_OK(below(&random, 6) ? forebay_alloc_aligned(pool, block.bytes, PAGE, block.stream, &block.ptr)
                                   : forebay_alloc_ready(pool, block.bytes, PAGE, &block.ptr));
        CHECK_CUDA(forebay_sim_access(block.stream, block.ptr, block.bytes, true));
        CHECK_OK(forebay_use(pool, block.ptr, block.stream));
        CHECK_OK(forebay_free(pool, block.ptr, some_stream(&random)));
        if (!below(&random, 8))
            CHECK_OK(index ? forebay_thread_idle() : forebay_pool_trim(pool, 0));
    }
}

SIM_TEST(threads_whose_shares_add_up_to_the_limit_are_never_refused)
{
    pool = pool_limited(PAGE * SHARE_PAGES * THREADS, "");
    for (int i = 0; i < SHARED_STREAMS; i++)
        shared[i] = test_stream();
    test_on_threads(THREADS, stay_within_a_share, NULL);
    CHECK_OK(forebay_pool_validate(pool));
}
