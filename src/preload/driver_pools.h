/* What the program has asked of the driver's pools. Each still exists in the driver, which checks the calls
 * made on it and serves what we pass on; its settings are copied to the pools that stand in for it. */
#ifndef FOREBAY_PRELOAD_DRIVER_POOLS_H
#define FOREBAY_PRELOAD_DRIVER_POOLS_H

#include "preload/sites.h"

CUmemoryPool driver_pools_ask_current(struct site *site);

/* The pool behind cuMemAllocAsync on the site's device, or NULL. */
static inline CUmemoryPool driver_pools_current(struct site *site)
{
    CUmemoryPool handle = atomic_load(&site->current_pool);
    return likely(handle) ? handle : driver_pools_ask_current(site);
}

/* Opens the site's stand-in for the handle. Returns false for a pool that only the driver can serve. */
bool driver_pools_open(struct site *site, CUmemoryPool handle);

#endif
