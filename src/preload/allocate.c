/* The hooks that allocate and free: each finds who should serve the call, with the driver as the last resort,
 * so that a bad call gets the driver's own error. */
#include "base/process.h"
#include "preload/cache_source.h"
#include "preload/captures.h"
#include "preload/contexts.h"
#include "preload/driver_pools.h"
#include "preload/holders.h"
#include "preload/pools.h"
#include "preload/real.h"
#include "preload/service.h"

/* Calls the driver. If it is out of memory, releases our free memory and calls it once more. */
#define WITH_TRIM(result, call)                                          \
    do {                                                                 \
        (result) = (call);                                               \
        if ((result) == CUDA_ERROR_OUT_OF_MEMORY && pools_release_all()) \
            (result) = (call);                                           \
    } while (0)

static struct context_record *record_to_serve(const void *ptr, size_t bytes)
{
    return likely(ptr && bytes && !process_is_over()) ? contexts_current() : NULL;
}

static CUresult passed_on(enum call_kind kind, CUresult result)
{
    tally(kind, PASSED_ON);
    return result;
}

static bool open_pool(struct context_record *record, CUmemoryPool handle)
{
    if (handle != FAST_POOL)
        return driver_pools_open(record, handle);
    /* From CUDA 12.8, all of cuMemAlloc's memory can serve the hardware decompressor. The pages that stand in
     * for it can do so only if they are created for that. */
    bool decompress = driver.version >= 12080 && service_options.backing == FOREBAY_BACKING_VIRTUAL;
    pools_open(record, FAST_POOL,
               &(struct pool_settings){.threshold_bytes = NO_THRESHOLD, .decompress = decompress});
    return true;
}

/* Returns false to leave the call to the driver. */
static bool alloc_in_pool(struct context_record *record, const struct pool_request *request, CUdeviceptr *ptr,
                          CUresult *result)
{
    enum pool_answer answer = pools_alloc(record, request, ptr);
    if (unlikely(answer == POOL_ABSENT) && open_pool(record, request->handle))
        answer = pools_alloc(record, request, ptr);
    if (unlikely(answer == POOL_FULL) && !service_waits_or_overflows() && pools_release_all())
        answer = pools_alloc(record, request, ptr);
    *result = answer == POOL_FULL ? holders_check(CUDA_ERROR_OUT_OF_MEMORY, request->bytes) : CUDA_SUCCESS;
    return answer == POOL_SERVED || answer == POOL_FULL;
}

/* ---- cuMemAlloc ---- */

static CUresult alloc_in_cache(struct context_record *record, CUdeviceptr *ptr, size_t bytes)
{
    CUresult result;
    struct tag tag = pool_next_tag(bytes, record->sample_bytes, __builtin_return_address(0));
    struct cache_source cached = cache_source_of(record, tag);
    struct pool_request request = {.handle = FAST_POOL, .bytes = bytes, .source = &cached.source};
    if (service_waits_or_overflows()) {
        if (alloc_in_pool(record, &request, ptr, &result))
            return result;
        if (cached.result)
            return cached.result;
    }
    WITH_TRIM(result, block_cache_alloc(&record->device_cache, bytes, tag, ptr));
    return holders_check(result, bytes);
}

CUresult hook_cuMemAlloc_v2(CUdeviceptr *ptr, size_t bytes)
{
    CUresult result;
    struct context_record *record = record_to_serve(ptr, bytes);
    if (!record)
        return passed_on(CALL_DEVICE, real.cuMemAlloc_v2(ptr, bytes));
    /* A free that does not wait cannot give memory back to the driver, so a request above the cache limit
     * does not go to a pool. */
    if (service_options.mode == MODE_FAST && bytes <= record->cache_limit_bytes && !captures_open() &&
        alloc_in_pool(record, &(struct pool_request){.handle = FAST_POOL, .bytes = bytes}, ptr, &result))
        return result;
    return alloc_in_cache(record, ptr, bytes);
}

CUresult hook_cuMemFree_v2(CUdeviceptr ptr)
{
    CUresult result;
    if (!ptr)
        return real.cuMemFree_v2(ptr);
    struct cache_free freeing = cache_free_begin(ptr);
    bool was_cached = block_cache_free(CALL_DEVICE, ptr, &result);
    cache_free_end(&freeing);
    if (was_cached || pools_free(ptr, NULL, &result))
        return result;
    return passed_on(CALL_OTHER, real.cuMemFree_v2(ptr));
}

/* ---- Pinned memory ---- */

static CUresult alloc_pinned(struct context_record *record, void **ptr, size_t bytes)
{
    CUresult result;
    CUdeviceptr address = 0;
    WITH_TRIM(result, block_cache_alloc(&record->pinned_cache, bytes, (struct tag){0}, &address));
    if (!result)
        *ptr = (void *)address;
    return result;
}

CUresult hook_cuMemAllocHost_v2(void **ptr, size_t bytes)
{
    struct context_record *record = record_to_serve(ptr, bytes);
    return record ? alloc_pinned(record, ptr, bytes)
                  : passed_on(CALL_PINNED, real.cuMemAllocHost_v2(ptr, bytes));
}

CUresult hook_cuMemHostAlloc(void **ptr, size_t bytes, unsigned flags)
{
    CUresult result;
    struct context_record *record = flags ? NULL : record_to_serve(ptr, bytes);
    if (record)
        return alloc_pinned(record, ptr, bytes);
    WITH_TRIM(result, real.cuMemHostAlloc(ptr, bytes, flags));
    return passed_on(CALL_PINNED, result);
}

CUresult hook_cuMemFreeHost(void *ptr)
{
    CUresult result;
    if (!ptr)
        return real.cuMemFreeHost(ptr);
    if (block_cache_free(CALL_PINNED, (CUdeviceptr)ptr, &result))
        return result;
    if (pools_hold(
            (CUdeviceptr)ptr)) /* the driver could take a block that has overflowed for its whole chunk */
        return CUDA_ERROR_INVALID_VALUE;
    return passed_on(CALL_PINNED, real.cuMemFreeHost(ptr));
}

/* ---- Stream-ordered calls. Stream 0 has been resolved, so the driver's plain forms serve for both. ---- */

static bool is_capturing(CUstream stream)
{
    bool capturing = captures_include(stream);
    tally_stream(stream, capturing);
    return capturing;
}

static CUresult alloc_ordered(CUdeviceptr *ptr, size_t bytes, CUstream stream)
{
    CUresult result;
    struct context_record *record = is_capturing(stream) ? NULL : record_to_serve(ptr, bytes);
    CUmemoryPool handle = record ? driver_pools_current(record) : NULL;
    if (likely(handle &&
               alloc_in_pool(record, &(struct pool_request){handle, bytes, stream, NULL}, ptr, &result)))
        return result;
    WITH_TRIM(result, real.cuMemAllocAsync(ptr, bytes, stream));
    return passed_on(CALL_ORDERED, holders_check(result, bytes));
}

static CUresult alloc_ordered_from(CUdeviceptr *ptr, size_t bytes, CUmemoryPool handle, CUstream stream)
{
    CUresult result;
    struct context_record *record = is_capturing(stream) ? NULL : record_to_serve(ptr, bytes);
    if (likely(record && handle &&
               alloc_in_pool(record, &(struct pool_request){handle, bytes, stream, NULL}, ptr, &result)))
        return result;
    WITH_TRIM(result, real.cuMemAllocFromPoolAsync(ptr, bytes, handle, stream));
    return passed_on(CALL_ORDERED, holders_check(result, bytes));
}

static CUresult free_ordered(CUdeviceptr ptr, CUstream stream)
{
    CUresult result;
    if (unlikely(!ptr))
        return real.cuMemFreeAsync(ptr, stream);
    if (unlikely(is_capturing(stream))) {
        if (pools_hold(ptr))
            return CUDA_ERROR_INVALID_VALUE; /* a capture may free only what a graph allocated */
    } else if (likely(pools_free(ptr, stream, &result))) {
        return result;
    }
    struct cache_free freeing = cache_free_begin(ptr);
    bool was_cached = block_cache_hand_over(ptr, real.cuMemFreeAsync, stream, &result);
    cache_free_end(&freeing);
    return was_cached ? result : passed_on(CALL_ORDERED, real.cuMemFreeAsync(ptr, stream));
}

CUresult hook_cuMemAllocAsync(CUdeviceptr *ptr, size_t bytes, CUstream stream)
{
    return alloc_ordered(ptr, bytes, or_legacy(stream));
}

CUresult hook_cuMemAllocAsync_ptsz(CUdeviceptr *ptr, size_t bytes, CUstream stream)
{
    return alloc_ordered(ptr, bytes, or_per_thread(stream));
}

CUresult hook_cuMemAllocFromPoolAsync(CUdeviceptr *ptr, size_t bytes, CUmemoryPool handle, CUstream stream)
{
    return alloc_ordered_from(ptr, bytes, handle, or_legacy(stream));
}

CUresult hook_cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *ptr, size_t bytes, CUmemoryPool handle,
                                           CUstream stream)
{
    return alloc_ordered_from(ptr, bytes, handle, or_per_thread(stream));
}

CUresult hook_cuMemFreeAsync(CUdeviceptr ptr, CUstream stream)
{
    return free_ordered(ptr, or_legacy(stream));
}

CUresult hook_cuMemFreeAsync_ptsz(CUdeviceptr ptr, CUstream stream)
{
    return free_ordered(ptr, or_per_thread(stream));
}

/* ---- Pitched, managed, array and mapped memory ---- */

/* NOLINTBEGIN(bugprone-macro-parentheses): parameter and argument lists. */
#define RETRIED_HOOK(symbol, name, version, flag, parameters, arguments) \
    CUresult hook_##symbol parameters                                    \
    {                                                                    \
        CUresult result;                                                 \
        WITH_TRIM(result, real.symbol arguments);                        \
        return passed_on(CALL_OTHER, holders_check(result, 0));          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

RETRIED_HOOKS(RETRIED_HOOK)
