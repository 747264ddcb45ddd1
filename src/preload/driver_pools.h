/* What the program has asked of the driver's pools. Each still exists in the driver, which checks the calls
 * made on it and serves what we pass on; its settings are copied to the pools that stand in for it. */
#ifndef FOREBAY_PRELOAD_DRIVER_POOLS_H
#define FOREBAY_PRELOAD_DRIVER_POOLS_H

#include "preload/context_records.h"

CUmemoryPool driver_pools_ask_current(struct context_record *record);

/* The pool behind cuMemAllocAsync on the context's device, or NULL. */
static inline CUmemoryPool driver_pools_current(struct context_record *record)
{
    CUmemoryPool handle = atomic_load(&record->current_pool);
    return likely(handle) ? handle : driver_pools_ask_current(record);
}

/* Opens the pool that stands in for the handle in this context.  Returns false for a pool that only the
 * driver can serve. */
bool driver_pools_open(struct context_record *record, CUmemoryPool handle);

#endif
