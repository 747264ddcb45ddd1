/* Virtual memory management: reserved addresses, pages, and mappings of one in the other. None of it belongs
 * to a context, so it survives a reset. */
#include "sim/memory.h"
#include "sim/stream.h"

struct page {
    struct handle handle;
    struct physical *physical;
};

static struct handles pages = {HANDLES_OF(struct page)};

static CUresult supported(void)
{
    return setting(FOREBAY_SIM_VMM) ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

static bool is_whole(uint64_t bytes)
{
    return bytes && bytes % GRANULE_BYTES == 0;
}

static CUresult check_properties(const CUmemAllocationProp *properties)
{
    TRY(supported());
    TRY(valid(properties && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
              properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE));
    if (properties->requestedHandleTypes & ~CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
        return CUDA_ERROR_NOT_SUPPORTED; /* There is no fabric. */
    return device_check(properties->location.id);
}

CUresult sim_cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *properties,
                                           CUmemAllocationGranularity_flags option)
{
    TRY(check_properties(properties));
    TRY(valid(bytes && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED));
    *bytes = GRANULE_BYTES;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemAddressReserve(CUdeviceptr *ptr, size_t bytes, size_t alignment, CUdeviceptr hint,
                                 unsigned long long flags)
{
    (void)hint;
    TRY(supported());
    TRY(valid(ptr && is_whole(bytes) && !(alignment & (alignment - 1)) && !flags));
    uint64_t start = addresses_reserve(bytes, max_u64(alignment, GRANULE_BYTES), true);
    if (!start)
        return CUDA_ERROR_OUT_OF_MEMORY;
    gauges[FOREBAY_SIM_RESERVED_BYTES] += bytes;
    *ptr = start;
    return CUDA_SUCCESS;
}

static bool has_mappings(uint64_t start, uint64_t bytes)
{
    const struct range *next = ranges_from(&mappings, start);
    return next && next->start < start + bytes;
}

CUresult sim_cuMemAddressFree(CUdeviceptr ptr, size_t bytes)
{
    const struct range *reservation = addresses_find(ptr);
    if (!reservation || reservation->start != ptr || reservation->end != ptr + bytes)
        return misuse(CUDA_ERROR_INVALID_VALUE, "%zu bytes at 0x%llx are not one reservation", bytes, ptr);
    if (has_mappings(ptr, bytes))
        return misuse(CUDA_ERROR_INVALID_VALUE, "the reservation at 0x%llx still has mappings", ptr);
    addresses_free(ptr);
    gauges[FOREBAY_SIM_RESERVED_BYTES] -= bytes;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                         const CUmemAllocationProp *properties, unsigned long long flags)
{
    struct physical *physical = NULL;
    TRY(check_properties(properties));
    TRY(valid(handle && is_whole(bytes) && !flags));
    TRY(physical_new(MEMORY_DEVICE, properties->location.id, bytes, &physical));
    physical->handle_types = properties->requestedHandleTypes;
    physical->serves_decompressor = properties->allocFlags.usage & USAGE_DECOMPRESS;
    struct page *page = handle_new(&pages);
    page->physical = physical;
    *handle = (uintptr_t)page;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemRelease(CUmemGenericAllocationHandle handle)
{
    struct page *page = handle_find(&pages, (void *)handle);
    if (!page)
        return misuse(CUDA_ERROR_INVALID_VALUE, "page 0x%llx is dead", handle);
    physical_release(page->physical);
    handle_free(&pages, page);
    return CUDA_SUCCESS;
}

CUresult sim_cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *ptr)
{
    const struct mapping *mapping = mapping_at((uintptr_t)ptr);
    TRY(valid(handle && mapping && mapping->kind == MAPPING_PAGE));
    struct page *page = handle_new(&pages);
    page->physical = mapping->physical;
    page->physical->references++;
    *handle = (uintptr_t)page;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemMap(CUdeviceptr ptr, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                      unsigned long long flags)
{
    const struct page *page = handle_find(&pages, (void *)handle);
    const struct range *reservation = addresses_find(ptr);
    if (!page)
        return misuse(CUDA_ERROR_INVALID_VALUE, "page 0x%llx is dead", handle);
    TRY(valid(is_whole(ptr) && is_whole(bytes) && !flags));
    if (offset || bytes != page->physical->bytes)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!reservation || bytes > reservation->end - ptr || has_mappings(ptr, bytes))
        return misuse(CUDA_ERROR_INVALID_VALUE, "%zu bytes at 0x%llx are not reserved, or are mapped already",
                      bytes, ptr);
    mapping_new(MAPPING_PAGE, page->physical, ptr, bytes);
    gauges[FOREBAY_SIM_MAPPED_BYTES] += bytes;
    return CUDA_SUCCESS;
}

static CUresult check_whole_pages(CUdeviceptr ptr, size_t bytes)
{
    uint64_t position = ptr;
    while (position - ptr < bytes) {
        const struct mapping *mapping = mapping_at(position);
        if (!mapping || mapping->kind != MAPPING_PAGE || mapping->range.start != position)
            break;
        position = mapping->range.end;
    }
    if (!bytes || position - ptr != bytes)
        return misuse(CUDA_ERROR_INVALID_VALUE, "%zu bytes at 0x%llx are not whole mapped pages", bytes, ptr);
    return CUDA_SUCCESS;
}

CUresult sim_cuMemUnmap(CUdeviceptr ptr, size_t bytes)
{
    TRY(check_whole_pages(ptr, bytes));
    for (uint64_t position = ptr; position < ptr + bytes;) {
        struct mapping *mapping = mapping_at(position);
        position = mapping->range.end;
        mapping_check_idle(mapping);
        mapping_end(mapping);
    }
    gauges[FOREBAY_SIM_MAPPED_BYTES] -= bytes;
    return CUDA_SUCCESS;
}

CUresult apply_grants(const CUmemAccessDesc *grants, size_t count, CUdevice owner, unsigned *readers,
                      unsigned *writers)
{
    TRY(valid(grants && count));
    for (const CUmemAccessDesc *grant = grants; grant < grants + count; grant++) {
        TRY(valid(grant->location.type == CU_MEM_LOCATION_TYPE_DEVICE));
        TRY(device_check(grant->location.id));
        if (grant->flags && !device_reaches(grant->location.id, owner))
            return CUDA_ERROR_INVALID_DEVICE;
    }
    for (const CUmemAccessDesc *grant = grants; grant < grants + count; grant++) {
        unsigned device = 1U << grant->location.id;
        *readers = grant->flags ? *readers | device : *readers & ~device;
        *writers =
            grant->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? *writers | device : *writers & ~device;
    }
    return CUDA_SUCCESS;
}

CUresult sim_cuMemSetAccess(CUdeviceptr ptr, size_t bytes, const CUmemAccessDesc *grants, size_t count)
{
    TRY(check_whole_pages(ptr, bytes));
    for (uint64_t position = ptr; position < ptr + bytes;) {
        struct mapping *mapping = mapping_at(position);
        position = mapping->range.end;
        TRY(apply_grants(grants, count, mapping->physical->device, &mapping->readers, &mapping->writers));
    }
    return CUDA_SUCCESS;
}

CUresult sim_cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location, CUdeviceptr ptr)
{
    const struct mapping *mapping = mapping_at(ptr);
    TRY(valid(flags && location && mapping));
    TRY(device_check(location->id));
    *flags = CU_MEM_ACCESS_FLAGS_PROT_NONE;
    if (mapping->kind != MAPPING_PAGE) /* the driver reports only what cuMemSetAccess has granted */
        return CUDA_SUCCESS;
    if (mapping->readers >> location->id & 1)
        *flags = CU_MEM_ACCESS_FLAGS_PROT_READ;
    if (mapping->writers >> location->id & 1)
        *flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    return CUDA_SUCCESS;
}
