/* Allocating and freeing in the pools, and turning their statuses into the driver's errors. */
#include "base/process.h"
#include "pool/pool.h"
#include "preload/slots.h"

/* A pool in which every size is a multiple of the alignment needs no search for an aligned place, and so
 * keeps its fastest path. A trace or a guard must have the size as it was asked for. */
static forebay_status alloc_ordered(forebay_pool *pool, size_t bytes, CUstream stream, void **block)
{
    if (unlikely(pool->observer || bytes > MAX_BLOCK_BYTES))
        return forebay_alloc_aligned(pool, bytes, POOL_ALIGNMENT, stream, block);
    return forebay_alloc(pool, round_up(bytes, POOL_ALIGNMENT), stream, block);
}

enum pool_answer pools_alloc(const struct site *site, CUmemoryPool handle, size_t bytes, CUstream stream,
                             CUdeviceptr *ptr)
{
    void *block = NULL;
    forebay_status status = FOREBAY_E_UNSUPPORTED;
    reader_enter();
    const struct slot *slot = slots_find_open(site, handle);
    if (likely(slot && slot->pool))
        status = handle == FAST_POOL ? forebay_alloc_ready(slot->pool, bytes, POOL_ALIGNMENT, &block)
                                     : alloc_ordered(slot->pool, bytes, stream, &block);
    if (likely(!status))
        tally(slot_kind(slot), SERVED);
    reader_leave();
    if (likely(!status)) {
        *ptr = (CUdeviceptr)block;
        return POOL_SERVED;
    }
    if (!slot)
        return POOL_ABSENT;
    return status == FOREBAY_E_OUT_OF_MEMORY ? POOL_FULL : POOL_UNABLE;
}

/* For a reader, and with no lock: true of every live block's address, and seldom of another. Chunks end with
 * their context, and pages do not. */
static bool may_hold(const struct slot *slot, CUdeviceptr ptr)
{
    return slot_has_pool(slot) && owners_find(&slot->pool->owners, ptr) &&
           (backing_has_pages(&slot->pool->backing) || !slot->site->closed);
}

/* After that, for certain: a chunk's addresses may have gone back to the driver, and on to someone else. */
static NOINLINE bool does_hold(const struct slot *slot, CUdeviceptr ptr)
{
    pthread_mutex_lock(&slot->pool->lock);
    bool holds = backing_region(&slot->pool->backing, ptr) != NULL;
    pthread_mutex_unlock(&slot->pool->lock);
    return holds;
}

/* The driver frees on a stream of any context, and a pool only on its own. An event joins the two. */
static forebay_status free_across_contexts(const struct slot *slot, void *block, CUstream stream)
{
    forebay_fence *fence = NULL;
    forebay_stream bridge = NULL;
    struct visit visit;
    forebay_status status = forebay_fence_record(stream, &fence);
    if (!status)
        status = context_enter(&slot->site->context, &visit);
    if (!status) {
        status = forebay_stream_acquire(FOREBAY_CURRENT_DEVICE, &bridge);
        if (!status)
            status = forebay_fence_wait(fence, bridge);
        if (!status)
            status = forebay_free(slot->pool, block, bridge);
        if (bridge)
            forebay_stream_release(bridge);
        context_leave(&visit);
    }
    forebay_fence_destroy(fence);
    return status;
}

static NOINLINE CUresult result_of_failed_free(const struct slot *slot, forebay_status status, void *block,
                                               CUstream stream)
{
    if (status == FOREBAY_E_WRONG_CONTEXT)
        status = free_across_contexts(slot, block, stream);
    if (status == FOREBAY_E_CORRUPTED) /* and freed all the same */
        service_say("%s", forebay_last_error());
    if (!status || status == FOREBAY_E_CORRUPTED)
        return CUDA_SUCCESS;
    if (status == FOREBAY_E_HOST_MEMORY)
        return CUDA_ERROR_OUT_OF_MEMORY;
    return status == FOREBAY_E_CUDA ? (CUresult)forebay_last_cuda_error() : CUDA_ERROR_INVALID_VALUE;
}

static CUresult free_on(const struct slot *slot, void *block, CUstream stream)
{
    forebay_status status = forebay_free(slot->pool, block, stream);
    return likely(!status) ? CUDA_SUCCESS : result_of_failed_free(slot, status, block, stream);
}

static CUresult free_without_stream(const struct slot *slot, void *block)
{
    if (slot->handle != FAST_POOL) /* cuMemFree leaves it to the program to have seen this block's work end */
        return free_on(slot, block, FOREBAY_STREAM_ORIGIN);
    CUresult result;
    if (!peer_frees_wait(slot, &result))
        return peer_frees_hold(slot, block);
    return result ? result : free_on(slot, block, FOREBAY_STREAM_ALL);
}

/* The pool has lost its context, and cannot order the free behind a stream of the new one. */
static NOINLINE CUresult free_survivor(const struct slot *slot, void *block, CUstream stream)
{
    CUresult result = stream && !process_is_over() ? driver.cuStreamSynchronize(stream) : CUDA_SUCCESS;
    return result ? result : free_on(slot, block, FOREBAY_STREAM_ORIGIN);
}

/* Returns false when the pointer turns out to be another's. */
static bool free_in(const struct slot *slot, CUdeviceptr ptr, CUstream stream, CUresult *result)
{
    if (unlikely(slot->site->closed))
        *result = free_survivor(slot, (void *)ptr, stream);
    else
        *result = stream ? free_on(slot, (void *)ptr, stream) : free_without_stream(slot, (void *)ptr);
    return likely(!*result) || does_hold(slot, ptr);
}

bool pools_free(CUdeviceptr ptr, CUstream stream, CUresult *result)
{
    reader_enter();
    const struct slot *slot = slots_first();
    while (slot && !(may_hold(slot, ptr) && free_in(slot, ptr, stream, result)))
        slot = slot->next;
    bool closed = slot && atomic_load(&slot->state) != SLOT_OPEN;
    if (likely(slot))
        tally(slot_kind(slot), SERVED);
    reader_leave();
    if (unlikely(closed))
        slots_destroy_finished();
    return slot != NULL;
}

bool pools_hold(CUdeviceptr ptr)
{
    reader_enter();
    const struct slot *slot = slots_first();
    while (slot && !(may_hold(slot, ptr) && does_hold(slot, ptr)))
        slot = slot->next;
    reader_leave();
    return slot != NULL;
}

bool pools_find(CUdeviceptr ptr, struct pool_block *block)
{
    void *start = NULL;
    size_t bytes = 0;
    reader_enter();
    const struct slot *slot = slots_first();
    while (slot && (!may_hold(slot, ptr) || forebay_block_find(slot->pool, (void *)ptr, &start, &bytes)))
        slot = slot->next;
    if (slot)
        *block = (struct pool_block){(CUdeviceptr)start, bytes, slot->handle, slot->site};
    reader_leave();
    return slot != NULL;
}
