/* One thread maps most of the device, moves half of that and trims, while another times small allocations.
 * The second thread frees nothing until the end, so it never has a block of its own to use again. */
#include "workloads/histogram.h"
#include "workloads/team.h"

enum { MOST_PIECES = 240, MOST_PROBES = 1024 /* in a phase */ };
static const uint64_t piece_bytes = 256 * MIB, probe_bytes = 2 * MIB;

/* The pause between two small allocations doubles eight times, so that a phase of a few milliseconds gets
 * many of them, and one of seconds is covered to its end without filling the device. */
enum { FIRST_PAUSE_NS = 100000, PAUSE_DOUBLINGS = 8 };

enum { LARGE_THREAD, SMALL_THREAD, THREADS };

static void *pieces[MOST_PIECES], *merged;
static unsigned piece_count; /* even */
static void *probes[STALL_PHASES * MOST_PROBES];
static unsigned probe_count, probes_per_phase;

static void (*large_work)(const struct member *self);
static atomic_bool phase_over, refused;
static struct histogram times;
static struct stall_phase *figures;

static uint64_t merged_bytes(void)
{
    return piece_count / 2 * piece_bytes;
}

static void *take(const struct member *self, uint64_t bytes)
{
    void *ptr = stage.peer.alloc(bytes, self->stream);
    if (!ptr) {
        refused = true;
    }
    return ptr;
}

static void give(const struct member *self, void **ptr, uint64_t bytes)
{
    if (*ptr) {
        stage.peer.free(*ptr, bytes, self->stream);
        *ptr = NULL;
    }
}

/* ---- The large thread ---- */

static void map_pieces(const struct member *self)
{
    for (unsigned i = 0; i < piece_count; i++) {
        pieces[i] = take(self, piece_bytes);
    }
}

static void free_every_other_piece(const struct member *self)
{
    for (unsigned i = 0; self->index == LARGE_THREAD && i < piece_count; i += 2) {
        give(self, &pieces[i], piece_bytes);
    }
}

/* No hole fits this block and the limit leaves little room, so most of its memory must come from the holes.
 */
static void merge_holes(const struct member *self)
{
    merged = take(self, merged_bytes());
}

static void free_large_blocks(const struct member *self)
{
    if (self->index == LARGE_THREAD) {
        give(self, &merged, merged_bytes());
        for (unsigned i = 0; i < piece_count; i++) {
            give(self, &pieces[i], piece_bytes);
        }
    }
}

static void trim(const struct member *self)
{
    (void)self;
    stage.extras.trim();
}

/* ---- The small thread ---- */

static void probe_until_over(const struct member *self)
{
    do {
        uint64_t start_ns = monotonic_ns();
        probes[probe_count++] = take(self, probe_bytes);
        uint64_t ns = monotonic_ns() - start_ns;
        histogram_add(&times, ns);
        figures->worst_ns = max_u64(figures->worst_ns, ns);
        long pause_ns = (long)FIRST_PAUSE_NS << (figures->calls * PAUSE_DOUBLINGS / probes_per_phase);
        nanosleep(&(struct timespec){.tv_nsec = pause_ns}, NULL);
    } while (++figures->calls < probes_per_phase && !phase_over);
}

static void free_probes(const struct member *self)
{
    while (self->index == SMALL_THREAD && probe_count) {
        give(self, &probes[--probe_count], probe_bytes);
    }
}

/* ---- The phases ---- */

/* The driver makes a PTDS, and a pool its records of a thread, on first use. */
static void first_calls(const struct member *self)
{
    must(kernels_empty(&stage.kernels, self->stream));
    stage.peer.free(stage_alloc(KIB, self->stream), KIB, self->stream);
}

static void take_part(const struct member *self)
{
    if (self->index == SMALL_THREAD) {
        probe_until_over(self);
        return;
    }
    uint64_t start_ns = monotonic_ns();
    large_work(self);
    figures->seconds = seconds_since(start_ns);
    phase_over = true;
}

static void run_phase(void (*work)(const struct member *self), struct stall_phase *phase)
{
    forebay_stats before = {0};
    forebay_stats after = {0};
    large_work = work;
    figures = phase;
    phase_over = false;
    refused = false;
    times = (struct histogram){0};
    stage_stats(&before);
    team_run(take_part, 0);
    stage_stats(&after);
    phase->p99_ns = histogram_percentile(&times, 0.99);
    phase->refused = refused;
    phase->misses = after.misses - before.misses;
    phase->pages_moved = after.pages_moved - before.pages_moved;
}

/* Fits the pieces and the small blocks to the device, and gives the limit that holds them all. */
static uint64_t choose_sizes(void)
{
    uint64_t room_bytes = stage_free_bytes() / 16 * 15;
    uint64_t slack_bytes = min_u64(GIB, room_bytes / 16);
    probes_per_phase = (unsigned)min_u64(MOST_PROBES, room_bytes / 32 / probe_bytes);
    uint64_t small_bytes = probe_bytes * STALL_PHASES * probes_per_phase + slack_bytes;
    piece_count = (unsigned)round_down(min_u64(MOST_PIECES, (room_bytes - small_bytes) / piece_bytes), 2);
    if (!piece_count) {
        bench_fail("the device has too little free memory");
    }
    return round_up(piece_count * piece_bytes + small_bytes, 32 * MIB);
}

/* The figure is the bytes of the pieces. */
static void stall_measure(unsigned repeat, struct result *result)
{
    (void)repeat;
    uint64_t limit_bytes = choose_sizes();
    stage_open_pool(limit_bytes, limit_bytes);
    team_start(THREADS);
    team_run(first_calls, 0);

    run_phase(map_pieces, &result->phases[STALL_MAP]);
    team_run(free_every_other_piece, 0);
    run_phase(merge_holes, &result->phases[STALL_MOVE]);
    team_run(free_large_blocks, 0);
    run_phase(trim, &result->phases[STALL_TRIM]);

    for (int phase = 0; phase < STALL_PHASES; phase++) {
        result->seconds += result->phases[phase].seconds;
    }
    result->pairs = probe_count;
    result->figure = (double)(piece_count * piece_bytes);
    team_run(free_probes, 0);
    stage_close_pool();
    team_stop();
}

const struct workload stall = {.measure = stall_measure};
