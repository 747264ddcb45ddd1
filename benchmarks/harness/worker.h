/* Each entrant runs in a worker process of its own, which keeps its context for the whole run. One that
 * crashes or hangs is ended, and made again for its next row. The parent never loads CUDA. */
#ifndef FOREBAY_BENCHMARKS_WORKER_H
#define FOREBAY_BENCHMARKS_WORKER_H

#include "harness/bench.h"

struct request {
    enum { DESCRIBE, MEASURE, CLOSE, QUIT } kind;
    const struct row *row; /* a worker is a fork, so it has the rows at the same addresses */
    unsigned repeat;
};

struct hardware {
    char device[128];
    int driver_version;
    bool simulated;
    uint64_t total_bytes, free_bytes;
};

struct reply {
    enum { DONE, ABSENT, FAILED, CRASHED, TIMED_OUT } status;
    char cause[400];
    struct result result;     /* of MEASURE, which opens the row if it is not open */
    struct hardware hardware; /* of DESCRIBE */
};

bool worker_runs(enum entrant_id id);
/* Starts the worker unless it runs. */
void worker_send(enum entrant_id id, struct request request);
/* After any status but DONE the worker is gone, and its memory is free. */
struct reply worker_receive(enum entrant_id id, double limit_seconds);
void workers_stop(void);

/* The worker's side. */
_Noreturn void worker_serve(enum entrant_id id, int socket);

#endif
