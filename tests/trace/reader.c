/* Every spelling of a log gives the clean one's steps, or a message with the line and the cause. */
#include "test.h"
#include "trace/containers.h"
#include "trace/steps.h"

#include <inttypes.h>
#include <stdlib.h>

#define READER_TEST(name) TEST_WITH(name, TEST_BARE)

struct reading {
    char steps[512]; /* or the message */
    struct trace_totals totals;
    uint64_t cut_line;
    struct trace_skipped skipped;
    uint64_t last_ns;
};

/* A step is written as action, slot, bytes, thread and kind of stream: "a0:1024:0L". */
static struct reading read_bytes(const char *text, size_t length)
{
    struct reading reading = {0};
    FILE *file = tmpfile();
    CHECK(file && fwrite(text, 1, length, file) == length);
    rewind(file);
    struct trace_steps *steps = trace_steps_open(file, NULL);
    enum trace_read read = TRACE_BAD;
    struct trace_step step;
    while (steps && (read = trace_steps_next(steps, &step)) == TRACE_GOT) {
        size_t used = strlen(reading.steps);
        snprintf(reading.steps + used, sizeof reading.steps - used, "%c%d:%" PRIu64 ":%" PRIu32 "%c ",
                 "afx"[step.action], (int)step.slot, step.bytes, step.thread,
                 "?LPE"[min_u64(step.handle, 3)]);
        reading.last_ns = step.time_ns;
    }
    if (read == TRACE_BAD) {
        snprintf(reading.steps, sizeof reading.steps, "%s", forebay_last_error());
    } else {
        reading.totals = *trace_steps_totals(steps);
        reading.skipped = trace_reader_skipped(trace_steps_reader(steps));
        reading.cut_line = trace_reader_cut_line(trace_steps_reader(steps));
    }
    trace_steps_close(steps);
    fclose(file);
    return reading;
}

static struct reading read_text(const char *text)
{
    return read_bytes(text, strlen(text));
}

static void check_steps(const char *text, const char *wanted)
{
    struct reading reading = read_text(text);
    if (strcmp(reading.steps, wanted) != 0)
        FAIL("read '%s', not '%s', from:\n%s", reading.steps, wanted, text);
}

static void check_refused(const char *text, const char *message)
{
    struct reading reading = read_text(text);
    CHECK_CONTAINS(reading.steps, message);
}

#define ROW_1 "7,10:00:00.000001,allocate,0x7f00,1048576,0x1"
#define ROW_2 "8,10:00:00.000002,allocate,0x7fa0,1024,0x2"
#define ROW_3 "7,10:00:00.000003,free,0x7f00,1048576,0x55aa"
#define CLEAN TRACE_HEADER ROW_1 "\n" ROW_2 "\n" ROW_3 "\n"
#define CLEAN_STEPS "a0:1048576:0L a1:1024:1P f0:1048576:0E "

READER_TEST(every_rmm_version_is_read)
{
    check_steps(CLEAN, CLEAN_STEPS);
    check_steps(TRACE_HEADER "7,10:00:00.000001,allocate,0x7f00,1048576,0\n"
                             "8,10:00:00.000002,allocate failure,(nil),99,0x2\n"
                             "8,10:00:00.000002,allocate failure,0x0,98,0x0\n"
                             "8,10:00:00.000002,allocate,(nil),0,0x2\n"
                             "8,10:00:00.000002,free,(nil),0,0x2\n",
                "a0:1048576:0L x-1:99:1P x-1:98:1L a-1:0:1P ");
    check_steps(TRACE_HEADER "7,10:00:00.000001,allocate,7f00,1048576,0\n"
                             "8,10:00:00.000002,allocate,7fa0,1024,2\n"
                             "7,10:00:00.000003,free,7f00,1048576,55aa\n",
                CLEAN_STEPS);
    check_steps("Time,Action,Pointer,Size,Stream\n"
                "10:00:00:000001,allocate,0x7f00,64,0\n"
                "10:00:00:000002,free,0x7f00,64,94558143235088\n",
                "a0:64:0L f0:64:0E ");
    check_steps("Event Type,Device ID,Address,Stream,Size (bytes),Free Memory,Total Memory,Current Allocs,"
                "Start,End,Elapsed,Location\n"
                "Alloc,0,0x7f00,0,80,0,0,1,1.5,1.6,0.1,a.py:1\n"
                "Free,0,0x7f00,0,0,0,0,0,1.7,1.8,0.1,a.py:2\n",
                "a0:80:0L f0:80:0L ");
}

READER_TEST(a_saved_copy_reads_as_the_clean_log)
{
    static const char *const copies[] = {
        "\xEF\xBB\xBF" CLEAN,
        "Thread,Time,Action,Pointer,Size,Stream\r\n" ROW_1 "\r\n" ROW_2 "\r\n" ROW_3 "\r\n",
        "Thread,Time,Action,Pointer,Size,Stream\r" ROW_1 "\r" ROW_2 "\r" ROW_3 "\r",
        TRACE_HEADER ROW_1 "\n" ROW_2 "\n" ROW_3,
        "Tuesday's \"big run, size and action\n,,,,,\n\n" CLEAN,
        TRACE_HEADER "\n" ROW_1 "\n,,,,,\n  \n" ROW_2 ",,\n" TRACE_HEADER ROW_3 "\n\n",
        "\"Thread\",\"Time\",\"Action\",\"Pointer\",\"Size\",\"Stream\"\n"
        "\"7\",\"10:00:00.000001\",\"allocate\",\"0x7f00\",\"1,048,576\",\"0x1\"\n"
        "\"8\", \"10:00:00.000002\", \"allocate\", \"0x7fa0\", \"1024.0\", \"0x2\"\n" ROW_3 "\n",
        "sep=;\nSTREAM;size;Note;ACTION;pointer;thread\n"
        "0x1;1.048.576;\"a;\"\"b\"\"\nc\";Allocate;0X7F00;7\n0x2;1\xC2\xA0"
        "024;;ALLOCATE;0x7fa0;8\n0x55aa;1048576,00;5\" disk;free;0x7f00;7\n",
        "\tThread\tTime\tAction\tPointer\tSize\tStream\n0\t7\t00:00.0\tallocate\t0x7f00\t1048576\t0x1\n"
        "1\t8\t\tallocate \t 0x7fa0\t1.02400E+03\t0x2\n2\t7\tnoon\tfree\t0x7f00\t1048576\t0x55aa\n",
        TRACE_HEADER "7,09:59:59.000000,free,0x9900,512,0x1\n" ROW_1 "\n" ROW_2 "\n" ROW_3 "\n",
    };
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        check_steps(copies[i], CLEAN_STEPS);
}

READER_TEST(a_log_cut_anywhere_keeps_its_whole_rows)
{
    static const char text[] = CLEAN "8,10:00:00.000004,allocate,0x7fb0,4096,0x2";
    size_t stream_at = strlen(text) - strlen("0x2");
    for (size_t length = strlen(CLEAN) + 1; length <= stream_at; length++) {
        struct reading reading = read_bytes(text, length);
        CHECK_EQ(reading.cut_line, 5);
        CHECK_EQ(reading.totals.rows, 3);
    }
    check_refused(CLEAN "8,10:00:00.000004,allocate,0x7fb0,many,0x2", "line 5: bad Size 'many'");
}

READER_TEST(a_bad_log_is_refused_with_line_and_cause)
{
    static const char *const cases[][2] = {
        {"", "the file is empty"},
        {"Dear diary\n", "line 1: no header or row"},
        {"7,allocate,0x1,1,0\n", "this row has 5 (with no header, the columns must be Thread,Time,"},
        {"Thread,Time,Action,Pointer,Stream,Bytes\n7,0,allocate,0x1,2,64\n",
         "line 1: the header has no Size column"},
        {"\nThread,Time,Action,Pointer,Stream\n", "line 2: the header has no Size column"},
        {"Action,Pointer,Size,size,Stream\n", "line 1: the header has two Size columns"},
        {CLEAN "7,0,allocate,0x1\n", "line 5: the header has 6 fields, and this row has 4"},
        {CLEAN "7,0,allocate,0x1,1,024,0x1\n", "line 5: the header has 6 fields, and this row has 7"},
        {CLEAN "\r\n7,0,steal,0x1,1,0\n", "line 6: bad Action 'steal'"},
        {CLEAN "7,0,allocate,0xzz,1,0\n", "bad Pointer '0xzz': it is not a hexadecimal number"},
        {CLEAN "7,0,allocate,0x10000000000000000,1,0\n", "it is too large"},
        {CLEAN "7,0,allocate,0x1,-5,0\n", "bad Size '-5'"},
        {CLEAN "7,0,allocate,0x1,,0\n", "bad Size '': it is empty"},
        {CLEAN "7,0,allocate,0x1,1.5,0\n", "bad Size '1.5': it is not a whole number"},
        {CLEAN "7,0,allocate,0x1,512.000,0\n", "may be thousands or decimals"},
        {CLEAN "7,0,allocate,0x1,1.05E+06,0\n", "bad Size '1.05E+06': it has been rounded"},
        {CLEAN "7,0,allocate,0x1,1,9.45581E+13\n", "bad Stream '9.45581E+13': it has been rounded"},
        {CLEAN "7,0,allocate,0x1,18446744073709551616,0\n", "it is too large"},
        {CLEAN "7,0,allocate,0x1,18446744073709551615,0\n", "line 5: with Size 18446744073709551615"},
        {CLEAN "\033[2J,0,allocate,0x1,1,0\n", "bad Thread '?[2J'"},
        {CLEAN "7,0,\"allocate,0x1,1,0\n" ROW_1 "\n", "line 5: a quote is not closed"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_refused(cases[i][0], cases[i][1]);
    struct reading wide = read_bytes("\xFF\xFET\0h\0r\0", 8);
    CHECK_CONTAINS(wide.steps, "UTF-16");
}

#define MESSAGE "25/03/11 08:15:42 INFO TaskRunner: Finished stage 3.0, 2048 bytes sent\n"

READER_TEST(rows_are_read_among_other_text_with_or_without_a_header)
{
    static const char *const others[] = {
        MESSAGE,
        "2025-03-11 08:15:42,113 WARN Store: spilled buffers 1, 2, 3, 4, 5, 6\n",
        "INFO Memory: total, used, free, reserved\n",
        "INFO Plan: Project [action, size, name]\n+- Filter (size > 0)\n",
        "\tat com.example.Table.allocate(Table.java:88)\n",
        "INFO Conf: keys=a,\"unclosed\n",
        "INFO Scan: a,b,c,d,e,f\n",
        "[GC pause (young) 120M->30M(512M), 0.0123 secs]\r\n",
    };
    for (size_t i = 0; i < 2 * COUNT_OF(others); i++) {
        char text[1024];
        const char *other = others[i / 2];
        uint64_t lines = strchr(other, '\n')[1] ? 2 : 1;
        snprintf(text, sizeof text, "\n%s%s" ROW_1 "\n%s" ROW_2 "\n\n%s" ROW_3 "\n%s", other,
                 i % 2 ? TRACE_HEADER : "", other, other, other);
        check_steps(text, CLEAN_STEPS);
        CHECK_EQ(read_text(text).skipped.lines, 4 * lines);
        CHECK_EQ(read_text(text).skipped.first_line, 2);
    }
    check_steps("\xEF\xBB\xBF" ROW_1 "\r\n" ROW_2 "\r\n" CLEAN,
                "a0:1048576:0L a1:1024:1P f0:1048576:0L a0:1048576:0L f1:1024:1P a1:1024:1P f0:1048576:0E ");
    check_steps("7;10:00:00,5;allocate;0x7f00;64;0x1\n", "a0:64:0L ");
    CHECK_EQ(read_text(CLEAN "\n,,,,,\n" TRACE_HEADER).skipped.lines, 0);
    CHECK_EQ(read_text(CLEAN "INFO Shutting down").skipped.lines, 1);
}

READER_TEST(other_text_may_be_of_any_length)
{
    static char text[2 * MIB];
    char *end = text;
    for (int i = 0; i < 3000; i++)
        end = stpcpy(end, MESSAGE);
    end = stpcpy((char *)memset(end, 'x', 300 * KIB) + 300 * KIB, "\n" TRACE_HEADER ROW_1 "\n");
    end = (char *)memset(end, 'x', 300 * KIB) + 300 * KIB;
    stpcpy(end, "\n" ROW_2 "\n" ROW_3 "\n");
    check_steps(text, CLEAN_STEPS);
    CHECK_EQ(read_text(text).skipped.lines, 3002);
    stpcpy(end, ROW_2 "\n");
    check_refused(text, "line 3004 is longer than 64 KiB");
}

static void check_damaged(const char *line)
{
    char text[1024];
    snprintf(text, sizeof text, CLEAN MESSAGE "%s\n" ROW_1 "\n", line);
    check_refused(text, "line 6: ");
    snprintf(text, sizeof text, MESSAGE "%s\n" ROW_1 "\n", line);
    check_refused(text, "line 2: ");
}

READER_TEST(a_damaged_row_is_never_skipped_as_other_text)
{
    static const char row[] = ROW_2;
    char line[256];
    check_damaged("INFO Store: a, b, c" ROW_2);
    check_damaged("executor-1.log:" ROW_2);
    check_damaged("8;10:00:00;allocate;0x7fa0;many;0x2");
    check_damaged("eight,10:00:00,steal,0x7fa0,1024,0x2");
    for (int length = 2; length < (int)strlen(row); length++) { /* another writer broke into the row */
        snprintf(line, sizeof line, "%.*s25/03/11 08:15:42 INFO Done", length, row);
        check_damaged(line);
    }
    for (const char *rest = row + 2; rest <= strstr(row, "0x"); rest++)
        check_damaged(rest);
    check_refused(CLEAN "8;10:00:00;allocate;0x7fa0;1024;0x2\n", "line 5: ");
    struct reading zeros = read_bytes(CLEAN "\0\0\0\n", sizeof CLEAN + 3);
    CHECK_CONTAINS(zeros.steps, "line 5: it holds zero bytes");
}

READER_TEST(a_line_may_have_64_kib_and_no_more)
{
    static char text[MIB];
    size_t header_bytes = strlen(TRACE_HEADER);
    memset(text, ' ', sizeof text);
    memcpy(text, TRACE_HEADER ROW_1, sizeof TRACE_HEADER ROW_1 - 1);
    CHECK_EQ(read_bytes(text, header_bytes + 64 * KIB).totals.rows, 1);
    struct reading longer = read_bytes(text, header_bytes + 64 * KIB + 1);
    CHECK_CONTAINS(longer.steps, "line 2 is longer than 64 KiB");

    FILE *endless = fopen("/dev/zero", "r");
    CHECK(endless && !trace_steps_open(endless, NULL));
    CHECK_CONTAINS(forebay_last_error(), "line 1 is longer than 64 KiB");
    fclose(endless);
}

READER_TEST(a_pointer_allocated_twice_is_freed_between)
{
    struct reading reading = read_text(CLEAN ROW_2 "\n" ROW_3 "\n");
    CHECK_CONTAINS(reading.steps, CLEAN_STEPS "f1:1024:1P a1:1024:1P ");
    CHECK_EQ(reading.totals.missing_frees, 1);
    CHECK_EQ(reading.totals.unmatched_frees, 1);
    CHECK_EQ(reading.totals.live_bytes, 1024);
    CHECK_EQ(reading.totals.slots, 2);
}

READER_TEST(time_runs_on_past_midnight)
{
    CHECK_EQ(
        read_text(TRACE_HEADER "7,23:59:59.5,allocate,0x1,1,0\n7,00:00:01:250000,free,0x1,1,0\n").last_ns,
        NS_PER_DAY + 1250000000);
    CHECK_EQ(read_text(TRACE_HEADER "7,1:00:00 PM,allocate,0x1,1,0\n").last_ns, 46800 * NS_PER_SECOND);
    CHECK_EQ(read_text(TRACE_HEADER "7,teatime,allocate,0x1,1,0\n").last_ns, TRACE_NO_TIME);
}

READER_TEST(the_keymap_agrees_with_an_array)
{
    static bool present[4096];
    struct keymap map = {0};
    uint64_t random = 1;
    for (int i = 0; i < 200000; i++) {
        uint32_t index = test_random(&random) % COUNT_OF(present);
        struct keymap_entry *entry = keymap_find(&map, index * GIB);
        CHECK_EQ(entry && entry->value == index, present[index]);
        if (entry)
            keymap_remove(&map, entry);
        else
            CHECK(keymap_add(&map, index * GIB, index));
        present[index] = !entry;
    }
    free(map.entries);
}
