/* A log as steps that can be played: frees matched to allocations, and blocks, threads and streams
 * numbered from 0. Memory grows with the live blocks, threads and streams, and not with the rows. */
#ifndef FOREBAY_TRACE_STEPS_H
#define FOREBAY_TRACE_STEPS_H

#include "trace/reader.h"
#include "trace/texts.h"

#define TRACE_NO_SLOT UINT32_MAX

struct trace_step {
    enum trace_action action;
    uint32_t slot;   /* the block's, reused after its free; TRACE_NO_SLOT for a failure or a null pointer */
    uint32_t thread; /* numbered in order of first appearance */
    uint32_t stream; /* the same; each thread's PTDS has a number of its own */
    uint64_t bytes;  /* of a free too, as allocated */
    uint64_t line;
    uint64_t time_ns;
    uint64_t thread_id; /* as in the log */
    uint64_t handle;    /* a TRACE_STREAM_ value, or an explicit stream's */
    struct tag tag;     /* the label and the stack; of a free, those of its block */
    bool overflowed;    /* the log says that an allocation went to the host */
};

struct trace_totals {
    uint64_t rows;
    uint64_t allocations;
    uint64_t failures;
    uint64_t overflows; /* allocations that went to the host, and their bytes */
    uint64_t overflow_bytes;
    uint64_t unmatched_frees; /* of blocks from before the log began; they make no step */
    uint64_t missing_frees;   /* a live pointer was allocated again; a free is made up for it */
    uint64_t live_bytes;      /* as requested */
    uint64_t live_blocks;
    uint64_t peak_live_bytes;
    uint32_t slots; /* every slot, thread and stream so far is below these */
    uint32_t threads;
    uint32_t streams;
};

struct trace_steps;

/* As trace_reader_open. The steps have tags only if texts is not NULL; it stays the caller's. */
struct trace_steps *trace_steps_open(FILE *file, struct trace_texts *texts);
void trace_steps_close(struct trace_steps *steps);

enum trace_read trace_steps_next(struct trace_steps *steps, struct trace_step *step);

const struct trace_totals *trace_steps_totals(const struct trace_steps *steps);
const struct trace_reader *trace_steps_reader(const struct trace_steps *steps);

#endif
