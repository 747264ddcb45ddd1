#include "bounds.h"
#include "injector.h"
#include "meddler.h"

#include <stdio.h>
#include <stdlib.h>

struct block {
    void *ptr;
    size_t bytes;
    uint32_t seed;
    CUevent written;
    uint64_t writer;     /* the stream's id */
    CUstream origin;     /* its handle, by which a free on FOREBAY_STREAM_ORIGIN joins a capture */
    bool frees_anywhere; /* it came from a PTDS */
    unsigned kept_alive; /* a bit for each actor whose stream must last until the free */
};

static struct {
    forebay_pool *pool;
    bool may_fence;
    bool has_guards; /* which take room that the judge cannot see */
    struct fault fault;
    bool exit_failed; /* the fault struck a thread's last record */
    struct test_worker *workers[ACTORS];
    CUstream streams[ACTORS];
    struct block blocks[SLOTS];
    CUgraphExec graphs[GRAPHS];
    uint64_t graph_bytes;       /* the most that graphs may hold, counted in whole pages */
    const struct move *capture; /* the move that began the open one */
    uint64_t capturing_id;      /* of its stream */
} game;

/* ---- Blocks ---- */

static uint64_t page_bytes_under(const char *ptr, size_t bytes)
{
    struct byte_range last = page_at(ptr + bytes - 1);
    return (uint64_t)(last.ptr + last.bytes - page_at(ptr).ptr);
}

/* Whether the pool may have had no choice but to grow. */
static bool is_excused(void)
{
    return game.capture || injector_has_struck() || game.fault.address_bytes;
}

static void judge_refusal(forebay_status status, size_t bytes)
{
    if (injector_has_struck())
        return;
    if (strstr(forebay_last_error(), "addresses"))
        CHECK(game.fault.address_bytes);
    else if (status == FOREBAY_E_FENCE_FORBIDDEN)
        CHECK(game.capture || !game.may_fence);
    else if (stats_of(game.pool).backing == FOREBAY_BACKING_VIRTUAL && !game.has_guards)
        check_refusal_is_true(game.pool, bytes + game.graph_bytes);
}

/* A block overflows only if the device has no room, apart from the 64th that it keeps for small ones. */
static void judge_overflow(const void *ptr, size_t bytes)
{
    forebay_stats stats = stats_of(game.pool);
    if (stats.backing == FOREBAY_BACKING_VIRTUAL && game.may_fence && !game.has_guards && !is_excused() &&
        is_on_host(game.pool, ptr))
        check_refusal_is_true(game.pool, bytes + game.graph_bytes + round_down(stats.limit_bytes / 64, PAGE));
}

/* A free that fails has changed nothing, so it can be made again. */
static bool give_on(void *ptr, CUstream stream)
{
    if (FAULTY(forebay_free(game.pool, ptr, stream)) == FOREBAY_OK)
        return true;
    CHECK(injector_has_struck());
    CHECK_OK(forebay_block_find(game.pool, ptr, NULL, NULL));
    return false;
}

static bool take_in_capture(const struct move *move, CUstream stream)
{
    void *ptr = NULL;
    uint32_t seed = new_seed();
    bounds_before_alloc(move->bytes, game.graph_bytes);
    forebay_status status = FAULTY(forebay_alloc(game.pool, move->bytes, stream, &ptr));
    if (status) {
        judge_refusal(status, move->bytes);
        return false;
    }
    game.graph_bytes += page_bytes_under(ptr, move->bytes);
    paint(stream, ptr, move->bytes, seed);
    expect_paint(stream, ptr, move->bytes, seed);
    if (!give_on(ptr, stream))
        FREE(game.pool, ptr, stream);
    return true;
}

static void take(const struct move *move, CUstream stream, struct block *block)
{
    size_t alignment = (size_t)1 << (move->kind == TAKE ? 8 : move->slot % 22);
    void *ptr = NULL;
    bounds_before_alloc(move->bytes, game.graph_bytes);
    forebay_status status =
        FAULTY(move->kind == TAKE_READY ? forebay_alloc_ready(game.pool, move->bytes, alignment, &ptr)
               : move->kind == TAKE     ? forebay_alloc(game.pool, move->bytes, stream, &ptr)
                                    : forebay_alloc_aligned(game.pool, move->bytes, alignment, stream, &ptr));
    if (status) {
        judge_refusal(status, move->bytes);
        return;
    }
    bounds_after_alloc(is_excused() || move->kind == TAKE_READY);
    judge_overflow(ptr, move->bytes);
    CHECK_EQ((uintptr_t)ptr % alignment, 0);
    for (size_t i = 0; i < SLOTS; i++)
        CHECK(!game.blocks[i].ptr || !overlap(ptr, move->bytes, game.blocks[i].ptr, game.blocks[i].bytes));
    if (move->kind == TAKE_READY || stats_of(game.pool).backing == FOREBAY_BACKING_PINNED)
        forebay_sim_host_access(ptr, move->bytes, true);
    uint32_t seed = new_seed();
    paint(stream, ptr, move->bytes, seed);
    *block = (struct block){.ptr = ptr,
                            .bytes = move->bytes,
                            .seed = seed,
                            .written = test_record(stream),
                            .writer = forebay_sim_stream_id(stream),
                            .origin = stream,
                            .frees_anywhere = stream == PER_THREAD && move->kind != TAKE_READY};
}

static void read_block(const struct move *move, CUstream stream, struct block *block)
{
    bool alive = move->kind == READ_ALIVE;
    block->kept_alive |= (unsigned)alive << move->actor;
    if (FAULTY((alive ? forebay_use_alive : forebay_use)(game.pool, (char *)block->ptr + block->bytes / 2,
                                                         stream)))
        return;
    CHECK_CUDA(driver.cuStreamWaitEvent(stream, block->written, 0));
    expect_paint(stream, block->ptr, block->bytes, block->seed);
}

static void give(enum move_kind kind, CUstream stream, struct block *block)
{
    if (kind != GIVE && game.may_fence) {
        stream = kind == GIVE_ALL ? FOREBAY_STREAM_ALL : FOREBAY_STREAM_ORIGIN;
    } else if (block->writer == forebay_sim_stream_id(stream)) {
        expect_paint(stream, block->ptr, block->bytes, block->seed);
        CHECK_CUDA(driver.cuEventRecord(block->written, stream)); /* in case the free fails */
    } else if (!block->frees_anywhere) {
        CHECK_CUDA(driver.cuStreamWaitEvent(stream, block->written, 0));
    }
    if (stream == FOREBAY_STREAM_ORIGIN && game.capture &&
        block->origin == game.streams[game.capture->actor] &&
        (block->origin != PER_THREAD || block->writer == game.capturing_id))
        game.graph_bytes += page_bytes_under(block->ptr, block->bytes);
    if (!give_on(block->ptr, stream))
        return;
    CHECK_CUDA(driver.cuEventDestroy(block->written));
    block->ptr = NULL;
}

static void warm(CUstream stream)
{
    void *ptr = NULL;
    for (int i = 0; i < 20 && FAULTY(forebay_alloc(game.pool, 256, stream, &ptr)) == FOREBAY_OK; i++)
        if (!give_on(ptr, stream))
            FREE(game.pool, ptr, stream);
}

/* ---- Graphs ---- */

static void drop_graph(CUgraphExec *graph)
{
    if (*graph)
        CHECK_CUDA(driver.cuGraphExecDestroy(*graph));
    *graph = NULL;
}

static void end_capture_here(void *unused)
{
    (void)unused;
    CUgraph graph = NULL;
    CUresult result = driver.cuStreamEndCapture(game.streams[game.capture->actor], &graph);
    CUgraphExec *executable = &game.graphs[game.capture->slot % GRAPHS];
    game.capture = NULL;
    meddler_note_capture(false);
    if (result && injector_has_struck())
        return; /* the driver ends a capture in which one of its calls has failed */
    CHECK_CUDA(result);
    drop_graph(executable);
    CHECK_CUDA(driver.cuGraphInstantiateWithFlags(executable, graph, 0));
    CHECK_CUDA(driver.cuGraphDestroy(graph));
}

static void act(enum actor actor, void (*run)(void *), const void *argument)
{
    if (game.workers[actor])
        test_worker_call(game.workers[actor], run, (void *)argument);
    else
        run((void *)argument);
}

static void end_capture(void)
{
    if (game.capture)
        act(game.capture->actor, end_capture_here, NULL);
}

static void begin_capture(const struct move *move, CUstream stream)
{
    CHECK_CUDA(driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    game.capture = move;
    game.capturing_id = forebay_sim_stream_id(stream);
    meddler_note_capture(true);
    if (!take_in_capture(move, stream))
        end_capture_here(NULL); /* the pool may not have seen it, and so might break it */
}

/* ---- Moves ---- */

/* With no wide fence, only a thread's exit is sure to give its memory back. */
static void pass_tasks(const struct move *move)
{
    enum passer passer = game.may_fence ? move->slot % PASSERS : PASSING_THREADS;
    meddler_note_capture(passer == PASSING_GRAPHS);
    bounds_pass_tasks(passer, move->bytes, game.graph_bytes);
    meddler_note_capture(false);
}

static void make_move(void *argument)
{
    const struct move *move = argument;
    CUstream stream = game.streams[move->actor];
    struct block *block = &game.blocks[move->slot % SLOTS];
    CUgraphExec *graph = &game.graphs[move->slot % GRAPHS];
    switch (move->kind) {
    case TAKE:
    case TAKE_ALIGNED:
    case TAKE_READY:
        if (game.capture && game.capture->actor == move->actor)
            take_in_capture(move, stream);
        else if (!block->ptr)
            take(move, stream, block);
        break;
    case READ:
    case READ_ALIVE:
        if (block->ptr)
            read_block(move, stream, block);
        break;
    case GIVE:
    case GIVE_ORIGIN:
    case GIVE_ALL:
        if (block->ptr)
            give(move->kind, stream, block);
        break;
    case WARM:
        warm(stream);
        break;
    case IDLE:
        FAULTY(forebay_thread_idle());
        break;
    case FINISH:
        stream_sync(stream);
        break;
    case FINISH_ALL:
        test_sync();
        game.graph_bytes = game.graphs[0] || game.graphs[1] ? game.graph_bytes : 0;
        break;
    case TRIM:
        FAULTY(forebay_pool_trim(game.pool, move->bytes));
        break;
    case CAPTURE:
        if (stream != LEGACY)
            begin_capture(move, stream);
        break;
    case LAUNCH:
        if (*graph)
            CHECK_CUDA(driver.cuGraphLaunch(*graph, stream));
        break;
    case DROP_GRAPH:
        drop_graph(graph);
        break;
    case PASS_TASKS:
        if (game.fault.kind == NO_FAULT && !game.fault.address_bytes)
            pass_tasks(move);
        break;
    default:
        CHECK_OK(forebay_pool_validate(game.pool));
        meddler_pause(true);
        bounds_check_reading();
        meddler_pause(false);
    }
}

static void hire(enum actor actor)
{
    bool explicit = actor >= STREAM_A && actor <= STREAM_C;
    if (actor <= THREAD_C && !game.workers[actor])
        game.workers[actor] = test_worker_start();
    if (!game.streams[actor] && actor == LEASED_STREAM)
        CHECK_OK(forebay_stream_acquire(0, &game.streams[actor]));
    if (!game.streams[actor])
        game.streams[actor] = explicit ? test_stream() : actor == LEGACY_STREAM ? LEGACY : PER_THREAD;
}

static bool is_kept_alive(enum actor actor)
{
    for (size_t i = 0; i < SLOTS; i++)
        if (game.blocks[i].ptr && game.blocks[i].kept_alive >> actor & 1)
            return true;
    return false;
}

static void dismiss(enum actor actor)
{
    bool had_struck = injector_has_struck();
    if (game.workers[actor])
        FAULTY((test_worker_exit(game.workers[actor]), FOREBAY_OK));
    else if (game.streams[actor] && actor <= STREAM_C)
        stream_destroy(game.streams[actor]);
    else if (actor == LEASED_STREAM)
        CHECK_OK(forebay_stream_release(game.streams[actor]));
    game.exit_failed |= injector_has_struck() && !had_struck;
    game.workers[actor] = NULL;
    game.streams[actor] = NULL;
}

static bool fits_in_a_capture(const struct move *move)
{
    if (move->actor == game.capture->actor)
        return move->kind == TAKE || move->kind == IDLE || move->kind == TRIM || move->kind == VALIDATE;
    return move->actor != LEGACY_STREAM && move->kind != FINISH_ALL && move->kind != CAPTURE &&
           move->kind != PASS_TASKS;
}

/* A mapping that the driver would not undo leads to misuse of its addresses. Nothing excuses a race. */
static void check_reports(void)
{
    test_sync();
    if (injector_excuses_a_leak() && !forebay_sim_reports(FOREBAY_SIM_RACE))
        forebay_sim_clear_reports();
    check_clean();
}

/* 0 lifts the bound. Pools of earlier games may still hold addresses. */
static void bound_addresses(uint64_t bytes)
{
    enum { ALL_MIB = 63 << 20 };
    uint64_t held_bytes =
        forebay_sim_read(FOREBAY_SIM_RESERVED_BYTES) + forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES);
    CHECK_EQ(forebay_sim_set(FOREBAY_SIM_ADDRESS_MIB, bytes ? (held_bytes + bytes) / MIB : ALL_MIB), 0);
}

/* Once the fault is past, the pool must be whole: all that its limit allows can be had in one block. */
static void clear_the_board(void)
{
    injector_stop();
    meddler_stop();
    bound_addresses(0);
    end_capture();
    for (size_t i = 0; i < GRAPHS; i++)
        drop_graph(&game.graphs[i]);
    for (size_t i = 0; i < SLOTS; i++)
        if (game.blocks[i].ptr)
            give(GIVE_ORIGIN, PER_THREAD, &game.blocks[i]);
    check_reports();
    uint64_t limit = stats_of(game.pool).limit_bytes;
    if (game.may_fence && !injector_excuses_a_leak()) {
        size_t bytes = limit ? limit : PAGE;
        char *all = ALLOC(game.pool, bytes, LEGACY);
        judge_overflow(all, bytes);
        FREE(game.pool, all, LEGACY);
        bounds_check_emptied();
    }
    if (!game.may_fence && game.exit_failed) /* the pool is right to keep that thread's memory */
        meddler_finish_clocks(game.pool);
    pool_end(game.pool);
    for (enum actor actor = 0; actor < ACTORS; actor++)
        dismiss(actor);
    pool_end(pool_new("")); /* which also ends a destroyed pool that had to wait for those threads */
    check_reports();
}

static uint64_t driver_bytes(void)
{
    return forebay_sim_read(FOREBAY_SIM_DEVICE_BYTES) + forebay_sim_read(FOREBAY_SIM_PINNED_BYTES) +
           forebay_sim_read(FOREBAY_SIM_RESERVED_BYTES);
}

bool play(const char *options, const struct move *moves, size_t count, struct fault fault)
{
    uint64_t bytes_before = driver_bytes();
    memset(&game, 0, sizeof game);
    game.fault = fault;
    game.may_fence = !strstr(options, "fence=never");
    game.has_guards = strstr(options, "debug=on");
    /* Poison that is queued can be waited for only while some call still works. */
    if (game.has_guards && fault.kind > ONE_DRIVER_CALL)
        fault.kind = ONE_DRIVER_CALL;
    injector_start(fault);
    forebay_status status =
        count ? forebay_pool_create(options, &game.pool) : FAULTY(forebay_pool_create(options, &game.pool));
    if (status == FOREBAY_OK) {
        meddler_start(game.pool, fault.meddling);
        bounds_start(game.pool, options);
        bound_addresses(fault.address_bytes);
        for (const struct move *move = moves; move < moves + count; move++) {
            if (game.capture && !fits_in_a_capture(move))
                end_capture();
            if (getenv("FOREBAY_TEST_MOVES"))
                fprintf(stderr, "move %d by actor %d, slot %u, %zu bytes; %d MiB mapped\n", move->kind,
                        move->actor, move->slot, move->bytes, (int)(stats_of(game.pool).mapped_bytes / MIB));
            hire(move->actor);
            if (move->kind != REPLACE)
                act(move->actor, make_move, move);
            else if (!is_kept_alive(move->actor))
                dismiss(move->actor);
        }
        clear_the_board();
    } else {
        CHECK(injector_has_struck());
    }
    if (!injector_excuses_a_leak())
        CHECK_EQ(driver_bytes(), bytes_before);
    return injector_has_struck();
}
