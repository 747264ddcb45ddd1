/* What ci/mutate adds to its copy of the library. That copy holds every mutant at once, each behind a number,
 * so that trying one needs no build. FOREBAY_MUTANT names the one that is on. */
#ifndef FOREBAY_TESTS_MUTATION_SWITCH_H
#define FOREBAY_TESTS_MUTATION_SWITCH_H

#include <stdbool.h>

/* Also sets that byte of the file that FOREBAY_MUTANTS_REACHED names, if there is one. */
bool mutant_is_on(int number);

/* Comes just before a lock is taken. If the mutant is on, that take and its release are left out. */
void mutant_before_lock(int number);
bool mutant_skips_take(const void *lock);
bool mutant_skips_release(const void *lock);

#endif
