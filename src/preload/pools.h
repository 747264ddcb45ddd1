/* The forebay pools that stand in for the driver: in each context, one for each driver pool that the program
 * uses there, and one for cuMemAlloc under mode=fast. Their allocs and frees add no shared lock. */
#ifndef FOREBAY_PRELOAD_POOLS_H
#define FOREBAY_PRELOAD_POOLS_H

#include "pool/embed.h"
#include "preload/context_records.h"

/* What the driver aligns to, and textures need. */
#define POOL_ALIGNMENT 512

/* Takes the place of a driver pool's handle for the pool that serves cuMemAlloc under mode=fast. In either
 * mode it also keeps the queue of option wait, and the memory of option overflow, for the context's block
 * cache. */
#define FAST_POOL ((CUmemoryPool)NULL)

/* The program has set no release threshold. If it sets UINT64_MAX itself, that is stored as one less. */
#define NO_THRESHOLD UINT64_MAX

struct pool_settings {
    uint64_t limit_bytes;     /* 0 for none */
    uint64_t threshold_bytes; /* the program's release threshold, or NO_THRESHOLD */
    uint64_t peer_devices;    /* of a driver pool; FAST_POOL takes its context's */
    bool decompress;
};

enum pool_answer { POOL_SERVED, POOL_ABSENT, POOL_FULL, POOL_UNABLE /* the driver may do better */ };

/* Makes the pool unless it exists. One that cannot be made is remembered, and answers POOL_UNABLE. */
void pools_open(struct context_record *record, CUmemoryPool handle, const struct pool_settings *settings);

struct pool_request {
    CUmemoryPool handle;
    size_t bytes;
    CUstream stream;              /* ignored by FAST_POOL, whose blocks are ready at once */
    struct device_source *source; /* NULL, or what gives FAST_POOL's device memory for this request */
};

enum pool_answer pools_alloc(const struct context_record *record, const struct pool_request *request,
                             CUdeviceptr *ptr);
/* Returns false, having done nothing, unless a pool holds ptr. A null stream means cuMemFree. */
bool pools_free(CUdeviceptr ptr, CUstream stream, CUresult *result);

struct pool_block {
    CUdeviceptr start;
    size_t bytes;
    CUmemoryPool handle;
    struct context_record *record;
    bool overflowed;
    bool decompress; /* Its pool was opened for the hardware decompressor. */
};

/* Whether ptr lies among the addresses of some pool, live or not. The driver must never free it. */
bool pools_hold(CUdeviceptr ptr);
/* The live block that holds ptr. */
bool pools_find(CUdeviceptr ptr, struct pool_block *block);

/* Calls visit on the handle's pool in each context, until one fails. */
forebay_status pools_visit(CUmemoryPool handle, forebay_status (*visit)(forebay_pool *pool, void *argument),
                           void *argument);

void pools_set_threshold(CUmemoryPool handle, uint64_t threshold_bytes);

/* Closed pools serve no more allocs. Live blocks stay valid, as the driver's do, and a pool goes with the
 * last of them. */
void pools_close(CUmemoryPool handle);
void pools_close_context(const struct context_record *record);
/* Follows pools_close_context once the context has ended. Its pools never again pass its handles to the
 * driver. */
void pools_lose_context(const struct context_record *record);

/* Opens the context's FAST_POOL to a device. */
CUresult pools_admit_peer(const struct context_record *record, CUdevice device);

uint64_t pools_idle_bytes(CUdevice device);
/* Gives the free memory of every pool and cache to the driver. Returns whether there was any. */
bool pools_release_all(void);
/* The same for device memory alone. It leaves out one pool, which may be NULL. */
bool pools_release_device(const forebay_pool *except);
/* Adds the live blocks of the device's pools, and their mapped bytes. False when host memory is out. */
bool pools_add_to_dump(CUdevice device, struct dump *dump, uint64_t *mapped_bytes);
void pools_tally_peaks(void);

#endif
