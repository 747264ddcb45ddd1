/* A plan for putting pages under a block that fits in no hole. It is made and carried out under the commons'
 * lock.
 *
 * A page that moves is mapped at its new address at once, and whoever gets it there inherits the stamps of
 * all that lay on it. Earlier work may still reach it through the old address, so that stays mapped until the
 * same stamps have passed. An idle page holds nothing worth keeping, so one of the wrong size is released
 * instead, and its share of the limit goes to new pages. */
#ifndef FOREBAY_COMMONS_PLAN_H
#define FOREBAY_COMMONS_PLAN_H

#include "commons/ranges.h"

/* Where the block goes: the end of a hole, then addresses from a gap, and if it fills the gap, the start of
 * the next hole. Either hole may be left out. */
struct site {
    struct range *gap;
    struct extent block;
    uint64_t start;       /* of the new pages */
    uint64_t new_bytes;   /* of the gap, in whole units */
    uint64_t slack_bytes; /* how far past those a moved page may reach */
};

struct plan {
    struct commons *commons;
    const struct want *want;
    struct filter filter;
    struct page_rule rule;
    struct site site;
    struct page_list donors;
    uint64_t missing_bytes; /* still to be found */
    uint64_t made_bytes;    /* these three are planned at first, and afterwards say what was done */
    uint64_t moved_bytes;
    uint64_t released_bytes;

    /* Once it is claimed. */
    struct range *before, *middle, *after;
    struct range *spare; /* for the one split that publishing takes */
    struct grant moved;  /* for the stamps of the moved pages */
    uint64_t promised_bytes;
    uint64_t returning_bytes;
    uint64_t surplus_bytes;
};

/* What other threads are mapping counts against the limit. Against up_to_bytes, which comes from a peak that
 * their requests have yet to raise, only the part that they do not need counts. */
static inline uint64_t room_bytes(const struct commons *commons, uint64_t up_to_bytes, uint64_t device_bytes)
{
    assert_holds(RANK_COMMONS);
    uint64_t most_bytes = excess(min_u64(device_bytes, commons->usage.most_bytes), commons->promised_bytes);
    return excess(min_u64(excess(up_to_bytes, commons->surplus_bytes), most_bytes),
                  commons->usage.mapped_bytes);
}

static inline void note_full_device(struct commons *commons, struct supply *supply, uint64_t surplus_bytes)
{
    supply->device_bytes = commons->usage.mapped_bytes + surplus_bytes;
    commons->usage.capacity_bytes = min_u64(supply->device_bytes, commons->usage.most_bytes);
}

/* Chooses the site and the pages, and changes nothing else. Returns whether they are enough. */
bool plan_choose(struct plan *plan, const struct supply *supply);
/* The plan's site must have a gap. It lets go of the lock while it calls the driver. */
forebay_status plan_carry_out(struct plan *plan, struct supply *supply, struct grant *grant);

#endif
