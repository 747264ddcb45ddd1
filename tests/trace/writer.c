/* What a pool with trace=FILE leaves in the file. */
#include "trace/writer.h"
#include "test.h"
#include "trace/file.h"
#include "trace/format.h"
#include "trace/steps.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Fails unless the log is whole and in an order that replays. */
static struct trace_totals totals_of(const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        FAIL("%s is not there", path);
    struct trace_steps *steps = trace_steps_open(file, NULL);
    CHECK(steps);
    struct trace_step step;
    enum trace_read read;
    for (uint64_t last_ns = 0; (read = trace_steps_next(steps, &step)) == TRACE_GOT; last_ns = step.time_ns)
        CHECK_GE(step.time_ns, last_ns);
    CHECK_EQ(read, TRACE_END);
    struct trace_totals totals = *trace_steps_totals(steps);
    CHECK_EQ(trace_reader_cut_line(trace_steps_reader(steps)), 0);
    CHECK_EQ(totals.unmatched_frees, 0);
    CHECK_EQ(totals.missing_frees, 0);
    trace_steps_close(steps);
    fclose(file);
    return totals;
}

static forebay_pool *new_pool(const char *options)
{
    forebay_pool *pool = NULL;
    CHECK_OK(forebay_pool_create(options, &pool));
    return pool;
}

static void churn(forebay_pool *pool, int pairs)
{
    for (int i = 0; i < pairs; i++) {
        void *ptr = NULL;
        CHECK_OK(forebay_alloc(pool, 1000, FOREBAY_STREAM_PER_THREAD, &ptr));
        CHECK_OK(forebay_free(pool, ptr, FOREBAY_STREAM_PER_THREAD));
    }
}

static pid_t run_in_child(void (*run)(void))
{
    int status = -1;
    pid_t child = fork();
    if (!child) {
        run();
        exit(EXIT_SUCCESS);
    }
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    return child;
}

SIM_TEST(each_kind_of_call_has_its_row)
{
    test_enter_new_folder();
    forebay_pool *pool = new_pool("trace=log.csv,limit=64MiB");
    CUstream stream = test_stream();
    void *first = NULL;
    void *ready = NULL;
    void *refused = NULL;
    CHECK_OK(forebay_alloc(pool, 1000, stream, &first));
    CHECK_OK(forebay_alloc_ready(pool, 7, 0, &ready));
    CHECK_STATUS(forebay_alloc(pool, GIB, NULL, &refused), FOREBAY_E_OUT_OF_MEMORY);
    CHECK_CONTAINS(test_contents("log.csv"), "allocate failure"); /* at once, since the program may abort */
    CHECK_STATUS(forebay_free(pool, (char *)first + 256, stream), FOREBAY_E_BAD_POINTER);
    CHECK_OK(forebay_free(pool, first, FOREBAY_STREAM_ORIGIN));
    CHECK_OK(forebay_free(pool, ready, FOREBAY_STREAM_PER_THREAD));
    CHECK_OK(forebay_pool_destroy(pool));

    char start[64];
    char wanted[1024];
    snprintf(start, sizeof start, "%d,[0-2][0-9]:[0-5][0-9]:[0-5][0-9].??????,", gettid());
    snprintf(wanted, sizeof wanted,
             "Thread,Time,Action,Pointer,Size,Stream,Location,Label,Stack,Options\n"
             "%sallocate,%p,1000,%p,device,,,device=0 limit=64MiB\n"
             "%sallocate,%p,7,0xfffffffffffffff1,device,,,\n"
             "%sallocate failure,0x0,1073741824,0x1,device,,,\n"
             "%sfree,%p,1000,0xfffffffffffffff0,device,,,\n"
             "%sfree,%p,7,0x2,device,,,\n",
             start, first, (void *)stream, start, ready, start, start, first, start, ready);
    if (fnmatch(wanted, test_contents("log.csv"), 0) != 0)
        FAIL("wrote:\n%swanted:\n%s", test_contents("log.csv"), wanted);
}

TEST_WITH(numbers_of_every_length_are_written_as_printf_would, TEST_BARE)
{
    uint64_t random = 1;
    for (unsigned i = 0; i < 6400; i++) {
        uint64_t value = test_random(&random) >> i % 64;
        static struct batch batch = {.count = 1};
        batch.entries[0] =
            (struct entry){value, value, value, value, (uint32_t)value, .action = TRACE_FAILURE};
        static struct written written;
        struct merge merge = {&(struct cursor){batch.entries, &batch}, 1, NULL, &written};
        uint64_t seconds = value / NS_PER_SECOND;
        char wanted[256];
        char text[TRACE_ROW_MOST_BYTES];
        int length = snprintf(wanted, sizeof wanted,
                              "%" PRIu64 ",%02d:%02d:%02d.%06d,allocate failure,0x%" PRIx64 ",%" PRIu64
                              ",0x%" PRIx64 ",device,,,\n",
                              value & UINT32_MAX, (int)(seconds / 3600 % 24), (int)(seconds / 60 % 60),
                              (int)(seconds % 60), (int)(value / 1000 % 1000000), value, value, value);
        CHECK_EQ(trace_format(&merge, text, sizeof text), length);
        CHECK_EQ(memcmp(text, wanted, (size_t)length), 0);
    }
}

enum { THREADS = 16, SWAPS = 2500 };
static _Atomic(void *) mailbox;

static void swap_blocks(int index, void *pool)
{
    for (int i = 0; i < SWAPS; i++) {
        void *ptr = NULL;
        CHECK_OK(forebay_alloc(pool, 256 + (size_t)index, FOREBAY_STREAM_PER_THREAD, &ptr));
        CHECK_OK(forebay_free(pool, atomic_exchange(&mailbox, ptr), FOREBAY_STREAM_PER_THREAD));
    }
}

SIM_TEST(blocks_passed_between_threads_are_logged_in_an_order_that_replays)
{
    test_enter_new_folder();
    forebay_pool *pool = new_pool("trace=log.csv");
    test_on_threads(THREADS, swap_blocks, pool);
    CHECK_OK(forebay_free(pool, mailbox, FOREBAY_STREAM_PER_THREAD));
    CHECK_OK(forebay_pool_destroy(pool));
    struct trace_totals totals = totals_of("log.csv");
    CHECK_EQ(totals.rows, 2 * THREADS * SWAPS);
    CHECK_EQ(totals.threads, THREADS + 1);
    CHECK_EQ(totals.live_blocks, 0);
}

static void take_turns(int index, void *writer)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool live;
    (void)index;
    for (int i = 0; i < SWAPS; i++) {
        pthread_mutex_lock(&lock);
        trace_write(writer, &(struct trace_call){
                                .action = live ? TRACE_FREE : TRACE_ALLOCATE, .pointer = 0x100, .bytes = 1});
        live = !live;
        pthread_mutex_unlock(&lock);
    }
}

SIM_TEST(more_threads_than_shards_keep_their_order)
{
    struct trace_writer *writer = NULL;
    test_enter_new_folder();
    CHECK_OK(trace_writer_open("log.csv", &writer));
    test_on_threads(40, take_turns, writer);
    trace_writer_close(writer);
    CHECK_EQ(totals_of("log.csv").rows, 40 * SWAPS);
}

#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__) /* which take too long over it */
enum { FLOOD_ROWS = 7000000 };
static _Atomic uint64_t flooded_rows;

/* Thread 1 reads the pipe, but only once thread 0 has come to a stop. */
static void flood_or_drain(int index, void *unused)
{
    (void)unused;
    if (index == 0) {
        struct trace_writer *writer = NULL;
        CHECK_OK(trace_writer_open("pipe", &writer));
        for (; flooded_rows < FLOOD_ROWS; flooded_rows++)
            trace_write(writer, &(struct trace_call){.action = TRACE_FREE, .pointer = 0, .bytes = 0});
        trace_writer_close(writer);
        return;
    }
    FILE *pipe = fopen("pipe", "r");
    CHECK(pipe);
    for (uint64_t seen = 0; !seen || seen != flooded_rows; test_sleep_ms(100))
        seen = flooded_rows;
    CHECK_LT(flooded_rows, FLOOD_ROWS);
    char line[TRACE_ROW_MOST_BYTES];
    for (int i = 0; i <= FLOOD_ROWS; i++)
        CHECK(fgets(line, sizeof line, pipe));
    fclose(pipe);
}

SIM_TEST(a_stalled_disk_holds_callers_up_and_loses_no_row)
{
    test_enter_new_folder();
    CHECK_EQ(mkfifo("pipe", 0600), 0);
    test_on_threads(2, flood_or_drain, NULL);
}
#endif

SIM_TEST(pools_of_one_process_share_one_file)
{
    test_enter_new_folder();
    forebay_pool *first = new_pool("trace=log.csv");
    forebay_pool *second = new_pool("trace=./log.csv");
    churn(first, 1);
    churn(second, 2);
    CHECK_OK(forebay_pool_destroy(first));
    CHECK_OK(forebay_pool_destroy(second));
    forebay_pool *later = new_pool("trace=log.csv");
    churn(later, 4);
    CHECK_OK(forebay_pool_destroy(later));
    CHECK_EQ(totals_of("log.csv").allocations, 7);
    CHECK(!strstr(test_contents("log.csv") + 1, "Thread"));
}

SIM_TEST(rows_reach_the_file_while_the_program_is_idle)
{
    test_enter_new_folder();
    forebay_pool *pool = new_pool("trace=log.csv");
    churn(pool, 1);
    for (int i = 0; i < 1000 && !strstr(test_contents("log.csv"), "free"); i++)
        test_sleep_ms(10);
    CHECK_CONTAINS(test_contents("log.csv"), "free");
    CHECK_OK(forebay_pool_destroy(pool));
}

static struct trace_writer *open_writer;

static void write_late(void)
{
    trace_write(open_writer, &(struct trace_call){.action = TRACE_FREE, .pointer = 0x100, .bytes = 1});
}

static void exit_with_rows_buffered(void)
{
    atexit(write_late); /* runs after the writer's own handler */
    CHECK_OK(trace_writer_open("log.csv", &open_writer));
    trace_write(open_writer, &(struct trace_call){.action = TRACE_ALLOCATE, .pointer = 0x100, .bytes = 1});
}

static void exit_with_a_pool(void)
{
    test_use_device(0);
    churn(new_pool("trace=log.csv"), 3);
}

TEST_WITH(a_trace_is_complete_at_exit, TEST_BARE | TEST_SIM_ONLY)
{
    test_enter_new_folder();
    run_in_child(exit_with_a_pool);
    CHECK_EQ(totals_of("log.csv").rows, 6);
    run_in_child(exit_with_rows_buffered);
    CHECK_EQ(totals_of("log.csv").rows, 2);
}

static const char *child_name(pid_t child)
{
    static char name[64];
    snprintf(name, sizeof name, "log.%d.csv", child);
    return name;
}

TEST_WITH(a_child_leaves_its_parents_file_alone, TEST_BARE | TEST_SIM_ONLY)
{
    struct trace_writer *writer = NULL;
    test_enter_new_folder();
    CHECK_OK(trace_writer_open("log.csv", &writer));
    trace_write(writer, &(struct trace_call){.action = TRACE_ALLOCATE, .pointer = 0x100, .bytes = 1});
    trace_writer_close(writer);
    pid_t child = run_in_child(exit_with_a_pool);
    CHECK_EQ(totals_of(child_name(child)).rows, 6);
    CHECK_EQ(totals_of("log.csv").rows, 1);
}

TEST_WITH(a_forked_child_does_not_write_its_parents_rows_again, TEST_BARE | TEST_SIM_ONLY)
{
    test_enter_new_folder();
    CHECK_OK(trace_writer_open("log.csv", &open_writer));
    test_sleep_ms(200); /* a fork while the writer's thread starts can inherit ASan's allocator locked */
    trace_write(open_writer, &(struct trace_call){.action = TRACE_ALLOCATE, .pointer = 0x100, .bytes = 1});
    run_in_child(write_late);
    trace_writer_close(open_writer);
    CHECK_EQ(totals_of("log.csv").rows, 1);
}

TEST_WITH(children_in_turn_keep_their_files_under_a_launcher, TEST_BARE | TEST_SIM_ONLY)
{
    test_enter_new_folder();
    setenv(TRACE_KEEP_VARIABLE, "1", 1);
    run_in_child(exit_with_a_pool);
    pid_t second = run_in_child(exit_with_rows_buffered);
    CHECK_EQ(totals_of("log.csv").rows, 6);
    CHECK_EQ(totals_of(child_name(second)).rows, 2);
}

SIM_TEST(a_name_may_hold_the_process_id)
{
    test_enter_new_folder();
    CHECK_OK(forebay_pool_destroy(new_pool("trace=log.%p.csv")));
    CHECK_EQ(totals_of(child_name(getpid())).rows, 0);
}

/* A size limit stands in for a disk that fills in the middle of a row. */
TEST_EACH(a_full_disk_stops_the_trace_and_not_the_program, TEST_SIM_ONLY, 2)
{
    test_enter_new_folder();
    int saved_stderr = dup(STDERR_FILENO);
    FILE *messages = fopen("messages", "w");
    CHECK(messages && dup2(fileno(messages), STDERR_FILENO) >= 0);
    CHECK_EQ(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100001, 100001}), 0);
    forebay_pool *pool = new_pool(test_variant ? "trace=/dev/full" : "trace=log.csv");
    churn(pool, 10000);
    CHECK_OK(forebay_pool_destroy(pool));
    dup2(saved_stderr, STDERR_FILENO);
    fclose(messages);

    const char *message = test_contents("messages");
    CHECK_CONTAINS(message, test_variant ? "/dev/full stops here: No space" : "log.csv stops here");
    CHECK_EQ(strchr(message, '\n')[1], '\0');
    if (!test_variant)
        CHECK_GT(totals_of("log.csv").rows, 1000);
}

SIM_TEST(a_file_that_cannot_be_opened_is_an_error)
{
    forebay_pool *pool = NULL;
    test_enter_new_folder();
    CHECK_STATUS(forebay_pool_create("trace=absent/log.csv", &pool), FOREBAY_E_IO);
    CHECK_CONTAINS(forebay_last_error(), "absent/log.csv: No such file");
}
