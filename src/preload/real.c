#include "preload/real.h"

#include "preload/libc_dlsym.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

struct real real;
atomic_bool real_is_bound;

#define ROW(symbol, name, version, flag, parameters, arguments) \
    {#symbol, name, version, flag, offsetof(struct real, symbol)},
const struct hook_row hook_rows[HOOK_COUNT] = {ALL_HOOKS(ROW)};

struct binding {
    struct real calls;
    void *base;                /* of the library */
    void *answers[HOOK_COUNT]; /* from its cuGetProcAddress_v2 */
};

/* Never held across a call to the loader: a constructor that uses CUDA holds the loader's lock. */
static pthread_mutex_t bind_lock = PTHREAD_MUTEX_INITIALIZER;
static struct binding bound; /* written once, before real_is_bound */

static void find_call(void *library, const char *symbol, struct real *calls, size_t offset)
{
    void *address = dlsym_of_libc()(library, symbol);
    memcpy((char *)calls + offset, &address, sizeof address);
}

/* Returns whether the library answers as a driver does. The Toolkit's stub does not. */
static bool read_library(void *library, struct binding *binding)
{
    struct real *calls = &binding->calls;
    for (size_t i = 0; i < HOOK_COUNT; i++)
        find_call(library, hook_rows[i].symbol, calls, hook_rows[i].real_offset);
#define FIND(symbol) find_call(library, #symbol, calls, offsetof(struct real, symbol))
    FIND(cuCtxGetCurrent);
    FIND(cuDevicePrimaryCtxRetain);
    FIND(cuStreamGetGreenCtx);
    FIND(cuCtxGetFlags);
    FIND(cuCtxSetFlags);
    FIND(cuDeviceGetMemPool);
    FIND(cuDeviceGetDefaultMemPool);
#undef FIND
    (void)dlerror(); /* a call that the driver lacks is no error of the program's */

    for (size_t i = 0; calls->cuGetProcAddress_v2 && i < HOOK_COUNT; i++) {
        const struct hook_row *row = &hook_rows[i];
        if (calls->cuGetProcAddress_v2(row->name, &binding->answers[i], row->version, row->flag, NULL))
            binding->answers[i] = NULL;
    }
    return binding->answers[HOOK_NUMBER_cuMemAlloc_v2] != NULL;
}

static bool is_this_library(const Dl_info *place)
{
    Dl_info own;
    return dladdr(&real, &own) && own.dli_fbase == place->dli_fbase;
}

static void bind_to(const Dl_info *place, bool must_work)
{
    /* The handle is never closed, so the driver stays where it is whatever the program unloads. */
    void *library = is_this_library(place) ? NULL : dlopen(place->dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return;
    struct binding binding = {.base = place->dli_fbase};
    if (!read_library(library, &binding) && must_work) {
        dlclose(library);
        return;
    }
    pthread_mutex_lock(&bind_lock);
    if (!atomic_load(&real_is_bound)) {
        bound = binding;
        real = binding.calls;
        atomic_store(&real_is_bound, true);
    }
    pthread_mutex_unlock(&bind_lock);
}

bool real_holds(const void *address)
{
    Dl_info place;
    if (!dladdr(address, &place))
        return false;
    if (!atomic_load(&real_is_bound))
        bind_to(&place, true);
    return atomic_load(&real_is_bound) && bound.base == place.dli_fbase;
}

/* RTLD_NEXT cannot see a driver that a plugin loaded privately, although the plugin's calls reach our
 * hooks. */
static void *find_in_loaded(const char *file, const char *symbol)
{
    void *library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return NULL;
    void *address = dlsym_of_libc()(library, symbol);
    dlclose(library);
    return address;
}

bool real_search(void)
{
    static const char landmark[] = "cuDriverGetVersion";
    void *address = find_in_loaded("libcuda.so.1", landmark);
    if (!address)
        address = find_in_loaded("libforebay_sim.so", landmark);
    if (!address)
        address = dlsym_of_libc()(RTLD_NEXT, landmark);
    Dl_info place;
    /* Binds even to a stub or an old driver, because the program is calling it and must get its answers. */
    if (address && dladdr(address, &place))
        bind_to(&place, false);
    (void)dlerror();
    return atomic_load(&real_is_bound);
}

bool real_has(const struct hook_row *row)
{
    void *address = NULL;
    if (real_ready())
        memcpy(&address, (const char *)&real + row->real_offset, sizeof address);
    return address != NULL;
}

const struct hook_row *real_row_of_answer(const char *name, const void *address)
{
    for (size_t i = 0; i < HOOK_COUNT; i++)
        if (bound.answers[i] == address && strcmp(hook_rows[i].name, name) == 0)
            return &hook_rows[i];
    return NULL;
}
