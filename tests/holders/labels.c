/* Labels, and the bytes that count under each. */
#include "rig.h"

#include <stdio.h>

struct search {
    const char *label;
    forebay_label_stats found;
    size_t labels;
};

static void look_at(const forebay_label_stats *label, void *user)
{
    struct search *search = user;
    search->labels++;
    if (strcmp(label->label, search->label) == 0)
        search->found = *label;
}

static struct search find(forebay_pool *pool, const char *label)
{
    struct search search = {.label = label};
    CHECK_OK(forebay_pool_labels(pool, look_at, &search));
    return search;
}

#define LIVE(pool, label) find(pool, label).found.live_bytes
#define PEAK(pool, label) find(pool, label).found.peak_live_bytes

static char *alloc_under(forebay_pool *pool, const char *label, size_t bytes, CUstream stream)
{
    CHECK_OK(forebay_label_push(label));
    char *ptr = ALLOC(pool, bytes, stream);
    CHECK_OK(forebay_label_pop());
    return ptr;
}

static const size_t sizes[] = {1000, 700 * KIB, 3 * MIB, 20 * MIB};

TEST(labels_nest_and_count_in_each_pool)
{
    forebay_pool *pool = pool_new("");
    forebay_pool *pinned = pool_new("backing=pinned");
    CHECK_OK(forebay_label_push("query"));
    char *blocks[] = {ALLOC(pool, 1, PER_THREAD), alloc_under(pool, "join", 1000, PER_THREAD),
                      alloc_under(pool, "", 256, LEGACY)};
    char *on_host = ALLOC(pinned, MIB, PER_THREAD);
    CHECK_OK(forebay_label_pop());
    char *joined = alloc_under(pool, "query/join", 1024, PER_THREAD);
    char *plain = ALLOC(pool, MIB, PER_THREAD);
    CHECK_EQ(LIVE(pool, "query"), 512);
    CHECK_EQ(LIVE(pool, "query/join"), 2048);
    CHECK_EQ(find(pool, "").labels, 2);
    CHECK_EQ(LIVE(pinned, "query"), MIB);

    CHECK_STATUS(forebay_label_pop(), FOREBAY_E_INVALID);
    CHECK_STATUS(forebay_label_push(NULL), FOREBAY_E_INVALID);
    CHECK_STATUS(forebay_pool_labels(pool, NULL, NULL), FOREBAY_E_INVALID);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        FREE(pool, blocks[i], FOREBAY_STREAM_ORIGIN);
    FREE(pool, joined, PER_THREAD);
    FREE(pool, plain, PER_THREAD);
    FREE(pinned, on_host, PER_THREAD);
    pool_end(pool);
    pool_end(pinned);
}

struct handover {
    forebay_pool *pool;
    char *ptr;
    CUstream stream;
};

static void free_under_another_label(void *argument)
{
    struct handover *handover = argument;
    CHECK_OK(forebay_label_push("freer"));
    char *own = ALLOC(handover->pool, 256, PER_THREAD);
    FREE(handover->pool, handover->ptr, handover->stream);
    CHECK_EQ(LIVE(handover->pool, "freer"), 256);
    FREE(handover->pool, own, PER_THREAD);
    CHECK_OK(forebay_label_pop());
}

TEST(any_free_is_credited_to_the_blocks_label_and_not_to_the_freer)
{
    forebay_pool *pool = pool_new("");
    struct test_worker *worker = test_worker_start();
    CUstream user = test_stream();
    CUstream streams[] = {PER_THREAD, PER_THREAD, LEGACY, FOREBAY_STREAM_ORIGIN, FOREBAY_STREAM_ALL, user};
    for (size_t i = 0; i < COUNT_OF(sizes) * COUNT_OF(streams); i++) {
        size_t bytes = sizes[i / COUNT_OF(streams)];
        struct handover handover = {pool, alloc_under(pool, "maker", bytes, PER_THREAD),
                                    streams[i % COUNT_OF(streams)]};
        if (handover.stream == user)
            CHECK_OK(forebay_use(pool, handover.ptr, LEGACY));
        CHECK_EQ(LIVE(pool, "maker"), round_up(bytes, 256));
        test_worker_call(worker, free_under_another_label, &handover);
        CHECK_EQ(LIVE(pool, "maker"), 0);
        CHECK_STATUS(forebay_free(pool, handover.ptr, PER_THREAD), FOREBAY_E_BAD_POINTER);
        FREE(pool, ALLOC(pool, bytes, PER_THREAD), PER_THREAD); /* which must not inherit the label */
        CHECK_EQ(LIVE(pool, "maker"), 0);
    }
    CHECK_EQ(PEAK(pool, "maker"), 20 * MIB);
    test_worker_exit(worker);
    pool_end(pool);
}

TEST(a_peak_is_exact_on_one_stream_and_can_be_reset)
{
    static const char *const labels[] = {"a", "b"};
    struct {
        char *ptr;
        size_t bytes, label;
    } blocks[32] = {0};
    uint64_t live[2] = {0}, peak[2] = {0}, random = 5;
    forebay_pool *pool = pool_new("");
    for (int step = 0; step < 4000; step++) {
        size_t at = random_below(&random, COUNT_OF(blocks));
        FREE(pool, blocks[at].ptr, PER_THREAD);
        live[blocks[at].label] -= blocks[at].bytes;
        size_t label = blocks[at].label = (size_t)(step / 7 % 2);
        blocks[at].bytes = round_up(random_size(&random, 256, step < 3000 ? 256 * KIB : 16 * MIB), 256);
        blocks[at].ptr = alloc_under(pool, labels[label], blocks[at].bytes, PER_THREAD);
        peak[label] = max_u64(peak[label], live[label] += blocks[at].bytes);
        if (step % 1000 == 999)
            CHECK(LIVE(pool, "a") == live[0] && PEAK(pool, "a") == peak[0] && PEAK(pool, "b") == peak[1]);
    }
    CHECK_OK(forebay_pool_reset_peaks(pool));
    CHECK_EQ(PEAK(pool, "a"), live[0]);
    for (size_t at = 0; at < COUNT_OF(blocks); at++)
        FREE(pool, blocks[at].ptr, PER_THREAD);
    CHECK_OK(forebay_pool_reset_peaks(pool));
    CHECK_EQ(find(pool, "").labels, 0);
    pool_end(pool);
}

static forebay_pool *crowded_pool;
static _Atomic(char *) passed[16];

static void churn_and_pass_on(int index, void *unused)
{
    (void)unused;
    char name[16];
    uint64_t random = (uint64_t)index;
    for (int step = 0; step < scaled(2000); step++) {
        snprintf(name, sizeof name, "task %d", step / 20);
        char *ptr = alloc_under(crowded_pool, name,
                                random_size(&random, 256, step % 50 ? 64 * KIB : 16 * MIB), PER_THREAD);
        FREE(crowded_pool, atomic_exchange(&passed[random_below(&random, COUNT_OF(passed))], ptr),
             PER_THREAD);
        if (step % 100 == index)
            find(crowded_pool, name);
    }
}

static void free_one_and_exit(void *pool)
{
    FREE(pool, alloc_under(pool, "task 0", 4096, PER_THREAD), PER_THREAD);
}

TEST(threads_that_share_labels_and_exit_leave_every_account_at_zero)
{
    crowded_pool = pool_new("");
    test_on_threads(6, churn_and_pass_on, NULL);
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        FREE(crowded_pool, atomic_exchange(&passed[i], NULL), PER_THREAD);
    for (int i = 0; i < 200; i++) /* enough that their lanes are retired */
        test_on_thread(free_one_and_exit, crowded_pool);
    CHECK_OK(forebay_pool_trim(crowded_pool, 0));
    int labels = check_labels_are_empty(crowded_pool);
    CHECK_EQ(labels, (scaled(2000) + 19) / 20);
    pool_end(crowded_pool);
}

TEST(blocks_that_overflow_or_belong_to_a_graph_keep_their_label)
{
    forebay_pool *pool = pool_new("limit=8MiB,overflow=64MiB");
    CUstream stream = test_stream();
    test_capture_begin(stream);
    char *captured = alloc_under(pool, "x", MIB, stream);
    test_capture_end_and_drop(stream);
    char *on_host = alloc_under(pool, "x", 16 * MIB, PER_THREAD);
    CHECK(is_on_host(pool, on_host));
    CHECK_EQ(LIVE(pool, "x"), 17 * MIB);
    FREE(pool, on_host, PER_THREAD);
    FREE(pool, captured, stream);
    CHECK_EQ(LIVE(pool, "x"), 0);
    pool_end(pool);
}

TEST_WITH(labels_past_the_limits_count_together, TEST_ALONE)
{
    char name[FOREBAY_MOST_LABEL_BYTES + 2] = {0};
    forebay_pool *pool = pool_new("");
    memset(name, 'n', FOREBAY_MOST_LABEL_BYTES);
    alloc_under(pool, name, 256, PER_THREAD);
    CHECK_EQ(LIVE(pool, name), 256);
    name[FOREBAY_MOST_LABEL_BYTES] = 'n';
    const char *others[] = {name, "caf\xe9", "\xed\xa0\x80", "\xf8\x88\x80\x80\x80", "(other)"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        alloc_under(pool, others[i], 256, PER_THREAD);
    CHECK_EQ(LIVE(pool, "(other)"), COUNT_OF(others) * 256);
    CHECK_EQ(find(pool, "").labels, 2);

    for (int depth = 0; depth < 1000; depth++) /* which makes 128 labels */
        CHECK_OK(forebay_label_push("d"));
    ALLOC(pool, 256, PER_THREAD);
    for (int depth = 1000; depth > 2; depth--)
        CHECK_OK(forebay_label_pop());
    ALLOC(pool, 256, PER_THREAD);
    CHECK(forebay_label_pop() == FOREBAY_OK && forebay_label_pop() == FOREBAY_OK);
    CHECK_EQ(LIVE(pool, "d/d"), 256);

    for (int i = 0; i < FOREBAY_MOST_LABELS; i++) {
        snprintf(name, sizeof name, "%d", i);
        alloc_under(pool, name, 256, PER_THREAD);
    }
    alloc_under(pool, "0", 256, PER_THREAD);
    CHECK_EQ(LIVE(pool, "0"), 512);
    CHECK_EQ(LIVE(pool, "(other)"), (COUNT_OF(others) + 1 + 129) * 256);
}
