/* A case of the scaling suite gives a new pool a past of some size, and then times a call on it. */
#ifndef FOREBAY_BENCHMARKS_SCALING_H
#define FOREBAY_BENCHMARKS_SCALING_H

#include "workloads/workload.h"

struct scaling_case {
    const char *name, *title;
    unsigned count; /* of the things that make up the past, at the smaller size */
    void (*build)(unsigned count);
    /* Makes the call once, and gives its nanoseconds. What prepares for it or tidies up is not counted. */
    uint64_t (*probe)(void);
};

extern const struct scaling_case scaling_cases[];
extern const size_t scaling_case_count;

/* What the cases work with. All of it is made anew for each size. */
extern struct scene {
    CUstream home, side; /* explicit streams */
    /* Blocks to free at the end. A case that frees one itself sets its pointer to NULL. */
    struct held {
        void *ptr;
        uint64_t bytes;
    } * held;
    size_t held_count, held_capacity;
    CUgraph *graphs; /* to destroy at the end */
    unsigned graph_count;
    unsigned probes; /* made so far */
} scene;

/* Allocates a block that stays live until the end. */
void scene_hold(uint64_t bytes, CUstream stream);
/* Frees the held blocks whose places are multiples of stride. */
void scene_free(size_t stride, CUstream stream);

#endif
