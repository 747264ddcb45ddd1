/* Memory. Mappings put physical memory at addresses; contents and the history of accesses belong to the
 * physical memory, so they follow a page that moves. */
#ifndef FOREBAY_SIM_MEMORY_H
#define FOREBAY_SIM_MEMORY_H

#include "sim/ranges.h"
#include "sim/work.h"

#define GRANULE_BYTES (2 * MIB)
#define USAGE_DECOMPRESS 0x2 /* of pages and of pools, from CUDA 12.8 */

enum memory_kind { MEMORY_DEVICE, MEMORY_MANAGED, MEMORY_PINNED, MEMORY_IMPORTED };

struct physical {
    size_t references;
    enum memory_kind kind;
    CUdevice device;
    uint64_t bytes, charged_bytes;
    uint64_t handle_types; /* as which a page may be exported */
    bool serves_decompressor;
    char *data;             /* NULL until real bytes are written */
    bool exposed;           /* the host or another process reads data, so it has no patterns */
    bool is_registered;     /* data is the program's own */
    int file;               /* that shares data, or -1 */
    struct ranges patterns; /* which stand in for data */
    struct ranges history;
};

/* Moments, at most one for each timeline. */
struct moments {
    struct moment *items;
    size_t count;
};

enum mapping_kind { MAPPING_ALLOCATION, MAPPING_PAGE };

struct mapping {
    struct range range;
    enum mapping_kind kind;
    struct physical *physical; /* all of it */
    uint64_t id;
    struct context *context;   /* that it ends with, or NULL */
    struct memory_pool *pool;  /* of a stream-ordered allocation */
    unsigned readers, writers; /* of a page: one bit a device */
    bool syncs_copies;         /* only an attribute, which changes nothing */
    bool freed;                /* by cuMemFreeAsync, which has not run yet */
    uint64_t exporter_id;      /* of an import, with */
    int exporter_process;
    unsigned opens;
    struct moments users; /* the latest access through these addresses */
};

/* ---- physical.c ---- */

CUresult physical_new(enum memory_kind kind, CUdevice device, uint64_t bytes, struct physical **physical);
void physical_release(struct physical *physical);
/* Gives its bytes back to the device ahead of its release. */
void physical_uncharge(struct physical *physical);
uint64_t device_free_bytes(CUdevice device);
/* Pages of zeros, or the file's when that is not -1. NULL on failure. */
char *map_host_bytes(uint64_t bytes, int file);

/* ---- address.c ---- */

/* Device addresses are no addresses of the host. Reserving gives 0 when none are left. */
bool is_device_address(uint64_t address);
uint64_t addresses_reserve(uint64_t bytes, uint64_t alignment, bool for_pages);
void addresses_free(uint64_t start);
/* The reservation for pages that holds address, or NULL. */
const struct range *addresses_find(uint64_t address);

extern struct ranges mappings;

/* Takes a reference to physical. */
struct mapping *mapping_new(enum mapping_kind kind, struct physical *physical, uint64_t start,
                            uint64_t bytes);
/* Puts an allocation where its kind belongs, and takes over the caller's reference. */
CUresult mapping_place(struct physical *physical, uint64_t bytes, struct mapping **mapping);
/* NULL if there is none, or it has been freed. */
struct mapping *mapping_at(uint64_t address);
/* The same, for an allocation that starts there. */
struct mapping *allocation_at(uint64_t address);
/* Reports the work that may still use it. */
void mapping_check_idle(const struct mapping *mapping);
void mapping_end(struct mapping *mapping);
void memory_end_with(struct context *context);

/* ---- allocate.c ---- */

CUresult allocation_new(enum memory_kind kind, CUdevice device, uint64_t bytes, struct mapping **mapping);

/* ---- mempool.c ---- */

bool pool_is_open_to(const struct memory_pool *pool, CUdevice device);
/* Takes an allocation that is being freed off its pool's books, if it has one. */
void pool_forget(struct mapping *mapping);

/* ---- pages.c ---- */

CUresult apply_grants(const CUmemAccessDesc *grants, size_t count, CUdevice owner, unsigned *readers,
                      unsigned *writers);

/* ---- checker.c ---- */

/* Checks and notes an access at the timeline's newest tick. */
void memory_note_work(const struct work *work, struct timeline *timeline);
void history_clear(struct ranges *history);

/* ---- content.c ---- */

void content_start(struct physical *physical);
/* Copies what has been written to data, and from then on keeps it there. */
void content_expose(const struct mapping *mapping, char *data);
void content_clear(struct physical *physical);
/* Does what the work does to memory. Addresses that are no longer mapped are skipped. */
void memory_run(const struct work *work);

#endif
