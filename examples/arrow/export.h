/* Hands a column in a pool's blocks to any consumer of Arrow's C device data interface. */
#ifndef EXAMPLE_ARROW_EXPORT_H
#define EXAMPLE_ARROW_EXPORT_H

#include "abi.h"

#include <forebay/forebay.h>

/* A column of a fixed-width type. Each pointer is the start of a block of the pool, or NULL: validity when
 * no value is null, values when there is no row. */
struct column {
    const char *format; /* Arrow's name for the type, such as "l" for int64; it must outlive the schema */
    int64_t length, null_count;
    void *validity, *values;
};

/* The array takes over the column's blocks, and its event marks the work queued on stream so far. Name that
 * stream with FOREBAY_STREAM_DEFAULT rather than 0. Any thread may release the array, with its own work still
 * queued and the pool destroyed; the pool must not have fence=never. On failure the blocks stay the caller's
 * and the outputs are untouched. */
forebay_status export_column(forebay_pool *pool, const struct column *column, forebay_stream stream,
                             struct ArrowSchema *schema, struct ArrowDeviceArray *array);

#endif
