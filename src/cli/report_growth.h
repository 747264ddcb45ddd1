/* Finds the holders that only grow over a log.
 *
 * The log is cut into sixteen slices, as far as its last request, since a program frees everything as it
 * ends. A holder's floor in a slice is the least that it has live there, which temporary blocks do not raise.
 * It only grows if its floor never falls, rises in four slices or more, and rises in the last quarter of the
 * log. */
#ifndef FOREBAY_CLI_REPORT_GROWTH_H
#define FOREBAY_CLI_REPORT_GROWTH_H

#include "trace/containers.h"
#include "trace/steps.h"

/* Set the first two, and the rest to zeros. */
struct growth {
    const struct trace_texts *texts;
    uint64_t last_step;
    struct keymap key_place; /* from a label and a stack, into keys */
    struct array keys;       /* see holder_key */
    struct keymap trend_place;
    struct array trends;
    struct keymap growing; /* the result: those holders' keys */
};

/* Takes each step in turn, with its number. Both are false when host memory is out. */
bool growth_step(struct growth *growth, const struct trace_step *step, uint64_t number);
bool growth_finish(struct growth *growth);
void growth_clear(struct growth *growth);

#endif
