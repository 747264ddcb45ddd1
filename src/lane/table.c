/* The table of a pool's lanes: finding, making and retiring them. */
#include "base/host.h"
#include "lane/private.h"

#include <string.h>

struct lanes *lanes_create(struct commons *commons, struct event_stock *events, bool host_writes_first)
{
    struct lanes *lanes = host_alloc(sizeof *lanes);
    if (!lanes)
        return NULL;
    lanes->commons = commons;
    lanes->events = events;
    lanes->host_writes_first = host_writes_first;
    lanes->scavengings = 1;
    lanes->release_threshold_bytes = UINT64_MAX;
    lanes->walk_lock = (struct mutex)MUTEX_OF_RANK(RANK_LANE_WALK);
    lanes->table_lock = (struct mutex)MUTEX_OF_RANK(RANK_LANE_TABLE);
    return lanes;
}

static size_t chains_bytes(size_t chain_count)
{
    return 2 * chain_count * sizeof(struct lane *);
}

static void destroy_list(struct lane *lane, bool context_alive)
{
    for (struct lane *next; lane; lane = next) {
        next = lane->in_all.next;
        queue_clear(lane);
        clock_destroy(&lane->clock, context_alive);
        host_free(lane, sizeof *lane);
    }
}

void lanes_destroy(struct lanes *lanes, bool context_alive)
{
    if (!lanes)
        return;
    destroy_list(lanes->all, context_alive);
    destroy_list(lanes->spare, context_alive);
    host_free(lanes->chains, chains_bytes(lanes->chain_count));
    owners_clear(&lanes->owners);
    host_free(lanes, sizeof *lanes);
}

/* ---- Finding ---- */

static struct lane **key_chain(const struct lanes *lanes, uint64_t key)
{
    return &lanes->chains[(key * GOLDEN_MULTIPLIER >> 32) % lanes->chain_count];
}

static struct lane **handle_chain(const struct lanes *lanes, forebay_lane_kind kind, uint64_t stream)
{
    return key_chain(lanes, lane_key(kind, stream)) + lanes->chain_count;
}

static struct lane *pinned(struct lane *lane)
{
    if (lane)
        lane_pin(lane);
    return lane;
}

static struct lane *find_locked(struct lanes *lanes, const struct lane_name *name)
{
    assert_holds(RANK_LANE_TABLE);
    uint64_t key = lane_key(name->kind, name->value);
    struct lane *lane = lanes->chains ? *key_chain(lanes, key) : NULL;
    while (lane && (lane->key != key || lane->name.stream != name->stream))
        lane = lane->by_key.next;
    return lane;
}

static struct lane *find_by_handle_locked(struct lanes *lanes, forebay_lane_kind kind, uint64_t stream)
{
    assert_holds(RANK_LANE_TABLE);
    struct lane *lane = lanes->chains ? *handle_chain(lanes, kind, stream) : NULL;
    while (lane && (lane->name.kind != kind || lane->name.stream != stream))
        lane = lane->by_handle.next;
    return lane;
}

struct lane *lanes_find(struct lanes *lanes, const struct lane_name *name)
{
    mutex_lock(&lanes->table_lock);
    struct lane *lane = pinned(find_locked(lanes, name));
    mutex_unlock(&lanes->table_lock);
    return lane;
}

struct lane *lanes_find_by_handle(struct lanes *lanes, forebay_lane_kind kind, uint64_t stream)
{
    mutex_lock(&lanes->table_lock);
    struct lane *lane = pinned(find_by_handle_locked(lanes, kind, stream));
    mutex_unlock(&lanes->table_lock);
    return lane;
}

void lanes_disown(struct lanes *lanes, struct lane *lane)
{
    mutex_lock(&lanes->table_lock);
    link_remove(lane, LINK(by_key));
    link_remove(lane, LINK(by_handle));
    mutex_unlock(&lanes->table_lock);
}

/* ---- Making ---- */

static bool make_room(struct lanes *lanes)
{
    enum { FEWEST_CHAINS = 64 };
    if (atomic_load(&lanes->count) < lanes->chain_count)
        return true;
    size_t chain_count = max_u64(lanes->chain_count * 2, FEWEST_CHAINS);
    struct lane **chains = host_alloc(chains_bytes(chain_count));
    if (!chains)
        return false;
    host_free(lanes->chains, chains_bytes(lanes->chain_count));
    lanes->chains = chains;
    lanes->chain_count = chain_count;
    for (struct lane *lane = lanes->all; lane; lane = lane->in_all.next) {
        if (lane->by_key.back)
            link_push(key_chain(lanes, lane->key), lane, LINK(by_key));
        if (lane->by_handle.back)
            link_push(handle_chain(lanes, lane->name.kind, lane->name.stream), lane, LINK(by_handle));
    }
    return true;
}

static struct lane *take_spare(struct lanes *lanes)
{
    struct lane *lane = lanes->spare;
    if (lane) {
        link_remove(lane, LINK(in_all));
        return lane;
    }
    lane = host_alloc(sizeof *lane);
    if (lane) {
        lane->lanes = lanes;
        clock_init(&lane->clock);
        lane->clock.number = atomic_load(&lanes->count); /* since there is no spare */
        lane->clock.stock = lanes->events;
        heap_init(&lane->heap);
    }
    return lane;
}

static struct lane *make_locked(struct lanes *lanes, const struct lane_name *name)
{
    struct lane *lane = make_room(lanes) ? take_spare(lanes) : NULL;
    if (!lane)
        return NULL;
    lane_lock(lane);
    lane->key = lane_key(name->kind, name->value);
    lane->name = *name;
    lane->reuses_in_order = name->kind != FOREBAY_LANE_READY && !lanes->host_writes_first;
    atomic_store(&lane->clock.of_graph, name->kind == FOREBAY_LANE_GRAPH);
    atomic_store(&lane->clock.asked, false);
    clock_reopen(&lane->clock);
    lane_unlock(lane);
    if (name->real)
        atomic_fetch_add(&name->real->references, 1);

    /* The driver gives a handle out again only once its stream, or the capture on it, is over. */
    struct lane *older = find_by_handle_locked(lanes, name->kind, name->stream);
    if (older)
        link_remove(older, LINK(by_handle));
    link_push(handle_chain(lanes, name->kind, name->stream), lane, LINK(by_handle));
    link_push(key_chain(lanes, lane->key), lane, LINK(by_key));
    link_push(&lanes->all, lane, LINK(in_all));
    atomic_fetch_add(&lanes->graph_count, name->kind == FOREBAY_LANE_GRAPH);
    atomic_fetch_add(&lanes->count, 1);
    atomic_fetch_add(&lanes->changes, 1);
    return lane;
}

struct lane *lanes_open(struct lanes *lanes, const struct lane_name *name, bool *made)
{
    mutex_lock(&lanes->table_lock);
    struct lane *lane = find_locked(lanes, name);
    *made = !lane;
    lane = pinned(lane ? lane : make_locked(lanes, name));
    mutex_unlock(&lanes->table_lock);
    return lane;
}

bool lanes_have_graphs(const struct lanes *lanes)
{
    return atomic_load(&lanes->graph_count) != 0;
}

/* ---- Retiring ---- */

/* A walk of all lanes then costs each change a constant time. */
bool lanes_need_tidying(struct lanes *lanes)
{
    enum { FEWEST_CHANGES = 32 };
    return atomic_load(&lanes->changes) >= max_u64(atomic_load(&lanes->count) / 4, FEWEST_CHANGES);
}

static bool is_empty(const struct lane *lane)
{
    return lane->name.kind != FOREBAY_LANE_READY && !lane_live_blocks(lane) &&
           atomic_load(&lane->activity) != LANE_ACTIVE;
}

/* Pins, then references, then stamps: each is given up only after the next has been taken. A graph's callback
 * finishes the clock first and closes it last, and until then it is still writing to the lane. */
static bool is_needless(struct lane *lane)
{
    return is_empty(lane) && !heap_held_bytes(&lane->heap) && !lane->queue.count &&
           !atomic_load(&lane->pins) && !atomic_load(&lane->references) &&
           stamp_is_done(clock_newest(&lane->clock)) &&
           (lane->name.kind != FOREBAY_LANE_GRAPH || clock_is_closed(&lane->clock));
}

static void retire(struct lanes *lanes, struct lane *lane)
{
    assert_holds(RANK_LANE_TABLE);
    link_remove(lane, LINK(by_key));
    link_remove(lane, LINK(by_handle));
    link_remove(lane, LINK(in_all));
    link_push(&lanes->spare, lane, LINK(in_all));
    lane_quieten(lane);
    atomic_fetch_sub(&lanes->count, 1);
    atomic_fetch_sub(&lanes->graph_count, lane->name.kind == FOREBAY_LANE_GRAPH);
    if (lane->name.real)
        atomic_fetch_sub(&lane->name.real->references, 1);

    lane_report(lane);
    lane_settle_label(lane);
    lane_add_counts(lane, &lanes->retired);
    lanes->peak_live_bytes = max_u64(lanes->peak_live_bytes, lane->peak_live_bytes);
    clock_finish(&lane->clock, atomic_load(&lane->clock.next));
    queue_clear(lane);
    memset(&lane->key, 0, offsetof(struct lane, claims) - offsetof(struct lane, key));
    lane->thread_word = lane->seen_calls = lane->busy_in = 0;
}

size_t lanes_retire(struct lanes *lanes, struct stamp_memo *unfinished)
{
    size_t unrecorded = 0;
    mutex_lock(&lanes->walk_lock);
    atomic_store(&lanes->changes, 0);
    for (struct lane *lane = lanes_newest(lanes), *next; lane; lane = next) {
        next = lane->in_all.next;
        lane_lock(lane);
        bool empty = is_empty(lane);
        lane_unlock(lane);
        if (!empty)
            continue;
        struct stamp newest = clock_newest(&lane->clock);
        unrecorded += !stamp_is_recorded(newest) && lane->name.kind != FOREBAY_LANE_GRAPH;
        if (!stamp_poll_once(unfinished, newest))
            continue;
        mutex_lock(&lanes->table_lock);
        lane_lock(lane);
        if (is_needless(lane))
            retire(lanes, lane);
        lane_unlock(lane);
        mutex_unlock(&lanes->table_lock);
    }
    mutex_unlock(&lanes->walk_lock);
    return unrecorded;
}
