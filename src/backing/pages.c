/* Movable pages: each is one physical allocation, which can be mapped at a second address while work
 * still reaches it through the first. */
#include "backing/backing.h"

#include "base/error.h"

#define MEM_CREATE_USAGE_HW_DECOMPRESS 0x2 /* from CUDA 12.8 */

/* In place of a page's handle: the address is still mapped, but is no block's. */
#define ABANDONED UINT64_MAX

/* Mapping costs the same for any page size, and a block wastes up to a page at each end. */
static uint64_t default_page_bytes(uint64_t capacity_bytes)
{
    enum { PAGES_WANTED = 1024 };
    return min_u64((uint64_t)1 << log2_floor(max_u64(capacity_bytes / PAGES_WANTED, LEAST_PAGE_BYTES)),
                   8 * MIB);
}

static forebay_status require(CUdevice device, CUdevice_attribute attribute, const char *option)
{
    int present = 0;
    forebay_status status = DRIVER(cuDeviceGetAttribute, &present, attribute, device);
    return status || present
               ? status
               : fail(FOREBAY_E_UNSUPPORTED, "device %d cannot honour option %s", device, option);
}

forebay_status pages_init(struct backing *backing, const struct options *options)
{
    int supported = 0;
    size_t granularity = 0;
    CUmemAllocationProp *properties = &backing->properties;
    properties->type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties->location = (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = backing->device};
    properties->requestedHandleTypes =
        options->exportable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : CU_MEM_HANDLE_TYPE_NONE;
    properties->allocFlags.gpuDirectRDMACapable = options->rdma;
    properties->allocFlags.usage = options->decompress ? MEM_CREATE_USAGE_HW_DECOMPRESS : 0;

    forebay_status status = DRIVER(cuDeviceGetAttribute, &supported,
                                   CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, backing->device);
    if (!status && options->exportable)
        status = require(backing->device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
                         "exportable");
    if (!status && options->rdma)
        status =
            require(backing->device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, "rdma");
    if (!status && supported)
        status =
            DRIVER(cuMemGetAllocationGranularity, &granularity, properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    if (status)
        return status;

    uint64_t page_bytes =
        max_u64(granularity, option_size_bytes(options->page_size, 0,
                                               default_page_bytes(backing_capacity_bytes(backing))));
    if (!supported || backing->limit_bytes < page_bytes) {
        backing->kind = FOREBAY_BACKING_PLAIN;
        return FOREBAY_OK;
    }
    backing->page_bytes = page_bytes;
    if (backing->limit_bytes != UINT64_MAX)
        backing->limit_bytes = round_down(backing->limit_bytes, page_bytes);
    return FOREBAY_OK;
}

static CUmemGenericAllocationHandle *page_at(const struct backing *backing, uint64_t address)
{
    const struct region *region = backing_region(backing, address);
    return &region->pages[(address - region->address) / backing->page_bytes];
}

static CUmemAccessDesc access_of(int device, bool allowed)
{
    return (CUmemAccessDesc){.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
                             .flags = allowed ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                              : CU_MEM_ACCESS_FLAGS_PROT_NONE};
}

void pages_abandon(struct backing *backing, uint64_t address, uint64_t bytes)
{
    CUmemGenericAllocationHandle *places = page_at(backing, address);
    for (uint64_t i = 0; i < bytes / backing->page_bytes; i++)
        places[i] = ABANDONED;
    backing->abandoned_places += bytes / backing->page_bytes;
}

static forebay_status unmap_abandoned_in(struct backing *backing, uint64_t address, uint64_t bytes)
{
    const CUmemGenericAllocationHandle *places = page_at(backing, address);
    forebay_status status = FOREBAY_OK;
    for (uint64_t i = 0; i < bytes / backing->page_bytes && backing->abandoned_places && !status; i++)
        if (places[i] == ABANDONED)
            status = pages_unmap(backing, address + i * backing->page_bytes);
    return status;
}

forebay_status pages_unmap_abandoned(struct backing *backing)
{
    forebay_status status = FOREBAY_OK;
    for (size_t i = 0; i < backing->region_count && backing->abandoned_places && !status; i++)
        status = unmap_abandoned_in(backing, backing->regions[i].address, backing->regions[i].bytes);
    return status;
}

/* Maps pages[] from address on, for the pool's device and its peers. */
static forebay_status map_run(const struct backing *backing, uint64_t address,
                              const CUmemGenericAllocationHandle *pages, uint64_t count)
{
    CUmemAccessDesc access[65];
    size_t devices = 0;
    access[devices++] = access_of(backing->device, true);
    for (uint64_t peers = backing->peers; peers; peers &= peers - 1)
        access[devices++] = access_of(__builtin_ctzll(peers), true);

    forebay_status status = FOREBAY_OK;
    uint64_t mapped = 0;
    while (mapped < count && !status) {
        status = DRIVER(cuMemMap, address + mapped * backing->page_bytes, backing->page_bytes, 0,
                        pages[mapped], 0);
        mapped += !status;
    }
    if (!status)
        status = DRIVER(cuMemSetAccess, address, count * backing->page_bytes, access, devices);
    while (status && mapped--)
        driver.cuMemUnmap(address + mapped * backing->page_bytes, backing->page_bytes);
    /* Page tables take device memory too. */
    return status && forebay_last_cuda_error() == CUDA_ERROR_OUT_OF_MEMORY ? FOREBAY_E_OUT_OF_MEMORY : status;
}

forebay_status pages_map(struct backing *backing, uint64_t address, uint64_t *bytes)
{
    CUmemGenericAllocationHandle *pages = page_at(backing, address);
    uint64_t count = *bytes / backing->page_bytes;
    uint64_t made = 0;
    forebay_status status = unmap_abandoned_in(backing, address, *bytes);
    CUresult result = CUDA_SUCCESS;
    while (!status && made < count && result == CUDA_SUCCESS) {
        CUmemGenericAllocationHandle page = 0;
        result = driver.cuMemCreate(&page, backing->page_bytes, &backing->properties, 0);
        if (result == CUDA_SUCCESS)
            pages[made++] = page;
    }
    bool full = result == CUDA_ERROR_OUT_OF_MEMORY;
    if (!status && !full)
        status = driver_status(result, "cuMemCreate");
    if (!status && made)
        status = map_run(backing, address, pages, made);
    for (; status && made; made--) {
        driver.cuMemRelease(pages[made - 1]);
        pages[made - 1] = 0;
    }
    *bytes = made * backing->page_bytes;
    backing->mapped_bytes += *bytes;
    return !status && full ? FOREBAY_E_OUT_OF_MEMORY : status;
}

forebay_status pages_move(struct backing *backing, uint64_t from, uint64_t to, uint64_t bytes)
{
    CUmemGenericAllocationHandle *old_places = page_at(backing, from);
    CUmemGenericAllocationHandle *new_places = page_at(backing, to);
    uint64_t count = bytes / backing->page_bytes;
    forebay_status status = unmap_abandoned_in(backing, to, bytes);
    if (!status)
        status = map_run(backing, to, old_places, count);
    for (uint64_t i = 0; i < count && !status; i++) {
        new_places[i] = old_places[i];
        old_places[i] = 0;
    }
    return status;
}

forebay_status pages_unmap(struct backing *backing, uint64_t address)
{
    CUmemGenericAllocationHandle *page = page_at(backing, address);
    forebay_status status = DRIVER(cuMemUnmap, address, backing->page_bytes);
    if (status)
        return status;
    if (*page == ABANDONED) {
        backing->abandoned_places--;
    } else {
        /* The address is gone whatever the release says, so all that can help is a second try. */
        if (driver.cuMemRelease(*page) != CUDA_SUCCESS)
            driver.cuMemRelease(*page);
        backing->mapped_bytes -= backing->page_bytes;
    }
    *page = 0;
    return FOREBAY_OK;
}

forebay_status pages_set_access(struct backing *backing, int device, bool allowed)
{
    CUmemAccessDesc access = access_of(device, allowed);
    forebay_status status = FOREBAY_OK;
    for (size_t i = 0; i < backing->region_count; i++) {
        const struct region *region = &backing->regions[i];
        for (uint64_t page = 0; page < region->bytes / backing->page_bytes && !status; page++)
            if (region->pages[page] && region->pages[page] != ABANDONED)
                status = DRIVER(cuMemSetAccess, region->address + page * backing->page_bytes,
                                backing->page_bytes, &access, 1);
    }
    return status;
}
