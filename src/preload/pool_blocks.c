/* Allocating and freeing in the pools, and turning their statuses into the driver's errors. */
#include "base/process.h"
#include "pool/embed.h"
#include "preload/captures.h"
#include "preload/identities.h"
#include "preload/slots.h"

static void count_served(const struct slot *slot)
{
    if (unlikely(tally_summary) && tally_add(slot_kind(slot), SERVED))
        pools_tally_peaks();
}

static NOINLINE void count_alloc(const struct slot *slot, const struct pool_request *request,
                                 const void *block)
{
    bool overflowed = block && pool_has_overflowed(slot->pool, (uintptr_t)block);
    if (overflowed)
        tally_overflow(request->bytes);
    if (overflowed || (block && !request->source)) /* a source counts its own blocks */
        count_served(slot);
    if (overflowed || !block)
        pools_tally_peaks();
}

static forebay_status alloc_in(const struct slot *slot, const struct pool_request *request, void **block)
{
    forebay_status status =
        request->handle == FAST_POOL
            ? pool_alloc_from(slot->pool, request->source, request->bytes, POOL_ALIGNMENT, block)
            : forebay_alloc_aligned(slot->pool, request->bytes, POOL_ALIGNMENT, request->stream, block);
    if (unlikely(tally_summary))
        count_alloc(slot, request, *block);
    return status;
}

/* A reader that slept would hold up the end of every other pool. */
static NOINLINE forebay_status leave_and_alloc_in(struct slot *slot, const struct pool_request *request,
                                                  void **block)
{
    atomic_fetch_add(&slot->waiting_calls, 1);
    reader_leave();
    forebay_status status = alloc_in(slot, request, block);
    atomic_fetch_sub(&slot->waiting_calls, 1);
    return status;
}

enum pool_answer pools_alloc(const struct context_record *record, const struct pool_request *request,
                             CUdeviceptr *ptr)
{
    void *block = NULL;
    forebay_status status = FOREBAY_E_UNSUPPORTED;
    reader_enter();
    struct slot *slot = slots_find_open(record, request->handle);
    bool is_absent = !slot;
    bool has_pool = slot && slot->pool;
    if (unlikely(service_options.wait) && has_pool) {
        status = leave_and_alloc_in(slot, request, &block);
    } else {
        if (likely(has_pool))
            status = alloc_in(slot, request, &block);
        reader_leave();
    }
    if (likely(!status)) {
        *ptr = (CUdeviceptr)block;
        return POOL_SERVED;
    }
    if (is_absent)
        return POOL_ABSENT;
    return status == FOREBAY_E_OUT_OF_MEMORY ? POOL_FULL : POOL_UNABLE;
}

/* True for every address inside a live block, and seldom for another. The caller must be a reader. Once its
 * context has ended, a pool still has blocks only if they are on mapped pages. */
static bool may_hold(const struct slot *slot, CUdeviceptr ptr)
{
    return slot_has_pool(slot) && pool_may_hold(slot->pool, ptr) &&
           (pool_has_pages(slot->pool) || !slot->record->closed);
}

/* The driver frees on a stream of any context, and a pool only on its own. An event joins the two. */
static forebay_status free_across_contexts(const struct slot *slot, void *block, CUstream stream)
{
    forebay_fence *fence = NULL;
    forebay_stream bridge = NULL;
    struct visit visit;
    forebay_status status = forebay_fence_record(stream, &fence);
    if (!status)
        status = context_enter(&slot->record->context, &visit);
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
    if (status == FOREBAY_E_CORRUPTED) /* The block was freed all the same. */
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

/* A safe cuMemFree waits as the driver's does, also for a block that has overflowed. */
static CUresult wait_for_device(struct context_record *record)
{
    if (process_is_over() || !captures_exclude())
        return CUDA_SUCCESS;
    CUresult result = record_wait(record);
    const struct context_record *callers = record_current();
    if (!result && callers && callers != record)
        result = record_wait_for_others(record, (uint64_t)1 << callers->context.device);
    captures_admit();
    return result;
}

static CUresult free_without_stream(const struct slot *slot, void *block)
{
    if (slot->handle != FAST_POOL) /* cuMemFree leaves it to the program to have seen this block's work end */
        return free_on(slot, block, FOREBAY_STREAM_ORIGIN);
    CUresult result = service_options.mode == MODE_SAFE ? wait_for_device(slot->record) : CUDA_SUCCESS;
    if (result)
        return result;
    if (!peer_frees_wait(slot, &result))
        return peer_frees_hold(slot, block);
    return result ? result : free_on(slot, block, FOREBAY_STREAM_ALL);
}

/* Frees a block that has outlived its pool's context. The pool cannot order that free behind a stream of the
 * new context, so the host waits for the stream. */
static NOINLINE CUresult free_survivor(const struct slot *slot, void *block, CUstream stream)
{
    CUresult result = stream && !process_is_over() ? driver.cuStreamSynchronize(stream) : CUDA_SUCCESS;
    return result ? result : free_on(slot, block, FOREBAY_STREAM_ORIGIN);
}

/* Returns false when the pointer is not this pool's after all: a chunk's addresses may have gone back to the
 * driver, which may have given them to someone else. */
static bool free_in(const struct slot *slot, CUdeviceptr ptr, CUstream stream, CUresult *result)
{
    if (unlikely(slot->record->closed))
        *result = free_survivor(slot, (void *)ptr, stream);
    else
        *result = stream ? free_on(slot, (void *)ptr, stream) : free_without_stream(slot, (void *)ptr);
    return likely(!*result) || pool_holds_address(slot->pool, ptr);
}

bool pools_free(CUdeviceptr ptr, CUstream stream, CUresult *result)
{
    identities_forget(ptr); /* before another block can have the address */
    reader_enter();
    const struct slot *slot = slots_first();
    while (slot && !(may_hold(slot, ptr) && free_in(slot, ptr, stream, result)))
        slot = slot->next;
    bool closed = slot && atomic_load(&slot->state) != SLOT_OPEN;
    if (likely(slot))
        count_served(slot);
    bool found = slot != NULL;
    reader_leave();
    if (unlikely(closed))
        slots_destroy_finished();
    return found;
}

bool pools_hold(CUdeviceptr ptr)
{
    reader_enter();
    const struct slot *slot = slots_first();
    while (slot && !(may_hold(slot, ptr) && pool_holds_address(slot->pool, ptr)))
        slot = slot->next;
    bool found = slot != NULL;
    reader_leave();
    return found;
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
        *block = (struct pool_block){
            (CUdeviceptr)start, bytes, slot->handle, slot->record, pool_has_overflowed(slot->pool, ptr),
            slot->decompress};
    bool found = slot != NULL;
    reader_leave();
    return found;
}
