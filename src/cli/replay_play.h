/* Plays a log on a new pool, one row at a time in the log's order, each on its own thread and stream. */
#ifndef FOREBAY_CLI_REPLAY_PLAY_H
#define FOREBAY_CLI_REPLAY_PLAY_H

#include "base/error.h"
#include "base/options.h"
#include "cli/replay_log.h"

struct play_request {
    struct options options;
    const char *label; /* of the progress bar */
    uint64_t runs;     /* on the one pool; what a run leaves live is freed before the next */
    bool retry_failures;
    bool stop_at_refusal;
    bool follows_log; /* after_step hears what the log says was refused or overflowed, not what the replay did
                       */
    /* May be NULL. Calls never overlap. A refused block's later free comes too. */
    void (*after_step)(const struct trace_step *step, bool refused, forebay_pool *pool, void *user);
    void *user;
};

struct play_run {
    uint64_t allocations;
    uint64_t frees;
    uint64_t failed;
    uint64_t peak_live_bytes; /* exact, and as requested */
    double seconds;
    forebay_stats stats; /* at its end; counters include earlier runs, and peaks do not */
};

struct play_refusal {
    uint64_t line; /* 0 if there was none */
    uint64_t bytes;
    uint64_t live_bytes;
    char cause[MESSAGE_BYTES];
};

/* Reads FOREBAY_CONF, but for its trace, dump and stacks, then text, and loads the driver. Returns 0, or an
 * exit status after a message. */
int play_prepare(const char *command, const char *text, bool simulate, struct options *options);
/* Prints the last error and returns the exit status for it. */
int play_failure(const char *command, forebay_status status);

/* Fills request->runs of runs. A refusal is no error. */
forebay_status play_log(struct log_file *log, const struct play_request *request, struct play_run *runs,
                        struct play_refusal *first_refusal);

#endif
