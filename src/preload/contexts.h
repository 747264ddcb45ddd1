/* Follows the lives of the program's contexts, and closes the caches and pools of one that ends. */
#ifndef FOREBAY_PRELOAD_CONTEXTS_H
#define FOREBAY_PRELOAD_CONTEXTS_H

#include "preload/context_records.h"

/* Closes the caches and pools of each context that has ended through a call that has no hook. */
void contexts_close_replaced(void);

/* Gives the current context's record as record_current does, and first closes any context that it replaced.
 */
static inline struct context_record *contexts_current(void)
{
    struct context_record *record = record_current();
    if (unlikely(atomic_load(&records_have_replaced)))
        contexts_close_replaced();
    return record;
}

#endif
