/* Playing a script. One thread holds the baton and plays until the next step is another's, while the rest are
 * parked. Only the time with the baton in hand counts. */
#include "workloads/script.h"
#include "workloads/team.h"

#include <limits.h>
#include <semaphore.h>
#include <stdlib.h>

enum { WARM_UP_ROUNDS = 6 };

struct block {
    void *ptr;
    const struct step *allocated_by;
};

/* One stretch of play, guarded by the baton. */
struct stretch {
    unsigned passes_left;
    size_t first_step;
    bool may_be_refused, over;
    uint64_t steps, busy_ns, refused_bytes;
};

static const struct script *script;
static struct block *blocks;
static CUstream streams[MAX_STREAMS];
static sem_t batons[MAX_THREADS];
static size_t position;
static struct stretch stretch;

static inline CUstream stream_of(const struct member *self, const struct step *step)
{
    return step->stream == STREAM_OWN ? self->stream : streams[step->stream];
}

/* False if it was refused. */
static inline bool play_step(const struct member *self, const struct step *step)
{
    struct block *block = &blocks[step->slot];
    if (step->action == STEP_ALLOC) {
        *block = (struct block){stage.peer.alloc(step->bytes, stream_of(self, step)), step};
        return block->ptr != NULL;
    }
    if (step->action == STEP_FREE) {
        stage.peer.free(block->ptr, step->bytes, stream_of(self, step));
        block->ptr = NULL;
    } else {
        must(kernels_empty(&stage.kernels, stream_of(self, step)));
    }
    return true;
}

/* Once the time is up, play goes on to the end of the pass, so that each part of a script weighs the same. */
static void play_own_steps(const struct member *self)
{
    while (!stretch.over && script->steps[position].thread == self->index) {
        if (unlikely(!play_step(self, &script->steps[position]))) {
            stretch.refused_bytes = script->steps[position].bytes;
            stretch.over = true;
            if (!stretch.may_be_refused) {
                stage_refused(stretch.refused_bytes);
            }
            return;
        }
        stretch.steps++;
        position = position + 1 == script->step_count ? 0 : position + 1;
        if (unlikely(position == stretch.first_step)) {
            stretch.over = --stretch.passes_left == 0 || team_lateness() != IN_TIME;
        } else {
            stretch.over = team_lateness() == OVERRUN;
        }
    }
}

static void play_part(const struct member *self)
{
    while (sem_wait(&batons[self->index]) == 0 && !stretch.over) {
        uint64_t start_ns = monotonic_ns();
        play_own_steps(self);
        stretch.busy_ns += monotonic_ns() - start_ns;
        if (!stretch.over) {
            sem_post(&batons[script->steps[position].thread]);
            continue;
        }
        for (unsigned i = 0; i < script->threads; i++) {
            sem_post(&batons[i]);
        }
    }
}

static void play(unsigned passes, double box_seconds, bool may_be_refused, struct result *result)
{
    stretch = (struct stretch){passes, position, .may_be_refused = may_be_refused};
    stage_stats(&result->before);
    sem_post(&batons[script->steps[position].thread]);
    team_run(play_part, box_seconds);
    stage_stats(&result->after);
    result->seconds = (double)stretch.busy_ns * 1e-9;
    result->pairs = (double)stretch.steps / 2;
    result->partial = stretch.steps < script->step_count;
    result->peak_live_bytes = script->peak_live_bytes;
    result->peak_mapped_bytes = result->after.peak_mapped_bytes;
}

static void player_open(const struct script *played, uint64_t limit_bytes)
{
    script = played;
    position = 0;
    blocks = bench_alloc(script->slot_count, sizeof *blocks);
    streams[STREAM_LEGACY] = CU_STREAM_LEGACY;
    for (unsigned i = STREAM_FIRST_EXPLICIT; i < script->streams; i++) {
        must(DRIVER(cuStreamCreate, &streams[i], CU_STREAM_NON_BLOCKING));
    }
    for (unsigned i = 0; i < script->threads; i++) {
        sem_init(&batons[i], 0, 0);
    }
    stage_open_pool(row_room_bytes(stage.row), limit_bytes);
    team_start(script->threads);
}

static int by_address(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct block *)left)->ptr;
    uintptr_t b = (uintptr_t)((const struct block *)right)->ptr;
    return (a > b) - (a < b);
}

static void free_own_blocks(const struct member *self)
{
    for (const struct block *block = blocks; block < blocks + script->slot_count; block++) {
        if (block->ptr && block->allocated_by->thread == self->index) {
            stage.peer.free(block->ptr, block->allocated_by->bytes, stream_of(self, block->allocated_by));
        }
    }
}

static void player_close(void)
{
    /* A pool with a sorted list takes quadratic time in any other order. */
    qsort(blocks, script->slot_count, sizeof *blocks, by_address);
    team_run(free_own_blocks, 0);
    /* PyTorch's expandable segments use their streams as they are released, so the pool goes first. */
    stage_close_pool();
    team_stop();
    for (unsigned i = STREAM_FIRST_EXPLICIT; i < script->streams; i++) {
        must(DRIVER(cuStreamDestroy, streams[i]));
    }
    for (unsigned i = 0; i < script->threads; i++) {
        sem_destroy(&batons[i]);
    }
    free(blocks);
}

static void repeated_open(void)
{
    player_open(stage.row->script, 0);
    uint64_t least_free_bytes = stage_free_bytes();
    bool growing = !stage.entrant->keeps_nothing;
    for (int round = 0; growing && round < WARM_UP_ROUNDS; round++) {
        struct result ignored = {0};
        play(1, 2 * plan.box_seconds, false, &ignored);
        growing = stage_has_grown(&least_free_bytes);
    }
}

static void repeated_measure(unsigned repeat, struct result *result)
{
    (void)repeat;
    play(UINT_MAX, plan.box_seconds / 2, false, result);
}

static void once_measure(unsigned repeat, struct result *result)
{
    (void)repeat;
    player_open(stage.row->script, 0);
    play(1, 0, false, result);
    player_close();
}

static bool runs_under(uint64_t limit_bytes)
{
    struct result ignored = {0};
    player_open(stage.row->script, limit_bytes);
    play(1, 0, true, &ignored);
    bool ran = !stretch.refused_bytes;
    player_close();
    return ran;
}

/* A limit under which the script runs, while one step less refuses. It is usually just above the peak of live
 * bytes, so the search strides up from there, and then halves the gap. Limits are counted in steps. */
static uint64_t least_limit_bytes(void)
{
    const uint64_t step_bytes = 2 * MIB;
    uint64_t too_small = (stage.row->live_bytes - 1) / step_bytes;
    uint64_t enough = 0;
    for (uint64_t stride = 1; enough != too_small + 1; stride *= 2) {
        uint64_t tried = enough ? (too_small + enough) / 2 : too_small + stride;
        if (runs_under(tried * step_bytes)) {
            enough = tried;
        } else if (tried * step_bytes > row_room_bytes(stage.row)) {
            bench_fail("it is refused even under a limit of %.0f MiB", (double)(tried * step_bytes) / MIB);
        } else {
            too_small = tried;
        }
    }
    return enough * step_bytes;
}

/* The figure is the least limit, in bytes. The counters are those of runs 3 to 5 with no limit. */
static void fit_measure(unsigned repeat, struct result *result)
{
    (void)repeat;
    result->figure = (double)least_limit_bytes();
    player_open(stage.row->script, 0);
    play(2, 0, false, result);
    play(3, 0, false, result);
    player_close();
}

/* The figure is the share of the limit that was live or asked for at the first refusal. */
static void fill_measure(unsigned repeat, struct result *result)
{
    uint64_t limit_bytes = stage.row->limit_bytes;
    struct script *filling = script_of_fill(&stage.row->fill, limit_bytes, repeat);
    player_open(filling, limit_bytes);
    play(1, 0, true, result);
    uint64_t bytes = stretch.refused_bytes;
    for (uint32_t slot = 0; slot < script->slot_count; slot++) {
        bytes += blocks[slot].ptr ? blocks[slot].allocated_by->bytes : 0;
        result->live_blocks += blocks[slot].ptr != NULL;
    }
    result->figure = stretch.refused_bytes ? (double)bytes / (double)limit_bytes : 1;
    result->partial = false;
    player_close();
    script_destroy(filling);
}

const struct workload script_repeated = {repeated_open, repeated_measure, player_close};
const struct workload script_once = {.measure = once_measure};
const struct workload script_fit = {.measure = fit_measure};
const struct workload fill = {.measure = fill_measure};
