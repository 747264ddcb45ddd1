/* Finds the driver's library, and fills the table of calls through its cuGetProcAddress_v2. */
#include "driver/driver.h"

#include "base/error.h"
#include "base/process.h"
#include "base/words.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CUDA_LIBRARY "libcuda.so.1"
#define SIM_LIBRARY "libforebay_sim.so"
#define CONTEXT_FENCE_VERSION 12050
#define EDGE_DATA_VERSION 12030
#define GREEN_STREAM_VERSION 12050
#define OPEN_FLAGS (RTLD_NOW | RTLD_LOCAL)
#ifndef FOREBAY_BIN_TO_LIB
#define FOREBAY_BIN_TO_LIB "../lib"
#endif

struct driver driver;

static pthread_mutex_t load_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool loaded;                         /* publishes driver */
static PFN_cuGetProcAddress_v12000 given_resolver; /* under load_lock */

static const struct call {
    const char *name;
    int version;
    size_t offset;
} calls[] = {
#define CALL_ROW(name, version) {#name, version, offsetof(struct driver, name)},
    DRIVER_CALLS(CALL_ROW)
#undef CALL_ROW
};

/* The folder of the file that holds this code: libforebay.so, or a program that has it linked in. */
static bool find_own_folder(char folder[PATH_MAX])
{
    Dl_info info;
    struct link_map *self = NULL;
    if (!dladdr1(&loaded, &info, (void **)&self, RTLD_DL_LINKMAP))
        return false;
    if (self->l_name[0]) /* the loader made this absolute, so a change of directory does not matter */
        return dlinfo(self, RTLD_DI_ORIGIN, folder) == 0;
    if (!realpath("/proc/self/exe", folder))
        return false;
    *strrchr(folder, '/') = '\0';
    return true;
}

/* One that is loaded already, then ours, then whichever the loader finds. */
static void *open_sim(void)
{
    static const char *const places[] = {".", "../lib", FOREBAY_BIN_TO_LIB};
    char folder[PATH_MAX];
    char path[PATH_MAX];
    void *library = dlopen(SIM_LIBRARY, OPEN_FLAGS | RTLD_NOLOAD);
    if (library)
        return library;
    bool has_folder = find_own_folder(folder);
    for (size_t i = 0; has_folder && i < COUNT_OF(places); i++) {
        int length = snprintf(path, sizeof path, "%s/%s/" SIM_LIBRARY, folder, places[i]);
        if (length < PATH_MAX && access(path, F_OK) == 0)
            return dlopen(path, OPEN_FLAGS);
    }
    return dlopen(SIM_LIBRARY, OPEN_FLAGS);
}

static forebay_status open_library(struct driver *table)
{
    const char *choice = getenv("FOREBAY_DRIVER");
    if (!choice)
        choice = "";
    struct slice word = slice_trim(slice_of(choice));
    if (!slice_length(word) || word_index(word, "cuda") == 0) {
        table->library = dlopen(CUDA_LIBRARY, OPEN_FLAGS);
        if (!table->library)
            return fail(
                FOREBAY_E_NO_DEVICE,
                "no NVIDIA driver library (%s); install the driver, or set FOREBAY_DRIVER=sim to run on "
                "the simulated one",
                dlerror());
    } else if (word_index(word, "sim") == 0) {
        table->library = open_sim();
        if (!table->library)
            return fail(FOREBAY_E_NO_DEVICE, "cannot load the simulated driver: %s", dlerror());
    } else {
        table->library = dlopen(choice, OPEN_FLAGS);
        if (!table->library)
            return fail(FOREBAY_E_NO_DEVICE,
                        "FOREBAY_DRIVER is not cuda, sim or the path of a driver library: %s", dlerror());
    }
    return FOREBAY_OK;
}

static forebay_status refuse_start(const struct driver *table, CUresult result)
{
    const char *name = "an unknown error";
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return fail_with_code(
            FOREBAY_E_NO_DEVICE, (int)result,
            "the driver library is the CUDA Toolkit's stub, which is only for linking; take "
            "its stubs folder out of LD_LIBRARY_PATH, or install the NVIDIA driver");
    if (result == CUDA_ERROR_NO_DEVICE)
        return fail_with_code(FOREBAY_E_NO_DEVICE, (int)result,
                              "the NVIDIA driver found no device; check nvidia-smi and CUDA_VISIBLE_DEVICES");
    if (table->cuGetErrorName)
        table->cuGetErrorName(result, &name);
    return fail_with_code(FOREBAY_E_NO_DEVICE, (int)result, "the NVIDIA driver did not start: %s (%d)",
                          name ? name : "an unknown error", (int)result);
}

static forebay_status resolve_calls(struct driver *table, PFN_cuGetProcAddress_v12000 resolver)
{
    CUdriverProcAddressQueryResult found;
    void *address = NULL;
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        address = NULL;
        CUresult result =
            resolver(calls[i].name, &address, calls[i].version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &found);
        if (result == CUDA_ERROR_STUB_LIBRARY || result == CUDA_ERROR_NO_DEVICE)
            return refuse_start(table, result);
        if (result || !address)
            return fail_with_code(FOREBAY_E_NO_DEVICE, (int)result,
                                  "the driver lacks %s; forebay needs a driver for CUDA 12 or later",
                                  calls[i].name);
        memcpy((char *)table + calls[i].offset, &address, sizeof address);
    }
    if (resolver("cuCtxRecordEvent", &address, CONTEXT_FENCE_VERSION, CU_GET_PROC_ADDRESS_LEGACY_STREAM,
                 &found) == CUDA_SUCCESS)
        memcpy(&table->cuCtxRecordEvent, &address, sizeof address);
    return FOREBAY_OK;
}

/* An older driver could answer with the older form of a call, which takes other arguments. */
static void resolve_newer_form(const struct driver *table, PFN_cuGetProcAddress_v12000 resolver,
                               const char *name, int version, void *member)
{
    CUdriverProcAddressQueryResult found;
    void *address = NULL;
    if (table->version >= version &&
        !resolver(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &found))
        memcpy(member, &address, sizeof address);
}

static bool is_simulated(const struct driver *table)
{
    Dl_info info;
    void *address = NULL;
    memcpy(&address, &table->cuInit, sizeof address);
    return dladdr(address, &info) && strstr(info.dli_fname, "libforebay_sim") != NULL;
}

static forebay_status start(struct driver *table)
{
    PFN_cuGetProcAddress_v12000 resolver = given_resolver;
    if (!resolver) {
        forebay_status status = open_library(table);
        if (status)
            return status;
        void *address = dlsym(table->library, "cuGetProcAddress_v2");
        if (!address)
            return fail(FOREBAY_E_NO_DEVICE, "the driver library lacks cuGetProcAddress_v2; forebay needs a "
                                             "driver for CUDA 12 or later");
        memcpy(&resolver, &address, sizeof address);
    }
    forebay_status status = resolve_calls(table, resolver);
    if (status)
        return status;
    assert(table->cuInit);
    int devices = 0;
    CUresult result = table->cuInit(0);
    if (!result)
        result = table->cuDriverGetVersion(&table->version);
    if (!result)
        result = table->cuDeviceGetCount(&devices);
    if (result || devices == 0)
        return refuse_start(table, result ? result : CUDA_ERROR_NO_DEVICE);
    resolve_newer_form(table, resolver, "cuStreamGetCaptureInfo", EDGE_DATA_VERSION,
                       &table->get_capture_info_with_data);
    resolve_newer_form(table, resolver, "cuGraphGetEdges", EDGE_DATA_VERSION, &table->get_edges_with_data);
    resolve_newer_form(table, resolver, "cuStreamGetCtx", GREEN_STREAM_VERSION, &table->get_stream_contexts);
    table->simulated = is_simulated(table);
    return FOREBAY_OK;
}

forebay_status driver_load(void)
{
    if (unlikely(process_is_over()))
        return fail(FOREBAY_E_SHUTDOWN, "CUDA cannot be used after main has returned, or in a forked child");
    if (likely(atomic_load(&loaded)))
        return FOREBAY_OK;

    /* A library that fails to start stays open: libcuda is not safe to unload. */
    forebay_status status = FOREBAY_OK;
    pthread_mutex_lock(&load_lock);
    if (!atomic_load(&loaded)) {
        struct driver table = {0};
        status = start(&table);
        if (!status) {
            driver = table;
            process_watch();
            atomic_store(&loaded, true);
        }
    }
    pthread_mutex_unlock(&load_lock);
    return status;
}

void driver_set_resolver(PFN_cuGetProcAddress_v12000 resolver)
{
    pthread_mutex_lock(&load_lock);
    given_resolver = resolver;
    pthread_mutex_unlock(&load_lock);
}

forebay_status driver_fail(CUresult result, const char *call)
{
    const char *name = NULL;
    const char *meaning = NULL;
    driver.cuGetErrorName(result, &name);
    driver.cuGetErrorString(result, &meaning);
    return fail_with_code(FOREBAY_E_CUDA, (int)result, "%s failed: %s (%d, %s)", call,
                          name ? name : "an unknown error", (int)result,
                          meaning ? meaning : "no description");
}
