/* The statistics as JSON. A key is the name of its field in forebay.h. */
#include "base/error.h"
#include "base/text.h"
#include "pool/fields.h"
#include "pool/pool.h"

#include <inttypes.h>

#define PUT_FIELD(json, record, field) text_put(json, ", \"" #field "\": %" PRIu64, (record)->field)

struct list {
    struct text *json;
    size_t count;
};

static void put_lane(const forebay_lane_stats *lane, void *user)
{
    static const char *const kinds[] = {"legacy", "per_thread", "explicit", "graph", "ready"};
    struct list *list = user;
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

static void put_label(const forebay_label_stats *label, void *user)
{
    struct list *list = user;
    struct text *json = list->json;
    text_put(json, "%s{\"label\": \"", list->count++ ? ", " : "");
    for (const unsigned char *at = (const unsigned char *)label->label; *at; at++)
        text_put(json, *at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
    text_put(json, "\"");
    PUT_FIELD(json, label, live_bytes);
    PUT_FIELD(json, label, peak_live_bytes);
    text_put(json, "}");
}

static void put_stats(struct text *json, const forebay_stats *stats)
{
    text_put(json, "\"device\": %" PRId32 ", \"backing\": \"%s\"", stats->device, stats_backing_name(stats));
    for (size_t i = 0; stats_field(i); i++)
        text_put(json, ", \"%s\": %" PRIu64, stats_field(i)->name, stats_value(stats, stats_field(i)));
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
    status = forebay_pool_lanes(pool, put_lane, &(struct list){.json = &json});
    text_put(&json, "], \"label_stats\": [");
    if (status == FOREBAY_OK)
        status = forebay_pool_labels(pool, put_label, &(struct list){.json = &json});
    text_put(&json, "]}");
    if (status != FOREBAY_OK && capacity)
        text[0] = '\0';
    if (status == FOREBAY_OK && length)
        *length = json.length;
    return status;
}
