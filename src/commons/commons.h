/* The commons is the one heap that all lanes share. It hands out large blocks, and the spans from which lanes
 * carve the others. What comes back keeps its stamps, and merges with the free memory that it touches.
 *
 * It has a spin lock of its own, which every call takes and none holds across a driver call. A call that
 * finds no memory returns FOREBAY_E_OUT_OF_MEMORY with no message. */
#ifndef FOREBAY_COMMONS_COMMONS_H
#define FOREBAY_COMMONS_COMMONS_H

#include "backing/backing.h"
#include "heap/block.h"
#include "order/stamps.h"
#include "policy/policy.h"
#include "tags/tag.h"

struct commons;

/* The backing and the context must outlive it. NULL when host memory is out. */
struct commons *commons_create(struct backing *backing, const struct context *context, uint64_t limit_bytes);
void commons_destroy(struct commons *commons);
/* Maps memory before anyone asks for it. Needs the context entered. */
forebay_status commons_map_initial(struct commons *commons, uint64_t bytes);

/* ---- The limit ---- */

struct limit_change {
    uint64_t limit_bytes;   /* 0 leaves it as it is */
    int64_t external_bytes; /* to add; what is removed must have been added */
};

/* Fails, and changes nothing, if more than *keep_bytes is mapped. It sets that either way. */
bool commons_change_limit(struct commons *commons, struct limit_change change, uint64_t *keep_bytes);

/* ---- Taking ---- */

/* Which free memory a request may have. */
struct filter {
    struct clock *own; /* the taker comes after this clock's stamps anyway; may be NULL */
    enum {
        IF_DONE,     /* other stamps must have passed */
        IF_RECORDED, /* or be there to wait for */
        IF_FENCED    /* or be within reach of a wide fence; only for asking what would fit */
    } others;
    bool any_page; /* even a page that is too large for the request */
};

/* The record of a large block. While the block is live it is guarded by its owner's lock, and live is
 * written under the commons' lock too. */
struct large {
    bool live;
    uint8_t flags; /* the owner's own */
    void *owner;
    struct use *uses;
    uint64_t requested_bytes;
    uint64_t seq; /* its stamp on the owner's clock when it was taken, or 0 */
    struct tag tag;
};

struct want {
    uint64_t bytes;
    uint64_t alignment;
    uint64_t span_bytes; /* for a span, how much would be welcome; 0 for a large block */
};

struct grant {
    struct extent extent;
    struct large *large;        /* NULL for a span */
    struct block **first_block; /* of a span: where its lane notes the record of its lowest block */
    uint64_t seq;               /* its highest stamp on the filter's own clock */
    uint64_t unrecorded_bytes;  /* that were behind that clock's next event */
    struct stamp_set *waits;    /* the rest of its stamps; the caller drops the set */
};

/* Takes the best fit among the memory that is mapped. A large block is live at once if given an owner. */
forebay_status commons_take(struct commons *commons, const struct want *want, const struct filter *filter,
                            const struct large *owner, struct grant *grant);

/* How commons_supply may come by pages or a chunk, and what it found out. */
struct supply {
    uint64_t grow_to_bytes; /* it first maps new memory, up to this much in all */
    bool move;              /* then it takes free pages from elsewhere, and then grows to the limit */
    bool for_any_block;     /* the new pages must be small enough that no block avoids them */
    uint64_t device_bytes;  /* and never past this, which it lowers when it finds the device full */
    bool no_addresses;      /* it sets this when the driver would reserve none */
};

/* Like commons_take, but where nothing fits it puts memory under new addresses. Needs the context entered. */
forebay_status commons_supply(struct commons *commons, const struct want *want, const struct filter *filter,
                              struct supply *supply, struct grant *grant);
/* Whether that would find enough, if it could move pages and release chunks. */
bool commons_could_supply(struct commons *commons, const struct want *want, const struct filter *filter,
                          uint64_t device_bytes);

/* ---- Giving back. The commons takes a share of more. A graph reuses only what it gave under stamp. ---- */

/* Of a block that is not live. */
void commons_put_large(struct commons *commons, struct large *large, struct stamp stamp,
                       struct stamp_set *more);
/* Any part of a span. block_after is the first block of what is left above it. False when host memory is out,
 * which cannot happen with the whole of a span. */
bool commons_put_span(struct commons *commons, struct extent part, struct block *block_after,
                      struct stamp stamp, struct stamp_set *more);
struct freed_large {
    uint64_t requested_bytes;
    uint64_t seq; /* its stamp on the freer's clock */
    struct tag tag;
};

/* Frees the live block at address if it is owner's and has no uses; else it returns zeros. */
struct freed_large commons_free_own(struct commons *commons, uint64_t address, const void *owner,
                                    struct clock *clock);

/* ---- Finding ---- */

/* Of the span that holds address. The caller holds the lock of its lane. */
struct block *commons_first_block(struct commons *commons, uint64_t address);

/* The live block that starts at address or, with inside, holds it; else NULL. The record stays valid only if
 * the caller holds the lock of *owner. */
struct large *commons_find_large(struct commons *commons, uint64_t address, bool inside, void **owner);
void commons_set_live(struct commons *commons, struct large *large, bool live);
struct extent large_extent(const struct large *large);
/* The lock is held while visit runs. */
void commons_each_large(struct commons *commons, void (*visit)(const struct large *, void *), void *user);

/* ---- The stamps on free memory ---- */

/* Lists recorded stamps, other than own's, that are not known to be finished or unfinished, from the best
 * hole that is surely long enough for want upward; or with no want, from those that could hold a page. Asks
 * for a record on the clock of each stamp that lacks one. */
size_t commons_list_pending(struct commons *commons, const struct want *want, const struct clock *own,
                            const struct stamp_memo *unfinished, struct stamp *stamps, size_t most);
/* Adds the recorded stamps that keep whole pages from being released. False when host memory is out. */
bool commons_gather_waits(struct commons *commons, struct stamp_set **waits);
/* Drops from the memory that own gave each further stamp on a clock that is_passed names. */
void commons_drop_stamps(struct commons *commons, const struct clock *own,
                         bool (*is_passed)(const struct clock *other, const struct clock *own));
/* Reports each free range that is behind the work of the clock that gave it. The lock is held meanwhile. */
void commons_each_pending(struct commons *commons, void (*visit)(struct clock *, uint64_t bytes));

/* ---- Releasing. Both need the context entered, and neither waits for an event. ---- */

/* Unmaps the addresses that pages have moved from, where their work has ended. It looks at that many at
 * most. */
forebay_status commons_unmap_vacated(struct commons *commons, size_t most, struct stamp_memo *unfinished);
/* Gives idle pages back to the driver until at most keep_bytes are mapped; with chunks, idle chunks too, for
 * which the driver waits for the whole device. If it is to keep nothing, addresses go too. */
forebay_status commons_release(struct commons *commons, uint64_t keep_bytes, bool chunks);

/* ---- Totals ---- */

struct usage commons_usage(struct commons *commons);
/* Lanes report how the live bytes of their small blocks have changed. */
struct usage commons_report(struct commons *commons, int64_t lanes_bytes);
/* Those reports are of different ages, so their sum may never have been live at once. It counts toward the
 * peak only through this call. */
void commons_raise_peak(struct commons *commons, uint64_t live_bytes);
/* Starts the peak in the usage again from what is live. The recent peak stays, since a program that trims
 * often goes on to fill the pool again. */
void commons_forget_peak(struct commons *commons);
/* None of these four takes the lock. */
uint64_t commons_limit_bytes(const struct commons *commons);
bool commons_has_vacated(const struct commons *commons);
uint64_t commons_mapped_bytes(const struct commons *commons);
bool commons_has_chunks(const struct commons *commons);

struct commons_totals {
    uint64_t peak_large_bytes;
    uint64_t peak_taken_bytes;
    uint64_t peak_mapped_bytes;  /* with the external bytes */
    uint64_t mapped_total_bytes; /* all that the two have ever grown by */
    uint64_t pages_moved;
    uint64_t handovers; /* of spans and large blocks, to a lane or back */
    /* Memory is on its way back to the commons or the driver, so a request that has just failed may soon
     * fit. */
    bool in_transit;
    uint64_t transits; /* that have ended */
};

struct commons_totals commons_totals(struct commons *commons);
void commons_reset_peaks(struct commons *commons);

/* From a walk of all free memory. */
struct free_summary {
    uint64_t graph_bytes;    /* held by graphs */
    uint64_t unfenced_bytes; /* behind another stamp that is not recorded */
    uint64_t hole_bytes;     /* the longest run that no graph holds */
    uint64_t whole_bytes;    /* in whole pages or chunks that no graph holds */
};

struct free_summary commons_summary(struct commons *commons);

/* Whether address lies in one of the pool's regions. It takes no lock, so it may be stale unless exact. */
bool commons_has_address(struct commons *commons, uint64_t address, bool exact);

/* NULL, or the first fault found. */
const char *commons_check(struct commons *commons);

#endif
