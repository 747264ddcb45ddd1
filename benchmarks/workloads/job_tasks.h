/* The tasks of the job. Their sizes are drawn before the clock starts. */
#ifndef FOREBAY_BENCHMARKS_JOB_TASKS_H
#define FOREBAY_BENCHMARKS_JOB_TASKS_H

#include "harness/bench.h"

enum { TASK_COLUMNS = 4, TASK_STEPS = 4 };

/* Every size is a multiple of 256 bytes. */
struct task {
    uint64_t column_bytes[TASK_STEPS + 1][TASK_COLUMNS]; /* at the start, and after each step */
    uint64_t scratch_bytes;
    uint64_t peak_bytes; /* the most that it holds at once */
};

/* Gives shape->tasks of them, which the caller frees. */
struct task *job_tasks_draw(const struct job_shape *shape, unsigned seed);

#endif
