/* What the tests of fences, caches and copies share. */
#ifndef FOREBAY_TESTS_SERVICES_H
#define FOREBAY_TESTS_SERVICES_H

#include "test.h"

#define PTDS FOREBAY_STREAM_PER_THREAD
#define BUFFER_BYTES (64 * KIB)

/* From the driver, so that these tests do not lean on the pool. */
static inline void *device_buffer(size_t bytes)
{
    CUdeviceptr buffer = 0;
    CHECK_CUDA(driver.cuMemAlloc(&buffer, bytes));
    return (void *)buffer;
}

static inline CUcontext current_context(void)
{
    CUcontext context = NULL;
    CHECK_CUDA(driver.cuCtxGetCurrent(&context));
    return context;
}

static inline uint64_t context_switches(void)
{
    return forebay_sim_calls("cuCtxPushCurrent") + forebay_sim_calls("cuCtxSetCurrent");
}

#endif
