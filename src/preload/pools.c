#include "preload/pools.h"

#include "base/host.h"
#include "pool/pool.h"
#include "preload/slots.h"

#include <pthread.h>

static pthread_mutex_t opening_lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic(struct slot *) slots; /* changed under opening_lock */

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
    snprintf(options, sizeof options, "context=current,device=%d%s%s", site->context.device, limit,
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
    for (struct slot *slot = slots_first(); slot; slot = slot->next) {
        if (atomic_load(&slot->state) == SLOT_EMPTY)
            return slot;
    }
    struct slot *slot = host_alloc(CACHE_LINE_BYTES); /* every call reads it, so it shares no line */
    _Static_assert(sizeof *slot <= CACHE_LINE_BYTES, "a slot fits in a cache line");
    if (slot) {
        slot->next = slots_first();
        atomic_store(&slots, slot);
    }
    return slot;
}

void pools_open(struct site *site, CUmemoryPool handle, const struct pool_wishes *wishes)
{
    pthread_mutex_lock(&opening_lock);
    struct slot *slot = slots_find_open(site, handle) ? NULL : empty_slot();
    if (slot) {
        slot->site = site;
        slot->handle = handle;
        slot->pool = make_pool(site, handle, wishes);
        slot_set_threshold(slot, wishes->threshold_bytes);
        atomic_store(&slot->state, SLOT_OPEN);
    }
    pthread_mutex_unlock(&opening_lock);
}

void slots_destroy_finished(void)
{
    for (struct slot *slot = slots_first(); slot; slot = slot->next) {
        int closed = SLOT_CLOSED;
        reader_enter();
        bool finished = atomic_load(&slot->state) == SLOT_CLOSED && slot_stats(slot).live_blocks == 0 &&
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
    for (struct slot *slot = slots_first(); slot; slot = slot->next) {
        if (atomic_load(&slot->state) != SLOT_OPEN || (site ? slot->site != site : slot->handle != handle))
            continue;
        int open = SLOT_OPEN;
        if (atomic_compare_exchange_strong(&slot->state, &open, SLOT_CLOSED) &&
            slot_stats(slot).live_blocks) {
            forebay_pool_configure(slot->pool, "release_threshold=0");
            forebay_pool_trim(slot->pool, 0);
        }
    }
    reader_leave();
    slots_destroy_finished();
}

void pools_close(CUmemoryPool handle)
{
    close_pools(NULL, handle);
}

void pools_close_site(const struct site *site)
{
    close_pools(site, NULL);
}

static void free_block(const forebay_block_info *block, void *pool)
{
    forebay_free(pool, block->ptr, FOREBAY_STREAM_ORIGIN);
}

/* cuMemAlloc's blocks end with their context. Stream-ordered ones outlive it, where they are on pages. */
void pools_lose_site(const struct site *site)
{
    reader_enter();
    for (struct slot *slot = slots_first(); slot; slot = slot->next) {
        if (!slot_has_pool(slot) || slot->site != site)
            continue;
        atomic_fetch_or(&slot->pool->care, CARE_LOST);
        peer_frees_forget(slot);
        if (slot->handle == FAST_POOL || !backing_has_pages(&slot->pool->backing))
            forebay_pool_blocks(slot->pool, free_block, slot->pool);
    }
    reader_leave();
    slots_destroy_finished();
}

/* ---- Whole pools ---- */

forebay_status pools_visit(CUmemoryPool handle, forebay_status (*visit)(forebay_pool *pool, void *argument),
                           void *argument)
{
    forebay_status status = FOREBAY_OK;
    reader_enter();
    for (struct slot *slot = slots_first(); slot; slot = slot->next) {
        if (!status && slot_is_open_for(slot, handle) && slot->pool)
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
    const struct slot *slot = slots_find_open(site, FAST_POOL);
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
    for (struct slot *slot = slots_first(); slot; slot = slot->next) {
        forebay_stats stats = slot_stats(slot);
        bytes += stats.device == device ? stats.cached_bytes : 0;
    }
    reader_leave();
    return bytes;
}

bool pools_release_all(void)
{
    bool released = block_cache_release_all();
    reader_enter();
    for (struct slot *slot = slots_first(); slot; slot = slot->next) {
        CUresult ignored;
        if (slot_is_open_for(slot, FAST_POOL) && slot->pool)
            peer_frees_wait(slot, &ignored);
        forebay_stats before = slot_stats(slot);
        if (before.cached_bytes) {
            forebay_pool_trim(slot->pool, 0);
            released |= slot_stats(slot).mapped_bytes < before.mapped_bytes;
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
    for (struct slot *slot = slots_first(); slot; slot = slot->next) {
        forebay_stats stats = slot_stats(slot);
        if (stats.peak_mapped_bytes) {
            live[slot_kind(slot)] += stats.peak_live_bytes;
            mapped[slot_kind(slot)] += stats.peak_mapped_bytes;
        }
    }
    reader_leave();
    tally_peaks(CALL_DEVICE, live[CALL_DEVICE], mapped[CALL_DEVICE]);
    tally_peaks(CALL_ORDERED, live[CALL_ORDERED], mapped[CALL_ORDERED]);
}
