/* Turns chains of batches, each in order of time, into the text of a log. */
#ifndef FOREBAY_TRACE_FORMAT_H
#define FOREBAY_TRACE_FORMAT_H

#include "tags/labels.h"
#include "tags/stacks.h"
#include "trace/log.h"

#define BATCH_BYTES (64 * KIB)
enum {
    TRACE_OPTIONS_BYTES = 1024,
    /* A byte of text can take three. */
    TRACE_ROW_MOST_BYTES = 128 + 3 * (FOREBAY_MOST_LABEL_BYTES + STACK_TEXT_BYTES + TRACE_OPTIONS_BYTES)
};

/* The number of a text for the column Options. */
uint16_t trace_options_id(const char *text);

/* A row as it waits to be written. */
struct entry {
    uint64_t time_ns, pointer, bytes, stream;
    uint32_t thread;
    uint16_t label, stack, options;
    uint8_t action; /* an enum trace_action */
    bool overflowed;
};

struct batch {
    struct batch *next;
    size_t count; /* never 0 */
    struct entry entries[BATCH_BYTES / sizeof(struct entry) - 1];
};

/* What is left of one chain. */
struct cursor {
    const struct entry *next;
    struct batch *batch;
};

/* What a file has said so far, and need not repeat. It starts as zeros. */
struct written {
    uint16_t options;
    bool stacks[STACK_IDS];
};

struct merge {
    struct cursor *cursors;
    size_t count;
    struct batch *spent; /* a chain of those that are used up, for the caller to take */
    struct written *written;
};

/* Writes the earliest rows that fit, and returns their length. The merge is over when its count is 0. */
size_t trace_format(struct merge *merge, char *text, size_t capacity);

#endif
