/* Plays any sequence of moves as a correct program would, on the simulator, and judges the pool: no race,
 * no wrong word, no false refusal, only fitting statuses, a bounded footprint, and nothing left at the end.
 * Moves run one at a time, so a sequence always plays alike. One that makes no sense is passed over. */
#ifndef FOREBAY_TESTS_PLAY_H
#define FOREBAY_TESTS_PLAY_H

#include "rig.h"

enum actor {
    THREAD_A,
    THREAD_B,
    THREAD_C,
    STREAM_A,
    STREAM_B,
    STREAM_C,
    LEASED_STREAM, /* from forebay_stream_acquire */
    MAIN_THREAD,
    LEGACY_STREAM,
    ACTORS
};
enum { SLOTS = 32, GRAPHS = 2 };

enum move_kind {
    TAKE,         /* allocates bytes into the slot and writes them; in a capture, also reads and frees them */
    TAKE_ALIGNED, /* to a power of two that the slot picks */
    TAKE_READY,
    READ,        /* behind a fence, after forebay_use */
    READ_ALIVE,  /* the same after forebay_use_alive; the actor is not replaced while the block lives */
    GIVE,        /* frees on the actor's stream */
    GIVE_ORIGIN, /* on FOREBAY_STREAM_ORIGIN */
    GIVE_ALL,    /* on FOREBAY_STREAM_ALL */
    WARM,        /* many small pairs */
    IDLE,
    REPLACE, /* the thread exits or the stream is destroyed, and a new one takes its place */
    FINISH,  /* the host waits for the actor */
    FINISH_ALL,
    TRIM,    /* to bytes */
    CAPTURE, /* begins the graph that the slot picks, with a TAKE; the actor's next other move ends it */
    LAUNCH,
    DROP_GRAPH,
    VALIDATE,   /* and read the statistics */
    PASS_TASKS, /* many short ones, of a kind that the slot picks; not in a game with a fault */
    MOVE_KINDS
};

struct move {
    enum move_kind kind;
    enum actor actor;
    unsigned slot;
    size_t bytes;
};

/* What fails, counted over the pool's own calls and host allocations alone. */
struct fault {
    enum fault_kind {
        NO_FAULT,
        HOST_ALLOCATION,
        ONE_DRIVER_CALL,
        DRIVER_CALLS_UNTIL_RETURN, /* from the nth to the end of that call of the pool */
        DEVICE_LOST                /* sticky: from the nth to the end of the moves */
    } kind;
    uint64_t nth;
    CUresult error;
    uint64_t meddling;      /* in place of a fault: a seed for meddler_start */
    uint64_t address_bytes; /* if not 0, the driver has only this many addresses to give */
};

/* Returns whether the fault struck. With no moves, it may strike the pool's creation. */
bool play(const char *options, const struct move *moves, size_t count, struct fault fault);

/* Reads a pool's options, a fault and moves from any bytes, and plays them. */
void play_bytes(const uint8_t *data, size_t size);

#endif
