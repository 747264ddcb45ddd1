/* A log as replay and report hold it: checked whole before anything is played, then read again for each
 * run, since ten million rows should not be kept in memory. */
#ifndef FOREBAY_CLI_REPLAY_LOG_H
#define FOREBAY_CLI_REPLAY_LOG_H

#include "trace/containers.h"
#include "trace/steps.h"

enum stream_kind { KIND_LEGACY, KIND_PER_THREAD, KIND_EXPLICIT, KIND_STREAMLESS, STREAM_KINDS };

enum stream_kind stream_kind(uint64_t handle);

struct log_file {
    const char *name;
    FILE *file;
    struct trace_totals totals;
    uint64_t steps;
    uint64_t cut_line;
    struct trace_skipped skipped;
    char title[256];
    struct trace_texts *texts;
    uint64_t last_request; /* the last step that is not a free */
    uint64_t calls[STREAM_KINDS];
    bool timed; /* every step has a time, and they are not all the same */
    uint64_t first_ns, last_ns;
    struct array thread_ends; /* of uint64_t: the last step of each */
    struct array stream_ends;
};

/* Path "-" is standard input. Notes what was left out, or why it returns false, on stderr.
 * Close it either way. */
bool log_file_open(struct log_file *log, const char *command, const char *path);
void log_file_close(struct log_file *log);

/* The steps from the first again, or NULL with forebay_last_error(). */
struct trace_steps *log_file_steps(struct log_file *log);
/* The next of the log->steps steps. False, with forebay_last_error(), if the file has changed. */
bool log_file_next(const struct log_file *log, struct trace_steps *steps, struct trace_step *step);

/* A bar on stderr, when that is a terminal and the work takes long enough to see. */
void progress_show(const char *label, uint64_t done, uint64_t total);
void progress_clear(void);
enum { PROGRESS_EVERY_STEPS = 1024 };

#endif
