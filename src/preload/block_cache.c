#include "preload/block_cache.h"

#include "base/host.h"
#include "base/process.h"
#include "preload/block_policy.h"
#include "preload/captures.h"
#include "preload/real.h"
#include "preload/wholes.h"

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

static bool release(struct block_cache *cache, struct whole *surplus)
{
    if (!surplus)
        return false;
    struct visit visit;
    bool alive = !process_is_over() && context_enter(&cache->site->context, &visit) == FOREBAY_OK;
    while (surplus) {
        struct whole *whole = surplus;
        surplus = whole->older;
        if (alive)
            (cache->kind == CALL_DEVICE ? free_device : free_pinned)(whole_address(whole), NULL);
        host_free(whole, sizeof *whole);
    }
    if (alive)
        context_leave(&visit);
    return true;
}

static bool release_down_to(struct block_cache *cache, uint64_t keep_bytes)
{
    pthread_mutex_lock(&wholes_lock);
    struct whole *surplus = wholes_take_surplus(cache, keep_bytes);
    pthread_mutex_unlock(&wholes_lock);
    return release(cache, surplus);
}

/* A trace describes device memory, so it leaves pinned blocks out. */
static void trace(const struct block_cache *cache, enum trace_action action, CUdeviceptr ptr, uint64_t bytes)
{
    if (service_trace && cache->kind == CALL_DEVICE)
        trace_write(service_trace, action, ptr, bytes, FOREBAY_STREAM_LEGACY);
}

void block_cache_close(struct block_cache *cache)
{
    pthread_mutex_lock(&wholes_lock);
    struct whole *surplus = wholes_take_surplus(cache, 0);
    wholes_drop_all(cache);
    pthread_mutex_unlock(&wholes_lock);
    release(cache, surplus);
}

/* Releasing a block waits for the device, and a program may count on an allocation not to. So with work in
 * flight the surplus stays until the next free. */
static void make_room(struct block_cache *cache, uint64_t keep_bytes)
{
    if (!captures_exclude())
        return;
    bool idle = site_is_idle(cache->site);
    captures_admit();
    if (idle)
        release_down_to(cache, keep_bytes);
}

/* Asks the driver for size bytes, or failing that for no more than the request needs. */
static CUresult new_whole(struct block_cache *cache, uint64_t size, uint64_t needed, struct whole **made)
{
    CUdeviceptr address = 0;
    struct whole *whole = host_alloc(sizeof *whole);
    if (!whole)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = driver_alloc(cache->kind, &address, size);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && size > needed) {
        size = needed;
        result = driver_alloc(cache->kind, &address, size);
    }
    if (result) {
        host_free(whole, sizeof *whole);
        return result;
    }
    whole->cache = cache;
    whole->by_address.block = (struct block){.address = address, .bytes = size};
    *made = whole;
    return CUDA_SUCCESS;
}

static CUresult grow(struct block_cache *cache, uint64_t bytes, CUdeviceptr *ptr)
{
    uint64_t needed = policy_needed_bytes(bytes);
    uint64_t limit = cache->kind == CALL_DEVICE
                         ? option_size_bytes(service_options.limit, cache->site->total_bytes, UINT64_MAX)
                         : UINT64_MAX;
    pthread_mutex_lock(&wholes_lock);
    uint64_t room = excess(limit, cache->mapped_bytes + cache->asked_bytes);
    uint64_t size = policy_new_bytes(cache, bytes) <= room ? policy_new_bytes(cache, bytes) : needed;
    uint64_t keep_bytes = excess(policy_mapped_bytes(cache, bytes), size);
    bool has_surplus = cache->idle_bytes && cache->mapped_bytes > keep_bytes;
    cache->asked_bytes += size <= room ? size : 0;
    pthread_mutex_unlock(&wholes_lock);
    if (size > room)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (has_surplus)
        make_room(cache, keep_bytes);

    struct whole *whole = NULL;
    CUresult result = new_whole(cache, size, needed, &whole);
    pthread_mutex_lock(&wholes_lock);
    cache->asked_bytes -= size;
    if (whole) {
        whole_add(whole, bytes);
        *ptr = whole_address(whole);
    }
    pthread_mutex_unlock(&wholes_lock);
    return result;
}

CUresult block_cache_alloc(struct block_cache *cache, size_t bytes, CUdeviceptr *ptr)
{
    if (bytes > WHOLE_LARGEST_BYTES)
        return driver_alloc(cache->kind, ptr, bytes);
    bool capturing = captures_open(); /* then it is for the driver to allow the call, or not */
    pthread_mutex_lock(&wholes_lock);
    struct whole *reused = capturing ? NULL : wholes_take_best_fit(cache, bytes);
    if (reused)
        *ptr = whole_address(reused);
    pthread_mutex_unlock(&wholes_lock);
    CUresult result = reused ? CUDA_SUCCESS : grow(cache, bytes, ptr);
    if (!result || result == CUDA_ERROR_OUT_OF_MEMORY)
        trace(cache, result ? TRACE_FAILURE : TRACE_ALLOCATE, result ? 0 : *ptr, bytes);
    if (!result)
        tally(cache->kind, reused ? REUSED : capturing ? PASSED_ON : SERVED);
    return result;
}

/* The record goes first: the driver may give the address to another thread as soon as it has it back. */
static CUresult unlock_and_hand_over(struct whole *whole, CUresult (*call)(CUdeviceptr, CUstream),
                                     CUstream stream)
{
    struct block_cache *cache = whole->cache;
    whole_forget(whole);
    pthread_mutex_unlock(&wholes_lock);
    tally(cache->kind, PASSED_ON);
    trace(cache, TRACE_FREE, whole_address(whole), whole->requested_bytes);
    CUresult result = call(whole_address(whole), stream);
    if (result)
        trace(cache, TRACE_ALLOCATE, whole_address(whole), whole->requested_bytes);
    pthread_mutex_lock(&wholes_lock);
    if (result && !cache->site->closed)
        whole_add(whole, whole->requested_bytes);
    else
        host_free(whole, sizeof *whole);
    pthread_mutex_unlock(&wholes_lock);
    return result;
}

/* Returns the live block that starts at ptr, with the lock held; or else NULL, and whether ptr is known. */
static struct whole *lock_live(CUdeviceptr ptr, bool *known, CUresult *result)
{
    pthread_mutex_lock(&wholes_lock);
    struct whole *whole = whole_holding(ptr);
    *known = whole && whole_address(whole) == ptr;
    if (*known && whole->state == WHOLE_LIVE)
        return whole;
    pthread_mutex_unlock(&wholes_lock);
    *result = CUDA_ERROR_INVALID_VALUE; /* freed twice */
    return NULL;
}

bool block_cache_hand_over(CUdeviceptr ptr, CUresult (*call)(CUdeviceptr, CUstream), CUstream stream,
                           CUresult *result)
{
    bool known = false;
    struct whole *whole = lock_live(ptr, &known, result);
    if (whole)
        *result = unlock_and_hand_over(whole, call, stream);
    return known;
}

static CUresult wait_for_users(struct block_cache *cache)
{
    uint64_t devices = cache->site->peer_devices;
    const struct site *callers = site_current();
    if (callers && callers != cache->site) /* a copy on its streams reaches the block without peer access */
        devices |= (uint64_t)1 << callers->context.device;
    if (cache->kind == CALL_PINNED) {
        sites_find_running(); /* every context can reach the block, even one that has never allocated */
        devices = UINT64_MAX;
    }
    CUresult result = site_wait(cache->site);
    return result ? result : site_wait_for_others(cache->site, devices);
}

bool block_cache_free(enum call_kind kind, CUdeviceptr ptr, CUresult *result)
{
    CUresult (*driver_free)(CUdeviceptr, CUstream) = kind == CALL_DEVICE ? free_device : free_pinned;
    bool known = false;
    struct whole *whole = lock_live(ptr, &known, result);
    if (!whole)
        return known;
    struct block_cache *cache = whole->cache;
    if (cache->kind != kind || whole->never_reuse || whole_bytes(whole) > cache->site->cache_limit_bytes ||
        process_is_over() || !captures_exclude()) {
        *result = unlock_and_hand_over(whole, driver_free, NULL);
        return true;
    }
    whole->state = WHOLE_WAITING;
    pthread_mutex_unlock(&wholes_lock);

    *result = wait_for_users(cache);
    captures_admit();
    if (*result)
        release_down_to(cache, 0); /* the context is broken, and its allocations must now fail too */
    else
        trace(cache, TRACE_FREE, whole_address(whole), whole->requested_bytes);

    pthread_mutex_lock(&wholes_lock);
    if (whole->state == WHOLE_GONE) {
        pthread_mutex_unlock(&wholes_lock);
        host_free(whole, sizeof *whole);
    } else if (*result) {
        *result = unlock_and_hand_over(whole, driver_free, NULL);
    } else {
        whole_keep(whole);
        struct whole *surplus = wholes_take_surplus(cache, policy_mapped_bytes(cache, 0));
        pthread_mutex_unlock(&wholes_lock);
        release(cache, surplus);
        tally(kind, SERVED);
    }
    return true;
}

enum block_found block_cache_find(CUdeviceptr ptr, CUdeviceptr *start, size_t *bytes)
{
    pthread_mutex_lock(&wholes_lock);
    const struct whole *whole = whole_holding(ptr);
    enum block_found found = whole ? FOUND_FREED : FOUND_NOTHING;
    if (whole && whole->state == WHOLE_LIVE && ptr - whole_address(whole) < whole->requested_bytes) {
        found = FOUND_LIVE;
        *start = whole_address(whole);
        *bytes = whole->requested_bytes;
    }
    pthread_mutex_unlock(&wholes_lock);
    return found;
}

void block_cache_never_reuse(CUdeviceptr ptr)
{
    pthread_mutex_lock(&wholes_lock);
    struct whole *whole = whole_holding(ptr);
    if (whole)
        whole->never_reuse = true;
    pthread_mutex_unlock(&wholes_lock);
}

uint64_t block_cache_idle_bytes(CUdevice device)
{
    uint64_t bytes = 0;
    pthread_mutex_lock(&wholes_lock);
    for (const struct site *site = sites_first(); site; site = site->next)
        bytes += site->context.device == device ? site->device_cache.idle_bytes : 0;
    pthread_mutex_unlock(&wholes_lock);
    return bytes;
}

bool block_cache_release_all(void)
{
    bool released = false;
    for (struct site *site = sites_first(); site; site = site->next) {
        released |= release_down_to(&site->device_cache, 0);
        released |= release_down_to(&site->pinned_cache, 0);
    }
    return released;
}
