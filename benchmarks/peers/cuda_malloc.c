/* cudaMalloc and cudaFree: no pool at all. */
#include "peers/peer.h"

#include <cuda_runtime_api.h>
#include <stdlib.h>

static const char *plain_open(const struct peer_setup *setup)
{
    (void)setup;
    cudaError_t error = cudaSetDevice(0);
    return error ? cudaGetErrorString(error) : NULL;
}

static void plain_close(void)
{
}

static void *plain_alloc(size_t bytes, forebay_stream stream)
{
    (void)stream;
    void *ptr;
    return cudaMalloc(&ptr, bytes) == cudaSuccess ? ptr : NULL;
}

static void plain_free(void *ptr, size_t bytes, forebay_stream stream)
{
    (void)bytes;
    (void)stream;
    if (cudaFree(ptr) != cudaSuccess) {
        abort();
    }
}

const struct peer bench_peer = {plain_open, plain_close, plain_alloc, plain_free, NULL};
