/* Sampling, and the estimates that are made from the samples. */
#include "tags/stacks.h"
#include "page/breakdown.h"
#include "rig.h"

static struct rankings rankings;

TEST_WITH(samples_follow_the_bytes_whatever_the_order_of_the_sizes, TEST_BARE)
{
    const uint64_t sizes[] = {MIB / 64, MIB / 2, MIB / 64, MIB};
    unsigned samples[COUNT_OF(sizes)] = {0};
    for (size_t i = 0; i < 6400 * COUNT_OF(sizes); i++)
        samples[i % COUNT_OF(sizes)] += stacks_sample(sizes[i % COUNT_OF(sizes)], MIB, NULL) != ID_NONE;
    CHECK(samples[0] > 90 && samples[0] < 110 && samples[2] > 90 && samples[2] < 110);
    CHECK(samples[1] > 3150 && samples[1] < 3250);
    CHECK_EQ(samples[3], 6400);
}

static struct holder holder_of(uint16_t label, uint16_t stack)
{
    for (size_t i = 0; i < rankings.counts[BY_STACK]; i++)
        if (rankings.of[BY_STACK][i].tag.label == label && rankings.of[BY_STACK][i].tag.stack == stack)
            return rankings.of[BY_STACK][i];
    return (struct holder){0};
}

static void add_many(struct breakdown *breakdown, struct tag tag, int count, uint64_t bytes)
{
    for (int i = 0; i < count; i++)
        breakdown_add(breakdown, tag, bytes);
}

TEST_WITH(unsampled_bytes_go_to_the_small_samples_of_their_own_label, TEST_BARE)
{
    struct breakdown breakdown = {.sample_bytes = MIB};
    add_many(&breakdown, (struct tag){.stack = 10}, 3, 8 * MIB);
    add_many(&breakdown, (struct tag){.stack = 11}, 10, MIB / 2); /* of 20 */
    add_many(&breakdown, (struct tag){.stack = 12}, 10, KIB);     /* of 10,240 */
    add_many(&breakdown, (struct tag){0}, 10, MIB / 2);
    add_many(&breakdown, (struct tag){0}, 10230, KIB);
    add_many(&breakdown, (struct tag){.label = 2, .stack = 12}, 1, KIB);
    add_many(&breakdown, (struct tag){.label = 2}, 100, MIB / 2);
    CHECK(breakdown_rank(&breakdown, &rankings));
    breakdown_clear(&breakdown);

    CHECK(holder_of(0, 10).bytes == 24 * MIB && !holder_of(0, 10).is_estimate);
    CHECK(holder_of(0, 11).blocks == 20 && holder_of(0, 12).blocks == 10240 && holder_of(0, 12).is_estimate);
    CHECK_EQ(holder_of(0, 11).bytes + holder_of(0, 12).bytes, 20 * MIB);
    CHECK_EQ(holder_of(0, 11).bytes / KIB, 10 * KIB);
    CHECK_LE(holder_of(2, 12).bytes, 2 * MIB); /* one sample cannot stand for 50 MiB */
    CHECK_EQ(holder_of(2, 12).bytes + holder_of(2, 0).bytes, 50 * MIB + KIB);
    CHECK(rankings.of[BY_LABEL][0].tag.label == 2 && rankings.of[BY_LABEL][1].blocks == 10263);
}

TEST_WITH(option_stacks_follows_the_limit_and_the_dump, TEST_BARE)
{
    static const struct {
        const char *text;
        uint64_t sample_bytes;
    } cases[] = {{"", 0},
                 {"stacks=on", 64 * MIB},
                 {"stacks=1,limit=2GiB", 2 * MIB},
                 {"stacks=all", 1},
                 {"stacks=1B", 1},
                 {"stacks=3 MiB", 3 * MIB},
                 {"oom_dump=a.html", 64 * MIB},
                 {"oom_dump=a.html,stacks=off", 0},
                 {"oom_dump=a.html,stacks=0B", 0}};
    static struct options options;
    static char text[OPTIONS_TEXT_BYTES];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        options_default(&options);
        CHECK_OK(options_parse(&options, cases[i].text));
        options_format(&options, text, sizeof text);
        options_default(&options);
        CHECK_OK(options_parse(&options, text));
        CHECK_EQ(options_sample_bytes(&options, 80 * GIB), cases[i].sample_bytes);
    }
    CHECK_STATUS(options_parse(&options, "stacks=5%"), FOREBAY_E_BAD_OPTION);
    CHECK_STATUS(options_parse(&options, "oom_dump=on"), FOREBAY_E_BAD_OPTION);
}

STATIC_INTERNER(numbers, 256);
static uint16_t ids[4][300];

static void add_the_same_numbers(int thread, void *unused)
{
    (void)unused;
    for (size_t i = 0; i < COUNT_OF(ids[0]); i++)
        ids[thread][i] = interner_add(&numbers, &i, sizeof i);
}

SIM_TEST(threads_that_intern_at_once_agree_and_keep_within_the_limit)
{
    test_on_threads(COUNT_OF(ids), add_the_same_numbers, NULL);
    for (size_t i = 0; i < 250; i++) {
        CHECK(ids[0][i] >= ID_FIRST && ids[0][i] == ids[1][i] && ids[0][i] == ids[2][i] &&
              ids[0][i] == ids[3][i]);
        CHECK_EQ(memcmp(interner_get(&numbers, ids[0][i])->bytes, &i, sizeof i), 0);
    }
    CHECK_EQ(ids[0][299], ID_OTHER);
}
