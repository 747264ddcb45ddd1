#include "preload/cache_source.h"

#include "base/error.h"
#include "preload/slots.h"

static forebay_status try_cache(struct device_source *source, forebay_pool *pool, size_t bytes,
                                bool may_overflow, void **ptr)
{
    struct cache_source *self = (struct cache_source *)source;
    forebay_pool *overflow_pool = may_overflow ? pool : NULL;
    CUdeviceptr address = 0;
    self->result = block_cache_try(self->cache, bytes, source->tag, overflow_pool, &address);
    if (self->result == CUDA_ERROR_OUT_OF_MEMORY && pools_release_device(NULL))
        self->result = block_cache_try(self->cache, bytes, source->tag, overflow_pool, &address);
    if (self->result == CUDA_ERROR_OUT_OF_MEMORY)
        return fail(FOREBAY_E_OUT_OF_MEMORY, "out of memory: requested %s.", size_text(bytes).text);
    *ptr = self->result ? NULL : (void *)address;
    return driver_status(self->result, "cuMemAlloc");
}

struct cache_source cache_source_of(struct context_record *record, struct tag tag)
{
    return (struct cache_source){.source = {try_cache, tag}, .cache = &record->device_cache};
}

/* The thread stays a reader until the end, which keeps the pool. */
struct cache_free cache_free_begin(CUdeviceptr ptr)
{
    CUdeviceptr start = 0;
    size_t bytes = 0;
    if (likely(!service_options.wait) || block_cache_find(ptr, &start, &bytes) != FOUND_LIVE || start != ptr)
        return (struct cache_free){0};
    reader_enter();
    for (const struct slot *slot = slots_first(); slot; slot = slot->next) {
        struct holding *holding =
            slot_is_open_for(slot, FAST_POOL) && slot->pool ? pool_begin_free(slot->pool, ptr) : NULL;
        if (holding)
            return (struct cache_free){slot->pool, holding};
    }
    reader_leave();
    return (struct cache_free){0};
}

void cache_free_end(struct cache_free *freeing)
{
    if (likely(!freeing->holding))
        return;
    pool_end_free(freeing->pool, freeing->holding);
    reader_leave();
}
