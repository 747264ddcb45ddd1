/* The ideal of the job: addresses that cost nothing, and overlap. They go round one large buffer, so that
 * kernels which run at once seldom share bytes, and the GPU's cache flatters them no more than a real pool.
 */
#include "driver/driver.h"
#include "peers/peer.h"

static const struct driver *calls;
static CUdeviceptr buffer;
static uint64_t buffer_bytes;
static _Atomic uint64_t served_bytes;

static const char *ideal_open(const struct peer_setup *setup)
{
    calls = setup->driver;
    buffer_bytes = setup->room_bytes;
    served_bytes = 0;
    return calls->cuMemAlloc(&buffer, buffer_bytes) ? "the device has no room for its buffer" : NULL;
}

static void ideal_close(void)
{
    calls->cuMemFree(buffer);
}

static void *ideal_alloc(size_t bytes, forebay_stream stream)
{
    (void)stream;
    if (bytes > buffer_bytes) {
        return NULL;
    }
    uint64_t offset = atomic_fetch_add(&served_bytes, round_up(bytes, 256)) % buffer_bytes;
    return (void *)(uintptr_t)(buffer + round_down(min_u64(offset, buffer_bytes - bytes), 256));
}

static void ideal_free(void *ptr, size_t bytes, forebay_stream stream)
{
    (void)ptr;
    (void)bytes;
    (void)stream;
}

const struct peer bench_peer = {ideal_open, ideal_close, ideal_alloc, ideal_free, NULL};
