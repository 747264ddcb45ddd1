/* What the benchmarks ask of an allocator. Each is a module of its own, loaded by a process of its own.
 * Device 0's primary context is current in every call. */
#ifndef FOREBAY_BENCHMARKS_PEER_H
#define FOREBAY_BENCHMARKS_PEER_H

#include <forebay/forebay.h>

#ifdef __cplusplus
extern "C" {
#endif

struct driver;

struct peer_setup {
    const char *options;  /* the entrant's; never NULL */
    uint64_t room_bytes;  /* ample for the workload, for pools that take their memory up front */
    uint64_t limit_bytes; /* 0 for none */
    uint64_t device_bytes;
    const struct driver *driver;
};

/* One pool is open at a time. */
struct peer {
    /* NULL, or why it failed. */
    const char *(*open)(const struct peer_setup *setup);
    /* Gives all memory back to the driver. No block is live, and the device is idle. */
    void (*close)(void);
    /* NULL when refused. */
    void *(*alloc)(size_t bytes, forebay_stream stream);
    void (*free)(void *ptr, size_t bytes, forebay_stream stream);
    /* Only forebay has these. */
    void (*stats)(forebay_stats *stats);
    const char *(*last_error)(void);
};

/* The one name that a module exports. */
__attribute__((visibility("default"))) extern const struct peer bench_peer;

#ifdef __cplusplus
}
#endif

#endif
