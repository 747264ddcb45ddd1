/* A lane is one real stream's part of a pool: its clock, a heap of small blocks that the stream may use at
 * once, and the account of the large blocks that it has taken from the commons.
 *
 * Every free block in the heap is behind this stream's own work and nothing else. A small block that is freed
 * behind another stream waits in that stream's queue, and comes back through its owner's inbox.
 *
 * A lane may keep a budget of free bytes from the others: cached in its heap, or in the commons behind an
 * event that it has not recorded yet. When it passes the budget it is due, and its stream's call maintains
 * it.
 *
 * Lanes are reused and last as long as their pool, so an old pointer to one is safe to lock; its key then
 * says whose it is. The calls here are made with no lane's lock held. */
#ifndef FOREBAY_LANE_LANE_H
#define FOREBAY_LANE_LANE_H

#include "commons/commons.h"
#include "tags/labels.h"

struct lane;
struct lanes; /* all those of one pool */

/* With host_writes_first, as for pinned memory, a stream's own order does not make its frees safe for it.
 * NULL when host memory is out. */
struct lanes *lanes_create(struct commons *commons, struct event_stock *events, bool host_writes_first);
void lanes_destroy(struct lanes *lanes, bool context_alive);
/* Before the first alloc. There are LABEL_IDS of them, and they outlive the lanes. */
void lanes_set_accounts(struct lanes *lanes, struct label_account *accounts);
/* Each lane works its budget out again at its next free. */
void lanes_configure(struct lanes *lanes, struct option_size headroom, uint64_t release_threshold_bytes);
/* From now on every free finds its lane due. */
void lanes_close(struct lanes *lanes);

/* ---- Finding a lane ---- */

struct lane_name {
    forebay_lane_kind kind;
    uint64_t value; /* the thread's serial, the stream's id (its handle under checks=off), the capture's id,
                       or 0 */
    /* An explicit stream's handle, which may be dead, or a PTDS's thread serial, which is too small for
     * one. */
    uint64_t stream;
    uint64_t id;       /* for statistics */
    struct lane *real; /* of a graph's lane: the stream's own, or the ready lane when that is not known */
    bool ours;         /* the stream came from forebay_stream_acquire */
};

/* Each gives the lane pinned, or NULL. A pinned lane is not retired, and its pool is not torn down. */
struct lane *lanes_find(struct lanes *lanes, const struct lane_name *name);
/* Finds or makes. NULL means that host memory is out. */
struct lane *lanes_open(struct lanes *lanes, const struct lane_name *name, bool *made);
/* The newest lane of an explicit stream with this handle, or of a capture on it. */
struct lane *lanes_find_by_handle(struct lanes *lanes, forebay_lane_kind kind, uint64_t stream);
/* Puts a lane that could not be set up beyond finding. It retires like any other. */
void lanes_disown(struct lanes *lanes, struct lane *lane);

void lane_pin(struct lane *lane);
void lane_unpin(struct lane *lane);
const struct lane_name *lane_name(const struct lane *lane);
struct clock *lane_clock(struct lane *lane);
/* Its clock if the order of its stream makes its own frees safe for its next allocs; else NULL. */
struct clock *lane_own_clock(struct lane *lane);
/* A word for the thread whose PTDS this is, and for no other. It starts as 0. */
uint64_t *lane_thread_word(struct lane *lane);

/* ---- Allocating ---- */

struct request {
    uint64_t requested_bytes;
    uint64_t bytes; /* rounded up, with any guard */
    uint64_t alignment;
    struct tag tag; /* for the block; zeros if it needs none */
};

/* Serves a request with no driver call: from the lane's heap, or from memory in the commons that needs no
 * wait. Returns the block's address, or 0. */
uint64_t lane_alloc(struct lane *lane, const struct request *request);
/* What the lane would like from the commons for a request. */
struct want lane_want(struct lane *lane, const struct request *request);
/* Makes the block from a grant, once the lane's stream is behind all of it by grant->seq. When host memory is
 * out it returns 0, and the grant is still the caller's. */
uint64_t lane_accept(struct lane *lane, const struct request *request, const struct grant *grant);

/* A block that is not from its stream's own lane remembers which lane that is. NULL when host memory is
 * out. */
struct use *use_of_origin(struct lane *origin);
void use_discard(struct use *use);
/* Of a block that has just been allocated. It takes over origin, which may be NULL. */
void lanes_mark_block(struct lanes *lanes, uint64_t address, struct use *origin, bool guarded);

/* ---- Live blocks ---- */

struct block_facts {
    uint64_t address;
    uint64_t requested_bytes;
    const struct lane *owner; /* only to compare */
    struct lane_name owner_name;
    struct lane_name origin_name; /* of the stream that asked for it; the ready lane's if that is not known */
};

/* Of the live block that starts at address or, with inside, holds it. */
bool lanes_find_block(struct lanes *lanes, uint64_t address, bool inside, struct block_facts *facts);
/* Makes the free of the block that holds address wait for user. alive is NULL, or user's stream if that is
 * sure to last until then. FOREBAY_E_BAD_POINTER comes with no message, here and below. */
forebay_status lanes_use(struct lanes *lanes, uint64_t address, struct lane *user, CUstream alive);

/* Any free. */
struct release {
    uint64_t address;
    struct lane *freer;      /* NULL on FOREBAY_STREAM_ORIGIN */
    struct lane *open_graph; /* on FOREBAY_STREAM_ORIGIN: the lane of a capture that may be open there */
    bool in_own_capture;     /* allocated and freed on one stream within one capture */

    /* Both run with no lock held. The first may be NULL; it runs when the free is sure to succeed, and before
     * anyone can be given the block. The second is told of each other lane that the free has made due. */
    void (*observe)(struct release *release, bool guarded, bool shared);
    void (*due)(struct release *release, struct lane *lane, CUstream alive);

    uint64_t requested_bytes; /* set before either runs */
    struct lane *owner;       /* set, and pinned, by success */
};

forebay_status lanes_free(struct lanes *lanes, struct release *release);

/* ---- Keeping within the budget ---- */

/* Whether the lane's stream should call lane_maintain. */
bool lane_is_due(struct lane *lane);
/* Gives the commons what is past the budget. Returns whether the stream should now record. */
bool lane_maintain(struct lane *lane);
/* Whether frees wait in its queue for an event that has been recorded. */
bool lane_has_sent_frees(struct lane *lane);
/* Sends home those whose event has finished, and returns the bytes left. Needs the context entered. */
uint64_t lane_poll_frees(struct lane *lane, struct stamp_memo *unfinished);

/* Of a graph's lane: if is_joined says that all work captured so far comes before the stream's next, lets it
 * reuse the blocks that other streams of the same capture have used. Returns whether there may be some
 * now. */
bool lane_reuse_joined(struct lane *lane, bool (*is_joined)(CUstream), CUstream stream);

/* ---- Taking memory back from lanes ---- */

/* Brings a lane to the notice of the next scavenging. Call it after a change that others may gain by. */
void lane_activate(struct lane *lane);
/* Looks at the lanes that have had something to give since the last time. One that is not running gives up
 * its cache, and so does needy, which may be NULL, since that has not served it. Any other gives what is past
 * its budget. If the queues hold more than most_queued_bytes, those go too. Needs the context entered. */
void lanes_scavenge(struct lanes *lanes, struct lane *needy, uint64_t most_queued_bytes,
                    struct stamp_memo *unfinished);
/* Takes every free byte from every lane, whatever its stamps. False when host memory ran out on the way. */
bool lanes_drain(struct lanes *lanes);

/* Whether enough lanes have come or emptied that it is worth looking for dead ones. */
bool lanes_need_tidying(struct lanes *lanes);
/* Makes spare each lane that nothing needs any more. Returns how many are kept only by a stamp that nobody
 * has recorded. Needs the context entered. */
size_t lanes_retire(struct lanes *lanes, struct stamp_memo *unfinished);

/* Calls record for the lanes that have a stamp that is not recorded, other than graphs', and stops at the
 * first failure. Unless all is set, it leaves out the lanes that have none on memory worth having. */
forebay_status lanes_each_unrecorded(struct lanes *lanes, bool all,
                                     forebay_status (*record)(struct lane *lane, void *user), void *user);
/* The context is gone, and all work with it: finishes every clock but the graphs'. */
void lanes_finish_clocks(struct lanes *lanes);

/* As the last scavenging left things. */
struct lanes_outlook {
    uint64_t headroom_bytes; /* that the running lanes add to the default */
    /* Free bytes behind stamps that idle lanes have not recorded: those of default streams, and of others. */
    uint64_t stranded_default_bytes;
    uint64_t stranded_other_bytes;
    struct option_size headroom;
};

struct lanes_outlook lanes_outlook(struct lanes *lanes);

/* ---- Reading. None of these changes what the pool does next. ---- */

/* Fills in the counts of calls and blocks, the live bytes and their peak, and the number of lanes. */
void lanes_add_up(struct lanes *lanes, forebay_stats *stats);
/* Brings the peak of live bytes up to date, if that needs no wait. */
void lanes_note_peak(struct lanes *lanes);
void lanes_reset_peaks(struct lanes *lanes);
/* Brings the labels' live bytes up to date. */
void lanes_settle_labels(struct lanes *lanes);

struct listed_block {
    forebay_block_info info;
    struct tag tag;
};

/* Both call visit on a snapshot, with no lock held. False when host memory is out. */
bool lanes_each_lane(struct lanes *lanes, void (*visit)(const forebay_lane_stats *, void *), void *user);
bool lanes_each_block(struct lanes *lanes, void (*visit)(struct listed_block *, void *), void *user);

bool lanes_have_live_blocks(struct lanes *lanes);
/* A graph's callback will still write to its lane. */
bool lanes_have_live_graphs(struct lanes *lanes);
bool lanes_have_graphs(const struct lanes *lanes);
bool lanes_are_pinned(struct lanes *lanes);

/* NULL, or the first fault found. */
const char *lanes_check(struct lanes *lanes);

#endif
