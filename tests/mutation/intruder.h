/* A second thread that acts at a moment of the case's choosing. Only its start and its join order it. */
#ifndef FOREBAY_TESTS_MUTATION_INTRUDER_H
#define FOREBAY_TESTS_MUTATION_INTRUDER_H

#include "test.h"

void intruder_start(void (*action)(void));
/* Each tells it to act. The first checks that it has not finished a while later; the second waits for it. */
void check_intruder_is_kept_out(void);
void intruder_let_in(void);
void intruder_join(void);

#endif
