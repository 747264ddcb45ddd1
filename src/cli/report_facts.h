/* What the report shows of a log. Its size is fixed, however long the log is. */
#ifndef FOREBAY_CLI_REPORT_FACTS_H
#define FOREBAY_CLI_REPORT_FACTS_H

#include "cli/replay_play.h"
#include "page/breakdown.h"

enum {
    CHART_COLUMNS = 480,
    SAMPLES_MOST = 4 * CHART_COLUMNS, /* each column's highest and last step, by row and by time */
    NAMED_GROUPS = 16,                /* threads or streams; the rest make one more group */
    GROUPS = NAMED_GROUPS + 1,
    SIZE_CLASSES = 64, /* class n is the sizes up to 2^n that no lower class has */
    LARGEST_BLOCKS = 10,
    REFUSALS_MOST = 200
};

enum grouping { BY_THREAD, BY_STREAM, GROUPINGS };

struct group {
    uint64_t members;
    uint64_t thread_id, handle; /* of one of them */
    uint64_t allocations, frees, allocated_bytes, peak_live_bytes;
};

struct sample {
    uint64_t step, line, time_ns; /* time is from the log's start, and never falls */
    uint64_t live_bytes, mapped_bytes;
    uint64_t overflow_bytes; /* of the live ones */
    uint64_t group_bytes[GROUPINGS][GROUPS];
};

struct block_fact {
    uint64_t bytes, line, thread_id, handle;
    struct tag tag;
};

/* What was live at one step. */
struct moment {
    struct sample sample;
    uint64_t blocks;
    struct block_fact largest[LARGEST_BLOCKS]; /* falling; unused ones have no line */
    struct rankings holders;
    struct block_fact asked; /* at a refusal */
    bool logged;             /* the refusal is the log's own, not the replay's */
};

struct overflow_facts {
    uint64_t blocks, bytes;
    struct sample first, peak, last;
};

struct facts {
    bool follows_log; /* as in a play_request */
    struct overflow_facts overflow;
    struct group groups[GROUPINGS][GROUPS]; /* highest peak first */
    uint64_t class_counts[SIZE_CLASSES], class_bytes[SIZE_CLASSES];
    struct sample samples[SAMPLES_MOST];
    size_t sample_count;
    struct moment peak;
    struct moment refusals[REFUSALS_MOST];
    uint64_t refusal_count; /* may be more than are kept */
    struct play_run run;
};

/* Plays the log with these options. facts starts as zeros, but for follows_log. */
forebay_status gather_facts(struct log_file *log, const struct options *options, struct facts *facts);

#endif
