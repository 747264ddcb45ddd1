#include "order/clock.h"

/* Tests build a pool that skips its waits, to show that they would catch one. */
#ifdef FOREBAY_TEST_SKIP_WAIT
enum { SKIP_WAIT = 1 };
#else
enum { SKIP_WAIT = 0 };
#endif

void event_stock_fill(struct event_stock *stock)
{
    unsigned count = 0;
    while (count < COUNT_OF(stock->events) &&
           driver.cuEventCreate(&stock->events[count], CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS)
        count++;
    atomic_store(&stock->left, count);
}

void event_stock_destroy(struct event_stock *stock)
{
    for (unsigned left = atomic_exchange(&stock->left, 0); left; left--)
        driver.cuEventDestroy(stock->events[left - 1]);
}

static forebay_status get_event(struct event_stock *stock, CUevent *event)
{
    for (unsigned left = stock ? atomic_load(&stock->left) : 0; left;)
        if (atomic_compare_exchange_weak(&stock->left, &left, left - 1)) {
            *event = stock->events[left - 1];
            return FOREBAY_OK;
        }
    return DRIVER(cuEventCreate, event, CU_EVENT_DISABLE_TIMING);
}

void clock_init(struct clock *clock)
{
    atomic_init(&clock->next, 1);
    clock->recording = (struct mutex)MUTEX_OF_RANK(RANK_RECORDING);
}

void clock_destroy(struct clock *clock, bool context_alive)
{
    for (unsigned i = 0; i < CLOCK_SLOTS && context_alive; i++)
        if (clock->slots[i].event)
            driver.cuEventDestroy(clock->slots[i].event);
    if (clock->spare && context_alive)
        driver.cuEventDestroy(clock->spare);
}

/* A finished slot if there is one, so that few events are made; else the oldest that is not watched. */
static struct clock_slot *slot_to_record(struct clock *clock)
{
    uint64_t done = atomic_load(&clock->done);
    unsigned watched = atomic_load(&clock->watched);
    struct clock_slot *oldest = &clock->slots[(watched + 1) % CLOCK_SLOTS];
    for (unsigned i = 0; i < CLOCK_SLOTS; i++) {
        uint64_t seq = atomic_load(&clock->slots[i].seq);
        if (seq <= done)
            return &clock->slots[i];
        if (i != watched && seq < atomic_load(&oldest->seq))
            oldest = &clock->slots[i];
    }
    return oldest;
}

static uint64_t issue(struct clock *clock)
{
    return atomic_fetch_add(&clock->next, 1);
}

static void publish(struct clock *clock, struct clock_slot *slot, uint64_t seq)
{
    assert_holds(RANK_RECORDING);
    atomic_store(&slot->seq, seq);
    atomic_raise(&clock->recorded, seq);
    if (clock->stock)
        atomic_fetch_add(&clock->stock->records, 1);
}

static forebay_status record_in(struct clock *clock, struct clock_slot *slot, CUstream stream,
                                CUcontext context, forebay_status (*follow)(void *), void *user)
{
    if (!slot->event) {
        CUevent event;
        forebay_status made = get_event(clock->stock, &event);
        if (made)
            return made;
        slot->event = event;
    }
    atomic_store(&clock->asked, false);
    uint64_t seq = issue(clock);
    forebay_status status = follow ? follow(user) : FOREBAY_OK;
    if (!status)
        status = stream ? DRIVER(cuEventRecord, slot->event, stream)
                        : DRIVER(cuCtxRecordEvent, context, slot->event);
    if (status)
        clock_ask(clock);
    else
        publish(clock, slot, seq);
    return status;
}

bool clock_is_closed(const struct clock *clock)
{
    uint64_t recorded = atomic_load(&clock->recorded); /* first: next never falls */
    return recorded >= atomic_load(&clock->next);
}

static forebay_status record(struct clock *clock, CUstream stream, CUcontext context,
                             forebay_status (*follow)(void *), void *user)
{
    mutex_lock(&clock->recording);
    forebay_status status = clock_is_closed(clock)
                                ? FOREBAY_OK
                                : record_in(clock, slot_to_record(clock), stream, context, follow, user);
    mutex_unlock(&clock->recording);
    return status;
}

forebay_status clock_record(struct clock *clock, CUstream stream, CUcontext context)
{
    return record(clock, stream, context, NULL, NULL);
}

forebay_status clock_record_behind(struct clock *clock, CUstream stream, forebay_status (*follow)(void *),
                                   void *user)
{
    return record(clock, stream, NULL, follow, user);
}

/* Older stamps may rely on any slot's event, so the record is made with a spare one, which then takes a slot.
 */
void clock_record_unless_captured(struct clock *clock, CUstream stream)
{
    mutex_lock(&clock->recording);
    CUevent event = clock->spare;
    if (!clock_is_closed(clock) && (event || !get_event(clock->stock, &event))) {
        clock->spare = event;
        atomic_store(&clock->asked, false);
        uint64_t seq = issue(clock);
        if (driver.cuEventRecord(event, stream) == CUDA_SUCCESS && is_outside_capture(stream)) {
            struct clock_slot *slot = slot_to_record(clock);
            clock->spare = atomic_exchange(&slot->event, event);
            publish(clock, slot, seq);
        } else {
            clock_ask(clock);
        }
    }
    mutex_unlock(&clock->recording);
}

forebay_status clock_close(struct clock *clock, CUstream stream)
{
    mutex_lock(&clock->recording);
    struct clock_slot *slot = slot_to_record(clock);
    forebay_status status = record_in(clock, slot, stream, NULL, NULL, NULL);
    if (!status) {
        uint64_t seq = atomic_load(&clock->next);
        atomic_store(&slot->seq, seq);
        atomic_raise(&clock->recorded, seq);
    }
    mutex_unlock(&clock->recording);
    return status;
}

void clock_reopen(struct clock *clock)
{
    if (clock_is_closed(clock))
        issue(clock);
}

uint64_t clock_issue(struct clock *clock)
{
    mutex_lock(&clock->recording);
    uint64_t seq = clock_is_closed(clock) ? atomic_load(&clock->next) : issue(clock);
    mutex_unlock(&clock->recording);
    return seq;
}

void clock_finish(struct clock *clock, uint64_t seq)
{
    atomic_raise(&clock->done, seq); /* first: no slot stands behind this number */
    atomic_raise(&clock->recorded, seq);
}

bool stamp_is_done(struct stamp stamp)
{
    return SKIP_WAIT || !stamp.clock || stamp.seq <= atomic_load(&stamp.clock->done);
}

bool stamp_is_recorded(struct stamp stamp)
{
    return stamp_is_done(stamp) || stamp.seq <= atomic_load(&stamp.clock->recorded);
}

/* The earliest slot that covers the stamp, and its number as read before any use of its event. */
static struct clock_slot *covering_slot(struct stamp stamp, uint64_t *seq)
{
    struct clock_slot *found = NULL;
    for (unsigned i = 0; i < CLOCK_SLOTS; i++) {
        uint64_t slot_seq = atomic_load(&stamp.clock->slots[i].seq);
        if (slot_seq >= stamp.seq && (!found || slot_seq < *seq)) {
            found = &stamp.clock->slots[i];
            *seq = slot_seq;
        }
    }
    return found;
}

uint64_t stamp_first_alike(struct stamp stamp)
{
    uint64_t first = 1;
    for (unsigned i = 0; i < CLOCK_SLOTS; i++) {
        uint64_t seq = atomic_load(&stamp.clock->slots[i].seq);
        if (seq < stamp.seq)
            first = max_u64(first, seq + 1);
    }
    return first;
}

static bool query(struct clock *clock, const struct clock_slot *slot, uint64_t seq)
{
    assert(holds_no_lock_from(RANK_LANE));
    if (driver.cuEventQuery(slot->event) != CUDA_SUCCESS)
        return false;
    clock_finish(clock, seq);
    return true;
}

bool stamp_poll(struct stamp stamp)
{
    if (stamp_is_done(stamp))
        return true;
    struct clock *clock = stamp.clock;
    uint64_t seq = 0;
    struct clock_slot *slot = covering_slot(stamp, &seq);
    if (!slot)
        return stamp_is_done(stamp);
    if (query(clock, slot, seq))
        return true;
    /* On a stream that always runs behind, the newest events never finish. Keep an eye on an older one. */
    struct clock_slot *watched = &clock->slots[atomic_load(&clock->watched)];
    uint64_t watched_seq = atomic_load(&watched->seq);
    if (watched_seq >= seq || watched_seq <= atomic_load(&clock->done) || query(clock, watched, watched_seq))
        atomic_store(&clock->watched, (unsigned)(slot - clock->slots));
    return false;
}

/* With no stream, the host waits. */
static forebay_status wait_for(struct stamp stamp, CUstream stream)
{
    uint64_t seq = 0;
    struct clock_slot *slot = stamp.clock ? covering_slot(stamp, &seq) : NULL;
    if (stamp_is_done(stamp))
        return FOREBAY_OK;
    assert(slot); /* the stamp is recorded, and a slot's number only rises */
    assert(holds_no_lock_from(RANK_LANE));
    if (stream)
        return DRIVER(cuStreamWaitEvent, stream, slot->event, 0);
    forebay_status status = DRIVER(cuEventSynchronize, slot->event);
    if (!status)
        clock_finish(stamp.clock, seq);
    return status;
}

forebay_status stamp_wait(struct stamp stamp, CUstream stream)
{
    return wait_for(stamp, stream);
}

forebay_status stamp_wait_on_host(struct stamp stamp)
{
    return wait_for(stamp, NULL);
}
