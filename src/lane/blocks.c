/* Live blocks of either size: finding one, noting who uses it, and the free that handles every case.
 *
 * A block is changed and freed under its owner's lock. Only the usual foreign free of a small block goes
 * without, and entry_claim settles a race with that. */
#include "base/error.h"
#include "base/host.h"
#include "lane/private.h"

/* One of entry and large is set. An entry may move whenever its owner is unlocked. */
struct found {
    struct lane *owner;
    struct entry *entry;
    struct large *large;
};

static bool lock_small(struct lanes *lanes, uint64_t address, bool inside, struct found *found)
{
    struct lane *owner = owners_find(&lanes->owners, address);
    if (!owner)
        return false;
    lane_lock(owner);
    struct entry *entry = table_find(&owner->heap.table, address);
    if (!entry && inside && owners_find(&lanes->owners, address) == owner) /* which now cannot change */
        entry = heap_find_holder(&owner->heap, commons_first_block(lanes->commons, address), address);
    *found = (struct found){.owner = owner, .entry = entry};
    if (entry && entry_key(entry) & ENTRY_LIVE)
        return true;
    lane_unlock(owner);
    return false;
}

/* The owner's lock comes before the commons', so it looks twice. */
static bool lock_large(struct lanes *lanes, uint64_t address, bool inside, struct found *found)
{
    void *owner;
    void *still_owner;
    if (!commons_find_large(lanes->commons, address, inside, &owner))
        return false;
    lane_lock(owner);
    *found = (struct found){.owner = owner,
                            .large = commons_find_large(lanes->commons, address, inside, &still_owner)};
    if (found->large && still_owner == owner)
        return true;
    lane_unlock(owner);
    return false;
}

/* On success the owner is locked. */
static bool lock_block(struct lanes *lanes, uint64_t address, bool inside, struct found *found)
{
    return lock_small(lanes, address, inside, found) || lock_large(lanes, address, inside, found);
}

static unsigned flags_of(const struct found *found)
{
    assert_holds(RANK_LANE);
    return found->large ? found->large->flags : entry_key(found->entry) & ENTRY_FLAGS;
}

static struct use **uses_of(const struct found *found)
{
    return found->large ? &found->large->uses : &heap_record(&found->owner->heap, found->entry)->uses;
}

static struct use *first_use(const struct found *found)
{
    return flags_of(found) & BLOCK_HAS_USES ? *uses_of(found) : NULL;
}

static uint64_t requested_bytes_of(const struct found *found)
{
    return found->large ? found->large->requested_bytes : found->entry->extra;
}

/* False if another thread has just freed the block. */
static bool set_flag(const struct found *found, unsigned flag)
{
    if (found->large)
        found->large->flags |= flag;
    return found->large || entry_change(found->entry, 0, 0, flag);
}

bool lanes_find_block(struct lanes *lanes, uint64_t address, bool inside, struct block_facts *facts)
{
    struct found found;
    if (!lock_block(lanes, address, inside, &found))
        return false;
    *facts = (struct block_facts){.address = found.large ? large_extent(found.large).address
                                                         : key_address(entry_key(found.entry)),
                                  .requested_bytes = requested_bytes_of(&found),
                                  .owner = found.owner,
                                  .owner_name = found.owner->name,
                                  .origin_name = found.owner->name};
    for (const struct use *use = first_use(&found); use; use = use->next)
        if (use->origin)
            facts->origin_name = use->lane->name;
    lane_unlock(found.owner);
    return true;
}

/* ---- Uses ---- */

static struct use *new_use(struct lane *lane)
{
    struct use *use = host_alloc(sizeof *use);
    if (use) {
        use->lane = lane;
        atomic_fetch_add(&lane->references, 1);
    }
    return use;
}

struct use *use_of_origin(struct lane *origin)
{
    struct use *use = new_use(origin);
    if (use) {
        use->origin = true;
        use->origin_only = origin->name.kind != FOREBAY_LANE_PER_THREAD;
    }
    return use;
}

void use_discard(struct use *use)
{
    if (use)
        atomic_fetch_sub(&use->lane->references, 1);
    host_free(use, sizeof *use);
}

static bool attach(const struct found *found, struct use *use)
{
    use->next = first_use(found);
    if (!set_flag(found, BLOCK_HAS_USES)) {
        use_discard(use);
        return false;
    }
    *uses_of(found) = use;
    return true;
}

void lanes_mark_block(struct lanes *lanes, uint64_t address, struct use *origin, bool guarded)
{
    struct found found;
    if (!lock_block(lanes, address, false, &found)) { /* a stray free has taken it already */
        use_discard(origin);
        return;
    }
    if (origin)
        attach(&found, origin);
    if (guarded)
        set_flag(&found, BLOCK_GUARDED);
    lane_unlock(found.owner);
}

static forebay_status add_use(const struct found *found, struct lane *user, CUstream alive)
{
    if (user == found->owner && user->name.kind != FOREBAY_LANE_READY)
        return set_flag(found, BLOCK_OWNER_USES) ? FOREBAY_OK : FOREBAY_E_BAD_POINTER;
    struct use *use = first_use(found);
    while (use && use->lane != user)
        use = use->next;
    if (!use) {
        use = new_use(user);
        if (!use)
            return fail_host_memory();
        if (!attach(found, use))
            return FOREBAY_E_BAD_POINTER;
    }
    use->origin_only = false;
    use->alive = alive ? alive : use->alive;
    return FOREBAY_OK;
}

static bool share_a_capture(const struct lane *a, const struct lane *b)
{
    return a->name.kind == FOREBAY_LANE_GRAPH && b->name.kind == FOREBAY_LANE_GRAPH &&
           a->name.id == b->name.id;
}

/* Until a capture began, its stream may have used any block from outside it. */
static struct lane *stream_before_capture(const struct lane *lane, const struct lane *owner)
{
    return lane && !share_a_capture(lane, owner) ? lane->name.real : NULL;
}

forebay_status lanes_use(struct lanes *lanes, uint64_t address, struct lane *user, CUstream alive)
{
    struct found found;
    if (!lock_block(lanes, address, true, &found))
        return FOREBAY_E_BAD_POINTER;
    struct lane *before = stream_before_capture(user, found.owner);
    forebay_status status = add_use(&found, user, alive);
    if (!status && before)
        status = add_use(&found, before, NULL);
    lane_unlock(found.owner);
    return status;
}

/* ---- Freeing ---- */

/* The lanes, other than by the owner's own order, whose work a freed block is behind. */
struct others {
    struct lane *named[3]; /* by the call; some are NULL */
    struct use *uses;      /* some of which may not count */
    bool behind_owner;     /* it takes a new stamp on the owner's clock too */
};

static bool counts(const struct use *use, const struct release *release)
{
    return use->lane != release->freer && !(use->origin_only && release->freer) &&
           !(use->origin && release->in_own_capture);
}

static struct others find_others(const struct found *found, struct release *release)
{
    struct lane *owner = found->owner;
    struct lane *freer = release->freer;
    forebay_lane_kind kind = owner->name.kind;
    struct others others = {
        .named = {freer ? freer : release->open_graph, stream_before_capture(freer, owner)},
        .uses = first_use(found),
        .behind_owner = !freer || flags_of(found) & BLOCK_OWNER_USES || kind == FOREBAY_LANE_PER_THREAD ||
                        kind == FOREBAY_LANE_GRAPH};
    release->in_own_capture |= freer == owner && kind == FOREBAY_LANE_GRAPH;
    if (!owner->reuses_in_order) { /* then even its own clock is foreign to its heap */
        others.behind_owner = false;
        others.named[2] = kind == FOREBAY_LANE_GRAPH ? owner : NULL;
        return others;
    }
    for (size_t i = 0; i < COUNT_OF(others.named); i++)
        if (others.named[i] == owner) {
            others.behind_owner = true;
            others.named[i] = NULL;
        }
    return others;
}

/* Calls visit for each of them, and returns how many there are. */
static size_t each_other(const struct others *others, struct release *release,
                         void (*visit)(struct lane *, CUstream alive, void *), void *user)
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(others->named); i++) {
        count += others->named[i] != NULL;
        if (others->named[i] && visit)
            visit(others->named[i], NULL, user);
    }
    for (const struct use *use = others->uses; use; use = use->next) {
        count += counts(use, release);
        if (counts(use, release) && visit)
            visit(use->lane, use->alive, user);
    }
    return count;
}

struct freeing {
    struct release *release;
    struct pending_free item;
    struct large *large; /* NULL for a small block */
    uint16_t label;
    bool is_queued; /* it has one other stamp, and waits in that lane's queue */
};

static void add_stamp(struct lane *lane, CUstream alive, void *user)
{
    struct freeing *freeing = user;
    struct stamp stamp = {&lane->clock, clock_stamp(&lane->clock)};
    (void)alive;
    freeing->item.owner->has_side_stamps |=
        lane != freeing->item.owner && share_a_capture(lane, freeing->item.owner);
    if (freeing->item.more)
        stamp_set_add(&freeing->item.more, stamp); /* for which there is room */
    else
        freeing->item.stamp = stamp;
}

/* With the lane's lock. */
static bool charge(struct lane *lane, uint64_t seq, uint64_t bytes)
{
    if (stamp_is_recorded((struct stamp){&lane->clock, seq}))
        return false;
    lane_add_unrecorded(lane, seq, bytes);
    lane->credit_bytes -= (int64_t)bytes;
    return lane_is_due_locked(lane);
}

/* The freer's own call will see that it is due. Any other lane may make no call for a long time. */
static void tell_if_due(struct release *release, struct lane *lane, bool due, CUstream alive)
{
    lane_activate(lane);
    if ((due || alive) && lane != release->freer && lane->name.kind != FOREBAY_LANE_GRAPH) {
        clock_ask(&lane->clock);
        release->due(release, lane, alive);
    }
}

/* With no lock: makes the block count against the budget of a lane that it waits for. */
static void charge_other(struct lane *lane, CUstream alive, void *user)
{
    struct freeing *freeing = user;
    struct pending_free *item = &freeing->item;
    lane_lock(lane);
    bool queued = freeing->is_queued && queue_add(lane, *item);
    if (freeing->is_queued && !queued)
        inbox_add(item->owner, *item);
    bool due = queued ? lane_is_due_locked(lane) : charge(lane, clock_newest(&lane->clock).seq, item->bytes);
    lane_unlock(lane);
    if (freeing->is_queued && !queued)
        lane_activate(item->owner);
    tell_if_due(freeing->release, lane, due, alive);
}

/* Takes all that could fail, and then the block. */
static forebay_status claim(struct lanes *lanes, const struct found *found, size_t other_count,
                            struct freeing *freeing)
{
    bool needs_set = other_count > (found->large ? 0 : 1);
    if (needs_set && !stamp_set_reserve(&freeing->item.more, other_count))
        return fail_host_memory();
    if (found->entry)
        return inbox_claim(found->owner, found->entry,
                           freeing->release->freer && freeing->release->freer != found->owner);
    commons_set_live(lanes->commons, found->large, false);
    return FOREBAY_OK;
}

/* With the owner's lock and a claimed block. Returns whether that has made the owner due. */
static bool put(struct lanes *lanes, struct freeing *freeing)
{
    struct lane *owner = freeing->item.owner;
    const struct lane *freer = freeing->release->freer;
    struct pending_free *item = &freeing->item;
    (*(!freer ? &owner->origin_frees : freer == owner ? &owner->own_frees : &owner->lost_frees))++;
    owner->live_bytes -= item->bytes;
    lane_refund_label(owner, freeing->label, item->bytes);
    if (freeing->large) {
        uint64_t seq = item->seq ? item->seq : freeing->large->seq;
        owner->large_bytes -= item->bytes;
        commons_put_large(lanes->commons, freeing->large, (struct stamp){&owner->clock, seq}, item->more);
        stamp_set_drop(item->more);
        return charge(owner, seq, item->bytes);
    }
    owner->away_bytes += item->bytes;
    freeing->is_queued = item->stamp.clock && !atomic_load(&item->stamp.clock->of_graph);
    if (freeing->is_queued)
        return false;
    inbox_add(owner, *item);
    inbox_collect(owner);
    return lane_is_due_locked(owner) && owner->reuses_in_order;
}

forebay_status lanes_free(struct lanes *lanes, struct release *release)
{
    struct found found;
    if (!lock_block(lanes, release->address, false, &found))
        return FOREBAY_E_BAD_POINTER;
    struct lane *owner = found.owner;
    unsigned flags = flags_of(&found);
    struct others others = find_others(&found, release);
    struct freeing freeing = {
        .release = release,
        .item = {.owner = owner, .address = release->address},
        .large = found.large,
        .label = (found.large ? found.large->tag : heap_tag(&owner->heap, found.entry)).label};
    forebay_status status = claim(lanes, &found, each_other(&others, release, NULL, NULL), &freeing);
    if (status) {
        lane_unlock(owner);
        stamp_set_drop(freeing.item.more);
        return status;
    }
    release->requested_bytes = requested_bytes_of(&found);
    release->owner = owner;
    lane_pin(owner);
    if (release->observe) {
        lane_unlock(owner);
        release->observe(release, flags & BLOCK_GUARDED, flags & (BLOCK_HAS_USES | BLOCK_OWNER_USES));
        lane_lock(owner);
    }
    freeing.item.bytes = round_up(release->requested_bytes, QUANTUM_BYTES);
    freeing.item.seq = others.behind_owner ? clock_stamp(&owner->clock) : 0;
    each_other(&others, release, add_stamp, &freeing);
    bool due = put(lanes, &freeing);
    if (atomic_load(&owner->activity) != LANE_ACTIVE && !lane_live_blocks(owner))
        atomic_fetch_add(&lanes->changes, 1);
    lane_unlock(owner);

    tell_if_due(release, owner, due, NULL);
    each_other(&others, release, charge_other, &freeing);
    if (release->freer && release->freer != owner) {
        lane_lock(release->freer);
        release->freer->foreign_frees++;
        lane_unlock(release->freer);
    }
    for (struct use *use = others.uses, *next; use; use = next) {
        next = use->next;
        use_discard(use);
    }
    return FOREBAY_OK;
}

/* ---- Side streams that have joined a capture again ---- */

static bool is_of_same_capture(const struct clock *other, const struct clock *own)
{
    return atomic_load(&other->of_graph) && other != own &&
           share_a_capture(lane_of_clock(other), lane_of_clock(own));
}

/* A block that is freed after is_joined has looked may be behind newer work, so then nothing is dropped. */
bool lane_reuse_joined(struct lane *lane, bool (*is_joined)(CUstream), CUstream stream)
{
    lane_lock(lane);
    bool has_some = lane->has_side_stamps && lane->reuses_in_order;
    uint64_t frees = lane->allocs - lane_live_blocks(lane);
    lane_unlock(lane);
    if (!has_some || !is_joined(stream))
        return false;
    lane_lock(lane);
    bool unchanged = frees == lane->allocs - lane_live_blocks(lane);
    if (unchanged) {
        commons_drop_stamps(lane->lanes->commons, &lane->clock, is_of_same_capture);
        lane->has_side_stamps = false;
    }
    lane_unlock(lane);
    return unchanged;
}
