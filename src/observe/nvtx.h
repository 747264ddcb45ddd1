/* Tells compute-sanitizer, through NVTX, which bytes of a pool's chunks a kernel may touch.
 * The caller serialises the calls on one struct annotations. */
#ifndef FOREBAY_OBSERVE_NVTX_H
#define FOREBAY_OBSERVE_NVTX_H

#include "base/base.h"

/* Starts zeroed. Both are trees of tsearch. */
struct annotations {
    void *chunks;
    void *regions;
};

/* Whether compute-sanitizer is attached, and this build has the NVTX headers to talk to it. A profiler
 * does not count: the pool must behave under it as it does alone. */
bool sanitizer_is_attached(void);

void annotate_chunk(struct annotations *annotations, uint64_t address, uint64_t bytes);
void annotate_chunk_gone(struct annotations *annotations, uint64_t address, uint64_t bytes);
/* Opens these bytes as one region, in place of whatever was open there. */
void annotate_open(struct annotations *annotations, uint64_t address, uint64_t bytes);
void annotate_close(struct annotations *annotations, uint64_t address, uint64_t bytes);
void annotations_destroy(struct annotations *annotations);

#endif
