/* The shape of RMM's multi-stream benchmark: on each of four streams in turn, an alloc, a long kernel and a
 * free. A pool that hands one stream's block to the next makes the kernels run one after another. */
#include "workloads/workload.h"

#include <math.h>

enum { ROUNDS = 2, BLOCK_BYTES = 8, KERNEL_NS = 2000000 };

static CUstream streams[OVERLAP_STREAMS];

static void overlap_open(void)
{
    stage_open_pool(row_room_bytes(stage.row), 0);
    void *held[OVERLAP_STREAMS];
    for (int i = 0; i < OVERLAP_STREAMS; i++) {
        must(DRIVER(cuStreamCreate, &streams[i], CU_STREAM_NON_BLOCKING));
        must(kernels_spin(&stage.kernels, streams[i], 1)); /* a first launch loads the kernel */
        held[i] = stage.row->cold ? NULL : stage_alloc(BLOCK_BYTES, streams[i]);
    }
    for (int i = 0; i < OVERLAP_STREAMS; i++) {
        if (held[i]) {
            stage.peer.free(held[i], BLOCK_BYTES, streams[i]);
        }
    }
}

/* The figure is how many kernels ran at once, on average. */
static void overlap_measure(unsigned repeat, struct result *result)
{
    (void)repeat;
    /* The GPU may still be set up for another worker's context. */
    must(kernels_spin(&stage.kernels, streams[0], 1));
    must(DRIVER(cuCtxSynchronize));
    stage_stats(&result->before);
    uint64_t start_ns = monotonic_ns();
    for (int i = 0; i < ROUNDS * OVERLAP_STREAMS; i++) {
        CUstream stream = streams[i % OVERLAP_STREAMS];
        void *ptr = stage_alloc(BLOCK_BYTES, stream);
        must(kernels_spin(&stage.kernels, stream, KERNEL_NS));
        stage.peer.free(ptr, BLOCK_BYTES, stream);
    }
    must(DRIVER(cuCtxSynchronize));
    result->seconds = seconds_since(start_ns);
    stage_stats(&result->after);
    result->pairs = ROUNDS * OVERLAP_STREAMS;
    /* A simulated kernel takes no time. */
    result->figure = driver.simulated ? NAN : result->pairs * KERNEL_NS * 1e-9 / result->seconds;
}

static void overlap_close(void)
{
    stage_close_pool();
    for (int i = 0; i < OVERLAP_STREAMS; i++) {
        must(DRIVER(cuStreamDestroy, streams[i]));
    }
}

const struct workload overlap = {overlap_open, overlap_measure, overlap_close};
