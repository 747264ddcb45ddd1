/* Under option wait, a request that does not fit sleeps until other threads free, in order, and never in
 * vain. A wait of a minute outlasts the case, so none of these passes by a time-out. */
#include "rig.h"

#include <pthread.h>
#include <stdio.h>

#define LIMIT (16 * PAGE)

/* A thread that takes one block, then asks for another, and frees both when told to. */
struct asker {
    forebay_pool *pool;
    size_t held_bytes, asked_bytes;
    pthread_t thread;
    atomic_bool holds, may_ask, has_answer, may_end;
    forebay_status status;
    bool on_host;
    char message[1024];
};

static void await(const atomic_bool *flag)
{
    while (!*flag)
        test_sleep_ms(1);
}

static void *run_asker(void *argument)
{
    struct asker *self = argument;
    void *block = NULL;
    test_use_device(0);
    char *held = self->held_bytes ? ALLOC(self->pool, self->held_bytes, PER_THREAD) : NULL;
    self->holds = true;
    await(&self->may_ask);
    self->status = forebay_alloc(self->pool, self->asked_bytes, PER_THREAD, &block);
    snprintf(self->message, sizeof self->message, "%s", forebay_last_error());
    if (block) {
        self->on_host = is_on_host(self->pool, block);
        paint(PER_THREAD, block, self->asked_bytes, new_seed());
    }
    self->has_answer = true;
    await(&self->may_end);
    if (held)
        FREE(self->pool, held, PER_THREAD);
    if (block)
        FREE(self->pool, block, PER_THREAD);
    return NULL;
}

static void start(struct asker *asker, forebay_pool *pool, size_t held_pages, size_t asked_pages)
{
    *asker = (struct asker){.pool = pool, .held_bytes = held_pages * PAGE, .asked_bytes = asked_pages * PAGE};
    CHECK_EQ(pthread_create(&asker->thread, NULL, run_asker, asker), 0);
    await(&asker->holds);
}

static void ask_and_sleep(struct asker *asker)
{
    uint64_t waits = stats_of(asker->pool).memory_waits;
    asker->may_ask = true;
    while (stats_of(asker->pool).memory_waits == waits) {
        CHECK(!asker->has_answer);
        test_sleep_ms(1);
    }
}

static forebay_status answer_of(struct asker *asker)
{
    asker->may_ask = true;
    await(&asker->has_answer);
    return asker->status;
}

static void check_still_asleep(const struct asker *asker)
{
    test_sleep_ms(30);
    CHECK(!asker->has_answer);
}

static void end(struct asker *asker)
{
    asker->may_end = true;
    CHECK_EQ(pthread_join(asker->thread, NULL), 0);
}

BACKINGS_TEST(a_request_sleeps_until_another_thread_frees_and_comes_after_its_work, 0)
{
    struct asker asker;
    forebay_pool *pool = pool_limited(LIMIT, "wait=1min");
    char *block = ALLOC(pool, LIMIT, PER_THREAD);
    start(&asker, pool, 0, 16);
    ask_and_sleep(&asker);
    paint_late(PER_THREAD, block, LIMIT, new_seed());
    FREE(pool, block, PER_THREAD);
    CHECK_OK(answer_of(&asker));
    end(&asker);
    CHECK_GT(stats_of(pool).memory_wait_ns, 0);
    CHECK_EQ(stats_of(pool).refusals, 0);
    pool_end(pool);
}

TEST(what_is_freed_adds_up_for_the_oldest_waiter_though_a_newer_one_would_fit)
{
    struct asker large, small;
    forebay_pool *pool = pool_limited(LIMIT, "wait=1min");
    char *first = ALLOC(pool, 8 * PAGE, PER_THREAD), *second = ALLOC(pool, 7 * PAGE, PER_THREAD);
    start(&large, pool, 0, 16);
    start(&small, pool, 0, 1);
    ask_and_sleep(&large);
    ask_and_sleep(&small);
    FREE(pool, first, PER_THREAD);
    check_still_asleep(&small);
    FREE(pool, second, PER_THREAD);
    CHECK_OK(answer_of(&large));
    check_still_asleep(&small);
    end(&large);
    CHECK_OK(answer_of(&small));
    end(&small);
    pool_end(pool);
}

TEST(a_waiter_that_holds_what_the_oldest_lacks_may_pass_it)
{
    struct asker oldest, holder;
    forebay_pool *pool = pool_limited(LIMIT, "wait=1min");
    char *input = ALLOC(pool, 4 * PAGE, PER_THREAD); /* whose thread never waits, so there is no deadlock */
    start(&holder, pool, 8, 2);
    start(&oldest, pool, 0, 10);
    ask_and_sleep(&oldest);
    CHECK_OK(answer_of(&holder));
    end(&holder);
    CHECK_OK(answer_of(&oldest));
    end(&oldest);
    FREE(pool, input, PER_THREAD);
    pool_end(pool);
}

TEST_EACH(in_a_deadlock_the_newest_holder_gives_up_at_once_and_the_others_sleep_on, 0, 2)
{
    struct asker older, newer, empty_handed;
    forebay_pool *pool = pool_limited(LIMIT, test_variant ? "wait=1min,overflow=64MiB" : "wait=1min");
    char *last_held = ALLOC(pool, PAGE, PER_THREAD);
    start(&older, pool, 7, 4);
    start(&newer, pool, 7, 4);
    start(&empty_handed, pool, 0, 4);
    ask_and_sleep(&older);
    ask_and_sleep(&newer);
    ask_and_sleep(&empty_handed);
    check_still_asleep(&newer);
    FREE(pool, last_held, PER_THREAD);
    CHECK_STATUS(answer_of(&newer), test_variant ? FOREBAY_OK : FOREBAY_E_OUT_OF_MEMORY);
    if (test_variant)
        CHECK(newer.on_host);
    else
        CHECK_CONTAINS(newer.message, "every thread that holds memory is itself waiting");
    check_still_asleep(&older);
    end(&newer);
    CHECK_OK(answer_of(&older));
    CHECK_OK(answer_of(&empty_handed));
    CHECK(!older.on_host && !empty_handed.on_host);
    end(&older);
    end(&empty_handed);
    CHECK_EQ(stats_of(pool).deadlocks, 1);
    pool_end(pool);
}

TEST(a_thread_does_not_wait_for_itself_nor_for_more_than_the_limit)
{
    struct asker oversize;
    forebay_pool *pool = pool_limited(LIMIT, "wait=1min");
    char *block = ALLOC(pool, LIMIT, PER_THREAD);
    CHECK_STATUS(try_alloc(pool, PAGE, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    start(&oversize, pool, 0, 17);
    CHECK_STATUS(answer_of(&oversize), FOREBAY_E_OUT_OF_MEMORY);
    end(&oversize);
    CHECK_EQ(stats_of(pool).memory_waits, 0);
    FREE(pool, block, PER_THREAD);
    pool_end(pool);
}

TEST(a_wait_that_runs_out_says_so_and_a_request_that_fits_is_served_even_then)
{
    struct asker hopeless, modest;
    forebay_pool *pool = pool_limited(LIMIT, "wait=200ms");
    char *block = ALLOC(pool, 8 * PAGE, PER_THREAD);
    start(&hopeless, pool, 0, 9);
    start(&modest, pool, 0, 1);
    uint64_t start_ns = test_now_ns();
    ask_and_sleep(&hopeless);
    CHECK_OK(answer_of(&modest));
    CHECK_STATUS(answer_of(&hopeless), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_GE(test_now_ns() - start_ns, 200000000);
    CHECK_CONTAINS(hopeless.message, "within wait=200ms");
    CHECK_GE(stats_of(pool).memory_timeouts, 1);
    end(&hopeless);
    end(&modest);
    FREE(pool, block, PER_THREAD);
    pool_end(pool);
}

struct belt {
    forebay_pool *pool;
    _Atomic(char *) blocks[40];
    atomic_bool has_begun;
};

static void produce_or_consume(int index, void *argument)
{
    struct belt *belt = argument;
    for (size_t i = 0; i < COUNT_OF(belt->blocks); i++) {
        if (index == 0) {
            belt->blocks[i] = ALLOC(belt->pool, 4 * PAGE, PER_THREAD);
            await(&belt->has_begun);
            continue;
        }
        do
            test_sleep_ms(1);
        while (!belt->blocks[i] || (i == 1 && !stats_of(belt->pool).memory_waits));
        FREE(belt->pool, belt->blocks[i], PER_THREAD);
        belt->has_begun = true;
    }
}

TEST(a_producer_that_holds_everything_waits_for_its_consumer)
{
    struct belt belt = {.pool = pool_limited(LIMIT, "wait=1min")};
    test_on_threads(2, produce_or_consume, &belt);
    CHECK_EQ(stats_of(belt.pool).deadlocks, 0);
    pool_end(belt.pool);
}

TEST(a_destroy_wakes_every_waiter)
{
    struct asker askers[3];
    forebay_pool *pool = pool_limited(LIMIT, "wait=1min");
    char *block = ALLOC(pool, LIMIT, PER_THREAD);
    for (size_t i = 0; i < COUNT_OF(askers); i++) {
        start(&askers[i], pool, 0, 1);
        ask_and_sleep(&askers[i]);
    }
    CHECK_OK(forebay_pool_destroy(pool));
    FREE(pool, block, PER_THREAD); /* which ends the pool, perhaps before they have woken */
    for (size_t i = 0; i < COUNT_OF(askers); i++) {
        CHECK_STATUS(answer_of(&askers[i]), FOREBAY_E_SHUTDOWN);
        CHECK_CONTAINS(askers[i].message, "destroyed while this request waited");
        end(&askers[i]);
    }
}
