/* Where a pool's bytes come from. Addresses come in regions. With movable pages a region is a reservation,
 * mapped a page at a time; on the other backings it is one chunk from the driver.
 * Calls need the pool's context current, and one caller at a time. They return FOREBAY_E_OUT_OF_MEMORY,
 * with no message, when the driver has no more. */
#ifndef FOREBAY_BACKING_BACKING_H
#define FOREBAY_BACKING_BACKING_H

#include "base/options.h"
#include "driver/context.h"

struct region {
    uint64_t address;
    uint64_t bytes;
    int side;                            /* the pool's: which blocks it is meant for */
    CUmemGenericAllocationHandle *pages; /* movable pages: the one at each place, 0, or a mark of pages.c */
};

struct backing {
    forebay_backing kind;
    CUdevice device;
    uint64_t device_bytes;
    uint64_t limit_bytes; /* whole pages; UINT64_MAX for none */
    uint64_t page_bytes;  /* chunks are a multiple of it too, where the limit allows */
    uint64_t mapped_bytes;
    uint64_t abandoned_places;
    uint64_t peers; /* bit n: device n may reach the memory */
    CUmemAllocationProp properties;
    struct region *regions; /* in address order */
    size_t region_count;
    size_t region_capacity;
};

forebay_status backing_init(struct backing *backing, const struct options *options, CUdevice device);
/* Gives everything back, without waiting for the GPU. */
void backing_destroy(struct backing *backing, bool context_alive);

static inline bool backing_has_pages(const struct backing *backing)
{
    return backing->kind == FOREBAY_BACKING_VIRTUAL;
}

/* The most that one pool could hold. */
uint64_t backing_capacity_bytes(const struct backing *backing);
/* What may still be mapped under the limit; for a large wish, on the device as it is now too. */
uint64_t backing_room_bytes(const struct backing *backing, uint64_t wish_bytes);

/* The region that holds address, or NULL. The pointer is good until a region is added or removed. */
struct region *backing_region(const struct backing *backing, uint64_t address);
forebay_status backing_add_region(struct backing *backing, uint64_t bytes, int side, uint64_t *address);
/* Of a chunk. It may wait for the whole device. */
forebay_status backing_remove_region(struct backing *backing, uint64_t address);

forebay_status backing_set_access(struct backing *backing, int device, bool allowed);

/* ---- Movable pages. Each call does all of its work or none, unless it says otherwise. ---- */

forebay_status pages_init(struct backing *backing, const struct options *options);
/* On a full device it maps what it can. *bytes becomes what was mapped. */
forebay_status pages_map(struct backing *backing, uint64_t address, uint64_t *bytes);
/* Maps the pages at from again at to. They stay reachable at from until pages_abandon. */
forebay_status pages_move(struct backing *backing, uint64_t from, uint64_t to, uint64_t bytes);
/* Of addresses that pages have moved from, once no work uses them. Unmapping is over a third of a move's
 * cost, so it is put off until a page is mapped there again. */
void pages_abandon(struct backing *backing, uint64_t address, uint64_t bytes);
/* Call it before releasing pages, since the driver keeps one while it is mapped anywhere. It may do part. */
forebay_status pages_unmap_abandoned(struct backing *backing);
/* Unmaps one place, and releases its page unless that has moved. Its work must have ended. */
forebay_status pages_unmap(struct backing *backing, uint64_t address);
/* After a failure some pages may have changed. */
forebay_status pages_set_access(struct backing *backing, int device, bool allowed);

#endif
