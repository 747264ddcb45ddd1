/* Saying who holds a pool's memory: in a refusal's message, and in a dump. */
#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "pool/pool.h"

#include <inttypes.h>
#include <stdio.h>

/* ---- By label and stack ---- */

static void add_block(struct listed_block *block, void *dump)
{
    if (!block->tag.thread && block->info.lane_kind == FOREBAY_LANE_PER_THREAD)
        block->tag.thread = (uint32_t)block->info.lane_id;
    dump_add(dump, block->tag, block->info.bytes);
}

bool pool_add_to_dump(forebay_pool *pool, struct dump *dump)
{
    return pool_each_block(pool, add_block, dump) == FOREBAY_OK;
}

/* NULL when host memory is out. */
static struct dump *take_dump(forebay_pool *pool)
{
    struct dump *dump = dump_create(pool->sample_bytes);
    if (dump && pool_add_to_dump(pool, dump) && dump_finish(dump))
        return dump;
    dump_destroy(dump);
    return NULL;
}

static struct dump_facts facts_of(forebay_pool *pool)
{
    struct usage usage = commons_usage(pool->commons);
    return (struct dump_facts){.refusal = "",
                               .mapped_bytes = usage.mapped_bytes + usage.external_bytes,
                               .limit_bytes = usage.limit_bytes == UINT64_MAX ? 0 : usage.limit_bytes};
}

forebay_status forebay_pool_dump(forebay_pool *pool, const char *path)
{
    forebay_status status = pool_check_walk(pool, true);
    if (status)
        return status;
    if (!path)
        return fail(FOREBAY_E_INVALID, "the dump's path is NULL");
    struct dump *dump = take_dump(pool);
    struct dump_facts facts = facts_of(pool);
    status = dump ? dump_write(dump, path, &facts) : fail_host_memory();
    dump_destroy(dump);
    return status;
}

/* ---- By stream, where there is nothing better ---- */

enum { NAMED_LANES = 3 };

static void keep_largest(const forebay_lane_stats *lane, void *user)
{
    forebay_lane_stats *largest = user; /* falling, with a spare place at the end */
    size_t at = NAMED_LANES;
    for (; at && largest[at - 1].live_bytes < lane->live_bytes; at--)
        largest[at] = largest[at - 1];
    largest[at] = *lane;
}

static void put_lane(struct text *out, const forebay_lane_stats *lane)
{
    static const char *const places[] = {[FOREBAY_LANE_LEGACY] = "on the legacy stream",
                                         [FOREBAY_LANE_PER_THREAD] = "on the default stream of thread",
                                         [FOREBAY_LANE_EXPLICIT] = "on stream",
                                         [FOREBAY_LANE_GRAPH] = "in graph capture",
                                         [FOREBAY_LANE_READY] = "with no stream"};
    text_put(out, "%s%s in %" PRIu64 " block%s %s", out->length ? "; " : "", size_text(lane->live_bytes).text,
             lane->live_blocks, lane->live_blocks == 1 ? "" : "s", places[lane->kind]);
    if (lane->kind != FOREBAY_LANE_LEGACY && lane->kind != FOREBAY_LANE_READY)
        text_put(out, " %" PRIu64, lane->id);
}

static void name_lanes(forebay_pool *pool, forebay_status status)
{
    char text[NAMED_LANES * 128];
    struct text out = {text, sizeof text, 0};
    forebay_lane_stats largest[NAMED_LANES + 1] = {0};
    lanes_each_lane(pool->lanes, keep_largest, largest);
    for (size_t i = 0; i < NAMED_LANES && largest[i].live_bytes; i++)
        put_lane(&out, &largest[i]);
    if (out.length)
        fail(status, "%s Largest holders: %s.%s", forebay_last_error(), text,
             pool->sample_bytes ? "" : " Option stacks=on would name the code.");
}

/* ---- The refusal ---- */

/* A refusal on another thread waits for the dump, since it may end the process. */
static void dump_if_due(forebay_pool *pool, struct dump *dump, forebay_status status)
{
    mutex_lock(&pool->dump_lock);
    if (pool->dump_is_due)
        dump_write_refusal(dump, pool->options.oom_dump, facts_of(pool), status);
    pool->dump_is_due = false;
    mutex_unlock(&pool->dump_lock);
}

void pool_explain_holders(forebay_pool *pool, forebay_status status)
{
    char message[MESSAGE_BYTES];
    bool wants_dump = pool->options.oom_dump[0]; /* which never changes */
    process_may_wait();
    (void)snprintf(message, sizeof message, "%s", forebay_last_error());
    struct dump *dump = wants_dump || pool->sample_bytes || labels_are_used() ? take_dump(pool) : NULL;
    fail(status, "%s", message); /* in case host memory has run out too */
    if (!dump || !dump_name_holders(dump, status))
        name_lanes(pool, status);
    if (dump && wants_dump)
        dump_if_due(pool, dump, status);
    dump_destroy(dump);
}
