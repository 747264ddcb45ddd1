/* A store of idle streams and events for each context, and a table of those that users hold.
 * Stores go by context id, so nothing from before a reset is ever handed out. */
#include "order/cache.h"

#include "base/error.h"
#include "base/host.h"
#include "base/process.h"

#define LEASE_BUCKET_BITS 12

/* An idle stream holds about half a MiB of device memory. */
static const size_t most_idle[CACHED_KINDS] = {[CACHED_STREAM] = 128, [CACHED_EVENT] = 1024};
static const char *const kind_names[CACHED_KINDS] = {[CACHED_STREAM] = "stream", [CACHED_EVENT] = "event"};

struct store {
    struct context context;
    struct cached *idle[CACHED_KINDS];
    size_t idle_count[CACHED_KINDS];
    struct store *next;
};

/* Guards the two below. It makes no driver call that waits. */
static struct mutex cache_lock = MUTEX_OF_RANK(RANK_STREAM_CACHE);
static struct store *stores;
static struct cached *leases[1 << LEASE_BUCKET_BITS]; /* by handle, newest first */

static struct store *find_store(const struct context *context)
{
    assert_holds(RANK_STREAM_CACHE);
    struct store *store = stores;
    while (store && store->context.id != context->id)
        store = store->next;
    return store;
}

/* Their handles died with the context, so only our records are left to free. */
static void drop_dead_stores(void)
{
    for (struct store **link = &stores; *link;) {
        struct store *store = *link;
        if (context_is_alive(&store->context)) {
            link = &store->next;
            continue;
        }
        for (int kind = 0; kind < CACHED_KINDS; kind++) {
            while (store->idle[kind]) {
                struct cached *item = store->idle[kind];
                store->idle[kind] = item->next;
                host_free(item, sizeof *item);
            }
        }
        *link = store->next;
        host_free(store, sizeof *store);
    }
}

static struct store *add_store(const struct context *context)
{
    drop_dead_stores();
    struct store *store = host_alloc(sizeof *store);
    if (store) {
        store->context = *context;
        store->next = stores;
        stores = store;
    }
    return store;
}

/* A stream released inside a capture stays part of it until the capture ends. */
static bool is_ready_for_reuse(const struct cached *item)
{
    return item->kind == CACHED_EVENT || is_outside_capture(item->handle);
}

static struct cached *take_idle(struct store *store, enum cached_kind kind)
{
    struct cached **link = &store->idle[kind];
    while (*link && !is_ready_for_reuse(*link))
        link = &(*link)->next;
    struct cached *item = *link;
    if (item) {
        *link = item->next;
        store->idle_count[kind]--;
    }
    return item;
}

static forebay_status create_handle(struct cached *item)
{
    struct visit visit;
    CUstream stream = NULL;
    CUevent event = NULL;
    forebay_status status = context_enter(&item->context, &visit);
    if (status)
        return status;
    if (item->kind == CACHED_STREAM) {
        status = DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
        item->handle = stream;
    } else {
        status = DRIVER(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
        item->handle = event;
    }
    context_leave(&visit);
    return status;
}

forebay_status cache_take(const struct context *context, enum cached_kind kind, struct cached **taken)
{
    mutex_lock(&cache_lock);
    struct store *store = find_store(context);
    if (!store)
        store = add_store(context);
    *taken = store ? take_idle(store, kind) : NULL;
    mutex_unlock(&cache_lock);
    if (*taken)
        return FOREBAY_OK;

    struct cached *item = store ? host_alloc(sizeof *item) : NULL;
    if (!item)
        return fail_host_memory();
    item->kind = kind;
    item->context = *context;
    forebay_status status = create_handle(item);
    if (status)
        host_free(item, sizeof *item);
    else
        *taken = item;
    return status;
}

void cache_discard(struct cached *item)
{
    struct visit visit;
    if (!process_is_over() && context_is_alive(&item->context) && !context_enter(&item->context, &visit)) {
        if (item->kind == CACHED_STREAM)
            driver.cuStreamDestroy(item->handle);
        else
            driver.cuEventDestroy(item->handle);
        context_leave(&visit);
    }
    host_free(item, sizeof *item);
}

static bool keep_idle(struct cached *item)
{
    mutex_lock(&cache_lock);
    struct store *store = find_store(&item->context);
    bool has_room = store && store->idle_count[item->kind] < most_idle[item->kind];
    if (has_room) {
        item->next = store->idle[item->kind];
        store->idle[item->kind] = item;
        store->idle_count[item->kind]++;
    }
    mutex_unlock(&cache_lock);
    return has_room;
}

void cache_put(struct cached *item)
{
    if (process_is_over() || !keep_idle(item)) /* a forked child may have inherited the lock held */
        cache_discard(item);
}

/* ---- Raw handles for users ---- */

static struct cached **bucket_of(const void *handle)
{
    assert_holds(RANK_STREAM_CACHE);
    return &leases[(uint64_t)(uintptr_t)handle * GOLDEN_MULTIPLIER >> (64 - LEASE_BUCKET_BITS)];
}

static forebay_status acquire(int device, enum cached_kind kind, void **handle)
{
    struct context context;
    struct cached *item = NULL;
    forebay_status status = context_of_device(device, &context);
    if (!status)
        status = cache_take(&context, kind, &item);
    if (status)
        return status;
    *handle = item->handle;
    mutex_lock(&cache_lock);
    item->next = *bucket_of(item->handle);
    *bucket_of(item->handle) = item;
    mutex_unlock(&cache_lock);
    return FOREBAY_OK;
}

static bool has_stream(const struct cached *item, const struct context *context, CUstream stream)
{
    while (item && (item->handle != stream || item->kind != CACHED_STREAM || item->context.id != context->id))
        item = item->next;
    return item != NULL;
}

bool cache_with_stream(const struct context *context, CUstream stream, void (*use)(void *), void *user)
{
    mutex_lock(&cache_lock);
    const struct store *store = find_store(context);
    bool ours = has_stream(*bucket_of(stream), context, stream) ||
                (store && has_stream(store->idle[CACHED_STREAM], context, stream));
    if (ours && use)
        use(user);
    mutex_unlock(&cache_lock);
    return ours;
}

/* After a reset a new handle may equal a dead one that is still held. Ending the oldest lease first keeps
 * the live one off the store until both holders are done. */
static struct cached *end_lease(enum cached_kind kind, const void *handle)
{
    struct cached **oldest = NULL;
    mutex_lock(&cache_lock);
    for (struct cached **link = bucket_of(handle); *link; link = &(*link)->next)
        if ((*link)->handle == handle && (*link)->kind == kind)
            oldest = link;
    struct cached *item = oldest ? *oldest : NULL;
    if (item)
        *oldest = item->next;
    mutex_unlock(&cache_lock);
    return item;
}

static forebay_status release(enum cached_kind kind, void *handle)
{
    if (!handle || process_is_over())
        return FOREBAY_OK;
    struct cached *item = end_lease(kind, handle);
    if (!item)
        return fail(FOREBAY_E_INVALID, "%s %p did not come from forebay_%s_acquire, or was released already",
                    kind_names[kind], handle, kind_names[kind]);
    cache_put(item);
    return FOREBAY_OK;
}

forebay_status forebay_stream_acquire(int device, forebay_stream *stream)
{
    void *handle = NULL;
    if (!stream)
        return fail(FOREBAY_E_INVALID, "forebay_stream_acquire: stream is NULL");
    forebay_status status = acquire(device, CACHED_STREAM, &handle);
    *stream = handle;
    return status;
}

forebay_status forebay_stream_release(forebay_stream stream)
{
    return release(CACHED_STREAM, stream);
}

forebay_status forebay_event_acquire(int device, forebay_event *event)
{
    void *handle = NULL;
    if (!event)
        return fail(FOREBAY_E_INVALID, "forebay_event_acquire: event is NULL");
    forebay_status status = acquire(device, CACHED_EVENT, &handle);
    *event = handle;
    return status;
}

forebay_status forebay_event_release(forebay_event event)
{
    return release(CACHED_EVENT, event);
}
