#include "preload/identities.h"

#include "base/host.h"
#include "heap/tree.h"

#include <pthread.h>

struct record {
    struct tree_node node; /* first; it has the address */
    struct identity identity;
};

atomic_size_t identities_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the next two */
static struct tree_node *records;
static uint64_t last_id = (uint64_t)1 << 62; /* The driver counts its own from 1. */

static struct record *find(uint64_t address)
{
    struct tree_node *node = tree_floor(records, address);
    return node && node->block.address == address ? (struct record *)node : NULL;
}

struct identity identity_of(uint64_t address, const bool *syncs_copies)
{
    pthread_mutex_lock(&lock);
    struct record *record = find(address);
    if (!record && (record = host_alloc(sizeof *record))) {
        record->node.block.address = address;
        record->identity.id = ++last_id;
        tree_insert(&records, &record->node);
        atomic_fetch_add(&identities_count, 1);
    }
    if (record && syncs_copies)
        record->identity.syncs_copies = *syncs_copies;
    struct identity identity = record ? record->identity : (struct identity){0};
    pthread_mutex_unlock(&lock);
    return identity;
}

void identities_remove(uint64_t address)
{
    pthread_mutex_lock(&lock);
    struct record *record = find(address);
    if (record) {
        tree_remove(&records, &record->node);
        atomic_fetch_sub(&identities_count, 1);
    }
    pthread_mutex_unlock(&lock);
    host_free(record, sizeof *record);
}
