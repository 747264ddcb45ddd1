/* A whole job with real kernels. Threads take tasks in order, as far as a budget of bytes admits them. Each
 * task rewrites its columns step by step, and leaves one in a queue for another thread to read and free. */
#include "workloads/column_kernel.h"
#include "workloads/job_tasks.h"
#include "workloads/team.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { QUEUE_COLUMNS = 24 };

/* A task that has been refused this often starts again alone, with the queue empty. At the second number the
 * entrant fails, so that no task can start again for ever. */
enum { REFUSALS_BEFORE_ALONE = 2, MOST_REFUSALS = 8 };

struct column {
    void *ptr;
    uint64_t bytes;
    unsigned thread; /* the one that allocated it */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

/* One pass over the tasks. The lock guards what is not constant or atomic. */
static struct pass {
    const struct task *tasks;
    unsigned started, finished, running;
    unsigned tickets, next_ticket; /* admission is first come, first served, so a large task cannot starve */
    /* claimed_bytes is the peaks of the running tasks, plus the columns that finished ones have left. It
     * bounds the live bytes and stays within the budget, so every refusal is the allocator's own doing. */
    uint64_t budget_bytes, claimed_bytes;
    struct column queue[QUEUE_COLUMNS + 1]; /* oldest first */
    unsigned queued;
    _Atomic uint64_t live_bytes, peak_live_bytes, allocs, refusals;
} pass;

static struct task *tasks_of_pass[JOB_PASSES];

/* False if it was refused. */
static bool take(const struct member *self, uint64_t bytes, struct column *column)
{
    *column = (struct column){stage.peer.alloc(bytes, self->stream), bytes, self->index};
    if (!column->ptr) {
        pass.refusals++;
        if (stage.extras.last_error) {
            (void)fprintf(stderr, "%s: %s\n", stage.row->name, stage.extras.last_error());
        }
        return false;
    }
    pass.allocs++;
    atomic_raise(&pass.peak_live_bytes, atomic_fetch_add(&pass.live_bytes, bytes) + bytes);
    return true;
}

static void give(const struct member *self, struct column *column)
{
    if (column->ptr) {
        pass.live_bytes -= column->bytes;
        stage.peer.free(column->ptr, column->bytes, self->stream);
        column->ptr = NULL;
    }
}

static void synchronize(const struct member *self)
{
    must(DRIVER(cuStreamSynchronize, self->stream));
    if (driver.simulated) {
        sched_yield(); /* simulated kernels take no time, and the threads should still interleave */
    }
}

/* ---- The queue and admission. The caller holds the lock. ---- */

/* The place of the oldest column that another thread left, or pass.queued if there is none. */
static unsigned oldest_foreign(const struct member *self)
{
    unsigned place = 0;
    while (place < pass.queued && pass.queue[place].thread == self->index) {
        place++;
    }
    return place;
}

/* Reads and frees a column of the queue, another thread's if it can. It lets go of the lock meanwhile. */
static void consume(const struct member *self)
{
    unsigned place = oldest_foreign(self) % pass.queued;
    struct column column = pass.queue[place];
    pass.queued--;
    memmove(&pass.queue[place], &pass.queue[place + 1], (pass.queued - place) * sizeof column);
    pthread_mutex_unlock(&lock);
    column_kernel_launch(self->stream, column.ptr, NULL, column.bytes, column.ptr);
    give(self, &column);
    pthread_mutex_lock(&lock);
    pass.claimed_bytes -= column.bytes;
    pthread_cond_broadcast(&changed);
}

static void admit(const struct member *self, uint64_t claim_bytes)
{
    unsigned ticket = pass.tickets++;
    while (ticket != pass.next_ticket || pass.claimed_bytes + claim_bytes > pass.budget_bytes) {
        if (ticket == pass.next_ticket && !pass.running && pass.queued) {
            consume(self); /* no task is left to end, so only the queue can make room */
        } else {
            pthread_cond_wait(&changed, &lock);
        }
    }
    pass.next_ticket++;
    pass.running++;
    pass.claimed_bytes += claim_bytes;
    pthread_cond_broadcast(&changed);
}

/* The result has no pointer if the task was refused. */
static void leave(const struct member *self, uint64_t claim_bytes, struct column result)
{
    pass.running--;
    pass.claimed_bytes -= claim_bytes;
    pthread_cond_broadcast(&changed);
    if (result.ptr) {
        pass.finished++;
        pass.claimed_bytes += result.bytes;
        pass.queue[pass.queued++] = result;
    }
    if (pass.queued > QUEUE_COLUMNS) {
        consume(self);
    }
}

/* ---- A task ---- */

static bool rewrite(const struct member *self, const struct task *task, uint64_t bytes, struct column *column)
{
    struct column output;
    struct column scratch;
    if (!take(self, bytes, &output)) {
        return false;
    }
    if (!take(self, task->scratch_bytes, &scratch)) {
        give(self, &output);
        return false;
    }
    column_kernel_launch(self->stream, column->ptr, output.ptr, min_u64(column->bytes, bytes), scratch.ptr);
    give(self, &scratch);
    give(self, column);
    *column = output;
    return true;
}

/* Gives the column for the queue, whose writes have ended. After a refusal it gives none, and holds nothing.
 */
static struct column attempt(const struct member *self, const struct task *task)
{
    struct column columns[TASK_COLUMNS] = {0};
    bool served = true;
    for (int i = 0; served && i < TASK_COLUMNS; i++) {
        served = take(self, task->column_bytes[0][i], &columns[i]);
    }
    for (int step = 1; served && step <= TASK_STEPS; step++) {
        for (int i = 0; served && i < TASK_COLUMNS; i++) {
            served = rewrite(self, task, task->column_bytes[step][i], &columns[i]);
        }
        synchronize(self);
    }
    for (int i = served ? 1 : 0; i < TASK_COLUMNS; i++) {
        give(self, &columns[i]);
    }
    return columns[0];
}

/* The caller holds the lock, which this lets go of while the task runs. */
static void run_task(const struct member *self, const struct task *task)
{
    for (unsigned refusals = 0; refusals < MOST_REFUSALS; refusals++) {
        bool alone = refusals >= REFUSALS_BEFORE_ALONE || task->peak_bytes > pass.budget_bytes;
        uint64_t claim_bytes = alone ? pass.budget_bytes : task->peak_bytes;
        admit(self, claim_bytes);
        pthread_mutex_unlock(&lock);
        struct column result = attempt(self, task);
        pthread_mutex_lock(&lock);
        leave(self, claim_bytes, result);
        if (result.ptr) {
            return;
        }
    }
    bench_fail("a task with a peak of %.0f MiB was refused %d times, even alone. %s",
               (double)task->peak_bytes / MIB, MOST_REFUSALS, stage_last_error());
}

static void work(const struct member *self)
{
    unsigned count = stage.row->job.tasks;
    pthread_mutex_lock(&lock);
    while (pass.started < count) {
        run_task(self, &pass.tasks[pass.started++]);
    }
    while (pass.finished < count) {
        pthread_cond_wait(&changed, &lock);
    }
    while (oldest_foreign(self) < pass.queued) {
        consume(self);
    }
    pthread_mutex_unlock(&lock);
}

/* ---- The two passes ---- */

/* The driver makes a PTDS, and loads a kernel, when it is first used. */
static void launch_once(const struct member *self)
{
    column_kernel_launch(self->stream, NULL, NULL, 0, NULL);
    synchronize(self);
}

static void job_open(void)
{
    for (unsigned i = 0; i < JOB_PASSES; i++) {
        tasks_of_pass[i] = job_tasks_draw(&stage.row->job, i + 1);
    }
    column_kernel_load();
    stage_start_library();
    team_start(stage.row->threads);
    team_run(launch_once, 0);
}

static void run_pass(unsigned index, uint64_t start_ns, struct result *result)
{
    const struct job_shape *shape = &stage.row->job;
    pass = (struct pass){.tasks = tasks_of_pass[index],
                         .budget_bytes = shape->limit_bytes / 100 * shape->percent};
    team_run(work, 0);
    struct job_pass *figures = &result->passes[index];
    figures->seconds = seconds_since(start_ns);
    figures->refusals = pass.refusals;
    stage_stats(&figures->stats);
    result->seconds += figures->seconds;
    result->pairs += (double)pass.allocs;
    result->peak_live_bytes = max_u64(result->peak_live_bytes, pass.peak_live_bytes);
}

static void job_measure(unsigned repeat, struct result *result)
{
    (void)repeat;
    uint64_t start_ns = monotonic_ns();
    stage_open_pool(row_room_bytes(stage.row), stage.row->limit_bytes);
    /* The ideal's addresses cost nothing, so its buffer is not on the clock. */
    run_pass(JOB_COLD, stage.entrant == &entrants[IDEAL] ? monotonic_ns() : start_ns, result);
    run_pass(JOB_WARM, monotonic_ns(), result);
    result->peak_mapped_bytes = stage_peak_mapped_bytes();
    stage_close_pool();
}

static void job_close(void)
{
    team_stop();
    for (unsigned i = 0; i < JOB_PASSES; i++) {
        free(tasks_of_pass[i]);
    }
}

const struct workload whole_job = {job_open, job_measure, job_close};
