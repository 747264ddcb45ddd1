/* What may happen to the process round a live pool: a reset, a fork, dlclose, a rival for the memory. */
#include "base/host.h"
#include "order/capture.h"
#include "rig.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

struct visitor {
    forebay_pool *pool;
    char *block;
};

static void visit(void *argument)
{
    struct visitor *visitor = argument;
    warm_lane(visitor->pool, PER_THREAD);
    visitor->block = ALLOC(visitor->pool, MIB, PER_THREAD);
    paint(PER_THREAD, visitor->block, MIB, new_seed());
}

static void find_the_context_lost(void *argument)
{
    struct visitor *visitor = argument;
    CHECK_STATUS(try_alloc(visitor->pool, 256, PER_THREAD), FOREBAY_E_CONTEXT_LOST);
    FREE(visitor->pool, visitor->block, PER_THREAD);
    (void)forebay_thread_idle();
}

BACKINGS_TEST(after_a_reset_allocations_are_refused_and_frees_succeed, TEST_ALONE)
{
    struct visitor awake = {.pool = pool_new("")}, asleep = awake;
    forebay_pool *pool = awake.pool;
    struct test_worker *workers[] = {test_worker_start(), test_worker_start()};
    test_worker_call(workers[0], visit, &awake);
    test_worker_call(workers[1], visit, &asleep);
    CUstream old_stream = test_stream();
    warm_lane(pool, old_stream);
    warm_lane(pool, LEGACY);
    char *block = ALLOC(pool, MIB, old_stream);
    test_sync();
    test_reset_device(0);

    /* A new pool may get the old one's addresses, which the old one must then leave alone. */
    forebay_pool *fresh = pool_new("");
    CUstream stream = test_stream();
    uint32_t seed = new_seed();
    char *survivor = ALLOC(fresh, 8 * MIB, stream);
    paint(stream, survivor, 8 * MIB, seed);

    void *ready = NULL;
    CHECK_STATUS(try_alloc(pool, 256, stream), FOREBAY_E_CONTEXT_LOST);
    CHECK_STATUS(try_alloc(pool, 256, LEGACY), FOREBAY_E_CONTEXT_LOST);
    CHECK_STATUS(forebay_alloc_ready(pool, 256, 0, &ready), FOREBAY_E_CONTEXT_LOST);
    test_worker_call(workers[0], find_the_context_lost, &awake);
    test_worker_exit(workers[0]);
    test_worker_exit(workers[1]);
    FREE(pool, asleep.block, FOREBAY_STREAM_ALL);
    FREE(pool, block, FOREBAY_STREAM_ORIGIN);
    pool_end(pool);

    check_intact(survivor, 8 * MIB, seed);
    FREE(fresh, survivor, stream);
    pool_end(fresh);
    if (test_simulated())
        CHECK_EQ(forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES), 0); /* mapped pages outlive a reset */
}

SIM_TEST(the_default_pool_is_made_anew_after_a_reset)
{
    forebay_pool *old = NULL, *fresh = NULL;
    CHECK_OK(forebay_default_pool(0, &old));
    char *block = ALLOC(old, MIB, PER_THREAD);
    for (int lap = 0; lap < 3; lap++) {
        test_reset_device(0);
        CHECK_OK(forebay_default_pool(lap % 2 ? 0 : FOREBAY_CURRENT_DEVICE, &fresh));
        CHECK_OK(try_alloc(fresh, GIB, PER_THREAD));
        CHECK_LT(forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES), 2 * GIB); /* the last one's pages have gone */
    }
    CHECK_STATUS(try_alloc(old, MIB, PER_THREAD), FOREBAY_E_CONTEXT_LOST);
    FREE(old, block, PER_THREAD);
}

SIM_TEST(a_pool_outlives_its_destroyed_context)
{
    CUcontext context = test_new_context(0);
    struct visitor visitor = {.pool = pool_new("context=current")};
    struct test_worker *worker = test_worker_start();
    test_worker_call(worker, visit, &visitor);
    test_sync();
    CHECK_CUDA(driver.cuCtxDestroy(context));
    test_use_device(0);
    test_worker_exit(worker);
    find_the_context_lost(&visitor);
    pool_end(visitor.pool);
}

SIM_TEST(after_a_sticky_error_the_pool_refuses_and_a_reset_mends_it)
{
    forebay_pool *pool = pool_limited(PAGE, "");
    CUstream stream = test_stream(), other = test_stream();
    char *block = ALLOC(pool, MIB, stream);
    forebay_sim_fail(NULL, 1, CUDA_ERROR_ILLEGAL_ADDRESS, FOREBAY_SIM_STICKY);
    CHECK_RESULT(driver.cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_STATUS(try_alloc(pool, MIB, other), FOREBAY_E_CUDA);
    CHECK_EQ(forebay_last_cuda_error(), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_CONTAINS(forebay_last_error(), "ILLEGAL_ADDRESS");

    test_reset_device(0);
    FREE(pool, block, FOREBAY_STREAM_ORIGIN);
    pool_end(pool);
    pool = pool_limited(PAGE, "");
    CHECK_OK(try_alloc(pool, PAGE, PER_THREAD));
    pool_end(pool);
}

static atomic_bool forks_done;

static void fork_or_churn(int index, void *pool)
{
    while (index && !forks_done)
        CHECK_OK(try_alloc(pool, (size_t)index * 40 * MIB, index % 2 ? PER_THREAD : LEGACY));
    for (int lap = 0; !index && lap < (test_simulated() ? 20 : 2); lap++) {
        char *block = ALLOC(pool, MIB, PER_THREAD);
        int status = 0;
        pid_t child = fork(); /* perhaps while another thread holds one of the pool's locks */
        if (child == 0) {
            forebay_pool *other = NULL;
            alarm(10);
            CHECK_STATUS(try_alloc(pool, 256, PER_THREAD), FOREBAY_E_SHUTDOWN);
            CHECK_STATUS(forebay_pool_create(NULL, &other), FOREBAY_E_SHUTDOWN);
            CHECK_STATUS(forebay_default_pool(0, &other), FOREBAY_E_SHUTDOWN);
            FREE(pool, block, PER_THREAD);
            (void)forebay_pool_trim(pool, 0);
            (void)forebay_thread_idle();
            CHECK_OK(forebay_pool_destroy(pool));
            _exit(EXIT_SUCCESS);
        }
        CHECK_EQ(waitpid(child, &status, 0), child);
        CHECK_EQ(status, 0);
        FREE(pool, block, PER_THREAD);
    }
    forks_done = true;
}

TEST(a_forked_child_is_refused_and_the_parent_goes_on)
{
    forebay_pool *pool = pool_new("");
    forks_done = false;
    test_on_threads(3, fork_or_churn, pool);
    pool_end(pool);
}

SIM_TEST(a_child_forked_during_a_wide_fence_can_hold_wide_fences)
{
    struct context context;
    int status = 0;
    CHECK_OK(context_current(&context));
    CHECK(wide_fence_begin(&context, WIDE_CONTEXT));
    pid_t child = fork();
    if (child == 0) {
        alarm(5);
        forebay_wide_fences_hold();
        forebay_wide_fences_release();
        _exit(EXIT_SUCCESS);
    }
    wide_fence_end();
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

static void *library;
#define LOADED(name) ((__typeof__(&(name)))dlsym(library, #name))

static void visit_the_loaded_library(void *pool)
{
    void *block = NULL;
    CHECK_OK(LOADED(forebay_alloc)(pool, MIB, PER_THREAD, &block));
    paint(PER_THREAD, block, MIB, new_seed());
    CHECK_OK(LOADED(forebay_free)(pool, block, PER_THREAD));
}

static void load_the_library(void *pool)
{
    library = dlopen(FOREBAY_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        FAIL("%s", dlerror());
    CHECK_OK(LOADED(forebay_pool_create)("limit=2MiB", pool));
}

TEST(threads_that_used_the_library_may_exit_after_dlclose)
{
    for (int lap = 0; lap < 2; lap++) {
        forebay_pool *pool = NULL;
        struct test_worker *worker = test_worker_start();
        test_on_thread(load_the_library, &pool);
        test_worker_call(worker, visit_the_loaded_library, pool);
        if (lap)
            CHECK_OK(LOADED(forebay_pool_destroy)(pool));
        CHECK_EQ(dlclose(library), 0);
        test_worker_exit(worker);
        check_clean();
    }
}

static void visit_and_leave(void *argument)
{
    struct visitor *visitor = argument;
    visit(visitor);
    FREE(visitor->pool, visitor->block, PER_THREAD);
}

static void go_idle(void *unused)
{
    (void)unused;
    CHECK_OK(forebay_thread_idle());
}

static uint64_t held_by_driver(void)
{
    if (!test_simulated())
        return 0;
    return forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES) + forebay_sim_read(FOREBAY_SIM_LIVE_EVENTS);
}

BACKINGS_TEST(threads_live_on_through_many_destroyed_pools, 0)
{
    struct test_worker *workers[] = {test_worker_start(), test_worker_start()};
    uint64_t early_host_bytes = 0, held_before = held_by_driver();
    for (int lap = 0; lap < (test_simulated() ? 100 : 12); lap++) {
        struct visitor visitor = {.pool = pool_limited(PAGE, "")}; /* often at the last one's address */
        test_worker_call(workers[0], visit_and_leave, &visitor);
        test_worker_call(workers[1], visit_and_leave, &visitor);
        pool_end(visitor.pool);
        test_worker_call(workers[0], go_idle, NULL);
        early_host_bytes = lap == 10 ? host_bytes_in_use() : early_host_bytes;
    }
    CHECK_LE(host_bytes_in_use(), early_host_bytes + 16 * KIB);
    test_worker_exit(workers[0]);
    test_worker_exit(workers[1]);
    CHECK_EQ(held_by_driver(), held_before);
}

static void exit_or_destroy(int index, void *argument)
{
    static atomic_int visited;
    struct visitor visitor = {.pool = argument};
    (void)index;
    visit_and_leave(&visitor);
    if (++visited % 4 == 0)
        pool_end(visitor.pool);
}

SIM_TEST(a_pool_may_be_destroyed_just_as_its_threads_exit)
{
    for (int lap = 0; lap < scaled(400); lap++)
        test_on_threads(4, exit_or_destroy, pool_new(""));
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES), 0);
}

BACKINGS_TEST(when_another_process_takes_the_memory_the_pool_lives_on_what_it_has, TEST_SIM_ONLY)
{
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_MEMORY_MIB, 1024), 0);
    forebay_pool *pool = pool_new("limit=1GiB");
    CUstream first = test_stream(), second = test_stream();
    char *block = ALLOC(pool, 256 * MIB, first);
    paint(first, block, 256 * MIB, new_seed());
    FREE(pool, block, first);
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_TAKEN_MIB, 1024 - stats_of(pool).mapped_bytes / MIB), 0);

    block = ALLOC(pool, 256 * MIB, second);
    paint(second, block, 256 * MIB, new_seed());
    CHECK_STATUS(try_alloc(pool, 256 * MIB, second), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_CONTAINS(forebay_last_error(), "device");
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_TAKEN_MIB, 0), 0);
    CHECK_OK(try_alloc(pool, 512 * MIB, second));
    FREE(pool, block, second);
    pool_end(pool);
}
