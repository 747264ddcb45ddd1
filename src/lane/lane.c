/* One lane beyond the fast path: refilling its heap, its large blocks, and its budget. */
#include "lane/private.h"

void lane_pin(struct lane *lane)
{
    atomic_fetch_add(&lane->pins, 1);
}

void lane_unpin(struct lane *lane)
{
    atomic_fetch_sub(&lane->pins, 1);
}

const struct lane_name *lane_name(const struct lane *lane)
{
    return &lane->name;
}

struct clock *lane_clock(struct lane *lane)
{
    return &lane->clock;
}

struct clock *lane_own_clock(struct lane *lane)
{
    return lane->reuses_in_order ? &lane->clock : NULL;
}

uint64_t *lane_thread_word(struct lane *lane)
{
    return &lane->thread_word;
}

/* ---- Allocating ---- */

static struct want want_locked(struct lane *lane, const struct request *request)
{
    assert_holds(RANK_LANE);
    struct want want = {.bytes = request->bytes, .alignment = request->alignment};
    if (request->bytes < LARGE_BYTES) {
        struct usage usage = lane_report(lane);
        heap_size_classes(&lane->heap, policy_class_bytes(&usage, lane->heap.held_bytes[BAND_SMALL]));
        want.span_bytes =
            policy_span_bytes(&usage, lane->heap.held_bytes[band_of(request->bytes)], request->bytes);
    }
    return want;
}

struct want lane_want(struct lane *lane, const struct request *request)
{
    lane_lock(lane);
    struct want want = want_locked(lane, request);
    lane_unlock(lane);
    return want;
}

/* Memory that was behind the lane's next event is no longer kept from others once the lane has it again. */
static void count_grant(struct lane *lane, const struct grant *grant)
{
    uint64_t bytes = min_u64(grant->unrecorded_bytes, lane->unrecorded_bytes);
    lane->unrecorded_bytes -= bytes;
    lane->credit_bytes += (int64_t)bytes;
    lane->misses++;
}

static uint64_t count_large(struct lane *lane, const struct request *request, const struct grant *grant)
{
    uint64_t live_bytes = round_up(request->requested_bytes, QUANTUM_BYTES);
    count_grant(lane, grant);
    lane->large_bytes += live_bytes;
    lane_count_alloc(lane, live_bytes, request->tag.label);
    return grant->extent.address;
}

static uint64_t accept_span(struct lane *lane, const struct request *request, const struct grant *grant)
{
    uint64_t live_bytes = round_up(request->requested_bytes, QUANTUM_BYTES);
    if (!lane_make_room(lane) || !lanes_set_owner(lane->lanes, grant->extent, lane))
        return 0;
    struct block *span = heap_add_span(&lane->heap, grant->extent.address, grant->extent.bytes, grant->seq,
                                       band_of(request->bytes));
    *grant->first_block = span;
    count_grant(lane, grant);
    lane_count_alloc(lane, live_bytes, request->tag.label);
    lane->credit_bytes -= (int64_t)(grant->extent.bytes - live_bytes);
    lane_activate(lane);
    return heap_carve(&lane->heap, span, request->bytes, request->requested_bytes, request->tag);
}

uint64_t lane_accept(struct lane *lane, const struct request *request, const struct grant *grant)
{
    lane_lock(lane);
    if (grant->large) {
        grant->large->owner = lane;
        grant->large->requested_bytes = request->requested_bytes;
        grant->large->tag = request->tag;
        grant->large->seq = grant->seq;
        commons_set_live(lane->lanes->commons, grant->large, true);
    }
    uint64_t address = grant->large ? count_large(lane, request, grant) : accept_span(lane, request, grant);
    lane_unlock(lane);
    return address;
}

/* The size-class caches go last, and the few larger blocks, which hold most of their bytes, first among them:
 * the next requests would find the caches bare. */
static uint64_t take_own_memory(struct lane *lane, const struct request *request)
{
    uint64_t address =
        !heap_has_room(&lane->heap) && lane_make_room(lane) ? lane_take_from_heap(lane, *request) : 0;
    if (!address) {
        inbox_collect(lane);
        address = lane_take_from_heap(lane, *request);
    }
    if (request->bytes >= MEDIUM_BYTES)
        return address;
    if (!address && heap_flush_classes(&lane->heap, request->bytes / 4))
        address = lane_take_from_heap(lane, *request);
    if (!address && heap_flush_classes(&lane->heap, 0))
        address = lane_take_from_heap(lane, *request);
    return address;
}

uint64_t lane_refill(struct lane *lane, struct request request)
{
    struct commons *commons = lane->lanes->commons;
    bool large = request.bytes >= LARGE_BYTES;
    uint64_t address = large ? 0 : take_own_memory(lane, &request);
    if (address)
        return address;
    struct want want = want_locked(lane, &request);
    struct large owner = {.owner = lane, .requested_bytes = request.requested_bytes, .tag = request.tag};
    struct grant grant;
    if (commons_take(commons, &want, &(struct filter){.own = lane_own_clock(lane)}, large ? &owner : NULL,
                     &grant))
        return 0;
    if (large)
        return count_large(lane, &request, &grant);
    address = accept_span(lane, &request, &grant);
    if (!address)
        commons_put_span(commons, grant.extent, NULL, (struct stamp){&lane->clock, grant.seq}, NULL);
    return address;
}

uint64_t lane_alloc(struct lane *lane, const struct request *request)
{
    lane_lock(lane);
    uint64_t address = lane_take(lane, *request);
    lane_unlock(lane);
    return address;
}

/* ---- The usual frees of blocks that are not in the lane's heap ---- */

uint64_t lane_free_unlisted(struct lane *lane, uint64_t address, bool large_too)
{
    struct lane *owner = owners_find(&lane->lanes->owners, address);
    if (owner)
        return owner == lane ? 0 : queue_foreign_free(lane, owner, address);
    if (!large_too)
        return 0;
    struct freed_large freed = commons_free_own(lane->lanes->commons, address, lane, &lane->clock);
    uint64_t live_bytes = round_up(freed.requested_bytes, QUANTUM_BYTES);
    lane->own_frees += freed.requested_bytes != 0;
    lane->live_bytes -= live_bytes;
    lane->large_bytes -= live_bytes;
    lane->credit_bytes -= (int64_t)live_bytes;
    lane_add_unrecorded(lane, freed.seq, live_bytes);
    lane_refund_label(lane, freed.tag.label, live_bytes);
    return freed.requested_bytes;
}

/* ---- The budget ---- */

bool lane_is_due(struct lane *lane)
{
    lane_lock(lane);
    bool due = lane_is_due_locked(lane);
    lane_unlock(lane);
    return due;
}

static int64_t as_credit(uint64_t bytes)
{
    return (int64_t)min_u64(bytes, INT64_MAX / 2);
}

/* The credit is worked out as if the record will succeed. If it does not, the clock stays asked. */
bool lane_apply_budget(struct lane *lane)
{
    if (lane->name.kind == FOREBAY_LANE_GRAPH) /* nobody else could use what it keeps */
        return false;
    inbox_collect(lane);
    struct usage usage = lane_report(lane);
    struct lane_snapshot snapshot = lane_snapshot(lane);
    struct budget budget = policy_budget(&usage, &snapshot);
    bool over = lane_cached_bytes(lane) + lane_unrecorded_bytes(lane) > budget.bytes;
    bool record = over || lane->batch_bytes < 0 || lane_is_asked(lane);
    if (lane_cached_bytes(lane) > budget.bytes)
        lane_give(lane, budget.bytes / 4 * 3, false);
    queue_send(lane, budget.queue_bytes);

    uint64_t kept_bytes = lane_cached_bytes(lane) + (record ? 0 : lane->unrecorded_bytes);
    /* Scraps that cannot be given may exceed the budget for good, and must not make every free due. */
    uint64_t credit_bytes = max_u64(excess(budget.bytes, kept_bytes), budget.bytes / 4);
    lane->credit_bytes = atomic_load(&lane->lanes->closing)
                             ? INT64_MIN / 2
                             : as_credit(min_u64(credit_bytes, budget.check_bytes));
    if (record)
        lane->batch_bytes = as_credit(budget.batch_bytes);
    return record;
}

bool lane_maintain(struct lane *lane)
{
    lane_activate(lane);
    lane_lock(lane);
    bool record = lane_apply_budget(lane);
    lane_unlock(lane);
    return record;
}
