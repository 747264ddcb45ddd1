/* The words of the benchmarks. An entrant is an allocator with its options. A row is a workload with its
 * sizes and targets, and a suite is a table of rows. A turn is one repeat of one row by one entrant. */
#ifndef FOREBAY_BENCHMARKS_BENCH_H
#define FOREBAY_BENCHMARKS_BENCH_H

#include "base/base.h"
#include "base/monotonic.h"

#include <forebay/forebay.h>

enum entrant_id {
    IDEAL,
    FOREBAY,
    FOREBAY_EXPLICIT,
    FOREBAY_UNCHECKED,
    FOREBAY_TRACED,
    FOREBAY_LABELLED,
    FOREBAY_SAMPLED,
    RELEASED,
    FLOOR,
    RMM_POOL,
    RMM_ARENA,
    CUDA_ASYNC,
    CUB,
    TORCH,
    TORCH_EXPANDABLE,
    CUDA_MALLOC,
    JEMALLOC,
    ENTRANT_COUNT
};

#define ENTRANT(id) (1U << (id))
#define ALL_ENTRANTS (ENTRANT(ENTRANT_COUNT) - 1)

enum role {
    ROLE_FOREBAY,
    ROLE_BASELINE, /* another build of forebay */
    ROLE_PEER,
    ROLE_YARDSTICK /* holds no device memory between turns */
};

struct entrant {
    const char *name, *title, *module, *options;
    enum role role;
    bool explicit_streams; /* one a thread, in place of its PTDS */
    bool keeps_nothing;    /* so it has nothing to warm up */
};

extern const struct entrant entrants[ENTRANT_COUNT];

/* Of this build or the baseline. */
static inline bool is_forebay(enum entrant_id id)
{
    return entrants[id].role == ROLE_FOREBAY || entrants[id].role == ROLE_BASELINE;
}

enum suite_id {
    JOB,
    SPEED,
    PARKED,
    FILL,
    FIT,
    STALL,
    SCALING,
    REPLAY,
    RANDOM,
    OVERLAP,
    SCALE,
    TRACING,
    HOLDERS,
    LATENCY,
    SUITE_COUNT
};

extern const char *const suite_names[SUITE_COUNT];

enum { MAX_REPEATS = 25, MAX_THREADS = 64, PERCENTILE_COUNT = 3 };

enum { JOB_COLD, JOB_WARM, JOB_PASSES };

struct job_pass {
    double seconds;
    uint64_t refusals;
    forebay_stats stats; /* at its end */
};

struct job_shape {
    uint64_t limit_bytes; /* admission goes by it even where the pool has no limit */
    unsigned percent;     /* of the limit, within which tasks are admitted */
    uint64_t mean_bytes;  /* of a column of width 1, before the first step */
    unsigned tasks;
};

enum { STALL_MAP, STALL_MOVE, STALL_TRIM, STALL_PHASES };

struct stall_phase {
    double seconds; /* of the large thread's work */
    unsigned calls; /* of the small thread, whose times follow */
    uint64_t worst_ns, p99_ns;
    uint64_t misses, pages_moved;
    bool refused;
};

enum { SCALING_SIZES = 2, SCALING_FACTOR = 10 };

struct scaling_cost {
    double first_ns, mean_ns; /* the mean is of the calls after the first */
};

/* Sizes are log-uniform between the two bounds, apart from the small ones, which are from 256 B to 1 MiB. */
struct fill_shape {
    uint64_t least_bytes, most_bytes;
    unsigned allocations, small_percent;
};

struct result {
    double seconds, pairs; /* of alloc and free */
    double figure;         /* where a row's figure is not its rate */
    bool partial;          /* the time ran out before one pass of the script */
    uint64_t peak_live_bytes;
    double alloc_ns[PERCENTILE_COUNT], free_ns[PERCENTILE_COUNT]; /* p50, p99 and p99.9, of all repeats */
    forebay_stats before, after;                                  /* around the timed part */
    uint64_t peak_mapped_bytes;
    struct job_pass passes[JOB_PASSES];
    struct stall_phase phases[STALL_PHASES];
    struct scaling_cost costs[SCALING_SIZES];
    uint64_t live_blocks; /* at the end of a fill */
};

/* What one entrant made of one row. */
struct outcome {
    struct result repeats[MAX_REPEATS];
    unsigned count;
    const char *verdict; /* NULL, or a word for why it has no figure */
};

struct row {
    enum suite_id suite;
    char name[80], title[256];
    const struct workload *workload;
    unsigned entrants; /* a set of ENTRANT bits */
    bool once;         /* it is not timed, so one repeat will do */
    bool lengthy;      /* a repeat takes seconds, so there is one unless --repeats asks for more */

    unsigned threads, live_blocks; /* the blocks are each thread's */
    unsigned largest_log2;         /* of the sizes, in bytes */
    unsigned launch_every;         /* allocs */
    bool shared_table;
    bool cold; /* each repeat has a new pool */
    struct script *script;
    uint64_t limit_bytes;
    uint64_t live_bytes; /* about the peak */
    uint64_t room_bytes; /* where row_room_bytes cannot tell it from the two above */
    struct job_shape job;
    struct fill_shape fill;
    const struct scaling_case *scaling_case;
    unsigned scaling_count; /* at the smaller size */
    enum { POLLS_NOTHING, POLLS_STATS, POLLS_JSON } polls;

    /* The least that forebay must reach, or 0 where there is no such target. */
    double of_released, of_best_peer; /* times their rates */
    double fill_percent;
    bool fills_no_slower; /* than the released build */

    struct outcome *outcomes; /* one for each entrant */
};

/* Device memory that is ample for one entrant. */
static inline uint64_t row_room_bytes(const struct row *row)
{
    if (row->room_bytes) {
        return row->room_bytes;
    }
    return row->limit_bytes ? row->limit_bytes : round_up(3 * row->live_bytes + 512 * MIB, 2 * MIB);
}

/* The selection and the settings of a run, fixed before any worker starts. */
struct plan {
    struct row *rows;
    size_t row_count;
    unsigned repeats, lengthy_repeats;
    const char *baseline; /* the path of another libforebay.so, or NULL */
    double box_seconds, timeout_seconds;
    double scaling_share; /* of the usual sizes of the scaling suite */
    char trace_folder[4000];
};

extern struct plan plan;

static inline unsigned row_repeats(const struct row *row)
{
    return row->once ? 1 : row->lengthy ? plan.lengthy_repeats : plan.repeats;
}

/* Comma-separated names, or NULL for all. A name also selects those that begin with it and a dash. */
struct selection {
    const char *suites, *rows, *entrants, *log_folder;
    bool simulated;
};

/* Fills plan.rows, reading the logs. */
void plan_rows(const struct selection *selection);

/* In a worker, ends it and fails the turn. Elsewhere, ends the program with status 2. */
_Noreturn void bench_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Zeroed, aligned to a cache line, and never NULL. */
void *bench_alloc(size_t count, size_t bytes);

#endif
