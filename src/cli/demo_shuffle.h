/* The demo's workload: map threads fill buffers, and reduce threads check and free them. */
#ifndef FOREBAY_CLI_DEMO_SHUFFLE_H
#define FOREBAY_CLI_DEMO_SHUFFLE_H

#include "driver/context.h"

#define SHUFFLE_MOST_THREADS 256

struct shuffle_result {
    uint64_t checked_buffers;
    uint64_t checked_bytes;
    uint64_t cancelled_buffers; /* freed unread, with their writer still running */
    uint64_t wrong_words;
    double seconds;
};

/* Half the threads map and the rest reduce, in the pool's context, which must be current. */
forebay_status shuffle_run(forebay_pool *pool, unsigned threads, uint64_t buffers,
                           struct shuffle_result *result);

#endif
