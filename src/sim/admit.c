/* What happens to every call before it runs: it is counted, and fails if the process may not use CUDA or a
 * fault is due. The usual path takes no lock, and its atomics are relaxed so that it orders no threads. */
#include "sim/core.h"

#include <pthread.h>

enum { SHARDS = 16 };
enum phase { NOT_STARTED, RUNNING, AFTER_MAIN, FORKED };

#define NAME_OF(name, ...) #name,
static const char *const names[] = {SIM_CALLS(NAME_OF, NAME_OF, SIM_IGNORE, SIM_IGNORE)};

static struct {
    _Alignas(CACHE_LINE_BYTES) _Atomic uint64_t calls[CALL_COUNT];
} shards[SHARDS];

static _Atomic int phase;
static _Atomic uint64_t thread_count;

static atomic_bool fault_is_set;
static struct fault {
    enum call call; /* CALL_COUNT matches all */
    uint64_t calls_left;
    CUresult error;
    forebay_sim_fault_span span;
    const char *struck;
} fault;

static void end_main(void)
{
    phase = AFTER_MAIN;
}

static void start_child(void)
{
    phase = FORKED;
    sim_unlock();
}

/* As in CUDA, whose own exit handler dates from cuInit, objects built before then are destroyed too late. */
void process_start(void)
{
    if (phase != NOT_STARTED)
        return;
    phase = RUNNING;
    atexit(end_main);
    pthread_atfork(sim_lock, sim_unlock, start_child);
}

static CUresult due_fault(enum call call, unsigned rules)
{
    if (!fault_is_set)
        return CUDA_SUCCESS;
    if (fault.struck && fault.span == FOREBAY_SIM_STICKY)
        return rules & NAMING ? CUDA_SUCCESS : fault.error;
    if (fault.call != CALL_COUNT && fault.call != call)
        return CUDA_SUCCESS;
    if (!fault.struck) {
        if (--fault.calls_left)
            return CUDA_SUCCESS;
        fault.struck = names[call];
        fault_is_set = fault.span != FOREBAY_SIM_ONCE;
    }
    return fault.error;
}

CUresult admit(enum call call, unsigned rules)
{
    struct thread *self = &this_thread;
    if (unlikely(!self->id))
        self->id = atomic_fetch_add_explicit(&thread_count, 1, memory_order_relaxed) + 1;
    self->call = names[call];
    atomic_fetch_add_explicit(&shards[self->id % SHARDS].calls[call], 1, memory_order_relaxed);

    int now = atomic_load_explicit(&phase, memory_order_relaxed);
    if (now == AFTER_MAIN)
        return misuse(CUDA_ERROR_DEINITIALIZED, "called after main returned");
    if (now == FORKED)
        return misuse(CUDA_ERROR_NOT_INITIALIZED, "called in a child that was forked after cuInit");
    if (now == NOT_STARTED && !(rules & EARLY))
        return CUDA_ERROR_NOT_INITIALIZED;
    if (self->in_callback)
        return misuse(CUDA_ERROR_NOT_PERMITTED, "called from a callback");
    if (likely(!atomic_load_explicit(&fault_is_set, memory_order_relaxed)))
        return CUDA_SUCCESS;
    sim_lock();
    CUresult result = due_fault(call, rules);
    sim_unlock();
    return result;
}

void clear_sticky_fault(void)
{
    if (fault.struck && fault.span == FOREBAY_SIM_STICKY)
        fault_is_set = false;
}

static enum call call_named(const char *name)
{
    if (!name)
        return CALL_COUNT;
    for (int call = 0; call < CALL_COUNT; call++)
        if (strcmp(names[call], name) == 0)
            return call;
    die("a control was given the name of no call; leave out suffixes such as _v2");
}

void forebay_sim_fail(const char *name, uint64_t nth, int error, forebay_sim_fault_span span)
{
    sim_lock();
    if (nth)
        fault = (struct fault){call_named(name), nth, error, span, NULL};
    fault_is_set = nth != 0;
    sim_unlock();
}

const char *forebay_sim_failed_call(void)
{
    sim_lock();
    const char *name = fault.struck;
    sim_unlock();
    return name;
}

uint64_t forebay_sim_calls(const char *name)
{
    int first = name ? (int)call_named(name) : 0;
    int end = name ? first + 1 : CALL_COUNT;
    uint64_t count = 0;
    for (int shard = 0; shard < SHARDS; shard++)
        for (int call = first; call < end; call++)
            count += atomic_load_explicit(&shards[shard].calls[call], memory_order_relaxed);
    return count;
}

void forebay_sim_clear_calls(void)
{
    for (int shard = 0; shard < SHARDS; shard++)
        for (int call = 0; call < CALL_COUNT; call++)
            atomic_store_explicit(&shards[shard].calls[call], 0, memory_order_relaxed);
}
