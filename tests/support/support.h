/* What the harness's own files share. */
#ifndef FOREBAY_TESTS_SUPPORT_H
#define FOREBAY_TESTS_SUPPORT_H

#include "test.h"

enum {
    EXIT_SKIPPED = 77, /* as CTest is told */
    EXIT_NO_GPU = 78
};

/* At a case's end: fails it if a check queued by test_expect found wrong words. */
void check_expectations(void);

#endif
