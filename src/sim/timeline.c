/* Work waits in its timeline until the host asks after it, and then only what the question covers runs. */
#include "sim/memory.h"
#include "sim/stream.h"

/* A queue this long runs unasked, to bound host memory. The host does not learn of it, so no order comes
 * of it either. */
enum { LONGEST_QUEUE = 4096 };

static uint64_t newest_tick;
static struct timeline *spare_timelines; /* through older */

struct timeline *timeline_new(struct context *context, uint64_t stream_id, bool blocking)
{
    struct timeline *made = spare_timelines ? spare_timelines : NEW(struct timeline);
    spare_timelines = made->older;
    made->older = NULL;
    made->context = context;
    made->stream_id = stream_id;
    made->blocking = blocking;
    made->retired = false;
    return made;
}

static struct timeline **busy_list(const struct timeline *timeline)
{
    return &timeline->context->busy[timeline->blocking];
}

static void unlink_busy(struct timeline *timeline)
{
    *(timeline->newer ? &timeline->newer->older : busy_list(timeline)) = timeline->older;
    if (timeline->older)
        timeline->older->newer = timeline->newer;
    timeline->newer = timeline->older = NULL;
}

static void tick(struct timeline *timeline)
{
    if (timeline->last > timeline->seen)
        unlink_busy(timeline);
    timeline->last = ++newest_tick;
    timeline->older = *busy_list(timeline);
    if (timeline->older)
        timeline->older->newer = timeline;
    *busy_list(timeline) = timeline;
}

static void tidy_idle(struct timeline *timeline)
{
    clock_set(&timeline->before, NULL);
    if (timeline->retired) {
        timeline->older = spare_timelines;
        spare_timelines = timeline;
    }
}

void timeline_retire(struct timeline *timeline)
{
    timeline->retired = true;
    if (timeline->last == timeline->seen)
        tidy_idle(timeline);
}

struct clock *timeline_now(struct timeline *timeline)
{
    if (timeline->last > timeline->seen && clock_tick(timeline->before, timeline) < timeline->last) {
        struct clock *own = clock_of((struct moment){timeline, timeline->last});
        clock_set(&timeline->before, clock_join(timeline->before, own));
        clock_release(own);
    }
    return clock_retain(timeline->before);
}

bool timeline_wait(struct timeline *timeline, struct clock *clock)
{
    bool adds_order = false, adds_work = false;
    for (size_t i = 0; clock && i < clock->count && !adds_work; i++) {
        if (!moment_precedes(clock->moments[i], timeline)) {
            adds_order = true;
            adds_work = !moment_has_run(clock->moments[i]);
        }
    }
    if (adds_order) {
        clock_set(&timeline->before, clock_join(timeline->before, clock));
        tick(timeline); /* a wait is work too: a fence over this stream must cover it */
    }
    return adds_work;
}

struct tie_search {
    uint64_t waiter_id, other_id;
    bool found;
};

/* A wait counts as work, so a timeline that waits for anything is on one of its context's busy lists. */
static void search_for_tie(void *context, void *argument)
{
    struct tie_search *search = argument;
    for (int blocking = 0; blocking < 2; blocking++) {
        const struct timeline *waiter = ((struct context *)context)->busy[blocking];
        for (; waiter; waiter = waiter->older) {
            const struct clock *before = waiter->stream_id == search->waiter_id ? waiter->before : NULL;
            for (size_t i = 0; before && i < before->count; i++)
                search->found |= before->moments[i].timeline->stream_id == search->other_id &&
                                 !moment_has_run(before->moments[i]);
        }
    }
}

bool timelines_are_tied(uint64_t waiter_id, uint64_t other_id)
{
    struct tie_search search = {waiter_id, other_id, false};
    contexts_visit(search_for_tie, &search);
    return search.found;
}

/* Joins as a binary counter carries, so that n timelines cost n log n. */
static struct clock *join_since(struct timeline *newest, uint64_t since)
{
    struct clock *partial[64];
    size_t depth = 0, count = 0;
    for (struct timeline *busy = newest; busy && busy->last > since; busy = busy->older) {
        struct clock *joined = timeline_now(busy);
        for (size_t carry = count++; carry & 1; carry >>= 1) {
            clock_set(&joined, clock_join(joined, partial[--depth]));
            clock_release(partial[depth]);
        }
        partial[depth++] = joined;
    }
    struct clock *all = NULL;
    while (depth--) {
        clock_set(&all, clock_join(all, partial[depth]));
        clock_release(partial[depth]);
    }
    return all;
}

struct clock *work_since(const struct context *context, uint64_t since, bool blocking_only)
{
    struct clock *all = join_since(context->busy[true], since);
    struct clock *others = blocking_only ? NULL : join_since(context->busy[false], since);
    clock_set(&all, clock_join(all, others));
    clock_release(others);
    return all;
}

static void mark_seen(const struct clock *clock)
{
    for (size_t i = 0; clock && i < clock->count; i++) {
        struct timeline *timeline = clock->moments[i].timeline;
        if (moment_is_seen(clock->moments[i]))
            continue;
        timeline->seen = clock->moments[i].tick;
        if (timeline->seen == timeline->last) {
            unlink_busy(timeline);
            tidy_idle(timeline);
        }
    }
}

static bool has_run(const struct clock *clock)
{
    for (size_t i = 0; clock && i < clock->count; i++)
        if (!moment_has_run(clock->moments[i]))
            return false;
    return true;
}

static bool is_gated(const struct clock *clock)
{
    for (size_t i = 0; clock && i < clock->count; i++) {
        struct moment moment = clock->moments[i];
        if (!moment.timeline->gate_count)
            continue;
        for (struct work *work = moment.timeline->first_work; work && work->tick <= moment.tick;
             work = work->next)
            if (work->kind == WORK_GATE && !work->flag->open && monotonic_ns() < work->limit_ns)
                return true;
    }
    return false;
}

static void run_one(struct work *work)
{
    if (work->kind == WORK_GATE && !work->flag->open)
        work->flag->timed_out = 1;
    memory_run(work);
    mark_seen(work->told);
    clock_release(work->told);
    if (work->kind == WORK_HOST_FUNCTION)
        run_callback(work->function, work->argument);
    else if (work->function)
        work->function(work->argument);
    free(work);
}

static struct work *take_first(struct timeline *timeline)
{
    struct work *work = timeline->first_work;
    timeline->first_work = work->next;
    timeline->work_count--;
    timeline->gate_count -= work->kind == WORK_GATE;
    return work;
}

static int by_tick(const void *left, const void *right)
{
    uint64_t a = (*(struct work *const *)left)->tick, b = (*(struct work *const *)right)->tick;
    return (a > b) - (a < b);
}

/* Work can only wait for what was queued before it, so the order of ticks is one that CUDA allows. */
static void run(const struct clock *clock)
{
    struct work **due = NULL;
    size_t count = 0, room = 0;
    for (size_t i = 0; clock && i < clock->count; i++) {
        while (!moment_has_run(clock->moments[i])) {
            if (count == room) {
                room = 2 * room + 16;
                due = must_resize(due, room * sizeof *due);
            }
            due[count++] = take_first(clock->moments[i].timeline);
        }
    }
    if (count > 1 && clock->count > 1)
        qsort(due, count, sizeof *due, by_tick);
    for (size_t i = 0; i < count; i++)
        run_one(due[i]);
    free(due);
}

void timeline_queue(struct timeline *timeline, const struct work *work)
{
    struct work *queued = memcpy(must_resize(NULL, sizeof *work), work, sizeof *work);
    tick(timeline);
    queued->tick = timeline->last;
    queued->next = NULL;
    queued->told = work->tells_host ? timeline_now(timeline) : NULL;
    if (work->kind == WORK_GATE) {
        queued->limit_ns = monotonic_ns() + min_u64(work->limit_ns, INT64_MAX);
        timeline->gate_count++;
    }
    *(timeline->first_work ? &timeline->last_work->next : &timeline->first_work) = queued;
    timeline->last_work = queued;
    memory_note_work(work, timeline);

    if (++timeline->work_count % LONGEST_QUEUE == 0) {
        struct clock *now = timeline_now(timeline);
        if (!is_gated(now))
            run(now);
        clock_release(now);
    }
}

CUresult work_query(struct clock *clock, uint64_t *refusals)
{
    if (!has_run(clock) && (is_gated(clock) || (*refusals)++ < setting(FOREBAY_SIM_LAG)))
        return CUDA_ERROR_NOT_READY;
    clock_retain(clock);
    run(clock);
    mark_seen(clock);
    clock_release(clock);
    return CUDA_SUCCESS;
}

void work_wait(struct clock *clock)
{
    gauges[FOREBAY_SIM_HOST_WAITS] += !has_run(clock);
    clock_retain(clock);
    while (is_gated(clock))
        sim_pause();
    run(clock);
    mark_seen(clock);
    clock_release(clock);
}
