/* What the driver keeps for each of its allocations, for the blocks of our pools, which share its pages. A
 * block has a record only from the time that the program first asks. */
#ifndef FOREBAY_PRELOAD_IDENTITIES_H
#define FOREBAY_PRELOAD_IDENTITIES_H

#include "base/base.h"

struct identity {
    uint64_t
        id; /* never repeated, since registration caches notice a free by it; 0 when host memory is out */
    bool syncs_copies;
};

/* Of the live block that starts at address. If syncs_copies is not NULL, it is set first. */
struct identity identity_of(uint64_t address, const bool *syncs_copies);

extern atomic_size_t identities_count;
void identities_remove(uint64_t address);

/* Before the free of whatever starts at address. */
static inline void identities_forget(uint64_t address)
{
    if (unlikely(atomic_load(&identities_count)))
        identities_remove(address);
}

#endif
