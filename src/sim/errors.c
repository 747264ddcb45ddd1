/* The names of the errors that the simulator gives, and of those that tests are likely to ask it for. */
#include "sim/core.h"

#define ERROR(name, meaning)                            \
    {                                                   \
        CUDA_ERROR_##name, "CUDA_ERROR_" #name, meaning \
    }

static const struct error {
    CUresult code;
    const char *name, *meaning;
} errors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "the driver is not initialised"),
    ERROR(DEINITIALIZED, "the driver has shut down"),
    ERROR(STUB_LIBRARY, "the driver is a stub"),
    ERROR(NO_DEVICE, "no device"),
    ERROR(INVALID_DEVICE, "no such device"),
    ERROR(INVALID_CONTEXT, "no valid context"),
    ERROR(ECC_UNCORRECTABLE, "uncorrectable memory error"),
    ERROR(PEER_ACCESS_UNSUPPORTED, "the devices cannot reach each other"),
    ERROR(OPERATING_SYSTEM, "a system call failed"),
    ERROR(INVALID_HANDLE, "invalid handle"),
    ERROR(ILLEGAL_STATE, "not allowed in this state"),
    ERROR(NOT_FOUND, "no such name"),
    ERROR(NOT_READY, "the work has not ended"),
    ERROR(ILLEGAL_ADDRESS, "illegal memory access"),
    ERROR(PEER_ACCESS_ALREADY_ENABLED, "peer access is already on"),
    ERROR(PEER_ACCESS_NOT_ENABLED, "peer access is not on"),
    ERROR(CONTEXT_IS_DESTROYED, "the context is destroyed"),
    ERROR(MISALIGNED_ADDRESS, "misaligned address"),
    ERROR(LAUNCH_FAILED, "a kernel failed"),
    ERROR(NOT_PERMITTED, "not permitted"),
    ERROR(NOT_SUPPORTED, "not supported"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "an earlier error broke the capture"),
    ERROR(STREAM_CAPTURE_MERGE, "two captures would merge"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "the capture began on another stream"),
    ERROR(STREAM_CAPTURE_UNJOINED, "captured work was not joined to the first stream"),
    ERROR(STREAM_CAPTURE_ISOLATION, "a capture would depend on work outside it"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    ERROR(CAPTURED_EVENT, "the event was recorded in a capture"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"),
    ERROR(UNKNOWN, "unknown error"),
};

static struct error error_of(CUresult code)
{
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        if (errors[i].code == code)
            return errors[i];
    return (struct error){code, NULL, NULL};
}

const char *error_name(CUresult error)
{
    return error_of(error).name;
}

const char *error_meaning(CUresult error)
{
    return error_of(error).meaning;
}
