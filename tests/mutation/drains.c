/* Before it refuses, a miss drains the lanes. The linker's --wrap lets a case act on either side of a drain,
 * as another thread might. */
#include "inside.h"

static forebay_pool *pool;
static CUstream rival;
static void *obstacle;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
bool __real_lanes_drain(struct lanes *lanes);

bool __wrap_lanes_drain(struct lanes *lanes)
{
    if (!obstacle)
        return __real_lanes_drain(lanes);
    FREE(pool, obstacle, rival);
    obstacle = NULL;
    bool whole = __real_lanes_drain(lanes);
    give_credit(pool, rival);
    FREE(pool, ALLOC(pool, KIB, rival), rival);
    return whole;
}
/* NOLINTEND(bugprone-reserved-identifier) */

SIM_TEST(a_span_that_a_lane_caches_just_after_the_drain_causes_no_refusal)
{
    pool = pool_limited(2 * PAGE, "");
    rival = test_stream();
    obstacle = ALLOC(pool, KIB, rival);
    FREE(pool, ALLOC(pool, 2 * PAGE, LEGACY), LEGACY);
    CHECK(!obstacle);
    pool_end(pool);
}
