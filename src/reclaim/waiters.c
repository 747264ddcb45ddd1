/* The queue of requests that have run out: those in the out-of-memory handler, and those that sleep under
 * option wait.
 *
 * A large request would starve if other threads could take what is freed for it, bit by bit. So while there
 * are waiters every alloc takes the slow path. Behind one that sleeps, it sleeps too. Behind one that is in
 * the handler it must not, since the handler may need a lock that its thread holds. If it would leave that
 * one too little, it goes to the handler first, to free as much as it takes. */
#include "base/host.h"
#include "base/monotonic.h"
#include "base/process.h"
#include "observe/observe.h"
#include "reclaim/private.h"

struct reclaim *reclaim_create(struct streams *streams, struct commons *commons,
                               const struct backing_facts *facts, uint64_t wait_ns)
{
    struct reclaim *reclaim = host_alloc(sizeof *reclaim);
    struct holders *holders = reclaim && wait_ns ? holders_create() : NULL;
    if (!reclaim || (wait_ns && !holders)) {
        host_free(reclaim, sizeof *reclaim);
        return NULL;
    }
    *reclaim = (struct reclaim){.streams = streams,
                                .lanes = streams_lanes(streams),
                                .commons = commons,
                                .facts = facts,
                                .wait_ns = wait_ns,
                                .holders = holders,
                                .frees = 1,
                                .waiters_lock = MUTEX_OF_RANK(RANK_SETTINGS)};
    streams_set_flag(streams, SLOW_HOLDERS, holders != NULL);
    return reclaim;
}

void reclaim_destroy(struct reclaim *reclaim)
{
    if (reclaim)
        holders_destroy(reclaim->holders);
    host_free(reclaim, sizeof *reclaim);
}

/* ---- The queue ---- */

static struct waiter **link_to(struct reclaim *reclaim, const struct waiter *waiter)
{
    assert_holds(RANK_SETTINGS);
    struct waiter **link = &reclaim->waiters;
    while (*link && *link != waiter)
        link = &(*link)->next;
    return link;
}

static void enqueue(struct reclaim *reclaim, struct waiter *waiter)
{
    *link_to(reclaim, waiter) = waiter;
    waiter->is_queued = true;
    waiter->full_bytes = commons_usage(reclaim->commons).taken_bytes;
    streams_set_flag(reclaim->streams, SLOW_WAITERS, true);
}

/* A waiter counts itself before it reads the holders, and this reads that count after the holders have
 * changed. So one of the two sees the other. */
static void end_holding(struct reclaim *reclaim, struct holding *holding)
{
    holders_end(reclaim->holders, holding);
    if (!atomic_load(&reclaim->waiting))
        return;
    mutex_lock(&reclaim->waiters_lock);
    give_turn(reclaim);
    mutex_unlock(&reclaim->waiters_lock);
}

bool waiters_arrive(struct reclaim *reclaim, struct waiter *waiter, uint64_t bytes)
{
    waiter->bytes = bytes;
    if (!reclaim->holders)
        return true;
    waiter->tried_after = atomic_load(&reclaim->frees);
    waiter->holding = holders_begin(reclaim->holders, bytes);
    return waiter->holding != NULL;
}

void waiters_leave(struct reclaim *reclaim, struct waiter *waiter, uint64_t address)
{
    if (waiter->is_queued) {
        mutex_lock(&reclaim->waiters_lock);
        *link_to(reclaim, waiter) = waiter->next;
        streams_set_flag(reclaim->streams, SLOW_WAITERS, reclaim->waiters != NULL);
        if (waiter->deadline_ns) {
            atomic_fetch_sub(&reclaim->waiting, 1);
            pthread_cond_destroy(&waiter->woken);
        }
        give_turn(reclaim);
        mutex_unlock(&reclaim->waiters_lock);
    }
    if (waiter->holding && address)
        holders_file(reclaim->holders, waiter->holding, address);
    else if (waiter->holding)
        end_holding(reclaim, waiter->holding);
}

/* ---- In the handler ---- */

void waiters_join(struct reclaim *reclaim, struct waiter *waiter)
{
    mutex_lock(&reclaim->waiters_lock);
    enqueue(reclaim, waiter);
    mutex_unlock(&reclaim->waiters_lock);
}

static bool leaves_too_little(struct reclaim *reclaim, uint64_t bytes)
{
    uint64_t full_bytes = UINT64_MAX;
    mutex_lock(&reclaim->waiters_lock);
    for (const struct waiter *waiter = reclaim->waiters; waiter; waiter = waiter->next) {
        bytes += waiter->bytes;
        full_bytes = min_u64(full_bytes, waiter->full_bytes);
    }
    mutex_unlock(&reclaim->waiters_lock);
    return commons_usage(reclaim->commons).taken_bytes + bytes > full_bytes;
}

/* Small blocks that have been freed count only once the lanes have given them up. */
bool waiters_need(struct reclaim *reclaim, uint64_t bytes)
{
    if (!(streams_flags(reclaim->streams) & SLOW_WAITERS) || !leaves_too_little(reclaim, bytes))
        return false;
    lanes_drain(reclaim->lanes);
    return leaves_too_little(reclaim, bytes);
}

/* ---- Asleep ---- */

bool waiters_are_waiting(struct reclaim *reclaim)
{
    return atomic_load(&reclaim->waiting) != 0;
}

static void begin_waiting(struct reclaim *reclaim, struct waiter *waiter)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&waiter->woken, &attributes);
    pthread_condattr_destroy(&attributes);
    waiter->deadline_ns = monotonic_ns() + reclaim->wait_ns;
    atomic_fetch_add(&reclaim->waiting, 1);
}

static void sleep_until_turn(struct reclaim *reclaim, struct waiter *waiter)
{
    struct timespec deadline = {(time_t)(waiter->deadline_ns / NS_PER_SECOND),
                                (long)(waiter->deadline_ns % NS_PER_SECOND)};
    uint64_t start_ns = monotonic_ns();
    reclaim->waits += !waiter->has_slept;
    waiter->has_slept = true;
    while (waiter->turn == TURN_ASLEEP && !reclaim->closed && monotonic_ns() < waiter->deadline_ns)
        pthread_cond_timedwait(&waiter->woken, &reclaim->waiters_lock.mutex, &deadline);
    reclaim->waited_ns += monotonic_ns() - start_ns;
}

enum turn waiters_wait(struct reclaim *reclaim, struct waiter *waiter, bool has_failed)
{
    process_may_wait();
    observe_range_push("forebay: wait for memory");
    mutex_lock(&reclaim->waiters_lock);
    enqueue(reclaim, waiter);
    if (!waiter->deadline_ns)
        begin_waiting(reclaim, waiter);
    waiter->tried_after = has_failed ? waiter->tried_after : 0;
    waiter->turn = TURN_ASLEEP;
    give_turn(reclaim);
    if (waiter->turn == TURN_ASLEEP)
        sleep_until_turn(reclaim, waiter);
    if (reclaim->closed)
        waiter->turn = TURN_CLOSED;
    else if (waiter->turn != TURN_DEADLOCK && monotonic_ns() >= waiter->deadline_ns)
        waiter->turn = TURN_TIMED_OUT;
    reclaim->timeouts += waiter->turn == TURN_TIMED_OUT;
    reclaim->deadlocks += waiter->turn == TURN_DEADLOCK;
    waiter->tried_after = atomic_load(&reclaim->frees);
    mutex_unlock(&reclaim->waiters_lock);
    observe_range_pop();
    return waiter->turn;
}

void waiters_close(struct reclaim *reclaim)
{
    mutex_lock(&reclaim->waiters_lock);
    reclaim->closed = true;
    for (struct waiter *waiter = reclaim->waiters; waiter; waiter = waiter->next)
        if (waiter->deadline_ns)
            pthread_cond_signal(&waiter->woken);
    mutex_unlock(&reclaim->waiters_lock);
}

/* ---- Frees ---- */

struct holding *waiters_begin_free(struct reclaim *reclaim, uint64_t address)
{
    return reclaim->holders ? holders_take(reclaim->holders, address) : NULL;
}

void waiters_end_free(struct reclaim *reclaim, struct holding *holding)
{
    if (!holding)
        return;
    atomic_fetch_add(&reclaim->frees, 1);
    end_holding(reclaim, holding);
}

void waiters_note_room(struct reclaim *reclaim)
{
    atomic_fetch_add(&reclaim->frees, 1);
    mutex_lock(&reclaim->waiters_lock);
    give_turn(reclaim);
    mutex_unlock(&reclaim->waiters_lock);
}

void waiters_add_up(struct reclaim *reclaim, forebay_stats *stats)
{
    if (!reclaim->holders)
        return;
    mutex_lock(&reclaim->waiters_lock);
    stats->memory_waits = reclaim->waits;
    stats->memory_wait_ns = reclaim->waited_ns;
    stats->memory_timeouts = reclaim->timeouts;
    stats->deadlocks = reclaim->deadlocks;
    mutex_unlock(&reclaim->waiters_lock);
}
