/* An allocation log as a script. Threads and streams past a script's limits share those that it has. */
#include "trace/containers.h"
#include "trace/steps.h"
#include "workloads/script.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const uint32_t no_block = UINT32_MAX;

struct import {
    struct script *script;
    struct array slots;   /* the script's slot for each of the log's */
    struct array streams; /* the same for explicit streams; 0 until first seen */
    unsigned explicit_streams;
};

static uint32_t *entry(struct array *array, uint32_t index)
{
    uint32_t *item = array_at(array, index, sizeof *item);
    if (!item) {
        bench_fail("out of host memory");
    }
    return item;
}

static bool names_no_stream(const struct trace_step *step)
{
    return step->handle == TRACE_STREAM_ORIGIN || step->handle == TRACE_STREAM_ALL;
}

static uint16_t stream_of(struct import *import, const struct trace_step *step)
{
    if (step->handle == TRACE_STREAM_LEGACY) {
        return STREAM_LEGACY;
    }
    if (step->handle == TRACE_STREAM_PER_THREAD || names_no_stream(step)) {
        return STREAM_OWN;
    }
    uint32_t *stream = entry(&import->streams, step->stream);
    if (!*stream) {
        *stream = STREAM_FIRST_EXPLICIT + import->explicit_streams++ % (MAX_STREAMS - STREAM_FIRST_EXPLICIT);
    }
    return (uint16_t)*stream;
}

static void import_step(struct import *import, const struct trace_step *step)
{
    struct script *script = import->script;
    struct caller caller = {step->thread % MAX_THREADS, stream_of(import, step)};
    uint32_t *slot = entry(&import->slots, step->slot);
    if (step->action == TRACE_ALLOCATE) {
        *slot = step->bytes ? script_alloc(script, caller, step->bytes) : no_block;
    } else if (*slot != no_block) {
        /* The peers have nothing like forebay's two special streams. */
        if (names_no_stream(step)) {
            caller.stream = script->slots[*slot].owner.stream;
        }
        script_free(script, caller, *slot);
    }
}

struct script *script_of_log(const char *path)
{
    FILE *file = fopen(path, "rb");
    struct trace_steps *steps = file ? trace_steps_open(file, NULL) : NULL;
    if (!steps) {
        bench_fail("%s: %s", path, file ? forebay_last_error() : strerror(errno));
    }
    struct import import = {.script = script_create()};
    struct trace_step step;
    enum trace_read read;
    while ((read = trace_steps_next(steps, &step)) == TRACE_GOT) {
        if (step.slot != TRACE_NO_SLOT) {
            import_step(&import, &step);
        }
    }
    if (read == TRACE_BAD || !import.script->step_count) {
        bench_fail("%s: %s", path, read == TRACE_BAD ? forebay_last_error() : "the log allocates nothing");
    }
    script_finish(import.script);
    free(import.slots.items);
    free(import.streams.items);
    trace_steps_close(steps);
    (void)fclose(file);
    return import.script;
}
