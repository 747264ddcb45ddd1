/* What a pointer says of itself. */
#include "sim/memory.h"
#include "sim/stream.h"

#define POINTER_SERVES_DECOMPRESSOR ((CUpointer_attribute)21) /* from CUDA 12.8 */

CUresult sim_cuMemGetAddressRange(CUdeviceptr *start, size_t *bytes, CUdeviceptr ptr)
{
    const struct mapping *mapping = mapping_at(ptr);
    if (!mapping)
        return CUDA_ERROR_NOT_FOUND;
    if (start)
        *start = mapping->range.start;
    if (bytes)
        *bytes = mapping->range.end - mapping->range.start;
    return CUDA_SUCCESS;
}

/* The driver takes a mapped page of the device for pinned memory too. */
static bool passes_for_pinned(void *host)
{
    const struct mapping *mapping = mapping_at((uintptr_t)host);
    return mapping && (mapping->physical->kind == MEMORY_PINNED || mapping->kind == MAPPING_PAGE);
}

CUresult sim_cuMemHostGetDevicePointer(CUdeviceptr *ptr, void *host, unsigned flags)
{
    TRY(valid(ptr && !flags && passes_for_pinned(host)));
    *ptr = (uintptr_t)host;
    return CUDA_SUCCESS;
}

/* The flags that the memory was asked for with are not kept. */
CUresult sim_cuMemHostGetFlags(unsigned *flags, void *host)
{
    TRY(valid(flags && passes_for_pinned(host)));
    *flags = CU_MEMHOSTALLOC_DEVICEMAP;
    return CUDA_SUCCESS;
}

static CUresult put_word(void *value, uint32_t word)
{
    memcpy(value, &word, sizeof word);
    return CUDA_SUCCESS;
}

static CUresult put_wide(void *value, uint64_t wide)
{
    memcpy(value, &wide, sizeof wide);
    return CUDA_SUCCESS;
}

static bool is_on_host(const struct physical *physical)
{
    return physical->kind == MEMORY_PINNED || physical->kind == MEMORY_MANAGED;
}

static CUresult describe(const struct mapping *mapping, CUpointer_attribute attribute, uint64_t ptr,
                         void *value)
{
    static const struct physical no_memory = {.device = CU_DEVICE_INVALID};
    const struct physical *physical = mapping->physical ? mapping->physical : &no_memory;
    const struct range *range = mapping->kind == MAPPING_PAGE ? addresses_find(ptr) : &mapping->range;
    uint32_t type = physical->kind == MEMORY_PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    TRY(valid(value));
    if (attribute == POINTER_SERVES_DECOMPRESSOR)
        return put_word(value, physical->serves_decompressor);
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_P2P_TOKENS: /* only cuPointerGetAttribute gives these */
        return CUDA_ERROR_INVALID_VALUE;
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return put_wide(value, (uintptr_t)mapping->context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return put_word(value, mapping->physical ? type : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return put_wide(value, mapping->physical ? ptr : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        return put_wide(value, is_on_host(physical) ? ptr : 0);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        return put_word(value, mapping->syncs_copies);
    case CU_POINTER_ATTRIBUTE_MAPPED:
        return put_word(value, mapping->physical != NULL);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        return put_wide(value, mapping->range.start);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        return put_wide(value, physical->bytes);
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        return put_wide(value, mapping->id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return put_word(value, physical->kind == MEMORY_MANAGED);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return put_word(value, (uint32_t)physical->device);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
        return put_word(value, mapping->context && physical->kind == MEMORY_DEVICE);
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
        return put_wide(value, physical->handle_types);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return put_wide(value, range->start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return put_wide(value, range->end - range->start);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        return put_wide(value, (uintptr_t)mapping->pool);
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
}

CUresult sim_cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    struct mapping *mapping = mapping_at(ptr);
    TRY(valid(mapping && (attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || is_on_host(mapping->physical))));
    if (attribute != CU_POINTER_ATTRIBUTE_P2P_TOKENS)
        return describe(mapping, attribute, ptr, value);
    TRY(valid(value && mapping->physical->kind == MEMORY_DEVICE));
    *(CUDA_POINTER_ATTRIBUTE_P2P_TOKENS *)value = (CUDA_POINTER_ATTRIBUTE_P2P_TOKENS){0};
    mapping->syncs_copies = true;
    return CUDA_SUCCESS;
}

/* This form gives zeros, and no error, for a pointer that CUDA does not know. */
CUresult sim_cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                    CUdeviceptr ptr)
{
    static const struct mapping unknown;
    const struct mapping *mapping = mapping_at(ptr);
    TRY(valid(attributes && values));
    for (unsigned i = 0; i < count; i++)
        TRY(describe(mapping ? mapping : &unknown, attributes[i], ptr, values[i]));
    return CUDA_SUCCESS;
}

CUresult sim_cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    struct mapping *mapping = mapping_at(ptr);
    TRY(valid(value && mapping && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS));
    if (mapping->kind == MAPPING_PAGE)
        return CUDA_ERROR_NOT_SUPPORTED;
    mapping->syncs_copies = *(const unsigned *)value;
    return CUDA_SUCCESS;
}
