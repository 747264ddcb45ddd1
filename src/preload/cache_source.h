/* cuMemAlloc from a context's block cache, under options wait and overflow. The cache has neither of its own,
 * so it stands in as the device memory of the context's FAST_POOL. */
#ifndef FOREBAY_PRELOAD_CACHE_SOURCE_H
#define FOREBAY_PRELOAD_CACHE_SOURCE_H

#include "preload/pools.h"

struct cache_source {
    struct device_source source; /* first, for its callback */
    struct block_cache *cache;
    CUresult result; /* of the cache's last try */
};

struct cache_source cache_source_of(struct context_record *record, struct tag tag);

/* The two go round any call that may free a block of a cache, and tell the requests that wait. Without option
 * wait they do nothing. */
struct cache_free {
    forebay_pool *pool;
    struct holding *holding;
};

struct cache_free cache_free_begin(CUdeviceptr ptr);
void cache_free_end(struct cache_free *freeing);

#endif
