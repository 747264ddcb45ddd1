/* cudaMallocAsync, with the release threshold at its maximum. The pool is a new one, made the device's
 * current pool, since the default pool can be given no limit. */
#include "peers/peer.h"

#include <cuda_runtime_api.h>
#include <stdlib.h>

static cudaMemPool_t pool;

static const char *async_open(const struct peer_setup *setup)
{
    const struct cudaMemPoolProps properties = {
        .allocType = cudaMemAllocationTypePinned,
        .location = {.type = cudaMemLocationTypeDevice, .id = 0},
        .maxSize = setup->limit_bytes,
    };
    uint64_t keep_bytes = UINT64_MAX;
    cudaError_t error = cudaMemPoolCreate(&pool, &properties);
    if (!error) {
        error = cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_bytes);
    }
    if (!error) {
        error = cudaDeviceSetMemPool(0, pool);
    }
    return error ? cudaGetErrorString(error) : NULL;
}

static void async_close(void)
{
    if (cudaMemPoolTrimTo(pool, 0) != cudaSuccess || cudaMemPoolDestroy(pool) != cudaSuccess) {
        abort();
    }
}

static void *async_alloc(size_t bytes, forebay_stream stream)
{
    void *ptr;
    return cudaMallocAsync(&ptr, bytes, stream) == cudaSuccess ? ptr : NULL;
}

static void async_free(void *ptr, size_t bytes, forebay_stream stream)
{
    (void)bytes;
    if (cudaFreeAsync(ptr, stream) != cudaSuccess) {
        abort();
    }
}

static uint64_t async_peak_mapped_bytes(void)
{
    uint64_t bytes = 0;
    return cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &bytes) == cudaSuccess ? bytes : 0;
}

static void async_trim(void)
{
    if (cudaMemPoolTrimTo(pool, 0) != cudaSuccess) {
        abort();
    }
}

static const struct peer_extras extras = {.peak_mapped_bytes = async_peak_mapped_bytes, .trim = async_trim};

const struct peer bench_peer = {async_open, async_close, async_alloc, async_free, &extras};
