/* What a refusal says of the holders, and the dump that it writes. */
#include "rig.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void check_message(const char *pattern)
{
    if (fnmatch(pattern, forebay_last_error(), 0) != 0)
        FAIL("said: %s\nwanted: %s", forebay_last_error(), pattern);
}

TEST(with_no_label_or_stack_it_names_the_three_largest_streams)
{
    forebay_pool *pool = pool_new("limit=64MiB");
    CUstream streams[] = {test_stream(), LEGACY, test_stream(), PER_THREAD};
    char *blocks[COUNT_OF(streams)];
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        blocks[i] = ALLOC(pool, (8 + 2 * i) * MIB, streams[i]);
    CHECK_STATUS(try_alloc(pool, 32 * MIB, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    check_message(
        "out of memory: * Largest holders: 14.00 MiB in 1 block on the default stream of thread [1-9]*; "
        "12.00 MiB in 1 block on stream *; 10.00 MiB in 1 block on the legacy stream. Option stacks=on *");
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        FREE(pool, blocks[i], streams[i]);
    pool_end(pool);
}

TEST_WITH(it_names_the_three_largest_labels, TEST_ALONE)
{
    const char *labels[] = {"least", "", "\x1b[2J%s", "most"};
    forebay_pool *pool = pool_new("limit=64MiB");
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        CHECK_OK(forebay_label_push(labels[i]));
        for (size_t block = 0; block <= i; block++)
            ALLOC(pool, 4 * MIB, PER_THREAD);
        CHECK_OK(forebay_label_pop());
    }
    CHECK_STATUS(try_alloc(pool, GIB, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_CONTAINS(forebay_last_error(),
                   "Largest holders: 16.00 MiB in 4 blocks under label \"most\"; 12.00 MiB in 3 "
                   "blocks under label \"?[2J%s\"; 8.00 MiB in 2 blocks with no label or stack.");
}

#ifdef HAS_SYMBOLS
static NOINLINE forebay_status leak_a_little(forebay_pool *pool, int way)
{
    void *ptr = NULL;
    forebay_status status = way == 0   ? forebay_alloc(pool, 8 * KIB, PER_THREAD, &ptr)
                            : way == 1 ? forebay_alloc_aligned(pool, 8 * KIB, 4096, LEGACY, &ptr)
                                       : forebay_alloc_ready(pool, 8 * KIB, 0, &ptr);
    CHECK(status || ptr);
    return status;
}

TEST_EACH(a_leak_of_small_blocks_comes_before_a_larger_innocent_one, TEST_ALONE, 3)
{
    forebay_pool *pool = pool_new("limit=64MiB,stacks=on");
    ALLOC(pool, 24 * MIB, PER_THREAD);
    while (!leak_a_little(pool, test_variant)) {
    }
    check_message(
        "* Largest holders: about [34]?.?? MiB in [45]??? blocks from leak_a_little*; 24.00 MiB in 1 block "
        "from alloc_at (*");
}
#endif

TEST_WITH(only_the_first_refusal_writes_the_dump_and_where_it_was_asked_for, TEST_ALONE)
{
    test_enter_new_folder();
    char *folder = getcwd(NULL, 0);
    forebay_pool *pool = pool_new("limit=8MiB,oom_dump=oom.html");
    CHECK_OK(forebay_label_push("</script>"));
    ALLOC(pool, 5 * MIB, PER_THREAD);
    CHECK(access("oom.html", F_OK) != 0 && chdir("/") == 0);
    CHECK_STATUS(try_alloc(pool, 6 * MIB, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    check_message("out of memory: *Largest holders: 5.00 MiB *. See /*/oom.html for all that is live.");
    CHECK(chdir(folder) == 0);
    CHECK_CONTAINS(test_contents("oom.html"), "\"refusal\":\"out of memory: requested 6.00 MiB");
    CHECK_CONTAINS(test_contents("oom.html"), "\"\\u003c/script\\u003e\"");
    CHECK_CONTAINS(test_contents("oom.html"), "</html>");

    CHECK_STATUS(try_alloc(pool, 7 * MIB, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_CONTAINS(test_contents("oom.html"), "requested 6.00 MiB");
    CHECK_OK(forebay_pool_dump(pool, "oom.html"));
    CHECK_CONTAINS(test_contents("oom.html"), "\"refusal\":\"\"");
    free(folder);
}

static void be_refused_and_read_the_dump(int index, void *pool)
{
    (void)index;
    char end[sizeof "</html>"] = "";
    CHECK_STATUS(try_alloc(pool, GIB, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    FILE *file = fopen("oom.html", "r");
    CHECK(file && fseek(file, -(long)sizeof end, SEEK_END) == 0 && fgets(end, sizeof end, file));
    CHECK_CONTAINS(end, "</html>");
    fclose(file);
}

TEST_WITH(no_refusal_returns_before_the_dump_is_whole, TEST_ALONE)
{
    test_enter_new_folder();
    forebay_pool *pool = pool_new("limit=64MiB,oom_dump=oom.html");
    for (int i = 0; i < 1000; i++)
        ALLOC(pool, 32 * KIB, PER_THREAD);
    test_on_threads(8, be_refused_and_read_the_dump, pool);
}

TEST_WITH(a_dump_that_cannot_be_written_is_an_error_and_hides_no_refusal, TEST_ALONE)
{
    forebay_pool *pool = NULL;
    test_enter_new_folder();
    CHECK_STATUS(forebay_pool_create("oom_dump=absent/oom.html", &pool), FOREBAY_E_IO);
    check_message("cannot write the dump file /*/absent/oom.html: No such file or directory");
    CHECK_STATUS(forebay_pool_create("oom_dump=.", &pool), FOREBAY_E_IO);
    check_message("*: Is a directory");

    pool = pool_new("limit=8MiB,oom_dump=/dev/full");
    CHECK_STATUS(try_alloc(pool, GIB, PER_THREAD), FOREBAY_E_OUT_OF_MEMORY);
    check_message("out of memory: * There is no dump: *No space left on device.");
    CHECK_STATUS(forebay_pool_dump(pool, "/dev/full"), FOREBAY_E_IO);
    CHECK_STATUS(forebay_pool_dump(pool, NULL), FOREBAY_E_INVALID);
    pool_end(pool);
}
