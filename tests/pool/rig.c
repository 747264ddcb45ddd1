#include "rig.h"

#include <stdio.h>
#include <stdlib.h>

enum { MARK_BYTES = 256, LATE_NS = 5000000, WARM_FREES = 40 };

static const char *backing;

void on_both_backings(void (*body)(void))
{
    static const char *const names[] = {"virtual", "plain"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        backing = names[i];
        fprintf(stderr, "backing=%s\n", backing);
        body();
        check_clean();
    }
    backing = NULL;
}

bool on_plain_backing(void)
{
    return backing && strcmp(backing, "plain") == 0;
}

forebay_pool *pool_new(const char *options)
{
    char text[256];
    snprintf(text, sizeof text, "%s%s", on_plain_backing() ? "backing=plain," : "", options);
    forebay_pool *pool = NULL;
    CHECK_OK(forebay_pool_create(text, &pool));
    return pool;
}

forebay_pool *pool_limited(uint64_t limit_bytes, const char *options)
{
    char text[200];
    snprintf(text, sizeof text, "limit=%llu,%s", (unsigned long long)limit_bytes, options);
    return pool_new(text);
}

void pool_end(forebay_pool *pool)
{
    CHECK_OK(forebay_pool_validate(pool));
    forebay_stats stats = stats_of(pool);
    CHECK_EQ(stats.live_blocks, 0);
    CHECK_EQ(stats.live_bytes, 0);
    CHECK_EQ(stats.allocs, stats.frees);
    if (stats.limit_bytes)
        CHECK_LE(stats.peak_mapped_bytes, stats.limit_bytes);
    CHECK_LE(stats.overflow_peak_mapped_bytes, stats.overflow_limit_bytes);
    CHECK_OK(forebay_pool_destroy(pool));
}

bool is_on_host(forebay_pool *pool, const void *ptr)
{
    forebay_location location = FOREBAY_LOCATION_MANAGED;
    CHECK_OK(forebay_block_location(pool, ptr, &location));
    return location == FOREBAY_LOCATION_HOST;
}

static void check_empty(const forebay_label_stats *label, void *count)
{
    CHECK_EQ(label->live_bytes, 0);
    ++*(int *)count;
}

int check_labels_are_empty(forebay_pool *pool)
{
    int count = 0;
    CHECK_OK(forebay_pool_labels(pool, check_empty, &count));
    return count;
}

forebay_stats stats_of(forebay_pool *pool)
{
    forebay_stats stats = {.size = sizeof stats};
    CHECK_OK(forebay_pool_stats(pool, &stats));
    return stats;
}

char *alloc_at(const char *file, int line, forebay_pool *pool, size_t bytes, CUstream stream)
{
    void *ptr = NULL;
    test_check_status(file, line, "forebay_alloc", forebay_alloc(pool, bytes, stream, &ptr), FOREBAY_OK);
    if (!ptr || (uintptr_t)ptr % 256)
        test_fail(file, line, "%p is not a 256-byte aligned block", ptr);
    return ptr;
}

forebay_status try_alloc(forebay_pool *pool, size_t bytes, CUstream stream)
{
    void *ptr = NULL;
    forebay_status status = forebay_alloc(pool, bytes, stream, &ptr);
    if (status == FOREBAY_OK)
        FREE(pool, ptr, stream);
    return status;
}

void warm_lane(forebay_pool *pool, CUstream stream)
{
    for (int i = 0; i < WARM_FREES; i++)
        CHECK_OK(try_alloc(pool, 256, stream));
}

static int by_address(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct byte_range *)left)->ptr;
    uintptr_t b = (uintptr_t)((const struct byte_range *)right)->ptr;
    return (a > b) - (a < b);
}

bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes)
{
    return (uintptr_t)a < (uintptr_t)b + b_bytes && (uintptr_t)b < (uintptr_t)a + a_bytes;
}

void check_disjoint(struct byte_range *spans, size_t count)
{
    qsort(spans, count, sizeof *spans, by_address);
    for (size_t i = 1; i < count; i++)
        if (overlap(spans[i - 1].ptr, spans[i - 1].bytes, spans[i].ptr, spans[i].bytes))
            FAIL("the block at %p, of %zu bytes, runs into the one at %p", (void *)spans[i - 1].ptr,
                 spans[i - 1].bytes, (void *)spans[i].ptr);
}

struct span_list {
    struct byte_range *spans;
    size_t count, capacity;
};

static void list_block(const forebay_block_info *block, void *user)
{
    struct span_list *list = user;
    if (block->overflow)
        return;
    CHECK_LT(list->count, list->capacity);
    list->spans[list->count++] = (struct byte_range){block->ptr, block->bytes};
}

struct byte_range page_at(const char *ptr)
{
    CUdeviceptr start = 0;
    size_t bytes = 0;
    CHECK_CUDA(driver.cuMemGetAddressRange(&start, &bytes, (uintptr_t)ptr));
    return (struct byte_range){(char *)(uintptr_t)start, bytes};
}

uint64_t touched_bytes(forebay_pool *pool)
{
    forebay_stats stats = stats_of(pool);
    struct span_list list = {calloc(stats.live_blocks + 1, sizeof(struct byte_range)), 0, stats.live_blocks};
    CHECK(list.spans);
    CHECK_OK(forebay_pool_blocks(pool, list_block, &list));
    check_disjoint(list.spans, list.count);
    uint64_t total = 0, counted_to = 0;
    for (size_t i = 0; i < list.count; i++) {
        struct byte_range last = page_at(list.spans[i].ptr + list.spans[i].bytes - 1);
        uint64_t end = (uintptr_t)last.ptr + last.bytes;
        total += end - max_u64(counted_to, (uintptr_t)page_at(list.spans[i].ptr).ptr);
        counted_to = end;
    }
    free(list.spans);
    return total;
}

void check_refusal_is_true(forebay_pool *pool, size_t bytes)
{
    uint64_t touched = touched_bytes(pool), limit = stats_of(pool).limit_bytes;
    if (touched + bytes <= limit)
        FAIL("%zu bytes were refused with %llu of %llu in touched pages: %s", bytes,
             (unsigned long long)touched, (unsigned long long)limit, forebay_last_error());
}

uint32_t new_seed(void)
{
    static atomic_uint last;
    /* Relaxed, so that the test adds no order between threads for the pool to lean on. */
    return atomic_fetch_add_explicit(&last, 1, memory_order_relaxed) + 1;
}

static void mark(CUstream stream, char *ptr, size_t bytes, uint32_t seed, bool writes)
{
    if (writes)
        test_fill(stream, ptr, bytes, seed);
    else
        test_expect(stream, ptr, bytes, seed);
}

static void mark_block(CUstream stream, char *ptr, size_t bytes, uint32_t seed, bool writes)
{
    if (bytes < sizeof(uint32_t))
        return;
    if (!test_simulated() || bytes <= 4 * KIB) {
        mark(stream, ptr, bytes, seed, writes);
        return;
    }
    CHECK_CUDA(forebay_sim_access(stream, ptr, bytes, writes));
    size_t tail = round_down(bytes - MARK_BYTES, MARK_BYTES);
    for (size_t at = 0; at < tail; at += PAGE - ((uintptr_t)ptr + at) % PAGE)
        mark(stream, ptr + at, MARK_BYTES, seed + (uint32_t)(at << 1), writes);
    mark(stream, ptr + tail, MARK_BYTES, seed, writes);
}

void paint(CUstream stream, void *ptr, size_t bytes, uint32_t seed)
{
    mark_block(stream, ptr, bytes, seed, true);
}

void be_late(CUstream stream)
{
    test_spin(stream, LATE_NS);
}

void paint_late(CUstream stream, void *ptr, size_t bytes, uint32_t seed)
{
    be_late(stream);
    paint(stream, ptr, bytes, seed);
}

void expect_paint(CUstream stream, const void *ptr, size_t bytes, uint32_t seed)
{
    mark_block(stream, (char *)ptr, bytes, seed, false);
}

void check_intact(const void *ptr, size_t bytes, uint32_t seed)
{
    test_sync();
    expect_paint(LEGACY, ptr, bytes, seed);
    check_clean();
}

void check_clean(void)
{
    uint64_t wrong_words = test_wrong_words();
    if (test_simulated() && forebay_sim_reports(FOREBAY_SIM_RACE) + forebay_sim_reports(FOREBAY_SIM_MISUSE))
        FAIL("the simulator reports:\n%s", forebay_sim_report_text());
    CHECK_EQ(wrong_words, 0);
}

void order_after(CUstream waiter, CUstream other)
{
    CUevent event = test_record(other);
    CHECK_CUDA(driver.cuStreamWaitEvent(waiter, event, 0));
    CHECK_CUDA(driver.cuEventDestroy(event));
}

void stream_destroy(CUstream stream)
{
    CHECK_CUDA(driver.cuStreamDestroy(stream));
}

void stream_sync(CUstream stream)
{
    CHECK_CUDA(driver.cuStreamSynchronize(stream));
}

uint64_t random_below(uint64_t *state, uint64_t bound)
{
    return test_random(state) % bound;
}

size_t random_size(uint64_t *state, size_t least, size_t most)
{
    size_t base = least << random_below(state, log2_floor(most / least));
    return base + random_below(state, base);
}

int scaled(int count)
{
#ifdef FOREBAY_TEST_SANITIZED
    return (count + 7) / 8;
#else
    return count;
#endif
}
