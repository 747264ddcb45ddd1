/* Calls the pool with the GIL held, and lets go of it only if the pool says that the call may wait.
 *
 * A thread that releases the GIL beside a busy thread waits a whole switch interval, 5 ms, to get it back,
 * whereas the usual alloc or free takes well under a microsecond. A call that waits must release it, since it
 * may be waiting for a thread that needs it. */
#ifndef FOREBAY_PYTHON_GIL_H
#define FOREBAY_PYTHON_GIL_H

/* Put one alloc, free or use between these two. The caller holds the GIL before the first, and holds it again
 * after the second. Pairs may nest, as they do when an out-of-memory callback frees. */
void gil_begin_call(void);
void gil_end_call(void);

#endif
