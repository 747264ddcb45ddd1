/* Labels, stacks and options on their way through a trace. */
#include "rig.h"
#include "tags/stacks.h"
#include "trace/steps.h"

struct reading {
    struct trace_texts *texts;
    struct tag tags[16]; /* of each step */
    size_t count;
};

static struct reading read_log(const char *text)
{
    struct reading reading = {.texts = trace_texts_create()};
    FILE *file = fmemopen((void *)text, strlen(text), "r");
    struct trace_steps *steps = trace_steps_open(file, reading.texts);
    struct trace_step step;
    enum trace_read read = TRACE_BAD;
    while (steps && (read = trace_steps_next(steps, &step)) == TRACE_GOT &&
           reading.count < COUNT_OF(reading.tags))
        reading.tags[reading.count++] = step.tag;
    if (read != TRACE_END)
        FAIL("%s", forebay_last_error());
    trace_steps_close(steps);
    fclose(file);
    return reading;
}

#define CHECK_TEXT(found, wanted) \
    (strcmp(found, wanted) == 0 ? (void)0 : FAIL("'%s' is not '%s'", found, wanted))

SIM_TEST(a_label_stays_one_field_of_text_and_a_stack_is_spelt_out_once)
{
    const char *label = "=cmd|' /C x'!A1,\"q\";\t%41\r\né ";
    const char *changes[] = {"", "", "limit=1GiB"};
    test_enter_new_folder();
    forebay_pool *pool = pool_new("trace=log.csv,limit=50%,stacks=all,headroom=10%");
    CHECK_OK(forebay_label_push(label));
    for (volatile int i = 0; i < 3; i++) {
        CHECK_OK(forebay_pool_configure(pool, changes[i]));
        FREE(pool, ALLOC(pool, 1000, PER_THREAD), PER_THREAD);
    }
    pool_end(pool);

    const char *log = test_contents("log.csv");
    size_t commas = 0;
    for (const char *at = log; *at; at++)
        commas += *at == ',';
    CHECK_EQ(commas, 7 * 9);
    CHECK_CONTAINS(log, ",device,/=cmd%7C' /C x'!A1%2C%22q%22%3B%09%2541%0D%0A%C3%A9%20,");
    CHECK(!strstr(strstr(log, ",free,"), "=-") && !strstr(strstr(log, ",free,"), "=*"));
    CHECK_CONTAINS(log, ",device=0 limit=1GiB headroom=10%25 stacks=all\n");

    struct reading reading = read_log(log);
    CHECK_EQ(reading.count, 6);
    for (size_t i = 0; i < reading.count; i++) {
        CHECK_TEXT(trace_texts_label(reading.texts, reading.tags[i].label), label);
        CHECK_CONTAINS(trace_texts_stack(reading.texts, reading.tags[i].stack), "*");
    }
    CHECK_TEXT(trace_texts_options(reading.texts), "device=0 limit=40GiB headroom=10% stacks=all");
    CHECK_EQ(trace_texts_sample_bytes(reading.texts), 1);
    trace_texts_destroy(reading.texts);
}

TEST_WITH(joined_logs_may_give_a_stacks_number_out_again, TEST_BARE)
{
    struct reading reading =
        read_log("1,10:00:00.0,allocate,0x1,1,0x2,device,,7,\n" /* its text was cut away */
                 "1,10:00:00.0,allocate,0x2,1,0x2,device,,7=*first,\n" TRACE_FULL_HEADER
                 "1,10:00:00.0,allocate,0x3,1,0x2,device,,7=*second,\n"
                 "1,10:00:00.0,allocate,0x4,1,0x2,device,,7,\n"
                 "1,10:00:00.0,free,0x2,1,0x2,device,,,\n"
                 "1,10:00:00.0,allocate,0x5,1,0x2,device,,99999999999999999999999=*x,\n");
    const char *wanted[] = {"", "*first", "*second", "*second", "*first", ""};
    CHECK_EQ(reading.count, COUNT_OF(wanted));
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        CHECK_TEXT(trace_texts_stack(reading.texts, reading.tags[i].stack), wanted[i]);
    trace_texts_destroy(reading.texts);
}

TEST_WITH(a_users_own_columns_of_the_same_names_are_ignored, TEST_BARE)
{
    struct reading reading = read_log("Label,Action,Pointer,Size,Stream,Stack,Options,Label\n"
                                      "mine,allocate,0x1,1,0x2,3 deep,limit=1GiB,again\n");
    CHECK(reading.count == 1 && !reading.tags[0].label && !reading.tags[0].stack);
    CHECK_TEXT(trace_texts_options(reading.texts), "");
    trace_texts_destroy(reading.texts);
}
