/* A thread's exit, its parking and its scopes. */
#include "pool/thread.h"

#include "base/error.h"
#include "base/process.h"

_Thread_local struct thread this_thread;

uint64_t thread_serial(void)
{
    static _Atomic uint64_t last_serial;
    if (!this_thread.serial)
        this_thread.serial = atomic_fetch_add(&last_serial, 1) + 1;
    return this_thread.serial;
}

static bool own_stream_captures(void)
{
    CUstreamCaptureStatus status;
    return driver.cuStreamIsCapturing(CU_STREAM_PER_THREAD, &status) != CUDA_SUCCESS ||
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* A lane that cannot record here is left as a parked thread's is, for a wide fence to reach. */
static forebay_status record_own_lane(forebay_pool *pool, bool last)
{
    struct lane_name name = {
        .kind = FOREBAY_LANE_PER_THREAD, .value = this_thread.serial, .stream = this_thread.serial};
    struct lane *lane = pool_care(pool) & CARE_LOST ? NULL : lanes_find(pool, &name);
    if (!lane)
        return FOREBAY_OK;
    struct visit visit;
    bool needed = last || !stamp_is_recorded(clock_newest(&lane->clock));
    forebay_status status = needed ? pool_enter(pool, &visit) : FOREBAY_OK;
    if (needed && !status) {
        if (!own_stream_captures()) {
            unsigned long long id;
            if (last && driver.cuStreamGetId(CU_STREAM_PER_THREAD, &id) == CUDA_SUCCESS)
                lane->last_stream_id = id + 1;
            status = last ? clock_close(&lane->clock, CU_STREAM_PER_THREAD)
                          : clock_record(&lane->clock, CU_STREAM_PER_THREAD, NULL);
            if (!status)
                lane_note_record(pool, lane);
            if (!status && last)
                atomic_fetch_sub(&pool->open_lanes, 1);
        }
        context_leave(&visit);
    }
    lane_unpin(lane);
    return status == FOREBAY_E_CONTEXT_LOST ? FOREBAY_OK : status;
}

forebay_status thread_record(forebay_pool *pool)
{
    /* After the exit hook, the name of the PTDS may already mean a new and empty stream. */
    return this_thread.exited ? FOREBAY_OK : record_own_lane(pool, false);
}

static forebay_status close_own_lane(forebay_pool *pool)
{
    return record_own_lane(pool, true);
}

static void at_exit(void *unused)
{
    (void)unused;
    this_thread.exited = this_thread.careful = true;
    if (process_enter()) {
        registry_each(close_own_lane);
        process_leave();
    }
}

void thread_hook_exit(void)
{
    if (!this_thread.hooked)
        this_thread.hooked = process_on_main_thread() || process_at_thread_exit(at_exit, NULL);
}

forebay_status forebay_thread_idle(void)
{
    return process_is_over() ? FOREBAY_OK : registry_each(thread_record);
}

void thread_note(const forebay_pool *pool, int64_t bytes)
{
    struct thread *self = &this_thread;
    for (unsigned i = 0; i < self->scope_count; i++) {
        struct scope *scope = &self->scopes[i];
        scope->live_bytes += scope->pool_id == pool->id ? bytes : 0;
        if (scope->live_bytes > scope->peak_bytes)
            scope->peak_bytes = scope->live_bytes;
    }
}

forebay_status forebay_scope_begin(forebay_pool *pool)
{
    struct thread *self = &this_thread;
    if (!pool)
        return pool_check(pool);
    if (self->scope_count == MAX_SCOPES)
        return fail(FOREBAY_E_INVALID, "this thread already has %d scopes open, which is the most",
                    MAX_SCOPES);
    self->scopes[self->scope_count++] = (struct scope){.pool_id = pool->id};
    self->careful = true;
    return FOREBAY_OK;
}

forebay_status forebay_scope_end(forebay_pool *pool, uint64_t *peak_bytes)
{
    struct thread *self = &this_thread;
    if (!pool)
        return pool_check(pool);
    unsigned after = self->scope_count;
    while (after && self->scopes[after - 1].pool_id != pool->id)
        after--;
    if (!after)
        return fail(FOREBAY_E_INVALID, "this thread has no scope open on this pool");
    if (peak_bytes)
        *peak_bytes = (uint64_t)self->scopes[after - 1].peak_bytes;
    for (; after < self->scope_count; after++)
        self->scopes[after - 1] = self->scopes[after];
    self->scope_count--;
    self->careful = self->exited || self->scope_count;
    return FOREBAY_OK;
}
