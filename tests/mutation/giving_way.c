/* A lane that collects many parcels lets other threads have its lock meanwhile. The linker's --wrap sends
 * each such moment here, so that a case can act in it. */
#include "intruder.h"
#include "pool/pool.h"

static void (*in_gap)(void);

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
void __real_lock_give_way(struct lock *lock);

void __wrap_lock_give_way(struct lock *lock)
{
    void (*action)(void) = in_gap;
    if (!action) {
        __real_lock_give_way(lock);
        return;
    }
    in_gap = NULL;
    lock_release(lock);
    action();
    lock_take(lock);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static struct lock lone_lock;
static bool intruded; /* guarded by lone_lock */

static void intrude(void)
{
    lock_take(&lone_lock);
    intruded = true;
    lock_release(&lone_lock);
}

SIM_TEST(a_holder_that_gives_way_lets_a_waiter_in_and_takes_the_lock_back)
{
    intruder_start(intrude);
    lock_take(&lone_lock);
    check_intruder_is_kept_out();
    while (!lone_lock.wanted)
        test_sleep_ms(1);
    while (!intruded) {
        /* The waiter sleeps between looks by now, and would miss a single moment. */
        atomic_store_explicit(&lone_lock.wanted, true, memory_order_relaxed);
        lock_give_way(&lone_lock);
    }
    CHECK(lone_lock.held);
    lock_release(&lone_lock);
    intruder_join();
}

enum { PARCELS = 100 };
static forebay_pool *pool;
static struct lane *owner;
static CUstream freer;
static void *blocks[PARCELS + 1];

static void collect(void)
{
    lock_take(&owner->lock);
    inbox_collect(owner, NULL);
    lock_release(&owner->lock);
}

static void free_last_block(void)
{
    CHECK_OK(forebay_free(pool, blocks[PARCELS], freer));
}

TEST_EACH(others_may_add_and_take_parcels_while_a_lane_collects, TEST_SIM_ONLY, 2)
{
    CUstream stream = test_stream();
    freer = test_stream();
    CHECK_OK(forebay_pool_create(NULL, &pool));
    for (int i = 0; i <= PARCELS; i++)
        CHECK_OK(forebay_alloc(pool, 256, stream, &blocks[i]));
    owner = owners_find(&pool->owners, (uintptr_t)blocks[0]);
    for (int i = 0; i < PARCELS; i++)
        CHECK_OK(forebay_free(pool, blocks[i], freer));
    struct clock *clock = owner->inbox.parcels[0].stamps[STAMP_FREER].clock;
    clock_finish(clock, clock_issue(clock));
    CHECK_EQ(owner->inbox.count, PARCELS);

    in_gap = test_variant ? free_last_block : collect;
    collect();
    CHECK(!in_gap);
    CHECK_EQ(owner->inbox.collected, PARCELS);
    CHECK_EQ(owner->inbox.count, test_variant); /* the new parcel's stamp is not done */
    CHECK_OK(forebay_pool_validate(pool));
}
