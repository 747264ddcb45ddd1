/* Order tests, told as who does what to a load of blocks.
 *
 * A case runs once for each backing and each shape of load. A load fills its pool's limit, so the next
 * owner must get the same memory, whatever its address. Built with FOREBAY_TEST_SKIP_WAIT, against a pool
 * that skips its waits, a case passes only if it catches that pool. */
#ifndef FOREBAY_TESTS_ROUNDS_H
#define FOREBAY_TESTS_ROUNDS_H

#include "rig.h"

#define ORDER_TEST(name)           \
    static void name##_body(void); \
    TEST(name)                     \
    {                              \
        run_rounds(name##_body);   \
    }                              \
    static void name##_body(void)

#define LOAD_BYTES (4 * MIB)

void run_rounds(void (*body)(void));
forebay_pool *round_pool(void);
bool round_is_limited(void);

/* A stream, and the thread that makes the calls on it. Those left at the round's end are ended there. */
struct actor {
    struct test_worker *worker; /* NULL for the calling thread */
    CUstream stream;
};

struct actor *new_thread(void); /* on its PTDS, and parked between calls */
struct actor *new_stream(void);
struct actor *on_stream(CUstream stream); /* the calling thread, on a default stream */
/* Exits the thread or destroys the stream, and waits for none of its work. */
void end_actor(struct actor *actor);
void act(struct actor *actor, void (*run)(void *), void *argument);

struct load {
    size_t count, block_bytes;
    char *blocks[64];
};

struct load take(struct actor *actor);
void write_late(struct actor *actor, const struct load *load);
/* Writes only that part of each block, so that several actors need no order among themselves. */
void write_part_late(struct actor *actor, const struct load *load, size_t part, size_t parts);
void use(struct actor *actor, const struct load *load); /* by an interior pointer */
void give_back(struct actor *actor, const struct load *load);
void give_back_on(struct actor *actor, const struct load *load, CUstream stream);

/* The actor takes a load and writes it at once. When all late writes have landed, its data must stand. */
void check_next_owner(struct actor *actor);

#endif
