/* Idle streams and events, kept for each context, since making one queues on the driver's locks. */
#ifndef FOREBAY_ORDER_CACHE_H
#define FOREBAY_ORDER_CACHE_H

#include "base/lock.h"
#include "driver/context.h"

enum cached_kind { CACHED_STREAM, CACHED_EVENT, CACHED_KINDS };

struct cached {
    void *handle; /* a CUstream or CUevent */
    enum cached_kind kind;
    struct context context;
    struct cached *next; /* on its store, or among the leases */
};

/* Switches to the context only to make a new one. */
forebay_status cache_take(const struct context *context, enum cached_kind kind, struct cached **taken);

/* Each works with any context current, after a reset and once the process is over. */
void cache_put(struct cached *item);
void cache_discard(struct cached *item);

/* Whether stream is one of the cache's, lent out or idle. If so, calls use(user), unless use is NULL, while
 * the stream cannot be destroyed. */
bool cache_with_stream(const struct context *context, CUstream stream, void (*use)(void *), void *user);

#endif
