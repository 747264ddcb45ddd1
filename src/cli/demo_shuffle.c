/* Every thread works on its own per-thread default stream, and the host waits for the GPU only after the last
 * free. Some kernels are slow on purpose, so a pool that reuses a buffer too early corrupts it. */
#include "cli/demo_shuffle.h"

#include "base/error.h"
#include "base/monotonic.h"
#include "driver/kernels.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define PTDS FOREBAY_STREAM_PER_THREAD
#define MAILBOX_PARCELS 32
#define CANCEL_EVERY 61
#define CANCELLED_WRITE_DELAY_NS 200000
#define STRAGGLE_EVERY 1024
#define STRAGGLE_NS 15000000

struct parcel {
    void *buffer; /* NULL ends the reader */
    size_t bytes;
    uint32_t seed;
    forebay_fence *written; /* NULL when the task was cancelled */
};

struct mailbox {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct parcel parcels[MAILBOX_PARCELS];
    uint64_t posted, collected;
};

struct worker {
    struct shuffle *shuffle;
    pthread_t thread;
    struct mailbox mailbox;   /* a reducer's */
    forebay_fence *last_work; /* a mapper's */
    struct shuffle_result totals;
};

struct shuffle {
    forebay_pool *pool;
    CUcontext context;
    struct kernels kernels;
    uint64_t *wrong_words; /* on the device: counting millions across the bus would take minutes */
    uint64_t buffers;
    _Atomic uint64_t next_buffer;
    unsigned reducers; /* the first of the workers; the others map */
    struct worker workers[SHUFFLE_MOST_THREADS];
    atomic_int failure; /* the first; whoever sets it writes cause */
    char cause[1024];
};

static bool succeeds(struct shuffle *shuffle, forebay_status status)
{
    int none = FOREBAY_OK;
    if (status && atomic_compare_exchange_strong(&shuffle->failure, &none, (int)status))
        snprintf(shuffle->cause, sizeof shuffle->cause, "%s", forebay_last_error());
    return !status;
}

static void post(struct mailbox *mailbox, struct parcel parcel)
{
    pthread_mutex_lock(&mailbox->lock);
    while (mailbox->posted - mailbox->collected == MAILBOX_PARCELS)
        pthread_cond_wait(&mailbox->changed, &mailbox->lock);
    mailbox->parcels[mailbox->posted++ % MAILBOX_PARCELS] = parcel;
    pthread_cond_broadcast(&mailbox->changed);
    pthread_mutex_unlock(&mailbox->lock);
}

static struct parcel collect(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    while (mailbox->posted == mailbox->collected)
        pthread_cond_wait(&mailbox->changed, &mailbox->lock);
    struct parcel parcel = mailbox->parcels[mailbox->collected++ % MAILBOX_PARCELS];
    pthread_cond_broadcast(&mailbox->changed);
    pthread_mutex_unlock(&mailbox->lock);
    return parcel;
}

/* Whole words, from 256 B to 1 MiB, with each doubling equally likely. */
static size_t buffer_bytes(uint64_t number)
{
    uint64_t mixed = (number + 1) * GOLDEN_MULTIPLIER;
    uint64_t least = (uint64_t)256 << (mixed >> 48) % 12;
    return round_down(least + (mixed >> 16) % least, sizeof(uint32_t));
}

static void map_one(struct shuffle *shuffle, uint64_t number)
{
    struct parcel parcel = {.bytes = buffer_bytes(number), .seed = (uint32_t)number};
    bool cancelled = number % CANCEL_EVERY == CANCEL_EVERY - 1;
    if (!succeeds(shuffle, forebay_alloc(shuffle->pool, parcel.bytes, PTDS, &parcel.buffer)))
        return;
    succeeds(shuffle, kernels_fill(&shuffle->kernels, PTDS, parcel.buffer, parcel.bytes, parcel.seed,
                                   cancelled ? CANCELLED_WRITE_DELAY_NS : 0));
    if (!cancelled)
        succeeds(shuffle, forebay_fence_record(PTDS, &parcel.written));
    post(&shuffle->workers[number % shuffle->reducers].mailbox, parcel);
}

static void *map(void *argument)
{
    struct worker *self = argument;
    struct shuffle *shuffle = self->shuffle;
    succeeds(shuffle, DRIVER(cuCtxSetCurrent, shuffle->context));
    while (!atomic_load(&shuffle->failure)) {
        uint64_t number = atomic_fetch_add(&shuffle->next_buffer, 1);
        if (number >= shuffle->buffers)
            break;
        map_one(shuffle, number);
    }
    succeeds(shuffle, forebay_fence_record(PTDS, &self->last_work));
    return NULL;
}

static void check(struct worker *self, const struct parcel *parcel)
{
    struct shuffle *shuffle = self->shuffle;
    if (self->totals.checked_buffers % STRAGGLE_EVERY == 0)
        succeeds(shuffle, kernels_spin(&shuffle->kernels, PTDS, STRAGGLE_NS));
    succeeds(shuffle, forebay_fence_wait(parcel->written, PTDS));
    succeeds(shuffle, kernels_check(&shuffle->kernels, PTDS, parcel->buffer, parcel->bytes, parcel->seed,
                                    shuffle->wrong_words));
    forebay_fence_destroy(parcel->written);
    self->totals.checked_buffers++;
    self->totals.checked_bytes += parcel->bytes;
}

static void *reduce(void *argument)
{
    struct worker *self = argument;
    struct shuffle *shuffle = self->shuffle;
    succeeds(shuffle, DRIVER(cuCtxSetCurrent, shuffle->context));
    for (struct parcel parcel = collect(&self->mailbox); parcel.buffer; parcel = collect(&self->mailbox)) {
        if (parcel.written)
            check(self, &parcel);
        else
            self->totals.cancelled_buffers++;
        succeeds(shuffle, forebay_free(shuffle->pool, parcel.buffer, PTDS));
    }
    return NULL;
}

static unsigned start_workers(struct shuffle *shuffle, unsigned threads)
{
    for (unsigned i = 0; i < threads; i++) {
        struct worker *worker = &shuffle->workers[i];
        worker->shuffle = shuffle;
        worker->mailbox =
            (struct mailbox){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
        if (pthread_create(&worker->thread, NULL, i < shuffle->reducers ? reduce : map, worker) != 0) {
            succeeds(shuffle, fail(FOREBAY_E_HOST_MEMORY, "cannot start thread %u of %u", i + 1, threads));
            return i;
        }
    }
    return threads;
}

static void run_workers(struct shuffle *shuffle, unsigned threads, struct shuffle_result *result)
{
    unsigned started = start_workers(shuffle, threads);
    for (unsigned i = started; i-- > 0;) { /* mappers first */
        struct worker *worker = &shuffle->workers[i];
        if (i < shuffle->reducers)
            post(&worker->mailbox, (struct parcel){0});
        pthread_join(worker->thread, NULL);
        result->checked_buffers += worker->totals.checked_buffers;
        result->checked_bytes += worker->totals.checked_bytes;
        result->cancelled_buffers += worker->totals.cancelled_buffers;
    }
    /* The simulated device runs only what is waited for, so this lets its writers overtake its readers. */
    for (unsigned i = shuffle->reducers; i < started; i++) {
        if (shuffle->workers[i].last_work)
            succeeds(shuffle, forebay_fence_synchronize(shuffle->workers[i].last_work));
        forebay_fence_destroy(shuffle->workers[i].last_work);
    }
    succeeds(shuffle, driver_status(driver.cuCtxSynchronize(), "cuCtxSynchronize"));
}

forebay_status shuffle_run(forebay_pool *pool, unsigned threads, uint64_t buffers,
                           struct shuffle_result *result)
{
    struct shuffle *shuffle = calloc(1, sizeof *shuffle);
    CUdeviceptr counter = 0;
    if (!shuffle)
        return fail_host_memory();
    shuffle->pool = pool;
    shuffle->buffers = buffers;
    shuffle->reducers = threads / 2;
    *result = (struct shuffle_result){0};
    if (succeeds(shuffle, DRIVER(cuCtxGetCurrent, &shuffle->context)) &&
        succeeds(shuffle, kernels_load(&shuffle->kernels))) {
        if (succeeds(shuffle, DRIVER(cuMemAlloc, &counter, sizeof(uint64_t)))) {
            shuffle->wrong_words = (uint64_t *)(uintptr_t)counter;
            succeeds(shuffle, forebay_fill_sync(shuffle->wrong_words, 0, sizeof(uint64_t), PTDS));
            uint64_t start_ns = monotonic_ns();
            run_workers(shuffle, threads, result);
            result->seconds = seconds_since(start_ns);
            succeeds(shuffle,
                     forebay_copy_sync(&result->wrong_words, shuffle->wrong_words, sizeof(uint64_t), PTDS));
            driver.cuMemFree(counter);
        }
        kernels_unload(&shuffle->kernels);
    }
    forebay_status status = (forebay_status)atomic_load(&shuffle->failure);
    if (status)
        fail(status, "%s", shuffle->cause);
    free(shuffle);
    return status;
}
