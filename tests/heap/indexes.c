/* The owner map and the address tree under seeded random calls, each beside a plain list. */
#include "base/host.h"
#include "heap/owners.h"
#include "heap/tree.h"
#include "test.h"

enum { RANGES = 1000, NODES = 300 };

static struct range {
    uint64_t address, bytes;
} ranges[RANGES]; /* each is its own owner */

static void *last_owner(size_t count, uint64_t address)
{
    while (count-- > 0)
        if (address - ranges[count].address < ranges[count].bytes)
            return &ranges[count];
    return NULL;
}

TEST_EACH(an_address_belongs_to_whoever_was_last_given_it, TEST_BARE, 3)
{
    struct owners owners = {0};
    uint64_t random = (uint64_t)test_variant;
    unsigned scales = 12 + 9 * (unsigned)test_variant;
    for (size_t count = 1; count <= RANGES; count++) {
        uint64_t unit = QUANTUM_BYTES << test_random(&random) % scales;
        struct range *added = &ranges[count - 1];
        added->address =
            (uint64_t)0x7F << 40 | round_down(test_random(&random) % (QUANTUM_BYTES << scales), unit);
        added->bytes = unit * (1 + test_random(&random) % 3);
        CHECK(owners_reserve(&owners));
        owners_set(&owners, added->address, added->bytes, added);

        const struct range *older = &ranges[test_random(&random) % count];
        uint64_t probes[] = {added->address - 1, added->address, added->address + added->bytes - 1,
                             added->address + added->bytes,
                             older->address + test_random(&random) % older->bytes};
        for (size_t i = 0; i < COUNT_OF(probes); i++)
            CHECK_EQ(owners_find(&owners, probes[i]), last_owner(count, probes[i]));
    }
    owners_clear(&owners);
    CHECK_EQ(host_bytes_in_use(), 0);
}

static struct tree_node nodes[NODES]; /* in address order */
static bool present[NODES];

static struct tree_node *first_present(int from, int step)
{
    for (int i = from; i >= 0 && i < NODES; i += step)
        if (present[i])
            return &nodes[i];
    return NULL;
}

TEST_WITH(the_tree_finds_the_nearest_block_on_each_side, TEST_BARE)
{
    struct tree_node *root = NULL;
    uint64_t random = 1;
    for (int i = 0; i < NODES; i++)
        nodes[i].block.address = (uint64_t)(i + 1) * MIB;
    for (int step = 0; step < 20000; step++) {
        int changed = (int)(test_random(&random) % NODES);
        (present[changed] ? tree_remove : tree_insert)(&root, &nodes[changed]);
        present[changed] = !present[changed];

        int probe = (int)(test_random(&random) % NODES);
        uint64_t address = nodes[probe].block.address;
        CHECK_EQ(tree_floor(root, address), first_present(probe, -1));
        CHECK_EQ(tree_floor(root, address - 1), first_present(probe - 1, -1));
        CHECK_EQ(tree_ceiling(root, address), first_present(probe, 1));
        CHECK_EQ(tree_ceiling(root, address + 1), first_present(probe + 1, 1));
    }
}
