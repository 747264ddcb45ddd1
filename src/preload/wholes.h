/* The block caches' records: each whole driver allocation by its address, and the idle ones by size and age.
 * Every call needs wholes_lock, and none calls the driver. One lock is enough, since each free waits for the
 * whole device anyway. */
#ifndef FOREBAY_PRELOAD_WHOLES_H
#define FOREBAY_PRELOAD_WHOLES_H

#include "heap/tree.h"
#include "preload/block_cache.h"

#include <pthread.h>

/* So that a size and a serial number fit in one key. */
#define WHOLE_LARGEST_BYTES (1024 * GIB)

enum whole_state {
    WHOLE_LIVE,
    WHOLE_WAITING, /* in its free, for the device */
    WHOLE_IDLE,
    WHOLE_GONE /* its cache closed while it was waiting */
};

/* One driver allocation. */
struct whole {
    struct tree_node by_address; /* first, and holds its address and size */
    struct tree_node by_size;    /* idle */
    struct whole *older;         /* idle, or on its way to the driver */
    struct whole *newer;
    struct block_cache *cache;
    uint64_t requested_bytes;
    enum whole_state state;
    bool never_reuse;
};

extern pthread_mutex_t wholes_lock;

static inline CUdeviceptr whole_address(const struct whole *whole)
{
    return whole->by_address.block.address;
}

static inline uint64_t whole_bytes(const struct whole *whole)
{
    return whole->by_address.block.bytes;
}

struct whole *whole_holding(CUdeviceptr ptr);

/* Enters a live block whose cache, address and size are set. */
void whole_add(struct whole *whole, uint64_t requested_bytes);
/* Makes a freed block idle. */
void whole_keep(struct whole *whole);
/* Takes a block out of the records. Its own stays the caller's. */
void whole_forget(struct whole *whole);

/* The smallest idle block that may serve the request, made live; or NULL. */
struct whole *wholes_take_best_fit(struct block_cache *cache, uint64_t bytes);
/* Forgets the oldest idle blocks until at most keep_bytes are mapped, and chains them by `older`. */
struct whole *wholes_take_surplus(struct block_cache *cache, uint64_t keep_bytes);
/* Leaves all of the cache's blocks to the driver. */
void wholes_drop_all(struct block_cache *cache);

#endif
