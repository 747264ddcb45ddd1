/* Which threads hold a pool's memory, for telling when waiting is in vain. A block counts for the thread that
 * allocated it, and so does a request, from before its first try. Any thread may make any call, with no spin
 * lock held. */
#ifndef FOREBAY_RECLAIM_HOLDERS_H
#define FOREBAY_RECLAIM_HOLDERS_H

#include "base/base.h"

struct holders;
struct holding; /* one request, and then its block */

/* NULL when host memory is out. */
struct holders *holders_create(void);
void holders_destroy(struct holders *holders);

/* Counts a request for the calling thread. NULL when host memory is out. */
struct holding *holders_begin(struct holders *holders, uint64_t bytes);
/* The request has become a block. */
void holders_file(struct holders *holders, struct holding *holding, uint64_t address);
/* Before the block's address can be given out again: takes its holding out of the index, still counted. NULL
 * if there is none. */
struct holding *holders_take(struct holders *holders, uint64_t address);
/* Ends a holding that is not in the index. */
void holders_end(struct holders *holders, struct holding *holding);

/* A holding leaves its thread's bytes before it leaves the total. So if the total is read first, the threads'
 * bytes never hide a holder. */
uint64_t holders_total_bytes(const struct holders *holders);
uint64_t holding_thread_bytes(const struct holding *holding);

/* Whether any thread has freed another's block within that time; and whether the holding's thread was the
 * last to do so. Such a thread can make room although it holds nothing. */
bool holders_have_freer(const struct holders *holders, uint64_t within_ns);
bool holders_is_freer(const struct holders *holders, const struct holding *holding);

#endif
