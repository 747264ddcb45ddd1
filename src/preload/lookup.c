#include "preload/lookup.h"

#include "preload/exports.h"
#include "preload/libc_dlsym.h"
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

void *lookup_symbol(void *handle, const char *symbol)
{
    const struct hook_row *row = row_of_symbol(symbol);
    void *stand_in = stand_in_of(row);
    void *found = dlsym_of_libc()(handle, symbol);
    if (found != stand_in)
        return found && real_holds(found) ? stand_in : found;
    if (real_has(row))
        return stand_in;
    /* Our own export must not pass for a driver. Looking past it sets dlerror as the program expects.
     * Volatile keeps the call from becoming a jump, which would look past the caller instead. */
    void *volatile next = dlsym_of_libc()(RTLD_NEXT, symbol);
    return next;
}
