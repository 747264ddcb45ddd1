/* The hooks on the calls that end a context or open it to a peer. */
#include "preload/contexts.h"

#include "base/process.h"
#include "preload/captures.h"
#include "preload/pools.h"
#include "preload/real.h"

static void close_record(struct context_record *record)
{
    if (atomic_exchange(&record->closed, true))
        return;
    block_cache_close(&record->device_cache);
    block_cache_close(&record->pinned_cache);
    pools_close_context(record);
}

static void forget_context(struct context_record *record)
{
    captures_forget(record->context.id);
    pools_lose_context(record);
    records_remove(record);
}

void contexts_close_replaced(void)
{
    atomic_store(&records_have_replaced, false);
    for (struct context_record *record = records_first(); record; record = record->next) {
        if (atomic_exchange(&record->replaced, false)) {
            close_record(record);
            forget_context(record);
        }
    }
}

/* The record closes first: once the driver has freed the blocks, it may give their addresses to anyone.
 * Should the call then fail, the live blocks are still ordinary driver allocations, which the driver will
 * free. */
static void before_end(struct context_record *record)
{
    if (record)
        close_record(record);
}

static CUresult after_end(CUresult result, struct context_record *record)
{
    if (!result && record)
        forget_context(record);
    return result;
}

static CUresult destroy(CUresult (*call)(CUcontext), CUcontext context)
{
    struct context_record *record = records_first();
    while (record && (record->closed || record->context.handle != context))
        record = record->next;
    before_end(record);
    return after_end(call(context), record);
}

static CUresult reset(CUresult (*call)(CUdevice), CUdevice device)
{
    struct context_record *record = record_of_primary(device);
    before_end(record);
    return after_end(call(device), record);
}

/* Only the last release ends the context, and only the driver knows which that is. */
static CUresult release(CUresult (*call)(CUdevice), CUdevice device)
{
    CUresult result = call(device);
    struct context_record *record = result || process_is_over() ? NULL : record_of_primary(device);
    if (!record || context_is_alive(&record->context))
        return result;
    close_record(record);
    return after_end(result, record);
}

CUresult hook_cuCtxDestroy(CUcontext context)
{
    return destroy(real.cuCtxDestroy, context);
}

CUresult hook_cuCtxDestroy_v2(CUcontext context)
{
    return destroy(real.cuCtxDestroy_v2, context);
}

CUresult hook_cuDevicePrimaryCtxReset(CUdevice device)
{
    return reset(real.cuDevicePrimaryCtxReset, device);
}

CUresult hook_cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    return reset(real.cuDevicePrimaryCtxReset_v2, device);
}

CUresult hook_cuDevicePrimaryCtxRelease(CUdevice device)
{
    return release(real.cuDevicePrimaryCtxRelease, device);
}

CUresult hook_cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    return release(real.cuDevicePrimaryCtxRelease_v2, device);
}

CUresult hook_cuCtxEnablePeerAccess(CUcontext owner, unsigned flags)
{
    CUresult result = real.cuCtxEnablePeerAccess(owner, flags);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && block_cache_release_all(true))
        result = real.cuCtxEnablePeerAccess(owner, flags);
    struct context_record *peer = result || process_is_over() ? NULL : contexts_current();
    struct context_record *record = peer ? record_of(owner) : NULL;
    if (!record)
        return result;
    contexts_close_replaced();
    atomic_fetch_or(&record->peer_devices, (uint64_t)1 << peer->context.device);
    return pools_admit_peer(record, peer->context.device);
}
