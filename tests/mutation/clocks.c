/* One clock by itself. */
#include "order/stamps.h"
#include "test.h"

static struct clock lone_clock;

static struct stamp new_stamp(void)
{
    return (struct stamp){&lone_clock, clock_stamp(&lone_clock)};
}

SIM_TEST(a_stamp_does_not_pass_before_it_is_recorded)
{
    clock_init(&lone_clock);
    CHECK(!stamp_poll(new_stamp()));
}

SIM_TEST(a_synchronise_does_not_cover_a_stamp_that_is_taken_after_it_began)
{
    clock_init(&lone_clock);
    struct stamp before = new_stamp();
    uint64_t seq = clock_issue(&lone_clock);
    struct stamp after = new_stamp();
    clock_finish(&lone_clock, seq);
    CHECK(stamp_is_done(before) && !stamp_is_recorded(after));
}

SIM_TEST(only_a_closed_clock_moves_on_when_it_is_reopened)
{
    clock_init(&lone_clock);
    struct stamp first = new_stamp();
    clock_reopen(&lone_clock);
    CHECK_EQ(new_stamp().seq, first.seq);
    CHECK_OK(clock_close(&lone_clock, CU_STREAM_LEGACY));
    CHECK(stamp_is_recorded(new_stamp()));
    clock_reopen(&lone_clock);
    CHECK(!stamp_is_recorded(new_stamp()));
}

SIM_TEST(a_round_of_polls_still_tries_a_stamp_that_is_recorded_during_it)
{
    struct stamp_memo unfinished = {0};
    clock_init(&lone_clock);
    struct stamp stamp = new_stamp();
    CHECK(!stamp_poll_once(&unfinished, stamp));
    CHECK_OK(clock_record(&lone_clock, CU_STREAM_LEGACY, NULL));
    test_sync();
    CHECK(stamp_poll_once(&unfinished, stamp));
}
