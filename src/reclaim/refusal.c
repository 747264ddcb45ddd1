/* What would fit, and the words for a request that does not. */
#include "base/error.h"
#include "reclaim/private.h"

#include <stdio.h>

bool ask_device(const struct reclaim *reclaim, size_t *free_bytes, size_t *total_bytes)
{
    return reclaim->facts->kind != FOREBAY_BACKING_PINNED &&
           driver.cuMemGetInfo(free_bytes, total_bytes) == CUDA_SUCCESS;
}

/* The driver's figure for its free bytes can be too low. That makes this answer cautious, and refuses
 * nothing. */
uint64_t reclaim_largest_fit(struct reclaim *reclaim)
{
    const struct backing_facts *facts = reclaim->facts;
    struct free_summary summary = commons_summary(reclaim->commons);
    struct usage usage = commons_usage(reclaim->commons);
    uint64_t room = min_u64(excess(usage.most_bytes, usage.mapped_bytes), MAX_BLOCK_BYTES);
    size_t free_bytes;
    size_t total_bytes;
    if (facts->kind == FOREBAY_BACKING_VIRTUAL && room && ask_device(reclaim, &free_bytes, &total_bytes))
        room = round_down(min_u64(room, free_bytes), facts->unit_bytes);
    return round_down(min_u64(max_u64(summary.hole_bytes, summary.whole_bytes + room), MAX_BLOCK_BYTES),
                      QUANTUM_BYTES);
}

uint64_t reclaim_bytes_before_overflow(struct reclaim *reclaim, uint64_t mapped_bytes, uint64_t request_bytes)
{
    const struct backing_facts *facts = reclaim->facts;
    size_t free_bytes;
    size_t total_bytes;
    if (!ask_device(reclaim, &free_bytes, &total_bytes))
        free_bytes = facts->device_bytes;
    struct usage usage = commons_usage(reclaim->commons);
    usage.mapped_bytes = mapped_bytes;
    return policy_bytes_before_overflow(&usage, free_bytes, facts->device_bytes, request_bytes);
}

static void describe_limit(const struct reclaim *reclaim, const struct usage *usage, char *text,
                           size_t capacity)
{
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    int length = snprintf(text, capacity, "limit %s",
                          usage->limit_bytes == UINT64_MAX ? "none" : size_text(usage->limit_bytes).text);
    if (usage->external_bytes)
        length += snprintf(text + length, capacity - (size_t)length,
                           ", with another %s in external memory such as PyTorch's graph pools",
                           size_text(usage->external_bytes).text);
    if (ask_device(reclaim, &free_bytes, &total_bytes))
        (void)snprintf(
            text + length, capacity - (size_t)length,
            " (the device has %s free, and %s in use outside this pool)", size_text(free_bytes).text,
            size_text(excess(total_bytes - free_bytes, usage->mapped_bytes + usage->external_bytes)).text);
}

static const char *cause_text(const struct reclaim *reclaim, enum refusal cause)
{
    if (cause == REFUSED_ADDRESSES)
        return reclaim->facts->needs_pages
                   ? " The driver would reserve no more addresses, as happens under ulimit -v, and options "
                     "exportable and rdma rule plain chunks out."
                   : " The driver would reserve no more addresses, as happens under ulimit -v, nor give a "
                     "plain chunk.";
    if (cause == REFUSED_FENCE)
        return streams_fence_policy(reclaim->streams) == FENCE_NEVER
                   ? " A wide fence would free enough, and option fence=never forbids it."
                   : " A wide fence would free enough, and an open graph capture forbids it.";
    return "";
}

forebay_status reclaim_refuse(struct reclaim *reclaim, uint64_t bytes, enum refusal cause)
{
    char limit[256];
    struct free_summary summary = commons_summary(reclaim->commons);
    lanes_note_peak(reclaim->lanes); /* which brings the live bytes up to date */
    struct usage usage = commons_usage(reclaim->commons);
    uint64_t scattered =
        excess(usage.mapped_bytes, usage.live_bytes + summary.graph_bytes + summary.unfenced_bytes);
    describe_limit(reclaim, &usage, limit, sizeof limit);
    return fail(
        cause == REFUSED_FENCE ? FOREBAY_E_FENCE_FORBIDDEN : FOREBAY_E_OUT_OF_MEMORY,
        "out of memory: requested %s, live %s, mapped %s, %s. Of the rest, graphs hold %s, parked threads "
        "and idle or destroyed streams hold %s, and %s is free, counting partly used %s.%s",
        size_text(bytes).text, size_text(usage.live_bytes).text, size_text(usage.mapped_bytes).text, limit,
        size_text(summary.graph_bytes).text, size_text(summary.unfenced_bytes).text,
        size_text(scattered).text, reclaim->facts->kind == FOREBAY_BACKING_VIRTUAL ? "pages" : "chunks",
        cause_text(reclaim, cause));
}
