/* The floor: a thread-local list for each power of two, which never fences or shares, and in each call the
 * two driver checks that a safe pool cannot skip. No workload touches its blocks, so the addresses are made
 * up, and a floor that hoards without bound takes no memory from the others. */
#include "driver/driver.h"
#include "peers/peer.h"

#include <stdlib.h>

struct list {
    void **blocks;
    uint32_t count, capacity;
};

struct lists {
    _Alignas(CACHE_LINE_BYTES) struct list by_power[64];
    uintptr_t last_address;
    struct lists *next;
};

static const struct driver *calls;
static _Atomic(struct lists *) every_threads;
/* The threads of a workload end before the close, so none keeps a stale pointer. */
static _Thread_local struct lists *own __attribute__((tls_model("initial-exec")));

static NOINLINE struct lists *lists_make(void)
{
    own = aligned_alloc(CACHE_LINE_BYTES, sizeof *own);
    if (!own) {
        abort();
    }
    *own = (struct lists){0};
    own->next = atomic_exchange(&every_threads, own);
    return own;
}

static NOINLINE void list_grow(struct list *list)
{
    list->capacity = list->capacity ? 2 * list->capacity : 256;
    void **blocks = realloc(list->blocks, list->capacity * sizeof *blocks);
    if (!blocks) {
        abort();
    }
    list->blocks = blocks;
}

static inline struct list *checked_list(size_t bytes, CUstream stream)
{
    unsigned long long id;
    CUstreamCaptureStatus status;
    if (stream == CU_STREAM_PER_THREAD || stream == CU_STREAM_LEGACY) {
        calls->cuCtxGetId(NULL, &id);
        calls->cuStreamIsCapturing(CU_STREAM_LEGACY, &status);
    } else {
        calls->cuStreamIsCapturing(stream, &status);
        calls->cuStreamGetId(stream, &id);
    }
    struct lists *lists = likely(own) ? own : lists_make();
    return &lists->by_power[log2_floor(bytes - 1)];
}

static void *floor_alloc(size_t bytes, forebay_stream stream)
{
    struct list *list = checked_list(bytes, stream);
    if (likely(list->count)) {
        return list->blocks[--list->count];
    }
    own->last_address += 256;
    return (void *)own->last_address;
}

static void floor_free(void *ptr, size_t bytes, forebay_stream stream)
{
    struct list *list = checked_list(bytes, stream);
    if (unlikely(list->count == list->capacity)) {
        list_grow(list);
    }
    list->blocks[list->count++] = ptr;
}

static const char *floor_open(const struct peer_setup *setup)
{
    calls = setup->driver;
    return NULL;
}

static void floor_close(void)
{
    struct lists *lists = atomic_exchange(&every_threads, NULL);
    while (lists) {
        struct lists *next = lists->next;
        for (size_t i = 0; i < COUNT_OF(lists->by_power); i++) {
            free(lists->by_power[i].blocks);
        }
        free(lists);
        lists = next;
    }
}

const struct peer bench_peer = {floor_open, floor_close, floor_alloc, floor_free, NULL};
