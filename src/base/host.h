/* Host memory for the library's own records: a private jemalloc arena where there is one, else libc. */
#ifndef FOREBAY_BASE_HOST_H
#define FOREBAY_BASE_HOST_H

#include "base/base.h"

/* Zeroed, or NULL. Aligned to a cache line when bytes is a multiple of one. */
void *host_alloc(size_t bytes);
/* Takes the size that was asked for. NULL is a no-op. */
void host_free(void *memory, size_t bytes);
/* A zero-extended copy that replaces memory, or NULL with memory untouched. */
void *host_grow(void *memory, size_t old_bytes, size_t new_bytes);

/* Makes room for at least needed items in an array, by doubling. False leaves it as it was. */
#define HOST_RESERVE(items, capacity, needed) \
    (likely((needed) <= (capacity)) || host_reserve(&(items), &(capacity), (needed), sizeof *(items)))
bool host_reserve(void *items, size_t *capacity, size_t needed, size_t item_bytes);

uint64_t host_bytes_in_use(void);
/* "jemalloc (the process's)", "jemalloc (built in)" or "libc". */
const char *host_allocator_name(void);

/* For fault tests: the nth host_alloc or host_grow from now fails, once. 0 cancels.
 * Returns how many calls the previous request still had to go: 0 if it has fired. */
uint64_t host_fail_nth(uint64_t nth);

#endif
