/* The stand-ins, under the driver's names. Every route leads to the same address for a call, so a library
 * that patches the code there, as UCX does, still sees all of its callers. */
#include "preload/exports.h"

#include "preload/start.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): parameter and argument lists. */
#define STAND_IN(symbol, parameters, arguments, is_hooked)                          \
    static CUresult stand_in_##symbol parameters                                    \
    {                                                                               \
        if (unlikely(!real_ready()))                                                \
            return CUDA_ERROR_NOT_INITIALIZED;                                      \
        if (unlikely(!real.symbol))                                                 \
            return CUDA_ERROR_NOT_SUPPORTED;                                        \
        return likely(is_hooked) ? hook_##symbol arguments : real.symbol arguments; \
    }                                                                               \
    CUresult export_##symbol parameters __asm__(#symbol)                            \
        __attribute__((alias("stand_in_" #symbol), visibility("default")));
/* NOLINTEND(bugprone-macro-parentheses) */

#define SERVING_STAND_IN(symbol, name, version, flag, parameters, arguments) \
    STAND_IN(symbol, parameters, arguments, service_is_on())
#define LOOKUP_STAND_IN(symbol, name, version, flag, parameters, arguments) \
    STAND_IN(symbol, parameters, arguments, true)
#define ADDRESS(symbol, name, version, flag, parameters, arguments) (void (*)(void)) stand_in_##symbol,

SERVING_HOOKS(SERVING_STAND_IN)
LOOKUP_HOOKS(LOOKUP_STAND_IN)

void *stand_in_of(const struct hook_row *row)
{
    static void (*const stand_ins[HOOK_COUNT])(void) = {ALL_HOOKS(ADDRESS)};
    return (void *)stand_ins[row - hook_rows];
}

/* Replaces an answer of cuGetProcAddress with its stand-in. It matches the address that the driver gave and
 * not the version asked for, so a newer form of a call, with other arguments, is never replaced. */
static CUresult stand_in_for(CUresult result, const char *name, void **address)
{
    const struct hook_row *row =
        !result && name && address && *address ? real_row_of_answer(name, *address) : NULL;
    if (row && real_has(row))
        *address = stand_in_of(row);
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
