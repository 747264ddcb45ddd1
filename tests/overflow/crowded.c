/* Sixteen threads whose tasks together want four times the limit. All finish, and a refusal comes only in a
 * true deadlock. FOREBAY_TEST_RUNS sets the number of seeded runs, and --verbose shows how soon the refusals
 * came. */
#include "rig.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#define LIMIT (128 * MIB)
enum { THREADS = 16, MOST_BLOCKS = 6, MOST_DELAYS = 1 << 20 };

static struct {
    forebay_pool *pool;
    uint64_t seed;
    pthread_barrier_t first_blocks;
    struct {
        _Atomic uint64_t held_bytes; /* never more than the pool counts for it */
        atomic_bool is_asking;
    } threads[THREADS];
    _Atomic uint64_t last_change_ns; /* the latest alloc's start or end, or free's end */
    atomic_size_t refusals;
    uint64_t delays_ns[MOST_DELAYS];
} run;

/* The refused thread still has its blocks, so the others stay as they were when the pool decided. */
static void judge_refusal(int index, size_t bytes, uint64_t delay_ns)
{
    CHECK_CONTAINS(forebay_last_error(), "every thread that holds memory is itself waiting");
    CHECK(run.threads[index].held_bytes);
    for (int other = 0; other < THREADS; other++)
        CHECK(!run.threads[other].held_bytes || run.threads[other].is_asking);
    check_refusal_is_true(run.pool, bytes);
    run.delays_ns[run.refusals++ % MOST_DELAYS] = delay_ns;
}

static bool take(int index, size_t bytes, void **ptr)
{
    run.threads[index].is_asking = true;
    if (run.threads[index].held_bytes)
        atomic_raise(&run.last_change_ns, test_now_ns());
    forebay_status status = forebay_alloc(run.pool, bytes, PER_THREAD, ptr);
    uint64_t now_ns = test_now_ns();
    if (status) {
        CHECK_STATUS(status, FOREBAY_E_OUT_OF_MEMORY);
        judge_refusal(index, bytes, excess(now_ns, run.last_change_ns));
    } else {
        atomic_raise(&run.last_change_ns, now_ns);
        CHECK_CUDA(forebay_sim_access(PER_THREAD, *ptr, bytes, true));
        run.threads[index].held_bytes += bytes;
    }
    run.threads[index].is_asking = false;
    return !status;
}

/* A task that is refused lets go of all that it has, and starts again. In every other run all tasks first
 * take most of their share of the limit together, after which none can finish without a deadlock. */
static void run_task(int index, void *unused)
{
    (void)unused;
    uint64_t random = run.seed * THREADS + (uint64_t)index;
    bool together = run.seed % 2;
    size_t sizes[MOST_BLOCKS] = {LIMIT / THREADS / 8 * 7};
    size_t count = 2 + random_below(&random, MOST_BLOCKS - 1),
           left = 4 * LIMIT / THREADS - together * sizes[0];
    for (size_t i = together; i < count; left -= sizes[i++])
        sizes[i] = i + 1 < count ? random_size(&random, 4 * KIB, 32 * MIB) % max_u64(left / 2, 1) + 1 : left;
    for (size_t taken = 0; taken < count;) {
        void *blocks[MOST_BLOCKS];
        for (taken = 0; taken < count && take(index, sizes[taken], &blocks[taken]); taken++) {
            if (together)
                pthread_barrier_wait(&run.first_blocks);
            together = false;
            sched_yield();
        }
        for (size_t i = 0; i < taken; i++) {
            run.threads[index].held_bytes -= sizes[i];
            FREE(run.pool, blocks[i], PER_THREAD);
            atomic_raise(&run.last_change_ns, test_now_ns());
        }
    }
}

static int rising(const void *left, const void *right)
{
    return (*(const uint64_t *)left > *(const uint64_t *)right) -
           (*(const uint64_t *)left < *(const uint64_t *)right);
}

TEST_WITH(tasks_that_want_four_times_the_limit_finish_and_are_refused_only_in_a_deadlock, TEST_SLOW)
{
    const char *wanted = getenv("FOREBAY_TEST_RUNS");
    uint64_t runs = wanted ? strtoull(wanted, NULL, 10) : (uint64_t)scaled(200), waits = 0;
    pthread_barrier_init(&run.first_blocks, NULL, THREADS);
    for (run.seed = 0; run.seed < runs; run.seed++) {
        run.pool = pool_limited(LIMIT, "wait=1h");
        test_on_threads(THREADS, run_task, NULL);
        waits += stats_of(run.pool).memory_waits;
        pool_end(run.pool);
        check_clean();
    }
    size_t count = min_u64(run.refusals, MOST_DELAYS);
    CHECK(waits && count);
    qsort(run.delays_ns, count, sizeof *run.delays_ns, rising);
    printf(
        "%d runs, %d waits, %d deadlocks; refused after %d us at the median, %d us at 99%%, %d us at most\n",
        (int)runs, (int)waits, (int)count, (int)(run.delays_ns[count / 2] / 1000),
        (int)(run.delays_ns[count * 99 / 100] / 1000), (int)(run.delays_ns[count - 1] / 1000));
}
