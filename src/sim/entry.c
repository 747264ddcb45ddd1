/* libcuda's two doors: exported symbols, and cuGetProcAddress. Symbols get their names by assembler label,
 * since cuda.h renames calls by macro and declares one version of each. */
#include "sim/stream.h"

static CUresult enter(enum call call, unsigned rules, bool zero_is_per_thread)
{
    struct context *context = NULL;
    CUresult result = admit(call, rules);
    this_thread.zero_is_per_thread = zero_is_per_thread;
    if (!(rules & LOCK_FREE))
        sim_lock();
    if (!result && (rules & IN_CONTEXT))
        result = context_find(NULL, &context);
    if (!result && (rules & UNSAFE))
        result = captures_allow_unsafe_call();
    return result;
}

static CUresult leave(unsigned rules, CUresult result)
{
    if (!(rules & LOCK_FREE))
        sim_unlock();
    return result;
}

/* NOLINTBEGIN(bugprone-macro-parentheses, misc-unused-parameters): parameter lists, some of them wider
 * than what is simulated. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define EXPORT(function, symbol, parameters)                      \
    FOREBAY_SIM_API CUresult function parameters __asm__(symbol); \
    CUresult function parameters

#define ENTRY(function, symbol, call, rules, per_thread, parameters, expression) \
    EXPORT(function, symbol, parameters)                                         \
    {                                                                            \
        CUresult refusal = enter(call, rules, per_thread);                       \
        return leave(rules, refusal ? refusal : (expression));                   \
    }

#define DEFINE_CALL(name, suffix, since, rules, parameters, arguments) \
    ENTRY(entry_##name##suffix, #name #suffix, CALL_##name, rules, false, parameters, sim_##name arguments)
#define DEFINE_STREAM_CALL(name, suffix, other, since, rules, parameters, arguments)                        \
    ENTRY(entry_##name##suffix, #name #suffix, CALL_##name, rules, false, parameters, sim_##name arguments) \
    ENTRY(per_thread_##name##suffix, #name #suffix #other, CALL_##name, rules, true, parameters,            \
          sim_##name arguments)
#define DEFINE_VARIANT(name, suffix, since, rules, parameters, expression) \
    ENTRY(entry_##name##suffix, #name #suffix, CALL_##name, rules, false, parameters, expression)
#define DEFINE_STREAM_VARIANT(name, suffix, since, rules, parameters, expression)                 \
    ENTRY(entry_##name##suffix, #name #suffix, CALL_##name, rules, false, parameters, expression) \
    ENTRY(per_thread_##name##suffix, #name #suffix "_ptsz", CALL_##name, rules, true, parameters, expression)

SIM_CALLS(DEFINE_CALL, DEFINE_STREAM_CALL, DEFINE_VARIANT, DEFINE_STREAM_VARIANT)
/* NOLINTEND(bugprone-macro-parentheses, misc-unused-parameters) */

static CUresult find_call(const char *name, void **address, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status);

EXPORT(get_address_v2, "cuGetProcAddress_v2",
       (const char *name, void **address, int version, cuuint64_t flags,
        CUdriverProcAddressQueryResult *status))
{
    CUdriverProcAddressQueryResult unwanted;
    return find_call(name, address, version, flags, status ? status : &unwanted);
}

EXPORT(get_address_v1, "cuGetProcAddress", (const char *name, void **address, int version, cuuint64_t flags))
{
    TRY(get_address_v2(name, address, version, flags, NULL));
    return *address ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

EXPORT(get_error_name, "cuGetErrorName", (CUresult error, const char **text))
{
    TRY(valid(text));
    *text = error_name(error);
    return valid(*text);
}

EXPORT(get_error_string, "cuGetErrorString", (CUresult error, const char **text))
{
    TRY(valid(text));
    *text = error_meaning(error);
    return valid(*text);
}

#define ROW(name, suffix, since, ...) {#name, since, (void *)entry_##name##suffix, NULL},
#define STREAM_ROW(name, suffix, other, since, ...) \
    {#name, since, (void *)entry_##name##suffix, (void *)per_thread_##name##suffix},
#define STREAM_VARIANT_ROW(name, suffix, since, ...) \
    {#name, since, (void *)entry_##name##suffix, (void *)per_thread_##name##suffix},

static const struct row {
    const char *name;
    int since;
    void *legacy, *per_thread;
} rows[] = {{"cuGetProcAddress", 11030, (void *)get_address_v1, NULL},
            {"cuGetProcAddress", 12000, (void *)get_address_v2, NULL},
            {"cuGetErrorName", 6000, (void *)get_error_name, NULL},
            {"cuGetErrorString", 6000, (void *)get_error_string, NULL},
            SIM_CALLS(ROW, STREAM_ROW, ROW, STREAM_VARIANT_ROW)};

/* The newest version that both the caller and this driver know. */
static CUresult find_call(const char *name, void **address, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status)
{
    TRY(valid(name && address));
    const struct row *best = NULL;
    *status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    *address = NULL;
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        if (strcmp(row->name, name) != 0 || (uint64_t)row->since > setting(FOREBAY_SIM_DRIVER_VERSION))
            continue;
        *status = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        if (row->since <= version && (!best || row->since > best->since))
            best = row;
    }
    if (best) {
        bool per_thread = (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) && best->per_thread;
        *address = per_thread ? best->per_thread : best->legacy;
        *status = CU_GET_PROC_ADDRESS_SUCCESS;
    }
    return CUDA_SUCCESS;
}
