/* The stand-ins, under the driver's names. Every route leads to the same address for a call, so a library
 * that patches the code there, as UCX does, still sees all of its callers. */
#include "preload/real.h"
#include "preload/service.h"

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
#define ROW(symbol, name, version, flag, parameters, arguments) \
    {#symbol, name, version, flag, offsetof(struct real, symbol), (void (*)(void))stand_in_##symbol},

SERVING_HOOKS(SERVING_STAND_IN)
LOOKUP_HOOKS(LOOKUP_STAND_IN)

const struct hook_row hook_rows[HOOK_COUNT] = {ALL_HOOKS(ROW)};
