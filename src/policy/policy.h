/* Every decision about how much, as a pure function of a snapshot. The constants are in policy.c. Nothing
 * here bears on safety: a wrong answer costs time or memory. */
#ifndef FOREBAY_POLICY_POLICY_H
#define FOREBAY_POLICY_POLICY_H

#include "base/options.h"

/* A pool's memory at one moment. */
struct usage {
    uint64_t limit_bytes;    /* UINT64_MAX for none */
    uint64_t external_bytes; /* another allocator's, which count against the limit */
    uint64_t most_bytes;     /* that the pool could map: what those leave of the limit and of the device */
    uint64_t capacity_bytes; /* the same, or where the device was last found full */
    uint64_t unit_bytes;     /* the least page */
    bool one_page_size;
    uint64_t mapped_bytes;
    uint64_t taken_bytes; /* out of the commons: large blocks, and the lanes' spans */
    uint64_t live_bytes;
    uint64_t large_ranges;      /* large blocks, and spans of medium ones */
    uint64_t peak_bytes;        /* of live bytes, since the last trim */
    uint64_t recent_peak_bytes; /* a peak that outlasts a trim, and fades as more is allocated */
};

/* ---- How far the pool grows before it takes from others, waits or moves pages ---- */

/* What a running lane adds to the default headroom. */
uint64_t policy_lane_headroom_bytes(uint64_t calls, uint64_t small_bytes);
/* lanes_bytes is the sum of those. */
uint64_t policy_headroom_bytes(struct option_size option, bool has_limit, uint64_t peak_bytes,
                               uint64_t lanes_bytes);
/* How much may be mapped so that a request need not wait for another stream. */
uint64_t policy_overlap_bytes(struct option_size option, uint64_t peak_bytes, uint64_t request_bytes);
/* How much may lie behind explicit streams that are idle or destroyed before a context fence reaches it. */
uint64_t policy_stranded_bytes(struct option_size option, uint64_t headroom_bytes);
/* Whether this many lanes, with nothing live, are worth a context fence for their host memory and events. */
bool policy_too_many_dead_lanes(size_t count);

/* ---- Overflow ---- */

/* How much a pool may map for a request that could go to the host instead. */
uint64_t policy_bytes_before_overflow(const struct usage *usage, uint64_t device_free_bytes,
                                      uint64_t device_bytes, uint64_t request_bytes);
/* How much free host memory the overflow may keep. */
uint64_t policy_idle_overflow_bytes(const struct usage *usage);

/* ---- What one lane may keep ---- */

struct lane_snapshot {
    uint64_t calls;
    uint64_t live_bytes;
    uint64_t small_bytes; /* of those */
    size_t other_lanes;   /* that are active */
    struct option_size headroom;
    uint64_t release_threshold_bytes;
};

struct budget {
    uint64_t bytes;       /* free bytes that no other lane can reach: cached, or behind no event yet */
    uint64_t check_bytes; /* it may free this much at most before it works the budget out again */
    uint64_t batch_bytes; /* of other lanes' small blocks, to be freed under one event */
    uint64_t queue_bytes; /* of those, that may wait for their events where nobody else can */
};

struct budget policy_budget(const struct usage *usage, const struct lane_snapshot *lane);

/* What one block counts for in a batch. */
uint64_t policy_batch_weight_bytes(uint64_t bytes);

/* The least free block that is worth giving back before memory is short. */
uint64_t policy_least_gift_bytes(uint64_t live_bytes);
/* How much a lane takes for a request, given what its heap holds in that size band. */
uint64_t policy_span_bytes(const struct usage *usage, uint64_t held_bytes, uint64_t request_bytes);
/* For heap_size_classes. */
uint64_t policy_class_bytes(const struct usage *usage, uint64_t held_bytes);

/* ---- Pages, chunks and addresses ---- */

struct page_rule {
    uint64_t least_bytes; /* an idle page below this is better released and made anew than moved */
    uint64_t make_bytes;  /* the size of new pages */
    uint64_t most_bytes;  /* the request should not be what keeps a larger page in place */
};

struct page_rule policy_pages(const struct usage *usage, uint64_t request_bytes);
uint64_t policy_chunk_bytes(const struct usage *usage, uint64_t request_bytes, bool small);
uint64_t policy_reservation_bytes(const struct usage *usage, uint64_t reserved_bytes, uint64_t request_bytes);

/* The recent peak, after that many more bytes have been taken from the commons. */
uint64_t policy_recent_peak_bytes(const struct usage *usage, uint64_t taken_bytes);

#endif
