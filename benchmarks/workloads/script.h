/* A script is a list of calls, written before it is timed, that threads play strictly in order. It ends with
 * no block live, so it can be played again. */
#ifndef FOREBAY_BENCHMARKS_SCRIPT_H
#define FOREBAY_BENCHMARKS_SCRIPT_H

#include "harness/bench.h"

enum { STREAM_OWN, STREAM_LEGACY, STREAM_FIRST_EXPLICIT, MAX_STREAMS = 1024 };

struct caller {
    uint16_t thread, stream;
};

struct step {
    uint64_t bytes;
    uint32_t slot; /* names the block; used again after its free */
    uint16_t stream;
    uint8_t thread;
    uint8_t action;
};

enum { STEP_ALLOC, STEP_FREE, STEP_LAUNCH };

struct script_slot {
    uint64_t bytes;
    struct caller owner;
    uint32_t place; /* in order */
};

struct script {
    struct step *steps;
    size_t step_count, step_capacity;
    unsigned threads, streams;
    uint64_t live_bytes, peak_live_bytes;
    struct script_slot *slots;
    uint32_t *order; /* every slot, the live ones first */
    uint32_t slot_count, slot_capacity, live_count;
};

struct script *script_create(void);
void script_destroy(struct script *script);
/* Gives the block's slot. */
uint32_t script_alloc(struct script *script, struct caller caller, uint64_t bytes);
void script_free(struct script *script, struct caller caller, uint32_t slot);
void script_launch(struct script *script, struct caller caller);
/* Frees each block that is still live, where it was allocated. */
void script_finish(struct script *script);

struct script *script_of_random(unsigned allocations, uint64_t largest_bytes);
struct script *script_of_fill(const struct fill_shape *shape, uint64_t limit_bytes, unsigned seed);
struct script *script_of_parking(void);
struct script *script_of_log(const char *path);

#endif
