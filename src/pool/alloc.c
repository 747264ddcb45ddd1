/* Allocation: the fast path, and the careful one behind it. */
#include "base/error.h"
#include "pool/pool.h"
#include "stream/fast.h"

#define MAX_ALIGNMENT (2 * MIB)

/* CUDA's libraries all align to 512 bytes. A pool whose sizes are multiples of that never has to search for
 * an aligned place. */
ALWAYS_INLINE uint64_t padded_bytes(size_t bytes, size_t alignment)
{
    return round_up(bytes, alignment > QUANTUM_BYTES ? 2 * QUANTUM_BYTES : QUANTUM_BYTES);
}

/* Where the public call that holds this will return to. */
#define CALLER __builtin_return_address(0)

/* stream may be FOREBAY_STREAM_ALL, which asks for a ready-now block. */
static NOINLINE forebay_status alloc_carefully(forebay_pool *pool, size_t bytes, size_t alignment,
                                               forebay_stream stream, struct device_source *source,
                                               void **ptr, struct tag tag)
{
    if (!ptr)
        return fail(FOREBAY_E_INVALID, "the place for the block's address is NULL");
    *ptr = NULL;
    if (!pool || process_is_over())
        return pool_check(pool);
    if (alignment > MAX_ALIGNMENT || (alignment & (alignment - 1)))
        return fail(FOREBAY_E_INVALID, "alignment %zu is not a power of two of at most 2 MiB", alignment);
    if (pool_has_flag(pool, SLOW_CLOSING))
        return fail(FOREBAY_E_SHUTDOWN, "the pool has been destroyed");
    if (!bytes)
        return FOREBAY_OK;

    struct request request = {bytes, padded_bytes(bytes + observer_guard_bytes(pool->observer), alignment),
                              max_u64(alignment, QUANTUM_BYTES), tag};
    return attempt_to_the_end(
        pool, &(struct attempt){.request = request, .stream = stream, .ptr = ptr, .source = source});
}

/* What is sometimes left to do after the fast path. Unlocks the lane. */
static NOINLINE forebay_status finish_alloc(forebay_pool *pool, struct lane *lane, forebay_stream stream,
                                            const void *ptr, size_t bytes, struct tag tag)
{
    struct call call;
    if (lane_is_asked(lane)) {
        call_resume(&call, &pool->streams, lane, stream);
        pool_maintain(pool, &call);
        call_end(&call);
    } else {
        lane_unlock(lane);
    }
    if (pool->observer)
        observe_alloc(pool->observer, &(struct observed){.address = (uintptr_t)ptr,
                                                         .bytes = bytes,
                                                         .stream = driver_stream(stream),
                                                         .tag = tag});
    return FOREBAY_OK;
}

static NOINLINE forebay_status alloc_off_fast_path(forebay_pool *pool, size_t bytes, size_t alignment,
                                                   forebay_stream stream, void **ptr, struct tag tag)
{
    if (stream != FOREBAY_STREAM_ORIGIN && stream != FOREBAY_STREAM_ALL)
        return alloc_carefully(pool, bytes, alignment, stream, NULL, ptr, tag);
    if (ptr)
        *ptr = NULL;
    return fail(FOREBAY_E_INVALID, "FOREBAY_STREAM_ORIGIN and FOREBAY_STREAM_ALL are for forebay_free only");
}

/* The fast path. The tag is passed by address, so that it takes no registers during the driver's calls. */
ALWAYS_INLINE forebay_status alloc_with(struct thread *self, forebay_pool *pool, size_t bytes,
                                        size_t alignment, forebay_stream stream, void **ptr,
                                        const struct tag *tag)
{
    struct lane *lane = streams_lock_lane(self, &pool->streams, stream);
    if (likely(lane)) {
        uint64_t address =
            lane_take(lane, (struct request){bytes, padded_bytes(bytes, alignment), alignment, *tag});
        if (likely(address)) {
            *ptr = (void *)(uintptr_t)address;
            if (unlikely(lane_is_asked(lane) || pool->observer))
                return finish_alloc(pool, lane, stream, *ptr, bytes, *tag);
            lane_unlock(lane);
            return FOREBAY_OK;
        }
        lane_unlock(lane);
    }
    return alloc_off_fast_path(pool, bytes, alignment, stream, ptr, *tag);
}

static NOINLINE forebay_status alloc_sampled(forebay_pool *pool, size_t bytes, size_t alignment,
                                             forebay_stream stream, void **ptr, const void *caller)
{
    struct tag tag = thread_tag(bytes, pool->sample_bytes, caller);
    return alloc_with(thread_self(), pool, bytes, alignment, stream, ptr, &tag);
}

ALWAYS_INLINE forebay_status alloc(forebay_pool *pool, size_t bytes, size_t alignment, forebay_stream stream,
                                   void **ptr)
{
    if (unlikely(!pool || !ptr || bytes - 1 >= MAX_BLOCK_BYTES))
        return alloc_off_fast_path(pool, bytes, alignment, stream, ptr, (struct tag){0});
    if (unlikely(pool->sample_bytes))
        return alloc_sampled(pool, bytes, alignment, stream, ptr, CALLER);
    struct thread *self = thread_self();
    return alloc_with(self, pool, bytes, alignment, stream, ptr, thread_plain_tag(self));
}

forebay_status forebay_alloc(forebay_pool *pool, size_t bytes, forebay_stream stream, void **ptr)
{
    return alloc(pool, bytes, QUANTUM_BYTES, stream, ptr);
}

forebay_status forebay_alloc_aligned(forebay_pool *pool, size_t bytes, size_t alignment,
                                     forebay_stream stream, void **ptr)
{
    return likely(alignment <= MAX_ALIGNMENT && !(alignment & (alignment - 1)))
               ? alloc(pool, bytes, max_u64(alignment, QUANTUM_BYTES), stream, ptr)
               : alloc_off_fast_path(pool, bytes, alignment, stream, ptr, (struct tag){0});
}

struct tag pool_next_tag(uint64_t bytes, uint64_t sample_bytes, const void *caller)
{
    return thread_tag(bytes, sample_bytes, caller);
}

forebay_status forebay_alloc_ready(forebay_pool *pool, size_t bytes, size_t alignment, void **ptr)
{
    struct tag tag = pool_next_tag(bytes, pool ? pool->sample_bytes : 0, CALLER);
    return alloc_carefully(pool, bytes, alignment, FOREBAY_STREAM_ALL, NULL, ptr, tag);
}

forebay_status pool_alloc_from(forebay_pool *pool, struct device_source *source, size_t bytes,
                               size_t alignment, void **ptr)
{
    struct tag tag = source ? source->tag : pool_next_tag(bytes, pool->sample_bytes, CALLER);
    return alloc_carefully(pool, bytes, alignment, FOREBAY_STREAM_ALL, source, ptr, tag);
}
