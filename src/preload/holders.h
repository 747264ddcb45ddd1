/* Option oom_dump under the preload library, where the dump is of all pools and caches of a device. */
#ifndef FOREBAY_PRELOAD_HOLDERS_H
#define FOREBAY_PRELOAD_HOLDERS_H

#include "preload/service.h"

#include <cuda.h>

void holders_dump(size_t bytes);

/* Returns the last result of a request for device memory. If that is the process's first refusal, it writes
 * the dump, and names the largest holders on standard error. bytes is 0 where the size is not known. */
static inline CUresult holders_check(CUresult result, size_t bytes)
{
    if (unlikely(result == CUDA_ERROR_OUT_OF_MEMORY) && service_options.oom_dump[0])
        holders_dump(bytes);
    return result;
}

#endif
