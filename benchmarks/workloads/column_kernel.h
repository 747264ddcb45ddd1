/* The kernel of the job, which is bound by the speed of device memory. On the simulated driver an empty
 * kernel stands in for it. */
#ifndef FOREBAY_BENCHMARKS_COLUMN_KERNEL_H
#define FOREBAY_BENCHMARKS_COLUMN_KERNEL_H

#include "workloads/workload.h"

/* Loads it into the worker's context, unless it is there already. */
void column_kernel_load(void);

/* Queues a read of bytes at from, and a write of them at to unless that is NULL. It may also write one word
 * of scratch. The pointers are 16-byte aligned, and bytes past the last multiple of 16 are left alone. */
void column_kernel_launch(CUstream stream, const void *from, void *to, uint64_t bytes, void *scratch);

#endif
