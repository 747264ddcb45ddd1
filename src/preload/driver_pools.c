#include "preload/driver_pools.h"

#include "base/host.h"
#include "base/process.h"
#include "preload/pools.h"
#include "preload/real.h"
#include "preload/service.h"

#include <pthread.h>
#include <string.h>

#define USAGE_DECOMPRESS 0x2 /* CU_MEM_POOL_CREATE_USAGE_HW_DECOMPRESS */

/* CUmemPoolProps as CUDA 12.8 has it. Older headers call its last fields reserved, and they are zero. */
struct pool_properties {
    CUmemAllocationType type;
    CUmemAllocationHandleType handle_types;
    CUmemLocation location;
    void *windows_security;
    size_t max_bytes;
    unsigned short usage;
    unsigned char unknown[54]; /* A later release may ask for something here that our pages cannot give. */
};
_Static_assert(sizeof(struct pool_properties) == sizeof(CUmemPoolProps), "it covers every byte");

/* The settings of one driver pool. Only a pool that the library can serve has an entry. */
struct driver_pool {
    struct driver_pool *next;
    CUmemoryPool handle;
    CUdevice device;
    uint64_t max_bytes;
    bool decompress;
    uint64_t threshold_bytes;
    uint64_t peer_devices;
    /* A forebay pool resets both peaks at once, but the program resets one at a time. These keep the
     * other. */
    uint64_t earlier_peak_live_bytes;
    uint64_t earlier_peak_mapped_bytes;
};

/* Never held while a pool may wait for the GPU. */
static pthread_mutex_t entries_lock = PTHREAD_MUTEX_INITIALIZER;
static struct driver_pool *entries;

static struct driver_pool *add_entry(CUmemoryPool handle, CUdevice device)
{
    struct driver_pool *entry = host_alloc(sizeof *entry);
    if (entry) {
        *entry = (struct driver_pool){
            .next = entries, .handle = handle, .device = device, .threshold_bytes = NO_THRESHOLD};
        entries = entry;
    }
    return entry;
}

/* Takes the lock, and returns the entry or NULL. No call creates a default pool, so those are recognised
 * here. */
static struct driver_pool *lock_entry(CUmemoryPool handle)
{
    pthread_mutex_lock(&entries_lock);
    for (struct driver_pool *entry = entries; entry; entry = entry->next)
        if (entry->handle == handle)
            return entry;
    int count = 0;
    if (!real.cuDeviceGetDefaultMemPool || process_is_over() || driver.cuDeviceGetCount(&count))
        return NULL;
    for (CUdevice device = 0; device < count; device++) {
        CUmemoryPool default_pool = NULL;
        if (!real.cuDeviceGetDefaultMemPool(&default_pool, device) && default_pool == handle)
            return add_entry(handle, device);
    }
    return NULL;
}

bool driver_pools_open(struct context_record *record, CUmemoryPool handle)
{
    const struct driver_pool *entry = lock_entry(handle);
    bool can_serve = entry && entry->device == record->context.device;
    if (can_serve)
        pools_open(record, handle,
                   &(struct pool_settings){entry->max_bytes, entry->threshold_bytes, entry->peer_devices,
                                           entry->decompress});
    pthread_mutex_unlock(&entries_lock);
    return can_serve;
}

CUmemoryPool driver_pools_ask_current(struct context_record *record)
{
    CUmemoryPool handle = NULL;
    pthread_mutex_lock(&entries_lock);
    if (real.cuDeviceGetMemPool && !real.cuDeviceGetMemPool(&handle, record->context.device))
        atomic_store(&record->current_pool, handle);
    pthread_mutex_unlock(&entries_lock);
    return handle;
}

static CUresult forget_current_pools(CUresult result)
{
    pthread_mutex_lock(&entries_lock);
    for (struct context_record *record = records_first(); record; record = record->next)
        atomic_store(&record->current_pool, NULL);
    pthread_mutex_unlock(&entries_lock);
    return result;
}

CUresult hook_cuDeviceSetMemPool(CUdevice device, CUmemoryPool handle)
{
    return forget_current_pools(real.cuDeviceSetMemPool(device, handle));
}

CUresult hook_cuMemSetMemPool(CUmemLocation *location, CUmemAllocationType type, CUmemoryPool handle)
{
    return forget_current_pools(real.cuMemSetMemPool(location, type, handle));
}

static bool can_be_served(const struct pool_properties *asked)
{
    static const unsigned char zeros[sizeof asked->unknown];
    return memcmp(asked->unknown, zeros, sizeof zeros) == 0 && asked->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
           asked->handle_types == CU_MEM_HANDLE_TYPE_NONE &&
           asked->location.type == CU_MEM_LOCATION_TYPE_DEVICE && (asked->usage & ~USAGE_DECOMPRESS) == 0;
}

CUresult hook_cuMemPoolCreate(CUmemoryPool *handle, const CUmemPoolProps *properties)
{
    struct pool_properties asked;
    CUresult result = real.cuMemPoolCreate(handle, properties);
    if (result)
        return result;
    memcpy(&asked, properties, sizeof asked);
    pthread_mutex_lock(&entries_lock);
    struct driver_pool *entry = can_be_served(&asked) ? add_entry(*handle, asked.location.id) : NULL;
    if (entry) {
        entry->max_bytes = asked.max_bytes;
        entry->decompress = asked.usage & USAGE_DECOMPRESS;
    }
    pthread_mutex_unlock(&entries_lock);
    return result;
}

static bool is_default(const struct driver_pool *entry)
{
    CUmemoryPool default_pool = NULL;
    return !real.cuDeviceGetDefaultMemPool(&default_pool, entry->device) && default_pool == entry->handle;
}

static void remove_entry(struct driver_pool *entry)
{
    struct driver_pool **link = &entries;
    while (*link && *link != entry)
        link = &(*link)->next;
    *link = entry->next;
    host_free(entry, sizeof *entry);
}

/* Our pools close first, since the driver may give the handle to the next pool that any thread creates. */
CUresult hook_cuMemPoolDestroy(CUmemoryPool handle)
{
    struct driver_pool *entry = lock_entry(handle);
    bool ends = entry && !is_default(entry);
    if (ends)
        remove_entry(entry);
    pthread_mutex_unlock(&entries_lock);
    if (ends)
        pools_close(handle);
    return forget_current_pools(real.cuMemPoolDestroy(handle));
}

static forebay_status trim(forebay_pool *pool, void *bytes)
{
    forebay_pool_trim(pool, *(size_t *)bytes); /* the driver's trim promises no more than to try */
    return FOREBAY_OK;
}

CUresult hook_cuMemPoolTrimTo(CUmemoryPool handle, size_t keep_bytes)
{
    CUresult result = real.cuMemPoolTrimTo(handle, keep_bytes);
    if (!result)
        pools_visit(handle, trim, &keep_bytes);
    return result;
}

/* ---- Attributes and access ---- */

static forebay_status add_usage(forebay_pool *pool, void *argument)
{
    forebay_stats *sum = argument;
    forebay_stats stats = {.size = sizeof stats};
    forebay_pool_stats(pool, &stats);
    sum->live_bytes += stats.live_bytes;
    sum->mapped_bytes += stats.mapped_bytes;
    sum->peak_live_bytes += stats.peak_live_bytes;
    sum->peak_mapped_bytes += stats.peak_mapped_bytes;
    return FOREBAY_OK;
}

static forebay_stats usage_of(const struct driver_pool *entry)
{
    forebay_stats usage = {0};
    pools_visit(entry->handle, add_usage, &usage);
    usage.peak_live_bytes = max_u64(usage.peak_live_bytes, entry->earlier_peak_live_bytes);
    usage.peak_mapped_bytes = max_u64(usage.peak_mapped_bytes, entry->earlier_peak_mapped_bytes);
    return usage;
}

static forebay_status reset_peaks(forebay_pool *pool, void *unused)
{
    (void)unused;
    return forebay_pool_reset_peaks(pool);
}

static void reset_one_peak(struct driver_pool *entry, bool of_live_bytes)
{
    forebay_stats usage = usage_of(entry);
    entry->earlier_peak_live_bytes = of_live_bytes ? 0 : usage.peak_live_bytes;
    entry->earlier_peak_mapped_bytes = of_live_bytes ? usage.peak_mapped_bytes : 0;
    pools_tally_peaks();
    pools_visit(entry->handle, reset_peaks, NULL);
}

CUresult hook_cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *value)
{
    CUresult result = real.cuMemPoolSetAttribute(handle, attribute, value);
    if (result)
        return result;
    struct driver_pool *entry = lock_entry(handle);
    if (entry && attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
        entry->threshold_bytes = min_u64(*(cuuint64_t *)value, NO_THRESHOLD - 1);
        pools_set_threshold(handle, entry->threshold_bytes);
    }
    if (entry &&
        (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH || attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH))
        reset_one_peak(entry, attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH);
    pthread_mutex_unlock(&entries_lock);
    return result;
}

CUresult hook_cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *value)
{
    CUresult result = real.cuMemPoolGetAttribute(handle, attribute, value);
    if (result)
        return result;
    const struct driver_pool *entry = lock_entry(handle);
    forebay_stats usage = entry ? usage_of(entry) : (forebay_stats){0};
    pthread_mutex_unlock(&entries_lock);
    if (attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT)
        *(cuuint64_t *)value += usage.live_bytes;
    if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH)
        *(cuuint64_t *)value += usage.peak_live_bytes;
    if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)
        *(cuuint64_t *)value += usage.mapped_bytes;
    if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)
        *(cuuint64_t *)value += usage.peak_mapped_bytes;
    return result;
}

static forebay_status set_access(forebay_pool *pool, void *argument)
{
    const CUmemAccessDesc *grant = argument;
    return forebay_pool_set_access(pool, grant->location.id, grant->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE);
}

CUresult hook_cuMemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc *grants, size_t count)
{
    CUresult result = real.cuMemPoolSetAccess(handle, grants, count);
    if (result)
        return result;
    struct driver_pool *entry = lock_entry(handle);
    for (size_t i = 0; entry && !result && i < count; i++) {
        CUmemAccessDesc grant = grants[i];
        if (grant.location.type != CU_MEM_LOCATION_TYPE_DEVICE || grant.location.id == entry->device ||
            grant.location.id >= MOST_SERVED_DEVICES)
            continue;
        uint64_t bit = (uint64_t)1 << grant.location.id;
        bool allowed = grant.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE;
        entry->peer_devices = allowed ? entry->peer_devices | bit : entry->peer_devices & ~bit;
        if (pools_visit(handle, set_access, &grant))
            result = CUDA_ERROR_INVALID_DEVICE;
    }
    pthread_mutex_unlock(&entries_lock);
    return result;
}
