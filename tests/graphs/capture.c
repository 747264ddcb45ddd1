#include "capture.h"

#include <stdio.h>

static CUstreamCaptureMode mode;
static void (*each_body)(CUstream);

static void run_modes(void)
{
    static const CUstreamCaptureMode modes[] = {
        CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, CU_STREAM_CAPTURE_MODE_RELAXED};
    static const char *const names[] = {"non-blocking", "blocking", "per-thread"};
    CUstream streams[] = {test_stream(), test_blocking_stream(), PER_THREAD};
    for (size_t m = 0; m < COUNT_OF(modes); m++) {
        for (size_t s = 0; s < COUNT_OF(streams); s++) {
            /* A GPU's time is dear: there each backing meets each mode and each stream, but not each pair. */
            if (!test_simulated() && (m + on_plain_backing()) % COUNT_OF(streams) != s && (m || s != 2))
                continue;
            fprintf(stderr, "  capture mode %d on a %s stream\n", modes[m], names[s]);
            mode = modes[m];
            each_body(streams[s]);
            check_clean();
        }
    }
}

void for_each_capture(void (*body)(CUstream stream))
{
    each_body = body;
    on_both_backings(run_modes);
}

void capture_begin(CUstream stream)
{
    CHECK_CUDA(driver.cuStreamBeginCapture(stream, mode));
}

void launch(CUgraphExec graph, CUstream stream)
{
    CHECK_CUDA(driver.cuGraphLaunch(graph, stream));
}

void graph_destroy(CUgraphExec graph)
{
    CHECK_CUDA(driver.cuGraphExecDestroy(graph));
}

void check_comes_back(forebay_pool *pool, size_t bytes)
{
    test_sync();
    for (int tries = 0; !test_simulated() && tries < 5000 && try_alloc(pool, bytes, LEGACY); tries++) {
        test_sleep_ms(1);
        test_sync();
    }
    CHECK_OK(try_alloc(pool, bytes, LEGACY));
}

struct filler fill_up(forebay_pool *pool)
{
    struct filler filler = {pool, test_stream(), .seed = new_seed() << 8};
    forebay_status status = FOREBAY_OK;
    while ((status = forebay_alloc(pool, PAGE, filler.stream, &filler.blocks[filler.count])) == FOREBAY_OK) {
        paint(filler.stream, filler.blocks[filler.count], PAGE, filler.seed + filler.count);
        CHECK_LT(++filler.count, COUNT_OF(filler.blocks));
    }
    CHECK_STATUS(status, FOREBAY_E_OUT_OF_MEMORY);
    return filler;
}

void drain(struct filler *filler)
{
    test_sync();
    for (size_t i = 0; i < filler->count; i++) {
        expect_paint(filler->stream, filler->blocks[i], PAGE, filler->seed + i);
        FREE(filler->pool, filler->blocks[i], filler->stream);
    }
    check_clean();
    stream_destroy(filler->stream);
}
