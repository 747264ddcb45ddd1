/* A free lets go of its owner's lock while it tells the observer, so the owner may allocate meanwhile. */
#include "inside.h"

static forebay_pool *pool;
static CUstream stream;
static void *crowd[4 * TABLE_FIRST_SLOTS];

static void outgrow_the_table(struct release *release, bool guarded, bool shared)
{
    (void)guarded;
    (void)shared;
    const struct entry *before = release->owner->heap.table.entries;
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        crowd[i] = ALLOC(pool, KIB, stream);
    CHECK(release->owner->heap.table.entries != before);
}

static void add_live_bytes(const forebay_label_stats *label, void *sum)
{
    *(uint64_t *)sum += label->live_bytes;
}

static uint64_t labelled_bytes(void)
{
    uint64_t sum = 0;
    CHECK_OK(forebay_pool_labels(pool, add_live_bytes, &sum));
    return sum;
}

SIM_TEST(a_free_refunds_its_label_though_the_table_moves_while_it_is_observed)
{
    pool = pool_new("");
    stream = test_stream();
    CHECK_OK(forebay_label_push("join"));
    void *block = ALLOC(pool, KIB, stream);
    CHECK_OK(forebay_label_pop());
    CHECK_EQ(labelled_bytes(), KIB);

    struct release release = {
        .address = (uintptr_t)block, .freer = lane_of(pool, stream), .observe = outgrow_the_table};
    CHECK_OK(lanes_free(pool->lanes, &release));
    lane_unpin(release.owner);
    CHECK_EQ(labelled_bytes(), 0);
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        FREE(pool, crowd[i], stream);
    pool_end(pool);
}
