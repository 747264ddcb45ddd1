/* The default mode's cache of driver allocations, on the device or pinned. A block is exactly what
 * cuMemAlloc gave, so IPC and peer access work on it, and the driver can free it if we stop serving. */
#ifndef FOREBAY_PRELOAD_BLOCK_CACHE_H
#define FOREBAY_PRELOAD_BLOCK_CACHE_H

#include "page/dump.h"
#include "preload/tally.h"

struct context_record;

/* allocations_lock guards every field. Mapped bytes are needed, idle or slack: the part of a live block
 * beyond what the driver would have spent on its request. */
struct block_cache {
    struct context_record *record;
    enum call_kind kind; /* CALL_DEVICE or CALL_PINNED */
    struct tree_node *idle_by_size;
    struct driver_allocation *oldest_idle;
    struct driver_allocation *newest_idle;
    uint32_t frees;
    uint64_t live_bytes; /* as requested */
    uint64_t needed_bytes;
    uint64_t idle_bytes;
    uint64_t mapped_bytes;
    uint64_t asked_bytes; /* of the driver, by calls in progress; they count against the limit */
    uint64_t peak_live_bytes;
    uint64_t peak_needed_bytes;
};

/* Releases the idle blocks, and leaves the live ones to the driver. */
void block_cache_close(struct block_cache *cache);

/* The cache's context must be current. After CUDA_ERROR_OUT_OF_MEMORY, releasing free memory may help. */
CUresult block_cache_alloc(struct block_cache *cache, size_t bytes, struct tag tag, CUdeviceptr *ptr);
/* The same, but a refusal is not traced. If the request may overflow, it leaves the room that the options of
 * overflow_pool keep; else that is NULL. */
CUresult block_cache_try(struct block_cache *cache, size_t bytes, struct tag tag, forebay_pool *overflow_pool,
                         CUdeviceptr *ptr);

/* Both return false, having done nothing, unless ptr is the start of a block, live or not. The first waits
 * as the driver's free does, and keeps the block. The second lets the driver's call free it. */
bool block_cache_free(enum call_kind kind, CUdeviceptr ptr, CUresult *result);
bool block_cache_hand_over(CUdeviceptr ptr, CUresult (*call)(CUdeviceptr, CUstream), CUstream stream,
                           CUresult *result);

enum block_found { FOUND_NOTHING, FOUND_LIVE, FOUND_FREED };

/* The start and requested size of the live block that holds ptr. */
enum block_found block_cache_find(CUdeviceptr ptr, CUdeviceptr *start, size_t *bytes);
/* Sends the block that holds ptr back to the driver when it is freed. It now has an identity or a setting,
 * such as an IPC handle, that a later owner must not inherit. */
void block_cache_never_reuse(CUdeviceptr ptr);

/* Adds the live blocks on the device, and returns the bytes that its caches have mapped. */
uint64_t block_cache_add_to_dump(CUdevice device, struct dump *dump);

uint64_t block_cache_idle_bytes(CUdevice device);
/* Gives the idle device blocks, and with pinned_too the others, to the driver, which waits for the device.
 * Returns whether there were any. */
bool block_cache_release_all(bool pinned_too);

#endif
