/* The hooks on questions about memory. The driver sees our large blocks and pages; the program must hear of
 * the blocks that it asked for. */
#include "base/process.h"
#include "preload/contexts.h"
#include "preload/identities.h"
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

/* ---- Pinned memory. The driver answers these for a mapped page too, as if it were on the host. ---- */

static bool is_on_device_in_a_pool(const void *ptr)
{
    struct pool_block block;
    return pools_find((CUdeviceptr)ptr, &block) ? !block.overflowed : pools_hold((CUdeviceptr)ptr);
}

CUresult hook_cuMemHostGetFlags(unsigned *flags, void *ptr)
{
    return is_on_device_in_a_pool(ptr) ? CUDA_ERROR_INVALID_VALUE : real.cuMemHostGetFlags(flags, ptr);
}

CUresult hook_cuMemHostGetDevicePointer_v2(CUdeviceptr *on_device, void *ptr, unsigned flags)
{
    return is_on_device_in_a_pool(ptr) ? CUDA_ERROR_INVALID_VALUE
                                       : real.cuMemHostGetDevicePointer_v2(on_device, ptr, flags);
}

/* ---- Attributes ---- */

enum { ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE = 21 }; /* Headers name it from CUDA 12.8. */

static void correct_range(CUpointer_attribute attribute, void *value, const struct pool_block *block)
{
    if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
        *(CUdeviceptr *)value = block->start;
    if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
        *(size_t *)value = block->bytes;
}

/* The driver's flags are bytes in some calls and words in others. The low byte is all that it ever sets. */
static void put_flag(void *value, bool flag)
{
    *(unsigned char *)value = flag;
}

static void correct_pool_block(CUpointer_attribute attribute, void *value, const struct pool_block *block)
{
    CUdeviceptr mapping_start = round_down(block->start, LEAST_PAGE_BYTES);
    switch ((int)attribute) {
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
        *(unsigned long long *)value = identity_of(block->start, NULL).id;
        break;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        put_flag(value, identity_of(block->start, NULL).syncs_copies);
        break;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
        put_flag(value, false);
        break;
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE: /* False of the driver's own pools. */
        if (block->handle != FAST_POOL && !service_options.rdma)
            put_flag(value, false);
        break;
    case ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE:
        /* The driver says yes for any plain chunk, but for its own pools only if they were created so. */
        if (block->handle != FAST_POOL && !block->decompress && !service_options.decompress)
            put_flag(value, false);
        break;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR: /* The driver names one page of perhaps several. */
        *(CUdeviceptr *)value = mapping_start;
        break;
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        *(size_t *)value = round_up(block->start + block->bytes, LEAST_PAGE_BYTES) - mapping_start;
        break;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *(CUmemoryPool *)value = block->handle;
        break;
    case CU_POINTER_ATTRIBUTE_CONTEXT: /* Stream-ordered memory has none. */
        *(CUcontext *)value = block->handle == FAST_POOL ? block->record->context.handle : NULL;
        break;
    default:
        correct_range(attribute, value, block);
    }
}

/* Libraries ask these of every pointer that they are given, and the driver's answers are right. */
static bool needs_no_look(CUpointer_attribute attribute)
{
    return attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE ||
           attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER ||
           attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER || attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED ||
           attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
}

static void correct(CUpointer_attribute attribute, void *value, CUdeviceptr ptr)
{
    struct pool_block block;
    if (needs_no_look(attribute) || (attribute == CU_POINTER_ATTRIBUTE_CONTEXT &&
                                     service_options.mode == MODE_SAFE && !*(CUcontext *)value))
        return;
    if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID)
        block_cache_never_reuse(ptr);
    if (pools_find(ptr, &block))
        correct_pool_block(attribute, value, &block);
    else if (attribute != CU_POINTER_ATTRIBUTE_CONTEXT &&
             block_cache_find(ptr, &block.start, &block.bytes) == FOUND_LIVE)
        correct_range(attribute, value, &block);
}

CUresult hook_cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    CUresult result = real.cuPointerGetAttribute(value, attribute, ptr);
    if (result)
        return result;
    if (attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS) /* Asking for them also sets this attribute. */
        return hook_cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, ptr);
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

/* The driver cannot make copies of a mapped page synchronous, but from CUDA 12.1 it can do so for a whole
 * context. */
static void sync_all_copies(const struct context *context)
{
    enum { CONTEXT_SYNCS_COPIES = 0x80 };
    struct visit visit;
    unsigned flags = 0;
    if (!real.cuCtxSetFlags || context_enter(context, &visit))
        return;
    if (!real.cuCtxGetFlags(&flags) && !(flags & CONTEXT_SYNCS_COPIES))
        real.cuCtxSetFlags(flags | CONTEXT_SYNCS_COPIES);
    context_leave(&visit);
}

CUresult hook_cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    struct pool_block block;
    block_cache_never_reuse(ptr);
    if (!value || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS || !pools_find(ptr, &block))
        return real.cuPointerSetAttribute(value, attribute, ptr);
    bool syncs_copies = *(const unsigned char *)value;
    /* A chunk keeps the setting for all its blocks, which is slower and as safe. */
    if (syncs_copies && real.cuPointerSetAttribute(value, attribute, ptr))
        sync_all_copies(&block.record->context);
    return identity_of(block.start, &syncs_copies).id ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* ---- Sharing ---- */

/* NCCL and UCX would map the page's handle as if it began where the block does. The driver refuses this call
 * for any memory that the program has not mapped itself. */
CUresult hook_cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *page, void *ptr)
{
    return pools_hold((CUdeviceptr)ptr) ? CUDA_ERROR_INVALID_VALUE
                                        : real.cuMemRetainAllocationHandle(page, ptr);
}

/* The driver reports no access to memory that the program has not mapped itself. */
CUresult hook_cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location, CUdeviceptr ptr)
{
    CUresult result = real.cuMemGetAccess(flags, location, ptr);
    if (!result && pools_hold(ptr))
        *flags = CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return result;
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
