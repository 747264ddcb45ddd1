/* Legacy IPC. The driver shares whole cuMemAlloc chunks, and given a pointer inside one it silently exports
 * the chunk's start, so a handle carries the offset as well. */
#include "base/error.h"
#include "base/host.h"
#include "base/process.h"
#include "driver/context.h"
#include "pool/embed.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

static_assert(sizeof(CUipcMemHandle) == sizeof((forebay_ipc_handle){0}.chunk), "a handle holds the driver's");

/* One for each open. The driver counts the opens of a chunk, so its blocks may be closed in any order. */
struct import {
    void *ptr;
    CUdeviceptr chunk;
    struct context context;
    struct import *next;
};

static pthread_mutex_t imports_lock = PTHREAD_MUTEX_INITIALIZER;
static struct import *imports;

static forebay_status export_chunk(const void *ptr, uint64_t bytes, forebay_ipc_handle *handle)
{
    CUdeviceptr chunk = 0;
    size_t chunk_bytes = 0;
    CUipcMemHandle shared;
    forebay_status status = DRIVER(cuMemGetAddressRange, &chunk, &chunk_bytes, (CUdeviceptr)ptr);
    if (!status)
        status = DRIVER(cuIpcGetMemHandle, &shared, chunk);
    if (status)
        return status;
    *handle = (forebay_ipc_handle){.offset_bytes = (CUdeviceptr)ptr - chunk, .bytes = bytes};
    memcpy(handle->chunk, &shared, sizeof shared);
    assert(handle->offset_bytes + bytes <= chunk_bytes);
    return FOREBAY_OK;
}

forebay_status forebay_ipc_export(forebay_pool *pool, const void *ptr, forebay_ipc_handle *handle)
{
    void *start = NULL;
    size_t bytes = 0;
    struct visit visit;
    if (!pool || !handle)
        return fail(FOREBAY_E_INVALID, "forebay_ipc_export: pool or handle is NULL");
    forebay_status status = driver_load();
    if (status)
        return status;
    if (pool_has_overflowed(pool, (uintptr_t)ptr))
        return fail(
            FOREBAY_E_UNSUPPORTED,
            "%p has overflowed to host memory, which legacy IPC cannot share; copy it to a block on the "
            "device, or leave option overflow off",
            ptr);
    if (pool_backing(pool) != FOREBAY_BACKING_PLAIN)
        return fail(FOREBAY_E_UNSUPPORTED,
                    "legacy IPC can share only cuMemAlloc memory; make the pool with backing=plain");
    status = forebay_block_find(pool, ptr, &start, &bytes);
    if (!status)
        status = context_enter(pool_context(pool), &visit);
    if (status)
        return status;
    status = export_chunk(ptr, excess((uintptr_t)start + bytes, (uintptr_t)ptr), handle);
    context_leave(&visit);
    return status;
}

static forebay_status open_chunk(const forebay_ipc_handle *handle, struct import *import)
{
    CUipcMemHandle shared;
    CUdeviceptr start = 0;
    size_t chunk_bytes = 0;
    memcpy(&shared, handle->chunk, sizeof shared);
    forebay_status status =
        DRIVER(cuIpcOpenMemHandle, &import->chunk, shared, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    if (status)
        return fail_with_code(status, forebay_last_cuda_error(),
                              "%s; a handle opens only in another process, and while its block is live",
                              forebay_last_error());
    status = DRIVER(cuMemGetAddressRange, &start, &chunk_bytes, import->chunk);
    if (!status &&
        (handle->offset_bytes >= chunk_bytes || handle->bytes > chunk_bytes - handle->offset_bytes))
        status =
            fail(FOREBAY_E_INVALID,
                 "the handle is damaged: %" PRIu64 " bytes at offset %" PRIu64 " do not fit its chunk of %zu",
                 handle->bytes, handle->offset_bytes, chunk_bytes);
    if (status)
        driver.cuIpcCloseMemHandle(import->chunk);
    import->ptr = (void *)(import->chunk + handle->offset_bytes);
    return status;
}

static void add_import(struct import *import)
{
    pthread_mutex_lock(&imports_lock);
    import->next = imports;
    imports = import;
    pthread_mutex_unlock(&imports_lock);
}

static struct import *remove_import(const void *ptr)
{
    pthread_mutex_lock(&imports_lock);
    struct import **link = &imports;
    while (*link && (*link)->ptr != ptr)
        link = &(*link)->next;
    struct import *import = *link;
    if (import)
        *link = import->next;
    pthread_mutex_unlock(&imports_lock);
    return import;
}

forebay_status forebay_ipc_open(int device, const forebay_ipc_handle *handle, void **ptr)
{
    struct visit visit;
    if (!handle || !ptr)
        return fail(FOREBAY_E_INVALID, "forebay_ipc_open: handle or ptr is NULL");
    *ptr = NULL;
    struct import *import = host_alloc(sizeof *import);
    if (!import)
        return fail_host_memory();
    forebay_status status = context_of_device(device, &import->context);
    if (!status)
        status = context_enter(&import->context, &visit);
    if (!status) {
        status = open_chunk(handle, import);
        context_leave(&visit);
    }
    if (status) {
        host_free(import, sizeof *import);
        return status;
    }
    *ptr = import->ptr;
    add_import(import);
    return FOREBAY_OK;
}

static forebay_status close_chunk(const struct import *import)
{
    struct visit visit;
    forebay_status status = context_enter(&import->context, &visit);
    if (status)
        return status == FOREBAY_E_CONTEXT_LOST ? FOREBAY_OK : status; /* the reset closed it */
    status = DRIVER(cuIpcCloseMemHandle, import->chunk);
    context_leave(&visit);
    return status;
}

forebay_status forebay_ipc_close(void *ptr)
{
    if (!ptr || process_is_over())
        return FOREBAY_OK;
    struct import *import = remove_import(ptr);
    if (!import)
        return fail(FOREBAY_E_BAD_POINTER, "%p did not come from forebay_ipc_open, or was closed already",
                    ptr);
    forebay_status status = close_chunk(import);
    if (status)
        add_import(import);
    else
        host_free(import, sizeof *import);
    return status;
}
