/* The statistics in Prometheus's text format, in which all samples of a metric must stand together. */
#include "base/base.h"
#include "base/error.h"
#include "base/monotonic.h"
#include "base/text.h"
#include "pool/fields.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct scrape {
    struct text out;
    const forebay_stats *stats; /* of each pool */
    size_t pool;                /* the place of the one in hand */
    const char *metric;
    bool wants_peaks;
};

static void begin_metric(struct scrape *scrape, const char *metric, const char *help)
{
    const char *type =
        strcmp(metric + excess(strlen(metric), strlen("_total")), "_total") ? "gauge" : "counter";
    scrape->metric = metric;
    text_put(&scrape->out, "# HELP forebay_%s %s\n# TYPE forebay_%s %s\n", metric, help, metric, type);
}

/* Leaves the braces open. */
static void begin_sample(struct scrape *scrape)
{
    const forebay_stats *stats = &scrape->stats[scrape->pool];
    text_put(&scrape->out, "forebay_%s{pool=\"%zu\",device=\"%" PRId32 "\",backing=\"%s\"", scrape->metric,
             scrape->pool, stats->device, stats_backing_name(stats));
}

static void put_field(struct scrape *scrape, const struct stats_field *field)
{
    uint64_t value = stats_value(&scrape->stats[scrape->pool], field);
    begin_sample(scrape);
    if (strstr(field->metric, "_seconds")) /* %f would follow the locale */
        text_put(&scrape->out, "} %" PRIu64 ".%09" PRIu64 "\n", value / NS_PER_SECOND, value % NS_PER_SECOND);
    else
        text_put(&scrape->out, "} %" PRIu64 "\n", value);
}

static void put_label(const forebay_label_stats *label, void *user)
{
    struct scrape *scrape = user;
    begin_sample(scrape);
    text_put(&scrape->out, ",label=\"");
    for (const char *at = label->label; *at; at++)
        text_put(&scrape->out, strchr("\\\"\n", *at) ? "\\%c" : "%c", *at == '\n' ? 'n' : *at);
    text_put(&scrape->out, "\"} %" PRIu64 "\n",
             scrape->wants_peaks ? label->peak_live_bytes : label->live_bytes);
}

static forebay_status put_labels(struct scrape *scrape, forebay_pool *const *pools, size_t count, bool peaks)
{
    forebay_status status = FOREBAY_OK;
    scrape->wants_peaks = peaks;
    begin_metric(scrape, peaks ? "label_peak_live_bytes" : "label_live_bytes",
                 peaks ? "The most live bytes of a label since the peaks were reset."
                       : "Bytes in a label's live blocks.");
    for (scrape->pool = 0; scrape->pool < count && !status; scrape->pool++)
        status = forebay_pool_labels(pools[scrape->pool], put_label, scrape);
    return status;
}

static forebay_status put_pools(struct scrape *scrape, forebay_pool *const *pools, size_t count)
{
    for (size_t i = 0; stats_field(i); i++) {
        begin_metric(scrape, stats_field(i)->metric, stats_field(i)->help);
        for (scrape->pool = 0; scrape->pool < count; scrape->pool++)
            put_field(scrape, stats_field(i));
    }
    forebay_status status = put_labels(scrape, pools, count, false);
    return status ? status : put_labels(scrape, pools, count, true);
}

forebay_status forebay_stats_prometheus(forebay_pool *const *pools, size_t count, char *text, size_t capacity,
                                        size_t *length)
{
    if ((!text && capacity) || (!pools && count))
        return fail(FOREBAY_E_INVALID, "forebay_stats_prometheus: %s is NULL, and its size is not 0",
                    pools ? "text" : "pools");
    forebay_stats *stats = calloc(max_u64(count, 1), sizeof *stats);
    forebay_status status = stats ? FOREBAY_OK : fail_host_memory();
    for (size_t i = 0; i < count && !status; i++) {
        stats[i].size = sizeof *stats;
        status = forebay_pool_stats(pools[i], &stats[i]);
    }
    struct scrape scrape = {.out = {text, capacity, 0}, .stats = stats};
    if (!status)
        status = put_pools(&scrape, pools, count);
    free(stats);
    if (status && capacity)
        text[0] = '\0';
    if (!status && length)
        *length = scrape.out.length;
    return status;
}
