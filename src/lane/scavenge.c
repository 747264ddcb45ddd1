/* Taking free memory back from lanes. Each range keeps its stamps. */
#include "lane/private.h"

/* With the lane's lock. Its next call finds it asked, and so puts it back on the roster. */
static bool put_to_rest(struct lane *lane, bool scraps)
{
    lane_quieten(lane);
    clock_ask(&lane->clock);
    bool whole = inbox_collect(lane);
    whole &= lane_give(lane, 0, scraps);
    lane_report(lane);
    atomic_fetch_add(&lane->lanes->changes, !lane->live_bytes);
    if (whole && lane->name.kind != FOREBAY_LANE_GRAPH && !stamp_is_recorded(clock_newest(&lane->clock)))
        lane_strand(lane, lane_unrecorded_bytes(lane) + lane->queue_bytes);
    else if (!whole || lane->queue.count)
        lane_activate(lane);
    return whole;
}

/* Returns what the lane adds to the headroom. One look cannot tell a running lane from one that has taken a
 * turn and parked, or been destroyed, so a lane counts as running only if it has made calls before each of
 * the last two. */
static uint64_t scavenge(struct lane *lane)
{
    uint64_t round = atomic_load(&lane->lanes->scavengings);
    lane_lock(lane);
    uint64_t calls = lane_calls(lane) - lane->seen_calls;
    bool running =
        atomic_load(&lane->pins) || (calls && lane->busy_in + 1 == round && !clock_is_closed(&lane->clock));
    lane->seen_calls += calls;
    lane->busy_in = calls || running ? round : 0;
    if (lane_apply_budget(lane))
        clock_ask(&lane->clock);
    if (!running)
        put_to_rest(lane, false);
    uint64_t headroom_bytes =
        running ? policy_lane_headroom_bytes(lane->seen_calls, lane_small_bytes(lane)) : 0;
    lane_unlock(lane);
    return headroom_bytes;
}

static void send_all(struct lane *lane)
{
    lane_lock(lane);
    queue_send(lane, 0);
    lane_unlock(lane);
}

static void scavenge_all(struct lanes *lanes, uint64_t most_queued_bytes, struct stamp_memo *unfinished)
{
    uint64_t headroom_bytes = 0;
    uint64_t queued_bytes = 0;
    atomic_fetch_add(&lanes->scavengings, 1);
    EACH_ACTIVE_LANE (lane, lanes)
        queued_bytes += lane_poll_frees(lane, unfinished);
    if (queued_bytes > most_queued_bytes)
        EACH_ACTIVE_LANE (lane, lanes)
            send_all(lane);
    for (struct lane *lane = roster_next(lanes, LANE_ACTIVE, NULL), *next; lane; lane = next) {
        next = roster_next(lanes, LANE_ACTIVE, lane);
        headroom_bytes += scavenge(lane);
    }
    lanes_set_running(lanes, headroom_bytes);
}

/* Threads that queue here share one scavenging. A second at once would find little, and would take every lane
 * that had not run in between for an idle one. */
void lanes_scavenge(struct lanes *lanes, struct lane *needy, uint64_t most_queued_bytes,
                    struct stamp_memo *unfinished)
{
    if (needy) {
        lane_activate(needy);
        lane_lock(needy);
        lane_give(needy, 0, false);
        lane_unlock(needy);
    }
    uint64_t scavengings = atomic_load(&lanes->scavengings);
    mutex_lock(&lanes->walk_lock);
    if (atomic_load(&lanes->scavengings) == scavengings)
        scavenge_all(lanes, most_queued_bytes, unfinished);
    mutex_unlock(&lanes->walk_lock);
}

bool lanes_drain(struct lanes *lanes)
{
    bool whole = true;
    mutex_lock(&lanes->walk_lock);
    EACH_LANE (lane, lanes)
        send_all(lane);
    EACH_LANE (lane, lanes) {
        lane_lock(lane);
        whole &= put_to_rest(lane, true);
        lane_unlock(lane);
    }
    mutex_unlock(&lanes->walk_lock);
    return whole;
}

/* Once a lane is seen to have such a stamp it is in use, and the walk's lock keeps it so. */
static bool needs_record(struct lane *lane)
{
    return !stamp_is_recorded(clock_newest(&lane->clock)) && !atomic_load(&lane->clock.of_graph);
}

/* The stranded lanes become active first, so that the next scavenging sees what the records have changed. */
forebay_status lanes_each_unrecorded(struct lanes *lanes, bool all,
                                     forebay_status (*record)(struct lane *, void *), void *user)
{
    forebay_status status = FOREBAY_OK;
    mutex_lock(&lanes->walk_lock);
    for (struct lane *lane; (lane = roster_next(lanes, LANE_STRANDED, NULL));)
        lane_activate(lane);
    for (struct lane *lane = all ? lanes_newest(lanes) : roster_next(lanes, LANE_ACTIVE, NULL);
         lane && !status; lane = all ? lane->in_all.next : roster_next(lanes, LANE_ACTIVE, lane))
        status = needs_record(lane) ? record(lane, user) : FOREBAY_OK;
    mutex_unlock(&lanes->walk_lock);
    return status;
}

void lanes_finish_clocks(struct lanes *lanes)
{
    mutex_lock(&lanes->walk_lock);
    EACH_LANE (lane, lanes)
        if (!stamp_is_done(clock_newest(&lane->clock)) && lane->name.kind != FOREBAY_LANE_GRAPH)
            clock_finish(&lane->clock, clock_issue(&lane->clock));
    mutex_unlock(&lanes->walk_lock);
}
