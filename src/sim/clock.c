/* Vector clocks, as sorted arrays that are shared until they differ. */
#include "sim/work.h"

struct clock *clock_retain(struct clock *clock)
{
    if (clock)
        clock->references++;
    return clock;
}

void clock_release(struct clock *clock)
{
    if (clock && --clock->references == 0)
        free(clock);
}

void clock_set(struct clock **holder, struct clock *clock)
{
    clock_release(*holder);
    *holder = clock;
}

static struct clock *clock_with_room(size_t count)
{
    struct clock *made = must_resize(NULL, sizeof *made + count * sizeof made->moments[0]);
    *made = (struct clock){.references = 1};
    return made;
}

struct clock *clock_of(struct moment moment)
{
    struct clock *made = clock_with_room(1);
    made->moments[made->count++] = moment;
    return made;
}

static bool sorts_before(const struct timeline *left, const struct timeline *right)
{
    return (uintptr_t)left < (uintptr_t)right;
}

struct clock *clock_join(struct clock *left, struct clock *right)
{
    if (!left || !right || left == right)
        return clock_retain(left ? left : right);
    struct clock *joined = clock_with_room(left->count + right->count);
    const struct moment *a = left->moments, *a_end = a + left->count;
    const struct moment *b = right->moments, *b_end = b + right->count;
    while (a < a_end || b < b_end) {
        struct moment next;
        if (b == b_end || (a < a_end && sorts_before(a->timeline, b->timeline))) {
            next = *a++;
        } else if (a == a_end || a->timeline != b->timeline) {
            next = *b++;
        } else {
            next = a->tick > b->tick ? *a : *b;
            a++;
            b++;
        }
        if (!moment_is_seen(next))
            joined->moments[joined->count++] = next;
    }
    return joined;
}

uint64_t clock_tick(const struct clock *clock, const struct timeline *timeline)
{
    size_t low = 0, high = clock ? clock->count : 0;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (clock->moments[middle].timeline == timeline)
            return clock->moments[middle].tick;
        if (sorts_before(clock->moments[middle].timeline, timeline))
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

bool moment_precedes(struct moment moment, const struct timeline *timeline)
{
    if (moment_is_seen(moment) || moment.timeline == timeline)
        return true;
    return timeline && moment.tick <= clock_tick(timeline->before, moment.timeline);
}
