/* The one suite that runs over every kind of stream. It is compiled twice, once in each default-stream mode,
 * so that one process can hold both, as it would two libraries. */
#ifndef FOREBAY_TESTS_SUITE_H
#define FOREBAY_TESTS_SUITE_H

#include "rig.h"

enum suite_streams { STREAM_ZERO, STREAM_LEGACY, STREAM_PER_THREAD, STREAM_EXPLICIT, STREAMS_MIXED };

void suite_built_for_legacy(forebay_pool *pool, enum suite_streams streams, uint64_t seed);
void suite_built_for_per_thread(forebay_pool *pool, enum suite_streams streams, uint64_t seed);

#endif
