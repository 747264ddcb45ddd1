/* Regions, chunks, and which devices may reach them. */
#include "backing/private.h"
#include "base/error.h"
#include "base/host.h"

/* ---- Peers ---- */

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

static forebay_status change_access(struct backing *backing, int device, bool allowed)
{
    bool has_pages = backing->facts.kind == FOREBAY_BACKING_VIRTUAL;
    bool has_chunks = !has_pages;
    int reachable = 0;
    for (const struct region *region = backing->regions; region; region = region->next)
        has_chunks |= !region->slots;
    bool reached_anyway = device == backing->device || backing->facts.kind == FOREBAY_BACKING_PINNED ||
                          backing->facts.kind == FOREBAY_BACKING_MANAGED;
    if (allowed == (reached_anyway || backing->peers >> device & 1))
        return FOREBAY_OK;
    if (!allowed && (reached_anyway || has_chunks))
        return fail(FOREBAY_E_UNSUPPORTED, "only backing=virtual can shut a device out, and not its own");
    forebay_status status = DRIVER(cuDeviceCanAccessPeer, &reachable, device, backing->device);
    if (!status && !reachable)
        return fail(FOREBAY_E_UNSUPPORTED, "device %d cannot reach the memory of device %d", device,
                    backing->device);
    if (!status && has_chunks)
        status = let_context_reach_chunks(device);
    for (const struct region *region = backing->regions; region && !status; region = region->next)
        status = region->slots ? pages_set_access(region, device, allowed) : FOREBAY_OK;
    if (!status)
        backing->peers ^= (uint64_t)1 << device;
    return status;
}

forebay_status backing_set_access(struct backing *backing, int device, bool allowed)
{
    int devices = 0;
    forebay_status status = DRIVER(cuDeviceGetCount, &devices);
    if (status)
        return status;
    if (device < 0 || device >= devices || device >= MAX_PEERS)
        return fail(FOREBAY_E_NO_DEVICE, "there is no peer device %d: this process sees %d", device, devices);
    take_turn(backing);
    status = change_access(backing, device, allowed);
    end_turn(backing);
    return status;
}

static forebay_status grant_peers(struct backing *backing, uint64_t peers)
{
    int devices = 0;
    forebay_status status = peers ? DRIVER(cuDeviceGetCount, &devices) : FOREBAY_OK;
    bool all = peers >= PEERS_AUTO;
    for (int device = 0; device < (all ? devices : MAX_PEERS) && !status; device++) {
        int reachable = 1;
        if (all && device != backing->device)
            status = DRIVER(cuDeviceCanAccessPeer, &reachable, device, backing->device);
        if (!status && (all || peers >> device & 1) && reachable)
            status = backing_set_access(backing, device, true);
    }
    return status;
}

/* ---- The backing ---- */

static forebay_status set_up(struct backing *backing, const struct options *options)
{
    struct backing_facts *facts = &backing->facts;
    size_t total = 0;
    forebay_status status = DRIVER(cuDeviceTotalMem, &total, backing->device);
    *facts = (struct backing_facts){.kind = (forebay_backing)options->backing,
                                    .device_bytes = total,
                                    .unit_bytes = LEAST_PAGE_BYTES,
                                    .needs_pages = options_need_pages(options),
                                    .is_overflow = options->is_overflow};
    /* cudaMemcpy stages a chunk through the host for a device that cannot reach it, and fails on a mapped
     * page. */
    if (options->peers == PEERS_AUTO && facts->kind == FOREBAY_BACKING_VIRTUAL && !facts->needs_pages &&
        device_lacks_a_peer(backing->device))
        facts->kind = FOREBAY_BACKING_PLAIN;
    if (facts->kind == FOREBAY_BACKING_PINNED)
        pinning_init(backing);
    if (!status && facts->kind == FOREBAY_BACKING_VIRTUAL)
        status = pages_init(backing, options);
    if (status)
        return status;
    if (facts->kind != FOREBAY_BACKING_VIRTUAL && facts->needs_pages)
        return fail(FOREBAY_E_UNSUPPORTED, "options exportable and rdma need backing=virtual, a "
                                           "device that has it, and a limit of a page or more");
    bool on_device = facts->kind == FOREBAY_BACKING_VIRTUAL || facts->kind == FOREBAY_BACKING_PLAIN;
    if (options->decompress && !on_device)
        return fail(FOREBAY_E_UNSUPPORTED, "option decompress needs backing=virtual or backing=plain");
    facts->most_bytes = on_device ? total : UINT64_MAX;
    /* A program that enables peer access opens the chunks itself, and doing so here would start every
     * device's context. */
    bool is_left_to_program = options->peers == PEERS_AUTO && facts->kind != FOREBAY_BACKING_VIRTUAL;
    return is_left_to_program ? FOREBAY_OK : grant_peers(backing, options->peers);
}

forebay_status backing_create(const struct options *options, CUdevice device, struct backing **backing)
{
    struct backing *self = host_alloc(sizeof *self);
    if (!self)
        return fail_host_memory();
    self->device = device;
    forebay_status status = set_up(self, options);
    if (status)
        host_free(self, sizeof *self);
    else
        *backing = self;
    return status;
}

const struct backing_facts *backing_facts(const struct backing *backing)
{
    return &backing->facts;
}

void backing_watch(struct backing *backing, void (*watch)(void *, struct extent, bool), void *user)
{
    backing->watch = watch;
    backing->watcher = user;
}

/* ---- Regions ---- */

struct extent region_extent(const struct region *region)
{
    return region->extent;
}

bool region_is_chunk(const struct region *region)
{
    return !region->slots;
}

static void tell_watcher(const struct backing *backing, const struct region *region, bool added)
{
    if (backing->watch)
        backing->watch(backing->watcher, region->extent, added);
}

static size_t slots_bytes(const struct region *region)
{
    return (region->extent.bytes >> region->unit_shift) * sizeof(struct slot);
}

static void free_records(struct region *region)
{
    host_free(region->slots, slots_bytes(region));
    host_free(region, sizeof *region);
}

/* Ends the making of a region, with the status of the driver's part in it. */
static forebay_status adopt(struct backing *backing, struct region *made, forebay_status status,
                            struct region **region)
{
    if (status) {
        free_records(made);
        return status;
    }
    take_turn(backing);
    made->next = backing->regions;
    backing->regions = made;
    end_turn(backing);
    tell_watcher(backing, made, true);
    *region = made;
    return FOREBAY_OK;
}

/* Drivers differ in what they answer when addresses run short, so any failure gets a smaller try. */
forebay_status backing_reserve(struct backing *backing, uint64_t least_bytes, uint64_t wish_bytes,
                               struct region **region)
{
    uint64_t unit_bytes = backing->facts.unit_bytes;
    uint64_t bytes = round_up(max_u64(least_bytes, wish_bytes), unit_bytes);
    CUdeviceptr address = 0;
    struct region *made = host_alloc(sizeof *made);
    if (!made)
        return fail_host_memory();
    least_bytes = round_up(least_bytes, unit_bytes);
    uint64_t tried_bytes = bytes;
    while (driver.cuMemAddressReserve(&address, bytes, unit_bytes, 0, 0) != CUDA_SUCCESS) {
        if (bytes == least_bytes)
            return adopt(backing, made, FOREBAY_E_OUT_OF_MEMORY, region);
        bytes = max_u64(round_down(bytes / 2, unit_bytes), least_bytes);
    }
    if (bytes < tried_bytes && bytes > least_bytes) { /* the rest of the process needs addresses too */
        driver.cuMemAddressFree(address, bytes);
        free_records(made);
        return backing_reserve(backing, least_bytes, bytes / 2, region);
    }
    *made = (struct region){.extent = {address, bytes}, .unit_shift = log2_floor(unit_bytes)};
    made->slots = host_alloc(slots_bytes(made));
    if (!made->slots)
        driver.cuMemAddressFree(address, bytes);
    return adopt(backing, made, made->slots ? FOREBAY_OK : fail_host_memory(), region);
}

static forebay_status obtain_chunk(struct backing *backing, struct region *chunk)
{
    CUdeviceptr address = 0;
    if (backing->facts.kind == FOREBAY_BACKING_PINNED)
        return pinning_obtain(backing, chunk);
    bool managed = backing->facts.kind == FOREBAY_BACKING_MANAGED;
    CUresult result = managed ? driver.cuMemAllocManaged(&address, chunk->extent.bytes, CU_MEM_ATTACH_GLOBAL)
                              : driver.cuMemAlloc(&address, chunk->extent.bytes);
    chunk->extent.address = address;
    return result == CUDA_ERROR_OUT_OF_MEMORY
               ? FOREBAY_E_OUT_OF_MEMORY
               : driver_status(result, managed ? "cuMemAllocManaged" : "cuMemAlloc");
}

forebay_status backing_add_chunk(struct backing *backing, uint64_t bytes, struct region **region)
{
    forebay_status status = FOREBAY_OK;
    struct region *made = host_alloc(sizeof *made);
    if (!made)
        return fail_host_memory();
    made->extent.bytes = bytes;
    if (backing->facts.kind == FOREBAY_BACKING_VIRTUAL) { /* its peers have been let in page by page so far */
        take_turn(backing);
        for (uint64_t peers = backing->peers; peers && !status; peers &= peers - 1)
            status = let_context_reach_chunks(__builtin_ctzll(peers));
        end_turn(backing);
    }
    return adopt(backing, made, status ? status : obtain_chunk(backing, made), region);
}

static forebay_status give_back(const struct backing *backing, const struct region *region,
                                bool context_alive)
{
    if (region->slots)
        return DRIVER(cuMemAddressFree, region->extent.address, region->extent.bytes);
    if (backing->facts.kind == FOREBAY_BACKING_PINNED)
        return pinning_give_back(region, context_alive);
    return context_alive ? DRIVER(cuMemFree, region->extent.address) : FOREBAY_OK;
}

forebay_status backing_remove(struct backing *backing, struct region *region)
{
    tell_watcher(backing, region, false);
    forebay_status status = give_back(backing, region, true);
    if (status) {
        tell_watcher(backing, region, true);
        return status;
    }
    take_turn(backing);
    struct region **link = &backing->regions;
    while (*link != region)
        link = &(*link)->next;
    *link = region->next;
    end_turn(backing);
    free_records(region);
    return FOREBAY_OK;
}

void backing_destroy(struct backing *backing, bool context_alive)
{
    for (struct region *region = backing->regions, *next; region; region = next) {
        next = region->next;
        tell_watcher(backing, region, false);
        if (region->slots)
            pages_unmap_all(backing, region);
        give_back(backing, region, context_alive);
        free_records(region);
    }
    host_free(backing, sizeof *backing);
}
