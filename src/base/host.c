/* Host memory from a private jemalloc arena, or from libc.
 *
 * A distribution's jemalloc uses initial-exec TLS, so a library linked to it cannot be loaded by dlopen.
 * We therefore borrow the process's own through weak references, unless the build names a prefixed one. */
#include "base/host.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#ifdef FOREBAY_JEMALLOC_PREFIX
#define JEMALLOC(name) __asm__(FOREBAY_JEMALLOC_PREFIX name)
#define JEMALLOC_IS_PRESENT true
#define JEMALLOC_NAME "jemalloc (built in)"
#else
#define JEMALLOC(name) __asm__(name) __attribute__((weak))
#define JEMALLOC_IS_PRESENT (je_mallocx && je_dallocx && je_mallctl)
#define JEMALLOC_NAME "jemalloc (the process's)"
#endif

/* Not sdallocx: tcmalloc and BoringSSL define that name too. */
extern void *je_mallocx(size_t bytes, int flags) JEMALLOC("mallocx");
extern void je_dallocx(void *memory, int flags) JEMALLOC("dallocx");
extern int je_mallctl(const char *name, void *old, size_t *old_bytes, void *value, size_t value_bytes)
    JEMALLOC("mallctl");

/* The MALLOCX flags of jemalloc's ABI. A thread cache would mix our arena's memory with the program's. */
#define JE_ALIGN_TO_CACHE_LINE 6
#define JE_ZERO 0x40
#define JE_NO_THREAD_CACHE (1 << 8)
#define JE_ARENA(index) ((int)((index) + 1) << 20)

static pthread_once_t arena_once = PTHREAD_ONCE_INIT;
static int arena_flags; /* 0 for libc; set under arena_once */
static _Atomic uint64_t bytes_in_use;
static _Atomic uint64_t calls_to_failure;

static void make_arena(void)
{
    unsigned index = 0;
    size_t index_bytes = sizeof index;
    if (JEMALLOC_IS_PRESENT && je_mallctl("arenas.create", &index, &index_bytes, NULL, 0) == 0)
        arena_flags = JE_ARENA(index) | JE_NO_THREAD_CACHE;
}

static bool has_arena(void)
{
    pthread_once(&arena_once, make_arena);
    return arena_flags != 0;
}

static bool is_told_to_fail(void)
{
    uint64_t left = atomic_load(&calls_to_failure);
    while (left && !atomic_compare_exchange_weak(&calls_to_failure, &left, left - 1)) {
    }
    return left == 1;
}

static void *take(size_t bytes)
{
    bool aligned = bytes % CACHE_LINE_BYTES == 0;
    if (has_arena())
        return je_mallocx(bytes, arena_flags | JE_ZERO | (aligned ? JE_ALIGN_TO_CACHE_LINE : 0));
    if (!aligned)
        return calloc(1, bytes);
    void *memory = aligned_alloc(CACHE_LINE_BYTES, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void *host_alloc(size_t bytes)
{
    if (is_told_to_fail())
        return NULL;
    void *memory = take(max_u64(bytes, 1));
    if (memory)
        atomic_fetch_add(&bytes_in_use, bytes);
    return memory;
}

void host_free(void *memory, size_t bytes)
{
    if (!memory)
        return;
    atomic_fetch_sub(&bytes_in_use, bytes);
    if (has_arena())
        je_dallocx(memory, JE_NO_THREAD_CACHE);
    else
        free(memory);
}

void *host_grow(void *memory, size_t old_bytes, size_t new_bytes)
{
    void *grown = host_alloc(new_bytes);
    if (grown && memory) {
        memcpy(grown, memory, min_u64(old_bytes, new_bytes));
        host_free(memory, old_bytes);
    }
    return grown;
}

bool host_reserve(void *items, size_t *capacity, size_t needed, size_t item_bytes)
{
    enum { FEWEST = 8 };
    void *array;
    size_t wanted = power_of_two_ceil(max_u64(needed, FEWEST));
    memcpy(&array, items, sizeof array);
    array = host_grow(array, *capacity * item_bytes, wanted * item_bytes);
    if (!array)
        return false;
    memcpy(items, &array, sizeof array);
    *capacity = wanted;
    return true;
}

uint64_t host_bytes_in_use(void)
{
    return atomic_load(&bytes_in_use);
}

const char *host_allocator_name(void)
{
    return has_arena() ? JEMALLOC_NAME : "libc";
}

uint64_t host_fail_nth(uint64_t nth)
{
    return atomic_exchange(&calls_to_failure, nth);
}
