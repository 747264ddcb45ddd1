/* One thread runs at a time. It reads steps and plays them until one belongs to another thread, and then
 * passes that thread the turn. So the pool sees the log's order exactly, and a replay can be repeated. */
#include "cli/replay_play.h"

#include "base/error.h"
#include "cli/commands.h"
#include "driver/context.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

/* A log does not say when a thread or a stream ended. Up to this many are kept to the end, which is the
 * harder case for a pool. A log with more must have ended them, so each ends after its last row. */
enum { KEPT_MOST = 256 };

struct player;

struct actor {
    struct player *player;
    pthread_t thread;
    sem_t turn;
    bool started;
    bool dismissed;
};

struct held_block {
    void *ptr; /* NULL if it was refused */
    uint64_t bytes;
    uint64_t handle;
    uint32_t thread, stream;
};

/* Only the thread that has the turn touches it. */
struct player {
    struct log_file *log;
    const struct play_request *request;
    struct context context;
    forebay_pool *pool;
    struct actor director; /* the calling thread, which joins those that end */
    struct actor *actors;
    struct actor *leaving;
    int core;
    CUstream *streams;
    struct held_block *blocks;

    struct trace_steps *steps; /* NULL while the blocks that the log left live are freed */
    uint64_t position;         /* in the steps, or in those blocks */
    struct trace_step step;
    bool step_waits; /* for its thread */
    uint64_t steps_played;
    uint64_t live_bytes;
    struct play_run *run;
    struct play_refusal *first_refusal;
    forebay_status status;
    char cause[MESSAGE_BYTES]; /* of status, which may have come on any thread */
};

static void check(struct player *player, forebay_status status)
{
    if (status == FOREBAY_OK || player->status != FOREBAY_OK)
        return;
    player->status = status;
    snprintf(player->cause, sizeof player->cause, "%s", forebay_last_error());
}

static bool ends_here(const struct player *player, const struct array *ends, uint32_t count, uint32_t index)
{
    return count > KEPT_MOST && player->steps && ((uint64_t *)ends->items)[index] + 1 == player->position;
}

/* ---- Steps ---- */

static bool next_leftover(struct player *player)
{
    const struct trace_totals *totals = &player->log->totals;
    while (player->position < totals->slots && !player->blocks[player->position].ptr)
        player->position++;
    if (player->position == totals->slots)
        return false;
    const struct held_block *block = &player->blocks[player->position];
    bool origin_kept = totals->threads <= KEPT_MOST && totals->streams <= KEPT_MOST;
    player->step = (struct trace_step){.action = TRACE_FREE,
                                       .slot = (uint32_t)player->position++,
                                       .thread = origin_kept ? block->thread : 0,
                                       .stream = block->stream,
                                       .handle = origin_kept ? block->handle : TRACE_STREAM_ORIGIN};
    if (player->step.handle == TRACE_STREAM_ALL)
        player->step.handle = TRACE_STREAM_ORIGIN;
    return true;
}

static bool next_step(struct player *player)
{
    if (!player->steps)
        return next_leftover(player);
    if (player->position == player->log->steps || (player->request->stop_at_refusal && player->run->failed))
        return false;
    if (player->steps_played++ % PROGRESS_EVERY_STEPS == 0)
        progress_show(player->request->label, player->steps_played,
                      player->log->steps * player->request->runs);
    player->position++;
    if (!log_file_next(player->log, player->steps, &player->step))
        check(player, FOREBAY_E_IO);
    return player->status == FOREBAY_OK;
}

static forebay_stream stream_of(struct player *player, const struct trace_step *step)
{
    switch (stream_kind(step->handle)) {
    case KIND_LEGACY:
        return FOREBAY_STREAM_LEGACY;
    case KIND_PER_THREAD:
        return FOREBAY_STREAM_PER_THREAD;
    case KIND_STREAMLESS:
        return step->handle == TRACE_STREAM_ORIGIN ? FOREBAY_STREAM_ORIGIN : FOREBAY_STREAM_ALL;
    default:
        if (!player->streams[step->stream])
            check(player, DRIVER(cuStreamCreate, &player->streams[step->stream], CU_STREAM_NON_BLOCKING));
        return player->streams[step->stream];
    }
}

/* Returns whether it was refused. */
static bool allocate(struct player *player, const struct trace_step *step, void **ptr)
{
    forebay_status status = stream_kind(step->handle) == KIND_STREAMLESS
                                ? forebay_alloc_ready(player->pool, step->bytes, 0, ptr)
                                : forebay_alloc(player->pool, step->bytes, stream_of(player, step), ptr);
    if (status == FOREBAY_OK) {
        player->live_bytes += step->bytes;
        player->run->peak_live_bytes = max_u64(player->run->peak_live_bytes, player->live_bytes);
        return false;
    }
    *ptr = NULL;
    if (status != FOREBAY_E_OUT_OF_MEMORY && status != FOREBAY_E_FENCE_FORBIDDEN)
        check(player, status);
    player->run->failed++;
    struct play_refusal *first = player->first_refusal;
    if (!first->line) {
        *first = (struct play_refusal){step->line, step->bytes, player->live_bytes, ""};
        snprintf(first->cause, sizeof first->cause, "%s", forebay_last_error());
    }
    return true;
}

static void release(struct player *player, const struct trace_step *step, struct held_block *block)
{
    if (!block->ptr)
        return;
    check(player, forebay_free(player->pool, block->ptr, stream_of(player, step)));
    player->live_bytes -= block->bytes;
    block->ptr = NULL;
}

/* A replay that may overflow says for itself where each block went. */
static void tell_step(struct player *player, struct trace_step step, const void *ptr, bool refused)
{
    forebay_location location = FOREBAY_LOCATION_DEVICE;
    if (ptr && options_overflow(&player->request->options) && !player->request->follows_log) {
        check(player, forebay_block_location(player->pool, ptr, &location));
        step.overflowed = location == FOREBAY_LOCATION_HOST;
    }
    player->request->after_step(&step, refused && !player->request->follows_log, player->pool,
                                player->request->user);
}

static void play_step(struct player *player, const struct trace_step *step)
{
    struct held_block passing = {NULL, step->bytes, step->handle, step->thread, step->stream};
    bool refused = false;
    if (step->action == TRACE_FREE) {
        player->run->frees += player->steps && player->blocks[step->slot].ptr;
        release(player, step, &player->blocks[step->slot]);
    } else if (step->action == TRACE_ALLOCATE) {
        refused = allocate(player, step, &passing.ptr);
        player->run->allocations += !refused;
        if (step->slot != TRACE_NO_SLOT)
            player->blocks[step->slot] = passing;
    } else if (player->request->retry_failures) {
        refused = allocate(player, step, &passing.ptr);
        release(player, step, &passing);
    }
    if (player->steps && player->request->after_step)
        tell_step(player, *step, passing.ptr, refused);

    CUstream *stream = &player->streams[step->stream];
    if (*stream && ends_here(player, &player->log->stream_ends, player->log->totals.streams, step->stream)) {
        check(player, DRIVER(cuStreamDestroy, *stream));
        *stream = NULL;
    }
}

/* ---- Turns ---- */

static void wait_for_turn(struct actor *actor)
{
    while (sem_wait(&actor->turn) != 0) {
    }
}

static void *act(void *argument);

/* Actors that take turns share one core, where passing the turn is many times quicker. */
static bool start_actor(struct player *player, struct actor *actor)
{
    *actor = (struct actor){.player = player};
    sem_init(&actor->turn, 0, 0);
    int error = pthread_create(&actor->thread, NULL, act, actor);
    if (error) {
        check(player, fail(FOREBAY_E_HOST_MEMORY, "cannot start a thread of the log: %s", strerror(error)));
        return false;
    }
    if (player->log->totals.threads > 1 && player->core >= 0) {
        cpu_set_t core;
        CPU_ZERO(&core);
        CPU_SET(player->core, &core);
        pthread_setaffinity_np(actor->thread, sizeof core, &core);
    }
    actor->started = true;
    return true;
}

/* Plays self's steps, and returns who goes next: the director when there is no more to do. */
static struct actor *take_turn(struct player *player, struct actor *self)
{
    while (player->status == FOREBAY_OK && (player->step_waits || next_step(player))) {
        struct actor *owner = &player->actors[player->step.thread];
        player->step_waits = owner != self;
        if (player->step_waits)
            return owner->started || start_actor(player, owner) ? owner : &player->director;
        play_step(player, &player->step);
        if (ends_here(player, &player->log->thread_ends, player->log->totals.threads, player->step.thread)) {
            player->leaving = self;
            break;
        }
    }
    return &player->director;
}

static void *act(void *argument)
{
    struct actor *self = argument;
    struct player *player = self->player;
    wait_for_turn(self);
    check(player, DRIVER(cuCtxSetCurrent, player->context.handle));
    for (; !self->dismissed; wait_for_turn(self))
        sem_post(&take_turn(player, self)->turn);
    return NULL;
}

static void dismiss(struct actor *actor)
{
    if (!actor->started)
        return;
    actor->dismissed = true;
    sem_post(&actor->turn);
    pthread_join(actor->thread, NULL);
    sem_destroy(&actor->turn);
    actor->started = false;
}

static void direct(struct player *player, struct trace_steps *steps)
{
    player->steps = steps;
    player->position = 0;
    for (struct actor *next; (next = take_turn(player, &player->director)) != &player->director;) {
        sem_post(&next->turn);
        wait_for_turn(&player->director);
        if (player->leaving)
            dismiss(player->leaving);
        player->leaving = NULL;
    }
}

/* ---- Runs ---- */

static void play_run(struct player *player, struct play_run *run)
{
    *run = (struct play_run){.stats.size = sizeof run->stats};
    player->run = run;
    struct trace_steps *steps = log_file_steps(player->log);
    if (!steps) {
        check(player, FOREBAY_E_IO);
        return;
    }
    check(player, forebay_pool_reset_peaks(player->pool));
    uint64_t start_ns = monotonic_ns();
    direct(player, steps);
    run->seconds = seconds_since(start_ns);
    check(player, forebay_pool_stats(player->pool, &run->stats));
    direct(player, NULL);
    trace_steps_close(steps);
}

static forebay_status create_pool(struct player *player)
{
    static char text[OPTIONS_TEXT_BYTES];
    options_format(&player->request->options, text, sizeof text);
    forebay_status status = context_primary(player->request->options.device, &player->context);
    if (status == FOREBAY_OK)
        status = DRIVER(cuCtxSetCurrent, player->context.handle);
    return status == FOREBAY_OK ? forebay_pool_create(text, &player->pool) : status;
}

forebay_status play_log(struct log_file *log, const struct play_request *request, struct play_run *runs,
                        struct play_refusal *first_refusal)
{
    const struct trace_totals *totals = &log->totals;
    struct player player = {.log = log,
                            .request = request,
                            .core = sched_getcpu(),
                            .actors = calloc((size_t)totals->threads + 1, sizeof *player.actors),
                            .streams = calloc((size_t)totals->streams + 1, sizeof *player.streams),
                            .blocks = calloc((size_t)totals->slots + 1, sizeof *player.blocks),
                            .first_refusal = first_refusal};
    first_refusal->line = 0;
    sem_init(&player.director.turn, 0, 0);
    bool has_memory = player.actors && player.streams && player.blocks;
    check(&player, has_memory ? create_pool(&player) : fail_host_memory());
    for (uint64_t i = 0; has_memory && i < request->runs && player.status == FOREBAY_OK; i++)
        play_run(&player, &runs[i]);
    progress_clear();

    for (uint32_t i = 0; has_memory && i < totals->threads; i++)
        dismiss(&player.actors[i]);
    check(&player, forebay_pool_destroy(player.pool));
    for (uint32_t i = 0; has_memory && i < totals->streams; i++) {
        if (player.streams[i])
            check(&player, DRIVER(cuStreamDestroy, player.streams[i]));
    }
    sem_destroy(&player.director.turn);
    free(player.actors);
    free(player.streams);
    free(player.blocks);
    return player.status == FOREBAY_OK ? FOREBAY_OK : fail(player.status, "%s", player.cause);
}

int play_failure(const char *command, forebay_status status)
{
    fprintf(stderr, "forebay %s: %s\n", command, forebay_last_error());
    bool bad_input =
        status == FOREBAY_E_BAD_OPTION || status == FOREBAY_E_NO_DEVICE || status == FOREBAY_E_IO;
    return bad_input ? EXIT_USAGE : EXIT_FAILURE;
}

int play_prepare(const char *command, const char *text, bool simulate, struct options *options)
{
    forebay_status status = options_load(options, NULL);
    options->trace[0] = options->oom_dump[0] =
        '\0'; /* most likely they are those of the run that was logged */
    options->stacks = STACKS_AUTO;
    if (status == FOREBAY_OK)
        status = options_parse(options, text);
    options->wait = 0; /* rows are played one at a time, so nobody could free meanwhile */
    if (status == FOREBAY_OK)
        status = load_gpu_or_sim(simulate);
    return status == FOREBAY_OK ? 0 : play_failure(command, status);
}
