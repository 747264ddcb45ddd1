#include "policy/policy.h"

#include "heap/block.h"

/* A best-fit heap of random sizes needs about a quarter more than its peak before holes nearly always fit. */
#define HEADROOM_DIVISOR 4

/* A lane with this much free memory serves nearly all its medium blocks alone, and one event for this many
 * bytes of foreign frees costs next to nothing. */
#define LANE_BYTES (16 * MIB)

/* A lane earns its budget by its calls. A thread that takes a short turn and parks, or a stream that serves
 * one task and is destroyed, then holds back next to nothing, and a long loop soon stops recording events. */
#define BYTES_PER_CALL (16 * KIB)

/* The streams that a device runs side by side by default. */
#define HARDWARE_QUEUES 8

/* A context fence can break a capture, so it is put off until it wins this much memory. */
#define LEAST_STRANDED_BYTES (256 * MIB)

/* The host memory and the events of this many lanes are worth such a fence too. */
#define MOST_DEAD_LANES 1024

/* Spans start small, so that thousands of streams can share a few pages. */
#define LEAST_SPAN_BYTES (32 * KIB)

/* Cached blocks scatter the live ones, so one size class holds at most this part of its heap. */
#define CLASS_DIVISOR 512

/* What is wasted for speed must be small beside the pool. So the budgets together take at most this part of
 * the room that is left, and a lane takes more than a medium block needs only while this part of the pool is
 * not yet taken. */
#define SPARE_DIVISOR 8

/* Mapping costs the same for a page of any size, but part of a page cannot move. A pool of a GiB is mapped in
 * some 20 ms from the least pages. Past that it keeps to about this many, so that one stuck page is under 1%
 * of it. */
#define PAGES_PER_POOL 100

/* A larger page saves nothing that shows beside a kernel on it. */
#define MOST_PAGE_BYTES (256 * MIB)

/* A page is left as it is while it is within this factor of the right size. */
#define PAGE_TOLERANCE 4

/* Addresses cost nothing until a process runs short of them, and a hole cannot span two reservations. So each
 * is this many times all before it, from a GiB, until it is that many times the pool. */
#define ADDRESS_FACTOR 4

/* Kernels probe small blocks, such as counters and hash tables, far more often for their size than they scan
 * large ones. So overflow begins while this part of the pool is still free for them. */
#define KEPT_DIVISOR 64
#define MOST_KEPT_BYTES (128 * MIB)

/* ---- Growth ---- */

/* Size classes scatter small blocks, so a lane needs more the more of those it has, though ever less in
 * proportion. */
static uint64_t lane_bytes(uint64_t small_bytes)
{
    return LANE_BYTES + min_u64(2 * small_bytes, 4 * LANE_BYTES + small_bytes / HEADROOM_DIVISOR);
}

static uint64_t earned_bytes(uint64_t calls)
{
    return min_u64(calls, UINT32_MAX) * BYTES_PER_CALL;
}

uint64_t policy_lane_headroom_bytes(uint64_t calls, uint64_t small_bytes)
{
    return min_u64(earned_bytes(calls), lane_bytes(small_bytes));
}

/* A limit says how much the user means the pool to have, and growing into it costs less than moving pages. */
uint64_t policy_headroom_bytes(struct option_size option, bool has_limit, uint64_t peak_bytes,
                               uint64_t lanes_bytes)
{
    uint64_t usual_bytes =
        peak_bytes / (has_limit ? 1 : HEADROOM_DIVISOR) + max_u64(lanes_bytes, 2 * LANE_BYTES);
    return min_u64(option_size_bytes(option, peak_bytes, usual_bytes), MAX_BLOCK_BYTES);
}

/* Streams that take turns with one buffer each have little live at once, yet their kernels overlap only if
 * each has a buffer of its own. */
uint64_t policy_overlap_bytes(struct option_size option, uint64_t peak_bytes, uint64_t request_bytes)
{
    return option.unit == SIZE_UNSET && request_bytes > peak_bytes / 2 ? HARDWARE_QUEUES * request_bytes : 0;
}

uint64_t policy_stranded_bytes(struct option_size option, uint64_t headroom_bytes)
{
    return max_u64(headroom_bytes, option.unit == SIZE_UNSET ? LEAST_STRANDED_BYTES : 0);
}

bool policy_too_many_dead_lanes(size_t count)
{
    return count > MOST_DEAD_LANES;
}

/* ---- Overflow ---- */

static uint64_t kept_bytes(const struct usage *usage, uint64_t whole_bytes)
{
    return round_down(min_u64(whole_bytes / KEPT_DIVISOR, MOST_KEPT_BYTES), usage->unit_bytes);
}

/* The driver gets the same share of the device. It needs some to load and launch kernels, and cannot
 * overflow. */
uint64_t policy_bytes_before_overflow(const struct usage *usage, uint64_t device_free_bytes,
                                      uint64_t device_bytes, uint64_t request_bytes)
{
    uint64_t bytes = min_u64(
        usage->most_bytes, usage->mapped_bytes + excess(device_free_bytes, kept_bytes(usage, device_bytes)));
    return request_bytes < MEDIUM_BYTES ? bytes : bytes - kept_bytes(usage, bytes);
}

/* Chunks cannot merge, so requests that grow leave ever more of them behind. Pinning again is slow, so the
 * bound is well past the headroom. */
uint64_t policy_idle_overflow_bytes(const struct usage *usage)
{
    return 3 * usage->peak_bytes + MOST_PAGE_BYTES;
}

/* ---- Lanes ---- */

/* A budget protects the other lanes, so they divide the spare memory. A lane that is alone has no such
 * bound. */
static uint64_t share_bytes(const struct usage *usage, const struct lane_snapshot *lane)
{
    uint64_t others = lane->other_lanes;
    uint64_t spare =
        min_u64(option_size_bytes(lane->headroom, usage->peak_bytes, others * lane_bytes(lane->small_bytes)),
                excess(usage->capacity_bytes, usage->recent_peak_bytes) / SPARE_DIVISOR);
    return min_u64(others ? spare / others : UINT64_MAX, lane->release_threshold_bytes / (others + 1));
}

/* It earns as much again for each LANE_BYTES that it has live, and so loses that part as it frees them. A
 * stream that frees all that it has before it is destroyed has then recorded nearly all. */
struct budget policy_budget(const struct usage *usage, const struct lane_snapshot *lane)
{
    uint64_t earned = min_u64(earned_bytes(lane->calls), MAX_BLOCK_BYTES);
    uint64_t bytes = min_u64(earned * (1 + lane->live_bytes / LANE_BYTES), share_bytes(usage, lane));
    return (struct budget){.bytes = bytes,
                           .check_bytes = earned + lane->live_bytes / 2,
                           .batch_bytes = min_u64(bytes / 2, LANE_BYTES),
                           .queue_bytes = 4 * LANE_BYTES};
}

uint64_t policy_batch_weight_bytes(uint64_t bytes)
{
    return max_u64(bytes, LEAST_SPAN_BYTES);
}

/* A gift cuts its span for good. One that can serve any small request is no loss, and nor is any from a lane
 * that has next to nothing live. */
uint64_t policy_least_gift_bytes(uint64_t live_bytes)
{
    return min_u64(live_bytes, MEDIUM_BYTES);
}

/* A pool that is half full cannot spare what is wasted for the speed of small blocks. */
static bool is_tight(const struct usage *usage)
{
    return usage->taken_bytes > usage->capacity_bytes / 2;
}

/* Spans grow with the lane's heap, until one holds any medium block. Half a block is lost at the end of each,
 * so in a tight pool a block of which the largest span holds only a few gets a span of its own size. */
uint64_t policy_span_bytes(const struct usage *usage, uint64_t held_bytes, uint64_t request_bytes)
{
    uint64_t most = power_of_two_floor(min_u64(usage->capacity_bytes / PAGES_PER_POOL / 2, LARGE_BYTES));
    if (request_bytes < MEDIUM_BYTES) {
        most = min_u64(most, LARGE_BYTES / 2);
        if (is_tight(usage) && request_bytes > max_u64(most / SPARE_DIVISOR / 2, LEAST_SPAN_BYTES))
            return request_bytes;
        return max_u64(clamp_u64(power_of_two_ceil(held_bytes / 2), LEAST_SPAN_BYTES, most), request_bytes);
    }
    bool roomy = usage->taken_bytes < usage->capacity_bytes / SPARE_DIVISOR;
    return max_u64(roomy ? min_u64(power_of_two_ceil(held_bytes + request_bytes), most) : 0, request_bytes);
}

/* A block of a size class may be a quarter larger than its request. */
uint64_t policy_class_bytes(const struct usage *usage, uint64_t held_bytes)
{
    return is_tight(usage) ? 0 : power_of_two_floor(max_u64(held_bytes, 2 * LANE_BYTES) / CLASS_DIVISOR);
}

/* ---- Pages ---- */

/* A new pool's first requests come all at once, while the GPU has nothing to do, so its pages may be larger
 * than they are. That ends before such pages could be more than a few hundredths of the pool. */
static uint64_t starting_page_bytes(const struct usage *usage)
{
    bool is_starting = usage->mapped_bytes < usage->capacity_bytes / SPARE_DIVISOR / 2;
    return is_starting ? min_u64(usage->mapped_bytes / HEADROOM_DIVISOR, 2 * LANE_BYTES) : 0;
}

/* Each large range can strand part of a page at both its ends, so pages are as large as they can be if all
 * that waste is to fit in the room that is left. However little that is, no block needs many more pages than
 * a whole pool has. */
struct page_rule policy_pages(const struct usage *usage, uint64_t request_bytes)
{
    if (usage->one_page_size)
        return (struct page_rule){0, usage->unit_bytes, usage->unit_bytes};
    uint64_t room =
        excess(usage->capacity_bytes, max_u64(usage->recent_peak_bytes, usage->live_bytes + request_bytes));
    uint64_t ample = request_bytes < MEDIUM_BYTES ? 0 : starting_page_bytes(usage);
    uint64_t bytes = clamp_u64(room / (2 * usage->large_ranges + 2), request_bytes / PAGES_PER_POOL,
                               max_u64(request_bytes, ample));
    uint64_t most = min_u64(excess(usage->capacity_bytes, GIB) / PAGES_PER_POOL, MOST_PAGE_BYTES);
    bytes = max_u64(power_of_two_floor(min_u64(bytes, most)), usage->unit_bytes);
    return (struct page_rule){bytes / PAGE_TOLERANCE, bytes, bytes * PAGE_TOLERANCE};
}

/* Chunks grow with the pool, so that there are few, and blocks of other sizes can reuse them. */
uint64_t policy_chunk_bytes(const struct usage *usage, uint64_t request_bytes, bool small)
{
    uint64_t ample = small ? 0 : min_u64(usage->mapped_bytes / SPARE_DIVISOR, MOST_PAGE_BYTES);
    return round_up(max_u64(ample / request_bytes, 1) * request_bytes, usage->unit_bytes);
}

uint64_t policy_reservation_bytes(const struct usage *usage, uint64_t reserved_bytes, uint64_t request_bytes)
{
    return ADDRESS_FACTOR *
           min_u64(max_u64(max_u64(reserved_bytes, GIB), request_bytes), usage->capacity_bytes);
}

/* It falls by the pool's size once SPARE_DIVISOR times that much has been allocated. */
uint64_t policy_recent_peak_bytes(const struct usage *usage, uint64_t taken_bytes)
{
    return max_u64(excess(usage->recent_peak_bytes, taken_bytes / SPARE_DIVISOR), usage->live_bytes);
}
