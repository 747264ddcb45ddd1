/* The driver behind the hooks, which is the first one that the process uses. The library never loads one. */
#ifndef FOREBAY_PRELOAD_REAL_H
#define FOREBAY_PRELOAD_REAL_H

#include "preload/hooks.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): a declarator and its parameter list. */
#define REAL_MEMBER(symbol, name, version, flag, parameters, arguments) CUresult(*symbol) parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

/* A call that this driver lacks is NULL. */
struct real {
    ALL_HOOKS(REAL_MEMBER)
    PFN_cuCtxGetCurrent_v4000 cuCtxGetCurrent;
    PFN_cuDevicePrimaryCtxRetain_v7000 cuDevicePrimaryCtxRetain;
    CUresult (*cuStreamGetGreenCtx)(CUstream stream, void **green_context);
    CUresult (*cuCtxGetFlags)(unsigned *flags);
    CUresult (*cuCtxSetFlags)(unsigned flags);
    PFN_cuDeviceGetMemPool_v11020 cuDeviceGetMemPool;
    PFN_cuDeviceGetDefaultMemPool_v11020 cuDeviceGetDefaultMemPool;
};
#undef REAL_MEMBER

/* Written once, before real_is_bound. */
extern struct real real;
extern atomic_bool real_is_bound;

/* Binds to a driver that is already in the process, if there is one. */
bool real_search(void);

static inline bool real_ready(void)
{
    return likely(atomic_load(&real_is_bound)) || real_search();
}

/* Whether address lies in the bound driver. With none yet, binds to the library that holds it, provided
 * that it is a working driver for CUDA 12 or later. */
bool real_holds(const void *address);

/* Each hooked call, in the order of ALL_HOOKS. */
struct hook_row {
    const char *symbol;
    const char *name;
    int version;
    cuuint64_t flag;
    size_t real_offset;
};

#define HOOK_NUMBER(symbol, name, version, flag, parameters, arguments) HOOK_NUMBER_##symbol,
enum { ALL_HOOKS(HOOK_NUMBER) HOOK_COUNT };
#undef HOOK_NUMBER

extern const struct hook_row hook_rows[HOOK_COUNT];

/* Whether there is a driver, and it has the row's call. */
bool real_has(const struct hook_row *row);

/* The row of the function that the driver's cuGetProcAddress gave for name, or NULL. */
const struct hook_row *real_row_of_answer(const char *name, const void *address);

#endif
