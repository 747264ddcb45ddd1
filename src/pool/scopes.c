/* Scopes, each of which measures one task on one thread. */
#include "base/error.h"
#include "pool/pool.h"

enum { MAX_SCOPES = 32 };

static _Thread_local unsigned scope_count;
static _Thread_local struct scope {
    uint64_t pool_id;
    int64_t live_bytes;
    int64_t peak_bytes;
} scopes[MAX_SCOPES];

void scopes_note(const forebay_pool *pool, int64_t bytes)
{
    pool = pool->parent ? pool->parent : pool;
    for (unsigned i = 0; i < scope_count; i++) {
        struct scope *scope = &scopes[i];
        scope->live_bytes += scope->pool_id == streams_id(&pool->streams) ? bytes : 0;
        if (scope->live_bytes > scope->peak_bytes)
            scope->peak_bytes = scope->live_bytes;
    }
}

forebay_status forebay_scope_begin(forebay_pool *pool)
{
    if (!pool)
        return pool_check(pool);
    if (scope_count == MAX_SCOPES)
        return fail(FOREBAY_E_INVALID, "this thread already has %d scopes open, which is the most",
                    MAX_SCOPES);
    scopes[scope_count++] = (struct scope){.pool_id = streams_id(&pool->streams)};
    thread_add_slow_reasons(1);
    return FOREBAY_OK;
}

forebay_status forebay_scope_end(forebay_pool *pool, uint64_t *peak_bytes)
{
    if (!pool)
        return pool_check(pool);
    unsigned after = scope_count;
    while (after && scopes[after - 1].pool_id != streams_id(&pool->streams))
        after--;
    if (!after)
        return fail(FOREBAY_E_INVALID, "this thread has no scope open on this pool");
    if (peak_bytes)
        *peak_bytes = (uint64_t)scopes[after - 1].peak_bytes;
    for (; after < scope_count; after++)
        scopes[after - 1] = scopes[after];
    scope_count--;
    thread_add_slow_reasons(-1);
    return FOREBAY_OK;
}
