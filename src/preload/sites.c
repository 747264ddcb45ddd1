/* Sites, and the hooks on the calls that end a context or open it to a peer. */
#include "preload/sites.h"

#include "base/host.h"
#include "base/process.h"
#include "preload/captures.h"
#include "preload/pools.h"
#include "preload/real.h"
#include "preload/service.h"

#include <pthread.h>

/* Small enough that a process which has freed its memory is little in the way of the others on its GPU. */
#define DEFAULT_CACHE_PERCENT 2
/* Some 100 us of queries: what an event needs to pass through an idle GPU, and less than one cuMemAlloc. */
#define IDLE_QUERIES 300

static pthread_mutex_t opening_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(struct site *) sites; /* changed under opening_lock */

struct site *sites_first(void)
{
    return atomic_load(&sites);
}

static struct site *find_open(unsigned long long context_id)
{
    for (struct site *site = sites_first(); site; site = site->next)
        if (site->context.id == context_id && !site->closed)
            return site;
    return NULL;
}

static void close_site(struct site *site)
{
    if (atomic_exchange(&site->closed, true))
        return;
    block_cache_close(&site->device_cache);
    block_cache_close(&site->pinned_cache);
    pools_close_site(site);
}

static void forget_context(const struct site *site)
{
    captures_forget(site->context.id);
    pools_lose_site(site);
}

static bool retain_if_running(CUdevice device, CUcontext *primary)
{
    unsigned flags = 0;
    int active = 0;
    return !driver.cuDevicePrimaryCtxGetState(device, &flags, &active) && active &&
           !real.cuDevicePrimaryCtxRetain(primary, device);
}

static bool is_primary(const struct context *context)
{
    CUcontext primary = NULL;
    if (!retain_if_running(context->device, &primary))
        return false;
    real.cuDevicePrimaryCtxRelease_v2(context->device);
    return primary == context->handle;
}

/* A green context's memory is its primary's, and a wait for it covers only its own share of the work. */
static bool current_is_green(void)
{
    void *green = NULL;
    return real.cuStreamGetGreenCtx && real.cuStreamGetGreenCtx(NULL, &green) == CUDA_SUCCESS && green;
}

static struct site *make_site(unsigned long long context_id)
{
    struct context context = {.id = context_id};
    size_t total_bytes = 0;
    if (driver.cuCtxGetCurrent(&context.handle) || driver.cuCtxGetDevice(&context.device) ||
        context.device >= SITE_MOST_DEVICES || driver.cuDeviceTotalMem(&total_bytes, context.device))
        return NULL;
    context.primary = is_primary(&context);
    if (!context.primary && current_is_green())
        return NULL;
    struct site *site = host_alloc(sizeof *site);
    if (!site)
        return NULL;
    site->context = context;
    site->total_bytes = total_bytes;
    site->cache_limit_bytes = option_size_bytes(service_options.cache_limit, total_bytes,
                                                total_bytes / 100 * DEFAULT_CACHE_PERCENT);
    site->device_cache = (struct block_cache){.site = site, .kind = CALL_DEVICE};
    site->pinned_cache = (struct block_cache){.site = site, .kind = CALL_PINNED};
    return site;
}

static NOINLINE struct site *open_site(unsigned long long context_id)
{
    pthread_mutex_lock(&opening_lock);
    struct site *site = find_open(context_id);
    if (!site && (site = make_site(context_id))) {
        site->next = sites_first();
        atomic_store(&sites, site);
    }
    pthread_mutex_unlock(&opening_lock);

    /* The same handle with a new id: the old context ended by a call that has no hook. */
    for (struct site *old = site ? site->next : NULL; old; old = old->next) {
        if (old->context.handle == site->context.handle && old->context.id != context_id) {
            close_site(old);
            forget_context(old);
        }
    }
    return site;
}

struct site *site_current(void)
{
    unsigned long long context_id = 0;
    if (driver.cuCtxGetId(NULL, &context_id))
        return NULL;
    struct site *site = find_open(context_id);
    return likely(site) ? site : open_site(context_id);
}

static struct site *primary_site(CUdevice device)
{
    struct site *site = sites_first();
    while (site && (site->closed || !site->context.primary || site->context.device != device))
        site = site->next;
    return site;
}

static struct site *site_of(CUcontext context)
{
    if (driver.cuCtxPushCurrent(context))
        return NULL;
    struct site *site = site_current();
    driver.cuCtxPopCurrent(&context);
    return site;
}

void sites_find_running(void)
{
    int count = 0;
    driver.cuDeviceGetCount(&count);
    for (CUdevice device = 0; device < count; device++) {
        CUcontext primary = NULL;
        if (primary_site(device) || !retain_if_running(device, &primary))
            continue;
        site_of(primary);
        real.cuDevicePrimaryCtxRelease_v2(device);
    }
}

CUresult site_wait(struct site *site)
{
    unsigned long long current_id = 0;
    if (likely(!driver.cuCtxGetId(NULL, &current_id) && current_id == site->context.id))
        return driver.cuCtxSynchronize();
    struct visit visit;
    if (site->closed || context_enter(&site->context, &visit))
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    CUresult result = driver.cuCtxSynchronize();
    context_leave(&visit);
    return result;
}

CUresult site_wait_for_others(const struct site *site, uint64_t devices)
{
    for (struct site *other = devices ? sites_first() : NULL; other; other = other->next) {
        if (other == site || other->closed || !(devices >> other->context.device & 1))
            continue;
        CUresult result = site_wait(other);
        if (result && result != CUDA_ERROR_CONTEXT_IS_DESTROYED)
            return result;
    }
    return CUDA_SUCCESS;
}

bool site_is_idle(struct site *site)
{
    CUevent event = NULL;
    if (!driver.cuCtxRecordEvent || driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING))
        return false;
    CUresult result = driver.cuCtxRecordEvent(site->context.handle, event);
    if (!result)
        result = driver.cuEventQuery(event);
    for (int i = 0; result == CUDA_ERROR_NOT_READY && i < IDLE_QUERIES; i++)
        result = driver.cuEventQuery(event);
    driver.cuEventDestroy(event);
    return result == CUDA_SUCCESS;
}

/* The site closes first: once the driver has freed the blocks, it may give their addresses to anyone.
 * Should the call then fail, the live blocks are still whole allocations, which the driver will free. */
static void before_end(struct site *site)
{
    if (site)
        close_site(site);
}

static CUresult after_end(CUresult result, const struct site *site)
{
    if (!result && site)
        forget_context(site);
    return result;
}

static CUresult destroy(CUresult (*call)(CUcontext), CUcontext context)
{
    struct site *site = sites_first();
    while (site && (site->closed || site->context.handle != context))
        site = site->next;
    before_end(site);
    return after_end(call(context), site);
}

static CUresult reset(CUresult (*call)(CUdevice), CUdevice device)
{
    struct site *site = primary_site(device);
    before_end(site);
    return after_end(call(device), site);
}

/* Only the last release ends the context, and only the driver knows which that is. */
static CUresult release(CUresult (*call)(CUdevice), CUdevice device)
{
    CUresult result = call(device);
    struct site *site = result || process_is_over() ? NULL : primary_site(device);
    if (!site || context_is_alive(&site->context))
        return result;
    close_site(site);
    return after_end(result, site);
}

CUresult hook_cuCtxDestroy(CUcontext context)
{
    return destroy(real.cuCtxDestroy, context);
}

CUresult hook_cuCtxDestroy_v2(CUcontext context)
{
    return destroy(real.cuCtxDestroy_v2, context);
}

CUresult hook_cuDevicePrimaryCtxReset(CUdevice device)
{
    return reset(real.cuDevicePrimaryCtxReset, device);
}

CUresult hook_cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    return reset(real.cuDevicePrimaryCtxReset_v2, device);
}

CUresult hook_cuDevicePrimaryCtxRelease(CUdevice device)
{
    return release(real.cuDevicePrimaryCtxRelease, device);
}

CUresult hook_cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    return release(real.cuDevicePrimaryCtxRelease_v2, device);
}

CUresult hook_cuCtxEnablePeerAccess(CUcontext owner, unsigned flags)
{
    CUresult result = real.cuCtxEnablePeerAccess(owner, flags);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && block_cache_release_all())
        result = real.cuCtxEnablePeerAccess(owner, flags);
    struct site *peer = result || process_is_over() ? NULL : site_current();
    struct site *site = peer ? site_of(owner) : NULL;
    if (!site)
        return result;
    atomic_fetch_or(&site->peer_devices, (uint64_t)1 << peer->context.device);
    return pools_admit_peer(site, peer->context.device);
}
