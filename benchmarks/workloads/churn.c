/* Each thread replaces a random live block with one of a log-uniform size. The blocks stand in one table, of
 * which each thread has its own part unless the row shares it. */
#include "workloads/histogram.h"
#include "workloads/team.h"

#include <math.h>
#include <stdlib.h>

/* A size is a grade on a scale of 1024 to each doubling. A slot holds a grade above a 48-bit address, so
 * that one exchange hands both to another thread. */
enum { SMALLEST_LOG2 = 8, GRADES = 1024, MANTISSA_BITS = 20, ADDRESS_BITS = 48 };

/* In boxes. */
static const double setup_limit = 60, warm_up_limit = 10, growth_limit = 40;

/* What a loop does beside its work. */
enum watch { WATCH_NOTHING, WATCH_LIVE_BYTES, WATCH_CALL_TIMES };

struct own {
    _Alignas(CACHE_LINE_BYTES) uint64_t random;
    uint64_t pairs;
    uint64_t live_bytes, peak_live_bytes; /* of use only where this is the row's one thread */
    struct histogram allocs, frees;
};

static uint32_t mantissas[GRADES];
static _Atomic uint64_t *table;
static struct own *owns;

/* Raised after an alloc and lowered before a free, so it never counts a block that is not live. */
static struct {
    _Alignas(CACHE_LINE_BYTES) _Atomic uint64_t bytes;
    _Alignas(CACHE_LINE_BYTES) _Atomic uint64_t peak_bytes;
} live;

uint64_t churn_mean_live_bytes(const struct row *row)
{
    double mean_bytes = exp2(row->largest_log2) / ((row->largest_log2 - SMALLEST_LOG2) * M_LN2);
    return (uint64_t)(mean_bytes * row->threads * row->live_blocks);
}

static inline uint64_t slot_bytes(uint64_t slot)
{
    uint64_t grade = slot >> ADDRESS_BITS;
    return ((uint64_t)mantissas[grade % GRADES] << (grade / GRADES)) >> MANTISSA_BITS;
}

static inline void *slot_pointer(uint64_t slot)
{
    return (void *)(uintptr_t)(slot & (((uint64_t)1 << ADDRESS_BITS) - 1));
}

ALWAYS_INLINE uint64_t take(const struct member *self, uint32_t random_bits, enum watch watch)
{
    uint32_t grades = (stage.row->largest_log2 - SMALLEST_LOG2) * GRADES;
    uint64_t slot = (uint64_t)(SMALLEST_LOG2 * GRADES + random_below(random_bits, grades)) << ADDRESS_BITS;
    uint64_t bytes = slot_bytes(slot);
    uint64_t start_ns = watch == WATCH_CALL_TIMES ? monotonic_ns() : 0;
    uintptr_t address = (uintptr_t)stage.peer.alloc(bytes, self->stream);
    if (watch == WATCH_CALL_TIMES) {
        histogram_add(&owns[self->index].allocs, monotonic_ns() - start_ns);
    }
    if (unlikely(!address)) {
        stage_refused(bytes);
    }
    if (unlikely(address >> ADDRESS_BITS)) {
        bench_fail("an address has more than %d bits", ADDRESS_BITS);
    }
    if (watch == WATCH_LIVE_BYTES) {
        atomic_raise(&live.peak_bytes, atomic_fetch_add(&live.bytes, bytes) + bytes);
    }
    return slot | address;
}

ALWAYS_INLINE void give(const struct member *self, uint64_t slot, enum watch watch)
{
    if (watch == WATCH_LIVE_BYTES) {
        live.bytes -= slot_bytes(slot);
    }
    uint64_t start_ns = watch == WATCH_CALL_TIMES ? monotonic_ns() : 0;
    stage.peer.free(slot_pointer(slot), slot_bytes(slot), self->stream);
    if (watch == WATCH_CALL_TIMES) {
        histogram_add(&owns[self->index].frees, monotonic_ns() - start_ns);
    }
}

static _Atomic uint64_t *part_of(const struct member *self)
{
    return table + (size_t)self->index * stage.row->live_blocks;
}

ALWAYS_INLINE void replace_until_late(const struct member *self, enum watch watch)
{
    const struct row *row = stage.row;
    struct own *own = &owns[self->index];
    _Atomic uint64_t *slots = row->shared_table ? table : part_of(self);
    uint32_t slot_count = row->live_blocks * (row->shared_table ? row->threads : 1);
    unsigned since_launch = 0;
    own->pairs = 0;
    do {
        uint64_t bits = random_next(&own->random);
        _Atomic uint64_t *slot = &slots[random_below((uint32_t)bits, slot_count)];
        if (row->shared_table) {
            give(self, atomic_exchange(slot, take(self, bits >> 32, watch)), watch);
        } else {
            /* Relaxed: no other thread touches this part of the table during a job. */
            uint64_t old = atomic_load_explicit(slot, memory_order_relaxed);
            give(self, old, watch);
            uint64_t fresh = take(self, bits >> 32, watch);
            atomic_store_explicit(slot, fresh, memory_order_relaxed);
            own->live_bytes += slot_bytes(fresh) - slot_bytes(old);
            own->peak_live_bytes = max_u64(own->peak_live_bytes, own->live_bytes);
        }
        if (row->launch_every && ++since_launch == row->launch_every) {
            since_launch = 0;
            must(kernels_empty(&stage.kernels, self->stream));
        }
        own->pairs++;
    } while (team_lateness() == IN_TIME);
}

static void replace(const struct member *self)
{
    replace_until_late(self, WATCH_NOTHING);
}

static void replace_counting(const struct member *self)
{
    replace_until_late(self, WATCH_LIVE_BYTES);
}

static void replace_timing(const struct member *self)
{
    replace_until_late(self, WATCH_CALL_TIMES);
}

static void fill_part(const struct member *self)
{
    struct own *own = &owns[self->index];
    own->random = self->index + 1;
    for (unsigned i = 0; i < stage.row->live_blocks; i++) {
        if (team_lateness() != IN_TIME) {
            bench_fail("too slow to set up: %u of a thread's %u blocks in the time allowed", i,
                       stage.row->live_blocks);
        }
        uint64_t slot = take(self, (uint32_t)random_next(&own->random), WATCH_NOTHING);
        part_of(self)[i] = slot;
        own->live_bytes += slot_bytes(slot);
    }
    own->peak_live_bytes = own->live_bytes;
}

static int by_address(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)slot_pointer(*(const uint64_t *)left);
    uintptr_t b = (uintptr_t)slot_pointer(*(const uint64_t *)right);
    return (a > b) - (a < b);
}

/* In order of address, since a pool with a sorted list takes quadratic time in any other. */
static void empty_part(const struct member *self)
{
    unsigned count = stage.row->live_blocks;
    uint64_t *slots = bench_alloc(count, sizeof *slots);
    for (unsigned i = 0; i < count; i++) {
        slots[i] = part_of(self)[i];
    }
    qsort(slots, count, sizeof *slots, by_address);
    for (unsigned i = 0; i < count; i++) {
        give(self, slots[i], WATCH_NOTHING);
    }
    free(slots);
}

static double pairs_of_last_job(void)
{
    uint64_t pairs = 0;
    for (unsigned i = 0; i < stage.row->threads; i++) {
        pairs += owns[i].pairs;
    }
    return (double)pairs;
}

static void start_counting(void)
{
    live.bytes = 0;
    for (size_t i = 0; i < (size_t)stage.row->threads * stage.row->live_blocks; i++) {
        live.bytes += slot_bytes(table[i]);
    }
}

/* Until the blocks have been replaced twice over, the rate has stopped rising and the pool growing. */
static void warm_up(void)
{
    const struct row *row = stage.row;
    uint64_t start_ns = monotonic_ns();
    uint64_t least_free_bytes = stage_free_bytes();
    double pairs = 0;
    double last_rate = 0;
    /* The peak of mapped bytes includes the warm-up, so that of live bytes must too. */
    void (*job)(const struct member *) = stage.extras.stats ? replace_counting : replace;
    start_counting();
    for (bool warm = false; !warm;) {
        double seconds = team_run(job, plan.box_seconds / 2);
        double rate = pairs_of_last_job() / seconds;
        pairs += pairs_of_last_job();
        bool steady = pairs >= 2.0 * row->threads * row->live_blocks && rate < 1.1 * last_rate;
        double boxes = seconds_since(start_ns) / plan.box_seconds;
        warm = stage_has_grown(&least_free_bytes) ? boxes > growth_limit : steady || boxes > warm_up_limit;
        last_rate = rate;
    }
}

static void churn_open(void)
{
    const struct row *row = stage.row;
    for (int i = 0; i < GRADES; i++) {
        mantissas[i] = (uint32_t)exp2(MANTISSA_BITS + (double)i / GRADES);
    }
    table = bench_alloc((size_t)row->threads * row->live_blocks, sizeof *table);
    owns = bench_alloc(row->threads, sizeof *owns);
    live.peak_bytes = 0;
    stage_open_pool(row_room_bytes(row), 0);
    team_start(row->threads);
    /* Only a peer is given up on: it alone can cost the run minutes. */
    team_run(fill_part, stage.entrant->role == ROLE_PEER ? fmax(2, setup_limit * plan.box_seconds) : 0);
    if (!stage.entrant->keeps_nothing) {
        warm_up();
    }
}

static void churn_close(void)
{
    team_run(empty_part, 0);
    team_stop();
    stage_close_pool();
    free(table);
    free(owns);
}

/* Several threads need a shared counter to know what is live at one moment, and it would slow the timed loop.
 * So it runs in the warm-up and in a stretch of its own, and the peak that it finds can only be too low. */
static uint64_t peak_live_bytes(void)
{
    const struct row *row = stage.row;
    if (row->threads == 1 && !row->shared_table) {
        return owns[0].peak_live_bytes;
    }
    start_counting();
    team_run(replace_counting, plan.box_seconds / 2);
    return live.peak_bytes;
}

static void time_job(void (*job)(const struct member *self), double box_seconds, struct result *result)
{
    stage_stats(&result->before);
    result->seconds = team_run(job, box_seconds);
    result->pairs = pairs_of_last_job();
    stage_stats(&result->after);
}

static void churn_measure(unsigned repeat, struct result *result)
{
    (void)repeat;
    time_job(replace, plan.box_seconds, result);
    if (stage.extras.stats && stage.row->suite == SPEED) {
        result->peak_live_bytes = peak_live_bytes();
        forebay_stats stats;
        stage.extras.stats(&stats);
        result->peak_mapped_bytes = stats.peak_mapped_bytes;
    }
}

static void latency_measure(unsigned repeat, struct result *result)
{
    static const double shares[PERCENTILE_COUNT] = {0.5, 0.99, 0.999};
    (void)repeat;
    time_job(replace_timing, 2 * plan.box_seconds, result);
    struct own *all = bench_alloc(1, sizeof *all);
    for (unsigned i = 0; i < stage.row->threads; i++) {
        histogram_merge(&all->allocs, &owns[i].allocs);
        histogram_merge(&all->frees, &owns[i].frees);
    }
    for (int i = 0; i < PERCENTILE_COUNT; i++) {
        result->alloc_ns[i] = (double)histogram_percentile(&all->allocs, shares[i]);
        result->free_ns[i] = (double)histogram_percentile(&all->frees, shares[i]);
    }
    free(all);
}

const struct workload churn = {churn_open, churn_measure, churn_close};
const struct workload churn_latency = {churn_open, latency_measure, churn_close};
