/* Writing scripts, and the three that are made up rather than read from a log. */
#include "workloads/script.h"

#include "workloads/workload.h"

#include <math.h>
#include <stdlib.h>

struct script *script_create(void)
{
    return bench_alloc(1, sizeof(struct script));
}

void script_destroy(struct script *script)
{
    if (script) {
        free(script->steps);
        free(script->slots);
        free(script->order);
        free(script);
    }
}

static void *resize(void *memory, size_t count, size_t bytes)
{
    void *resized = reallocarray(memory, count, bytes);
    if (!resized) {
        bench_fail("out of host memory");
    }
    return resized;
}

static void add_step(struct script *script, struct caller caller, uint8_t action, uint32_t slot,
                     uint64_t bytes)
{
    if (script->step_count == script->step_capacity) {
        script->step_capacity = 2 * script->step_capacity + 1024;
        script->steps = resize(script->steps, script->step_capacity, sizeof *script->steps);
    }
    script->steps[script->step_count++] = (struct step){bytes, slot, caller.stream, caller.thread, action};
    script->threads = max_u64(script->threads, caller.thread + 1U);
    script->streams = max_u64(script->streams, caller.stream + 1U);
}

uint32_t script_alloc(struct script *script, struct caller caller, uint64_t bytes)
{
    if (script->live_count == script->slot_capacity) {
        script->slot_capacity = 2 * script->slot_capacity + 256;
        script->slots = resize(script->slots, script->slot_capacity, sizeof *script->slots);
        script->order = resize(script->order, script->slot_capacity, sizeof *script->order);
    }
    if (script->live_count == script->slot_count) {
        script->order[script->slot_count] = script->slot_count;
        script->slot_count++;
    }
    uint32_t slot = script->order[script->live_count];
    script->slots[slot] = (struct script_slot){bytes, caller, script->live_count++};
    script->live_bytes += bytes;
    script->peak_live_bytes = max_u64(script->peak_live_bytes, script->live_bytes);
    add_step(script, caller, STEP_ALLOC, slot, bytes);
    return slot;
}

void script_free(struct script *script, struct caller caller, uint32_t slot)
{
    struct script_slot *freed = &script->slots[slot];
    uint32_t last = script->order[--script->live_count];
    script->order[freed->place] = last;
    script->slots[last].place = freed->place;
    script->order[script->live_count] = slot;
    script->live_bytes -= freed->bytes;
    add_step(script, caller, STEP_FREE, slot, freed->bytes);
}

void script_launch(struct script *script, struct caller caller)
{
    add_step(script, caller, STEP_LAUNCH, 0, 0);
}

static void free_where_allocated(struct script *script, uint32_t place)
{
    uint32_t slot = script->order[place];
    script_free(script, script->slots[slot].owner, slot);
}

void script_finish(struct script *script)
{
    while (script->live_count) {
        free_where_allocated(script, script->live_count - 1);
    }
}

static uint32_t pick(uint64_t *random, uint32_t bound)
{
    return random_below((uint32_t)random_next(random), bound);
}

static uint64_t log_uniform(uint64_t *random, uint64_t least, uint64_t most)
{
    return (uint64_t)((double)least * pow((double)most / (double)least, random_fraction(random)));
}

/* The shape of RMM's own random allocations benchmark. */
struct script *script_of_random(unsigned allocations, uint64_t largest_bytes)
{
    const uint64_t most_live_bytes = 16000 * MIB;
    const uint32_t alloc_percent = 73;
    struct script *script = script_create();
    uint64_t random = 1;
    while (allocations || script->live_count) {
        uint64_t bytes = 1 + random_next(&random) % largest_bytes;
        bool allocates = allocations && pick(&random, 100) < alloc_percent &&
                         script->live_bytes + bytes <= most_live_bytes;
        if (allocates || !script->live_count) {
            script_alloc(script, (struct caller){0, STREAM_OWN}, bytes);
            allocations--;
        } else {
            free_where_allocated(script, pick(&random, script->live_count));
        }
    }
    return script;
}

/* Random frees hold the live bytes under a ceiling that climbs from half the limit to all of it. */
struct script *script_of_fill(const struct fill_shape *shape, uint64_t limit_bytes, unsigned seed)
{
    const unsigned allocations = shape->allocations;
    const uint32_t streams = 8;
    struct script *script = script_create();
    uint64_t random = seed + 1;
    for (unsigned i = 1; i <= allocations; i++) {
        uint64_t ceiling_bytes = limit_bytes / 2 + limit_bytes / 2 * i / allocations;
        bool small = shape->small_percent && pick(&random, 100) < shape->small_percent;
        uint64_t bytes = small ? log_uniform(&random, 256, MIB)
                               : log_uniform(&random, shape->least_bytes, shape->most_bytes);
        while (script->live_count && script->live_bytes + bytes > ceiling_bytes) {
            free_where_allocated(script, pick(&random, script->live_count));
        }
        script_alloc(script, (struct caller){0, STREAM_FIRST_EXPLICIT + pick(&random, streams)}, bytes);
    }
    script_finish(script);
    return script;
}

/* Task after task wakes a random thread, which allocates a batch, launches a kernel and parks without a word
 * to the pool. Some tasks later another thread frees the batch. */
struct script *script_of_parking(void)
{
    enum { THREADS = 64, TASKS = 4 * THREADS, BATCH = 64, LIVE_BATCHES = 8 };
    uint32_t batches[LIVE_BATCHES][BATCH];
    struct script *script = script_create();
    uint64_t random = 1;
    for (unsigned task = 0; task < TASKS + LIVE_BATCHES; task++) {
        uint32_t *batch = batches[task % LIVE_BATCHES];
        if (task >= LIVE_BATCHES) {
            unsigned owner = script->slots[batch[0]].owner.thread;
            struct caller freer = {(owner + 1 + pick(&random, THREADS - 1)) % THREADS, STREAM_OWN};
            for (int i = 0; i < BATCH; i++) {
                script_free(script, freer, batch[i]);
            }
        }
        if (task < TASKS) {
            struct caller owner = {pick(&random, THREADS), STREAM_OWN};
            for (int i = 0; i < BATCH; i++) {
                batch[i] = script_alloc(script, owner, log_uniform(&random, 256, 64 * MIB));
            }
            script_launch(script, owner);
        }
    }
    return script;
}
