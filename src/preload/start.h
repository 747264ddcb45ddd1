/* The library starts at the first hooked call after the program's own cuInit. So it needs no constructor, and
 * a process that never uses CUDA never starts it. */
#ifndef FOREBAY_PRELOAD_START_H
#define FOREBAY_PRELOAD_START_H

#include "preload/service.h"

/* Starts the service if that is now possible, and returns whether it is on. */
bool service_start(void);

/* While the service is not on, every call goes straight to the driver. */
static inline bool service_is_on(void)
{
    return likely(atomic_load(&service_state) == SERVICE_ON) || service_start();
}

#endif
