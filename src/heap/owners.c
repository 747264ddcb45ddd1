#include "heap/owners.h"

#include "base/host.h"

#define ROOT_SHIFT (QUANTUM_SHIFT + OWNERS_BITS * OWNERS_LEVELS)

static struct owners_node *node_of(uintptr_t entry)
{
    return entry & 1 ? (struct owners_node *)(entry - 1) : NULL;
}

static void add_spare(struct owners *owners, struct owners_node *node)
{
    node->next_spare = owners->spare;
    owners->spare = node;
    owners->spares++;
}

bool owners_reserve(struct owners *owners)
{
    while (owners->spares < (size_t)2 * OWNERS_LEVELS) { /* a path to each end of the range */
        struct owners_node *node = host_alloc(sizeof *node);
        if (!node)
            return false;
        node->next_made = owners->made;
        owners->made = node;
        add_spare(owners, node);
    }
    return true;
}

/* The writer reads its own stores, so relaxed will do. */
static uintptr_t peek(const _Atomic uintptr_t *entry)
{
    return atomic_load_explicit(entry, memory_order_relaxed);
}

/* Release, so that a reader who finds a node or an owner finds it filled in. */
static void publish(_Atomic uintptr_t *entry, uintptr_t value)
{
    atomic_store_explicit(entry, value, memory_order_release);
}

static void recycle(struct owners *owners, struct owners_node *node)
{
    if (!node)
        return;
    for (unsigned i = 0; i < OWNERS_FAN; i++)
        recycle(owners, node_of(peek(&node->entries[i])));
    add_spare(owners, node);
}

/* entry covers 2^shift bytes from base, and [start, end) lies inside them. */
static void set_range(struct owners *owners, _Atomic uintptr_t *entry, uint64_t base, unsigned shift,
                      uint64_t start, uint64_t end, uintptr_t owner)
{
    uintptr_t old = peek(entry);
    struct owners_node *node = node_of(old);
    if (old == owner)
        return;
    if (end - start == (uint64_t)1 << shift) {
        publish(entry, owner);
        recycle(owners, node);
        return;
    }
    if (!node) {
        node = owners->spare;
        owners->spare = node->next_spare;
        owners->spares--;
        for (unsigned i = 0; i < OWNERS_FAN; i++)
            publish(&node->entries[i], old);
        publish(entry, (uintptr_t)node + 1);
    }
    shift -= OWNERS_BITS;
    for (uint64_t i = (start - base) >> shift; base + (i << shift) < end; i++) {
        uint64_t from = base + (i << shift);
        set_range(owners, &node->entries[i], from, shift, max_u64(start, from),
                  min_u64(end, from + ((uint64_t)1 << shift)), owner);
    }
}

void owners_set(struct owners *owners, uint64_t address, uint64_t bytes, void *owner)
{
    assert((address + bytes) >> ROOT_SHIFT == 0);
    set_range(owners, &owners->root, 0, ROOT_SHIFT, address, address + bytes, (uintptr_t)owner);
}

void *owners_find(const struct owners *owners, uint64_t address)
{
    uintptr_t entry = address >> ROOT_SHIFT ? 0 : atomic_load_explicit(&owners->root, memory_order_acquire);
    for (unsigned shift = ROOT_SHIFT; entry & 1 && shift > QUANTUM_SHIFT;) {
        shift -= OWNERS_BITS;
        entry = atomic_load_explicit(&node_of(entry)->entries[(address >> shift) % OWNERS_FAN],
                                     memory_order_acquire);
    }
    return entry & 1 ? NULL : (void *)entry;
}

void owners_clear(struct owners *owners)
{
    for (struct owners_node *node = owners->made, *next; node; node = next) {
        next = node->next_made;
        host_free(node, sizeof *node);
    }
    *owners = (struct owners){0};
}
