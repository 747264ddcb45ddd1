/* Which of the requests that sleep for memory goes next.
 *
 * They try one at a time, and after each free the oldest tries first. If it fails, the others stay asleep, so
 * that what is freed adds up for it. That would be a needless deadlock where it lacks what those others hold
 * themselves, so then they may pass it, to finish and free. One that holds nothing never passes, since it
 * could give back no more than it took. When nobody is left who could free, one of them gives up. */
#include "reclaim/private.h"

struct queue_facts {
    uint64_t frees;
    uint64_t running_bytes;      /* held or asked for by the threads that are not in the queue */
    uint64_t least_failed_bytes; /* since the last free */
    bool has_freer;
};

static uint64_t held_bytes(const struct waiter *waiter)
{
    return holding_thread_bytes(waiter->holding) - waiter->bytes;
}

/* False if a waiter is awake, or a free has come between. Either will lead to another call. A free is counted
 * before its bytes leave the holders, so the bytes read here are none that an uncounted free has given back.
 */
static bool survey(struct reclaim *reclaim, struct queue_facts *facts)
{
    *facts = (struct queue_facts){.frees = atomic_load(&reclaim->frees), .least_failed_bytes = UINT64_MAX};
    facts->running_bytes = holders_total_bytes(reclaim->holders);
    for (const struct waiter *waiter = reclaim->waiters; waiter; waiter = waiter->next) {
        if (waiter->turn != TURN_ASLEEP)
            return false;
        facts->running_bytes = excess(facts->running_bytes, holding_thread_bytes(waiter->holding));
        facts->has_freer |= holders_is_freer(reclaim->holders, waiter->holding);
        if (waiter->tried_after == facts->frees)
            facts->least_failed_bytes = min_u64(facts->least_failed_bytes, waiter->bytes);
    }
    return facts->frees == atomic_load(&reclaim->frees);
}

static void wake(struct waiter *waiter, enum turn turn)
{
    waiter->turn = turn;
    pthread_cond_signal(&waiter->woken);
}

/* To refuse a waiter that holds nothing would help no other. */
static struct waiter *choose_victim(struct reclaim *reclaim)
{
    struct waiter *victim = reclaim->waiters;
    for (struct waiter *waiter = victim; waiter; waiter = waiter->next)
        if (held_bytes(waiter) || !held_bytes(victim))
            victim = waiter;
    return victim;
}

void give_turn(struct reclaim *reclaim)
{
    assert_holds(RANK_SETTINGS);
    struct waiter *oldest = reclaim->waiters;
    struct queue_facts facts;
    if (!atomic_load(&reclaim->waiting) || !survey(reclaim, &facts))
        return;
    if (oldest->tried_after != facts.frees) {
        wake(oldest, TURN_TRY);
        return;
    }
    bool all_wait =
        !facts.running_bytes && (facts.has_freer || !holders_have_freer(reclaim->holders, reclaim->wait_ns));
    bool lacks_theirs = facts.running_bytes + holding_thread_bytes(oldest->holding) <=
                        commons_usage(reclaim->commons).capacity_bytes;
    for (struct waiter *waiter = oldest->next; waiter; waiter = waiter->next) {
        bool may_pass = ((all_wait || lacks_theirs) && held_bytes(waiter)) ||
                        holders_is_freer(reclaim->holders, waiter->holding);
        if (may_pass && waiter->bytes < facts.least_failed_bytes) {
            wake(waiter, TURN_TRY);
            return;
        }
    }
    if (all_wait)
        wake(choose_victim(reclaim), TURN_DEADLOCK);
}
