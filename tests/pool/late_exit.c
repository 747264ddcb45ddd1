/* A program that returns from main with a static pool, live blocks and threads that have yet to exit: some
 * just then, and some from an exit handler. It exits with 0 if every call gave what the header says. */
#include <forebay/forebay.h>

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREADS = 4, BYTES = 4096 };
#define STREAM FOREBAY_STREAM_PER_THREAD
#define REQUIRE(call, status) require((call) == (status), #call)

static forebay_pool *pool;
static void *static_block;
static pthread_t threads[THREADS];
static sem_t ready, main_ending, main_over;

static void require(int holds, const char *call)
{
    if (holds)
        return;
    fprintf(stderr, "%s: %s\n", call, forebay_last_error());
    _exit(EXIT_FAILURE);
}

static void *work(void *leave_on)
{
    void *block = NULL;
    for (int i = 0; i < 24; i++) {
        REQUIRE(forebay_free(pool, block, STREAM), FOREBAY_OK);
        REQUIRE(forebay_alloc(pool, BYTES, STREAM, &block), FOREBAY_OK);
    }
    REQUIRE(forebay_fill(block, 1, BYTES, STREAM), FOREBAY_OK);
    sem_post(&ready);
    sem_wait(leave_on);
    if (leave_on == &main_over) {
        REQUIRE(forebay_free(pool, block, STREAM), FOREBAY_OK);
        REQUIRE(forebay_alloc(pool, BYTES, STREAM, &block), FOREBAY_E_SHUTDOWN);
    }
    return NULL;
}

/* Stands for a static object's destructor. */
static void after_main(void)
{
    for (int i = 0; i < THREADS / 2; i++)
        sem_post(&main_over);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    REQUIRE(forebay_free(pool, static_block, STREAM), FOREBAY_OK);
    REQUIRE(forebay_pool_destroy(pool), FOREBAY_OK);
}

int main(void)
{
    sem_init(&ready, 0, 0);
    sem_init(&main_ending, 0, 0);
    sem_init(&main_over, 0, 0);
    REQUIRE(forebay_pool_create(NULL, &pool), FOREBAY_OK);
    REQUIRE(forebay_alloc(pool, BYTES, STREAM, &static_block), FOREBAY_OK);
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, work, i % 2 ? &main_over : &main_ending), 0);
    REQUIRE(atexit(after_main), 0);
    for (int i = 0; i < THREADS; i++)
        sem_wait(&ready);
    for (int i = 0; i < THREADS / 2; i++)
        sem_post(&main_ending);
    return EXIT_SUCCESS;
}
