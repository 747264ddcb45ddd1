/* The calling thread's last failure, and the names of statuses. */
#include "base/error.h"

#include "base/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_message[MESSAGE_BYTES];
static _Thread_local int last_cuda_code;

__attribute__((format(printf, 2, 0))) static void keep(int cuda_code, const char *format, va_list arguments)
{
    char message[MESSAGE_BYTES]; /* an argument may be the last message itself */
    vsnprintf(message, sizeof message, format, arguments);
    memcpy(last_message, message, strlen(message) + 1);
    last_cuda_code = cuda_code;
}

forebay_status fail(forebay_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    keep(0, format, arguments);
    va_end(arguments);
    return status;
}

forebay_status fail_with_code(forebay_status status, int cuda_code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    keep(cuda_code, format, arguments);
    va_end(arguments);
    return status;
}

const char *forebay_last_error(void)
{
    return last_message;
}

int forebay_last_cuda_error(void)
{
    return last_cuda_code;
}

const char *forebay_status_name(forebay_status status)
{
#define NAME_OF(value) \
    case value:        \
        return #value
    switch (status) {
        NAME_OF(FOREBAY_OK);
        NAME_OF(FOREBAY_E_INVALID);
        NAME_OF(FOREBAY_E_BAD_OPTION);
        NAME_OF(FOREBAY_E_BAD_POINTER);
        NAME_OF(FOREBAY_E_OUT_OF_MEMORY);
        NAME_OF(FOREBAY_E_FENCE_FORBIDDEN);
        NAME_OF(FOREBAY_E_HOST_MEMORY);
        NAME_OF(FOREBAY_E_NO_DEVICE);
        NAME_OF(FOREBAY_E_CUDA);
        NAME_OF(FOREBAY_E_WRONG_CONTEXT);
        NAME_OF(FOREBAY_E_CONTEXT_LOST);
        NAME_OF(FOREBAY_E_UNSUPPORTED);
        NAME_OF(FOREBAY_E_SHUTDOWN);
        NAME_OF(FOREBAY_E_CORRUPTED);
        NAME_OF(FOREBAY_E_IO);
    }
#undef NAME_OF
    return "unknown status";
}

const char *forebay_version(void)
{
    return FOREBAY_VERSION;
}
