#include "preload/pools.h"

#include "base/host.h"
#include "base/process.h"
#include "preload/captures.h"
#include "preload/readers.h"

#include <pthread.h>

enum slot_state {
    SLOT_EMPTY,
    SLOT_OPEN,
    SLOT_CLOSED, /* until its last block is freed */
    SLOT_DYING   /* hidden from readers */
};

/* Slots are reused and never freed. The plain fields are written while a slot is empty, so a reader who has
 * seen it open or closed may use them until reader_leave. */
struct slot {
    struct slot *next;
    atomic_int state;
    struct site *site;
    CUmemoryPool handle;
    forebay_pool *pool; /* NULL if it could not be made */
};

static pthread_mutex_t opening_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(struct slot *) slots;        /* changed under opening_lock */
static THREAD_LOCAL struct slot *last_used; /* where this thread's next free most likely belongs */

static struct slot *first_slot(void)
{
    return atomic_load(&slots);
}

static bool has_pool(const struct slot *slot)
{
    int state = atomic_load(&slot->state);
    return (state == SLOT_OPEN || state == SLOT_CLOSED) && slot->pool;
}

static bool is_open_for(const struct slot *slot, CUmemoryPool handle)
{
    return atomic_load(&slot->state) == SLOT_OPEN && slot->handle == handle;
}

static struct slot *find_open(const struct site *site, CUmemoryPool handle)
{
    for (struct slot *slot = first_slot(); slot; slot = slot->next) {
        if (is_open_for(slot, handle) && slot->site == site)
            return slot;
    }
    return NULL;
}

static enum call_kind kind_of(CUmemoryPool handle)
{
    return handle == FAST_POOL ? CALL_DEVICE : CALL_ORDERED;
}

static forebay_stats stats_of(const struct slot *slot)
{
    forebay_stats stats = {.size = sizeof stats};
    if (has_pool(slot))
        forebay_pool_stats(slot->pool, &stats);
    return stats;
}

/* ---- Opening and closing ---- */

static forebay_pool *make_pool(const struct site *site, CUmemoryPool handle, const struct pool_wishes *wishes)
{
    uint64_t peers = handle == FAST_POOL ? site->peer_devices : wishes->peer_devices;
    uint64_t limit_bytes = min_u64(option_size_bytes(service_options.limit, site->total_bytes, UINT64_MAX),
                                   wishes->limit_bytes ? wishes->limit_bytes : UINT64_MAX);
    char limit[40] = "";
    char options[160];
    if (limit_bytes < site->total_bytes)
        snprintf(limit, sizeof limit, ",limit=%" PRIu64, limit_bytes);
    snprintf(options, sizeof options, "context=current,device=%d,release_threshold=%" PRIu64 "%s%s",
             site->context.device, min_u64(wishes->keep_bytes, site->total_bytes), limit,
             wishes->decompress ? ",decompress=on" : "");
    forebay_pool *pool = NULL;
    forebay_status status = forebay_pool_create(options, &pool);
    for (int device = 0; !status && device < SITE_MOST_DEVICES; device++)
        if (device != site->context.device && peers >> device & 1)
            status = forebay_pool_set_access(pool, device, true);
    if (!status)
        return pool;
    if (status != FOREBAY_E_UNSUPPORTED) /* which is for the driver to serve, or to refuse */
        service_say("%s; this pool's calls go to the driver", forebay_last_error());
    forebay_pool_destroy(pool);
    return NULL;
}

static struct slot *empty_slot(void)
{
    for (struct slot *slot = first_slot(); slot; slot = slot->next) {
        if (atomic_load(&slot->state) == SLOT_EMPTY)
            return slot;
    }
    struct slot *slot = host_alloc(CACHE_LINE_BYTES); /* every call reads it, so it shares no line */
    _Static_assert(sizeof *slot <= CACHE_LINE_BYTES, "a slot fits in a cache line");
    if (slot) {
        slot->next = first_slot();
        atomic_store(&slots, slot);
    }
    return slot;
}

void pools_open(struct site *site, CUmemoryPool handle, const struct pool_wishes *wishes)
{
    pthread_mutex_lock(&opening_lock);
    struct slot *slot = find_open(site, handle) ? NULL : empty_slot();
    if (slot) {
        slot->site = site;
        slot->handle = handle;
        slot->pool = make_pool(site, handle, wishes);
        atomic_store(&slot->state, SLOT_OPEN);
    }
    pthread_mutex_unlock(&opening_lock);
}

static void destroy_finished_pools(void)
{
    for (struct slot *slot = first_slot(); slot; slot = slot->next) {
        int closed = SLOT_CLOSED;
        reader_enter();
        bool finished = atomic_load(&slot->state) == SLOT_CLOSED && stats_of(slot).live_blocks == 0 &&
                        atomic_compare_exchange_strong(&slot->state, &closed, SLOT_DYING);
        reader_leave();
        if (!finished)
            continue;
        readers_wait();
        forebay_pool_destroy(slot->pool);
        atomic_store(&slot->state, SLOT_EMPTY);
    }
}

/* Those of the site, or with none those of the handle. */
static void close_pools(const struct site *site, CUmemoryPool handle)
{
    pools_tally_peaks();
    reader_enter();
    for (struct slot *slot = first_slot(); slot; slot = slot->next) {
        if (atomic_load(&slot->state) != SLOT_OPEN || (site ? slot->site != site : slot->handle != handle))
            continue;
        int open = SLOT_OPEN;
        if (atomic_compare_exchange_strong(&slot->state, &open, SLOT_CLOSED) && stats_of(slot).live_blocks) {
            forebay_pool_configure(slot->pool, "release_threshold=0");
            forebay_pool_trim(slot->pool, 0);
        }
    }
    reader_leave();
    destroy_finished_pools();
}

void pools_close(CUmemoryPool handle)
{
    close_pools(NULL, handle);
}

void pools_close_site(const struct site *site)
{
    close_pools(site, NULL);
}

/* ---- Blocks ---- */

enum pool_answer pools_alloc(const struct site *site, CUmemoryPool handle, size_t bytes, CUstream stream,
                             CUdeviceptr *ptr)
{
    void *block = NULL;
    forebay_status status = FOREBAY_E_UNSUPPORTED;
    reader_enter();
    struct slot *slot = find_open(site, handle);
    if (likely(slot && slot->pool))
        status = handle == FAST_POOL
                     ? forebay_alloc_ready(slot->pool, bytes, POOL_ALIGNMENT, &block)
                     : forebay_alloc_aligned(slot->pool, bytes, POOL_ALIGNMENT, stream, &block);
    reader_leave();
    if (likely(!status)) {
        last_used = slot;
        *ptr = (CUdeviceptr)block;
        tally(kind_of(handle), SERVED);
        return POOL_SERVED;
    }
    if (!slot)
        return POOL_ABSENT;
    return status == FOREBAY_E_OUT_OF_MEMORY ? POOL_FULL : POOL_UNABLE;
}

/* The driver frees on a stream of any context, and a pool only on its own. An event joins the two. */
static forebay_status free_across_contexts(const struct slot *slot, void *block, CUstream stream)
{
    forebay_fence *fence = NULL;
    forebay_stream bridge = NULL;
    struct visit visit;
    forebay_status status = forebay_fence_record(stream, &fence);
    if (!status)
        status = context_enter(&slot->site->context, &visit);
    if (!status) {
        status = forebay_stream_acquire(FOREBAY_CURRENT_DEVICE, &bridge);
        if (!status)
            status = forebay_fence_wait(fence, bridge);
        if (!status)
            status = forebay_free(slot->pool, block, bridge);
        if (bridge)
            forebay_stream_release(bridge);
        context_leave(&visit);
    }
    forebay_fence_destroy(fence);
    return status;
}

/* The context fence does not cover a peer's kernels, so those are waited for on the host. */
static forebay_status free_after_all_work(const struct slot *slot, void *block, CUresult *refusal)
{
    uint64_t peers = slot->site->peer_devices;
    if (peers && !process_is_over()) {
        if (forebay_block_find(slot->pool, block, NULL, NULL))
            return FOREBAY_E_BAD_POINTER;
        *refusal = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
        if (captures_exclude()) {
            *refusal = site_wait_for_others(slot->site, peers);
            captures_admit();
        }
    }
    return *refusal ? FOREBAY_OK : forebay_free(slot->pool, block, FOREBAY_STREAM_ALL);
}

static NOINLINE bool settle_failed_free(const struct slot *slot, forebay_status status, void *block,
                                        CUstream stream, CUresult *result)
{
    if (status == FOREBAY_E_CORRUPTED) { /* freed all the same */
        service_say("%s", forebay_last_error());
        return true;
    }
    int cuda_error = forebay_last_cuda_error();
    if (status == FOREBAY_E_BAD_POINTER || forebay_block_find(slot->pool, block, NULL, NULL))
        return false;
    if (status == FOREBAY_E_WRONG_CONTEXT && stream) {
        status = free_across_contexts(slot, block, stream);
        cuda_error = forebay_last_cuda_error();
    }
    if (status == FOREBAY_E_HOST_MEMORY)
        *result = CUDA_ERROR_OUT_OF_MEMORY;
    else if (status && status != FOREBAY_E_SHUTDOWN && status != FOREBAY_E_CONTEXT_LOST)
        *result = cuda_error ? (CUresult)cuda_error : CUDA_ERROR_INVALID_VALUE;
    return true;
}

/* cuMemFree does not wait for a stream-ordered block: the program has seen its work end. */
static bool free_in(struct slot *slot, void *block, CUstream stream, CUresult *result)
{
    if (!has_pool(slot))
        return false;
    *result = CUDA_SUCCESS;
    forebay_status status = !stream && slot->handle == FAST_POOL
                                ? free_after_all_work(slot, block, result)
                                : forebay_free(slot->pool, block, stream ? stream : FOREBAY_STREAM_ORIGIN);
    return likely(!status) || settle_failed_free(slot, status, block, stream, result);
}

bool pools_free(CUdeviceptr ptr, CUstream stream, CUresult *result)
{
    reader_enter();
    struct slot *owner = last_used;
    if (unlikely(!owner || !free_in(owner, (void *)ptr, stream, result))) {
        owner = first_slot();
        while (owner && (owner == last_used || !free_in(owner, (void *)ptr, stream, result)))
            owner = owner->next;
    }
    if (unlikely(!owner)) {
        reader_leave();
        return false;
    }
    last_used = owner;
    bool closed = atomic_load(&owner->state) != SLOT_OPEN;
    tally(kind_of(owner->handle), SERVED);
    reader_leave();
    if (unlikely(closed))
        destroy_finished_pools();
    return true;
}

bool pools_find(CUdeviceptr ptr, struct pool_block *block)
{
    void *start = NULL;
    reader_enter();
    struct slot *slot = first_slot();
    while (slot && (!has_pool(slot) || forebay_block_find(slot->pool, (void *)ptr, &start, &block->bytes)))
        slot = slot->next;
    if (slot)
        *block = (struct pool_block){(CUdeviceptr)start, block->bytes, slot->handle, slot->site};
    reader_leave();
    return slot != NULL;
}

/* ---- Whole pools ---- */

forebay_status pools_visit(CUmemoryPool handle, forebay_status (*visit)(forebay_pool *pool, void *argument),
                           void *argument)
{
    forebay_status status = FOREBAY_OK;
    reader_enter();
    for (struct slot *slot = first_slot(); slot; slot = slot->next) {
        if (!status && is_open_for(slot, handle) && slot->pool)
            status = visit(slot->pool, argument);
    }
    reader_leave();
    return status;
}

CUresult pools_admit_peer(const struct site *site, CUdevice device)
{
    forebay_status status = FOREBAY_OK;
    pthread_mutex_lock(&opening_lock); /* or a pool being made could miss the peer */
    reader_enter();
    const struct slot *slot = find_open(site, FAST_POOL);
    if (slot && slot->pool && device != site->context.device)
        status = forebay_pool_set_access(slot->pool, device, true);
    reader_leave();
    pthread_mutex_unlock(&opening_lock);
    return status ? CUDA_ERROR_PEER_ACCESS_UNSUPPORTED : CUDA_SUCCESS;
}

uint64_t pools_idle_bytes(CUdevice device)
{
    uint64_t bytes = 0;
    reader_enter();
    for (struct slot *slot = first_slot(); slot; slot = slot->next) {
        forebay_stats stats = stats_of(slot);
        bytes += stats.device == device ? stats.cached_bytes : 0;
    }
    reader_leave();
    return bytes;
}

bool pools_release_all(void)
{
    bool released = block_cache_release_all();
    reader_enter();
    for (struct slot *slot = first_slot(); slot; slot = slot->next) {
        forebay_stats before = stats_of(slot);
        if (before.cached_bytes) {
            forebay_pool_trim(slot->pool, 0);
            released |= stats_of(slot).mapped_bytes < before.mapped_bytes;
        }
    }
    reader_leave();
    return released;
}

void pools_tally_peaks(void)
{
    uint64_t live[CALL_KINDS] = {0};
    uint64_t mapped[CALL_KINDS] = {0};
    if (!tally_summary)
        return;
    reader_enter();
    for (struct slot *slot = first_slot(); slot; slot = slot->next) {
        forebay_stats stats = stats_of(slot);
        if (stats.peak_mapped_bytes) {
            live[kind_of(slot->handle)] += stats.peak_live_bytes;
            mapped[kind_of(slot->handle)] += stats.peak_mapped_bytes;
        }
    }
    reader_leave();
    tally_peaks(CALL_DEVICE, live[CALL_DEVICE], mapped[CALL_DEVICE]);
    tally_peaks(CALL_ORDERED, live[CALL_ORDERED], mapped[CALL_ORDERED]);
}
