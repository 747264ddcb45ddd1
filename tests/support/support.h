/* What the harness's own files share. */
#ifndef FOREBAY_TESTS_SUPPORT_H
#define FOREBAY_TESTS_SUPPORT_H

#include "test.h"

enum {
    EXIT_SKIPPED = 77, /* as CTest is told */
    EXIT_NO_GPU = 78
};

struct test_case {
    char name[128];
    void (*run)(void);
    unsigned flags;
    int variant;
    bool waiting; /* chosen, and not run yet */
};

/* ---- case.c: in a child process ---- */

/* What a shared process says after each case that leaves it alive. */
struct reply {
    bool skipped;
    bool put_off; /* it belongs to another group, and has not run */
    bool spent;   /* the process is not fit for another case */
};

void run_case_and_exit(const struct test_case *chosen) __attribute__((noreturn));
struct reply run_case_in_shared_process(const struct test_case *chosen);
void end_skipped_case(void) __attribute__((noreturn));

/* ---- leftovers.c: between the cases of a shared process ---- */

/* With device 0's primary context current. The second returns false if the process cannot be put right. */
void leftovers_watch(void);
bool leftovers_clear(void);
void leftovers_note_stream(CUstream stream);

/* ---- device.c: at a case's end ---- */

void open_leftover_gates(void);
/* Fails the case if a check queued by test_expect found wrong words. */
void check_expectations(void);

#endif
