/* The statistics as JSON. A key is the name of its field in forebay.h. */
#include "base/error.h"
#include "base/text.h"
#include "pool/pool.h"

#include <inttypes.h>

#define PUT_FIELD(json, record, field) text_put(json, ", \"" #field "\": %" PRIu64, (record)->field)

struct lane_list {
    struct text *json;
    size_t count;
};

static void put_lane(const forebay_lane_stats *lane, void *user)
{
    static const char *const kinds[] = {"legacy", "per_thread", "explicit", "graph", "ready"};
    struct lane_list *list = user;
    struct text *json = list->json;
    text_put(json, "%s{\"kind\": \"%s\", \"closed\": %s, \"overflow\": %s", list->count++ ? ", " : "",
             kinds[lane->kind], lane->closed ? "true" : "false", lane->overflow ? "true" : "false");
    PUT_FIELD(json, lane, id);
    PUT_FIELD(json, lane, live_bytes);
    PUT_FIELD(json, lane, live_blocks);
    PUT_FIELD(json, lane, peak_live_bytes);
    PUT_FIELD(json, lane, held_bytes);
    PUT_FIELD(json, lane, cached_bytes);
    PUT_FIELD(json, lane, largest_free_bytes);
    PUT_FIELD(json, lane, allocs);
    PUT_FIELD(json, lane, frees);
    PUT_FIELD(json, lane, foreign_frees);
    text_put(json, "}");
}

static void put_stats(struct text *json, const forebay_stats *stats)
{
    static const char *const backings[] = {"virtual", "plain", "pinned", "managed"};
    text_put(json, "\"device\": %" PRId32 ", \"backing\": \"%s\"", stats->device, backings[stats->backing]);
    PUT_FIELD(json, stats, limit_bytes);
    PUT_FIELD(json, stats, page_bytes);
    PUT_FIELD(json, stats, live_bytes);
    PUT_FIELD(json, stats, live_blocks);
    PUT_FIELD(json, stats, peak_live_bytes);
    PUT_FIELD(json, stats, peak_held_bytes);
    PUT_FIELD(json, stats, mapped_bytes);
    PUT_FIELD(json, stats, peak_mapped_bytes);
    PUT_FIELD(json, stats, cached_bytes);
    PUT_FIELD(json, stats, host_bytes);
    PUT_FIELD(json, stats, lanes);
    PUT_FIELD(json, stats, allocs);
    PUT_FIELD(json, stats, frees);
    PUT_FIELD(json, stats, refusals);
    PUT_FIELD(json, stats, legacy_calls);
    PUT_FIELD(json, stats, per_thread_calls);
    PUT_FIELD(json, stats, explicit_calls);
    PUT_FIELD(json, stats, capture_calls);
    PUT_FIELD(json, stats, streamless_calls);
    PUT_FIELD(json, stats, foreign_frees);
    PUT_FIELD(json, stats, misses);
    PUT_FIELD(json, stats, records);
    PUT_FIELD(json, stats, waits);
    PUT_FIELD(json, stats, host_waits);
    PUT_FIELD(json, stats, pages_moved);
    PUT_FIELD(json, stats, legacy_fences);
    PUT_FIELD(json, stats, context_fences);
    PUT_FIELD(json, stats, overflow_limit_bytes);
    PUT_FIELD(json, stats, overflow_live_bytes);
    PUT_FIELD(json, stats, overflow_peak_live_bytes);
    PUT_FIELD(json, stats, overflow_mapped_bytes);
    PUT_FIELD(json, stats, overflow_peak_mapped_bytes);
    PUT_FIELD(json, stats, overflow_allocs);
    PUT_FIELD(json, stats, overflow_total_bytes);
    PUT_FIELD(json, stats, overflow_first_ns);
    PUT_FIELD(json, stats, overflow_last_ns);
    PUT_FIELD(json, stats, memory_waits);
    PUT_FIELD(json, stats, memory_wait_ns);
    PUT_FIELD(json, stats, memory_timeouts);
    PUT_FIELD(json, stats, deadlocks);
    PUT_FIELD(json, stats, external_bytes);
    PUT_FIELD(json, stats, mapped_total_bytes);
    PUT_FIELD(json, stats, device_bytes);
}

forebay_status forebay_pool_stats_json(forebay_pool *pool, char *text, size_t capacity, size_t *length)
{
    if (!text && capacity)
        return fail(FOREBAY_E_INVALID, "forebay_pool_stats_json: text is NULL and capacity is not 0");
    forebay_stats stats = {.size = sizeof stats};
    size_t largest_fit_bytes = 0;
    forebay_status status = forebay_pool_stats(pool, &stats);
    if (status == FOREBAY_OK)
        status = pool_largest_fit(pool, false, &largest_fit_bytes);
    if (status != FOREBAY_OK)
        return status;

    struct text json = {.buffer = text, .capacity = capacity};
    text_put(&json, "{");
    put_stats(&json, &stats);
    text_put(&json, ", \"largest_fit_bytes\": %zu, \"lane_stats\": [", largest_fit_bytes);
    status = forebay_pool_lanes(pool, put_lane, &(struct lane_list){.json = &json});
    text_put(&json, "]}");
    if (status != FOREBAY_OK && capacity)
        text[0] = '\0';
    if (status == FOREBAY_OK && length)
        *length = json.length;
    return status;
}
