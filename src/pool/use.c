/* Calls that take a pointer anywhere inside a live block. */
#include "base/error.h"
#include "base/host.h"
#include "pool/call.h"

/* On success the owner is locked. */
static forebay_status lock_holder(forebay_pool *pool, const void *ptr, struct lane **owner,
                                  struct entry **entry)
{
    *owner = lanes_lock_owner(pool, (uintptr_t)ptr);
    *entry = *owner ? heap_find_holder(&(*owner)->heap, (uintptr_t)ptr) : NULL;
    if (*entry)
        return FOREBAY_OK;
    if (*owner)
        lock_release(&(*owner)->lock);
    fail(FOREBAY_E_BAD_POINTER, "%p is not inside a live block of this pool", ptr);
    return FOREBAY_E_BAD_POINTER;
}

static bool add_use(struct lane *owner, struct entry *entry, struct lane *user)
{
    if (user == owner && owner->kind != FOREBAY_LANE_READY) {
        entry->key |= ENTRY_OWNER_USES;
        return true;
    }
    for (struct use *use = lane_uses(owner, entry); use; use = use->next)
        if (use->lane == user) {
            use->origin_only = false;
            return true;
        }
    struct use *use = host_alloc(sizeof *use);
    if (!use)
        return false;
    use->lane = user;
    lane_add_use(owner, entry, use);
    return true;
}

static forebay_status use_in_call(struct call *call, void *ptr)
{
    struct lane *user = call->lane;
    struct lane *owner;
    struct entry *entry;
    if (call->guest)
        return fail(FOREBAY_E_WRONG_CONTEXT,
                    "the stream is a default stream of another device or context than "
                    "this pool, which is on device %d",
                    call->pool->context.device);
    forebay_status status = lock_holder(call->pool, ptr, &owner, &entry);
    if (status)
        return status;
    /* A capturing stream may use the block outside the capture too, unless the block was made within it. */
    bool outside = user->real && !(owner->kind == FOREBAY_LANE_GRAPH && owner->id == user->id);
    bool added = add_use(owner, entry, user) && (!outside || add_use(owner, entry, user->real));
    lock_release(&owner->lock);
    if (clock_is_asked(&user->clock))
        call_record(call);
    return added ? FOREBAY_OK : fail_host_memory();
}

forebay_status forebay_use(forebay_pool *pool, void *ptr, forebay_stream stream)
{
    struct call call;
    if (!pool)
        return pool_check(pool);
    if (stream == FOREBAY_STREAM_ORIGIN || stream == FOREBAY_STREAM_ALL)
        return fail(FOREBAY_E_INVALID,
                    "FOREBAY_STREAM_ORIGIN and FOREBAY_STREAM_ALL are for forebay_free only");
    if (!ptr || process_is_over())
        return FOREBAY_OK;
    forebay_status status = call_begin(&call, pool, stream);
    if (status)
        return status;
    status = use_in_call(&call, ptr);
    call_end(&call);
    return status;
}

forebay_status forebay_block_find(forebay_pool *pool, const void *ptr, void **start, size_t *bytes)
{
    struct lane *owner;
    struct entry *entry;
    forebay_status status = pool_check(pool);
    if (!status)
        status = lock_holder(pool, ptr, &owner, &entry);
    if (status)
        return status;
    if (start)
        *start = (void *)(uintptr_t)entry_address(entry);
    if (bytes)
        *bytes = heap_requested_bytes(&owner->heap, entry);
    lock_release(&owner->lock);
    return FOREBAY_OK;
}
