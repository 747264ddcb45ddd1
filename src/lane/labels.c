/* Counting live bytes by label.
 *
 * Every lane may count under any label, so a label's account is shared, and a call that wrote to it would
 * cost far more than one that does not. So a lane leaves up to LABEL_MOST_AHEAD_BYTES of its frees in the
 * account of the label that it last allocated under, and its next allocs use those up. An account therefore
 * rises only when the lane that raises it has nothing ahead, which makes its peak exact for one lane. */
#include "lane/private.h"

void lanes_set_accounts(struct lanes *lanes, struct label_account *accounts)
{
    lanes->accounts = accounts;
}

void lane_settle_label(struct lane *lane)
{
    assert_holds(RANK_LANE);
    if (lane->label_ahead_bytes)
        atomic_fetch_sub(&lane->lanes->accounts[lane->label].live_bytes, lane->label_ahead_bytes);
    lane->label_ahead_bytes = 0;
}

void lanes_settle_labels(struct lanes *lanes)
{
    mutex_lock(&lanes->walk_lock);
    EACH_LANE (lane, lanes) {
        lane_lock(lane);
        lane_settle_label(lane);
        lane_unlock(lane);
    }
    mutex_unlock(&lanes->walk_lock);
}

void lane_charge_account(struct lane *lane, uint16_t label, uint64_t bytes)
{
    struct label_account *account = &lane->lanes->accounts[label];
    if (label != lane->label)
        lane_settle_label(lane);
    int64_t more_bytes = (int64_t)(bytes - lane->label_ahead_bytes);
    lane->label = label;
    lane->label_ahead_bytes = 0;
    int64_t live_bytes = atomic_fetch_add(&account->live_bytes, more_bytes) + more_bytes;
    atomic_raise(&account->peak_live_bytes, live_bytes > 0 ? (uint64_t)live_bytes : 0);
}

void lane_refund_account(struct lane *lane, uint16_t label, uint64_t bytes)
{
    if (label == lane->label) {
        bytes -= LABEL_MOST_AHEAD_BYTES - lane->label_ahead_bytes;
        lane->label_ahead_bytes = LABEL_MOST_AHEAD_BYTES;
    }
    atomic_fetch_sub(&lane->lanes->accounts[label].live_bytes, (int64_t)bytes);
}
