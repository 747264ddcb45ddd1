/* What the soak's threads do. A kernel writes every block, and another checks it before its free. */
#include "soak.h"

#include <stdlib.h>

struct parcel {
    void *ptr;
    size_t bytes;
    uint32_t seed;
    CUevent written; /* NULL when its maker has queued the check: then nothing orders its freer */
};

static _Thread_local uint64_t random_state;

static bool one_in(uint64_t times)
{
    return random_below(&random_state, times) == 0;
}

static void free_parcel(struct soak *soak, struct parcel *parcel, CUstream stream)
{
    if (parcel->written) {
        CHECK_CUDA(driver.cuStreamWaitEvent(stream, parcel->written, 0));
        CHECK_CUDA(driver.cuEventDestroy(parcel->written));
        expect_paint(stream, parcel->ptr, parcel->bytes, parcel->seed);
        if (one_in(16)) {
            CHECK_OK(forebay_use(soak->pool, parcel->ptr, stream));
            stream = FOREBAY_STREAM_ORIGIN;
        }
    }
    FREE(soak->pool, parcel->ptr, one_in(1000) ? FOREBAY_STREAM_ALL : stream);
    free(parcel);
}

static _Thread_local bool has_declined; /* the handler, in this thread's latest alloc */

/* NULL while a capture keeps the wide fences from the free memory, or the overflow is full too. */
static void *obtain(struct soak *soak, size_t bytes, CUstream stream)
{
    void *ptr = NULL;
    has_declined = false;
    forebay_status status = forebay_alloc(soak->pool, bytes, stream, &ptr);
    if (status == FOREBAY_E_FENCE_FORBIDDEN)
        soak->forbidden++;
    else if (status == FOREBAY_E_OUT_OF_MEMORY && has_declined)
        CHECK_CONTAINS(forebay_last_error(), "overflow limit");
    else
        CHECK_OK(status); /* the handler can always spill enough */
    return ptr;
}

static void swap_parcel(struct soak *soak, CUstream stream)
{
    size_t bytes = soak->flood ? random_size(&random_state, 64 * KIB, MOST_BLOCK_BYTES)
                               : random_size(&random_state, 256, 512 * KIB);
    void *ptr = obtain(soak, bytes, stream);
    if (!ptr)
        return;
    struct parcel *parcel = malloc(sizeof *parcel);
    CHECK(parcel);
    *parcel = (struct parcel){ptr, bytes, new_seed(), NULL};
    if (one_in(64))
        test_spin(stream, 200000);
    paint(stream, ptr, bytes, parcel->seed);
    if (stream == PER_THREAD && !one_in(4))
        expect_paint(stream, ptr, bytes, parcel->seed);
    else
        parcel->written = test_record(stream);

    parcel = atomic_exchange(&soak->slots[random_below(&random_state, SOAK_SLOTS)], parcel);
    if (parcel)
        free_parcel(soak, parcel, stream);
}

/* One block that lives for one step, and may be lent to a stream that is gone before the free. */
static void use_scratch(struct soak *soak, CUstream stream)
{
    size_t bytes = random_size(&random_state, 64 * KIB, 2 * MOST_BLOCK_BYTES);
    uint32_t seed = new_seed();
    char *block = ALLOC(soak->scratch, bytes, stream);
    paint(stream, block, 4 * KIB, seed);
    CUstream reader = one_in(8) ? test_stream() : stream;
    if (reader != stream) {
        order_after(reader, stream);
        CHECK_OK(forebay_use(soak->scratch, block, reader));
    }
    expect_paint(reader, block, 4 * KIB, seed);
    if (reader != stream) {
        stream_destroy(reader);
        soak->streams++;
    }
    FREE(soak->scratch, block, one_in(2) ? stream : FOREBAY_STREAM_ORIGIN);
}

static _Thread_local bool capturing;

static void run_graph(struct soak *soak, CUstream stream)
{
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    forebay_wide_fences_hold(); /* until its first call the pool cannot know of the capture */
    CHECK_CUDA(driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    capturing = true;
    test_spin(stream, 1000);
    for (int i = 0; i < 3; i++) {
        uint32_t seed = new_seed();
        size_t bytes = random_size(&random_state, 4 * KIB, MIB);
        void *ptr = NULL;
        forebay_status status = forebay_alloc(soak->pool, bytes, stream, &ptr);
        if (status == FOREBAY_E_OUT_OF_MEMORY || status == FOREBAY_E_FENCE_FORBIDDEN)
            break; /* the handler does not spill in a capture */
        CHECK_OK(status);
        paint(stream, ptr, bytes, seed);
        expect_paint(stream, ptr, bytes, seed);
        FREE(soak->pool, ptr, stream);
    }
    CHECK_OK(try_alloc(soak->scratch, MOST_BLOCK_BYTES, stream));
    capturing = false;
    CHECK_CUDA(driver.cuStreamEndCapture(stream, &graph));
    forebay_wide_fences_release();

    CHECK_CUDA(driver.cuGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK_CUDA(driver.cuGraphDestroy(graph));
    for (int replay = 0; replay < 3; replay++) {
        CHECK_CUDA(driver.cuGraphLaunch(executable, stream));
        swap_parcel(soak, stream);
    }
    CHECK_CUDA(driver.cuGraphExecDestroy(executable));
    soak->graphs++;
}

void soak_live(void *argument)
{
    struct soak *soak = argument;
    random_state = ++soak->threads << 32;
    CUstream own = NULL;
    bool labelled = one_in(2);
    if (labelled)
        CHECK_OK(forebay_label_push(one_in(2) ? "scan" : "join"));
    for (uint64_t steps = random_size(&random_state, 32, 2048); steps && !soak->over; steps--) {
        pthread_rwlock_rdlock(&soak->world);
        if (one_in(100)) {
            if (own)
                stream_destroy(own);
            own = test_stream();
            soak->streams++;
        }
        CUstream stream = own && one_in(5) ? own : PER_THREAD;
        if (one_in(2000))
            run_graph(soak, stream);
        else if (one_in(16))
            use_scratch(soak, stream);
        else
            swap_parcel(soak, stream);
        if (steps % 128 == 127)
            stream_sync(stream); /* so that the host does not run ever further ahead */
        pthread_rwlock_unlock(&soak->world);
        if (one_in(500))
            test_sleep_ms(5); /* parked, with frees that no event covers */
    }
    if (labelled)
        CHECK_OK(forebay_label_pop());
    if (own)
        stream_destroy(own);
}

forebay_oom_answer soak_spill(forebay_pool *pool, size_t bytes, unsigned attempt, void *argument)
{
    struct soak *soak = argument;
    (void)pool;
    (void)attempt;
    has_declined = soak->overflows && one_in(2);
    if (capturing || has_declined)
        return FOREBAY_OOM_FAIL;
    uint64_t spilled = 0, first = random_below(&random_state, SOAK_SLOTS);
    for (uint64_t i = 0; i < SOAK_SLOTS && spilled < bytes + 2 * MOST_BLOCK_BYTES; i++) {
        struct parcel *parcel = atomic_exchange(&soak->slots[(first + i) % SOAK_SLOTS], NULL);
        if (parcel) {
            spilled += parcel->bytes;
            free_parcel(soak, parcel, PER_THREAD);
        }
    }
    soak->spills += spilled > 0;
    return spilled ? FOREBAY_OOM_RETRY : FOREBAY_OOM_FAIL;
}

void soak_empty_table(struct soak *soak)
{
    for (size_t i = 0; i < SOAK_SLOTS; i++)
        if (soak->slots[i])
            free_parcel(soak, atomic_exchange(&soak->slots[i], NULL), PER_THREAD);
}
