/* Where a pool's bytes come from. Addresses come in regions. A region is either a reservation, in which pages
 * of any whole number of units are mapped and moved, or one chunk from the driver.
 *
 * Calls that reach the driver need the pool's context current and no spin lock held. Any number of threads
 * may make them at once, each on addresses that are its alone. They return FOREBAY_E_OUT_OF_MEMORY, with no
 * message, when the driver has no more. The backing keeps no account of the limit. */
#ifndef FOREBAY_BACKING_BACKING_H
#define FOREBAY_BACKING_BACKING_H

#include "base/options.h"
#include "driver/context.h"

struct backing;
struct region;

/* Fixed when the backing is made. */
struct backing_facts {
    forebay_backing kind;
    uint64_t device_bytes;
    uint64_t most_bytes; /* that it could hold with no limit */
    uint64_t unit_bytes; /* the least page. Chunks are a multiple of it too, where the limit allows */
    bool one_page_size;  /* every page must be one unit */
    bool needs_pages;    /* an option rules chunks out */
    bool
        is_overflow; /* pinned memory that stands in for a device's, and takes only what the host can spare */
};

/* Option limit in bytes, or UINT64_MAX for none. With pages it is a whole number of units. */
static inline uint64_t backing_limit_bytes(const struct backing_facts *facts, struct option_size limit)
{
    uint64_t bytes = option_size_bytes(limit, facts->device_bytes, UINT64_MAX);
    return facts->kind == FOREBAY_BACKING_VIRTUAL && bytes != UINT64_MAX
               ? round_down(bytes, facts->unit_bytes)
               : bytes;
}

struct extent {
    uint64_t address;
    uint64_t bytes;
};

static inline uint64_t extent_end(struct extent extent)
{
    return extent.address + extent.bytes;
}

forebay_status backing_create(const struct options *options, CUdevice device, struct backing **backing);
/* Gives everything back, without waiting for the GPU. Pages outlive their context, and chunks do not. */
void backing_destroy(struct backing *backing, bool context_alive);
/* Gives the host the memory of pinned chunks whose context is lost. Their addresses stay the backing's. */
void backing_drop_lost_chunks(struct backing *backing);
const struct backing_facts *backing_facts(const struct backing *backing);

/* From now on, tells watch of each region after it is added and before it is removed. */
void backing_watch(struct backing *backing, void (*watch)(void *user, struct extent region, bool added),
                   void *user);

forebay_status backing_set_access(struct backing *backing, int device, bool allowed);

/* How much more the host can spare for overflow now. */
uint64_t backing_host_room_bytes(void);

/* ---- Regions ---- */

/* Reserves wish_bytes of addresses, or as near to that as the driver allows and at least least_bytes. */
forebay_status backing_reserve(struct backing *backing, uint64_t least_bytes, uint64_t wish_bytes,
                               struct region **region);
forebay_status backing_add_chunk(struct backing *backing, uint64_t bytes, struct region **region);
/* Releasing a chunk may wait for the whole device. A reservation must have no pages. */
forebay_status backing_remove(struct backing *backing, struct region *region);

struct extent region_extent(const struct region *region);
bool region_is_chunk(const struct region *region);
/* The page that holds a mapped address. A chunk counts as one page. */
struct extent region_page(const struct region *region, uint64_t address);

/* ---- Pages. Each call lays pages one after another from to.address, and says in *done_bytes how far it
 * came, even when it fails. ---- */

/* Another thread's call waits for no more than this many pages. */
enum { PAGES_PER_TURN = 16 };

/* Makes new pages of page_bytes, and a smaller one for what is left. On a nearly full device they get
 * smaller until not even a unit can be had. */
forebay_status pages_make(struct backing *backing, struct region *region, struct extent to,
                          uint64_t page_bytes, uint64_t *done_bytes);

struct page_place {
    struct region *region;
    uint64_t address;
};

/* Maps up to PAGES_PER_TURN pages a second time, all or none. Each stays reachable at its old address until
 * that is unmapped. */
forebay_status pages_move(struct backing *backing, struct page_place to, const struct page_place *from,
                          size_t count, uint64_t *done_bytes);

/* Unmaps one page, and releases it unless it has moved. Its work must have ended. The driver keeps a page's
 * memory for as long as it is mapped anywhere. */
forebay_status page_unmap(struct backing *backing, struct page_place place);

#endif
