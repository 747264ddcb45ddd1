/* One thread makes a column on its per-thread default stream, exports it and exits. The main thread, which
 * knows only Arrow and CUDA, reads the array on a stream of its own and releases it without waiting. */
#include "export.h"

#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 100000, EXIT_NO_GPU = 77 };

static forebay_pool *pool;
static int64_t squares[ROWS];
static struct ArrowSchema schema;
static struct ArrowDeviceArray array;

static void check(forebay_status status)
{
    if (status != FOREBAY_OK) {
        fprintf(stderr, "%s\n", forebay_last_error());
        exit(status == FOREBAY_E_NO_DEVICE ? EXIT_NO_GPU : EXIT_FAILURE);
    }
}

static void check_cuda(cudaError_t result)
{
    if (result != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(result));
        exit(EXIT_FAILURE);
    }
}

static void *produce(void *unused)
{
    (void)unused;
    struct column column = {.format = "l", .length = ROWS};
    check(forebay_alloc(pool, sizeof squares, FOREBAY_STREAM_PER_THREAD, &column.values));
    check(forebay_copy(column.values, squares, sizeof squares, FOREBAY_STREAM_PER_THREAD));
    check(export_column(pool, &column, FOREBAY_STREAM_PER_THREAD, &schema, &array));
    return NULL;
}

static void consume(int64_t *copy, cudaStream_t stream)
{
    check_cuda(cudaStreamWaitEvent(stream, *(cudaEvent_t *)array.sync_event, 0));
    check_cuda(cudaMemcpyAsync(copy, array.array.buffers[1], sizeof squares, cudaMemcpyDefault, stream));
    array.array.release(&array.array);
    schema.release(&schema);
}

int main(void)
{
    for (int64_t row = 0; row < ROWS; row++)
        squares[row] = row * row;
    check(forebay_pool_create("device=0", &pool));
    pthread_t producer;
    if (pthread_create(&producer, NULL, produce, NULL) != 0 || pthread_join(producer, NULL) != 0)
        return EXIT_FAILURE;

    cudaStream_t stream;
    int64_t *copy;
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check_cuda(cudaMallocHost((void **)&copy, sizeof squares));
    consume(copy, stream);
    check_cuda(cudaStreamSynchronize(stream));

    int wrong = 0;
    for (int row = 0; row < ROWS; row++)
        wrong += copy[row] != squares[row];
    printf("%d rows read, %d wrong\n", ROWS, wrong);
    check_cuda(cudaFreeHost(copy));
    check_cuda(cudaStreamDestroy(stream));
    check(forebay_pool_destroy(pool));
    return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
