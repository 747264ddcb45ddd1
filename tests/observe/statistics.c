/* The calls that look inside a pool. tests/pool/counters.c has the counters of the slow paths. */
#include "observing.h"

#include <malloc.h>
#include <stdio.h>
#include <unistd.h>

struct lanes {
    forebay_lane_stats of[16];
    size_t count;
};

static void keep_lane(const forebay_lane_stats *lane, void *user)
{
    struct lanes *lanes = user;
    CHECK_LT(lanes->count, COUNT_OF(lanes->of));
    lanes->of[lanes->count++] = *lane;
}

static forebay_lane_stats only_lane(const struct lanes *lanes, forebay_lane_kind kind)
{
    forebay_lane_stats found = {0};
    for (size_t i = 0; i < lanes->count; i++) {
        if (lanes->of[i].kind == (int)kind) {
            CHECK(!found.size);
            found = lanes->of[i];
        }
    }
    CHECK(found.size);
    return found;
}

TEST(bytes_and_calls_add_up_over_the_lanes)
{
    forebay_pool *pool = new_pool("limit=256MiB");
    CUstream stream = test_stream();
    char *legacy = take(pool, 1, NULL);
    char *own = take(pool, 3 * MIB, PER_THREAD);
    char *named = take(pool, 1000, stream);
    CHECK_OK(forebay_free(pool, take(pool, 4096, stream), stream));

    forebay_stats stats = stats_of(pool);
    CHECK_EQ(stats.limit_bytes, 256 * MIB);
    CHECK_EQ(stats.live_bytes, 256 + 3 * MIB + 1024);
    CHECK_EQ(stats.live_blocks, 3);
    CHECK_EQ(stats.cached_bytes, stats.mapped_bytes - stats.live_bytes);
    CHECK_EQ(stats.legacy_calls, 1);
    CHECK_EQ(stats.per_thread_calls, 1);
    CHECK_EQ(stats.explicit_calls, 3);
    CHECK_LE(stats.peak_live_bytes, stats.live_bytes + 4096);
    CHECK_GE(stats.peak_held_bytes, stats.live_bytes + 4096);

    struct lanes lanes = {0};
    CHECK_OK(forebay_pool_lanes(pool, keep_lane, &lanes));
    CHECK_EQ(lanes.count, stats.lanes);
    CHECK_EQ(only_lane(&lanes, FOREBAY_LANE_LEGACY).live_bytes, 256);
    CHECK_EQ(only_lane(&lanes, FOREBAY_LANE_PER_THREAD).live_bytes, 3 * MIB);
    CHECK_EQ(only_lane(&lanes, FOREBAY_LANE_PER_THREAD).id, gettid());
    forebay_lane_stats lane = only_lane(&lanes, FOREBAY_LANE_EXPLICIT);
    unsigned long long stream_id = 0;
    CHECK_CUDA(driver.cuStreamGetId(stream, &stream_id));
    CHECK_EQ(lane.id, stream_id);
    CHECK_EQ(lane.peak_live_bytes, 1024 + 4096);
    CHECK_EQ(lane.allocs, 2);
    CHECK_EQ(lane.frees, 1);
    CHECK_EQ(lane.cached_bytes, lane.held_bytes - lane.live_bytes);
    CHECK_GE(lane.largest_free_bytes, 4096);
    CHECK_LE(lane.largest_free_bytes, lane.cached_bytes);

    CHECK_OK(forebay_free(pool, legacy, NULL));
    CHECK_OK(forebay_free(pool, own, PER_THREAD));
    CHECK_OK(forebay_free(pool, named, stream));
    CHECK_OK(forebay_pool_destroy(pool));
}

TEST(a_foreign_free_leaves_the_live_bytes_at_once)
{
    struct errand errand = {new_pool(NULL), MIB, NULL};
    test_on_thread(take_and_write, &errand);
    struct lanes lanes = {0};
    CHECK_OK(forebay_pool_lanes(errand.pool, keep_lane, &lanes));
    CHECK(only_lane(&lanes, FOREBAY_LANE_PER_THREAD).closed);
    CHECK_EQ(only_lane(&lanes, FOREBAY_LANE_PER_THREAD).live_bytes, MIB);

    CHECK_OK(forebay_free(errand.pool, errand.ptr, PER_THREAD));
    forebay_stats stats = stats_of(errand.pool);
    CHECK_EQ(stats.live_bytes, 0);
    CHECK_EQ(stats.live_blocks, 0);
    CHECK_EQ(stats.foreign_frees, 1);
    CHECK_OK(forebay_pool_destroy(errand.pool));
}

TEST_EACH(the_largest_fit_fits_and_a_page_more_does_not, 0, 2)
{
    forebay_pool *pool = new_pool(test_variant ? "limit=128MiB,backing=plain" : "limit=128MiB");
    CUstream stream = test_stream();
    char *blocks[12];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = take(pool, 8 * MIB, stream);
    for (size_t i = 0; i < COUNT_OF(blocks); i += 2)
        CHECK_OK(forebay_free(pool, blocks[i], stream));

    size_t bytes = 0;
    void *refused = NULL;
    CHECK_OK(forebay_pool_largest_fit(pool, &bytes));
    if (!test_variant)
        CHECK_EQ(bytes, 80 * MIB);
    CHECK_STATUS(forebay_alloc(pool, bytes + stats_of(pool).page_bytes, PER_THREAD, &refused),
                 FOREBAY_E_OUT_OF_MEMORY);
    CHECK_OK(forebay_free(pool, take(pool, bytes, PER_THREAD), PER_THREAD));
    for (size_t i = 1; i < COUNT_OF(blocks); i += 2)
        CHECK_OK(forebay_free(pool, blocks[i], stream));
    CHECK_OK(forebay_pool_destroy(pool));
}

static uint64_t end_scope(forebay_pool *pool)
{
    uint64_t peak_bytes = 0;
    CHECK_OK(forebay_scope_end(pool, &peak_bytes));
    return peak_bytes;
}

SIM_TEST(scopes_nest_and_count_one_thread_on_one_pool)
{
    forebay_pool *pool = new_pool(NULL);
    forebay_pool *other = new_pool(NULL);
    CUstream stream = test_stream();
    char *before = take(pool, 8 * MIB, PER_THREAD);
    CHECK_OK(forebay_scope_begin(pool));
    CHECK_OK(forebay_free(pool, take(pool, 5 * MIB, PER_THREAD), PER_THREAD));
    char *kept = take(pool, 4 * MIB, stream);

    CHECK_OK(forebay_scope_begin(pool));
    CHECK_OK(forebay_free(pool, take(pool, 2 * MIB, PER_THREAD), PER_THREAD));
    CHECK_OK(forebay_free(other, take(other, 64 * MIB, PER_THREAD), PER_THREAD));
    struct errand errand = {pool, 32 * MIB, NULL};
    test_on_thread(take_and_write, &errand);
    CHECK_EQ(end_scope(pool), 2 * MIB);

    CHECK_OK(forebay_scope_begin(pool));
    CHECK_OK(forebay_free(pool, before, PER_THREAD));
    CHECK_OK(forebay_free(pool, take(pool, MIB, PER_THREAD), PER_THREAD));
    CHECK_EQ(end_scope(pool), 0);
    CHECK_EQ(end_scope(pool), 6 * MIB);

    CHECK_OK(forebay_free(pool, kept, stream));
    CHECK_OK(forebay_free(pool, errand.ptr, PER_THREAD));
    CHECK_OK(forebay_pool_destroy(pool));
    CHECK_OK(forebay_pool_destroy(other));
}

SIM_TEST(scopes_go_32_deep_and_must_balance)
{
    forebay_pool *pool = new_pool(NULL);
    uint64_t peak_bytes = 0;
    CHECK_STATUS(forebay_scope_end(pool, &peak_bytes), FOREBAY_E_INVALID);
    for (int i = 0; i < 32; i++)
        CHECK_OK(forebay_scope_begin(pool));
    CHECK_STATUS(forebay_scope_begin(pool), FOREBAY_E_INVALID);
    CHECK_OK(forebay_free(pool, take(pool, 512, NULL), NULL));
    for (int i = 0; i < 32; i++)
        CHECK_EQ(end_scope(pool), 512);
    CHECK_OK(forebay_pool_destroy(pool));
}

struct leaks {
    forebay_pool *pool;
    char *own, *named;
    int seen;
};

static void free_leak(const forebay_block_info *block, void *user)
{
    struct leaks *leaks = user;
    bool own = block->ptr == leaks->own;
    CHECK(own || block->ptr == leaks->named);
    CHECK_EQ(block->bytes, own ? 1001 : 5 * MIB + 1);
    CHECK_EQ(block->lane_kind, own ? FOREBAY_LANE_PER_THREAD : FOREBAY_LANE_EXPLICIT);
    CHECK(!own || block->lane_id == (uint64_t)gettid());
    CHECK_OK(forebay_free(leaks->pool, block->ptr, FOREBAY_STREAM_ORIGIN));
    leaks->seen++;
}

TEST_EACH(the_live_blocks_are_listed_and_the_visitor_may_free_them, TEST_SIM_ONLY, 2)
{
    struct leaks leaks = {.pool = new_pool(test_variant ? "debug=on" : NULL)};
    leaks.own = take(leaks.pool, 1001, PER_THREAD);
    leaks.named = take(leaks.pool, 5 * MIB + 1, test_stream());
    CHECK_OK(forebay_free(leaks.pool, take(leaks.pool, 77, PER_THREAD), NULL));
    CHECK_OK(forebay_pool_blocks(leaks.pool, free_leak, &leaks));
    CHECK_EQ(leaks.seen, 2);
    CHECK_OK(forebay_pool_blocks(leaks.pool, free_leak, &leaks));
    CHECK_EQ(leaks.seen, 2);
    CHECK_OK(forebay_pool_destroy(leaks.pool));
}

SIM_TEST(the_visitor_may_free_the_last_blocks_of_a_destroyed_pool)
{
    struct leaks leaks = {.pool = new_pool(NULL)};
    leaks.own = take(leaks.pool, 1001, PER_THREAD);
    leaks.named = take(leaks.pool, 5 * MIB + 1, test_stream());
    CHECK_OK(forebay_pool_destroy(leaks.pool));
    mallopt(M_PERTURB, 0xa5); /* so that a later look at the pool faults */
    CHECK_OK(forebay_pool_blocks(leaks.pool, free_leak, &leaks));
    CHECK_EQ(leaks.seen, 2);
    CHECK_EQ(forebay_sim_read(FOREBAY_SIM_RESERVED_BYTES), 0);
}

static size_t count_of(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

SIM_TEST(json_has_every_field_and_is_cut_as_snprintf_cuts)
{
    forebay_pool *pool = new_pool("limit=64MiB");
    char *ptr = take(pool, 1000, PER_THREAD);
    char text[4096];
    size_t length = 0;
    CHECK_OK(forebay_pool_stats_json(pool, text, sizeof text, &length));
    CHECK_EQ(length, strlen(text));
    CHECK_CONTAINS(text, "{\"device\": 0, \"backing\": \"virtual\", \"limit_bytes\": 67108864, ");
    CHECK_CONTAINS(text, "\"live_bytes\": 1024, \"live_blocks\": 1, ");
    CHECK_CONTAINS(text, "{\"kind\": \"per_thread\", \"closed\": false, ");
    /* A struct has a size and two 32-bit fields in its first 16 bytes, and a field in each 8 after. */
    size_t lane_keys = sizeof(forebay_lane_stats) / 8 * stats_of(pool).lanes;
    CHECK_EQ(count_of(text, "\": "), sizeof(forebay_stats) / 8 + 3 + lane_keys);

    char cut[12] = "...........";
    size_t cut_length = 0;
    CHECK_OK(forebay_pool_stats_json(pool, cut, 10, &cut_length));
    CHECK_EQ(cut_length, length);
    CHECK_EQ(memcmp(cut, "{\"device\"\0.", sizeof cut), 0);
    CHECK_OK(forebay_pool_stats_json(pool, NULL, 0, &cut_length));
    CHECK_EQ(cut_length, length);
    CHECK_STATUS(forebay_pool_stats_json(pool, NULL, 1, &length), FOREBAY_E_INVALID);
    CHECK_STATUS(forebay_pool_stats_json(NULL, text, sizeof text, &length), FOREBAY_E_INVALID);
    CHECK_OK(forebay_free(pool, ptr, PER_THREAD));
    CHECK_OK(forebay_pool_destroy(pool));
}
