#include "bounds.h"

#include <inttypes.h>

/* These are well above what the pool aims at, and far below what it maps if tasks strand their blocks. */
enum { TASKS = 48, OVERLAPPING_BLOCKS = 8 };
#define DEFAULT_SLACK_BYTES (512 * MIB)
#define NO_HEADROOM_SLACK_BYTES (128 * MIB)

static struct {
    forebay_pool *pool;
    bool has_headroom;
    bool may_fence;
    uint64_t needed_bytes; /* the most so far: the pages of live and graph-held blocks, and a request */
    uint64_t
        largest_bytes; /* a stream that has just gone may pass for a running one, and keep such a block */
    uint64_t request_bytes;
    uint64_t mapped_bytes; /* before that request */
} judge;

void bounds_start(forebay_pool *pool, const char *options)
{
    memset(&judge, 0, sizeof judge);
    judge.pool = pool;
    judge.has_headroom = !strstr(options, "headroom=0");
    judge.may_fence = !strstr(options, "fence=never");
}

void bounds_before_alloc(size_t bytes, uint64_t graph_bytes)
{
    judge.request_bytes = bytes;
    judge.largest_bytes = max_u64(judge.largest_bytes, bytes);
    judge.needed_bytes = max_u64(judge.needed_bytes, touched_bytes(judge.pool) + graph_bytes + bytes);
    judge.mapped_bytes = stats_of(judge.pool).mapped_bytes;
}

/* Chunks cannot move, so only pages are held to the bound. */
void bounds_after_alloc(bool excused)
{
    forebay_stats stats = stats_of(judge.pool);
    /* A pool that has a limit makes freer use of it. */
    uint64_t ample_bytes = judge.needed_bytes * (stats.limit_bytes ? 5 : 3) / 2 + judge.largest_bytes;
    uint64_t most_bytes =
        judge.has_headroom
            ? max_u64(ample_bytes, OVERLAPPING_BLOCKS * judge.largest_bytes) + DEFAULT_SLACK_BYTES
            : judge.needed_bytes + judge.largest_bytes + NO_HEADROOM_SLACK_BYTES;
    if (!excused && judge.may_fence && stats.backing == FOREBAY_BACKING_VIRTUAL &&
        stats.mapped_bytes > max_u64(judge.mapped_bytes, most_bytes))
        FAIL("a request for %" PRIu64 " KiB grew the pool from %" PRIu64 " to %" PRIu64
             " MiB, though it has never needed over %" PRIu64 " MiB",
             judge.request_bytes / KIB, judge.mapped_bytes / MIB, stats.mapped_bytes / MIB,
             judge.needed_bytes / MIB);
}

/* ---- Tasks that come and go ---- */

struct task {
    size_t bytes;
    CUstream stream;
    void *ptr; /* NULL if it was refused */
};

static void take(void *argument)
{
    struct task *task = argument;
    forebay_status status = forebay_alloc(judge.pool, task->bytes, task->stream, &task->ptr);
    if (status == FOREBAY_OK)
        CHECK_CUDA(forebay_sim_access(task->stream, task->ptr, task->bytes, true));
    else
        CHECK(status == FOREBAY_E_OUT_OF_MEMORY || status == FOREBAY_E_FENCE_FORBIDDEN);
}

static void pass_thread(struct task *task)
{
    task->stream = PER_THREAD;
    test_on_thread(take, task);
}

static void pass_stream(struct task *task)
{
    task->stream = test_stream();
    take(task);
    stream_destroy(task->stream);
}

static void pass_user(struct task *task)
{
    CUstream user = test_stream();
    task->stream = PER_THREAD;
    take(task);
    CHECK_OK(forebay_use(judge.pool, task->ptr, user));
    order_after(user, PER_THREAD);
    if (task->ptr)
        CHECK_CUDA(forebay_sim_access(user, task->ptr, task->bytes, false));
    stream_destroy(user);
}

static void pass_graph(struct task *task)
{
    task->stream = test_stream();
    test_capture_begin(task->stream);
    take(task);
    FREE(judge.pool, task->ptr, task->stream);
    task->ptr = NULL;
    test_capture_end_and_run(task->stream);
    stream_destroy(task->stream);
}

/* A capture may have to grow, but the next can have what the last has left. So only the first graph is
 * excused. */
void bounds_pass_tasks(enum passer passer, size_t bytes, uint64_t graph_bytes)
{
    static void (*const passes[PASSERS])(struct task *) = {pass_thread, pass_stream, pass_user, pass_graph};
    struct task task = {.bytes = bytes};
    for (int i = 0; i < TASKS / 2 + scaled(TASKS / 2); i++) {
        bounds_before_alloc(bytes, graph_bytes);
        passes[passer](&task);
        bounds_after_alloc(passer == PASSING_GRAPHS && i == 0);
        FREE(judge.pool, task.ptr, FOREBAY_STREAM_ORIGIN);
    }
}

/* ---- Statistics, and the end ---- */

static void count_lane(const forebay_lane_stats *lane, void *sum)
{
    *(uint64_t *)sum += lane->cached_bytes;
}

static uint64_t cached_in_lanes(void)
{
    uint64_t sum = 0;
    CHECK_OK(forebay_pool_lanes(judge.pool, count_lane, &sum));
    return sum;
}

void bounds_check_reading(void)
{
    char text[256];
    size_t length = 0;
    forebay_stats before = stats_of(judge.pool);
    uint64_t cached_bytes = cached_in_lanes(), queries = forebay_sim_calls("cuEventQuery");
    CHECK_OK(forebay_pool_stats_json(judge.pool, text, sizeof text, &length));
    forebay_stats after = stats_of(judge.pool);
    after.host_bytes = before.host_bytes; /* a walk drops the records of stamps that have passed */
    CHECK_EQ(memcmp(&after, &before, sizeof before), 0);
    CHECK_EQ(cached_in_lanes(), cached_bytes);
    CHECK_EQ(forebay_sim_calls("cuEventQuery"), queries);
}

void bounds_check_emptied(void)
{
    enum { MOST_LANES = 16 }; /* a lane whose last stamp is on no memory need not be fenced */
    CHECK_OK(forebay_pool_trim(judge.pool, 0));
    CHECK_EQ(stats_of(judge.pool).mapped_bytes, 0);
    CHECK_EQ(stats_of(judge.pool).overflow_mapped_bytes, 0);
    CHECK_LE(stats_of(judge.pool).lanes, MOST_LANES * (stats_of(judge.pool).overflow_limit_bytes ? 2 : 1));
}
