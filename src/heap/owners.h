/* Who was last given an address: a radix tree whose entries, like a page table's, cover as much as they can.
 *
 * One writer at a time, and any number of readers with no lock. The path to a live block never changes, so
 * its answer is exact. For any other address the answer is some past owner or NULL, which the caller finds
 * out by looking in that owner's table. */
#ifndef FOREBAY_HEAP_OWNERS_H
#define FOREBAY_HEAP_OWNERS_H

#include "heap/block.h"

enum { OWNERS_BITS = 6, OWNERS_FAN = 1 << OWNERS_BITS, OWNERS_LEVELS = 8 };

struct owners_node {
    _Atomic uintptr_t entries[OWNERS_FAN]; /* an owner, or a node plus 1 */
    struct owners_node *next_spare;
    struct owners_node *next_made;
};

struct owners {
    _Atomic uintptr_t root;
    struct owners_node *spare; /* a reader may still be in these, so they stay nodes until the end */
    size_t spares;
    struct owners_node *made;
};

/* Call before each owners_set, unless the last one on any of those addresses was of exactly the same range.
 * False when host memory is out. */
bool owners_reserve(struct owners *owners);
/* owner is an even address. */
void owners_set(struct owners *owners, uint64_t address, uint64_t bytes, void *owner);
void *owners_find(const struct owners *owners, uint64_t address);
void owners_clear(struct owners *owners);

#endif
