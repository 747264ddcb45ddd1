/* The controls that queue work or ask about its order. */
#include "sim/stream.h"

struct forebay_sim_gate {
    struct gate_flag flag;
    uint64_t deadline_ns;
    int references; /* the caller's and the queued work's */
};

static CUresult use_for_control(const char *control, CUstream handle, struct stream **stream)
{
    this_thread.call = control;
    return stream_use(handle ? handle : CU_STREAM_LEGACY, stream);
}

static void gate_release(void *argument)
{
    forebay_sim_gate *gate = argument;
    if (--gate->references == 0)
        free(gate);
}

forebay_sim_gate *forebay_sim_gate_close(CUstream stream, uint64_t limit_ms)
{
    struct stream *on = NULL;
    forebay_sim_gate *gate = NULL;
    uint64_t limit_ns = min_u64(limit_ms, UINT32_MAX) * 1000000;
    sim_lock();
    if (!use_for_control(__func__, stream, &on) && !on->capture) {
        gate = NEW(forebay_sim_gate);
        gate->deadline_ns = monotonic_ns() + limit_ns;
        gate->references = 2;
        stream_queue(on, &(struct work){.kind = WORK_GATE,
                                        .flag = &gate->flag,
                                        .limit_ns = limit_ns,
                                        .function = gate_release,
                                        .argument = gate});
    }
    sim_unlock();
    return gate;
}

int forebay_sim_gate_open(forebay_sim_gate *gate)
{
    sim_lock();
    bool in_time = monotonic_ns() < gate->deadline_ns;
    gate->flag.open = 1;
    gate_release(gate);
    sim_unlock();
    return in_time;
}

int forebay_sim_access(CUstream stream, const void *ptr, size_t bytes, int writes)
{
    struct stream *on = NULL;
    struct work work = {.is_kernel = true, .bytes = bytes};
    *(writes ? &work.to : &work.from) = (uintptr_t)ptr;
    sim_lock();
    CUresult result = use_for_control(__func__, stream, &on);
    if (!result)
        stream_queue(on, &work);
    sim_unlock();
    return (int)result;
}

int forebay_sim_tied(uint64_t waiter_id, uint64_t other_id)
{
    sim_lock();
    bool tied = waiter_id != other_id && timelines_are_tied(waiter_id, other_id);
    sim_unlock();
    return tied;
}
