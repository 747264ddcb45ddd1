/* The block caches' index: each driver allocation by its address, and the idle ones by size and by age.
 * Every call needs allocations_lock, and none calls the driver. One lock is enough, since each free waits for
 * the whole device anyway. */
#ifndef FOREBAY_PRELOAD_DRIVER_ALLOCATIONS_H
#define FOREBAY_PRELOAD_DRIVER_ALLOCATIONS_H

#include "heap/tree.h"
#include "preload/block_cache.h"

#include <pthread.h>

/* Larger requests bypass the cache, so that a size and a serial number fit in one 64-bit key. */
#define ALLOCATION_LARGEST_BYTES (1024 * GIB)

enum allocation_state {
    ALLOCATION_LIVE,
    ALLOCATION_WAITING, /* its free is waiting for the device */
    ALLOCATION_IDLE,
    ALLOCATION_GONE /* its cache closed while it was waiting */
};

/* One driver allocation. */
struct driver_allocation {
    struct tree_node by_address;     /* comes first, and holds the address and size */
    struct tree_node by_size;        /* used while it is idle */
    struct driver_allocation *older; /* used while it is idle, or on its way back to the driver */
    struct driver_allocation *newer;
    struct block_cache *cache;
    uint64_t requested_bytes;
    struct tag tag;
    enum allocation_state state;
    bool never_reuse;
};

extern pthread_mutex_t allocations_lock;

static inline CUdeviceptr allocation_address(const struct driver_allocation *allocation)
{
    return allocation->by_address.block.address;
}

static inline uint64_t allocation_bytes(const struct driver_allocation *allocation)
{
    return allocation->by_address.block.bytes;
}

struct driver_allocation *allocation_holding(CUdeviceptr ptr);

/* Indexes a live block whose cache, address and size are set. */
void allocation_add(struct driver_allocation *allocation, uint64_t requested_bytes);
/* Makes a freed block idle. */
void allocation_keep(struct driver_allocation *allocation);
/* Takes a block out of the index. The caller still owns the struct, and must free it or add it again. */
void allocation_forget(struct driver_allocation *allocation);

/* The smallest idle block that may serve the request, made live; or NULL. */
struct driver_allocation *allocations_take_best_fit(struct block_cache *cache, uint64_t bytes);
/* Forgets the oldest idle blocks until at most keep_bytes are mapped, and chains them by `older`. */
struct driver_allocation *allocations_take_surplus(struct block_cache *cache, uint64_t keep_bytes);
/* The block at that address or the next above it, or NULL. */
struct driver_allocation *allocation_from(CUdeviceptr ptr);
/* Leaves all of the cache's blocks to the driver. */
void allocations_drop_all(struct block_cache *cache);

#endif
