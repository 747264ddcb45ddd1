/* Gives a program the stand-in when it looks a hooked call up, by dlsym or by cuGetProcAddress. */
#include "preload/dlsym.h"
#include "preload/real.h"

#include <dlfcn.h>
#include <string.h>

static const struct hook_row *row_of_symbol(const char *symbol)
{
    for (size_t i = 0; i < HOOK_COUNT; i++)
        if (strcmp(hook_rows[i].symbol, symbol) == 0)
            return &hook_rows[i];
    return NULL;
}

bool lookup_is_hooked(const char *symbol)
{
    return row_of_symbol(symbol) != NULL;
}

static bool driver_has(const struct hook_row *row)
{
    void *address = NULL;
    if (real_ready())
        memcpy(&address, (const char *)&real + row->real_offset, sizeof address);
    return address != NULL;
}

void *lookup_symbol(void *handle, const char *symbol)
{
    const struct hook_row *row = row_of_symbol(symbol);
    void *stand_in = (void *)row->stand_in;
    void *found = dlsym_of_libc()(handle, symbol);
    if (found != stand_in)
        return found && real_holds(found) ? stand_in : found;
    if (driver_has(row))
        return stand_in;
    /* Our own export must not pass for a driver. Looking past it sets dlerror as the program expects.
     * Volatile keeps the call from becoming a jump, which would look past the caller instead. */
    void *volatile next = dlsym_of_libc()(RTLD_NEXT, symbol);
    return next;
}

/* Goes by the driver's answer and not by the version, so a newer form of a call is never taken for ours. */
static CUresult stand_in_for(CUresult result, const char *name, void **address)
{
    const struct hook_row *row =
        !result && name && address && *address ? real_row_of_answer(name, *address) : NULL;
    if (row && driver_has(row))
        *address = (void *)row->stand_in;
    return result;
}

CUresult hook_cuGetProcAddress(const char *name, void **address, int version, cuuint64_t flags)
{
    return stand_in_for(real.cuGetProcAddress(name, address, version, flags), name, address);
}

CUresult hook_cuGetProcAddress_v2(const char *name, void **address, int version, cuuint64_t flags,
                                  CUdriverProcAddressQueryResult *status)
{
    return stand_in_for(real.cuGetProcAddress_v2(name, address, version, flags, status), name, address);
}
