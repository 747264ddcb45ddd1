/* Graphs and user objects. A launch plays the captured calls again, each branch on a timeline of its own, so
 * the order checker sees races inside a graph too. */
#include "sim/stream.h"

struct user_object {
    struct handle handle;
    uint64_t references;
    CUhostFn destroy;
    void *argument;
};

struct held_object {
    struct held_object *next;
    struct user_object *object;
    unsigned count;
};

/* Shared by a graph, its executables and their unfinished launches. */
struct recording {
    size_t references;
    struct step *steps;
    size_t step_count;
    struct topology topology;
    unsigned branch_count;
    struct held_object *objects;
};

struct graph {
    struct handle handle;
    struct recording *recording;
    struct clock *last_launch; /* of an executable, whose launches run one after another */
};

static struct handles graphs = {HANDLES_OF(struct graph)};
static struct handles executables = {HANDLES_OF(struct graph)};
static struct handles user_objects = {HANDLES_OF(struct user_object)};

static CUresult dead(const char *what, const void *handle)
{
    return misuse(CUDA_ERROR_INVALID_VALUE, "%s %p is dead", what, handle);
}

CUresult sim_cuUserObjectCreate(CUuserObject *handle, void *argument, CUhostFn destroy, unsigned count,
                                unsigned flags)
{
    TRY(valid(handle && destroy && count && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    struct user_object *made = handle_new(&user_objects);
    made->references = count;
    made->destroy = destroy;
    made->argument = argument;
    this_thread.gave_callback = true;
    gauges[FOREBAY_SIM_LIVE_USER_OBJECTS]++;
    *handle = (CUuserObject)made;
    return CUDA_SUCCESS;
}

CUresult sim_cuUserObjectRetain(CUuserObject handle, unsigned count)
{
    struct user_object *object = handle_find(&user_objects, handle);
    if (!object)
        return dead("user object", handle);
    object->references += count;
    return valid(count);
}

CUresult sim_cuUserObjectRelease(CUuserObject handle, unsigned count)
{
    struct user_object *object = handle_find(&user_objects, handle);
    if (!object || count > object->references)
        return dead("user object", handle);
    object->references -= count;
    if (!object->references) {
        call_after_unlock(object->destroy, object->argument);
        handle_free(&user_objects, object);
        gauges[FOREBAY_SIM_LIVE_USER_OBJECTS]--;
    }
    return valid(count);
}

CUresult sim_cuGraphRetainUserObject(CUgraph handle, CUuserObject object, unsigned count, unsigned flags)
{
    struct graph *graph = handle_find(&graphs, handle);
    if (!graph)
        return dead("graph", handle);
    TRY(sim_cuUserObjectRetain(object, count));
    struct held_object *held = NEW(struct held_object);
    *held = (struct held_object){graph->recording->objects, (struct user_object *)object, count};
    graph->recording->objects = held;
    return flags & CU_GRAPH_USER_OBJECT_MOVE ? sim_cuUserObjectRelease(object, count) : CUDA_SUCCESS;
}

static void recording_release(void *argument)
{
    struct recording *recording = argument;
    if (--recording->references)
        return;
    while (recording->objects) {
        struct held_object *held = recording->objects;
        recording->objects = held->next;
        sim_cuUserObjectRelease((CUuserObject)held->object, held->count);
        free(held);
    }
    topology_clear(&recording->topology);
    free(recording->steps);
    free(recording);
}

static struct graph *graph_over(struct handles *kind, struct recording *recording)
{
    struct graph *made = handle_new(kind);
    made->recording = recording;
    recording->references++;
    return made;
}

CUgraph graph_new(void)
{
    struct recording *recording = NEW(struct recording);
    recording->branch_count = 1;
    return (CUgraph)graph_over(&graphs, recording);
}

size_t graph_add(CUgraph handle, struct step step)
{
    struct recording *recording = ((struct graph *)handle)->recording;
    size_t count = recording->step_count++;
    recording->steps = must_fit_one_more(recording->steps, count, sizeof step);
    recording->steps[count] = step;
    recording->branch_count = (unsigned)max_u64(recording->branch_count, step.branch + 1);
    return count;
}

struct topology *graph_topology(CUgraph handle)
{
    return &((struct graph *)handle)->recording->topology;
}

/* Walks back from the end of branch 0, through each wait to its record. */
bool graph_is_joined(CUgraph handle)
{
    const struct recording *recording = ((struct graph *)handle)->recording;
    bool *reached = must_zeroed(recording->branch_count * sizeof(bool));
    bool *waited_for = must_zeroed(recording->step_count * sizeof(bool));
    bool joined = reached[0] = true;
    for (size_t i = recording->step_count; i-- > 0;) {
        const struct step *step = &recording->steps[i];
        reached[step->branch] |= waited_for[i];
        if (step->kind == STEP_WAIT)
            waited_for[step->record] |= reached[step->branch];
        if (step->kind == STEP_WORK)
            joined &= reached[step->branch];
    }
    for (unsigned branch = 0; branch < recording->branch_count; branch++)
        joined &= reached[branch];
    free(reached);
    free(waited_for);
    return joined;
}

CUresult sim_cuGraphGetNodes(CUgraph handle, CUgraphNode *nodes, size_t *count)
{
    if (!handle_find(&graphs, handle))
        return dead("graph", handle);
    return topology_get_nodes(graph_topology(handle), nodes, count);
}

CUresult sim_cuGraphGetEdges(CUgraph handle, CUgraphNode *from, CUgraphNode *to, void *data, size_t *count)
{
    if (!handle_find(&graphs, handle))
        return dead("graph", handle);
    return topology_get_edges(graph_topology(handle), from, to, data, count);
}

CUresult sim_cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph handle, unsigned long long flags)
{
    (void)flags;
    struct graph *graph = handle_find(&graphs, handle);
    if (!graph)
        return dead("graph", handle);
    TRY(valid(executable));
    *executable = (CUgraphExec)graph_over(&executables, graph->recording);
    return CUDA_SUCCESS;
}

static void play(const struct recording *recording, struct timeline *first)
{
    struct timeline **branches = must_zeroed(recording->branch_count * sizeof *branches);
    struct clock **records = must_zeroed(recording->step_count * sizeof *records);
    branches[0] = first;
    for (unsigned i = 1; i < recording->branch_count; i++)
        branches[i] = timeline_new(first->context, first->stream_id, false);
    for (size_t i = 0; i < recording->step_count; i++) {
        const struct step *step = &recording->steps[i];
        if (step->kind == STEP_WORK)
            timeline_queue(branches[step->branch], &step->work);
        else if (step->kind == STEP_RECORD)
            records[i] = timeline_now(branches[step->branch]);
        else
            timeline_wait(branches[step->branch], records[step->record]);
    }
    for (unsigned i = 1; i < recording->branch_count; i++) {
        struct clock *end = timeline_now(branches[i]);
        timeline_wait(first, end);
        clock_release(end);
        timeline_retire(branches[i]);
    }
    for (size_t i = 0; i < recording->step_count; i++)
        clock_release(records[i]);
    free(records);
    free(branches);
}

CUresult sim_cuGraphLaunch(CUgraphExec handle, CUstream stream)
{
    struct graph *executable = handle_find(&executables, handle);
    struct stream *on = NULL;
    if (!executable)
        return dead("executable graph", handle);
    TRY(stream_use(stream, &on));
    if (on->capture)
        return capture_break(on->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    struct timeline *timeline = stream_timeline(on);
    timeline_wait(timeline, executable->last_launch);
    play(executable->recording, timeline);
    executable->recording->references++;
    timeline_queue(timeline, &(struct work){.function = recording_release,
                                            .argument = executable->recording,
                                            .tells_host = executable->recording->objects != NULL});
    clock_set(&executable->last_launch, timeline_now(timeline));
    return CUDA_SUCCESS;
}

static CUresult destroy(struct handles *kind, const void *handle)
{
    struct graph *graph = handle_find(kind, handle);
    if (!graph)
        return dead("graph", handle);
    clock_set(&graph->last_launch, NULL);
    recording_release(graph->recording);
    handle_free(kind, graph);
    return CUDA_SUCCESS;
}

CUresult sim_cuGraphExecDestroy(CUgraphExec handle)
{
    return destroy(&executables, handle);
}

CUresult sim_cuGraphDestroy(CUgraph handle)
{
    return destroy(&graphs, handle);
}
