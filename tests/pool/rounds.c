#include "rounds.h"

#include <stdio.h>

static const struct shape {
    size_t old_block_bytes, new_block_bytes;
    bool limited;
    bool warm;      /* lanes are past the frees that each record an event */
    bool overflows; /* the device is full throughout, and the load fills the overflow instead */
    const char *options;
} shapes[] = {
    {LOAD_BYTES, LOAD_BYTES, true, false, false, ""},
    {64 * KIB, 64 * KIB, true, true, false, ""},
    {64 * KIB, LOAD_BYTES, true, false, false, "fence=context"}, /* ranges merge */
    {LOAD_BYTES, 64 * KIB, true, true, false, ""},               /* a range splits */
    {64 * KIB, 64 * KIB, false, true, false, "headroom=0"},      /* the paths of a pool under no pressure */
    {LOAD_BYTES, LOAD_BYTES, true, false, true, "overflow=4MiB,wait=1us"},
    {64 * KIB, 64 * KIB, true, true, true, "overflow=4MiB,wait=1us"},
    {LOAD_BYTES, LOAD_BYTES, true, false, false, "wait=1us"},
};

static struct {
    void (*body)(void);
    const struct shape *shape;
    forebay_pool *pool;
    struct actor actors[24];
    size_t actor_count;
    uint64_t early_reuses;
} now;

forebay_pool *round_pool(void)
{
    return now.pool;
}

bool round_is_limited(void)
{
    return now.shape->limited;
}

void act(struct actor *actor, void (*run)(void *), void *argument)
{
    if (actor->worker)
        test_worker_call(actor->worker, run, argument);
    else
        run(argument);
}

static struct actor *add_actor(struct test_worker *worker, CUstream stream)
{
    CHECK_LT(now.actor_count, COUNT_OF(now.actors));
    now.actors[now.actor_count] = (struct actor){worker, stream};
    return &now.actors[now.actor_count++];
}

struct actor *new_thread(void)
{
    return add_actor(test_worker_start(), PER_THREAD);
}

struct actor *new_stream(void)
{
    return add_actor(NULL, test_stream());
}

struct actor *on_stream(CUstream stream)
{
    return add_actor(NULL, stream);
}

void end_actor(struct actor *actor)
{
    if (actor->worker)
        test_worker_exit(actor->worker);
    else if (actor->stream && actor->stream != LEGACY && actor->stream != PER_THREAD)
        stream_destroy(actor->stream);
    *actor = (struct actor){0};
}

/* One call of an actor on a load. */
struct step {
    struct load load;
    CUstream stream;
    size_t part, parts;
    uint32_t seed;
    bool warm, late;
};

static void take_step(void *argument)
{
    struct step *step = argument;
    if (step->warm)
        warm_lane(now.pool, step->stream);
    struct load *load = &step->load;
    size_t wanted = LOAD_BYTES / load->block_bytes;
    for (; load->count < wanted; load->count++) {
        void *ptr = NULL;
        forebay_status status = forebay_alloc(now.pool, load->block_bytes, step->stream, &ptr);
        if (status == FOREBAY_E_OUT_OF_MEMORY && load->count > wanted * 7 / 8)
            break; /* small blocks need not pack a page to its last byte */
        CHECK_OK(status);
        load->blocks[load->count] = ptr;
    }
}

static void write_step(void *argument)
{
    struct step *step = argument;
    size_t bytes = round_down(step->load.block_bytes / step->parts, 256);
    if (step->late)
        be_late(step->stream);
#ifdef FOREBAY_TEST_SKIP_WAIT
    if (step->late)
        test_spin(step->stream, 100000000); /* here a slow host would fail the case, so leave it ample time */
#endif
    for (size_t i = 0; i < step->load.count; i++)
        paint(step->stream, step->load.blocks[i] + step->part * bytes, bytes, step->seed + i);
}

static void use_step(void *argument)
{
    struct step *step = argument;
    for (size_t i = 0; i < step->load.count; i++)
        CHECK_OK(forebay_use(now.pool, step->load.blocks[i] + step->load.block_bytes - 1, step->stream));
}

static void free_step(void *argument)
{
    struct step *step = argument;
    for (size_t i = 0; i < step->load.count; i++)
        FREE(now.pool, step->load.blocks[i], step->stream);
}

struct load take(struct actor *actor)
{
    struct step step = {
        .load.block_bytes = now.shape->old_block_bytes, .stream = actor->stream, .warm = now.shape->warm};
    act(actor, take_step, &step);
    return step.load;
}

void write_part_late(struct actor *actor, const struct load *load, size_t part, size_t parts)
{
    struct step step = {*load, actor->stream, part, parts, .seed = new_seed() << 8, .late = true};
    act(actor, write_step, &step);
}

void write_late(struct actor *actor, const struct load *load)
{
    write_part_late(actor, load, 0, 1);
}

void use(struct actor *actor, const struct load *load)
{
    act(actor, use_step, &(struct step){.load = *load, .stream = actor->stream});
}

void give_back_on(struct actor *actor, const struct load *load, CUstream stream)
{
    act(actor, free_step, &(struct step){.load = *load, .stream = stream});
}

void give_back(struct actor *actor, const struct load *load)
{
    give_back_on(actor, load, actor->stream);
}

static void judge(void)
{
#ifdef FOREBAY_TEST_SKIP_WAIT
    now.early_reuses += test_wrong_words();
    if (test_simulated()) {
        now.early_reuses += forebay_sim_reports(FOREBAY_SIM_RACE);
        forebay_sim_clear_reports();
    }
#else
    check_clean();
#endif
}

void check_next_owner(struct actor *actor)
{
    struct step step = {.load.block_bytes = now.shape->new_block_bytes,
                        .stream = actor->stream,
                        .parts = 1,
                        .seed = new_seed() << 8};
    act(actor, take_step, &step);
    act(actor, write_step, &step);
    test_sync();
    for (size_t i = 0; i < step.load.count; i++)
        expect_paint(LEGACY, step.load.blocks[i], step.load.block_bytes, step.seed + i);
    judge();
    give_back(actor, &step.load);
}

static void run_shapes(void)
{
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const struct shape *shape = now.shape = &shapes[i];
        if (on_plain_backing() && (shape->overflows || (!test_simulated() && i > 2)))
            continue; /* the overflow is the same on both, and a GPU's time is dear */
        fprintf(stderr, "  blocks of %zu, then of %zu bytes; limited %d, warm %d; %s\n",
                shape->old_block_bytes, shape->new_block_bytes, shape->limited, shape->warm, shape->options);
        now.pool = shape->limited ? pool_limited(LOAD_BYTES, shape->options) : pool_new(shape->options);
        char *plug = shape->overflows ? ALLOC(now.pool, LOAD_BYTES, LEGACY) : NULL;
        now.body();
        CHECK_EQ(stats_of(now.pool).overflow_allocs > 0, shape->overflows);
        FREE(now.pool, plug, LEGACY);
        while (now.actor_count)
            end_actor(&now.actors[--now.actor_count]);
        pool_end(now.pool);
        judge();
#ifdef FOREBAY_TEST_SKIP_WAIT
        /* Pages that moved with no wait would be unmapped under a kernel, which on a GPU ends the process. */
        if (!test_simulated() && i == 0)
            break;
#endif
    }
}

void run_rounds(void (*body)(void))
{
    now.body = body;
    now.early_reuses = 0;
    on_both_backings(run_shapes);
#ifdef FOREBAY_TEST_SKIP_WAIT
    if (!now.early_reuses)
        FAIL("a pool that skips its waits got through");
#endif
}
