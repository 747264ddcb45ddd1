/* Regions, and the backings that come in chunks. */
#include "backing/backing.h"

#include "base/error.h"
#include "base/host.h"

#include <string.h>

enum { MAX_PEERS = 64 };
#define CHUNK_UNIT_BYTES (2 * MIB)

static forebay_status grant_peers(struct backing *backing, uint64_t peers)
{
    int devices = 0;
    forebay_status status = peers ? DRIVER(cuDeviceGetCount, &devices) : FOREBAY_OK;
    bool all = peers == UINT64_MAX;
    for (int device = 0; device < (all ? devices : MAX_PEERS) && !status; device++) {
        int reachable = 1;
        if (all && device != backing->device)
            status = DRIVER(cuDeviceCanAccessPeer, &reachable, device, backing->device);
        if (!status && peers >> device & 1 && reachable)
            status = backing_set_access(backing, device, true);
    }
    return status;
}

forebay_status backing_init(struct backing *backing, const struct options *options, CUdevice device)
{
    size_t total = 0;
    forebay_status status = DRIVER(cuDeviceTotalMem, &total, device);
    if (status)
        return status;
    *backing = (struct backing){.kind = (forebay_backing)options->backing,
                                .device = device,
                                .device_bytes = total,
                                .limit_bytes = option_size_bytes(options->limit, total, UINT64_MAX),
                                .page_bytes = CHUNK_UNIT_BYTES};
    status = backing_has_pages(backing) ? pages_init(backing, options) : FOREBAY_OK;
    if (status)
        return status;
    if (!backing_has_pages(backing) && (options->exportable || options->rdma || options->decompress))
        return fail(FOREBAY_E_UNSUPPORTED, "options exportable, rdma and decompress need backing=virtual, a "
                                           "device that has it, and a limit of a page or more");
    return grant_peers(backing, options->peers);
}

uint64_t backing_capacity_bytes(const struct backing *backing)
{
    bool on_device = backing->kind == FOREBAY_BACKING_VIRTUAL || backing->kind == FOREBAY_BACKING_PLAIN;
    return on_device ? min_u64(backing->limit_bytes, backing->device_bytes) : backing->limit_bytes;
}

uint64_t backing_room_bytes(const struct backing *backing, uint64_t wish_bytes)
{
    /* Finding a full device out page by page would make a refusal slow, and leave us holding it all. */
    enum { PAGES_WORTH_ASKING = 8 };
    uint64_t room = excess(backing_capacity_bytes(backing), backing->mapped_bytes);
    size_t free_bytes;
    size_t total_bytes;
    if (room && backing_has_pages(backing) && wish_bytes >= PAGES_WORTH_ASKING * backing->page_bytes &&
        driver.cuMemGetInfo(&free_bytes, &total_bytes) == CUDA_SUCCESS)
        room = min_u64(room, free_bytes);
    return backing_has_pages(backing) ? round_down(room, backing->page_bytes) : room;
}

static size_t regions_at_or_below(const struct backing *backing, uint64_t address)
{
    size_t low = 0;
    for (size_t high = backing->region_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (backing->regions[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct region *backing_region(const struct backing *backing, uint64_t address)
{
    size_t count = regions_at_or_below(backing, address);
    struct region *below = count ? &backing->regions[count - 1] : NULL;
    return below && address - below->address < below->bytes ? below : NULL;
}

static size_t page_table_bytes(const struct backing *backing, const struct region *region)
{
    return region->bytes / backing->page_bytes * sizeof *region->pages;
}

static forebay_status obtain(struct backing *backing, struct region *region)
{
    CUdeviceptr address = 0;
    void *host = NULL;
    CUresult result;
    const char *call;
    switch (backing->kind) {
    case FOREBAY_BACKING_VIRTUAL:
        call = "cuMemAddressReserve";
        result = driver.cuMemAddressReserve(&address, region->bytes, backing->page_bytes, 0, 0);
        break;
    case FOREBAY_BACKING_PINNED:
        call = "cuMemHostAlloc";
        result =
            driver.cuMemHostAlloc(&host, region->bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
        address = (uintptr_t)host;
        break;
    case FOREBAY_BACKING_MANAGED:
        call = "cuMemAllocManaged";
        result = driver.cuMemAllocManaged(&address, region->bytes, CU_MEM_ATTACH_GLOBAL);
        break;
    default:
        call = "cuMemAlloc";
        result = driver.cuMemAlloc(&address, region->bytes);
    }
    region->address = address;
    return result == CUDA_ERROR_OUT_OF_MEMORY ? FOREBAY_E_OUT_OF_MEMORY : driver_status(result, call);
}

static bool make_room_for_region(struct backing *backing)
{
    if (backing->region_count < backing->region_capacity)
        return true;
    size_t capacity = backing->region_capacity * 2 + 4;
    struct region *regions =
        host_grow(backing->regions, backing->region_capacity * sizeof *regions, capacity * sizeof *regions);
    if (!regions)
        return false;
    backing->regions = regions;
    backing->region_capacity = capacity;
    return true;
}

forebay_status backing_add_region(struct backing *backing, uint64_t bytes, int side, uint64_t *address)
{
    struct region region = {.bytes = bytes, .side = side};
    if (!make_room_for_region(backing))
        return fail_host_memory();
    if (backing_has_pages(backing)) {
        region.pages = host_alloc(page_table_bytes(backing, &region));
        if (!region.pages)
            return fail_host_memory();
    }
    forebay_status status = obtain(backing, &region);
    if (status) {
        host_free(region.pages, page_table_bytes(backing, &region));
        return status;
    }
    size_t place = regions_at_or_below(backing, region.address);
    memmove(&backing->regions[place + 1], &backing->regions[place],
            (backing->region_count++ - place) * sizeof region);
    backing->regions[place] = region;
    backing->mapped_bytes += backing_has_pages(backing) ? 0 : bytes;
    *address = region.address;
    return FOREBAY_OK;
}

static forebay_status free_chunk(const struct backing *backing, uint64_t address)
{
    return backing->kind == FOREBAY_BACKING_PINNED ? DRIVER(cuMemFreeHost, (void *)(uintptr_t)address)
                                                   : DRIVER(cuMemFree, address);
}

forebay_status backing_remove_region(struct backing *backing, uint64_t address)
{
    struct region *region = backing_region(backing, address);
    forebay_status status = free_chunk(backing, address);
    if (status)
        return status;
    backing->mapped_bytes -= region->bytes;
    backing->region_count--;
    memmove(region, region + 1,
            (backing->region_count - (size_t)(region - backing->regions)) * sizeof *region);
    return FOREBAY_OK;
}

/* Mapped pages outlive their context, and chunks do not. */
void backing_destroy(struct backing *backing, bool context_alive)
{
    for (size_t i = 0; i < backing->region_count; i++) {
        struct region *region = &backing->regions[i];
        if (region->pages) {
            for (uint64_t page = 0; page < region->bytes / backing->page_bytes; page++)
                if (region->pages[page])
                    pages_unmap(backing, region->address + page * backing->page_bytes);
            driver.cuMemAddressFree(region->address, region->bytes);
            host_free(region->pages, page_table_bytes(backing, region));
        } else if (context_alive) {
            free_chunk(backing, region->address);
        }
    }
    host_free(backing->regions, backing->region_capacity * sizeof *backing->regions);
    backing->regions = NULL;
    backing->region_count = backing->region_capacity = 0;
    backing->mapped_bytes = backing->abandoned_places = 0;
}

/* Chunks follow the peer access between contexts, which is shared with the rest of the program. */
static forebay_status let_context_reach_chunks(int device)
{
    struct context own;
    struct context peer;
    struct visit visit;
    forebay_status status = context_current(&own);
    if (!status)
        status = context_primary(device, &peer);
    if (!status)
        status = context_enter(&peer, &visit);
    if (status)
        return status;
    CUresult result = driver.cuCtxEnablePeerAccess(own.handle, 0);
    context_leave(&visit);
    return result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED ? FOREBAY_OK
                                                            : driver_status(result, "cuCtxEnablePeerAccess");
}

forebay_status backing_set_access(struct backing *backing, int device, bool allowed)
{
    int devices = 0;
    int reachable = 0;
    forebay_status status = DRIVER(cuDeviceGetCount, &devices);
    if (status)
        return status;
    if (device < 0 || device >= devices || device >= MAX_PEERS)
        return fail(FOREBAY_E_NO_DEVICE, "there is no peer device %d: this process sees %d", device, devices);
    bool reached_anyway = device == backing->device || backing->kind == FOREBAY_BACKING_PINNED ||
                          backing->kind == FOREBAY_BACKING_MANAGED;
    if (allowed == (reached_anyway || backing->peers >> device & 1))
        return FOREBAY_OK;
    if (!allowed && (reached_anyway || !backing_has_pages(backing)))
        return fail(FOREBAY_E_UNSUPPORTED, "only backing=virtual can shut a device out, and not its own");
    status = DRIVER(cuDeviceCanAccessPeer, &reachable, device, backing->device);
    if (!status && !reachable)
        return fail(FOREBAY_E_UNSUPPORTED, "device %d cannot reach the memory of device %d", device,
                    backing->device);
    if (!status)
        status = backing_has_pages(backing) ? pages_set_access(backing, device, allowed)
                                            : let_context_reach_chunks(device);
    if (!status)
        backing->peers ^= (uint64_t)1 << device;
    return status;
}
