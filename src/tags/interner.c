/* A hash table with linear probing that is at most half full. An item's number is its slot's. */
#include "tags/interner.h"

#include <stdlib.h>
#include <string.h>

bool interner_create(struct interner *interner, uint32_t most)
{
    assert(most == power_of_two_floor(most) && INTERNER_IDS(most) <= UINT16_MAX);
    *interner = (struct interner){.by_id = calloc(INTERNER_IDS(most), sizeof *interner->by_id), .most = most};
    return interner->by_id != NULL;
}

void interner_destroy(struct interner *interner)
{
    for (uint32_t id = ID_FIRST, left = interner->count; left; id++) {
        struct interned *item = interner->by_id[id];
        if (item) {
            free(item->description);
            free(item);
            left--;
        }
    }
    free(interner->by_id);
}

uint64_t bytes_hash(const char *bytes, size_t length)
{
    uint64_t hash = length;
    for (size_t at = 0; at < length; at += sizeof hash) {
        uint64_t word = 0;
        if (length - at >= sizeof word)
            memcpy(&word, bytes + at, sizeof word);
        else
            memcpy(&word, bytes + at, length - at);
        hash = (hash ^ hash >> 32 ^ word) * GOLDEN_MULTIPLIER;
    }
    return hash;
}

/* The slot that holds the bytes, or else the empty one where they belong. */
static uint16_t probe(const struct interner *interner, uint64_t hash, const void *bytes, size_t length,
                      bool *found)
{
    for (uint64_t slot = hash >> 48;; slot++) {
        uint16_t id = (uint16_t)(ID_FIRST + (slot & (2 * interner->most - 1)));
        const struct interned *item = interner_get(interner, id);
        *found = item && item->hash == hash && item->length == length && !memcmp(item->bytes, bytes, length);
        if (!item || *found)
            return id;
    }
}

uint16_t interner_find(const struct interner *interner, const void *bytes, size_t length)
{
    bool found;
    uint16_t id = probe(interner, bytes_hash(bytes, length), bytes, length, &found);
    return found ? id : ID_NONE;
}

static bool take_room(struct interner *interner)
{
    unsigned count = atomic_load(&interner->count);
    while (count < interner->most && !atomic_compare_exchange_weak(&interner->count, &count, count + 1)) {
    }
    return count < interner->most;
}

uint16_t interner_add(struct interner *interner, const void *bytes, size_t length)
{
    bool found;
    uint64_t hash = bytes_hash(bytes, length);
    uint16_t id = probe(interner, hash, bytes, length, &found);
    if (found)
        return id;
    if (!take_room(interner)) { /* It is full, but another thread may have just added these bytes. */
        id = probe(interner, hash, bytes, length, &found);
        return found ? id : ID_OTHER;
    }
    struct interned *item = calloc(1, sizeof *item + length + 1);
    if (item) {
        item->hash = hash;
        item->length = length;
        memcpy(item->bytes, bytes, length);
    }
    /* Another thread may take the slot first, for the same bytes or for others. */
    for (; item && !found; id = probe(interner, hash, bytes, length, &found))
        if (atomic_compare_exchange_strong(&interner->by_id[id], &(struct interned *){NULL}, item))
            return id;
    free(item);
    atomic_fetch_sub(&interner->count, 1);
    return found ? id : ID_OTHER;
}
