/* Every entrant and every row, with the targets, and the choice among them. */
#include "harness/bench.h"
#include "workloads/scaling.h"
#include "workloads/script.h"
#include "workloads/workload.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct plan plan;

const struct entrant entrants[ENTRANT_COUNT] = {
    [IDEAL] = {"ideal", "ideal", "ideal", "", .role = ROLE_YARDSTICK},
    [FOREBAY] = {"forebay-ptds", "forebay", "forebay", "", .role = ROLE_FOREBAY},
    [FOREBAY_EXPLICIT] = {"forebay-explicit", "forebay, explicit streams", "forebay", "",
                          .role = ROLE_FOREBAY, .explicit_streams = true},
    [FOREBAY_UNCHECKED] = {"forebay-unchecked", "forebay, checks=off", "forebay", "checks=off",
                           .role = ROLE_FOREBAY},
    [FOREBAY_TRACED] = {"forebay-traced", "forebay, tracing", "forebay", "", .role = ROLE_FOREBAY},
    [FOREBAY_LABELLED] = {"forebay-labelled", "forebay, with a label", "forebay_labelled", "",
                          .role = ROLE_FOREBAY},
    [FOREBAY_SAMPLED] = {"forebay-stacks", "forebay, stacks=on", "forebay", "stacks=on",
                         .role = ROLE_FOREBAY},
    [RELEASED] = {"forebay-released", "released forebay", "forebay", "", .role = ROLE_BASELINE},
    [FLOOR] = {"floor", "floor", "floor", "", .role = ROLE_YARDSTICK},
    [RMM_POOL] = {"rmm-pool", "RMM pool", "rmm", "pool", .role = ROLE_PEER},
    [RMM_ARENA] = {"rmm-arena", "RMM arena", "rmm", "arena", .role = ROLE_PEER},
    [CUDA_ASYNC] = {"cuda-async", "cudaMallocAsync", "cuda_async", "", .role = ROLE_PEER},
    [CUB] = {"cub", "CUB", "cub", "", .role = ROLE_PEER},
    [TORCH] = {"torch-default", "PyTorch", "torch", "", .role = ROLE_PEER, .explicit_streams = true},
    [TORCH_EXPANDABLE] = {"torch-expandable", "PyTorch, expandable segments", "torch",
                          "expandable_segments:True", .role = ROLE_PEER, .explicit_streams = true},
    [CUDA_MALLOC] = {"cuda-malloc", "cudaMalloc", "cuda_malloc", "", .role = ROLE_PEER,
                     .keeps_nothing = true},
    [JEMALLOC] = {"jemalloc", "jemalloc (host)", "jemalloc", "", .role = ROLE_YARDSTICK},
};

const char *const suite_names[SUITE_COUNT] = {"job",   "speed",   "parked",  "fill",   "fit",
                                              "stall", "scaling", "replay",  "random", "overlap",
                                              "scale", "tracing", "holders", "latency"};

enum {
    BUILDS = ENTRANT(FOREBAY) | ENTRANT(RELEASED),
    LIMITED = BUILDS | ENTRANT(RMM_POOL) | ENTRANT(RMM_ARENA) | ENTRANT(CUDA_ASYNC) | ENTRANT(TORCH),
    POOLS = LIMITED | ENTRANT(CUB) | ENTRANT(CUDA_MALLOC),
    YARDSTICKS = ENTRANT(FLOOR) | ENTRANT(JEMALLOC),
    TAGGED = ENTRANT(FOREBAY) | ENTRANT(FOREBAY_LABELLED) | ENTRANT(FOREBAY_SAMPLED),
    SPEED_ENTRANTS = POOLS | YARDSTICKS | ENTRANT(FOREBAY_EXPLICIT),
};

/* The share of the released build's rate that a row must keep, unless it says otherwise. */
#define USUAL_OF_RELEASED 0.8

static const struct job_shape job_shapes[] = {
    {32 * GIB, 50, 128 * MIB, 300}, {32 * GIB, 90, 512 * MIB, 100}, {8 * GIB, 90, 128 * MIB, 300},
    {8 * GIB, 97, 128 * MIB, 300},  {8 * GIB, 90, 16 * MIB, 1500},  {8 * GIB, 90, 2 * MIB, 3000},
};

static const struct speed_row {
    const char *name, *title;
    unsigned threads, live_blocks, largest_log2, launch_every;
    bool shared_table;
    double of_released, of_best_peer;
} speed_rows[] = {
    {"small-1", "1 thread, 256 live, to 1 MiB", 1, 256, 20, 0, false, USUAL_OF_RELEASED, 1},
    {"small-16", "16 threads, 256 live, to 1 MiB", 16, 256, 20, 0, false, USUAL_OF_RELEASED, 1},
    {"large-1", "1 thread, 32 live, to 256 MiB", 1, 32, 28, 0, false, USUAL_OF_RELEASED, 1},
    {"large-16", "16 threads, 32 live, to 256 MiB", 16, 32, 28, 0, false, 0, 10},
    {"foreign-16", "16 threads, to 1 MiB, one shared table", 16, 256, 20, 0, true, 2, 1},
    {"many-1", "1 thread, 100,000 live, to 64 KiB", 1, 100000, 16, 0, false, USUAL_OF_RELEASED, 1},
    {"launch-1", "1 thread, a launch after every 4th alloc", 1, 256, 20, 4, false, USUAL_OF_RELEASED, 1},
    {"launch-16", "16 threads, a launch after every 4th alloc", 16, 256, 20, 4, false, USUAL_OF_RELEASED, 1},
};

static const struct row other_rows[] = {
    {PARKED, "parked", "64 pooled threads allocate and park, others free", &script_once, ENTRANT(FOREBAY),
     .once = true},
    {FILL, "fill-large", "8 GiB limit, 8 streams, 4 KiB to 1 GiB", &fill, LIMITED | ENTRANT(TORCH_EXPANDABLE),
     .cold = true, .limit_bytes = 8 * GIB, .fill = {4 * KIB, GIB, 4000, 0}, .fill_percent = 97,
     .fills_no_slower = true},
    {FILL, "fill-mixed", "12 GiB limit, 8 streams, nine in ten under 1 MiB, the rest to 128 MiB", &fill,
     LIMITED | ENTRANT(TORCH_EXPANDABLE), .cold = true, .limit_bytes = 12 * GIB,
     .fill = {MIB, 128 * MIB, 15000, 90}, .fill_percent = 95},
    {STALL, "stall", "small allocations beside a thread that maps, moves and trims", &stall,
     BUILDS | ENTRANT(CUDA_ASYNC), .lengthy = true, .cold = true, .room_bytes = 2 * GIB},
    {SCALING, "polling-stats", "`forebay_pool_stats`", &polled_churn, BUILDS, .threads = 8,
     .live_blocks = 256, .largest_log2 = 20, .polls = POLLS_STATS},
    {SCALING, "polling-json", "`forebay_pool_stats_json`", &polled_churn, BUILDS, .threads = 8,
     .live_blocks = 256, .largest_log2 = 20, .polls = POLLS_JSON},
    {OVERLAP, "overlap-cold", "4 streams, a new pool", &overlap, POOLS, .cold = true},
    {OVERLAP, "overlap-warm", "4 streams that have each held a block", &overlap, POOLS, .cold = false},
    {SCALE, "scale-100k", "100,000 live", &churn, ENTRANT(FOREBAY) | YARDSTICKS, .threads = 1,
     .live_blocks = 100000, .largest_log2 = 16},
    {SCALE, "scale-1m", "1,000,000 live", &churn, ENTRANT(FOREBAY) | YARDSTICKS, .threads = 1,
     .live_blocks = 1000000, .largest_log2 = 16},
    {TRACING, "tracing-1", "1 thread, 256 live, to 1 MiB", &churn, ENTRANT(FOREBAY) | ENTRANT(FOREBAY_TRACED),
     .threads = 1, .live_blocks = 256, .largest_log2 = 20},
    {TRACING, "tracing-16", "16 threads, 256 live, to 1 MiB", &churn,
     ENTRANT(FOREBAY) | ENTRANT(FOREBAY_TRACED), .threads = 16, .live_blocks = 256, .largest_log2 = 20},
    {HOLDERS, "holders-1", "1 thread, 256 live, to 1 MiB", &churn, TAGGED, .threads = 1, .live_blocks = 256,
     .largest_log2 = 20},
    {HOLDERS, "holders-16", "16 threads, 256 live, to 1 MiB", &churn, TAGGED, .threads = 16,
     .live_blocks = 256, .largest_log2 = 20},
    {HOLDERS, "holders-large", "1 thread, 32 live, to 256 MiB", &churn, TAGGED, .threads = 1,
     .live_blocks = 32, .largest_log2 = 28},
    {LATENCY, "latency", "64 threads, one shared table, to 4 MiB, launches", &churn_latency,
     POOLS | ENTRANT(FLOOR), .threads = 64, .live_blocks = 32, .largest_log2 = 22, .launch_every = 4,
     .shared_table = true},
};

static void add_row(struct row row)
{
    struct row *rows = realloc(plan.rows, (plan.row_count + 1) * sizeof *rows);
    if (!rows) {
        bench_fail("out of host memory");
    }
    if (row.script) {
        row.live_bytes = row.script->peak_live_bytes;
    } else if (row.live_blocks) {
        row.live_bytes = churn_mean_live_bytes(&row);
    }
    plan.rows = rows;
    plan.rows[plan.row_count++] = row;
}

static void add_job_rows(bool limited)
{
    /* RMM's pools take their memory up front, so they have no counterpart of a pool with no limit. */
    unsigned growing = BUILDS | ENTRANT(IDEAL) | ENTRANT(FOREBAY_EXPLICIT) | ENTRANT(CUDA_ASYNC);
    for (const struct job_shape *shape = job_shapes; shape < job_shapes + COUNT_OF(job_shapes); shape++) {
        struct row row = {
            .suite = JOB,
            .workload = &whole_job,
            .entrants = growing | (limited ? ENTRANT(RMM_POOL) | ENTRANT(RMM_ARENA) : 0),
            .lengthy = true,
            .threads = 8,
            .cold = true,
            .limit_bytes = limited ? shape->limit_bytes : 0,
            .room_bytes = shape->limit_bytes,
            .job = *shape,
        };
        unsigned mean_mib = (unsigned)(shape->mean_bytes / MIB);
        (void)snprintf(row.name, sizeof row.name, "job-%s-%um-%u", limited ? "limit" : "nolimit", mean_mib,
                       shape->percent);
        (void)snprintf(row.title, sizeof row.title, "%s%u GiB, %u%%, %u MiB, %u",
                       limited ? "" : "no limit, as ", (unsigned)(shape->limit_bytes / GIB), shape->percent,
                       mean_mib, shape->tasks);
        add_row(row);
    }
}

static void add_speed_rows(void)
{
    for (size_t i = 0; i < COUNT_OF(speed_rows); i++) {
        const struct speed_row *speed = &speed_rows[i];
        struct row row = {
            .suite = SPEED,
            .workload = &churn,
            .entrants = SPEED_ENTRANTS | (i == 0 ? ENTRANT(FOREBAY_UNCHECKED) : 0),
            .threads = speed->threads,
            .live_blocks = speed->live_blocks,
            .largest_log2 = speed->largest_log2,
            .launch_every = speed->launch_every,
            .shared_table = speed->shared_table,
            .of_released = speed->of_released,
            .of_best_peer = speed->of_best_peer,
        };
        (void)snprintf(row.name, sizeof row.name, "%s", speed->name);
        (void)snprintf(row.title, sizeof row.title, "%s", speed->title);
        add_row(row);
    }
}

static void add_scaling_rows(void)
{
    for (const struct scaling_case *each = scaling_cases; each < scaling_cases + scaling_case_count; each++) {
        struct row row = {
            .suite = SCALING,
            .workload = &scaling,
            .entrants = BUILDS,
            .lengthy = true,
            .cold = true,
            .room_bytes = 4 * GIB,
            .scaling_case = each,
            .scaling_count = (unsigned)(each->count * plan.scaling_share),
        };
        (void)snprintf(row.name, sizeof row.name, "scaling-%s", each->name);
        (void)snprintf(row.title, sizeof row.title, "%s", each->title);
        add_row(row);
    }
}

static void add_random_rows(const char *name, const char *title, uint64_t largest_bytes)
{
    for (unsigned thousands = 1; thousands <= 100; thousands *= 10) {
        struct row row = {.suite = RANDOM,
                          .workload = &script_repeated,
                          .entrants = POOLS,
                          .of_released = USUAL_OF_RELEASED,
                          .of_best_peer = 1};
        (void)snprintf(row.name, sizeof row.name, "random-%s-%uk", name, thousands);
        (void)snprintf(row.title, sizeof row.title, "%u,000 blocks, to %s", thousands, title);
        row.script = script_of_random(1000 * thousands, largest_bytes);
        add_row(row);
    }
}

static void add_log_rows(enum suite_id suite, const char *folder, const char *file)
{
    char path[4400];
    (void)snprintf(path, sizeof path, "%s/%s", folder, file);
    struct row row = {.suite = suite, .script = script_of_log(path)};
    int stem = (int)(strlen(file) - strlen(".csv"));
    (void)snprintf(row.name, sizeof row.name, "%s-%.*s", suite_names[suite], stem, file);
    /* A file's name must not break the table that it stands in. */
    (void)snprintf(row.title, sizeof row.title, "`%.200s`", file);
    for (char *at = row.title + 1; at[1]; at++) {
        if (strchr("|`\r\n", *at)) {
            *at = '?';
        }
    }
    if (suite == REPLAY) {
        row.workload = &script_repeated;
        row.entrants = POOLS;
        row.of_released = USUAL_OF_RELEASED;
        row.of_best_peer = 1;
    } else {
        row.workload = &script_fit;
        row.entrants = BUILDS;
        row.once = true;
        row.lengthy = true;
    }
    add_row(row);
}

static int is_log(const struct dirent *entry)
{
    const char *dot = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && dot && strcasecmp(dot, ".csv") == 0;
}

static void add_folder_rows(enum suite_id suite, const char *folder)
{
    struct dirent **files;
    int count = scandir(folder, &files, is_log, alphasort);
    if (count <= 0) {
        bench_fail("--logs %s: %s", folder, count ? strerror(errno) : "the folder has no .csv file");
    }
    for (int i = 0; i < count; i++) {
        add_log_rows(suite, folder, files[i]->d_name);
        free(files[i]);
    }
    free(files);
}

static void add_suite(enum suite_id suite, const char *log_folder)
{
    if (suite == JOB) {
        add_job_rows(true);
        add_job_rows(false);
    } else if (suite == SPEED) {
        add_speed_rows();
    } else if (suite == SCALING) {
        add_scaling_rows();
    } else if (suite == RANDOM) {
        add_random_rows("small", "1 MiB", MIB);
        add_random_rows("large", "4 GiB", 4 * GIB);
    } else if ((suite == FIT || suite == REPLAY) && log_folder) {
        add_folder_rows(suite, log_folder);
    }
    for (size_t i = 0; i < COUNT_OF(other_rows); i++) {
        struct row row = other_rows[i];
        if (row.suite == suite) {
            row.script = suite == PARKED ? script_of_parking() : NULL;
            add_row(row);
        }
    }
}

/* Sets chosen[i] for each of the names that the list selects. A word that selects none is an error. */
static void choose(const char *flag, const char *list, const char *const *names, size_t count, bool *chosen)
{
    memset(chosen, !list, count);
    for (const char *word = list ? list : ""; *(word += strspn(word, ", "));) {
        size_t length = strcspn(word, ", ");
        bool known = false;
        for (size_t i = 0; i < count; i++) {
            if (strncasecmp(names[i], word, length) == 0 && strchr("-", names[i][length])) {
                chosen[i] = known = true;
            }
        }
        if (!known) {
            bench_fail("%s: nothing is called \"%.*s\"; --list gives the names", flag, (int)length, word);
        }
        word += length;
    }
}

static unsigned choose_entrants(const struct selection *selection)
{
    const char *names[ENTRANT_COUNT];
    bool chosen[ENTRANT_COUNT];
    for (int id = 0; id < ENTRANT_COUNT; id++) {
        names[id] = entrants[id].name;
    }
    choose("--peers", selection->entrants, names, ENTRANT_COUNT, chosen);
    unsigned set = 0;
    for (int id = 0; id < ENTRANT_COUNT; id++) {
        /* The peers need the CUDA runtime, which cannot run on the simulated driver. */
        if (chosen[id] && !(selection->simulated && entrants[id].role == ROLE_PEER)) {
            set |= ENTRANT(id);
        }
    }
    return plan.baseline ? set : set & ~ENTRANT(RELEASED);
}

void plan_rows(const struct selection *selection)
{
    bool suites[SUITE_COUNT];
    choose("--suites", selection->suites, suite_names, SUITE_COUNT, suites);
    for (enum suite_id suite = 0; suite < SUITE_COUNT; suite++) {
        if (suites[suite]) {
            add_suite(suite, selection->log_folder);
        }
    }

    const char **names = bench_alloc(plan.row_count, sizeof *names);
    bool *chosen = bench_alloc(plan.row_count, sizeof *chosen);
    for (size_t i = 0; i < plan.row_count; i++) {
        names[i] = plan.rows[i].name;
    }
    choose("--rows", selection->rows, names, plan.row_count, chosen);

    unsigned set = choose_entrants(selection);
    size_t kept = 0;
    for (size_t i = 0; i < plan.row_count; i++) {
        struct row row = plan.rows[i];
        row.entrants &= set;
        if (chosen[i] && row.entrants) {
            row.outcomes = bench_alloc(ENTRANT_COUNT, sizeof *row.outcomes);
            plan.rows[kept++] = row;
        } else {
            script_destroy(row.script);
        }
    }
    plan.row_count = kept;
    free(names);
    free(chosen);
    if (!kept) {
        bench_fail("the selection leaves nothing to run; the suites fit and replay need --logs, and "
                   "forebay-released needs --baseline");
    }
}
