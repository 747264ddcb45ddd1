/* Whole allocations (device, managed and pinned). */
#include "sim/memory.h"
#include "sim/stream.h"

#include <sys/mman.h>

enum { SMALLEST_BYTES = 512 };

CUresult allocation_new(enum memory_kind kind, CUdevice device, uint64_t bytes, struct mapping **mapping)
{
    struct physical *physical = NULL;
    if (bytes > INT64_MAX)
        return CUDA_ERROR_OUT_OF_MEMORY;
    uint64_t unit = kind == MEMORY_DEVICE && bytes > MIB ? GRANULE_BYTES : SMALLEST_BYTES;
    TRY(physical_new(kind, device, round_up(bytes, unit), &physical));
    return mapping_place(physical, bytes, mapping);
}

static CUresult allocate(enum memory_kind kind, uint64_t bytes, CUdeviceptr *ptr)
{
    struct mapping *mapping = NULL;
    TRY(valid(ptr && bytes));
    TRY(allocation_new(kind, current_context()->device, bytes, &mapping));
    mapping->context = current_context();
    mapping->physical->serves_decompressor = kind == MEMORY_DEVICE;
    *ptr = mapping->range.start;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    if (free_bytes)
        *free_bytes = device_free_bytes(current_context()->device);
    if (total_bytes)
        *total_bytes = setting(FOREBAY_SIM_MEMORY_MIB) * MIB;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemAlloc(CUdeviceptr *ptr, size_t bytes)
{
    return allocate(MEMORY_DEVICE, bytes, ptr);
}

CUresult sim_cuMemAllocPitch(CUdeviceptr *ptr, size_t *pitch, size_t width, size_t height,
                             unsigned element_bytes)
{
    size_t bytes = 0;
    TRY(valid(pitch && (element_bytes == 4 || element_bytes == 8 || element_bytes == 16)));
    *pitch = round_up(width, SMALLEST_BYTES);
    if (__builtin_mul_overflow(*pitch, height, &bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return allocate(MEMORY_DEVICE, bytes, ptr);
}

CUresult sim_cuMemAllocManaged(CUdeviceptr *ptr, size_t bytes, unsigned flags)
{
    TRY(valid(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST));
    return allocate(MEMORY_MANAGED, bytes, ptr);
}

CUresult sim_cuMemHostAlloc(void **ptr, size_t bytes, unsigned flags)
{
    CUdeviceptr address = 0;
    TRY(valid(ptr && !(flags & ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP |
                                 CU_MEMHOSTALLOC_WRITECOMBINED))));
    if (bytes)
        TRY(allocate(MEMORY_PINNED, bytes, &address));
    *ptr = (void *)address;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemAllocHost(void **ptr, size_t bytes)
{
    return sim_cuMemHostAlloc(ptr, bytes, 0);
}

CUresult sim_cuMemHostRegister(void *ptr, size_t bytes, unsigned flags)
{
    struct physical *physical = NULL;
    struct mapping *mapping = NULL;
    TRY(valid(ptr && bytes && !(flags & ~(CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP))));
    const struct mapping *next = ranges_from(&mappings, (uintptr_t)ptr);
    if (next && next->range.start < (uintptr_t)ptr + bytes)
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    TRY(physical_new(MEMORY_PINNED, current_context()->device, bytes, &physical));
    munmap(physical->data, bytes);
    physical->data = ptr;
    physical->is_registered = true;
    TRY(mapping_place(physical, bytes, &mapping));
    mapping->context = current_context();
    return CUDA_SUCCESS;
}

enum release_call { BY_FREE, BY_FREE_HOST, BY_UNREGISTER };

static struct mapping *freeable(uint64_t address, enum release_call call)
{
    struct mapping *mapping = allocation_at(address);
    if (!mapping || mapping->physical->kind == MEMORY_IMPORTED)
        return NULL;
    enum release_call fitting = mapping->physical->kind != MEMORY_PINNED ? BY_FREE
                                : mapping->physical->is_registered       ? BY_UNREGISTER
                                                                         : BY_FREE_HOST;
    return call == fitting ? mapping : NULL;
}

/* A bad pointer is no misuse here: CUDA defines the error, and programs test for it. */
static CUresult release(uint64_t address, enum release_call call)
{
    if (!address)
        return CUDA_SUCCESS;
    struct mapping *mapping = freeable(address, call);
    TRY(valid(mapping));
    /* The free of a stream-ordered allocation waits for nothing, and CUDA promises no wait of
     * unregistering. */
    if (mapping->context && call != BY_UNREGISTER) {
        context_drain(mapping->context);
        mapping = freeable(address, call);
        TRY(valid(mapping));
    }
    mapping_check_idle(mapping);
    pool_forget(mapping);
    mapping_end(mapping);
    return CUDA_SUCCESS;
}

CUresult sim_cuMemFree(CUdeviceptr ptr)
{
    return release(ptr, BY_FREE);
}

CUresult sim_cuMemFreeHost(void *ptr)
{
    return release((uintptr_t)ptr, BY_FREE_HOST);
}

CUresult sim_cuMemHostUnregister(void *ptr)
{
    return freeable((uintptr_t)ptr, BY_UNREGISTER) ? release((uintptr_t)ptr, BY_UNREGISTER)
                                                   : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}
