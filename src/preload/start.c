/* Starts the service at the first hooked call after cuInit, and prints the summary when the process ends. */
#include "preload/start.h"

#include "base/process.h"
#include "preload/pools.h"
#include "preload/real.h"
#include "preload/tally.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* The program's last release of a primary context must still end it, so our pools hold no reference. */
static CUresult borrow_primary(CUcontext *context, CUdevice device)
{
    CUresult result = real.cuDevicePrimaryCtxRetain(context, device);
    return result ? result : real.cuDevicePrimaryCtxRelease_v2(device);
}

static CUresult return_primary(CUdevice device)
{
    (void)device;
    return CUDA_SUCCESS;
}

/* The pools' own calls go to the driver and never come back to a hook. */
static CUresult resolve_for_pools(const char *name, void **address, int version, cuuint64_t flags,
                                  CUdriverProcAddressQueryResult *status)
{
    CUresult result = real.cuGetProcAddress_v2(name, address, version, flags, status);
    if (strcmp(name, "cuDevicePrimaryCtxRetain") == 0)
        *address = (void *)borrow_primary;
    if (strcmp(name, "cuDevicePrimaryCtxRelease") == 0)
        *address = (void *)return_primary;
    return result;
}

/* The child cannot use CUDA, and another thread may have held one of our locks. */
static void stop_in_child(void)
{
    atomic_store(&service_state, SERVICE_OFF);
}

/* Returns why it cannot serve, or NULL. */
static const char *prepare(void)
{
    if (options_load(&service_options, NULL))
        return forebay_last_error();
    if (service_objection(&service_options))
        return service_objection(&service_options);
    if (!real.cuGetProcAddress_v2)
        return "the driver is older than CUDA 12";
    driver_set_resolver(resolve_for_pools);
    forebay_status status = driver_load();
    if (!status && service_options.trace[0])
        status = trace_writer_open(service_options.trace, &service_trace);
    if (!status)
        status = dump_prepare(service_options.oom_dump);
    if (!status)
        status = tally_start();
    return status ? forebay_last_error() : NULL;
}

static void start_once(void)
{
    const char *obstacle = prepare();
    if (obstacle)
        service_say("%s; every call goes to the driver", obstacle);
    pthread_atfork(NULL, NULL, stop_in_child);
    atomic_store(&service_state, obstacle ? SERVICE_OFF : SERVICE_ON);
}

bool service_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CUcontext current = NULL;
    if (atomic_load(&service_state) == SERVICE_OFF || process_is_over())
        return false;
    if (!real.cuCtxGetCurrent || real.cuCtxGetCurrent(&current) != CUDA_SUCCESS)
        return false; /* the program has not called cuInit */
    pthread_once(&once, start_once);
    return atomic_load(&service_state) == SERVICE_ON;
}

/* A user most needs to hear of a process that loaded the driver and yet reached no hook. */
static void print_if_bypassed(void)
{
    const char *conf = getenv("FOREBAY_CONF");
    if (!conf || getenv(SUMMARY_FOLDER_VARIABLE) || !real_ready())
        return;
    if (options_load(&service_options, NULL))
        service_say("%s", forebay_last_error());
    else if (service_options.summary)
        tally_print_empty();
}

__attribute__((destructor)) static void finish(void)
{
    int state = atomic_load(&service_state);
    if (state == SERVICE_UNSTARTED)
        print_if_bypassed();
    if (state != SERVICE_ON || !tally_summary)
        return;
    pools_tally_peaks();
    tally_finish();
}
