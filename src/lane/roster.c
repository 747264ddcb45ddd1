/* Which lanes are worth a look, and the totals that follow from that. */
#include "lane/private.h"

static void roster_lock(struct lanes *lanes)
{
    lock_take(&lanes->roster_lock, RANK_LEAF);
}

static void roster_unlock(struct lanes *lanes)
{
    lock_release(&lanes->roster_lock, RANK_LEAF);
}

static uint64_t *stranded_total(const struct lane *lane)
{
    struct lanes_outlook *outlook = &lane->lanes->outlook;
    return lane->stranded_default ? &outlook->stranded_default_bytes : &outlook->stranded_other_bytes;
}

static void set_activity(struct lane *lane, enum activity activity)
{
    assert_holds(RANK_LEAF);
    struct lanes *lanes = lane->lanes;
    *stranded_total(lane) -= lane->stranded_bytes;
    lane->stranded_bytes = 0;
    lanes->active_count += (activity == LANE_ACTIVE) - (atomic_load(&lane->activity) == LANE_ACTIVE);
    link_remove(lane, LINK(in_roster));
    if (activity != LANE_QUIET)
        link_push(&lanes->rosters[activity], lane, LINK(in_roster));
    atomic_store(&lane->activity, activity);
}

void lane_activate(struct lane *lane)
{
    if (likely(atomic_load(&lane->activity) == LANE_ACTIVE))
        return;
    roster_lock(lane->lanes);
    if (atomic_load(&lane->activity) != LANE_ACTIVE) /* a walk may be standing on it by now */
        set_activity(lane, LANE_ACTIVE);
    roster_unlock(lane->lanes);
}

void lane_quieten(struct lane *lane)
{
    assert_holds(RANK_LANE_WALK);
    roster_lock(lane->lanes);
    set_activity(lane, LANE_QUIET);
    roster_unlock(lane->lanes);
}

void lane_strand(struct lane *lane, uint64_t bytes)
{
    roster_lock(lane->lanes);
    if (atomic_load(&lane->activity) == LANE_QUIET) {
        set_activity(lane, LANE_STRANDED);
        lane->stranded_bytes = bytes;
        lane->stranded_default = lane->name.kind <= FOREBAY_LANE_PER_THREAD;
        *stranded_total(lane) += bytes;
    }
    roster_unlock(lane->lanes);
}

struct lane *roster_next(struct lanes *lanes, enum activity activity, const struct lane *lane)
{
    assert_holds(RANK_LANE_WALK);
    roster_lock(lanes);
    struct lane *next = lane ? lane->in_roster.next : lanes->rosters[activity];
    roster_unlock(lanes);
    return next;
}

struct lane_snapshot lane_snapshot(struct lane *lane)
{
    struct lanes *lanes = lane->lanes;
    /* The ready lane has no stream that could park or be destroyed, so it has nothing to earn. */
    struct lane_snapshot snapshot = {.calls = lane->name.kind == FOREBAY_LANE_READY ? UINT64_MAX
                                                                                    : lane_calls(lane),
                                     .live_bytes = lane->live_bytes,
                                     .small_bytes = lane_small_bytes(lane)};
    roster_lock(lanes);
    snapshot.other_lanes = lanes->active_count - (atomic_load(&lane->activity) == LANE_ACTIVE);
    snapshot.headroom = lanes->outlook.headroom;
    snapshot.release_threshold_bytes = lanes->release_threshold_bytes;
    roster_unlock(lanes);
    return snapshot;
}

struct lanes_outlook lanes_outlook(struct lanes *lanes)
{
    roster_lock(lanes);
    struct lanes_outlook outlook = lanes->outlook;
    roster_unlock(lanes);
    return outlook;
}

void lanes_set_running(struct lanes *lanes, uint64_t headroom_bytes)
{
    roster_lock(lanes);
    lanes->outlook.headroom_bytes = headroom_bytes;
    roster_unlock(lanes);
}

static void make_due(struct lane *lane)
{
    lane_lock(lane);
    lane->credit_bytes = INT64_MIN / 2;
    lane_unlock(lane);
}

/* The other lanes are asked, and so due already. */
void lanes_configure(struct lanes *lanes, struct option_size headroom, uint64_t release_threshold_bytes)
{
    roster_lock(lanes);
    lanes->outlook.headroom = headroom;
    lanes->release_threshold_bytes = release_threshold_bytes;
    roster_unlock(lanes);
    mutex_lock(&lanes->walk_lock);
    EACH_ACTIVE_LANE (lane, lanes)
        make_due(lane);
    mutex_unlock(&lanes->walk_lock);
}

void lanes_close(struct lanes *lanes)
{
    atomic_store(&lanes->closing, true);
    mutex_lock(&lanes->walk_lock);
    EACH_LANE (lane, lanes)
        make_due(lane);
    mutex_unlock(&lanes->walk_lock);
}
