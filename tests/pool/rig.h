/* What the pool's tests share: calls that end the case on an error, and patterns that show a wrong byte. */
#ifndef FOREBAY_TESTS_RIG_H
#define FOREBAY_TESTS_RIG_H

#include "test.h"

#define LEGACY FOREBAY_STREAM_LEGACY
#define PER_THREAD FOREBAY_STREAM_PER_THREAD
#define PAGE (2 * MIB) /* of a pool whose limit is at most 4 GiB */

/* A case that runs on the virtual backing and then on the plain one. */
#define BACKINGS_TEST(name, flags)     \
    static void name##_body(void);     \
    TEST_WITH(name, flags)             \
    {                                  \
        on_both_backings(name##_body); \
    }                                  \
    static void name##_body(void)

void on_both_backings(void (*body)(void));
bool on_plain_backing(void);

/* ---- Pools and blocks ---- */

/* A pool on the backing of the moment. */
forebay_pool *pool_new(const char *options);
forebay_pool *pool_limited(uint64_t limit_bytes, const char *options);
/* Checks that its records agree and that nothing is live, and destroys it. */
void pool_end(forebay_pool *pool);
forebay_stats stats_of(forebay_pool *pool);
bool is_on_host(forebay_pool *pool, const void *ptr);
/* Fails if any label has live bytes. Returns how many labels the pool lists. */
int check_labels_are_empty(forebay_pool *pool);

#define ALLOC(pool, bytes, stream) alloc_at(__FILE__, __LINE__, (pool), (bytes), (stream))
#define FREE(pool, ptr, stream) CHECK_OK(forebay_free((pool), (ptr), (stream)))
char *alloc_at(const char *file, int line, forebay_pool *pool, size_t bytes, CUstream stream);

/* The status of an allocation, which is freed again if it succeeds. */
forebay_status try_alloc(forebay_pool *pool, size_t bytes, CUstream stream);
/* A lane records an event at each of its first frees. This takes it past them. */
void warm_lane(forebay_pool *pool, CUstream stream);
/* Bytes in the device's pages that live blocks touch. Pages vary in size, so it asks the driver for each. */
uint64_t touched_bytes(forebay_pool *pool);
/* Fails unless those pages and the request exceed the limit. */
void check_refusal_is_true(forebay_pool *pool, size_t bytes);

struct byte_range {
    char *ptr;
    size_t bytes;
};
/* The page or chunk that the driver has mapped at ptr. */
struct byte_range page_at(const char *ptr);
bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes);
/* Sorts them, and fails if two share a byte. */
void check_disjoint(struct byte_range *spans, size_t count);

/* ---- Patterns ----
 * On a GPU they cover the block. On the simulator, where each byte written costs host memory, they cover
 * its ends and the start of each page, and the order checker is told of the whole. */

uint32_t new_seed(void);
void paint(CUstream stream, void *ptr, size_t bytes, uint32_t seed);
/* Behind a kernel that outlasts the host's next few calls. */
void paint_late(CUstream stream, void *ptr, size_t bytes, uint32_t seed);
void be_late(CUstream stream);
/* Queues a check, as test_expect does. */
void expect_paint(CUstream stream, const void *ptr, size_t bytes, uint32_t seed);
/* Lets every late write land, then checks the pattern and the order checker. */
void check_intact(const void *ptr, size_t bytes, uint32_t seed);
/* Waits for the context, then fails on a wrong word or a report of the simulator. */
void check_clean(void);

/* ---- Streams and numbers ---- */

/* Makes later work of waiter wait for the work queued on other so far. */
void order_after(CUstream waiter, CUstream other);
void stream_destroy(CUstream stream);
void stream_sync(CUstream stream);

uint64_t random_below(uint64_t *state, uint64_t bound);
/* Each power of two from least to most is as likely as the next. Both are powers of two. */
size_t random_size(uint64_t *state, size_t least, size_t most);
/* count in a plain build, and less under a sanitizer. */
int scaled(int count);

#endif
