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

/* What only some allocators have. Any member may be NULL. */
struct peer_extras {
    void (*stats)(forebay_stats *stats);
    const char *(*last_error)(void);
    uint64_t (*peak_mapped_bytes)(void);
    /* Gives all free memory back to the driver. */
    void (*trim)(void);

    /* Calls of forebay's own, on the open pool. alloc_aligned gives NULL when refused. */
    void *(*alloc_aligned)(size_t bytes, size_t alignment, forebay_stream stream);
    void (*use)(void *ptr, forebay_stream stream);
    void (*stats_json)(char *text, size_t capacity);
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
    const struct peer_extras *extras; /* or NULL */
};

/* The one name that a module exports. */
__attribute__((visibility("default"))) extern const struct peer bench_peer;

#ifdef __cplusplus
}
#endif

#endif
