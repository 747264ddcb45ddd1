#include "preload/block_cache.h"

#include "base/host.h"
#include "base/process.h"
#include "pool/embed.h"
#include "preload/block_policy.h"
#include "preload/captures.h"
#include "preload/driver_allocations.h"
#include "preload/real.h"

static CUresult driver_alloc(enum call_kind kind, CUdeviceptr *ptr, size_t bytes)
{
    if (kind == CALL_DEVICE)
        return real.cuMemAlloc_v2(ptr, bytes);
    void *pinned = NULL;
    CUresult result = real.cuMemHostAlloc(&pinned, bytes, 0);
    *ptr = (CUdeviceptr)pinned;
    return result;
}

static CUresult free_device(CUdeviceptr ptr, CUstream unused)
{
    (void)unused;
    return real.cuMemFree_v2(ptr);
}

static CUresult free_pinned(CUdeviceptr ptr, CUstream unused)
{
    (void)unused;
    return real.cuMemFreeHost((void *)ptr);
}

static bool release(struct block_cache *cache, struct driver_allocation *surplus)
{
    if (!surplus)
        return false;
    struct visit visit;
    bool alive = !process_is_over() && context_enter(&cache->record->context, &visit) == FOREBAY_OK;
    while (surplus) {
        struct driver_allocation *allocation = surplus;
        surplus = allocation->older;
        if (alive)
            (cache->kind == CALL_DEVICE ? free_device : free_pinned)(allocation_address(allocation), NULL);
        host_free(allocation, sizeof *allocation);
    }
    if (alive)
        context_leave(&visit);
    return true;
}

static bool release_down_to(struct block_cache *cache, uint64_t keep_bytes)
{
    pthread_mutex_lock(&allocations_lock);
    struct driver_allocation *surplus = allocations_take_surplus(cache, keep_bytes);
    pthread_mutex_unlock(&allocations_lock);
    return release(cache, surplus);
}

/* A trace describes device memory, so it leaves pinned blocks out. */
static void trace(const struct block_cache *cache, enum trace_action action, CUdeviceptr ptr, uint64_t bytes,
                  struct tag tag)
{
    if (service_trace && cache->kind == CALL_DEVICE)
        trace_write(service_trace, &(struct trace_call){action, ptr, bytes, FOREBAY_STREAM_LEGACY, false, tag,
                                                        cache->record->trace_options});
}

void block_cache_close(struct block_cache *cache)
{
    pthread_mutex_lock(&allocations_lock);
    struct driver_allocation *surplus = allocations_take_surplus(cache, 0);
    allocations_drop_all(cache);
    pthread_mutex_unlock(&allocations_lock);
    release(cache, surplus);
}

/* Releasing a block waits for the device, and a program may count on an allocation not to. So with work in
 * flight the surplus stays until the next free. */
static void make_room(struct block_cache *cache, uint64_t keep_bytes)
{
    if (!captures_exclude())
        return;
    bool idle = record_is_idle(cache->record);
    captures_admit();
    if (idle)
        release_down_to(cache, keep_bytes);
}

/* Asks the driver for size bytes, or failing that for no more than the request needs. */
static CUresult new_allocation(struct block_cache *cache, uint64_t size, uint64_t needed,
                               struct driver_allocation **made)
{
    CUdeviceptr address = 0;
    struct driver_allocation *allocation = host_alloc(sizeof *allocation);
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = driver_alloc(cache->kind, &address, size);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && size > needed) {
        size = needed;
        result = driver_alloc(cache->kind, &address, size);
    }
    if (result) {
        host_free(allocation, sizeof *allocation);
        return result;
    }
    allocation->cache = cache;
    allocation->by_address.block = (struct block){.address = address, .bytes = size};
    *made = allocation;
    return CUDA_SUCCESS;
}

static uint64_t most_mapped_bytes(struct block_cache *cache, uint64_t bytes, forebay_pool *overflow_pool)
{
    if (cache->kind != CALL_DEVICE)
        return UINT64_MAX;
    if (!overflow_pool)
        return option_size_bytes(service_options.limit, cache->record->total_bytes, UINT64_MAX);
    pthread_mutex_lock(&allocations_lock);
    uint64_t mapped_bytes = cache->mapped_bytes;
    pthread_mutex_unlock(&allocations_lock);
    return pool_bytes_before_overflow(overflow_pool, mapped_bytes, bytes);
}

static CUresult grow(struct block_cache *cache, uint64_t bytes, struct tag tag, forebay_pool *overflow_pool,
                     CUdeviceptr *ptr)
{
    uint64_t needed = policy_needed_bytes(bytes);
    uint64_t limit = most_mapped_bytes(cache, bytes, overflow_pool);
    pthread_mutex_lock(&allocations_lock);
    uint64_t room = excess(limit, cache->mapped_bytes + cache->asked_bytes);
    uint64_t size = policy_new_bytes(cache, bytes) <= room ? policy_new_bytes(cache, bytes) : needed;
    uint64_t keep_bytes = excess(policy_mapped_bytes(cache, bytes), size);
    bool has_surplus = cache->idle_bytes && cache->mapped_bytes > keep_bytes;
    cache->asked_bytes += size <= room ? size : 0;
    pthread_mutex_unlock(&allocations_lock);
    if (size > room)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (has_surplus)
        make_room(cache, keep_bytes);

    struct driver_allocation *allocation = NULL;
    CUresult result = new_allocation(cache, size, needed, &allocation);
    pthread_mutex_lock(&allocations_lock);
    cache->asked_bytes -= size;
    if (allocation) {
        allocation_add(allocation, bytes);
        allocation->tag = tag;
        *ptr = allocation_address(allocation);
    }
    pthread_mutex_unlock(&allocations_lock);
    return result;
}

CUresult block_cache_try(struct block_cache *cache, size_t bytes, struct tag tag, forebay_pool *overflow_pool,
                         CUdeviceptr *ptr)
{
    if (bytes > ALLOCATION_LARGEST_BYTES)
        return driver_alloc(cache->kind, ptr, bytes);
    bool capturing = captures_open(); /* The driver must then decide whether the call is allowed. */
    pthread_mutex_lock(&allocations_lock);
    struct driver_allocation *reused = capturing ? NULL : allocations_take_best_fit(cache, bytes);
    if (reused) {
        reused->tag = tag;
        *ptr = allocation_address(reused);
    }
    pthread_mutex_unlock(&allocations_lock);
    CUresult result = reused ? CUDA_SUCCESS : grow(cache, bytes, tag, overflow_pool, ptr);
    if (result)
        return result;
    trace(cache, TRACE_ALLOCATE, *ptr, bytes, tag);
    tally(cache->kind, reused ? REUSED : capturing ? PASSED_ON : SERVED);
    return CUDA_SUCCESS;
}

CUresult block_cache_alloc(struct block_cache *cache, size_t bytes, struct tag tag, CUdeviceptr *ptr)
{
    CUresult result = block_cache_try(cache, bytes, tag, NULL, ptr);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        trace(cache, TRACE_FAILURE, 0, bytes, tag);
    return result;
}

/* Passes a free to the driver. Our entry is removed first, because the driver may give the address to another
 * thread as soon as it has it back. */
static CUresult unlock_and_hand_over(struct driver_allocation *allocation,
                                     CUresult (*call)(CUdeviceptr, CUstream), CUstream stream)
{
    struct block_cache *cache = allocation->cache;
    allocation_forget(allocation);
    pthread_mutex_unlock(&allocations_lock);
    tally(cache->kind, PASSED_ON);
    trace(cache, TRACE_FREE, allocation_address(allocation), allocation->requested_bytes, (struct tag){0});
    CUresult result = call(allocation_address(allocation), stream);
    if (result)
        trace(cache, TRACE_ALLOCATE, allocation_address(allocation), allocation->requested_bytes,
              allocation->tag);
    pthread_mutex_lock(&allocations_lock);
    if (result && !cache->record->closed)
        allocation_add(allocation, allocation->requested_bytes);
    else
        host_free(allocation, sizeof *allocation);
    pthread_mutex_unlock(&allocations_lock);
    return result;
}

/* Returns the live block that starts at ptr with the lock held, or NULL with it released. *known says whether
 * any block starts there, live or not. */
static struct driver_allocation *lock_live(CUdeviceptr ptr, bool *known, CUresult *result)
{
    pthread_mutex_lock(&allocations_lock);
    struct driver_allocation *allocation = allocation_holding(ptr);
    *known = allocation && allocation_address(allocation) == ptr;
    if (*known && allocation->state == ALLOCATION_LIVE)
        return allocation;
    pthread_mutex_unlock(&allocations_lock);
    *result = CUDA_ERROR_INVALID_VALUE; /* freed twice */
    return NULL;
}

bool block_cache_hand_over(CUdeviceptr ptr, CUresult (*call)(CUdeviceptr, CUstream), CUstream stream,
                           CUresult *result)
{
    bool known = false;
    struct driver_allocation *allocation = lock_live(ptr, &known, result);
    if (allocation)
        *result = unlock_and_hand_over(allocation, call, stream);
    return known;
}

static CUresult wait_for_users(struct block_cache *cache)
{
    uint64_t devices = cache->record->peer_devices;
    const struct context_record *callers = record_current();
    if (callers && callers != cache->record) /* Its copies can reach the block without peer access. */
        devices |= (uint64_t)1 << callers->context.device;
    if (cache->kind == CALL_PINNED) {
        records_find_running(); /* every context can reach the block, even one that has never allocated */
        devices = UINT64_MAX;
    }
    CUresult result = record_wait(cache->record);
    return result ? result : record_wait_for_others(cache->record, devices);
}

bool block_cache_free(enum call_kind kind, CUdeviceptr ptr, CUresult *result)
{
    CUresult (*driver_free)(CUdeviceptr, CUstream) = kind == CALL_DEVICE ? free_device : free_pinned;
    bool known = false;
    struct driver_allocation *allocation = lock_live(ptr, &known, result);
    if (!allocation)
        return known;
    struct block_cache *cache = allocation->cache;
    if (cache->kind != kind || allocation->never_reuse ||
        allocation_bytes(allocation) > cache->record->cache_limit_bytes || process_is_over() ||
        !captures_exclude()) {
        *result = unlock_and_hand_over(allocation, driver_free, NULL);
        return true;
    }
    allocation->state = ALLOCATION_WAITING;
    pthread_mutex_unlock(&allocations_lock);

    *result = wait_for_users(cache);
    captures_admit();
    if (*result)
        release_down_to(cache, 0); /* the context is broken, and its allocations must now fail too */
    else
        trace(cache, TRACE_FREE, allocation_address(allocation), allocation->requested_bytes,
              (struct tag){0});

    pthread_mutex_lock(&allocations_lock);
    if (allocation->state == ALLOCATION_GONE) {
        pthread_mutex_unlock(&allocations_lock);
        host_free(allocation, sizeof *allocation);
    } else if (*result) {
        *result = unlock_and_hand_over(allocation, driver_free, NULL);
    } else {
        allocation_keep(allocation);
        struct driver_allocation *surplus = allocations_take_surplus(cache, policy_mapped_bytes(cache, 0));
        pthread_mutex_unlock(&allocations_lock);
        release(cache, surplus);
        tally(kind, SERVED);
    }
    return true;
}

enum block_found block_cache_find(CUdeviceptr ptr, CUdeviceptr *start, size_t *bytes)
{
    pthread_mutex_lock(&allocations_lock);
    const struct driver_allocation *allocation = allocation_holding(ptr);
    enum block_found found = allocation ? FOUND_FREED : FOUND_NOTHING;
    if (allocation && allocation->state == ALLOCATION_LIVE &&
        ptr - allocation_address(allocation) < allocation->requested_bytes) {
        found = FOUND_LIVE;
        *start = allocation_address(allocation);
        *bytes = allocation->requested_bytes;
    }
    pthread_mutex_unlock(&allocations_lock);
    return found;
}

void block_cache_never_reuse(CUdeviceptr ptr)
{
    pthread_mutex_lock(&allocations_lock);
    struct driver_allocation *allocation = allocation_holding(ptr);
    if (allocation)
        allocation->never_reuse = true;
    pthread_mutex_unlock(&allocations_lock);
}

uint64_t block_cache_add_to_dump(CUdevice device, struct dump *dump)
{
    uint64_t mapped_bytes = 0;
    pthread_mutex_lock(&allocations_lock);
    for (const struct driver_allocation *allocation = allocation_from(0); allocation;
         allocation = allocation_from(allocation_address(allocation) + 1)) {
        if (allocation->cache->kind != CALL_DEVICE || allocation->cache->record->context.device != device)
            continue;
        mapped_bytes += allocation_bytes(allocation);
        if (allocation->state == ALLOCATION_LIVE)
            dump_add(dump, allocation->tag, allocation->requested_bytes);
    }
    pthread_mutex_unlock(&allocations_lock);
    return mapped_bytes;
}

uint64_t block_cache_idle_bytes(CUdevice device)
{
    uint64_t bytes = 0;
    pthread_mutex_lock(&allocations_lock);
    for (const struct context_record *record = records_first(); record; record = record->next)
        bytes += record->context.device == device ? record->device_cache.idle_bytes : 0;
    pthread_mutex_unlock(&allocations_lock);
    return bytes;
}

bool block_cache_release_all(bool pinned_too)
{
    bool released = false;
    for (struct context_record *record = records_first(); record; record = record->next) {
        released |= release_down_to(&record->device_cache, 0);
        released |= pinned_too && release_down_to(&record->pinned_cache, 0);
    }
    return released;
}
