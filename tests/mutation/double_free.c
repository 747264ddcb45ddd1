/* Two frees of one block that race. A foreign free finds its entry and then claims it, without the owner's
 * lock, so the owner may free the block and put another in the same entry between the two. The case acts
 * there, where the free makes room in the owner's inbox. The linker's --wrap sends that call here. */
#include "lane/private.h"
#include "pool/pool.h"
#include "rig.h"

static forebay_pool *pool;
static CUstream owner_stream;
static struct lane *owner;
static char *lower, *contested, *newcomer;
static struct test_worker *owners_thread;
static bool armed;

static void replace_contested_block(void *unused)
{
    const struct table *table = &owner->heap.table;
    const struct entry *entry = table_find(table, (uintptr_t)contested);
    size_t shift_bytes = QUANTUM_BYTES;
    (void)unused;
    while (&table->entries[home_slot(entry_name((uintptr_t)contested + shift_bytes), table->shift)] != entry)
        shift_bytes += QUANTUM_BYTES;
    FREE(pool, contested, owner_stream);
    FREE(pool, lower, owner_stream);
    lower = ALLOC(pool, MIB + shift_bytes, owner_stream);
    newcomer = ALLOC(pool, MIB, owner_stream);
    CHECK_EQ(table_find(table, (uintptr_t)newcomer), entry);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
bool __real_host_reserve(void *items, size_t *capacity, size_t needed, size_t item_bytes);

bool __wrap_host_reserve(void *items, size_t *capacity, size_t needed, size_t item_bytes)
{
    if (armed && items == &owner->inbox.items) {
        assert_holds(RANK_INBOX);
        armed = false;
        test_worker_call(owners_thread, replace_contested_block, NULL);
    }
    return __real_host_reserve(items, capacity, needed, item_bytes);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Leaves the lane a span of some MiB, and so much credit that its calls take no lock but its own. */
static void take_two_neighbours(void *unused)
{
    (void)unused;
    lower = ALLOC(pool, 6 * MIB, owner_stream);
    owner = owners_find(&pool->lanes->owners, (uintptr_t)lower);
    owner->credit_bytes = INT32_MAX;
    FREE(pool, lower, owner_stream);
    lower = ALLOC(pool, MIB, owner_stream);
    contested = ALLOC(pool, MIB, owner_stream);
    CHECK(contested == lower + MIB);
}

SIM_TEST(a_free_that_loses_a_race_does_not_free_the_next_block_in_its_entry)
{
    CUstream freer = test_stream();
    pool = pool_new("");
    owner_stream = test_stream();
    owners_thread = test_worker_start();
    test_worker_call(owners_thread, take_two_neighbours, NULL);
    struct test_gate *gate = test_gate_close(freer);
    do { /* until the inbox has no room for another */
        FREE(pool, ALLOC(pool, 256, owner_stream), freer);
    } while (owner->claims.outstanding < owner->claims.room);
    owner->credit_bytes = INT32_MAX;

    armed = true;
    CHECK_STATUS(forebay_free(pool, contested, freer), FOREBAY_E_BAD_POINTER);
    CHECK(newcomer);
    test_gate_open(gate);
    FREE(pool, newcomer, owner_stream);
    FREE(pool, lower, owner_stream);
    test_worker_exit(owners_thread);
    pool_end(pool);
}
