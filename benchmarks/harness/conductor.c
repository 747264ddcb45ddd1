/* One worker runs at a time, and the entrants of a row take turns, repeat by repeat. Their pools stay open
 * between turns as far as the device has room for them all, so that no pool starves another. */
#include "harness/conductor.h"

#include "harness/shim.h"
#include "harness/worker.h"
#include "report/report.h"

#include <stdio.h>
#include <stdlib.h>

/* An entrant that has hung this often sits the rest out. */
enum { MAX_TIMEOUTS = 2 };

/* A new worker is quicker than waiting longer than this for a peer to free its blocks. */
static const double peer_close_seconds = 1.5;

/* A lengthy row may take this many times the usual limit of a turn. */
static const double lengthy_timeouts = 3;

struct turn {
    struct row *row;
    enum entrant_id id;
    unsigned repeat;
    bool then_close;
};

static struct {
    const char *excuse; /* set once it takes no more turns */
    unsigned timeouts;
    bool open;
} states[ENTRANT_COUNT];

static const struct row *current_row;
static uint64_t start_ns;
static bool forebay_failed;

/* Gives NULL for success, else the word for the table. */
static const char *judge(enum entrant_id id, const struct row *row, const struct reply *reply)
{
    static const char *const words[] = {NULL, "absent", "failed", "crashed", "timed out"};
    const char *word = words[reply->status];
    if (word) {
        report_note("%s%s%s: %s: %s", entrants[id].title, row ? ", in " : "", row ? row->name : "", word,
                    reply->cause);
        states[id].open = false;
        states[id].timeouts += reply->status == TIMED_OUT;
        if (!row || reply->status == ABSENT || states[id].timeouts == MAX_TIMEOUTS) {
            states[id].excuse = word;
        }
        forebay_failed |= entrants[id].role == ROLE_FOREBAY;
    }
    return word;
}

static void close_pool(enum entrant_id id)
{
    if (states[id].open) {
        worker_send(id, (struct request){.kind = CLOSE});
        bool is_peer = entrants[id].role == ROLE_PEER;
        struct reply reply = worker_receive(id, is_peer ? peer_close_seconds : plan.timeout_seconds);
        if (!is_peer || reply.status != TIMED_OUT) {
            judge(id, current_row, &reply);
        }
        states[id].open = false;
    }
}

/* Pools can outgrow the room that was counted for them. Closes the last ones until a new one has its own. */
static void make_room(const struct row *row)
{
    for (enum entrant_id id = ENTRANT_COUNT; id-- > 0;) {
        if (states[id].open && entrants[id].role != ROLE_YARDSTICK) {
            worker_send(id, (struct request){.kind = DESCRIBE});
            struct reply reply = worker_receive(id, plan.timeout_seconds);
            if (!judge(id, row, &reply) && reply.hardware.free_bytes >= row_room_bytes(row)) {
                return;
            }
            close_pool(id);
        }
    }
}

/* NULL after the last row. */
static void move_to(const struct row *row)
{
    if (current_row && row != current_row) {
        for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
            close_pool(id);
        }
        (void)fprintf(stderr, "[%5.1f s] %s\n", seconds_since(start_ns), current_row->name);
        if (!row || row->suite != current_row->suite) {
            report_suite(current_row->suite);
        }
    }
    current_row = row;
}

static void take_turn(struct shim_case *self, void *user)
{
    const struct turn *turn = user;
    struct outcome *outcome = &turn->row->outcomes[turn->id];
    move_to(turn->row);
    if (!outcome->verdict) {
        outcome->verdict = states[turn->id].excuse;
    }
    if (outcome->verdict) {
        shim_skip(self, outcome->verdict);
        return;
    }

    if (!states[turn->id].open && entrants[turn->id].role != ROLE_YARDSTICK) {
        make_room(turn->row);
    }
    worker_send(turn->id, (struct request){MEASURE, turn->row, turn->repeat});
    double limit_seconds = plan.timeout_seconds * (turn->row->lengthy ? lengthy_timeouts : 1);
    struct reply reply = worker_receive(turn->id, limit_seconds);
    outcome->verdict = judge(turn->id, turn->row, &reply);
    if (outcome->verdict) {
        shim_skip(self, reply.cause);
        return;
    }
    states[turn->id].open = true;
    if (turn->then_close) {
        close_pool(turn->id);
    }
    if (outcome->count < MAX_REPEATS) {
        outcome->repeats[outcome->count++] = reply.result;
    }
    shim_set_seconds(self, reply.result.seconds);
    shim_set_counter(self, "pairs", reply.result.pairs);
    shim_set_counter(self, "pairs_per_second", reply.result.pairs / reply.result.seconds);
    shim_set_counter(self, "figure", reply.result.figure);
}

/* The entrants whose pools must be closed for the others' sake. The first in order stay open. */
static unsigned crowded_out(const struct row *row, uint64_t free_bytes)
{
    unsigned takers = 0;
    for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
        if (row->entrants & ENTRANT(id) && !states[id].excuse && entrants[id].role != ROLE_YARDSTICK) {
            takers |= ENTRANT(id);
        }
    }
    uint64_t rooms = free_bytes / row_room_bytes(row);
    if ((uint64_t)__builtin_popcount(takers) <= rooms) {
        return 0;
    }
    for (; rooms > 1; rooms--) {
        takers &= takers - 1;
    }
    return takers;
}

static struct turn *add_turn(struct turn *slot, struct turn turn)
{
    if (!(turn.row->entrants & ENTRANT(turn.id))) {
        return slot;
    }
    char name[200];
    (void)snprintf(name, sizeof name, "%s/%s/repeat:%u", turn.row->name, entrants[turn.id].name, turn.repeat);
    *slot = turn;
    shim_add(name, take_turn, slot);
    return slot + 1;
}

static struct turn *add_turns(struct turn *slot, struct row *row, uint64_t free_bytes)
{
    if (row_room_bytes(row) > free_bytes) {
        report_note("%s is left out: it needs %.1f GiB of device memory", row->name,
                    (double)row_room_bytes(row) / GIB);
        return slot;
    }
    unsigned repeats = row_repeats(row);
    unsigned crowded = crowded_out(row, free_bytes);
    if (crowded && row->script) {
        /* Warming a script up again for each repeat would take most of the run. */
        for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
            for (unsigned repeat = 0; repeat < repeats; repeat++) {
                slot = add_turn(slot, (struct turn){row, id, repeat, repeat + 1 == repeats});
            }
        }
        return slot;
    }
    for (unsigned repeat = 0; repeat < repeats; repeat++) {
        for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
            slot = add_turn(slot, (struct turn){row, id, repeat, row->cold || crowded & ENTRANT(id)});
        }
    }
    return slot;
}

/* Starts them all at once. False if none could. */
static bool start_workers(struct hardware *hardware)
{
    unsigned needed = 0;
    for (size_t i = 0; i < plan.row_count; i++) {
        needed |= plan.rows[i].entrants;
    }
    for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
        if (needed & ENTRANT(id)) {
            worker_send(id, (struct request){.kind = DESCRIBE});
        }
    }
    for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
        if (worker_runs(id)) {
            struct reply reply = worker_receive(id, plan.timeout_seconds);
            judge(id, NULL, &reply);
        }
    }
    /* Only now is it known how much memory their contexts leave. */
    for (enum entrant_id id = 0; id < ENTRANT_COUNT; id++) {
        if (worker_runs(id)) {
            worker_send(id, (struct request){.kind = DESCRIBE});
            struct reply reply = worker_receive(id, plan.timeout_seconds);
            *hardware = reply.hardware;
            return !judge(id, NULL, &reply);
        }
    }
    return false;
}

bool conduct(bool verbose)
{
    start_ns = monotonic_ns();
    struct hardware hardware;
    if (!start_workers(&hardware)) {
        report_note("Nothing could run. Without a GPU, --sim runs forebay on the simulated driver.");
        report_notes();
        workers_stop();
        return false;
    }
    (void)fprintf(stderr, "[%5.1f s] started\n", seconds_since(start_ns));
    report_hardware(&hardware);

    struct turn *turns = bench_alloc(plan.row_count * ENTRANT_COUNT * plan.repeats, sizeof *turns);
    struct turn *slot = turns;
    for (size_t i = 0; i < plan.row_count; i++) {
        slot = add_turns(slot, &plan.rows[i], hardware.free_bytes);
    }
    report_notes();
    shim_run(verbose);
    move_to(NULL);
    workers_stop();
    free(turns);
    report_summary(seconds_since(start_ns));
    return !forebay_failed;
}
