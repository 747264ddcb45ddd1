/* forebay, through its shared library: this build's, or another that the worker has loaded first. */
#include "peers/peer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static forebay_pool *pool;

static void must(forebay_status status)
{
    if (status != FOREBAY_OK) {
        (void)fprintf(stderr, "forebay: %s\n", forebay_last_error());
        abort();
    }
}

static const char *pool_open(const struct peer_setup *setup)
{
    char limit[40] = "";
    if (setup->limit_bytes) {
        (void)snprintf(limit, sizeof limit, "limit=%" PRIu64 "%s", setup->limit_bytes,
                       setup->options[0] ? "," : "");
    }
    char options[4200];
    (void)snprintf(options, sizeof options, "%s%s", limit, setup->options);
    return forebay_pool_create(options, &pool) == FOREBAY_OK ? NULL : forebay_last_error();
}

static void pool_close(void)
{
    must(forebay_pool_destroy(pool));
}

static void *pool_alloc(size_t bytes, forebay_stream stream)
{
    void *ptr;
#ifdef LABEL
    static _Thread_local _Bool has_label __attribute__((tls_model("initial-exec")));
    if (!has_label) {
        must(forebay_label_push(LABEL));
        has_label = 1;
    }
#endif
    return forebay_alloc(pool, bytes, stream, &ptr) == FOREBAY_OK ? ptr : NULL;
}

static void pool_free(void *ptr, size_t bytes, forebay_stream stream)
{
    (void)bytes;
    must(forebay_free(pool, ptr, stream));
}

static void pool_stats(forebay_stats *stats)
{
    stats->size = sizeof *stats;
    must(forebay_pool_stats(pool, stats));
}

static uint64_t pool_peak_mapped_bytes(void)
{
    forebay_stats stats;
    pool_stats(&stats);
    return stats.peak_mapped_bytes;
}

static void pool_trim(void)
{
    must(forebay_pool_trim(pool, 0));
}

static void *pool_alloc_aligned(size_t bytes, size_t alignment, forebay_stream stream)
{
    void *ptr;
    return forebay_alloc_aligned(pool, bytes, alignment, stream, &ptr) == FOREBAY_OK ? ptr : NULL;
}

static void pool_use(void *ptr, forebay_stream stream)
{
    must(forebay_use(pool, ptr, stream));
}

static void pool_stats_json(char *text, size_t capacity)
{
    size_t length;
    must(forebay_pool_stats_json(pool, text, capacity, &length));
}

static const struct peer_extras extras = {
    .stats = pool_stats,
    .last_error = forebay_last_error,
    .peak_mapped_bytes = pool_peak_mapped_bytes,
    .trim = pool_trim,
    .alloc_aligned = pool_alloc_aligned,
    .use = pool_use,
    .stats_json = pool_stats_json,
};

const struct peer bench_peer = {pool_open, pool_close, pool_alloc, pool_free, &extras};
