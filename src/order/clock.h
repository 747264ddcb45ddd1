/* A clock numbers the events of one stream. A stamp says "after event seq of this clock".
 *
 * A free records nothing: it takes the number of the next event, and that one event covers every free
 * since the last. Any thread may stamp, poll or wait. Driver calls need the clock's context current, in
 * relaxed capture mode. A clock outlives every stamp on it: it is reused, with its numbers running on. */
#ifndef FOREBAY_ORDER_CLOCK_H
#define FOREBAY_ORDER_CLOCK_H

#include "base/lock.h"
#include "driver/driver.h"

enum { CLOCK_SLOTS = 6 };

/* Events made beforehand, for the clocks that share the stock. Making an event waits for every blocking
 * copy in progress on other threads, which can take milliseconds; recording one does not. */
struct event_stock {
    _Atomic uint64_t records; /* made by those clocks so far */
    atomic_uint left;
    CUevent events[16 * CLOCK_SLOTS];
};

/* Stops at the first failure, since a clock can make its own. */
void event_stock_fill(struct event_stock *stock);
void event_stock_destroy(struct event_stock *stock);

/* done <= recorded < next, and none falls. next is raised before a record and recorded after it has
 * succeeded, so a stamp never names an event that is already in the stream, and nobody queries an event
 * that is not: the driver calls one that was never recorded complete.
 * The one exception is a closed clock, whose stream gets no more work: there recorded == next. */
struct clock {
    _Atomic uint64_t next;
    _Atomic uint64_t wanted; /* the highest stamp given out */
    atomic_bool asked;       /* another lane wants a record at this one's next call */
    atomic_bool of_graph;    /* it stands still until its graph is gone, and nothing may record on it */

    OWN_LINE _Atomic uint64_t recorded;
    _Atomic uint64_t done;
    atomic_uint watched; /* a slot that a poll found unfinished; kept, so that polls make progress */
    /* A slot's event may be recorded again while another thread uses it. The newer record covers the
     * older one's work too, so the reader learns no less than it asked. */
    struct clock_slot {
        _Atomic uint64_t seq; /* 0 until event is made and recorded */
        _Atomic(CUevent) event;
    } slots[CLOCK_SLOTS];
    struct mutex recording;
    CUevent spare; /* for clock_record_unless_captured; guarded by recording */
    /* Both are set before the clock is shared. */
    struct event_stock *stock; /* or NULL */
    size_t number;             /* among the clocks that share the stock */
};

struct stamp {
    struct clock *clock; /* NULL for none */
    uint64_t seq;
};

void clock_init(struct clock *clock);
/* Pass false when the context is gone, and the events with it. */
void clock_destroy(struct clock *clock, bool context_alive);

/* The number of an event that will cover all work queued so far. Relaxed: if the work reached the driver
 * after some record did, the driver's own locks have made the earlier raise of next visible. */
ALWAYS_INLINE uint64_t clock_stamp(struct clock *clock)
{
    uint64_t seq = atomic_load_explicit(&clock->next, memory_order_relaxed);
    if (unlikely(atomic_load_explicit(&clock->wanted, memory_order_relaxed) < seq))
        atomic_raise(&clock->wanted, seq);
    return seq;
}

/* Relaxed: a request is a hint, and a late answer costs only memory. */
ALWAYS_INLINE bool clock_is_asked(const struct clock *clock)
{
    return atomic_load_explicit(&clock->asked, memory_order_relaxed);
}

static inline void clock_ask(struct clock *clock)
{
    if (!clock_is_asked(clock))
        atomic_store_explicit(&clock->asked, true, memory_order_relaxed);
}

/* The highest stamp given out so far. */
static inline struct stamp clock_newest(struct clock *clock)
{
    return (struct stamp){clock, atomic_load(&clock->wanted)};
}

static inline struct stamp clock_last_recorded(struct clock *clock)
{
    return (struct stamp){clock, atomic_load(&clock->recorded)};
}

/* Records the next event on stream, which must come after all of the clock's work: its own stream or, for
 * a PTDS, the legacy one. With no stream, records it over the whole of context. */
forebay_status clock_record(struct clock *clock, CUstream stream, CUcontext context);
/* The same, on a stream that follow(user) puts behind the clock's work. That runs once the event has its
 * number, so it covers every stamp that names the event. */
forebay_status clock_record_behind(struct clock *clock, CUstream stream, forebay_status (*follow)(void *),
                                   void *user);
/* Records on the clock's own stream from another thread than the one that drives it, which may begin a
 * capture at any moment. An event that lands in a capture is not counted, and the clock stays asked. */
void clock_record_unless_captured(struct clock *clock, CUstream stream);

/* For work known to have ended without an event: take a number, see the work end, then finish it.
 * clock_finish takes no lock and makes no driver call. */
uint64_t clock_issue(struct clock *clock);
void clock_finish(struct clock *clock, uint64_t seq);

/* Records behind the stream's last work, and lets that event stand for every later stamp too. */
forebay_status clock_close(struct clock *clock, CUstream stream);
bool clock_is_closed(const struct clock *clock);
void clock_reopen(struct clock *clock);

/* From what is already known, with no driver call. */
bool stamp_is_done(struct stamp stamp);
bool stamp_is_recorded(struct stamp stamp);

/* Asks the driver. False too when the stamp is not recorded or the query fails. */
bool stamp_poll(struct stamp stamp);
/* The lowest number on its clock that a poll would answer from the same event. */
uint64_t stamp_first_alike(struct stamp stamp);
/* Make stream, or the host, wait for a recorded stamp. */
forebay_status stamp_wait(struct stamp stamp, CUstream stream);
forebay_status stamp_wait_on_host(struct stamp stamp);

#endif
