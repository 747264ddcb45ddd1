/* When the pools give free memory back. The driver keeps all of it until the program synchronises, and then
 * goes down to the release threshold. Here a pool keeps at most cache_limit, or the program's threshold if
 * that is more, and a lower threshold applies when the program synchronises. */
#include "base/process.h"
#include "pool/embed.h"
#include "preload/real.h"
#include "preload/slots.h"

static void keep_free_bytes(const struct slot *slot, uint64_t bytes)
{
    char option[48] = "release_threshold=none";
    if (bytes < slot->record->total_bytes)
        snprintf(option, sizeof option, "release_threshold=%" PRIu64, bytes);
    forebay_pool_configure(slot->pool, option);
}

static void keep_as_usual(const struct slot *slot)
{
    uint64_t threshold_bytes = slot->threshold_bytes;
    bool may_raise = threshold_bytes != NO_THRESHOLD && service_options.cache_limit.unit == SIZE_UNSET;
    keep_free_bytes(slot, max_u64(slot->record->cache_limit_bytes, may_raise ? threshold_bytes : 0));
}

void slot_set_threshold(struct slot *slot, uint64_t threshold_bytes)
{
    slot->threshold_bytes = threshold_bytes;
    if (slot->pool)
        keep_as_usual(slot);
}

void pools_set_threshold(CUmemoryPool handle, uint64_t threshold_bytes)
{
    reader_enter();
    for (struct slot *slot = slots_first(); slot; slot = slot->next)
        if (slot_is_open_for(slot, handle))
            slot_set_threshold(slot, threshold_bytes);
    reader_leave();
}

/* What the program has just waited for: a stream, an event (NULL) or the context. */
#define WHOLE_CONTEXT FOREBAY_STREAM_ALL

/* The program's threshold counts live bytes as well as free ones. A trim may wait for other streams, so it
 * is used only when the program has just waited for the whole context anyway. */
static void go_down_to_threshold(const struct slot *slot, CUstream waited)
{
    uint64_t threshold_bytes = slot->threshold_bytes;
    forebay_stats stats = slot_stats(slot);
    if (stats.mapped_bytes <= threshold_bytes || stats.cached_bytes < stats.page_bytes)
        return;
    if (waited == WHOLE_CONTEXT) {
        forebay_pool_trim(slot->pool, threshold_bytes);
        return;
    }
    keep_free_bytes(slot, excess(threshold_bytes, stats.live_bytes));
    pool_release_idle(slot->pool, waited);
    /* That call recorded an event behind the stream's frees. They become idle once it has completed. */
    if (waited && real.cuStreamSynchronize(waited) == CUDA_SUCCESS)
        pool_release_idle(slot->pool, NULL);
    keep_as_usual(slot);
}

static CUresult after_waiting(CUresult result, CUstream waited)
{
    unsigned long long context_id = 0;
    if (result || !slots_first() || process_is_over() || driver.cuCtxGetId(NULL, &context_id))
        return result;
    reader_enter();
    for (const struct slot *slot = slots_first(); slot; slot = slot->next) {
        if (atomic_load(&slot->state) != SLOT_OPEN || !slot->pool || slot->record->context.id != context_id)
            continue;
        pool_release_idle(slot->pool, NULL);
        /* Full statistics cost too much to read at each synchronise, so the mapped bytes are checked first.
         */
        if (slot->threshold_bytes < slot->record->total_bytes &&
            pool_mapped_bytes(slot->pool) > slot->threshold_bytes)
            go_down_to_threshold(slot, waited);
    }
    reader_leave();
    return result;
}

CUresult hook_cuCtxSynchronize(void)
{
    return after_waiting(real.cuCtxSynchronize(), WHOLE_CONTEXT);
}

CUresult hook_cuCtxSynchronize_v2(CUcontext context)
{
    CUcontext current = NULL;
    CUresult result = real.cuCtxSynchronize_v2(context);
    bool is_current = !context || (!result && !real.cuCtxGetCurrent(&current) && current == context);
    return is_current ? after_waiting(result, WHOLE_CONTEXT) : result;
}

CUresult hook_cuStreamSynchronize(CUstream stream)
{
    return after_waiting(real.cuStreamSynchronize(stream), or_legacy(stream));
}

CUresult hook_cuStreamSynchronize_ptsz(CUstream stream)
{
    return after_waiting(real.cuStreamSynchronize_ptsz(stream), or_per_thread(stream));
}

CUresult hook_cuEventSynchronize(CUevent event)
{
    return after_waiting(real.cuEventSynchronize(event), NULL);
}
