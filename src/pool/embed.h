/* What the preload library and the services need of a pool beyond the public calls. Any thread may call any
 * of these. */
#ifndef FOREBAY_POOL_EMBED_H
#define FOREBAY_POOL_EMBED_H

#include "driver/context.h"
#include "page/dump.h"

const struct context *pool_context(const forebay_pool *pool);
forebay_backing pool_backing(const forebay_pool *pool);

/* True for every address inside a live block, and perhaps for others. It is quick and takes no lock. */
bool pool_may_hold(forebay_pool *pool, uint64_t address);

/* Whether the address lies within the pool's reserved addresses or chunks. It is exact, and takes a lock. */
bool pool_holds_address(forebay_pool *pool, uint64_t address);

/* Whether it lies in the pool's overflow. */
bool pool_has_overflowed(forebay_pool *pool, uint64_t address);

/* Whether the pool's device memory is mapped pages, which outlive their context. Chunks end with it. */
bool pool_has_pages(const forebay_pool *pool);

/* The bytes that the pool has mapped. It takes no lock. */
uint64_t pool_mapped_bytes(const forebay_pool *pool);

/* Tells the pool that its context has ended. It never again passes that context's handles to the driver. */
void pool_lose_context(forebay_pool *pool);

/* Applies the release threshold to memory that is idle by now, with no wait and no wide fence. stream is one
 * that the caller has just synchronised, or NULL. */
void pool_release_idle(forebay_pool *pool, forebay_stream stream);

/* As forebay_pool_trim to 0, but the overflow keeps its memory. */
void pool_trim_device(forebay_pool *pool);

/* Requests that wait for memory fail with FOREBAY_E_SHUTDOWN, now and from now on. */
void pool_stop_waiting(forebay_pool *pool);

/* The tag for the calling thread's next block, in any pool or none. See stacks_sample; sample_bytes may be
 * 0. */
struct tag pool_next_tag(uint64_t bytes, uint64_t sample_bytes, const void *caller);
/* forebay_label_push, or with NULL forebay_label_pop, for this copy of the library alone. */
bool pool_change_label(const char *name);
/* The preload library has its own copy, and exports that call under this name. */
#define PRELOAD_LABEL_CALL "forebay_preload_change_label"

/* Adds the pool's live blocks. False when host memory is out. */
bool pool_add_to_dump(forebay_pool *pool, struct dump *dump);

/* ---- Device memory that is not the pool's own, under the pool's options wait and overflow ---- */

struct device_source {
    /* One try. If the request may overflow, it should keep within pool_bytes_before_overflow. */
    forebay_status (*alloc)(struct device_source *source, forebay_pool *pool, size_t bytes, bool may_overflow,
                            void **ptr);
    struct tag tag; /* of the request */
};

/* The most that a source with mapped_bytes may map for a request that could overflow instead. */
uint64_t pool_bytes_before_overflow(forebay_pool *pool, uint64_t mapped_bytes, uint64_t request_bytes);

/* As forebay_alloc_ready. Only a block that has overflowed is the pool's. The context must be current. */
forebay_status pool_alloc_from(forebay_pool *pool, struct device_source *source, size_t bytes,
                               size_t alignment, void **ptr);
/* Go round the free of a block that the source gave. The first returns NULL if there is nothing to end. */
struct holding *pool_begin_free(forebay_pool *pool, uint64_t address);
void pool_end_free(forebay_pool *pool, struct holding *holding);

#endif
