/* A thread's name, its parking and its exit; and the list of pools that those last two visit. */
#include "base/error.h"
#include "stream/fast.h"
#include "stream/guests.h"
#include "tags/stacks.h"

_Thread_local struct thread this_thread;

static struct mutex all_lock = MUTEX_OF_RANK(RANK_STREAM_SETS);
static struct streams *all;

forebay_status streams_open(struct streams *streams, struct commons *commons, bool host_writes_first)
{
    bool made;
    event_stock_fill(&streams->events);
    streams->lanes = lanes_create(commons, &streams->events, host_writes_first);
    streams->ready = streams->lanes
                         ? lanes_open(streams->lanes, &(struct lane_name){.kind = FOREBAY_LANE_READY}, &made)
                         : NULL;
    if (!streams->ready)
        return fail_host_memory();
    lane_unpin(streams->ready);
    streams_set_flag(streams, SLOW_READY_ONLY, host_writes_first);
    mutex_lock(&all_lock);
    streams->next = all;
    all = streams;
    mutex_unlock(&all_lock);
    return FOREBAY_OK;
}

void streams_unlist(struct streams *streams)
{
    mutex_lock(&all_lock);
    struct streams **link = &all;
    while (*link && *link != streams)
        link = &(*link)->next;
    if (*link)
        *link = streams->next;
    mutex_unlock(&all_lock);
}

void streams_close(struct streams *streams)
{
    streams_unlist(streams);
    bool context_alive = !(streams_flags(streams) & SLOW_LOST);
    lanes_destroy(streams->lanes, context_alive);
    guests_close(streams, context_alive);
    if (context_alive)
        event_stock_destroy(&streams->events);
}

struct lane_name thread_lane_name(void)
{
    static _Atomic uint64_t last_serial;
    if (!this_thread.serial)
        this_thread.serial = atomic_fetch_add(&last_serial, 1) + 1;
    return (struct lane_name){
        .kind = FOREBAY_LANE_PER_THREAD, .value = this_thread.serial, .stream = this_thread.serial};
}

bool thread_owns(const struct lane_name *name)
{
    return name->kind == FOREBAY_LANE_PER_THREAD && name->stream == this_thread.serial;
}

bool thread_has_exited(void)
{
    return this_thread.exited;
}

static struct tag own_tag(uint16_t label)
{
    struct thread *self = thread_self();
    if (!self->id)
        self->id = process_thread_id();
    return (struct tag){.label = label, .thread = self->id};
}

void thread_set_label(uint16_t label)
{
    this_thread.tag = label ? own_tag(label) : (struct tag){0};
}

struct tag thread_tag(uint64_t bytes, uint64_t sample_bytes, const void *caller)
{
    if (!sample_bytes)
        return this_thread.tag;
    struct tag tag = own_tag(this_thread.tag.label);
    tag.stack = stacks_sample(bytes, sample_bytes, caller);
    return tag;
}

void thread_add_slow_reasons(int count)
{
    this_thread.slow_reasons += count;
}

/* The lane's word is set when the thread exits: the id of its PTDS plus 1, so that 0 means unset. */
static forebay_status close_clock(struct lane *lane)
{
    unsigned long long id;
    if (driver.cuStreamGetId(CU_STREAM_PER_THREAD, &id) == CUDA_SUCCESS)
        *lane_thread_word(lane) = id + 1;
    return clock_close(lane_clock(lane), CU_STREAM_PER_THREAD);
}

/* A lane that cannot record here is left as a parked thread's is, for a wide fence to reach. */
static forebay_status record_own_lane(struct streams *streams, bool last)
{
    struct lane_name name = thread_lane_name();
    struct lane *lane = streams_flags(streams) & SLOW_LOST ? NULL : lanes_find(streams->lanes, &name);
    if (!lane)
        return FOREBAY_OK;
    struct visit visit;
    bool needed = last || !stamp_is_recorded(clock_newest(lane_clock(lane)));
    forebay_status status = needed ? streams_enter(streams, &visit) : FOREBAY_OK;
    if (needed && !status) {
        if (is_outside_capture(CU_STREAM_PER_THREAD))
            status = last ? close_clock(lane) : clock_record(lane_clock(lane), CU_STREAM_PER_THREAD, NULL);
        context_leave(&visit);
        lane_activate(lane);
    }
    lane_unpin(lane);
    return status == FOREBAY_E_CONTEXT_LOST ? FOREBAY_OK : status;
}

forebay_status thread_record(struct streams *streams)
{
    /* After the exit hook, the name of the PTDS may already mean a new and empty stream. */
    return this_thread.exited ? FOREBAY_OK : record_own_lane(streams, false);
}

static forebay_status record_in_every_pool(bool last)
{
    forebay_status last_failure = FOREBAY_OK;
    mutex_lock(&all_lock);
    for (struct streams *streams = all; streams; streams = streams->next) {
        forebay_status status = last ? record_own_lane(streams, true) : thread_record(streams);
        last_failure = status ? status : last_failure;
    }
    mutex_unlock(&all_lock);
    return last_failure;
}

static void at_exit(void *unused)
{
    (void)unused;
    this_thread.exited = true;
    this_thread.slow_reasons++;
    if (process_enter()) {
        record_in_every_pool(true);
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
    return process_is_over() ? FOREBAY_OK : record_in_every_pool(false);
}
