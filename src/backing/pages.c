/* Movable pages: each is one physical allocation, which can be mapped at a second address while work
 * still reaches it through the first. */
#include "backing/private.h"
#include "base/error.h"

#define MEM_CREATE_USAGE_HW_DECOMPRESS 0x2 /* from CUDA 12.8 */

/* Pages that are mapped in one turn, and opened to the devices by one call. */
struct batch {
    size_t count;
    uint64_t bytes;
    struct page {
        CUmemGenericAllocationHandle handle;
        uint64_t bytes;
    } pages[PAGES_PER_TURN];
};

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

    struct backing_facts *facts = &backing->facts;
    uint64_t unit_bytes = max_u64(granularity, option_size_bytes(options->page_size, 0, LEAST_PAGE_BYTES));
    if (!supported || option_size_bytes(options->limit, facts->device_bytes, UINT64_MAX) < unit_bytes) {
        facts->kind = FOREBAY_BACKING_PLAIN;
        return FOREBAY_OK;
    }
    facts->unit_bytes = unit_bytes;
    facts->one_page_size = options->page_size.unit != SIZE_UNSET;
    return FOREBAY_OK;
}

static struct slot *slot_at(const struct region *region, uint64_t address)
{
    assert(address - region->extent.address < region->extent.bytes);
    return &region->slots[(address - region->extent.address) >> region->unit_shift];
}

struct extent region_page(const struct region *region, uint64_t address)
{
    if (!region->slots)
        return region->extent;
    const struct slot *slot = slot_at(region, address);
    uint64_t units_before = (uint64_t)(slot - region->slots) - slot->units_before;
    assert(slot->page_units);
    return (struct extent){region->extent.address + (units_before << region->unit_shift),
                           (uint64_t)slot->page_units << region->unit_shift};
}

static CUmemAccessDesc access_of(int device, bool allowed)
{
    return (CUmemAccessDesc){.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
                             .flags = allowed ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                              : CU_MEM_ACCESS_FLAGS_PROT_NONE};
}

static void add_page(struct batch *batch, CUmemGenericAllocationHandle handle, uint64_t bytes)
{
    batch->pages[batch->count++] = (struct page){handle, bytes};
    batch->bytes += bytes;
}

static forebay_status open_to_devices(const struct backing *backing, uint64_t address, uint64_t bytes)
{
    CUmemAccessDesc access[1 + MAX_PEERS];
    size_t devices = 0;
    access[devices++] = access_of(backing->device, true);
    for (uint64_t peers = backing->peers; peers; peers &= peers - 1)
        access[devices++] = access_of(__builtin_ctzll(peers), true);
    return DRIVER(cuMemSetAccess, address, bytes, access, devices);
}

/* In a turn: maps all of the batch, or none. */
static forebay_status map_batch(const struct backing *backing, struct page_place to,
                                const struct batch *batch)
{
    forebay_status status = FOREBAY_OK;
    uint64_t end = to.address;
    size_t mapped = 0;
    while (mapped < batch->count && !status) {
        status = DRIVER(cuMemMap, end, batch->pages[mapped].bytes, 0, batch->pages[mapped].handle, 0);
        end += status ? 0 : batch->pages[mapped++].bytes;
    }
    if (!status)
        status = open_to_devices(backing, to.address, batch->bytes);
    while (mapped--) {
        struct page page = batch->pages[mapped];
        uint32_t units = (uint32_t)(page.bytes >> to.region->unit_shift);
        end -= page.bytes;
        if (status)
            driver.cuMemUnmap(end, page.bytes);
        for (uint32_t i = 0; i < units && !status; i++)
            slot_at(to.region, end)[i] = (struct slot){i ? 0 : page.handle, i, units};
    }
    /* Page tables take device memory too. */
    return status && forebay_last_cuda_error() == CUDA_ERROR_OUT_OF_MEMORY ? FOREBAY_E_OUT_OF_MEMORY : status;
}

static forebay_status create_batch(const struct backing *backing, uint64_t bytes, uint64_t *page_bytes,
                                   struct batch *batch)
{
    while (batch->count < COUNT_OF(batch->pages) && batch->bytes < bytes) {
        CUmemGenericAllocationHandle handle = 0;
        uint64_t size = min_u64(*page_bytes, bytes - batch->bytes);
        CUresult result = driver.cuMemCreate(&handle, size, &backing->properties, 0);
        if (result == CUDA_SUCCESS)
            add_page(batch, handle, size);
        else if (result != CUDA_ERROR_OUT_OF_MEMORY)
            return driver_status(result, "cuMemCreate");
        else if (size == backing->facts.unit_bytes)
            return FOREBAY_E_OUT_OF_MEMORY;
        else
            *page_bytes = power_of_two_ceil(size) / 2;
    }
    return FOREBAY_OK;
}

/* The page is out of reach whatever the release says, so all that can help is a second try. */
static void release(CUmemGenericAllocationHandle handle)
{
    if (driver.cuMemRelease(handle) != CUDA_SUCCESS)
        driver.cuMemRelease(handle);
}

forebay_status pages_make(struct backing *backing, struct region *region, struct extent to,
                          uint64_t page_bytes, uint64_t *done_bytes)
{
    forebay_status status = FOREBAY_OK;
    assert(page_bytes && (to.bytes | page_bytes) % backing->facts.unit_bytes == 0);
    for (*done_bytes = 0; *done_bytes < to.bytes && !status;) {
        struct batch batch = {0};
        take_turn(backing);
        status = create_batch(backing, to.bytes - *done_bytes, &page_bytes, &batch);
        forebay_status mapping =
            batch.count ? map_batch(backing, (struct page_place){region, to.address + *done_bytes}, &batch)
                        : FOREBAY_OK;
        for (size_t i = 0; i < batch.count && mapping; i++)
            release(batch.pages[i].handle);
        end_turn(backing);
        *done_bytes += mapping ? 0 : batch.bytes;
        status = mapping ? mapping : status;
    }
    return status;
}

forebay_status pages_move(struct backing *backing, struct page_place to, const struct page_place *from,
                          size_t count, uint64_t *done_bytes)
{
    struct batch batch = {0};
    assert(count <= PAGES_PER_TURN);
    for (size_t i = 0; i < count; i++)
        add_page(&batch, slot_at(from[i].region, from[i].address)->handle,
                 region_page(from[i].region, from[i].address).bytes);
    take_turn(backing);
    forebay_status status = count ? map_batch(backing, to, &batch) : FOREBAY_OK;
    for (size_t i = 0; i < count && !status; i++)
        slot_at(from[i].region, from[i].address)->handle = 0;
    end_turn(backing);
    *done_bytes = status ? 0 : batch.bytes;
    return status;
}

forebay_status page_unmap(struct backing *backing, struct page_place place)
{
    struct slot *slots = slot_at(place.region, place.address);
    assert(slots->page_units && !slots->units_before);
    take_turn(backing);
    forebay_status status = DRIVER(cuMemUnmap, place.address, region_page(place.region, place.address).bytes);
    if (!status && slots->handle)
        release(slots->handle);
    for (uint32_t units = status ? 0 : slots->page_units; units--;)
        slots[units] = (struct slot){0};
    end_turn(backing);
    return status;
}

void pages_unmap_all(struct backing *backing, struct region *region)
{
    for (uint64_t at = region->extent.address; at < extent_end(region->extent);
         at += backing->facts.unit_bytes)
        if (slot_at(region, at)->page_units && !slot_at(region, at)->units_before)
            page_unmap(backing, (struct page_place){region, at});
}

forebay_status pages_set_access(const struct region *region, int device, bool allowed)
{
    CUmemAccessDesc access = access_of(device, allowed);
    forebay_status status = FOREBAY_OK;
    for (uint64_t at = region->extent.address; at < extent_end(region->extent) && !status;
         at += (uint64_t)1 << region->unit_shift)
        if (slot_at(region, at)->handle)
            status = DRIVER(cuMemSetAccess, at, region_page(region, at).bytes, &access, 1);
    return status;
}
