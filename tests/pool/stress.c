/* Many more threads than cores swap blocks through one table, by every route that the header allows.
 * No two live blocks may overlap, and the order checker or a wrong word shows any early reuse. */
#include "rig.h"

#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 24, SLOTS = 96, WAVES = 3 };

struct parcel {
    struct byte_range span;
    CUstream origin;
};

struct stress {
    forebay_pool *pool;
    CUstream shared[3];
    size_t most_bytes;
    uint64_t seed;
    _Atomic(struct parcel *) slots[SLOTS];
    atomic_ulong served;
};

/* The parcel's writer may still be running, and nothing orders this thread after it. */
static void free_parcel(struct stress *stress, struct parcel *parcel, uint64_t *random)
{
    CUstream stream = FOREBAY_STREAM_ORIGIN;
    uint64_t choice = random_below(random, 16);
    if (choice == 0) {
        stream = FOREBAY_STREAM_ALL;
    } else if (choice < 12 && parcel->origin == PER_THREAD) {
        stream = choice < 9 ? PER_THREAD : stress->shared[choice % COUNT_OF(stress->shared)];
    } else if (choice < 6) {
        CHECK_OK(forebay_use(stress->pool, parcel->span.ptr, parcel->origin));
        stream = PER_THREAD;
    }
    FREE(stress->pool, parcel->span.ptr, stream);
    free(parcel);
}

static struct parcel *make_parcel(struct stress *stress, uint64_t *random)
{
    uint64_t choice = random_below(random, 12);
    CUstream stream = choice < COUNT_OF(stress->shared) ? stress->shared[choice] : PER_THREAD;
    size_t bytes = random_size(random, 256, stress->most_bytes);
    void *ptr = NULL;
    forebay_status status = forebay_alloc(stress->pool, bytes, stream, &ptr);
    if (status == FOREBAY_E_OUT_OF_MEMORY)
        return NULL;
    CHECK_OK(status);
    uint32_t seed = new_seed();
    paint(stream, ptr, bytes, seed);
    if (random_below(random, 32) == 0)
        test_spin(stream, 200000);
    expect_paint(stream, ptr, bytes, seed);

    struct parcel *parcel = malloc(sizeof *parcel);
    CHECK(parcel);
    *parcel = (struct parcel){{ptr, bytes}, stream};
    atomic_fetch_add_explicit(&stress->served, 1, memory_order_relaxed);
    return parcel;
}

static int steps_of_a_thread(void)
{
    return test_simulated() ? scaled(160) : 40; /* a GPU waits for the device at each chunk released */
}

static void swap_parcels(int index, void *argument)
{
    struct stress *stress = argument;
    uint64_t random = stress->seed * THREADS + index;
    for (int step = 0; step < steps_of_a_thread(); step++) {
        struct parcel *fresh = make_parcel(stress, &random);
        struct parcel *old = atomic_exchange(&stress->slots[random_below(&random, SLOTS)], fresh);
        if (old)
            free_parcel(stress, old, &random);
        uint64_t rare = random_below(&random, 400);
        if (rare == 0)
            CHECK_OK(forebay_pool_trim(stress->pool, 16 * MIB));
        else if (rare < 4)
            CHECK_OK(forebay_thread_idle());
        else if (rare < 6)
            CHECK_OK(forebay_pool_validate(stress->pool));
    }
}

static void run_stress(const char *options, size_t most_bytes, uint64_t seed)
{
    fprintf(stderr, "  blocks to %zu bytes, seed %d; %s\n", most_bytes, (int)seed, options);
    struct stress stress = {
        pool_new(options), {test_stream(), test_stream(), LEGACY}, .most_bytes = most_bytes};
    for (int wave = 0; wave < WAVES; wave++) {
        stress.seed = seed * WAVES + wave;
        test_on_threads(THREADS, swap_parcels, &stress);
        struct byte_range spans[SLOTS];
        size_t count = 0;
        for (size_t i = 0; i < SLOTS; i++)
            if (stress.slots[i])
                spans[count++] = stress.slots[i]->span;
        check_disjoint(spans, count);
        CHECK_EQ(stats_of(stress.pool).live_blocks, count);
        CHECK_OK(forebay_pool_validate(stress.pool));
    }
    for (size_t i = 0; i < SLOTS; i++)
        if (stress.slots[i])
            free_parcel(&stress, stress.slots[i], &seed);
    check_clean();
    CHECK_GT(stress.served, WAVES * THREADS * steps_of_a_thread() / 2);
    pool_end(stress.pool);
}

BACKINGS_TEST(small_blocks_swapped_among_threads_never_have_two_owners, 0)
{
    run_stress("", 64 * KIB, 1);
    run_stress("limit=8MiB", 64 * KIB, 2);
}

BACKINGS_TEST(large_blocks_swapped_among_threads_never_have_two_owners, 0)
{
    run_stress("headroom=0,fence=context", 4 * MIB, 3);
    run_stress("limit=96MiB", 4 * MIB, 4);
}
