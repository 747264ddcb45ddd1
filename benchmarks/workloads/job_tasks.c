/* A task has a log-normal size, columns of fixed widths, and steps that each scale the size. */
#include "workloads/job_tasks.h"

#include "workloads/workload.h"

#include <math.h>

static const double widths[TASK_COLUMNS] = {1, 1, 0.5, 2};
static const double sigma = 0.8;
static const double least_scale = 0.5, most_scale = 1.15;
enum { MOST_SCRATCH_BYTES = 64 * KIB };

/* The Box-Muller transform. */
static double random_normal(uint64_t *random)
{
    double radius = sqrt(-2 * log(1 - random_fraction(random)));
    return radius * cos(2 * M_PI * random_fraction(random));
}

/* A column's output and the scratch block are allocated before its input is freed. */
static uint64_t peak_bytes_of(const struct task *task)
{
    uint64_t held_bytes = task->scratch_bytes;
    uint64_t peak_bytes = 0;
    for (int column = 0; column < TASK_COLUMNS; column++) {
        held_bytes += task->column_bytes[0][column];
    }
    for (int step = 1; step <= TASK_STEPS; step++) {
        for (int column = 0; column < TASK_COLUMNS; column++) {
            held_bytes += task->column_bytes[step][column];
            peak_bytes = max_u64(peak_bytes, held_bytes);
            held_bytes -= task->column_bytes[step - 1][column];
        }
    }
    return peak_bytes;
}

static void set_sizes(struct task *task, double bytes, const double scales[TASK_STEPS + 1])
{
    for (int step = 0; step <= TASK_STEPS; step++) {
        for (int column = 0; column < TASK_COLUMNS; column++) {
            uint64_t column_bytes = (uint64_t)(bytes * scales[step] * widths[column]);
            task->column_bytes[step][column] = round_up(column_bytes + 1, 256);
        }
    }
    task->peak_bytes = peak_bytes_of(task);
}

static void draw(struct task *task, const struct job_shape *shape, uint64_t *random)
{
    double bytes = (double)shape->mean_bytes * exp(sigma * random_normal(random) - sigma * sigma / 2);
    double scales[TASK_STEPS + 1] = {1};
    for (int step = 1; step <= TASK_STEPS; step++) {
        scales[step] =
            scales[step - 1] * (least_scale + (most_scale - least_scale) * random_fraction(random));
    }
    task->scratch_bytes = round_up(1 + random_next(random) % MOST_SCRATCH_BYTES, 256);
    set_sizes(task, bytes, scales);

    /* The log-normal has no upper bound, and every task must fit under the limit. */
    double most_bytes = (double)shape->limit_bytes / 2;
    if ((double)task->peak_bytes > most_bytes) {
        set_sizes(task, bytes * most_bytes / (double)task->peak_bytes, scales);
    }
}

struct task *job_tasks_draw(const struct job_shape *shape, unsigned seed)
{
    struct task *tasks = bench_alloc(shape->tasks, sizeof *tasks);
    uint64_t random = seed;
    for (unsigned i = 0; i < shape->tasks; i++) {
        draw(&tasks[i], shape, &random);
    }
    return tasks;
}
