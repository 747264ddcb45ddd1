/* Opens and closes the pools, and acts on whole pools. pool_blocks.c allocates and frees in them. */
#include "preload/pools.h"

#include "pool/embed.h"
#include "preload/identities.h"
#include "preload/slots.h"

#include <pthread.h>

/* Held while a pool is made, so that two threads do not make the same one. */
static pthread_mutex_t opening_lock = PTHREAD_MUTEX_INITIALIZER;

/* ---- Giving memory back ---- */

static bool release_slots(const forebay_pool *except, bool overflow_too)
{
    bool released = false;
    reader_enter();
    for (struct slot *slot = slots_first(); slot; slot = slot->next) {
        CUresult ignored;
        forebay_stats before = slot_stats(slot);
        if (slot_is_open_for(slot, FAST_POOL) && slot->pool && slot->record->peer_devices)
            peer_frees_wait(slot, &ignored);
        if (slot->pool != except && slot_stats(slot).cached_bytes)
            pool_trim_device(slot->pool);
        if (overflow_too && before.overflow_mapped_bytes)
            forebay_pool_trim(slot->pool, 0);
        forebay_stats after = slot_stats(slot);
        released |= after.mapped_bytes + after.overflow_mapped_bytes <
                        before.mapped_bytes + before.overflow_mapped_bytes ||
                    after.live_blocks < before.live_blocks;
    }
    reader_leave();
    return released;
}

bool pools_release_all(void)
{
    bool released = block_cache_release_all(true);
    return release_slots(NULL, true) || released;
}

bool pools_release_device(const forebay_pool *except)
{
    bool released = block_cache_release_all(false);
    return release_slots(except, false) || released;
}

/* A pool has reclaimed its own memory by now. That of the others comes before waiting and overflow. */
static forebay_oom_answer release_others(forebay_pool *pool, size_t bytes, unsigned attempt, void *user)
{
    (void)bytes;
    (void)user;
    return attempt == 1 && pools_release_device(pool) ? FOREBAY_OOM_RETRY : FOREBAY_OOM_FAIL;
}

/* ---- Opening and closing ---- */

static forebay_pool *make_pool(const struct context_record *record, CUmemoryPool handle,
                               const struct pool_settings *settings)
{
    uint64_t peers = handle == FAST_POOL ? record->peer_devices : settings->peer_devices;
    uint64_t limit_bytes = min_u64(option_size_bytes(service_options.limit, record->total_bytes, UINT64_MAX),
                                   settings->limit_bytes ? settings->limit_bytes : UINT64_MAX);
    /* cudaMemcpy can take cuMemAlloc's memory to a device that cannot reach it, and fails on a mapped
     * page. */
    bool needs_chunks = handle == FAST_POOL && !options_need_pages(&service_options) &&
                        device_lacks_a_peer(record->context.device);
    char limit[40] = "";
    char options[192]; /* The dump is of the whole process, so no pool writes its own. */
    if (limit_bytes < record->total_bytes)
        snprintf(limit, sizeof limit, ",limit=%" PRIu64, limit_bytes);
    snprintf(options, sizeof options, "context=current,device=%d,oom_dump=none,stacks=%" PRIu64 "B%s%s%s%s",
             record->context.device, record->sample_bytes, limit,
             settings->decompress ? ",decompress=on" : "",
             handle == FAST_POOL && service_options.mode == MODE_SAFE ? ",initial=none" : "",
             needs_chunks ? ",backing=plain" : "");
    forebay_pool *pool = NULL;
    forebay_status status = forebay_pool_create(options, &pool);
    for (int device = 0; !status && device < MOST_SERVED_DEVICES; device++)
        if (device != record->context.device && peers >> device & 1)
            status = forebay_pool_set_access(pool, device, true);
    if (!status && service_waits_or_overflows())
        status = forebay_pool_set_oom_handler(pool, release_others, NULL);
    if (!status)
        return pool;
    if (status != FOREBAY_E_UNSUPPORTED) /* The driver will serve such a pool, or refuse it. */
        service_say("%s; this pool's calls go to the driver", forebay_last_error());
    forebay_pool_destroy(pool);
    return NULL;
}

void pools_open(struct context_record *record, CUmemoryPool handle, const struct pool_settings *settings)
{
    pthread_mutex_lock(&opening_lock);
    reader_enter();
    bool exists = slots_find_open(record, handle) != NULL;
    reader_leave();
    struct slot *slot = exists ? NULL : slot_new();
    if (slot) {
        slot->record = record;
        slot->handle = handle;
        slot->decompress = settings->decompress;
        slot->pool = make_pool(record, handle, settings);
        slot_set_threshold(slot, settings->threshold_bytes);
        slots_add(slot);
    }
    pthread_mutex_unlock(&opening_lock);
}

/* Closes the pools of one context or, when record is NULL, those that stand in for one driver pool. */
static void close_pools(const struct context_record *record, CUmemoryPool handle)
{
    pools_tally_peaks();
    reader_enter();
    for (struct slot *slot = slots_first(); slot; slot = slot->next) {
        if (atomic_load(&slot->state) != SLOT_OPEN ||
            (record ? slot->record != record : slot->handle != handle))
            continue;
        int open = SLOT_OPEN;
        if (slot->pool)
            pool_stop_waiting(slot->pool);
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

void pools_close_context(const struct context_record *record)
{
    close_pools(record, NULL);
}

static void free_block(const forebay_block_info *block, void *pool)
{
    identities_forget((uintptr_t)block->ptr);
    forebay_free(pool, block->ptr, FOREBAY_STREAM_ORIGIN);
}

/* cuMemAlloc's blocks end with their context. Stream-ordered ones outlive it, where they are on pages. */
void pools_lose_context(const struct context_record *record)
{
    reader_enter();
    for (struct slot *slot = slots_first(); slot; slot = slot->next) {
        if (!slot_has_pool(slot) || slot->record != record)
            continue;
        pool_lose_context(slot->pool);
        peer_frees_forget(slot);
        if (slot->handle == FAST_POOL || !pool_has_pages(slot->pool))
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

CUresult pools_admit_peer(const struct context_record *record, CUdevice device)
{
    forebay_status status = FOREBAY_OK;
    pthread_mutex_lock(&opening_lock); /* Otherwise a pool that is being made could miss the peer. */
    reader_enter();
    const struct slot *slot = slots_find_open(record, FAST_POOL);
    if (slot && slot->pool && device != record->context.device)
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

bool pools_add_to_dump(CUdevice device, struct dump *dump, uint64_t *mapped_bytes)
{
    bool whole = true;
    reader_enter();
    for (struct slot *slot = slots_first(); slot; slot = slot->next) {
        if (!slot_has_pool(slot) || slot->record->context.device != device)
            continue;
        whole = whole && pool_add_to_dump(slot->pool, dump);
        *mapped_bytes += pool_mapped_bytes(slot->pool);
    }
    reader_leave();
    return whole;
}

void pools_tally_peaks(void)
{
    uint64_t live[CALL_KINDS] = {0};
    uint64_t mapped[CALL_KINDS] = {0};
    forebay_stats sum = {0};
    if (!tally_summary)
        return;
    reader_enter();
    for (struct slot *slot = slots_first(); slot; slot = slot->next) {
        forebay_stats stats = slot_stats(slot);
        if (stats.peak_mapped_bytes) {
            live[slot_kind(slot)] += stats.peak_live_bytes;
            mapped[slot_kind(slot)] += stats.peak_mapped_bytes;
        }
        sum.overflow_peak_live_bytes += stats.overflow_peak_live_bytes;
        sum.memory_waits += stats.memory_waits;
        sum.memory_wait_ns += stats.memory_wait_ns;
        sum.memory_timeouts += stats.memory_timeouts;
        sum.deadlocks += stats.deadlocks;
    }
    reader_leave();
    tally_shortage(&sum);
    tally_peaks(CALL_DEVICE, live[CALL_DEVICE], mapped[CALL_DEVICE]);
    tally_peaks(CALL_ORDERED, live[CALL_ORDERED], mapped[CALL_ORDERED]);
}
