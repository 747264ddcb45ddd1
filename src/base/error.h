/* The calling thread's last failure, in words. */
#ifndef FOREBAY_BASE_ERROR_H
#define FOREBAY_BASE_ERROR_H

#include <forebay/forebay.h>

enum { MESSAGE_BYTES = 4096 }; /* with its terminator; a longer message is cut */

/* Both keep the message for forebay_last_error() and return status. They allocate nothing. The second also
 * keeps a CUresult, which the first clears. */
forebay_status fail(forebay_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));
forebay_status fail_with_code(forebay_status status, int cuda_code, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));

static inline forebay_status fail_host_memory(void)
{
    fail(FOREBAY_E_HOST_MEMORY, "no host memory for the pool's records");
    return FOREBAY_E_HOST_MEMORY;
}

#endif
