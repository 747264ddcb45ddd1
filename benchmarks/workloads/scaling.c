/* Runs a case of the scaling suite at its own size and at ten times that, each on a new pool. */
#include "workloads/scaling.h"

#include <stdlib.h>

/* Probes add to the pool's past, so they are few beside it. */
enum { LEAST_PROBES = 5, MOST_PROBES = 200 };

struct scene scene;

void scene_hold(uint64_t bytes, CUstream stream)
{
    assert(scene.held_count < scene.held_capacity);
    scene.held[scene.held_count++] = (struct held){stage_alloc(bytes, stream), bytes};
}

void scene_free(size_t stride, CUstream stream)
{
    for (struct held *block = scene.held; block < scene.held + scene.held_count; block += stride) {
        if (block->ptr) {
            stage.peer.free(block->ptr, block->bytes, stream);
            block->ptr = NULL;
        }
    }
}

static void scene_open(unsigned count)
{
    scene = (struct scene){.held_capacity = (size_t)count + MOST_PROBES + 2};
    scene.held = bench_alloc(scene.held_capacity, sizeof *scene.held);
    scene.graphs = bench_alloc(count, sizeof *scene.graphs);
    must(DRIVER(cuStreamCreate, &scene.home, CU_STREAM_NON_BLOCKING));
    must(DRIVER(cuStreamCreate, &scene.side, CU_STREAM_NON_BLOCKING));
    stage_open_pool(row_room_bytes(stage.row), 0);
}

static void scene_close(void)
{
    while (scene.graph_count) {
        must(DRIVER(cuGraphDestroy, scene.graphs[--scene.graph_count]));
    }
    scene_free(1, scene.home);
    stage_close_pool();
    must(DRIVER(cuStreamDestroy, scene.home));
    must(DRIVER(cuStreamDestroy, scene.side));
    free(scene.held);
    free(scene.graphs);
}

/* The first call stands apart, since a pool may rightly spend it on clearing the past away. Of the others the
 * slowest is left out, so that one lost time slice does not decide a mean of so few. */
static struct scaling_cost time_probes(const struct scaling_case *self)
{
    struct scaling_cost cost = {.first_ns = (double)self->probe()};
    uint64_t start_ns = monotonic_ns();
    uint64_t all_ns = 0;
    uint64_t slowest_ns = 0;
    while (scene.probes < LEAST_PROBES ||
           (scene.probes < MOST_PROBES && seconds_since(start_ns) < 5 * plan.box_seconds)) {
        scene.probes++;
        uint64_t ns = self->probe();
        all_ns += ns;
        slowest_ns = max_u64(slowest_ns, ns);
    }
    cost.mean_ns = (double)(all_ns - slowest_ns) / (scene.probes - 1);
    return cost;
}

static void scaling_measure(unsigned repeat, struct result *result)
{
    (void)repeat;
    const struct scaling_case *self = stage.row->scaling_case;
    uint64_t start_ns = monotonic_ns();
    unsigned count = stage.row->scaling_count;
    for (int size = 0; size < SCALING_SIZES; size++, count *= SCALING_FACTOR) {
        scene_open(count);
        self->build(count);
        result->costs[size] = time_probes(self);
        result->pairs += scene.probes;
        scene_close();
    }
    result->seconds = seconds_since(start_ns);
}

const struct workload scaling = {.open = stage_start_library, .measure = scaling_measure};
