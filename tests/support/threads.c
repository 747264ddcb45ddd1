/* Threads that start with their maker's context. */
#include "support.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

struct test_worker {
    pthread_t thread;
    CUcontext context;
    sem_t called, returned;
    void (*run)(void *); /* NULL tells it to exit */
    void *argument;
};

struct member {
    pthread_t thread;
    CUcontext context;
    pthread_barrier_t *start;
    void (*run)(int, void *);
    int index;
    void *argument;
};

static CUcontext current_context(void)
{
    CUcontext context = NULL;
    if (driver.cuCtxGetCurrent)
        CHECK_CUDA(driver.cuCtxGetCurrent(&context));
    return context;
}

static void adopt(CUcontext context)
{
    if (context)
        CHECK_CUDA(driver.cuCtxSetCurrent(context));
}

static void *serve(void *argument)
{
    struct test_worker *worker = argument;
    adopt(worker->context);
    sem_post(&worker->returned);
    while (sem_wait(&worker->called) == 0 && worker->run) {
        worker->run(worker->argument);
        sem_post(&worker->returned);
    }
    return NULL;
}

struct test_worker *test_worker_start(void)
{
    struct test_worker *worker = calloc(1, sizeof *worker);
    CHECK(worker);
    worker->context = current_context();
    sem_init(&worker->called, 0, 0);
    sem_init(&worker->returned, 0, 0);
    CHECK_EQ(pthread_create(&worker->thread, NULL, serve, worker), 0);
    CHECK_EQ(sem_wait(&worker->returned), 0);
    return worker;
}

void test_worker_call(struct test_worker *worker, void (*run)(void *), void *argument)
{
    worker->run = run;
    worker->argument = argument;
    sem_post(&worker->called);
    CHECK_EQ(sem_wait(&worker->returned), 0);
}

void test_worker_exit(struct test_worker *worker)
{
    worker->run = NULL;
    sem_post(&worker->called);
    CHECK_EQ(pthread_join(worker->thread, NULL), 0);
    free(worker);
}

void test_on_thread(void (*run)(void *), void *argument)
{
    struct test_worker *worker = test_worker_start();
    test_worker_call(worker, run, argument);
    test_worker_exit(worker);
}

static void *take_part(void *argument)
{
    const struct member *member = argument;
    adopt(member->context);
    pthread_barrier_wait(member->start);
    member->run(member->index, member->argument);
    return NULL;
}

void test_on_threads(int count, void (*run)(int, void *), void *argument)
{
    struct member *members = calloc((size_t)count, sizeof *members);
    CUcontext context = current_context();
    pthread_barrier_t start;
    CHECK(members);
    CHECK_EQ(pthread_barrier_init(&start, NULL, (unsigned)count), 0);
    for (int i = 0; i < count; i++) {
        members[i] = (struct member){
            .context = context, .start = &start, .run = run, .index = i, .argument = argument};
        CHECK_EQ(pthread_create(&members[i].thread, NULL, take_part, &members[i]), 0);
    }
    for (int i = 0; i < count; i++)
        CHECK_EQ(pthread_join(members[i].thread, NULL), 0);
    pthread_barrier_destroy(&start);
    free(members);
}
