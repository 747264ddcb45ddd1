/* jemalloc on host memory, as a yardstick. Builds with static TLS cannot be loaded late, so this is the copy
 * that the benchmark program links. */
#include "peers/peer.h"

extern void *mallocx(size_t bytes, int flags) __attribute__((weak));
extern void sdallocx(void *ptr, size_t bytes, int flags) __attribute__((weak));

static const char *host_open(const struct peer_setup *setup)
{
    (void)setup;
    return mallocx && sdallocx ? NULL : "the program does not link jemalloc";
}

static void host_close(void)
{
}

static void *host_alloc(size_t bytes, forebay_stream stream)
{
    (void)stream;
    return mallocx(bytes, 0);
}

static void host_free(void *ptr, size_t bytes, forebay_stream stream)
{
    (void)stream;
    sdallocx(ptr, bytes, 0);
}

const struct peer bench_peer = {host_open, host_close, host_alloc, host_free, NULL};
