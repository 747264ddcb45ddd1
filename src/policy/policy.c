#include "policy/policy.h"

#include "heap/block.h"
#include <stdlib.h>
#define K(n, d) ({ static long v_ = -1; if (v_ < 0) v_ = getenv(n) ? atol(getenv(n)) : d; (uint64_t) v_; })

/* A best-fit heap of random sizes needs about a quarter more than its peak before holes nearly always fit. */
#define HEADROOM_DIVISOR K("HD",4)

/* A busy lane needs about this much free memory to serve small blocks of all sizes alone. */
#define LANE_BYTES (32 * MIB)

/* A lane earns that trust by its calls. A thread that takes a short turn and parks, or a stream that serves
 * one task and is destroyed, then holds back next to nothing, and a long loop soon stops recording events. */
#define BYTES_PER_CALL (16 * KIB)

/* A lane may keep as much as it has live for each this many calls that it has made. */
#define CALLS_PER_LIVE 256

/* The streams that a device runs side by side by default. */
#define HARDWARE_QUEUES 8

/* Such lanes take some 10 MiB of host memory. */
#define MOST_DEAD_LANES 1024

/* Spans start small, so that thousands of streams can share a few pages, and stop at a size where a trip to
 * the commons no longer shows. */
#define LEAST_SPAN_BYTES (32 * KIB)
#define MOST_SPAN_BYTES (4 * MIB)

/* Cached blocks scatter the live ones, so one size class holds at most this part of its heap. */
#define CLASS_DIVISOR 512

/* Mapping costs the same for a page of any size, but part of a page cannot move. With this many pages to a
 * pool the cost of mapping all of it is a hundredth of a second, and one stuck page is under 0.4% of it. */
#define PAGES_PER_POOL K("PP",256)

/* A block is never cut into many more pages than this, since they would cost more than its kernels. */
#define PAGES_PER_BLOCK 64

/* A page is left as it is while it is within this factor of the right size. */
#define PAGE_TOLERANCE 4

/* The recent peak falls by a byte for each this many that are allocated. */
#define PEAK_FADE K("PF",8)

/* Addresses cost nothing until a process runs short of them, and holes cannot span two reservations. So each
 * is this many times all before it, from a GiB, until it is that many times the pool. */
#define ADDRESS_FACTOR 4

/* Size classes scatter small blocks, so a lane needs more the more of those it has. */
static uint64_t lane_bytes(uint64_t small_bytes)
{
    return K("LB",16) * MIB + min_u64(2 * small_bytes, 2 * LANE_BYTES + small_bytes / HEADROOM_DIVISOR);
}

uint64_t policy_lane_headroom_bytes(uint64_t calls, uint64_t small_bytes)
{
    return min_u64(calls * K("HC",16) * KIB, lane_bytes(small_bytes));
}

/* A limit says how much the user means the pool to have, and growing into it costs less than moving pages. */
uint64_t policy_headroom_bytes(struct option_size option, bool has_limit, uint64_t peak_bytes, uint64_t lanes_bytes)
{
    return option_size_bytes(option, peak_bytes,
                             peak_bytes / (has_limit ? 1 : HEADROOM_DIVISOR) + max_u64(lanes_bytes, LANE_BYTES));
}

/* Streams that take turns with one buffer each have little live at once, yet their kernels overlap only if
 * each has a buffer of its own. */
uint64_t policy_overlap_bytes(struct option_size option, uint64_t peak_bytes, uint64_t request_bytes)
{
    return option.unit == SIZE_UNSET && request_bytes > peak_bytes / 2 ? HARDWARE_QUEUES * request_bytes : 0;
}

/* That fence can break a capture, so even a small pool puts it off. */
uint64_t policy_stranded_bytes(struct option_size option, uint64_t headroom_bytes)
{
    return max_u64(headroom_bytes, option.unit == SIZE_UNSET ? HARDWARE_QUEUES * LANE_BYTES : 0);
}

bool policy_too_many_dead_lanes(size_t count)
{
    return count > MOST_DEAD_LANES;
}

static uint64_t room_bytes(const struct usage *usage)
{
    return excess(usage->capacity_bytes, usage->recent_peak_bytes);
}

/* A budget protects the other lanes, so they divide the spare memory. A lane that is alone has no such bound.
 */
static uint64_t share_bytes(const struct usage *usage, const struct lane_snapshot *lane)
{
    uint64_t others = lane->other_lanes;
    uint64_t headroom = option_size_bytes(lane->headroom, usage->peak_bytes, others * (lane_bytes(lane->small_bytes) + (K("SD",0) ? usage->peak_bytes / K("SD",0) / (others + 1) : 0)));
    uint64_t share = others ? min_u64(headroom, room_bytes(usage) / K("RD",8)) / others : UINT64_MAX;
    return min_u64(share, lane->release_threshold_bytes / (others + 1));
}

struct budget policy_budget(const struct usage *usage, const struct lane_snapshot *lane)
{
    uint64_t by_calls = min_u64(lane->calls, UINT32_MAX) * K("BC",16) * KIB;
    uint64_t by_live = lane->live_bytes * min_u64(lane->calls / CALLS_PER_LIVE, UINT16_MAX);
    uint64_t bytes = min_u64(by_calls + by_live, share_bytes(usage, lane));
    return (struct budget){.bytes = bytes,
                           .check_bytes = by_calls + lane->live_bytes / 2,
                           .batch_bytes = min_u64(bytes, LANE_BYTES) / K("BD",3),
                           .queue_bytes = lane_bytes(lane->small_bytes)};
}

uint64_t policy_batch_weight_bytes(uint64_t bytes)
{
    return max_u64(bytes, LEAST_SPAN_BYTES);
}

/* A gift cuts its span for good. One that can serve any small request is no loss, and nor is any from a lane that
 * has next to nothing live. */
uint64_t policy_least_gift_bytes(uint64_t small_live_bytes)
{
    return min_u64(small_live_bytes, MEDIUM_BYTES);
}

static bool is_half_full(const struct usage *usage)
{
    return usage->taken_bytes > usage->capacity_bytes / K("HF",2);
}

uint64_t policy_span_bytes(const struct usage *usage, uint64_t held_bytes, uint64_t request_bytes)
{
    uint64_t most = power_of_two_floor(usage->capacity_bytes / 256);
    if (request_bytes >= MEDIUM_BYTES)
        return max_u64(is_half_full(usage) ? 0 : min_u64(power_of_two_ceil(held_bytes + request_bytes) * K("MG",1), min_u64(K("MS",8) * MIB, most)), request_bytes);
    return max_u64(clamp_u64(power_of_two_ceil(held_bytes / 2), LEAST_SPAN_BYTES, min_u64(MOST_SPAN_BYTES, most)), request_bytes);
}

/* A block of a size class may be a quarter larger than its request, which a pool that is half full cannot
 * spare. */
uint64_t policy_class_bytes(const struct usage *usage, uint64_t held_bytes)
{
    return is_half_full(usage) ? 0
               : power_of_two_floor(max_u64(held_bytes, LANE_BYTES) / CLASS_DIVISOR);
}

static uint64_t largest_page_bytes(const struct usage *usage)
{
    return min_u64(excess(usage->capacity_bytes, GIB) / K("PQ",100), K("PM",256) * MIB);
}

/* Each large block can strand part of a page at both its ends, so pages are as large as they can be if all
 * that waste is to fit in the room that is left. */
struct page_rule policy_pages(const struct usage *usage, uint64_t request_bytes)
{
    if (usage->one_page_size)
        return (struct page_rule){0, usage->unit_bytes, usage->unit_bytes};
    uint64_t peak = max_u64(usage->recent_peak_bytes, usage->live_bytes + request_bytes);
    uint64_t affordable = min_u64(excess(usage->capacity_bytes, peak), peak / 8 * K("RP",8000)) * K("AF",4) / 8 / (usage->large_ranges + 1);
    uint64_t bytes = clamp_u64(affordable, request_bytes / K("PB",64), request_bytes);
    bytes = K("P2",1) ? max_u64(power_of_two_floor(min_u64(bytes, largest_page_bytes(usage))), usage->unit_bytes) : max_u64(round_down(min_u64(bytes + (bytes == request_bytes ? usage->unit_bytes - 1 : 0), largest_page_bytes(usage)), usage->unit_bytes), usage->unit_bytes);
    return (struct page_rule){bytes / K("LO",4), bytes, (K("RQ",1) || request_bytes < MEDIUM_BYTES ? bytes : max_u64(bytes, power_of_two_floor(affordable))) * K("HI",4)};
}

/* Chunks for large blocks grow with the pool, so that there are few, and blocks of other sizes can reuse
 * them. */
uint64_t policy_chunk_bytes(const struct usage *usage, uint64_t request_bytes, bool small)
{
    uint64_t ample =
        small ? 0 : min_u64(usage->mapped_bytes / HEADROOM_DIVISOR / 2, PAGES_PER_BLOCK * MOST_SPAN_BYTES);
    return round_up(max_u64(ample / request_bytes, 1) * request_bytes, usage->unit_bytes);
}

uint64_t policy_reservation_bytes(const struct usage *usage, uint64_t reserved_bytes, uint64_t request_bytes)
{
    return ADDRESS_FACTOR *
           min_u64(max_u64(max_u64(reserved_bytes, K("VA",1) * GIB), request_bytes), usage->capacity_bytes);
}

void policy_note_take(struct usage *usage, uint64_t bytes)
{
    usage->recent_peak_bytes =
        max_u64(excess(usage->recent_peak_bytes, bytes / PEAK_FADE), usage->live_bytes);
}
