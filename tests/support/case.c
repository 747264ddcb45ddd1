/* Running one case, in a child of the runner: with the process to itself, or as one of many in turn. */
#include "support.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LIMIT_S = 30, SLOW_LIMIT_S = 300 };

int test_variant;
static CUcontext shared_context;
static _Thread_local struct reply *shared_reply; /* on a shared case's own thread */

static void begin(const struct test_case *chosen)
{
    alarm(chosen->flags & TEST_SLOW ? SLOW_LIMIT_S : LIMIT_S);
    test_variant = chosen->variant;
}

static void check_end(void)
{
    if (test_simulated())
        forebay_sim_fail(NULL, 0, 0, FOREBAY_SIM_ONCE);
    check_expectations();
    if (test_simulated() && forebay_sim_reports(FOREBAY_SIM_RACE) + forebay_sim_reports(FOREBAY_SIM_MISUSE))
        FAIL("the simulator reported:\n%s", forebay_sim_report_text());
}

void run_case_and_exit(const struct test_case *chosen)
{
    begin(chosen);
    if (!(chosen->flags & (TEST_BARE | TEST_GROUPED)))
        test_use_device(0);
    chosen->run();
    check_end();
    if (test_simulated())
        forebay_sim_set(FOREBAY_SIM_STRICT, 1); /* for what happens from here to the process's end */
    exit(EXIT_SUCCESS);
}

CUcontext test_start_in_group(const char *group)
{
    static char *own_group;
    if (!shared_reply)
        return test_use_device(0);
    if (!own_group)
        own_group = strdup(group);
    CHECK(own_group);
    if (strcmp(own_group, group) != 0) {
        shared_reply->put_off = true;
        pthread_exit(NULL);
    }
    shared_context = test_use_device(0);
    leftovers_watch();
    if (test_simulated())
        forebay_sim_clear_calls();
    return shared_context;
}

struct turn {
    const struct test_case *chosen;
    struct reply reply;
};

/* A new thread has a new PTDS, an empty stack of contexts, the default capture mode and no scope. */
static void *take_turn(void *argument)
{
    struct turn *turn = argument;
    shared_reply = &turn->reply;
    if (!(turn->chosen->flags & TEST_GROUPED))
        test_start_in_group("");
    turn->chosen->run();
    return NULL;
}

struct reply run_case_in_shared_process(const struct test_case *chosen)
{
    struct turn turn = {.chosen = chosen};
    pthread_t thread;
    begin(chosen);
    CHECK_EQ(pthread_create(&thread, NULL, take_turn, &turn), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    open_leftover_gates();
    check_end();
    if (shared_context) {
        CHECK_CUDA(driver.cuCtxSetCurrent(shared_context));
        turn.reply.spent = !leftovers_clear();
    }
    (void)fflush(NULL);
    alarm(LIMIT_S); /* for the process's exit */
    return turn.reply;
}

void end_skipped_case(void)
{
    if (!shared_reply)
        _exit(EXIT_SKIPPED);
    shared_reply->skipped = true;
    pthread_exit(NULL);
}
