/* The list of slots. Readers walk it with no lock, so a slot is freed only after it has been unlinked and
 * every reader that could have seen it has left. */
#include "preload/slots.h"

#include "base/host.h"
#include "base/lock.h"

#include <pthread.h>

/* Every call reads a slot, so it shares its cache line with nothing else. */
#define SLOT_BYTES CACHE_LINE_BYTES
_Static_assert(sizeof(struct slot) <= SLOT_BYTES, "a slot fits in a cache line");

static pthread_mutex_t links_lock = PTHREAD_MUTEX_INITIALIZER; /* held to change any link of the list */
_Atomic(struct slot *) slots;

struct slot *slot_new(void)
{
    return host_alloc(SLOT_BYTES);
}

void slots_add(struct slot *slot)
{
    atomic_store(&slot->state, SLOT_OPEN);
    pthread_mutex_lock(&links_lock);
    slot->next = slots_first();
    atomic_store(&slots, slot);
    pthread_mutex_unlock(&links_lock);
}

/* Marks each closed slot that has no live block as dying, and chains those that this call marked. */
static struct slot *claim_finished(void)
{
    struct slot *claimed = NULL;
    reader_enter();
    for (struct slot *slot = slots_first(); slot; slot = slot->next) {
        int closed = SLOT_CLOSED;
        if (atomic_load(&slot->state) == SLOT_CLOSED && slot_stats(slot).live_blocks == 0 &&
            atomic_compare_exchange_strong(&slot->state, &closed, SLOT_DYING)) {
            slot->next_dying = claimed;
            claimed = slot;
        }
    }
    reader_leave();
    return claimed;
}

static void unlink_dying(void)
{
    pthread_mutex_lock(&links_lock);
    _Atomic(struct slot *) *link = &slots;
    for (struct slot *slot = slots_first(); slot; slot = slot->next) {
        if (atomic_load(&slot->state) == SLOT_DYING)
            atomic_store(link, slot->next);
        else
            link = &slot->next;
    }
    pthread_mutex_unlock(&links_lock);
}

void slots_destroy_finished(void)
{
    struct slot *dying = claim_finished();
    if (!dying)
        return;
    unlink_dying();
    readers_wait();
    while (dying) {
        struct slot *slot = dying;
        dying = slot->next_dying;
        for (unsigned step = 0; atomic_load(&slot->waiting_calls); step++) /* closing has woken them */
            back_off(step);
        forebay_pool_destroy(slot->pool);
        host_free(slot, SLOT_BYTES);
    }
}
