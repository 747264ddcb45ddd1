/* The Arrow example's producer, against a consumer that knows only Arrow and the driver. */
#include "arrow/export.h"
#include "test.h"

enum { BYTES = 4 << 20 }; /* all that the pool has, so that the next block reuses this one's memory */

struct handover {
    forebay_pool *pool;
    struct ArrowSchema schema;
    struct ArrowDeviceArray array;
};

static void produce_late(void *argument)
{
    struct handover *made = argument;
    struct column column = {.format = "I", .length = BYTES / 4};
    CHECK_OK(forebay_alloc(made->pool, BYTES, FOREBAY_STREAM_PER_THREAD, &column.values));
    test_fill_late(FOREBAY_STREAM_PER_THREAD, column.values, BYTES, 1);
    CHECK_OK(export_column(made->pool, &column, FOREBAY_STREAM_PER_THREAD, &made->schema, &made->array));
}

/* Moves the array, as Arrow lets a consumer, and releases it with a slow read still queued. */
static void consume_slowly(void *argument)
{
    struct handover *given = argument;
    struct ArrowDeviceArray moved = given->array;
    memset(&given->array, 0, sizeof given->array);
    CUstream stream = test_stream();
    CHECK_CUDA(driver.cuStreamWaitEvent(stream, *(CUevent *)moved.sync_event, 0));
    test_spin(stream, 100000000);
    test_expect(stream, moved.array.buffers[1], BYTES, 1);
    moved.array.release(&moved.array);
    CHECK(moved.array.release == NULL);
}

static uint64_t live_blocks(forebay_pool *pool)
{
    forebay_stats stats = {.size = sizeof stats};
    CHECK_OK(forebay_pool_stats(pool, &stats));
    return stats.live_blocks;
}

TEST_EACH(array_is_read_after_its_event_and_reused_after_its_readers, 0, 2)
{
    struct handover handover = {0};
    CHECK_OK(forebay_pool_create("limit=4MiB", &handover.pool));
    if (test_variant == 0)
        produce_late(&handover);
    else
        test_on_thread(produce_late, &handover);
    test_on_thread(consume_slowly, &handover);

    void *next;
    CHECK_OK(forebay_alloc(handover.pool, BYTES, FOREBAY_STREAM_PER_THREAD, &next));
    test_fill(FOREBAY_STREAM_PER_THREAD, next, BYTES, 2);
    CHECK_EQ(test_wrong_words(), 0);
}

TEST(array_outlives_its_pool)
{
    struct handover handover = {0};
    CHECK_OK(forebay_pool_create(NULL, &handover.pool));
    produce_late(&handover);
    CHECK_OK(forebay_pool_destroy(handover.pool));
    test_on_thread(consume_slowly, &handover);
    CHECK_EQ(test_wrong_words(), 0);
}

TEST(release_does_not_wait_for_the_gpu)
{
    struct handover handover = {0};
    CHECK_OK(forebay_pool_create(NULL, &handover.pool));
    produce_late(&handover);
    struct test_gate *gate = test_gate_close(FOREBAY_STREAM_PER_THREAD);
    handover.array.array.release(&handover.array.array);
    test_gate_open(gate);
    CHECK_EQ(live_blocks(handover.pool), 0);
}

TEST_EACH(array_describes_its_column_and_its_memory, 0, 3)
{
    static const char *const options[] = {"backing=virtual", "backing=pinned", "backing=managed"};
    static const int arrow_types[] = {2, 3, 13};
    struct handover made = {0};
    struct column column = {.format = "l", .length = 100, .null_count = 3};
    CHECK_OK(forebay_pool_create(options[test_variant], &made.pool));
    CHECK_OK(forebay_alloc(made.pool, 13, NULL, &column.validity));
    CHECK_OK(forebay_alloc(made.pool, 800, NULL, &column.values));
    CHECK_OK(export_column(made.pool, &column, FOREBAY_STREAM_DEFAULT, &made.schema, &made.array));

    struct ArrowArray *array = &made.array.array;
    CHECK_EQ(made.array.device_type, arrow_types[test_variant]);
    CHECK_EQ(made.array.device_id, 0);
    CHECK(array->length == 100 && array->null_count == 3 && array->n_buffers == 2);
    CHECK(array->buffers[0] == column.validity && array->buffers[1] == column.values);
    CHECK(strcmp(made.schema.format, "l") == 0);
    made.schema.release(&made.schema);
    CHECK(made.schema.release == NULL);
    array->release(array);
    CHECK_EQ(live_blocks(made.pool), 0);
}

SIM_TEST(failed_export_leaves_the_blocks_with_the_caller)
{
    struct handover made = {0};
    struct column column = {.format = "l", .length = 100};
    CHECK_OK(forebay_pool_create(NULL, &made.pool));
    CHECK_OK(forebay_alloc(made.pool, 800, NULL, &column.values));
    forebay_sim_fail("cuEventRecord", 1, CUDA_ERROR_UNKNOWN, FOREBAY_SIM_ONCE);
    CHECK_STATUS(export_column(made.pool, &column, FOREBAY_STREAM_DEFAULT, &made.schema, &made.array),
                 FOREBAY_E_CUDA);
    CHECK(made.array.array.release == NULL && made.schema.release == NULL);
    CHECK_OK(forebay_free(made.pool, column.values, NULL));
}
