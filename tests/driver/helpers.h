/* What the tests of the driver's behaviour share. */
#ifndef FOREBAY_TESTS_DRIVER_HELPERS_H
#define FOREBAY_TESTS_DRIVER_HELPERS_H

#include "test.h"

#define PTDS CU_STREAM_PER_THREAD
#define LEGACY CU_STREAM_LEGACY
#define PAGE_BYTES (2 * MIB)

/* Long enough for a busy machine; and how long work that must not end is watched. */
enum { SOON_MS = 2000, A_WHILE_MS = 15 };

/* A call that the library's own table lacks, as the driver gives it at that version. */
#define FIND_CALL(name, version) ((PFN_##name##_v##version)find_call(#name, version, false))
void *find_call(const char *name, int version, bool per_thread);

void *device_memory(size_t bytes);
void *pinned_memory(size_t bytes);
unsigned long long id_of(CUstream stream);

char *reserve_addresses(size_t bytes);
CUmemGenericAllocationHandle new_page(size_t bytes);
void map_page(void *at, size_t bytes, CUmemGenericAllocationHandle page);

void begin_capture(CUstream stream);
CUgraph end_capture(CUstream stream);
CUgraphExec instantiate(CUgraph graph);
CUstreamCaptureStatus capture_status(CUstream stream);
void set_capture_mode(CUstreamCaptureMode mode);
/* Orders later work of waiter after that of stream so far. */
void follow(CUstream waiter, CUstream stream);

/* For test_on_thread and workers: closes a gate on the thread's own stream, into *(struct test_gate **). */
void close_own_gate(void *gate);

/* Checks that the simulator has made a report of this kind with these words, and clears it. */
void take_report(forebay_sim_report_kind kind, const char *words);

#endif
