/* The pasts that could make a call slow, and the calls that are timed after them. */
#include "workloads/scaling.h"

#include <pthread.h>

enum { SCRATCH_BYTES = 256 * KIB, RESULT_BYTES = 4 * KIB, TINY_BYTES = 512 };

static CUstream new_stream(void)
{
    CUstream stream;
    must(DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static void end_stream(CUstream stream)
{
    must(DRIVER(cuStreamSynchronize, stream));
    must(DRIVER(cuStreamDestroy, stream));
}

/* ---- Streams and threads that come and go ---- */

struct errand {
    bool leaves_result;
    uint64_t alloc_ns; /* of its first alloc, which must miss, since its stream is new */
};

static void run_errand(struct errand *errand, CUstream stream)
{
    uint64_t start_ns = monotonic_ns();
    void *scratch = stage_alloc(SCRATCH_BYTES, stream);
    errand->alloc_ns = monotonic_ns() - start_ns;
    if (errand->leaves_result) {
        scene_hold(RESULT_BYTES, stream);
    }
    stage.peer.free(scratch, SCRATCH_BYTES, stream);
}

static uint64_t on_new_stream(bool leaves_result)
{
    struct errand errand = {.leaves_result = leaves_result};
    CUstream stream = new_stream();
    run_errand(&errand, stream);
    end_stream(stream);
    return errand.alloc_ns;
}

static void *errand_main(void *errand)
{
    must(DRIVER(cuCtxSetCurrent, stage.context.handle));
    must(DRIVER(cuStreamSynchronize, CU_STREAM_PER_THREAD)); /* the driver makes the PTDS off the clock */
    run_errand(errand, CU_STREAM_PER_THREAD);
    must(DRIVER(cuStreamSynchronize, CU_STREAM_PER_THREAD));
    return NULL;
}

static uint64_t on_new_thread(bool leaves_result)
{
    struct errand errand = {.leaves_result = leaves_result};
    pthread_join(stage_start_thread(errand_main, &errand), NULL);
    return errand.alloc_ns;
}

static void streams_leave_results(unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        on_new_stream(true);
    }
}

static void threads_leave_results(unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        on_new_thread(true);
    }
}

static void streams_leave_nothing(unsigned count)
{
    streams_leave_results(count);
    scene_free(1, scene.home);
}

static void threads_leave_nothing(unsigned count)
{
    threads_leave_results(count);
    scene_free(1, scene.home);
}

static void streams_borrow_blocks(unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        void *ptr = stage_alloc(RESULT_BYTES, scene.home);
        CUstream stream = new_stream();
        stage.extras.use(ptr, stream);
        end_stream(stream);
        stage.peer.free(ptr, RESULT_BYTES, scene.home);
    }
}

static uint64_t miss_on_new_stream(void)
{
    return on_new_stream(false);
}

static uint64_t miss_on_new_thread(void)
{
    return on_new_thread(false);
}

static uint64_t read_stats(void)
{
    forebay_stats stats;
    uint64_t start_ns = monotonic_ns();
    stage.extras.stats(&stats);
    return monotonic_ns() - start_ns;
}

/* ---- Many blocks ---- */

static void tiny_blocks(unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        scene_hold(TINY_BYTES, scene.home);
    }
}

static void tiny_blocks_and_a_large_one(unsigned count)
{
    tiny_blocks(count);
    scene_hold(256 * MIB, scene.home);
}

static void frees_on_idle_stream(unsigned count)
{
    tiny_blocks(count);
    must(DRIVER(cuStreamSynchronize, scene.home));
    must(kernels_empty(&stage.kernels, scene.side));
    scene_free(1, scene.side);
}

static void holes(unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        scene_hold(RESULT_BYTES, scene.home);
    }
    scene_free(2, scene.home);
}

static void holes_after_trim(unsigned count)
{
    holes(count);
    stage.extras.trim();
}

/* The block stays live, so the next call cannot simply take it again. */
static uint64_t alloc_and_hold(void)
{
    uint64_t start_ns = monotonic_ns();
    scene_hold(SCRATCH_BYTES, scene.home);
    return monotonic_ns() - start_ns;
}

static uint64_t use_interior(void)
{
    const struct held *large = &scene.held[scene.held_count - 1];
    uint64_t start_ns = monotonic_ns();
    stage.extras.use((char *)large->ptr + large->bytes - 1, scene.side);
    return monotonic_ns() - start_ns;
}

/* The holes are large enough for it, but few are aligned well enough. */
static uint64_t alloc_aligned(void)
{
    uint64_t start_ns = monotonic_ns();
    void *ptr = stage.extras.alloc_aligned(RESULT_BYTES, 64 * KIB, scene.home);
    uint64_t ns = monotonic_ns() - start_ns;
    if (!ptr) {
        stage_refused(RESULT_BYTES);
    }
    scene.held[scene.held_count++] = (struct held){ptr, RESULT_BYTES};
    return ns;
}

/* ---- Graphs ---- */

static CUgraph capture_graph(void)
{
    CUgraph graph;
    must(DRIVER(cuStreamBeginCapture, scene.side, CU_STREAM_CAPTURE_MODE_RELAXED));
    void *ptr = stage_alloc(RESULT_BYTES, scene.side);
    must(kernels_empty(&stage.kernels, scene.side));
    stage.peer.free(ptr, RESULT_BYTES, scene.side);
    must(DRIVER(cuStreamEndCapture, scene.side, &graph));
    return graph;
}

static void graphs_kept(unsigned count)
{
    while (scene.graph_count < count) {
        scene.graphs[scene.graph_count++] = capture_graph();
    }
}

static void graphs_destroyed(unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        must(DRIVER(cuGraphDestroy, capture_graph()));
    }
}

static uint64_t free_on_origin(void)
{
    void *ptr = stage_alloc(RESULT_BYTES, scene.home);
    uint64_t start_ns = monotonic_ns();
    stage.peer.free(ptr, RESULT_BYTES, FOREBAY_STREAM_ORIGIN);
    return monotonic_ns() - start_ns;
}

const struct scaling_case scaling_cases[] = {
    {"streams-live", "a miss, after streams whose results are live", 1000, streams_leave_results,
     miss_on_new_stream},
    {"streams-freed", "a miss, after streams whose results are freed", 1000, streams_leave_nothing,
     miss_on_new_stream},
    {"threads-live", "a miss, after threads whose results are live", 1000, threads_leave_results,
     miss_on_new_thread},
    {"threads-freed", "a miss, after threads whose results are freed", 1000, threads_leave_nothing,
     miss_on_new_thread},
    {"borrowers", "a miss, after streams that were named by `forebay_use`", 1000, streams_borrow_blocks,
     miss_on_new_stream},
    {"stats", "`forebay_pool_stats`, after streams whose results are freed", 300, streams_leave_nothing,
     read_stats},
    {"foreign", "an alloc, beside foreign frees that wait on an idle stream", 10000, frees_on_idle_stream,
     alloc_and_hold},
    {"interior", "`forebay_use` of a large block's last byte, among small blocks", 100000,
     tiny_blocks_and_a_large_one, use_interior},
    {"holes", "an alloc that fits no hole, among blocks of which half are freed", 10000, holes,
     alloc_and_hold},
    {"aligned", "an aligned alloc after a trim, among blocks of which half are freed", 10000,
     holes_after_trim, alloc_aligned},
    {"graphs-kept", "an origin free, after graphs that are kept", 300, graphs_kept, free_on_origin},
    {"graphs-destroyed", "an origin free, after graphs that are destroyed", 300, graphs_destroyed,
     free_on_origin},
};

const size_t scaling_case_count = COUNT_OF(scaling_cases);
