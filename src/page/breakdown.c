#include "page/breakdown.h"

#include "tags/labels.h"
#include "tags/stacks.h"

#include <stdlib.h>

const char *text_of_label(const struct trace_texts *texts, uint16_t label)
{
    return texts ? trace_texts_label(texts, label) : label_text(label);
}

const char *text_of_stack(const struct trace_texts *texts, uint16_t stack)
{
    return texts ? trace_texts_stack(texts, stack) : stack_text(stack);
}

struct slice site_of_stack(const struct trace_texts *texts, uint16_t stack)
{
    const char *text = text_of_stack(texts, stack);
    const char *mark = *text == FRAME_SITE ? text : strstr(text, (char[]){'\n', FRAME_SITE, 0});
    const char *site = mark ? strchr(mark, FRAME_SITE) + 1 : text;
    const char *end = site + strcspn(site, "\n");
    if (*end && end[1] == FRAME_SITE)
        end += 1 + strcspn(end + 1, "\n");
    return (struct slice){site, end};
}

uint64_t holder_key(const struct trace_texts *texts, struct tag tag)
{
    struct slice site = site_of_stack(texts, tag.stack);
    return bytes_hash(site.begin, slice_length(site)) + tag.label;
}

/* ---- Adding ---- */

/* The blocks of one label and one stack. */
struct group {
    struct tag tag;
    uint64_t bytes;
    uint64_t blocks;
    /* A small block is sampled with a chance of its size over sample_bytes. These are the bytes and the
     * blocks that the group's samples are therefore expected to stand for, besides themselves. */
    double unseen_bytes;
    double unseen_blocks;
};

void breakdown_add(struct breakdown *breakdown, struct tag tag, uint64_t bytes)
{
    struct group *group = keymap_item(&breakdown->place_of, (uint64_t)tag.label << 16 | tag.stack,
                                      &breakdown->groups, sizeof *group);
    breakdown->lacks_memory |= !group;
    if (!group)
        return;
    double unseen_bytes = tag.stack && bytes ? (double)excess(breakdown->sample_bytes, bytes) : 0;
    group->tag = tag;
    group->bytes += bytes;
    group->blocks++;
    group->unseen_bytes += unseen_bytes;
    group->unseen_blocks += unseen_bytes / (double)max_u64(bytes, 1);
}

void breakdown_clear(struct breakdown *breakdown)
{
    free(breakdown->place_of.entries);
    free(breakdown->groups.items);
    breakdown->place_of = (struct keymap){0};
    breakdown->groups = (struct array){0};
}

/* ---- Ranking ---- */

/* Of one label: the blocks that were not sampled, and what its samples expect of them. */
struct unsampled {
    struct holder *holder; /* or NULL */
    uint64_t bytes;
    double expected_bytes;
};

/* A few samples must not be blamed for any amount, so none gets more than twice what it expects. */
static void share_out(const struct group *group, struct unsampled *unsampled, struct holder *holder)
{
    double bytes = (double)unsampled->bytes;
    double scale = bytes < 2 * unsampled->expected_bytes ? bytes / unsampled->expected_bytes : 2;
    struct holder *from = unsampled->holder;
    uint64_t share_bytes = min_u64((uint64_t)(group->unseen_bytes * scale) + 1, from->bytes);
    uint64_t share_blocks = (uint64_t)(group->unseen_blocks * scale * 2 + 1) / 2;
    from->bytes -= share_bytes;
    from->blocks = max_u64(excess(from->blocks, share_blocks), 1);
    holder->bytes += share_bytes;
    holder->blocks += share_blocks;
    holder->is_estimate = from->is_estimate = true;
}

static bool estimate(const struct group *groups, size_t count, struct holder *holders)
{
    struct unsampled *labels = calloc(LABEL_IDS, sizeof *labels);
    if (!labels)
        return false;
    for (size_t i = 0; i < count; i++) {
        struct unsampled *label = &labels[groups[i].tag.label];
        label->expected_bytes += groups[i].unseen_bytes;
        if (!groups[i].tag.stack)
            *label = (struct unsampled){&holders[i], groups[i].bytes, label->expected_bytes};
    }
    for (size_t i = 0; i < count; i++)
        if (groups[i].unseen_bytes > 0 && labels[groups[i].tag.label].holder)
            share_out(&groups[i], &labels[groups[i].tag.label], &holders[i]);
    free(labels);
    return true;
}

static int compare_holders(const void *left, const void *right, void *live_bytes)
{
    const struct holder *a = left;
    const struct holder *b = right;
    uint64_t least_bytes = *(const uint64_t *)live_bytes / 100;
    int leads = (b->grows && b->bytes >= least_bytes) - (a->grows && a->bytes >= least_bytes);
    return leads ? leads : (b->bytes > a->bytes) - (b->bytes < a->bytes);
}

static uint64_t key_of(const struct breakdown *breakdown, enum ranking by, struct tag tag)
{
    return by == BY_SITE ? holder_key(breakdown->texts, tag)
                         : (uint64_t)tag.label << 16 | (by == BY_STACK ? tag.stack : 0);
}

static bool rank(const struct breakdown *breakdown, struct holder *parts, enum ranking by,
                 struct rankings *rankings)
{
    struct keymap place_of = {0};
    struct array holders = {0};
    bool whole = true;
    qsort_r(parts, breakdown->place_of.count, sizeof *parts, compare_holders, &rankings->live_bytes);
    for (const struct holder *part = parts; whole && part < parts + breakdown->place_of.count && part->bytes;
         part++) {
        uint64_t key = key_of(breakdown, by, part->tag);
        struct holder *holder = keymap_item(&place_of, key, &holders, sizeof *holder);
        whole = holder != NULL;
        if (whole)
            *holder = (struct holder){
                holder->bytes + part->bytes, holder->blocks + part->blocks,
                holder->bytes ? holder->tag : part->tag, holder->is_estimate || part->is_estimate,
                by == BY_SITE && breakdown->growing && keymap_find(breakdown->growing, key)};
    }
    rankings->counts[by] = whole ? place_of.count : 0;
    if (rankings->counts[by]) {
        qsort_r(holders.items, place_of.count, sizeof *parts, compare_holders, &rankings->live_bytes);
        memcpy(rankings->of[by], holders.items, min_u64(place_of.count, RANKED_MOST) * sizeof *parts);
    }
    free(place_of.entries);
    free(holders.items);
    return whole;
}

/* Makes a holder of each group, and returns their bytes. */
static uint64_t list_parts(const struct breakdown *breakdown, struct holder *parts)
{
    const struct group *groups = breakdown->groups.items;
    uint64_t bytes = 0;
    for (size_t i = 0; i < breakdown->place_of.count; i++) {
        parts[i] =
            (struct holder){.bytes = groups[i].bytes, .blocks = groups[i].blocks, .tag = groups[i].tag};
        bytes += groups[i].bytes;
    }
    return bytes;
}

bool breakdown_rank(const struct breakdown *breakdown, struct rankings *rankings)
{
    size_t count = breakdown->place_of.count;
    struct holder *parts = breakdown->lacks_memory ? NULL : calloc(count + 1, sizeof *parts);
    if (!parts)
        return false;
    rankings->live_bytes = list_parts(breakdown, parts);
    bool whole =
        rank(breakdown, parts, BY_LABEL, rankings); /* which needs no estimate, and sorts the parts */
    list_parts(breakdown, parts);
    whole = whole && estimate(breakdown->groups.items, count, parts) &&
            rank(breakdown, parts, BY_SITE, rankings) && rank(breakdown, parts, BY_STACK, rankings);
    free(parts);
    return whole;
}
