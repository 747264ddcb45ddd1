/* A program for compute-sanitizer to judge: memory_bugs correct|overrun|use_after_free.
 * Every access is inside the pool's memory, so without annotations none would be reported. */
#include "driver/context.h"
#include "driver/kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STREAM FOREBAY_STREAM_PER_THREAD
enum { BYTES = 4096, NO_GPU = 77 };

static struct kernels kernels;
static forebay_pool *pool;

static void need(forebay_status status)
{
    if (status == FOREBAY_OK)
        return;
    printf("memory_bugs: %s\n", forebay_last_error());
    exit(status == FOREBAY_E_NO_DEVICE ? NO_GPU : EXIT_FAILURE);
}

static char *take_and_write(size_t bytes)
{
    void *ptr = NULL;
    need(forebay_alloc(pool, bytes, STREAM, &ptr));
    need(kernels_fill(&kernels, STREAM, ptr, bytes, 1, 100000));
    return ptr;
}

/* Frees with work pending, reuse at other sizes, a free that cannot be waited for, and a graph. */
static void be_correct(void)
{
    for (size_t bytes = 4; bytes < 8 * MIB; bytes = 7 * bytes + 4)
        need(forebay_free(pool, take_and_write(bytes), STREAM));
    need(forebay_free(pool, take_and_write(BYTES), FOREBAY_STREAM_ALL));

    CUgraph graph = NULL;
    CUgraphExec runnable = NULL;
    need(DRIVER(cuStreamBeginCapture, STREAM, CU_STREAM_CAPTURE_MODE_GLOBAL));
    need(forebay_free(pool, take_and_write(BYTES), STREAM));
    need(forebay_free(pool, take_and_write(100), STREAM));
    need(DRIVER(cuStreamEndCapture, STREAM, &graph));
    need(DRIVER(cuGraphInstantiateWithFlags, &runnable, graph, 0));
    need(DRIVER(cuGraphLaunch, runnable, STREAM));
    need(DRIVER(cuStreamSynchronize, STREAM));
    need(DRIVER(cuGraphExecDestroy, runnable));
    need(DRIVER(cuGraphDestroy, graph));
}

int main(int argc, char **argv)
{
    const char *behaviour = argc > 1 ? argv[1] : "correct";
    struct context context;
    need(context_primary(0, &context));
    need(DRIVER(cuCtxSetCurrent, context.handle));
    need(kernels_load(&kernels));
    need(forebay_pool_create(NULL, &pool));

    char *before = take_and_write(BYTES);
    char *middle = take_and_write(BYTES);
    char *after = take_and_write(BYTES);
    if (strcmp(behaviour, "overrun") == 0)
        need(kernels_fill(&kernels, STREAM, middle, BYTES + 4, 2, 0));
    need(forebay_free(pool, middle, STREAM));
    if (strcmp(behaviour, "use_after_free") == 0)
        need(kernels_fill(&kernels, STREAM, middle, 4, 2, 0));
    need(DRIVER(cuStreamSynchronize, STREAM));
    if (strcmp(behaviour, "correct") == 0)
        be_correct();
    need(forebay_free(pool, before, STREAM));
    need(forebay_free(pool, after, STREAM));
    need(forebay_pool_destroy(pool));
    puts("memory_bugs: ran to its end");
    return EXIT_SUCCESS;
}
