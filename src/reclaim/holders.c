/* Two indexes, of blocks by address and of accounts by thread. Each is cut into shards with a lock of their
 * own, so that threads seldom meet. */
#include "reclaim/holders.h"

#include "base/host.h"
#include "base/lock.h"
#include "base/monotonic.h"
#include "heap/tree.h"

enum { SHARD_BITS = 6 };

struct shard {
    OWN_LINE struct lock lock;
    struct tree_node *root;
};

/* It lasts for as long as its bytes are above 0. They change only under its shard's lock. */
struct account {
    struct tree_node node; /* its address is the thread's serial */
    _Atomic uint64_t bytes;
};

struct holding {
    struct tree_node node;
    struct account *account;
};

struct holders {
    struct shard blocks[1 << SHARD_BITS];
    struct shard accounts[1 << SHARD_BITS];
    OWN_LINE _Atomic uint64_t total_bytes;
    _Atomic uint64_t freer; /* the serial of the last thread to free another's block, and when it did */
    _Atomic uint64_t freed_ns;
};

static uint64_t own_serial(void)
{
    static _Atomic uint64_t last_serial;
    static _Thread_local uint64_t serial;
    if (!serial)
        serial = atomic_fetch_add(&last_serial, 1) + 1;
    return serial;
}

static uint64_t serial_of(const struct holding *holding)
{
    return holding->account->node.block.address;
}

static struct shard *lock_shard(struct shard *shards, uint64_t key)
{
    struct shard *shard = &shards[key * GOLDEN_MULTIPLIER >> (64 - SHARD_BITS)];
    lock_take(&shard->lock, RANK_LEAF);
    return shard;
}

static void unlock_shard(struct shard *shard)
{
    lock_release(&shard->lock, RANK_LEAF);
}

static void *find(struct shard *shard, uint64_t key)
{
    struct tree_node *node = tree_floor(shard->root, key);
    return node && node->block.address == key ? node : NULL;
}

struct holders *holders_create(void)
{
    return host_alloc(sizeof(struct holders));
}

void holders_destroy(struct holders *holders)
{
    for (size_t i = 0; holders && i < COUNT_OF(holders->blocks); i++)
        while (holders->blocks[i].root)
            holders_end(holders, holders_take(holders, holders->blocks[i].root->block.address));
    host_free(holders, sizeof *holders);
}

static struct account *credit(struct holders *holders, uint64_t bytes)
{
    uint64_t serial = own_serial();
    struct shard *shard = lock_shard(holders->accounts, serial);
    struct account *account = find(shard, serial);
    if (!account && (account = host_alloc(sizeof *account))) {
        account->node.block.address = serial;
        tree_insert(&shard->root, &account->node);
    }
    if (account) {
        atomic_fetch_add(&holders->total_bytes, bytes);
        atomic_fetch_add(&account->bytes, bytes);
    }
    unlock_shard(shard);
    return account;
}

struct holding *holders_begin(struct holders *holders, uint64_t bytes)
{
    assert(bytes);
    struct holding *holding = host_alloc(sizeof *holding);
    struct account *account = holding ? credit(holders, bytes) : NULL;
    if (!account) {
        host_free(holding, sizeof *holding);
        return NULL;
    }
    holding->node.block.bytes = bytes;
    holding->account = account;
    return holding;
}

void holders_file(struct holders *holders, struct holding *holding, uint64_t address)
{
    struct shard *shard = lock_shard(holders->blocks, address);
    holding->node.block.address = address;
    tree_insert(&shard->root, &holding->node);
    unlock_shard(shard);
}

struct holding *holders_take(struct holders *holders, uint64_t address)
{
    struct shard *shard = lock_shard(holders->blocks, address);
    struct holding *holding = find(shard, address);
    if (holding)
        tree_remove(&shard->root, &holding->node);
    unlock_shard(shard);
    if (holding && serial_of(holding) != own_serial()) {
        atomic_store(&holders->freer, own_serial());
        atomic_store(&holders->freed_ns, monotonic_ns());
    }
    return holding;
}

void holders_end(struct holders *holders, struct holding *holding)
{
    uint64_t bytes = holding->node.block.bytes;
    struct account *account = holding->account;
    struct shard *shard = lock_shard(holders->accounts, serial_of(holding));
    bool is_empty = atomic_fetch_sub(&account->bytes, bytes) == bytes;
    if (is_empty)
        tree_remove(&shard->root, &account->node);
    unlock_shard(shard);
    atomic_fetch_sub(&holders->total_bytes, bytes);
    if (is_empty)
        host_free(account, sizeof *account);
    host_free(holding, sizeof *holding);
}

uint64_t holders_total_bytes(const struct holders *holders)
{
    return atomic_load(&holders->total_bytes);
}

uint64_t holding_thread_bytes(const struct holding *holding)
{
    return atomic_load(&holding->account->bytes);
}

bool holders_have_freer(const struct holders *holders, uint64_t within_ns)
{
    uint64_t freed_ns = atomic_load(&holders->freed_ns);
    return freed_ns && monotonic_ns() - freed_ns < within_ns;
}

bool holders_is_freer(const struct holders *holders, const struct holding *holding)
{
    return atomic_load(&holders->freer) == serial_of(holding);
}
