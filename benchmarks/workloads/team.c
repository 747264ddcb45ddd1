/* Threads that sleep between jobs and begin each together, timed by the thread that waits for them. */
#include "workloads/team.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

struct team_timer team_timer;

static struct thread {
    _Alignas(CACHE_LINE_BYTES) struct member member;
    pthread_t handle;
    sem_t wake;
    uint64_t start_ns, end_ns;
} threads[MAX_THREADS];

static unsigned thread_count;
static void (*current_job)(const struct member *self); /* NULL tells the threads to exit */
static _Atomic unsigned arrived, finished;
static sem_t all_arrived, all_finished;

static void *thread_main(void *argument)
{
    struct thread *self = argument;
    must(DRIVER(cuCtxSetCurrent, stage.context.handle));
    self->member.stream = CU_STREAM_PER_THREAD;
    if (stage.entrant->explicit_streams) {
        must(DRIVER(cuStreamCreate, &self->member.stream, CU_STREAM_NON_BLOCKING));
    }
    while (sem_wait(&self->wake) == 0 && current_job) {
        if (++arrived == thread_count) {
            sem_post(&all_arrived);
        }
        while (arrived < thread_count) {
            sched_yield();
        }
        self->start_ns = monotonic_ns();
        current_job(&self->member);
        self->end_ns = monotonic_ns();
        if (++finished == thread_count) {
            sem_post(&all_finished);
        }
    }
    if (stage.entrant->explicit_streams) {
        must(DRIVER(cuStreamDestroy, self->member.stream));
    }
    return NULL;
}

static void wake_all(void (*job)(const struct member *self))
{
    current_job = job;
    arrived = 0;
    finished = 0;
    team_timer.lateness = IN_TIME;
    for (unsigned i = 0; i < thread_count; i++) {
        sem_post(&threads[i].wake);
    }
}

void team_start(unsigned count)
{
    thread_count = count;
    sem_init(&all_arrived, 0, 0);
    sem_init(&all_finished, 0, 0);
    for (unsigned i = 0; i < count; i++) {
        threads[i].member.index = i;
        sem_init(&threads[i].wake, 0, 0);
        threads[i].handle = stage_start_thread(thread_main, &threads[i]);
    }
}

void team_stop(void)
{
    wake_all(NULL);
    for (unsigned i = 0; i < thread_count; i++) {
        pthread_join(threads[i].handle, NULL);
        sem_destroy(&threads[i].wake);
    }
    sem_destroy(&all_arrived);
    sem_destroy(&all_finished);
}

static bool finished_within(double seconds)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    long nanoseconds = until.tv_nsec + (long)(seconds * 1e9);
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    return sem_timedwait(&all_finished, &until) == 0;
}

static void wait_for_all(double box_seconds)
{
    if (box_seconds > 0) {
        if (finished_within(box_seconds)) {
            return;
        }
        team_timer.lateness = TIME_IS_UP;
        if (finished_within(2 * box_seconds)) {
            return;
        }
        team_timer.lateness = OVERRUN;
    }
    sem_wait(&all_finished);
}

double team_run(void (*job)(const struct member *self), double box_seconds)
{
    wake_all(job);
    sem_wait(&all_arrived);
    wait_for_all(box_seconds);
    /* Queued kernels must not run into the next entrant's turn, or outlive their thread. */
    must(DRIVER(cuCtxSynchronize));

    uint64_t first_ns = UINT64_MAX;
    uint64_t last_ns = 0;
    for (unsigned i = 0; i < thread_count; i++) {
        first_ns = min_u64(first_ns, threads[i].start_ns);
        last_ns = max_u64(last_ns, threads[i].end_ns);
    }
    return (double)(last_ns - first_ns) * 1e-9;
}
