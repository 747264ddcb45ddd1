/* The hooks on questions about memory. The driver sees our large blocks and pages; the program must hear of
 * the blocks that it asked for. */
#include "base/process.h"
#include "preload/contexts.h"
#include "preload/pools.h"
#include "preload/real.h"
#include "preload/service.h"

CUresult hook_cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    CUresult result = real.cuMemGetInfo_v2(free_bytes, total_bytes);
    const struct context_record *record =
        result || !free_bytes || process_is_over() ? NULL : contexts_current();
    if (record) {
        CUdevice device = record->context.device;
        *free_bytes += block_cache_idle_bytes(device) + pools_idle_bytes(device);
        *free_bytes = min_u64(*free_bytes, record->total_bytes);
    }
    return result;
}

CUresult hook_cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *bytes, CUdeviceptr ptr)
{
    struct pool_block block;
    CUresult result = real.cuMemGetAddressRange_v2(start, bytes, ptr);
    if (result)
        return result;
    enum block_found found = block_cache_find(ptr, &block.start, &block.bytes);
    if (found == FOUND_FREED)
        return CUDA_ERROR_NOT_FOUND;
    if (found == FOUND_NOTHING && !pools_find(ptr, &block))
        return pools_hold(ptr) ? CUDA_ERROR_NOT_FOUND : result;
    if (start)
        *start = block.start;
    if (bytes)
        *bytes = block.bytes;
    return result;
}

static void correct_range(CUpointer_attribute attribute, void *value, const struct pool_block *block)
{
    if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
        *(CUdeviceptr *)value = block->start;
    if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
        *(size_t *)value = block->bytes;
}

static void correct(CUpointer_attribute attribute, void *value, CUdeviceptr ptr)
{
    struct pool_block block;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: /* promised to be unique, and used to notice a free */
        block_cache_never_reuse(ptr);
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        if (block_cache_find(ptr, &block.start, &block.bytes) == FOUND_LIVE || pools_find(ptr, &block))
            correct_range(attribute, value, &block);
        break;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        if (pools_find(ptr, &block))
            *(CUmemoryPool *)value = block.handle;
        break;
    case CU_POINTER_ATTRIBUTE_CONTEXT: /* mapped pages have none, and cuMemAlloc's memory has */
        if (service_options.mode == MODE_FAST && pools_find(ptr, &block) && block.handle == FAST_POOL)
            *(CUcontext *)value = block.record->context.handle;
        break;
    default:
        break;
    }
}

CUresult hook_cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    CUresult result = real.cuPointerGetAttribute(value, attribute, ptr);
    if (!result)
        correct(attribute, value, ptr);
    return result;
}

CUresult hook_cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                     CUdeviceptr ptr)
{
    CUresult result = real.cuPointerGetAttributes(count, attributes, values, ptr);
    for (unsigned i = 0; !result && i < count; i++)
        correct(attributes[i], values[i], ptr);
    return result;
}

CUresult hook_cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    block_cache_never_reuse(ptr);
    return real.cuPointerSetAttribute(value, attribute, ptr);
}

/* A pool's block must not reach the driver, which could export the whole chunk and so the wrong bytes. */
CUresult hook_cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr ptr)
{
    static atomic_bool has_said;
    struct pool_block block;
    enum block_found found = block_cache_find(ptr, &block.start, &block.bytes);
    if (found == FOUND_FREED)
        return CUDA_ERROR_INVALID_VALUE;
    if (found == FOUND_LIVE) /* importers cache by handle, and the next block's must differ */
        block_cache_never_reuse(ptr);
    if (found == FOUND_LIVE || !pools_find(ptr, &block))
        return real.cuIpcGetMemHandle(handle, ptr);
    if (block.handle != FAST_POOL)
        return CUDA_ERROR_INVALID_VALUE; /* as for any stream-ordered block */
    if (!atomic_exchange(&has_said, true))
        service_say(
            "%s", block.overflowed && service_options.mode == MODE_SAFE
                      ? "a block that has overflowed to host memory cannot be exported by IPC; give this "
                        "program more of the device, or leave option overflow off"
                      : "a block cannot be exported by IPC under mode=fast; run this program with mode=safe");
    return CUDA_ERROR_NOT_SUPPORTED;
}
