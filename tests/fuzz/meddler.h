/* Stands in for the threads that a game lacks. Now and then, just after the pool has found a stamp
 * unfinished, it records the stamp or sees it finish, as they could at that moment. */
#ifndef FOREBAY_TESTS_MEDDLER_H
#define FOREBAY_TESTS_MEDDLER_H

#include "test.h"

/* The seed also picks how often it acts. With 0 it never does. */
void meddler_start(forebay_pool *pool, uint64_t seed);
void meddler_stop(void);
/* Once all work has ended: tells the pool so, as only a wide fence otherwise could. */
void meddler_finish_clocks(forebay_pool *pool);
/* For a stretch in which nothing may change. */
void meddler_pause(bool paused);
/* Its records would break a capture. */
void meddler_note_capture(bool open);

#endif
