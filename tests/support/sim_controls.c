/* Forwards the simulator's controls to the library. Linking it instead would put libcuda's names into a
 * program that also runs on the real driver. */
#define FOREBAY_SIM_API
#include "support.h"

#include <dlfcn.h>
#include <pthread.h>

static void *library;

static void open_library(void)
{
    if (!test_simulated())
        FAIL("a control of the simulator was called on a GPU: use SIM_TEST or test_simulated()");
    library = dlopen(SIM_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        FAIL("%s", dlerror());
}

static void *find(void **known, const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    void *function = __atomic_load_n(known, __ATOMIC_RELAXED); /* must order no threads */
    if (function)
        return function;
    pthread_once(&once, open_library);
    function = dlsym(library, name);
    CHECK(function);
    __atomic_store_n(known, function, __ATOMIC_RELAXED);
    return function;
}

#define FORWARD(type, name, parameters, ...)                            \
    type name parameters                                                \
    {                                                                   \
        static void *known;                                             \
        return ((__typeof__(&(name)))find(&known, #name))(__VA_ARGS__); \
    }

/* clang-format off */
FORWARD(int, forebay_sim_set, (forebay_sim_setting which, uint64_t value), which, value)
FORWARD(uint64_t, forebay_sim_reports, (forebay_sim_report_kind kind), kind)
FORWARD(const char *, forebay_sim_report_text, (void), )
FORWARD(void, forebay_sim_clear_reports, (void), )
FORWARD(uint64_t, forebay_sim_calls, (const char *name), name)
FORWARD(void, forebay_sim_clear_calls, (void), )
FORWARD(void, forebay_sim_fail, (const char *name, uint64_t nth, int error, forebay_sim_fault_span span),
        name, nth, error, span)
FORWARD(const char *, forebay_sim_failed_call, (void), )
FORWARD(forebay_sim_gate *, forebay_sim_gate_close, (CUstream stream, uint64_t limit_ms), stream, limit_ms)
FORWARD(int, forebay_sim_gate_open, (forebay_sim_gate *gate), gate)
FORWARD(int, forebay_sim_access, (CUstream stream, const void *ptr, size_t bytes, int writes),
        stream, ptr, bytes, writes)
FORWARD(void, forebay_sim_host_access, (const void *ptr, size_t bytes, int writes), ptr, bytes, writes)
FORWARD(uint64_t, forebay_sim_stream_id, (CUstream stream), stream)
FORWARD(int, forebay_sim_tied, (uint64_t waiter_id, uint64_t other_id), waiter_id, other_id)
FORWARD(uint64_t, forebay_sim_read, (forebay_sim_gauge gauge), gauge)
/* clang-format on */
