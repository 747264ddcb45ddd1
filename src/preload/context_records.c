#include "preload/context_records.h"

#include "base/host.h"
#include "preload/real.h"
#include "preload/service.h"

#include <pthread.h>

/* Small enough that a process which has freed its memory is little in the way of the others on its GPU. */
#define DEFAULT_CACHE_PERCENT 2
/* These take about 100 us: enough for an event to pass through an idle GPU, and less than one cuMemAlloc. */
#define IDLE_QUERIES 300

static pthread_mutex_t opening_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(struct context_record *) records; /* Every link of the list is changed under opening_lock. */
/* Records that have left the list. Other threads may still point to them, so they are kept, and this chain
 * shows a leak checker that they are not lost. */
static struct context_record *ended_records;
atomic_bool records_have_replaced;

struct context_record *records_first(void)
{
    return atomic_load(&records);
}

static struct context_record *find_open(unsigned long long context_id)
{
    for (struct context_record *record = records_first(); record; record = record->next)
        if (record->context.id == context_id && !record->closed)
            return record;
    return NULL;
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

static struct context_record *make_record(unsigned long long context_id)
{
    struct context context = {.id = context_id};
    size_t total_bytes = 0;
    if (driver.cuCtxGetCurrent(&context.handle) || driver.cuCtxGetDevice(&context.device) ||
        context.device >= MOST_SERVED_DEVICES || driver.cuDeviceTotalMem(&total_bytes, context.device))
        return NULL;
    context.primary = is_primary(&context);
    if (!context.primary && current_is_green())
        return NULL;
    struct context_record *record = host_alloc(sizeof *record);
    if (!record)
        return NULL;
    record->context = context;
    record->total_bytes = total_bytes;
    record->cache_limit_bytes = option_size_bytes(service_options.cache_limit, total_bytes,
                                                  total_bytes / 100 * DEFAULT_CACHE_PERCENT);
    record->sample_bytes = options_sample_bytes(&service_options, total_bytes);
    if (service_trace)
        record->trace_options = trace_number_options(&service_options, context.device, total_bytes);
    record->device_cache = (struct block_cache){.record = record, .kind = CALL_DEVICE};
    record->pinned_cache = (struct block_cache){.record = record, .kind = CALL_PINNED};
    return record;
}

/* The same handle with a new id means that the old context ended through a call that has no hook. */
static void mark_replaced(const struct context *newer)
{
    for (struct context_record *old = records_first(); old; old = old->next) {
        if (old->context.handle == newer->handle && old->context.id != newer->id) {
            atomic_store(&old->replaced, true);
            atomic_store(&records_have_replaced, true);
        }
    }
}

static NOINLINE struct context_record *open_record(unsigned long long context_id)
{
    pthread_mutex_lock(&opening_lock);
    struct context_record *record = find_open(context_id);
    if (!record && (record = make_record(context_id))) {
        mark_replaced(&record->context);
        record->next = records_first();
        atomic_store(&records, record);
    }
    pthread_mutex_unlock(&opening_lock);
    return record;
}

void records_remove(struct context_record *record)
{
    pthread_mutex_lock(&opening_lock);
    _Atomic(struct context_record *) *link = &records;
    while (*link && *link != record)
        link = &(*link)->next;
    if (*link) {
        atomic_store(link, record->next);
        record->next_ended = ended_records;
        ended_records = record;
    }
    pthread_mutex_unlock(&opening_lock);
}

struct context_record *record_current(void)
{
    unsigned long long context_id = 0;
    if (driver.cuCtxGetId(NULL, &context_id))
        return NULL;
    struct context_record *record = find_open(context_id);
    return likely(record) ? record : open_record(context_id);
}

struct context_record *record_of_primary(CUdevice device)
{
    struct context_record *record = records_first();
    while (record && (record->closed || !record->context.primary || record->context.device != device))
        record = record->next;
    return record;
}

struct context_record *record_of(CUcontext context)
{
    if (driver.cuCtxPushCurrent(context))
        return NULL;
    struct context_record *record = record_current();
    driver.cuCtxPopCurrent(&context);
    return record;
}

void records_find_running(void)
{
    int count = 0;
    driver.cuDeviceGetCount(&count);
    for (CUdevice device = 0; device < count; device++) {
        CUcontext primary = NULL;
        if (record_of_primary(device) || !retain_if_running(device, &primary))
            continue;
        record_of(primary);
        real.cuDevicePrimaryCtxRelease_v2(device);
    }
}

CUresult record_wait(struct context_record *record)
{
    unsigned long long current_id = 0;
    if (likely(!driver.cuCtxGetId(NULL, &current_id) && current_id == record->context.id))
        return driver.cuCtxSynchronize();
    struct visit visit;
    if (record->closed || context_enter(&record->context, &visit))
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    CUresult result = driver.cuCtxSynchronize();
    context_leave(&visit);
    return result;
}

CUresult record_wait_for_others(const struct context_record *record, uint64_t devices)
{
    for (struct context_record *other = devices ? records_first() : NULL; other; other = other->next) {
        if (other == record || other->closed || !(devices >> other->context.device & 1))
            continue;
        CUresult result = record_wait(other);
        if (result && result != CUDA_ERROR_CONTEXT_IS_DESTROYED)
            return result;
    }
    return CUDA_SUCCESS;
}

bool record_is_idle(struct context_record *record)
{
    CUevent event = NULL;
    if (!driver.cuCtxRecordEvent || driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING))
        return false;
    CUresult result = driver.cuCtxRecordEvent(record->context.handle, event);
    if (!result)
        result = driver.cuEventQuery(event);
    for (int i = 0; result == CUDA_ERROR_NOT_READY && i < IDLE_QUERIES; i++)
        result = driver.cuEventQuery(event);
    driver.cuEventDestroy(event);
    return result == CUDA_SUCCESS;
}
