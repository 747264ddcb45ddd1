/* The order checker. Each stretch of physical memory remembers its last write and the reads since. An access
 * is checked when it is queued, so a race is reported whether or not it would have spoiled a byte. */
#include "sim/memory.h"
#include "sim/stream.h"

#include <inttypes.h>

struct stretch {
    struct range range;
    struct moment write;
    struct moments reads;
};

struct access {
    struct moment moment; /* with no timeline for the host's */
    bool writes, is_kernel;
    bool reported;
};

static void moments_put(struct moments *moments, struct moment moment)
{
    size_t kept = 0;
    for (size_t i = 0; i < moments->count; i++)
        if (moments->items[i].timeline != moment.timeline && !moment_is_seen(moments->items[i]))
            moments->items[kept++] = moments->items[i];
    if (kept == moments->count)
        moments->items = must_resize(moments->items, (kept + 1) * sizeof moment);
    moments->items[kept] = moment;
    moments->count = kept + 1;
}

static void drop(struct ranges *history, struct stretch *stretch)
{
    ranges_remove(history, &stretch->range);
    free(stretch->reads.items);
    free(stretch);
}

void history_clear(struct ranges *history)
{
    for (struct stretch *stretch; (stretch = ranges_from(history, 0));)
        drop(history, stretch);
}

static void cut(struct ranges *history, uint64_t position)
{
    struct stretch *upper = ranges_cut(history, position, sizeof *upper);
    if (!upper)
        return;
    size_t bytes = upper->reads.count * sizeof(struct moment);
    upper->reads.items = bytes ? memcpy(must_resize(NULL, bytes), upper->reads.items, bytes) : NULL;
}

static struct stretch *add(struct ranges *history, uint64_t start, uint64_t end)
{
    struct stretch *added = NEW(struct stretch);
    added->range = (struct range){.start = start, .end = end};
    ranges_insert(history, &added->range);
    return added;
}

static void check_against(struct access *access, struct moment earlier, const char *what, uint64_t address)
{
    if (access->reported || moment_precedes(earlier, access->moment.timeline))
        return;
    access->reported = true;
    const char *verb = access->writes ? "writes" : "reads";
    if (access->moment.timeline)
        report_race("stream %" PRIu64 " %s 0x%" PRIx64 " with no order after a %s by stream %" PRIu64,
                    access->moment.timeline->stream_id, verb, address, what, earlier.timeline->stream_id);
    else
        report_race("the host %s 0x%" PRIx64 " with no order after a %s by stream %" PRIu64, verb, address,
                    what, earlier.timeline->stream_id);
}

static void check(struct access *access, const struct mapping *mapping, uint64_t start, uint64_t end)
{
    const struct ranges *history = &mapping->physical->history;
    for (const struct stretch *stretch = ranges_from(history, start); stretch && stretch->range.start < end;
         stretch = ranges_from(history, stretch->range.end)) {
        uint64_t address = mapping->range.start + max_u64(start, stretch->range.start);
        check_against(access, stretch->write, "write", address);
        for (size_t i = 0; access->writes && i < stretch->reads.count; i++)
            check_against(access, stretch->reads.items[i], "read", address);
    }
}

static void note_write(struct ranges *history, uint64_t start, uint64_t end, struct moment moment)
{
    struct stretch *stretch = NULL;
    while ((stretch = ranges_from(history, start)) && stretch->range.start < end) {
        if (stretch->range.start == start && stretch->range.end == end) {
            stretch->write = moment;
            stretch->reads.count = 0;
            return;
        }
        drop(history, stretch);
    }
    add(history, start, end)->write = moment;
}

static void note_read(struct ranges *history, uint64_t start, uint64_t end, struct moment moment)
{
    while (start < end) {
        struct stretch *stretch = ranges_from(history, start);
        if (!stretch || stretch->range.start > start)
            stretch = add(history, start, stretch ? min_u64(stretch->range.start, end) : end);
        moments_put(&stretch->reads, moment);
        start = stretch->range.end;
    }
}

static void note(const struct access *access, struct mapping *mapping, uint64_t start, uint64_t end)
{
    struct ranges *history = &mapping->physical->history;
    cut(history, start);
    cut(history, end);
    (access->writes ? note_write : note_read)(history, start, end, access->moment);
    moments_put(&mapping->users, access->moment);
}

static bool may_reach(const struct access *access, const struct mapping *mapping)
{
    enum memory_kind kind = mapping->physical->kind;
    if (kind == MEMORY_PINNED || kind == MEMORY_MANAGED || !access->moment.timeline)
        return true;
    const struct context *context = access->moment.timeline->context;
    if (mapping->kind == MAPPING_PAGE) {
        unsigned devices = access->writes ? mapping->writers : mapping->readers;
        return access->is_kernel ? devices >> context->device & 1 : devices != 0;
    }
    if (!access->is_kernel)
        return true;
    if (mapping->pool)
        return pool_is_open_to(mapping->pool, context->device);
    return mapping->context == context || context->peers[mapping->context->device] == mapping->context->id;
}

static void touch(struct access access, uint64_t address, uint64_t bytes)
{
    while (bytes) {
        struct mapping *mapping = mapping_at(address);
        if (!mapping || !may_reach(&access, mapping)) {
            misuse(CUDA_ERROR_ILLEGAL_ADDRESS, "0x%" PRIx64 " is %s", address,
                   mapping ? "out of this context's reach" : "not mapped");
            return;
        }
        uint64_t part = min_u64(bytes, mapping->range.end - address);
        if (part < bytes && mapping->kind != MAPPING_PAGE) {
            misuse(CUDA_ERROR_ILLEGAL_ADDRESS,
                   "%" PRIu64 " bytes at 0x%" PRIx64 " pass their allocation's end", bytes, address);
            return;
        }
        uint64_t start = address - mapping->range.start;
        check(&access, mapping, start, start + part);
        if (access.moment.timeline)
            note(&access, mapping, start, start + part);
        address += part;
        bytes -= part;
    }
}

void memory_note_work(const struct work *work, struct timeline *timeline)
{
    struct access access = {.moment = {timeline, timeline->last}, .is_kernel = work->is_kernel};
    if (work->from && !work->from_pageable)
        touch(access, work->from, work->bytes);
    access.writes = true;
    if (work->to && !work->to_pageable)
        touch(access, work->to, work->bytes);
}

void forebay_sim_host_access(const void *ptr, size_t bytes, int writes)
{
    sim_lock();
    this_thread.call = __func__;
    touch((struct access){.writes = writes}, (uintptr_t)ptr, bytes);
    sim_unlock();
}
