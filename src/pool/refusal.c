/* What would fit, and the words for a request that does not. */
#include "base/error.h"
#include "pool/reclaim.h"

#include <stdio.h>

static bool is_not_a_graphs(const struct clock *clock)
{
    return fence_covers(WIDE_CONTEXT, lane_of_clock(clock));
}

struct fit {
    const struct backing *backing;
    uint64_t hole_bytes;  /* the longest run */
    uint64_t whole_bytes; /* whole pages or chunks, which can go anywhere */
};

static void measure_run(struct block *first, struct block *last, void *user)
{
    struct fit *fit = user;
    const struct backing *backing = fit->backing;
    uint64_t bytes = block_end(last) - first->address;
    fit->hole_bytes = max_u64(fit->hole_bytes, bytes);
    if (backing_has_pages(backing))
        fit->whole_bytes += excess(round_down(block_end(last), backing->page_bytes),
                                   round_up(first->address, backing->page_bytes));
    else if (bytes == backing_region(backing, first->address)->bytes)
        fit->whole_bytes += bytes;
}

/* A block may also use the partly free pages at the two ends of a run of addresses. */
static void stretch_run(struct block *first, struct block *last, void *user)
{
    struct fit *fit = user;
    uint64_t page_bytes = fit->backing->page_bytes;
    uint64_t head = round_up(first->address, page_bytes) - first->address;
    uint64_t tail = block_end(last) % page_bytes;
    uint64_t bytes = block_end(last) - first->address;
    bool spanned = bytes <= head + fit->whole_bytes + tail;
    fit->hole_bytes =
        max_u64(fit->hole_bytes, spanned ? bytes : min_u64(bytes, fit->whole_bytes + max_u64(head, tail)));
}

uint64_t largest_fit_bytes(forebay_pool *pool)
{
    struct fit fit = {.backing = &pool->backing,
                      .whole_bytes = backing_room_bytes(&pool->backing, UINT64_MAX)};
    struct reach reach = {.sides = BOTH_SIDES, .recorded = true, .unrecorded = is_not_a_graphs};
    struct run_walk walk = {.reach = &reach, .idle_limit = SIZE_MAX, .visit = measure_run, .user = &fit};
    commons_each_run(&pool->commons, &walk);
    if (backing_has_pages(&pool->backing)) {
        reach.unmapped = true;
        walk.visit = stretch_run;
        commons_each_run(&pool->commons, &walk);
    }
    return round_down(min_u64(max_u64(fit.hole_bytes, fit.whole_bytes), MAX_BLOCK_BYTES), GRAIN_BYTES);
}

struct holders {
    uint64_t graph_bytes;
    uint64_t unfenced_bytes;
};

static struct holders count_holders(const forebay_pool *pool)
{
    struct holders holders = {0};
    for (const struct block *block = pool->commons.cooling; block; block = block->next) {
        bool graph = false;
        bool unfenced = false;
        for (uint32_t i = 0; i < range_stamp_count(block); i++) {
            struct stamp stamp = range_stamp(block, i);
            if (!stamp_is_recorded(stamp)) {
                unfenced = true;
                graph |= !is_not_a_graphs(stamp.clock);
            }
        }
        holders.graph_bytes += graph ? block->bytes : 0;
        holders.unfenced_bytes += unfenced && !graph ? block->bytes : 0;
    }
    return holders;
}

static void describe_limit(const struct backing *backing, char *text, size_t capacity)
{
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    int length = snprintf(text, capacity, "limit %s",
                          backing->limit_bytes == UINT64_MAX ? "none" : size_text(backing->limit_bytes).text);
    if (backing->kind != FOREBAY_BACKING_PINNED &&
        driver.cuMemGetInfo(&free_bytes, &total_bytes) == CUDA_SUCCESS)
        (void)snprintf(text + length, capacity - (size_t)length,
                       " (the device has %s free, and %s in use outside this pool)",
                       size_text(free_bytes).text,
                       size_text(excess(total_bytes - free_bytes, backing->mapped_bytes)).text);
}

forebay_status refuse(forebay_pool *pool, uint64_t bytes, bool forbidden)
{
    char limit[160];
    const struct backing *backing = &pool->backing;
    struct holders holders = count_holders(pool);
    uint64_t live_bytes = census_live_bytes(pool);
    uint64_t scattered =
        excess(backing->mapped_bytes, live_bytes + holders.graph_bytes + holders.unfenced_bytes);
    describe_limit(backing, limit, sizeof limit);
    return fail(
        forbidden ? FOREBAY_E_FENCE_FORBIDDEN : FOREBAY_E_OUT_OF_MEMORY,
        "out of memory: requested %s, live %s, mapped %s, %s. Of the rest, graphs hold %s, parked threads "
        "and idle or destroyed streams hold %s, and %s is free%s.%s",
        size_text(bytes).text, size_text(live_bytes).text, size_text(backing->mapped_bytes).text, limit,
        size_text(holders.graph_bytes).text, size_text(holders.unfenced_bytes).text,
        size_text(scattered).text,
        backing_has_pages(backing) ? ", counting partly used pages" : ", counting partly used chunks",
        !forbidden ? ""
        : pool->fence == FENCE_NEVER
            ? " A wide fence would free enough, and option fence=never forbids it."
            : " A wide fence would free enough, and an open graph capture forbids it.");
}
