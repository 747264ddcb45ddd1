/* Other threads record and finish stamps with no lock of the pool's, so two looks at one stamp within a call
 * can disagree. A case lets one stream move on after each look in turn. */
#include "lane/private.h"
#include "looks.h"
#include "pool/pool.h"
#include "rig.h"

enum { PAGES = 8, STREAMS = 2, KEPT_PAGE = 4 };

enum progress { UNRECORDED, RECORDED, FINISHED };

/* One stream goes from before to after during the call, and the other stays as it is. */
static const struct way {
    enum progress before, after, other;
} ways[] = {{UNRECORDED, RECORDED, RECORDED}, {UNRECORDED, FINISHED, RECORDED},
            {RECORDED, FINISHED, RECORDED},   {UNRECORDED, RECORDED, FINISHED},
            {UNRECORDED, FINISHED, FINISHED}, {RECORDED, FINISHED, FINISHED}};

struct freer {
    CUstream stream;
    struct clock *clock;
};

static struct freer freers[STREAMS];
static const struct freer *mover;
static const struct way *way;
static uint64_t looks_left; /* until it moves on */

static void advance(const struct freer *freer, enum progress from, enum progress to)
{
    if (from < RECORDED && to >= RECORDED)
        CHECK_OK(clock_record(freer->clock, freer->stream, NULL));
    if (to == FINISHED)
        CHECK_OK(stamp_wait_on_host(clock_last_recorded(freer->clock)));
}

static void after_look(struct stamp stamp, bool answer)
{
    (void)stamp;
    (void)answer;
    if (looks_left && !--looks_left)
        advance(mover, way->before, way->after);
}

/* Leaves one page live in the middle of a full pool. The others are free, behind two streams in turn. */
static void *scatter(forebay_pool *pool)
{
    void *blocks[PAGES];
    for (size_t i = 0; i < PAGES; i++) {
        CHECK_OK(forebay_alloc(pool, PAGE, freers[i % STREAMS].stream, &blocks[i]));
        struct lane *lane = owners_find(&pool->lanes->owners, (uintptr_t)blocks[i]);
        freers[i % STREAMS].clock = &lane->clock;
    }
    for (size_t i = 0; i < PAGES; i++) {
        CHECK_CUDA(forebay_sim_access(freers[i % STREAMS].stream, blocks[i], PAGE, true));
        lane_of_clock(freers[i % STREAMS].clock)->credit_bytes = INT32_MAX; /* so that it does not record */
        if (i != KEPT_PAGE)
            CHECK_OK(forebay_free(pool, blocks[i], freers[i % STREAMS].stream));
    }
    for (const struct freer *freer = freers; freer < freers + STREAMS; freer++) {
        CHECK(!stamp_is_recorded(clock_newest(freer->clock)));
        advance(freer, UNRECORDED, freer == mover ? way->before : way->other);
    }
    return blocks[KEPT_PAGE];
}

/* Returns whether the call took that many looks. */
static bool move_on_after(uint64_t looks, void (*call)(forebay_pool *))
{
    forebay_pool *pool = NULL;
    CHECK_OK(forebay_pool_create("limit=16MiB", &pool));
    void *kept = scatter(pool);
    looks_left = looks;
    call(pool);
    bool moved_on = !looks_left;
    looks_left = 0;
    CHECK_OK(forebay_pool_validate(pool));
    CHECK_OK(forebay_free(pool, kept, freers[KEPT_PAGE % STREAMS].stream));
    CHECK_OK(forebay_pool_destroy(pool));
    return moved_on;
}

static void move_on_after_each_look(void (*call)(forebay_pool *))
{
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_LAG, 1000), 0); /* so that no poll finishes the work first */
    for (size_t i = 0; i < STREAMS; i++)
        freers[i].stream = test_stream();
    way = &ways[test_variant];
    test_after_look = after_look;
    for (mover = freers; mover < freers + STREAMS; mover++) {
        uint64_t looks = 1;
        while (move_on_after(looks, call))
            looks++;
        CHECK_GT(looks, PAGES);
    }
}

static void take_the_rest(forebay_pool *pool, bool ready)
{
    void *block = NULL;
    size_t bytes = (PAGES - 1) * PAGE;
    CHECK_OK(ready ? forebay_alloc_ready(pool, bytes, 0, &block)
                   : forebay_alloc(pool, bytes, FOREBAY_STREAM_PER_THREAD, &block));
    CHECK_CUDA(forebay_sim_access(FOREBAY_STREAM_PER_THREAD, block, bytes, true));
    CHECK_OK(forebay_free(pool, block, FOREBAY_STREAM_PER_THREAD));
}

static void take_on_a_stream(forebay_pool *pool)
{
    take_the_rest(pool, false);
}

static void take_ready(forebay_pool *pool)
{
    take_the_rest(pool, true);
}

static void take_if_allowed(forebay_pool *pool)
{
    void *block = NULL;
    forebay_wide_fences_hold();
    forebay_status status = forebay_alloc(pool, (PAGES - 1) * PAGE, FOREBAY_STREAM_PER_THREAD, &block);
    forebay_wide_fences_release();
    if (status != FOREBAY_E_FENCE_FORBIDDEN)
        CHECK_OK(status);
    CHECK_OK(forebay_free(pool, block, FOREBAY_STREAM_PER_THREAD));
}

static void trim(forebay_pool *pool)
{
    CHECK_OK(forebay_pool_trim(pool, 0));
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_MAPPED_BYTES), PAGE);
}

TEST_EACH(a_block_gets_every_free_page_whenever_their_stamps_pass, TEST_SIM_ONLY, COUNT_OF(ways))
{
    move_on_after_each_look(take_on_a_stream);
}

TEST_EACH(a_ready_block_gets_every_free_page_whenever_their_stamps_pass, TEST_SIM_ONLY, COUNT_OF(ways))
{
    move_on_after_each_look(take_ready);
}

TEST_EACH(a_refusal_for_want_of_a_fence_says_so_whenever_the_stamps_pass, TEST_SIM_ONLY, COUNT_OF(ways))
{
    move_on_after_each_look(take_if_allowed);
}

TEST_EACH(a_trim_releases_each_free_page_once_whenever_its_stamps_pass, TEST_SIM_ONLY, COUNT_OF(ways))
{
    move_on_after_each_look(trim);
}
