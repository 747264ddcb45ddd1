/* What one thread does in the suite. Every block is written on one stream, then read and freed on the next.
 */
#include "suite.h"

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define SUITE suite_built_for_per_thread
#else
#define SUITE suite_built_for_legacy
#endif

struct run {
    forebay_pool *pool;
    CUstream streams[4];
    size_t stream_count;
    uint64_t random;
};

struct held {
    void *ptr;
    size_t bytes;
    uint32_t seed;
    CUstream stream;
};

static CUstream next_stream(struct run *run)
{
    return run->streams[random_below(&run->random, run->stream_count)];
}

/* The pool gets stream 0 as it is. The harness needs it by name. */
static CUstream named(CUstream stream)
{
    return stream ? stream : FOREBAY_STREAM_DEFAULT;
}

static struct held obtain(struct run *run, size_t bytes, size_t alignment)
{
    struct held block = {NULL, bytes, new_seed(), next_stream(run)};
    if (alignment)
        CHECK_OK(forebay_alloc_aligned(run->pool, bytes, alignment, block.stream, &block.ptr));
    else
        CHECK_OK(forebay_alloc(run->pool, bytes, block.stream, &block.ptr));
    CHECK(block.ptr);
    CHECK_EQ((uintptr_t)block.ptr % max_u64(alignment, 256), 0);
    if (random_below(&run->random, 16) == 0)
        test_spin(named(block.stream), 100000);
    paint(named(block.stream), block.ptr, bytes, block.seed);
    return block;
}

static void release(struct run *run, struct held block)
{
    CUstream stream = next_stream(run);
    if (stream != block.stream)
        order_after(named(stream), named(block.stream));
    expect_paint(named(stream), block.ptr, block.bytes, block.seed);
    CHECK_OK(forebay_free(run->pool, block.ptr, stream));
}

static void sizes_at_the_edges(struct run *run)
{
    static const size_t sizes[] = {1,       4,   255,     256,      257,  4 * KIB,  64 * KIB + 1,
                                   MIB - 1, MIB, MIB + 1, PAGE - 1, PAGE, PAGE + 1, 9 * MIB};
    struct held blocks[COUNT_OF(sizes)];
    struct byte_range spans[COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        blocks[i] = obtain(run, sizes[i], 0);
        spans[i] = (struct byte_range){blocks[i].ptr, sizes[i]};
    }
    check_disjoint(spans, COUNT_OF(spans));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        release(run, blocks[i]);
}

static void nothing_for_nothing(struct run *run)
{
    void *ptr = run;
    CHECK_OK(forebay_alloc(run->pool, 0, next_stream(run), &ptr));
    CHECK(!ptr);
    CHECK_OK(forebay_free(run->pool, NULL, next_stream(run)));
}

static void every_alignment(struct run *run)
{
    struct held blocks[22];
    for (size_t shift = 0; shift < COUNT_OF(blocks); shift++)
        blocks[shift] = obtain(run, random_size(&run->random, 16, MIB), (size_t)1 << shift);
    for (size_t shift = COUNT_OF(blocks); shift-- > 0;)
        release(run, blocks[shift]);
}

static void random_replacement(struct run *run)
{
    struct held blocks[24];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = obtain(run, random_size(&run->random, 256, 4 * MIB), 0);
    for (int step = 0; step < scaled(120); step++) {
        struct held *block = &blocks[random_below(&run->random, COUNT_OF(blocks))];
        release(run, *block);
        *block = obtain(run, random_size(&run->random, 256, 4 * MIB), 0);
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        release(run, blocks[i]);
}

void SUITE(forebay_pool *pool, enum suite_streams streams, uint64_t seed)
{
    CUstream own = test_stream();
    struct run run = {pool, {NULL, LEGACY, PER_THREAD, own}, COUNT_OF(run.streams), seed};
    if (streams != STREAMS_MIXED) {
        run.streams[0] = run.streams[streams];
        run.stream_count = 1;
    }
    sizes_at_the_edges(&run);
    nothing_for_nothing(&run);
    every_alignment(&run);
    random_replacement(&run);
    stream_destroy(own);
}
