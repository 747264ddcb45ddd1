/* Controls of the simulated CUDA driver, libforebay_sim.so, which FOREBAY_DRIVER=sim selects.
 *
 * The simulator finishes work as late as CUDA allows and reports two accesses to the same bytes that have
 * no order between them. Any thread may call any control, before cuInit too. The library exports libcuda's
 * names, so a program that may also meet a real driver should find the controls with FOREBAY_SIM_FIND
 * and not link it. */
#ifndef FOREBAY_SIM_H
#define FOREBAY_SIM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef FOREBAY_SIM_API
#define FOREBAY_SIM_API __attribute__((visibility("default")))
#endif

/* A control of a library from dlopen, or NULL: FOREBAY_SIM_FIND(library, forebay_sim_clear_reports)(). */
#define FOREBAY_SIM_FIND(library, name) ((__typeof__(&(name)))dlsym((library), #name))

struct CUstream_st; /* 0 is the legacy stream. Default streams are those of the current context. */

/* ---- Settings ---- */

/* Each starts from the environment variable of its name, a whole number, when that is set. */
typedef enum forebay_sim_setting {
    FOREBAY_SIM_DEVICES = 0,        /* 0 to 8; default 1. With 0, cuInit finds no device */
    FOREBAY_SIM_MEMORY_MIB = 1,     /* of each device; default 81920 */
    FOREBAY_SIM_TAKEN_MIB = 2,      /* of each device, held by "another process"; default 0 */
    FOREBAY_SIM_DRIVER_VERSION = 3, /* default 13000. 12020 lacks cuCtxRecordEvent. Set it before loading */
    FOREBAY_SIM_VMM = 4,            /* 0: devices have no virtual memory management; default 1 */
    FOREBAY_SIM_LAG = 5,            /* queries that say "not ready" before one finishes the work; default 1 */
    FOREBAY_SIM_STRICT = 6,         /* 1: a process that ends with reports prints them and exits with 99 */
    FOREBAY_SIM_PEER_ACCESS = 7,    /* 0: devices cannot reach each other's memory; default 1 */
    FOREBAY_SIM_ADDRESS_MIB = 8,    /* the most device addresses that reservations and allocations may hold
                                       together, as under ulimit -v; default and most 66060288 (63 TiB) */
    FOREBAY_SIM_HOST_POINTERS = 9   /* 1: devices say that they reach registered host memory at the host's own
                                       addresses, so a pool pins real pages; default 0 */
} forebay_sim_setting;

/* Returns 0, or -1 for a value out of range. */
FOREBAY_SIM_API int forebay_sim_set(forebay_sim_setting which, uint64_t value);

/* ---- Reports ---- */

typedef enum forebay_sim_report_kind {
    /* Two accesses to the same physical bytes, one a write, with no order between them; or memory unmapped
     * or released under work that the host has not seen end. */
    FOREBAY_SIM_RACE = 0,
    /* What is undefined in CUDA or always a bug: a dead handle, a handle of another context, an access to
     * unmapped memory, a call after main, from a callback or in a forked child. */
    FOREBAY_SIM_MISUSE = 1
} forebay_sim_report_kind;

FOREBAY_SIM_API uint64_t forebay_sim_reports(forebay_sim_report_kind kind);
/* The first reports of both kinds, one a line. Valid until this thread asks again. */
FOREBAY_SIM_API const char *forebay_sim_report_text(void);
FOREBAY_SIM_API void forebay_sim_clear_reports(void);

/* ---- Calls and faults ----
 * A name has no _v2, _ptsz or _ptds: "cuMemAlloc". NULL means every call. An unknown name aborts.
 * cuGetProcAddress, cuGetErrorName and cuGetErrorString are neither counted nor failed. */

FOREBAY_SIM_API uint64_t forebay_sim_calls(const char *name);
FOREBAY_SIM_API void forebay_sim_clear_calls(void);

typedef enum forebay_sim_fault_span {
    FOREBAY_SIM_ONCE = 0,
    FOREBAY_SIM_FROM_THEN_ON = 1, /* and every later call that matches the name */
    FOREBAY_SIM_STICKY = 2        /* and, as after a kernel's fault, every later call but those that only
                                     name or switch devices and contexts, until a context is reset */
} forebay_sim_fault_span;

/* The nth matching call from now (1 is the next) returns the CUresult error and does nothing. It replaces
 * the fault set before; nth 0 just removes that one, sticky or not. */
FOREBAY_SIM_API void forebay_sim_fail(const char *name, uint64_t nth, int error, forebay_sim_fault_span span);
/* The name of the first call that the latest fault struck, or NULL while it has struck none. */
FOREBAY_SIM_API const char *forebay_sim_failed_call(void);

/* ---- Work ---- */

typedef struct forebay_sim_gate forebay_sim_gate;

/* Queues a kernel that runs until the gate is opened or limit_ms have passed. Until then queries of later
 * work say "not ready" and synchronising with it blocks. NULL if the stream cannot take it. */
FOREBAY_SIM_API forebay_sim_gate *forebay_sim_gate_close(struct CUstream_st *stream, uint64_t limit_ms);
/* Call it once, from any thread. Returns 1, or 0 when the limit had passed. */
FOREBAY_SIM_API int forebay_sim_gate_open(forebay_sim_gate *gate);

/* Queues a kernel that reads or writes the range, for the order checker only: no byte changes. Returns a
 * CUresult. It is not counted as a call and never fails on request. */
FOREBAY_SIM_API int forebay_sim_access(struct CUstream_st *stream, const void *ptr, size_t bytes, int writes);
/* Says that the host touches the range now: a race unless it has seen all conflicting work end. */
FOREBAY_SIM_API void forebay_sim_host_access(const void *ptr, size_t bytes, int writes);

/* As cuStreamGetId, but uncounted and harmless to a capture. 0 for a stream that does not exist. */
FOREBAY_SIM_API uint64_t forebay_sim_stream_id(struct CUstream_st *stream);
/* Whether the first stream has been made to wait, directly or not, for work of the second that the host has
 * not seen end. Ids let it name another thread's per-thread stream, or a destroyed stream. */
FOREBAY_SIM_API int forebay_sim_tied(uint64_t waiter_id, uint64_t other_id);

/* ---- Gauges ---- */

typedef enum forebay_sim_gauge {
    FOREBAY_SIM_LIVE_EVENTS = 0,
    FOREBAY_SIM_LIVE_STREAMS = 1, /* from cuStreamCreate */
    FOREBAY_SIM_DEVICE_BYTES = 2, /* physical memory in use on all devices, managed memory included */
    FOREBAY_SIM_PINNED_BYTES = 3,
    FOREBAY_SIM_RESERVED_BYTES = 4, /* addresses from cuMemAddressReserve */
    FOREBAY_SIM_MAPPED_BYTES = 5,   /* by cuMemMap; a page mapped twice counts twice */
    FOREBAY_SIM_LIVE_USER_OBJECTS = 6,
    FOREBAY_SIM_BROKEN_CAPTURES = 7, /* so far */
    FOREBAY_SIM_HOST_WAITS = 8,      /* calls so far that made the host wait for unfinished work */
    FOREBAY_SIM_TIES = 9             /* cuStreamWaitEvent calls so far that gave a stream more to wait for */
} forebay_sim_gauge;

FOREBAY_SIM_API uint64_t forebay_sim_read(forebay_sim_gauge gauge);

#ifdef __cplusplus
}
#endif

#endif
