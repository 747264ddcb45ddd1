/* Lets a test act just after each time that the pool asks whether a stamp is recorded or done, as another
 * thread could. Link forebay_test_looks. */
#ifndef FOREBAY_TESTS_LOOKS_H
#define FOREBAY_TESTS_LOOKS_H

#include "order/clock.h"

/* NULL for nothing. The pool gets the answer from before the action. */
extern void (*test_after_look)(struct stamp stamp, bool answer);

#endif
