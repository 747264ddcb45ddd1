/* Arms a fault for the length of each call to the pool, so that the test's own driver calls go through. */
#ifndef FOREBAY_TESTS_INJECTOR_H
#define FOREBAY_TESTS_INJECTOR_H

#include "play.h"

void injector_start(struct fault chosen);
/* No later call is failed. */
void injector_stop(void);

void injector_arm(void);
/* Fails the case on a status that neither a refusal nor the fault explains. Returns status. */
forebay_status injector_disarm(forebay_status status);
#define FAULTY(call) (injector_arm(), injector_disarm(call))

bool injector_has_struck(void);
/* The fault struck a call that gives something back, which the driver therefore still holds. */
bool injector_excuses_a_leak(void);

#endif
