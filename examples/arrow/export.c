/* Arrow's release callback is given no stream, and the producer never learns which streams read the array.
 * So the blocks are freed on FOREBAY_STREAM_ALL, which is right for any reader and waits for none of them. */
#include "export.h"

#include <stdio.h>
#include <stdlib.h>

enum { BUFFERS = 2 }; /* validity, then values */

/* A consumer may move the array's struct, so all that the struct points to lives here. */
struct exported {
    forebay_pool *pool;
    forebay_fence *written;
    forebay_event event;
    const void *buffers[BUFFERS];
};

static void release_array(struct ArrowArray *array)
{
    struct exported *owned = array->private_data;
    forebay_fence_destroy(owned->written);
    for (int i = 0; i < BUFFERS; i++) {
        void *block = (void *)owned->buffers[i];
        if (block && forebay_free(owned->pool, block, FOREBAY_STREAM_ALL) != FOREBAY_OK)
            fprintf(stderr, "cannot release an Arrow buffer: %s\n", forebay_last_error());
    }
    free(owned);
    array->release = NULL;
}

static void release_schema(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

static ArrowDeviceType device_type(int backing)
{
    if (backing == FOREBAY_BACKING_PINNED)
        return ARROW_DEVICE_CUDA_HOST;
    return backing == FOREBAY_BACKING_MANAGED ? ARROW_DEVICE_CUDA_MANAGED : ARROW_DEVICE_CUDA;
}

forebay_status export_column(forebay_pool *pool, const struct column *column, forebay_stream stream,
                             struct ArrowSchema *schema, struct ArrowDeviceArray *array)
{
    forebay_stats stats = {.size = sizeof stats};
    forebay_status status = forebay_pool_stats(pool, &stats);
    if (status != FOREBAY_OK)
        return status;
    struct exported *owned = malloc(sizeof *owned);
    if (!owned)
        return FOREBAY_E_HOST_MEMORY;
    *owned = (struct exported){.pool = pool, .buffers = {column->validity, column->values}};
    status = forebay_fence_record(stream, &owned->written);
    if (status != FOREBAY_OK) {
        free(owned);
        return status;
    }
    owned->event = forebay_fence_event(owned->written);

    *schema = (struct ArrowSchema){
        .format = column->format,
        .name = "",
        .flags = ARROW_FLAG_NULLABLE,
        .release = release_schema,
    };
    *array = (struct ArrowDeviceArray){
        .array = {.length = column->length,
                  .null_count = column->null_count,
                  .n_buffers = BUFFERS,
                  .buffers = owned->buffers,
                  .release = release_array,
                  .private_data = owned},
        .device_id = stats.device,
        .device_type = device_type(stats.backing),
        .sync_event = &owned->event, /* a pointer to the event, not the event */
    };
    return FOREBAY_OK;
}
