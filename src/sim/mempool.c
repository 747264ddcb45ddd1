/* The driver's stream-ordered pools. They cache nothing: each block is an allocation, and its alloc and its
 * free count as writes on their streams, which makes the checker hold callers to the ordering rules. */
#include "sim/memory.h"
#include "sim/stream.h"

/* CUmemPoolProps, whose last two fields came with CUDA 12.2 and 12.8: older headers have reserved bytes
 * there. */
struct pool_properties {
    CUmemAllocationType type;
    CUmemAllocationHandleType handle_types;
    CUmemLocation location;
    void *windows_only;
    size_t limit_bytes;
    unsigned short usage;
};

struct memory_pool {
    struct handle handle;
    CUdevice device;
    bool destroyed; /* it goes with its last block */
    bool serves_decompressor;
    unsigned readers, writers;
    int reuse_rules[CU_MEMPOOL_ATTR_RELEASE_THRESHOLD];
    uint64_t limit_bytes, threshold_bytes, used_bytes, peak_used_bytes, peak_reserved_bytes;
};

static struct handles pools = {HANDLES_OF(struct memory_pool)};
static struct memory_pool *default_pools[MOST_DEVICES], *chosen_pools[MOST_DEVICES];

static CUresult pool_find(CUmemoryPool handle, struct memory_pool **pool)
{
    *pool = handle_find(&pools, handle);
    if (*pool && !(*pool)->destroyed)
        return CUDA_SUCCESS;
    misuse(CUDA_ERROR_INVALID_VALUE, "memory pool %p is dead", (void *)handle);
    return CUDA_ERROR_INVALID_VALUE;
}

static struct memory_pool *pool_new(CUdevice device)
{
    struct memory_pool *made = handle_new(&pools);
    made->device = device;
    made->readers = made->writers = 1U << device;
    for (size_t i = 0; i < COUNT_OF(made->reuse_rules); i++)
        made->reuse_rules[i] = 1;
    return made;
}

bool pool_is_open_to(const struct memory_pool *pool, CUdevice device)
{
    return pool->writers >> device & 1;
}

void pool_forget(struct mapping *mapping)
{
    struct memory_pool *pool = mapping->pool;
    if (!pool)
        return;
    pool->used_bytes -= mapping->range.end - mapping->range.start;
    if (pool->destroyed && !pool->used_bytes)
        handle_free(&pools, pool);
}

CUresult sim_cuMemPoolCreate(CUmemoryPool *handle, const CUmemPoolProps *properties)
{
    struct pool_properties known;
    TRY(valid(handle && properties));
    memcpy(&known, properties, sizeof known);
    TRY(valid(known.type == CU_MEM_ALLOCATION_TYPE_PINNED));
    if (known.location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return CUDA_ERROR_NOT_SUPPORTED;
    TRY(device_check(known.location.id));
    struct memory_pool *made = pool_new(known.location.id);
    made->limit_bytes = known.limit_bytes;
    made->serves_decompressor = known.usage & USAGE_DECOMPRESS;
    *handle = (CUmemoryPool)made;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemPoolDestroy(CUmemoryPool handle)
{
    struct memory_pool *pool = NULL;
    TRY(pool_find(handle, &pool));
    TRY(valid(pool != default_pools[pool->device]));
    if (chosen_pools[pool->device] == pool)
        chosen_pools[pool->device] = NULL;
    pool->destroyed = true;
    if (!pool->used_bytes)
        handle_free(&pools, pool);
    return CUDA_SUCCESS;
}

CUresult sim_cuDeviceGetDefaultMemPool(CUmemoryPool *handle, CUdevice device)
{
    TRY(valid(handle));
    TRY(device_check(device));
    if (!default_pools[device])
        default_pools[device] = pool_new(device);
    *handle = (CUmemoryPool)default_pools[device];
    return CUDA_SUCCESS;
}

CUresult sim_cuDeviceGetMemPool(CUmemoryPool *handle, CUdevice device)
{
    TRY(sim_cuDeviceGetDefaultMemPool(handle, device));
    if (chosen_pools[device])
        *handle = (CUmemoryPool)chosen_pools[device];
    return CUDA_SUCCESS;
}

CUresult sim_cuDeviceSetMemPool(CUdevice device, CUmemoryPool handle)
{
    struct memory_pool *pool = NULL;
    TRY(pool_find(handle, &pool));
    TRY(valid(pool->device == device));
    chosen_pools[device] = pool;
    return CUDA_SUCCESS;
}

static bool is_reuse_rule(CUmemPool_attribute attribute)
{
    return attribute >= CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES &&
           attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
}

static uint64_t *size_attribute(struct memory_pool *pool, CUmemPool_attribute attribute)
{
    switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
        return &pool->threshold_bytes;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
        return &pool->used_bytes;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
        return &pool->peak_reserved_bytes;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
        return &pool->peak_used_bytes;
    default:
        return NULL;
    }
}

CUresult sim_cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *value)
{
    struct memory_pool *pool = NULL;
    TRY(pool_find(handle, &pool));
    const uint64_t *size = size_attribute(pool, attribute);
    TRY(valid(value && (size || is_reuse_rule(attribute))));
    if (size)
        memcpy(value, size, sizeof *size);
    else
        *(int *)value = pool->reuse_rules[attribute];
    return CUDA_SUCCESS;
}

CUresult sim_cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *value)
{
    struct memory_pool *pool = NULL;
    uint64_t given = 0;
    TRY(pool_find(handle, &pool));
    TRY(valid(value));
    if (is_reuse_rule(attribute)) {
        pool->reuse_rules[attribute] = *(int *)value;
        return CUDA_SUCCESS;
    }
    uint64_t *size = size_attribute(pool, attribute);
    TRY(valid(size && size != &pool->used_bytes));
    memcpy(&given, value, sizeof given);
    bool is_peak = size != &pool->threshold_bytes;
    TRY(valid(!is_peak || given == 0));
    *size = is_peak ? pool->used_bytes : given;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemPoolTrimTo(CUmemoryPool handle, size_t keep_bytes)
{
    struct memory_pool *pool = NULL;
    (void)keep_bytes;
    return pool_find(handle, &pool);
}

CUresult sim_cuMemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc *grants, size_t count)
{
    struct memory_pool *pool = NULL;
    TRY(pool_find(handle, &pool));
    return apply_grants(grants, count, pool->device, &pool->readers, &pool->writers);
}

CUresult sim_cuMemPoolGetAccess(CUmemAccess_flags *flags, CUmemoryPool handle, CUmemLocation *location)
{
    struct memory_pool *pool = NULL;
    TRY(pool_find(handle, &pool));
    TRY(valid(flags && location));
    TRY(device_check(location->id));
    *flags = pool_is_open_to(pool, location->id) ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                                 : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemAllocFromPoolAsync(CUdeviceptr *ptr, size_t bytes, CUmemoryPool handle, CUstream stream)
{
    struct memory_pool *pool = NULL;
    struct stream *on = NULL;
    struct mapping *mapping = NULL;
    TRY(valid(ptr));
    TRY(pool_find(handle, &pool));
    TRY(stream_use(stream, &on));
    *ptr = 0;
    if (!bytes)
        return CUDA_SUCCESS;
    if (pool->limit_bytes && bytes > pool->limit_bytes - pool->used_bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    TRY(allocation_new(MEMORY_DEVICE, pool->device, bytes, &mapping));
    mapping->pool = pool;
    mapping->physical->serves_decompressor = pool->serves_decompressor;
    pool->used_bytes += bytes;
    pool->peak_used_bytes = max_u64(pool->peak_used_bytes, pool->used_bytes);
    pool->peak_reserved_bytes = max_u64(pool->peak_reserved_bytes, pool->used_bytes);
    *ptr = mapping->range.start;
    stream_queue(on, &(struct work){.to = *ptr, .bytes = bytes});
    mapping->users.count = 0; /* cuMemFree may follow at once */
    return CUDA_SUCCESS;
}

CUresult sim_cuMemAllocAsync(CUdeviceptr *ptr, size_t bytes, CUstream stream)
{
    struct stream *on = NULL;
    CUmemoryPool pool = NULL;
    TRY(stream_find(stream, &on));
    TRY(sim_cuDeviceGetMemPool(&pool, on->context->device));
    return sim_cuMemAllocFromPoolAsync(ptr, bytes, pool, stream);
}

static void end_freed(void *mapping)
{
    mapping_end(mapping);
}

CUresult sim_cuMemFreeAsync(CUdeviceptr ptr, CUstream stream)
{
    struct stream *on = NULL;
    TRY(stream_use(stream, &on));
    if (!ptr)
        return CUDA_SUCCESS;
    struct mapping *mapping = allocation_at(ptr);
    TRY(valid(mapping && mapping->physical->kind == MEMORY_DEVICE));
    stream_queue(on, &(struct work){.to = ptr, .bytes = mapping->range.end - ptr});
    if (on->capture)
        return CUDA_SUCCESS; /* the graph may run again, so the block stays for good */
    mapping->freed = true;
    pool_forget(mapping);
    physical_uncharge(mapping->physical);
    stream_queue(on, &(struct work){.function = end_freed, .argument = mapping});
    return CUDA_SUCCESS;
}
