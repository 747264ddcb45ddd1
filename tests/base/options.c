/* Options as people type them: each spelling gives the clean one's result, or a message with the cause. */
#include "base/options.h"
#include "test.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#define PLAIN_TEST(name) TEST_WITH(name, TEST_BARE)

struct formatted {
    char text[10000];
};

static struct options parsed(const char *text)
{
    struct options options;
    options_default(&options);
    if (options_parse(&options, text))
        FAIL("'%s' was refused: %s", text, forebay_last_error());
    return options;
}

static struct formatted formatted(struct options options)
{
    struct formatted result;
    CHECK_LT(options_format(&options, result.text, sizeof result.text), sizeof result.text);
    return result;
}

static void check_same(const char *typed, const char *clean)
{
    if (strcmp(formatted(parsed(typed)).text, formatted(parsed(clean)).text) != 0)
        FAIL("'%s' gave %s, unlike '%s'", typed, formatted(parsed(typed)).text, clean);
}

static void check_refused(const char *text, const char *cause)
{
    struct options options = parsed("limit=3GiB");
    if (options_parse(&options, text) != FOREBAY_E_BAD_OPTION)
        FAIL("'%s' was accepted", text);
    CHECK_CONTAINS(forebay_last_error(), cause);
    CHECK(strcmp(formatted(options).text, formatted(parsed("limit=3GiB")).text) == 0);
}

PLAIN_TEST(every_option_reaches_its_field)
{
    struct options options =
        parsed("device=3,context=current,backing=pinned,initial=1MiB,limit=80%,headroom=150%,"
               "release_threshold=0,page_size=4MiB,fence=never,checks=off,peers=1+5,exportable=on,rdma=on,"
               "decompress=on,fail_nth=7,debug=on,trace=a.csv,mode=fast,cache_limit=2GiB,summary=on");
    CHECK(options.device == 3 && options.context == CONTEXT_CURRENT);
    CHECK(options.backing == FOREBAY_BACKING_PINNED && options.fence == FENCE_NEVER);
    CHECK_EQ(option_size_bytes(options.initial, 1000, 9), MIB);
    CHECK_EQ(option_size_bytes(options.limit, 1000, 9), 800);
    CHECK_EQ(option_size_bytes(options.headroom, 1000, 9), 1500);
    CHECK_EQ(option_size_bytes(options.release_threshold, 1000, 9), 0);
    CHECK_EQ(option_size_bytes(options.page_size, 1000, 9), 4 * MIB);
    CHECK_EQ(option_size_bytes(options.cache_limit, 1000, 9), 2 * GIB);
    CHECK_EQ(option_size_bytes(parsed("").limit, 1000, 9), 9);
    CHECK(!options.checks && options.exportable && options.rdma && options.decompress && options.debug);
    CHECK(options.peers == 0x22 && options.fail_nth == 7 && options.mode == MODE_FAST && options.summary);
    CHECK(strcmp(options.trace, "a.csv") == 0);
}

PLAIN_TEST(the_tables_defaults_are_the_real_ones)
{
    char text[64];
    for (size_t i = 0; options_info(i); i++) {
        snprintf(text, sizeof text, "%s=%s", options_info(i)->name, options_info(i)->default_value);
        check_same(text, NULL);
    }
}

PLAIN_TEST(sizes_are_exact_in_every_spelling)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } sizes[] = {{"8GiB", 8 * GIB},
                 {"8 gb", 8 * GIB},
                 {"8G", 8 * GIB},
                 {"8Gi", 8 * GIB},
                 {"8589934592", 8 * GIB},
                 {"8_589_934_592 bytes", 8 * GIB},
                 {"8589934592.0", 8 * GIB},
                 {"8589934592.85", 8 * GIB}, /* a share of the device, worked out by a script */
                 {"1.5G", 1536 * MIB},
                 {".5 TB", 512 * GIB},
                 {"0.1K", 102},
                 {"8e9", 8000000000},
                 {"1e+16", 10000000000000000},
                 {"25e-1 MiB", 2560 * KIB},
                 {"9007199254740993", 9007199254740993},
                 {"1.50000000000000000000000000001G", 1536 * MIB},
                 {"000000000000000000000000512m", 512 * MIB},
                 {"8\xC2\xA0GiB", 8 * GIB}};
    char text[128];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        snprintf(text, sizeof text, "limit=%s", sizes[i].text);
        CHECK_EQ(parsed(text).limit.bytes, sizes[i].bytes);
    }
    CHECK_EQ(option_size_bytes(parsed("limit=12.5 %").limit, 80 * GIB, 0), 10 * GIB);
}

PLAIN_TEST(untidy_lists_mean_what_the_clean_one_does)
{
    static const char *const lists[] = {" release_threshold = 1 GiB , debug = on , ",
                                        "RELEASE_THRESHOLD=1GIB,Debug=TRUE",
                                        "release-threshold=1G,,debug=1,",
                                        "release_threshold=1G; debug=yes;",
                                        "release_threshold=1 G debug=on",
                                        "release_threshold=1G debug",
                                        "release_threshold:1G,debug:True",
                                        "--release-threshold=1G --debug",
                                        "\"release_threshold=1G,debug=on\"",
                                        "'release_threshold=\"1G\"', 'debug=on'",
                                        "\"release_threshold\": \"1G\", debug='on'",
                                        "\xEF\xBB\xBFrelease_threshold=1G\r\ndebug=on\r\n",
                                        "debug=off,release_threshold=1G,debug=on",
                                        "release_threshold=\xE2\x80\x9C 1G\xE2\x80\x9D,\tdebug=on"};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        check_same(lists[i], "release_threshold=1GiB,debug=on");
    check_same("peers=1, 2,device=0", "peers=1+2,device=0");
    check_same("device=2,device=-1,limit=1G,limit=None", "");
}

PLAIN_TEST(a_trace_path_is_kept_as_typed)
{
    static const char *const paths[][2] = {{"trace=\"a,b; c=d.csv\",debug", "a,b; c=d.csv"},
                                           {"trace= My Runs/debug log.CSV ,debug", "My Runs/debug log.CSV"},
                                           {"trace=run:1/n=2.csv limit=1G", "run:1/n=2.csv"},
                                           {"trace=it's.csv", "it's.csv"},
                                           {"trace='it''s \"x\"'", "it's \"x\""},
                                           {"trace=~/t.csv", "/home/u/t.csv"},
                                           {"trace='none'", "none"},
                                           {"trace=x,trace=off", ""},
                                           {"trace=x,trace=", ""}};
    setenv("HOME", "/home/u", 1);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct options options = parsed(paths[i][0]);
        if (strcmp(options.trace, paths[i][1]) != 0)
            FAIL("%s gave '%s'", paths[i][0], options.trace);
        CHECK(strcmp(parsed(formatted(options).text).trace, paths[i][1]) == 0);
    }
}

PLAIN_TEST(bad_options_name_their_cause_and_change_nothing)
{
    static const char *const cases[][2] = {{"debug=on,limit=1,5G", "decimal point"},
                                           {"limit=1,000,000", "group thousands"},
                                           {"limit='1,5 GiB'", "decimal point"},
                                           {"limit=1 000 000", "grouped only by _"},
                                           {"limit=1.000.000", "grouped only by _"},
                                           {"limit=0.8", "needs a unit"},
                                           {"limit=1.0", "needs a unit"},
                                           {"limit=8 gigs", "unit"},
                                           {"limit=0x100", "unit"},
                                           {"limit=-1G", "negative"},
                                           {"limit=nan", "not a number"},
                                           {"limit=0", "refuse every allocation"},
                                           {"limit=0%", "refuse every allocation"},
                                           {"limit=101%", "more than the whole device"},
                                           {"limit=18446744073709551617", "too large"},
                                           {"limit=16777216T", "too large"},
                                           {"limit=1e99999999999999999999", "too large"},
                                           {"limit=", "no value"},
                                           {"limit 8G", "needs a value"},
                                           {"headroom=none", "0 or no bound"},
                                           {"page_size=3MiB", "power of two"},
                                           {"page_size=1MiB", "power of two"},
                                           {"device=4294967296", "too large"},
                                           {"device=0.5", "whole number"},
                                           {"peers=64", "too large"},
                                           {"peers=1+", "not a number"},
                                           {"debug=maybe", "neither on nor off"},
                                           {"backing=vmm", "virtual|plain|pinned|managed"},
                                           {"limt=1G", "did you mean 'limit'?"},
                                           {"pagesize=2M", "did you mean 'page_size'?"},
                                           {"initial_pool_size=1G", "did you mean 'initial'?"},
                                           {"colour=red", "unknown option 'colour'; write"},
                                           {"=1", "no option name"},
                                           {"trace=a,b.csv", "in quotes"},
                                           {"trace=on", "name of a file"},
                                           {"trace=\"a.csv", "never closed"},
                                           {"%s%n=1", "'%s%n'"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_refused(cases[i][0], cases[i][1]);
}

PLAIN_TEST(overlong_text_is_refused)
{
    static char text[70000] = "trace=";
    memset(text + 6, 'x', 4095);
    CHECK_EQ(strlen(parsed(text).trace), 4095);
    text[6 + 4095] = 'x';
    check_refused(text, "longer than 4,095 bytes");
    memset(text, ',', sizeof text - 1);
    check_refused(text, "longer than 64 KiB");
}

PLAIN_TEST(formatted_options_read_back_the_same)
{
    static const char *const lists[] = {"", "limit=33.3%,headroom=0.000001%,initial=1025,peers=all,device=7",
                                        "peers=0+63,fail_nth=12,backing=managed,page_size=1G,checks=off"};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        check_same(formatted(parsed(lists[i])).text, lists[i]);
    struct options options = parsed("limit=33.3%,initial=1.5G");
    CHECK_CONTAINS(formatted(options).text, "initial=1536MiB,limit=33.300000%");
    char cut[8];
    CHECK_EQ(options_format(&options, cut, sizeof cut), strlen(formatted(options).text));
    CHECK(strcmp(cut, "device=") == 0);
    CHECK_EQ(options_format(&options, NULL, 0), strlen(formatted(options).text));
}

PLAIN_TEST(the_callers_text_overrides_the_environment)
{
    struct options options;
    setenv("FOREBAY_CONF", "limit=1G,debug=on", 1);
    CHECK_OK(options_load(&options, "limit=2G"));
    CHECK(options.debug && options.limit.bytes == 2 * GIB);
    CHECK_STATUS(options_load(&options, "limit=x"), FOREBAY_E_BAD_OPTION);
    CHECK(!strstr(forebay_last_error(), "FOREBAY_CONF"));
    setenv("FOREBAY_CONF", "limit=x", 1);
    CHECK_STATUS(options_load(&options, "limit=2G"), FOREBAY_E_BAD_OPTION);
    CHECK_CONTAINS(forebay_last_error(), "in FOREBAY_CONF: bad option limit='x'");
}

PLAIN_TEST(only_changeable_options_change_a_running_pool)
{
    struct options options = parsed("");
    CHECK_OK(options_parse_changes(&options, "headroom=1G,release_threshold=2G,fail_nth=3"));
    CHECK_STATUS(options_parse_changes(&options, "fail_nth=4,initial=1G"), FOREBAY_E_BAD_OPTION);
    CHECK_CONTAINS(forebay_last_error(), "'initial' cannot change");
    CHECK_EQ(options.fail_nth, 3);
}

PLAIN_TEST(sizes_in_messages_are_rounded_to_two_places)
{
    CHECK(strcmp(size_text(0).text, "0 B") == 0);
    CHECK(strcmp(size_text(1023).text, "1023 B") == 0);
    CHECK(strcmp(size_text(1536 * MIB).text, "1.50 GiB") == 0);
    CHECK(strcmp(size_text(2 * MIB - 1).text, "2.00 MiB") == 0);
    CHECK(strcmp(size_text(UINT64_MAX).text, "16777216.00 TiB") == 0);
}

/* Turkish has a decimal comma, and its capital I is not that of i. */
PLAIN_TEST(the_locale_changes_nothing)
{
    if (!setlocale(LC_ALL, "tr_TR.ISO-8859-9"))
        test_skip("the Turkish locale could not be built");
    CHECK_EQ(parsed("LIMIT=1.5GIB").limit.bytes, 1536 * MIB);
    CHECK_CONTAINS(formatted(parsed("limit=12.5%")).text, "limit=12.500000%");
    CHECK(strcmp(size_text(1536).text, "1.50 KiB") == 0);
}

PLAIN_TEST(durations_and_overflow_are_read_as_typed_or_refused_with_the_cause)
{
    CHECK_EQ(parsed("wait=1.5s").wait, 1500000000);
    CHECK_EQ(option_size_bytes(parsed("overflow=50%").overflow, 1000, 9), 500);
    check_same("wait = 2 Min", "wait=120s");
    check_same("wait=250 ms overflow=64 gb", "wait=0.25s,overflow=64GiB");
    check_same("wait=5\xC2\xB5s", "wait=5000ns");
    check_same("wait=0,overflow=0", "wait=none,overflow=none");
    check_same("wait=off,overflow=off", "");
    check_same(formatted(parsed("wait=1h,overflow=12.5%")).text, "wait=3600s,overflow=12.5%");
    check_refused("wait=5", "seconds or milliseconds");
    check_refused("wait=5 days", "its unit");
    check_refused("wait=1,5s", "decimal point");
    check_refused("wait=-1s", "negative");
    check_refused("wait=1e20h", "too long");
    check_refused("overflow=on", "needs a bound");
    check_refused("overflow=64", "need a unit");
    check_refused("overflow=101%", "more than the host's memory");
}
