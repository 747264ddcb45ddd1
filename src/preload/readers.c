#include "preload/readers.h"

#include <sched.h>

/* Threads share a count only when more than this many have been started. */
#define COUNTS 256

static struct {
    _Alignas(2 * CACHE_LINE_BYTES) atomic_uint inside; /* processors fetch lines in pairs */
} counts[COUNTS];
static atomic_uint counts_taken;

THREAD_LOCAL atomic_uint *reader_own_count;

atomic_uint *reader_take_count(void)
{
    reader_own_count = &counts[atomic_fetch_add(&counts_taken, 1) % COUNTS].inside;
    return reader_own_count;
}

void readers_wait(void)
{
    for (size_t i = 0; i < COUNTS; i++)
        while (atomic_load(&counts[i].inside))
            sched_yield();
}
