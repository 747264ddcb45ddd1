/* Copies and fills on the caller's stream. A blocking one waits for an event of its own, where a stream
 * synchronise would also wait for whatever other threads queue meanwhile. */
#include "base/error.h"
#include "order/cache.h"
#include "services/fence.h"

struct transfer {
    void *to;
    const void *from; /* NULL for a fill */
    unsigned char byte;
    size_t bytes;
    bool blocking;
};

static bool find_owner(CUdeviceptr ptr, struct context *context)
{
    int device = -1;
    return !driver.cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, ptr) && device >= 0 &&
           !context_primary(device, context);
}

/* Between devices that have no peer access, only the peer form can copy mapped pages. */
static forebay_status queue_copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    struct context target;
    struct context source;
    CUresult result = driver.cuMemcpyAsync(to, from, bytes, stream);
    if (result == CUDA_ERROR_INVALID_VALUE && find_owner(to, &target) && find_owner(from, &source) &&
        target.device != source.device)
        return DRIVER(cuMemcpyPeerAsync, to, target.handle, from, source.handle, bytes, stream);
    return driver_status(result, "cuMemcpyAsync");
}

static forebay_status queue(const struct transfer *transfer, CUstream stream)
{
    CUdeviceptr to = (CUdeviceptr)transfer->to;
    if (transfer->from)
        return queue_copy(to, (CUdeviceptr)transfer->from, transfer->bytes, stream);
    return DRIVER(cuMemsetD8Async, to, transfer->byte, transfer->bytes, stream);
}

static forebay_status queue_and_wait(const struct transfer *transfer, CUstream stream,
                                     const struct stream_visit *at)
{
    struct cached *event = NULL;
    if (at->capturing)
        return fail(FOREBAY_E_UNSUPPORTED, "the host cannot wait for a copy or fill on a capturing stream");
    forebay_status status = cache_take(&at->context, CACHED_EVENT, &event);
    if (status)
        return status;
    status = queue(transfer, stream);
    if (!status)
        status = DRIVER(cuEventRecord, event->handle, stream);
    if (!status)
        status = DRIVER(cuEventSynchronize, event->handle);
    cache_put(event);
    return status;
}

static forebay_status run(const struct transfer *transfer, CUstream stream)
{
    struct stream_visit at;
    if (!transfer->bytes)
        return FOREBAY_OK;
    if (!transfer->to)
        return fail(FOREBAY_E_INVALID, "cannot write %zu bytes to NULL", transfer->bytes);
    forebay_status status = stream_visit_begin(stream, &at);
    if (status)
        return status;
    status = transfer->blocking ? queue_and_wait(transfer, stream, &at) : queue(transfer, stream);
    context_leave(&at.visit);
    return status;
}

static forebay_status copy(void *to, const void *from, size_t bytes, CUstream stream, bool blocking)
{
    if (bytes && !from)
        return fail(FOREBAY_E_INVALID, "cannot copy %zu bytes from NULL", bytes);
    return run(&(struct transfer){.to = to, .from = from, .bytes = bytes, .blocking = blocking}, stream);
}

static forebay_status fill(void *to, int byte, size_t bytes, CUstream stream, bool blocking)
{
    return run(
        &(struct transfer){.to = to, .byte = (unsigned char)byte, .bytes = bytes, .blocking = blocking},
        stream);
}

forebay_status forebay_copy(void *to, const void *from, size_t bytes, forebay_stream stream)
{
    return copy(to, from, bytes, stream, false);
}

forebay_status forebay_copy_sync(void *to, const void *from, size_t bytes, forebay_stream stream)
{
    return copy(to, from, bytes, stream, true);
}

forebay_status forebay_fill(void *to, int byte, size_t bytes, forebay_stream stream)
{
    return fill(to, byte, bytes, stream, false);
}

forebay_status forebay_fill_sync(void *to, int byte, size_t bytes, forebay_stream stream)
{
    return fill(to, byte, bytes, stream, true);
}
