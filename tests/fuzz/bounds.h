/* The judge of a game's bounds: what the pool maps follows what is live, whatever has come and gone, and
 * reading statistics changes nothing. */
#ifndef FOREBAY_TESTS_BOUNDS_H
#define FOREBAY_TESTS_BOUNDS_H

#include "rig.h"

void bounds_start(forebay_pool *pool, const char *options);

/* Around each alloc. graph_bytes is the most that graphs may hold. An alloc is excused when the pool has
 * no way but to grow: it cannot use a wide fence, or cannot make the stream wait. */
void bounds_before_alloc(size_t bytes, uint64_t graph_bytes);
void bounds_after_alloc(bool excused);

/* Many short tasks, each of which has one block on a thread, a stream or a graph that then goes. */
enum passer { PASSING_THREADS, PASSING_STREAMS, PASSING_USERS, PASSING_GRAPHS, PASSERS };
void bounds_pass_tasks(enum passer passer, size_t bytes, uint64_t graph_bytes);

void bounds_check_reading(void);
/* With nothing live, no graph left and the wide fences allowed. */
void bounds_check_emptied(void);

#endif
