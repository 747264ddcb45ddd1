/* Contexts by id, and the primary ones that this process has retained. */
#include "driver/context.h"

#include "base/error.h"

#include <pthread.h>

#define MOST_DEVICES 256

static pthread_mutex_t primaries_lock = PTHREAD_MUTEX_INITIALIZER;
static struct context primaries[MOST_DEVICES]; /* by device; a null handle until it is retained */

bool context_is_alive(const struct context *context)
{
    unsigned long long id = 0;
    return driver.cuCtxGetId(context->handle, &id) == CUDA_SUCCESS && id == context->id;
}

static struct context known_primary(int device)
{
    pthread_mutex_lock(&primaries_lock);
    struct context known = primaries[device];
    pthread_mutex_unlock(&primaries_lock);
    return known;
}

static forebay_status retain_primary(int device, struct context *context)
{
    if (device >= 0 && device < MOST_DEVICES) {
        *context = known_primary(device);
        if (context->handle && context_is_alive(context))
            return FOREBAY_OK;
    }
    int count = 0;
    forebay_status status = DRIVER(cuDeviceGetCount, &count);
    if (status)
        return status;
    if (device < 0 || device >= count || device >= MOST_DEVICES)
        return fail(FOREBAY_E_NO_DEVICE, "there is no device %d; this process sees %d", device, count);

    /* Retaining is also what starts a primary context again after a reset. */
    *context = (struct context){.primary = true};
    status = DRIVER(cuDeviceGet, &context->device, device);
    if (!status)
        status = DRIVER(cuDevicePrimaryCtxRetain, &context->handle, context->device);
    if (!status)
        status = DRIVER(cuCtxGetId, context->handle, &context->id);
    if (status)
        return status;
    pthread_mutex_lock(&primaries_lock);
    primaries[device] = *context;
    pthread_mutex_unlock(&primaries_lock);
    return FOREBAY_OK;
}

static bool primary_is_active(CUdevice device)
{
    unsigned flags = 0;
    int active = 0;
    return driver.cuDevicePrimaryCtxGetState(device, &flags, &active) == CUDA_SUCCESS && active;
}

static bool is_stopped_primary(CUcontext handle, int device)
{
    CUcontext primary = NULL;
    if (primary_is_active(device) || driver.cuDevicePrimaryCtxRetain(&primary, device) != CUDA_SUCCESS)
        return false;
    if (primary != handle)
        driver.cuDevicePrimaryCtxRelease(device);
    return primary == handle;
}

/* A reset leaves a primary context current but stopped, and the driver no longer says whose it is. */
static forebay_status restart_current(CUcontext handle, struct context *context)
{
    int count = 0;
    forebay_status status = DRIVER(cuDeviceGetCount, &count);
    if (status)
        return status;
    for (int device = 0; device < count && device < MOST_DEVICES; device++)
        if (known_primary(device).handle == handle)
            return retain_primary(device, context);
    for (int device = 0; device < count && device < MOST_DEVICES; device++)
        if (!known_primary(device).handle && is_stopped_primary(handle, device))
            return retain_primary(device, context);
    return fail(FOREBAY_E_CONTEXT_LOST, "this thread's current context has been destroyed");
}

forebay_status context_current(struct context *context)
{
    *context = (struct context){0};
    forebay_status status = driver_load();
    if (!status)
        status = DRIVER(cuCtxGetCurrent, &context->handle);
    if (status)
        return status;
    if (!context->handle)
        return retain_primary(0, context);

    CUresult result = driver.cuCtxGetId(context->handle, &context->id);
    if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_INVALID_CONTEXT)
        return restart_current(context->handle, context);
    status = result ? driver_fail(result, "cuCtxGetId") : DRIVER(cuCtxGetDevice, &context->device);
    if (status || context->device >= MOST_DEVICES)
        return status;

    /* A program that makes its own contexts must not get a primary one as well. */
    struct context primary = known_primary(context->device);
    bool is_known = primary.handle == context->handle && primary.id == context->id;
    if (!is_known && (!primary.handle || primary.handle == context->handle) &&
        primary_is_active(context->device))
        status = retain_primary(context->device, &primary);
    context->primary = primary.handle == context->handle;
    return status;
}

forebay_status context_primary(int device, struct context *context)
{
    forebay_status status = device == FOREBAY_CURRENT_DEVICE ? context_current(context) : driver_load();
    if (status || (device == FOREBAY_CURRENT_DEVICE && context->primary))
        return status;
    return retain_primary(device == FOREBAY_CURRENT_DEVICE ? context->device : device, context);
}

forebay_status context_of_stream(CUstream stream, CUcontext *handle)
{
    void *green = NULL;
    return driver_status(driver.get_stream_contexts ? driver.get_stream_contexts(stream, handle, &green)
                                                    : driver.cuStreamGetCtx(stream, handle),
                         "cuStreamGetCtx");
}

bool device_lacks_a_peer(CUdevice device)
{
    int count = 0;
    int reaches = 1;
    driver.cuDeviceGetCount(&count);
    for (CUdevice other = 0; other < count && reaches; other++)
        if (other != device)
            driver.cuDeviceCanAccessPeer(&reaches, other, device);
    return !reaches;
}

forebay_status context_enter(const struct context *context, struct visit *visit)
{
    unsigned long long id = 0;
    CUresult result = driver.cuCtxGetId(context->handle, &id);
    if (result && result != CUDA_ERROR_CONTEXT_IS_DESTROYED && result != CUDA_ERROR_INVALID_CONTEXT)
        return driver_fail(result, "cuCtxGetId");
    if (result || id != context->id)
        return fail(FOREBAY_E_CONTEXT_LOST, "the context on device %d has been reset or destroyed",
                    context->device);
    CUcontext current = NULL;
    forebay_status status = DRIVER(cuCtxGetCurrent, &current);
    if (status)
        return status;
    *visit = (struct visit){.pushed = current != context->handle, .mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    if (visit->pushed)
        status = DRIVER(cuCtxPushCurrent, context->handle);
    if (status)
        return status;
    status = DRIVER(cuThreadExchangeStreamCaptureMode, &visit->mode);
    if (status && visit->pushed)
        driver.cuCtxPopCurrent(&current);
    return status;
}

void context_leave(struct visit *visit)
{
    CUcontext left = NULL;
    driver.cuThreadExchangeStreamCaptureMode(&visit->mode);
    if (visit->pushed)
        driver.cuCtxPopCurrent(&left);
}
