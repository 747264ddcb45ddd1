#include "cli/report_growth.h"

#include "page/breakdown.h"

#include <stdlib.h>

enum { SLICES = 16, FEWEST_RISES = 4 };

struct trend {
    uint64_t key;
    uint64_t live_bytes;
    uint64_t floor_bytes; /* in its slice so far */
    uint64_t last_floor_bytes;
    unsigned slice;
    unsigned rises;
    unsigned last_rise; /* the slice of it */
    bool has_fallen;
};

static void advance(struct trend *trend, unsigned slice)
{
    for (; trend->slice < slice; trend->slice++) {
        if (trend->floor_bytes > trend->last_floor_bytes) {
            trend->rises++;
            trend->last_rise = trend->slice;
        }
        trend->has_fallen |= trend->floor_bytes < trend->last_floor_bytes;
        trend->last_floor_bytes = trend->floor_bytes;
        trend->floor_bytes = trend->live_bytes;
    }
}

bool growth_step(struct growth *growth, const struct trace_step *step, uint64_t number)
{
    struct tag tag = step->tag;
    if (number > growth->last_step || step->slot == TRACE_NO_SLOT || (!tag.label && !tag.stack))
        return true;
    uint64_t *key =
        keymap_item(&growth->key_place, (uint64_t)tag.label << 16 | tag.stack, &growth->keys, sizeof *key);
    if (key && !*key)
        *key = holder_key(growth->texts, tag);
    struct trend *trend =
        key ? keymap_item(&growth->trend_place, *key, &growth->trends, sizeof *trend) : NULL;
    if (!trend)
        return false;
    trend->key = *key;
    advance(trend, (unsigned)(number * SLICES / (growth->last_step + 1)));
    trend->live_bytes += step->action == TRACE_ALLOCATE ? step->bytes : -step->bytes;
    trend->floor_bytes = min_u64(trend->floor_bytes, trend->live_bytes);
    return true;
}

bool growth_finish(struct growth *growth)
{
    for (size_t i = 0; i < growth->trend_place.count; i++) {
        struct trend *trend = (struct trend *)growth->trends.items + i;
        advance(trend, SLICES);
        bool grows = !trend->has_fallen && trend->rises >= FEWEST_RISES && trend->last_rise >= SLICES * 3 / 4;
        if (grows && !keymap_add(&growth->growing, trend->key, 0))
            return false;
    }
    return true;
}

void growth_clear(struct growth *growth)
{
    free(growth->key_place.entries);
    free(growth->keys.items);
    free(growth->trend_place.entries);
    free(growth->trends.items);
    free(growth->growing.entries);
}
