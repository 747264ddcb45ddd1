/* Copies and memsets, which wait on the host only where CUDA promises to. */
#include "sim/memory.h"
#include "sim/stream.h"

static bool is_pageable(uint64_t address)
{
    return !is_device_address(address) && !mapping_at(address);
}

static CUresult check_range(uint64_t address, uint64_t bytes)
{
    while (bytes) {
        const struct mapping *mapping = mapping_at(address);
        if (!mapping || (mapping->kind != MAPPING_PAGE && bytes > mapping->range.end - address))
            return misuse(CUDA_ERROR_INVALID_VALUE,
                          "0x%llx is not mapped, or the range passes its allocation",
                          (unsigned long long)address);
        bytes -= min_u64(bytes, mapping->range.end - address);
        address = mapping->range.end;
    }
    return CUDA_SUCCESS;
}

static CUresult queue_copy(uint64_t to, uint64_t from, size_t bytes, CUstream stream, bool synchronous)
{
    struct stream *on = NULL;
    TRY(stream_use(stream, &on));
    if (!bytes)
        return CUDA_SUCCESS;
    TRY(valid(to && from));
    struct work work = {.kind = WORK_COPY,
                        .to = to,
                        .from = from,
                        .bytes = bytes,
                        .to_pageable = is_pageable(to),
                        .from_pageable = is_pageable(from)};
    if (!work.to_pageable)
        TRY(check_range(to, bytes));
    if (!work.from_pageable)
        TRY(check_range(from, bytes));
    if (on->capture && synchronous)
        return capture_break(on->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);

    /* A pageable source is staged, so the call returns before the bytes have arrived. */
    if (work.from_pageable && !work.to_pageable && !on->capture) {
        work.argument = memcpy(must_resize(NULL, bytes), (void *)from, bytes);
        work.function = free;
        work.from = (uintptr_t)work.argument;
    }
    bool host_is_promised = !is_device_address(to) || (!is_device_address(from) && !work.from_pageable);
    stream_queue(on, &work);
    if (!on->capture && (work.to_pageable || (synchronous && host_is_promised)))
        stream_drain(on);
    return CUDA_SUCCESS;
}

static bool is_closed_to(const struct mapping *page, const struct mapping *other)
{
    return page->kind == MAPPING_PAGE && other->physical->kind == MEMORY_DEVICE &&
           other->physical->device != page->physical->device &&
           !(page->readers >> other->physical->device & 1);
}

/* Only the peer form can copy between one device's mapped page and another device that cannot reach it. */
static CUresult copy(uint64_t to, uint64_t from, size_t bytes, CUstream stream, bool synchronous)
{
    const struct mapping *target = bytes ? mapping_at(to) : NULL;
    const struct mapping *source = bytes ? mapping_at(from) : NULL;
    TRY(valid(!target || !source || !(is_closed_to(target, source) || is_closed_to(source, target))));
    return queue_copy(to, from, bytes, stream, synchronous);
}

static CUresult check_owner(uint64_t address, CUcontext handle)
{
    struct context *context = NULL;
    const struct mapping *mapping = mapping_at(address);
    TRY(valid(handle));
    TRY(context_find(handle, &context));
    return valid(!mapping || mapping->physical->kind != MEMORY_DEVICE ||
                 mapping->physical->device == context->device);
}

CUresult sim_cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                               size_t bytes, CUstream stream)
{
    TRY(check_owner(to, to_context));
    TRY(check_owner(from, from_context));
    return queue_copy(to, from, bytes, stream, false);
}

CUresult sim_cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                          size_t bytes)
{
    return sim_cuMemcpyPeerAsync(to, to_context, from, from_context, bytes, NULL);
}

CUresult sim_cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return copy(to, from, bytes, stream, false);
}

CUresult sim_cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    return copy(to, (uintptr_t)from, bytes, stream, false);
}

CUresult sim_cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return copy((uintptr_t)to, from, bytes, stream, false);
}

CUresult sim_cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return copy(to, from, bytes, stream, false);
}

CUresult sim_cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    return copy(to, from, bytes, NULL, true);
}

CUresult sim_cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes)
{
    return copy(to, (uintptr_t)from, bytes, NULL, true);
}

CUresult sim_cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes)
{
    return copy((uintptr_t)to, from, bytes, NULL, true);
}

CUresult sim_cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    return copy(to, from, bytes, NULL, true);
}

static CUresult set_words(uint64_t to, uint32_t word, uint64_t bytes, CUstream stream, bool synchronous)
{
    struct stream *on = NULL;
    TRY(stream_use(stream, &on));
    if (!bytes)
        return CUDA_SUCCESS;
    TRY(valid(!is_pageable(to)));
    TRY(check_range(to, bytes));
    stream_queue(on, &(struct work){.kind = WORK_FILL, .to = to, .bytes = bytes, .pattern = {word, 0}});
    if (synchronous && !on->capture && !is_device_address(to))
        stream_drain(on);
    return CUDA_SUCCESS;
}

CUresult sim_cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t count, CUstream stream)
{
    return set_words(to, byte * 0x01010101U, count, stream, false);
}

CUresult sim_cuMemsetD8(CUdeviceptr to, unsigned char byte, size_t count)
{
    return set_words(to, byte * 0x01010101U, count, NULL, true);
}

CUresult sim_cuMemsetD32Async(CUdeviceptr to, unsigned word, size_t count, CUstream stream)
{
    TRY(valid(to % sizeof word == 0));
    return set_words(to, word, count * sizeof word, stream, false);
}

CUresult sim_cuMemsetD32(CUdeviceptr to, unsigned word, size_t count)
{
    TRY(valid(to % sizeof word == 0));
    return set_words(to, word, count * sizeof word, NULL, true);
}
