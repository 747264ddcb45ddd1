/* What the preload library and the services need of a pool beyond the public calls. Any thread may call any
 * of these. */
#ifndef FOREBAY_POOL_EMBED_H
#define FOREBAY_POOL_EMBED_H

#include "driver/context.h"

const struct context *pool_context(const forebay_pool *pool);
forebay_backing pool_backing(const forebay_pool *pool);

/* Whether a trace or debug checks watch the pool. They need each size exactly as the program asked for it. */
bool pool_is_observed(const forebay_pool *pool);

/* True for every address inside a live block, and perhaps for others. It is quick and takes no lock. */
bool pool_may_hold(const forebay_pool *pool, uint64_t address);

/* Whether the address lies within the pool's reserved addresses or chunks. It is exact, and takes a lock. */
bool pool_holds_address(forebay_pool *pool, uint64_t address);

/* Whether the pool's memory is mapped pages, which outlive their context. Chunks end with it. */
bool pool_has_pages(const forebay_pool *pool);

/* The bytes that the pool has mapped. It takes no lock. */
uint64_t pool_mapped_bytes(const forebay_pool *pool);

/* Tells the pool that its context has ended. It never again passes that context's handles to the driver. */
void pool_lose_context(forebay_pool *pool);

/* Applies the release threshold to memory that is idle by now, with no wait and no wide fence. stream is one
 * that the caller has just synchronised, or NULL. */
void pool_release_idle(forebay_pool *pool, forebay_stream stream);

#endif
