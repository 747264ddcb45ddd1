#include "pool/fields.h"

#include "base/base.h"

#include <string.h>

#define FIELD(name, metric, help)                          \
    {                                                      \
#name, offsetof(forebay_stats, name), metric, help \
    }
#define GAUGE(name, help) FIELD(name, #name, help)
#define COUNTER(name, help) FIELD(name, #name "_total", help)

static const struct stats_field fields[] = {
    GAUGE(limit_bytes, "The most memory that the pool maps, or 0 if there is no limit."),
    GAUGE(page_bytes, "The size of the smallest page."),
    GAUGE(live_bytes, "Bytes in live blocks."),
    GAUGE(live_blocks, "Blocks that are allocated and not freed."),
    GAUGE(peak_live_bytes, "The most live bytes since the peaks were reset."),
    GAUGE(peak_held_bytes, "The most bytes that lanes have held, live or cached."),
    GAUGE(mapped_bytes, "Bytes taken from the driver, with the external bytes."),
    GAUGE(peak_mapped_bytes, "The most mapped bytes since the peaks were reset."),
    GAUGE(cached_bytes, "Bytes that are mapped, and neither live nor external."),
    GAUGE(host_bytes, "Host memory in the records of all pools."),
    GAUGE(lanes, "Streams that the pool keeps records for."),
    COUNTER(allocs, "Allocations."),
    COUNTER(frees, "Frees."),
    COUNTER(refusals, "Allocations that were refused for lack of memory."),
    COUNTER(legacy_calls, "Allocations and frees on the legacy stream."),
    COUNTER(per_thread_calls, "Allocations and frees on per-thread default streams."),
    COUNTER(explicit_calls, "Allocations and frees on other streams."),
    COUNTER(capture_calls, "Allocations and frees on capturing streams."),
    COUNTER(streamless_calls, "Allocations and frees that named no stream."),
    COUNTER(foreign_frees, "Frees on a stream other than the one that allocated."),
    COUNTER(misses, "Allocations that their lane could not serve alone."),
    COUNTER(records, "Events recorded."),
    COUNTER(waits, "Times that a stream was made to wait on the GPU."),
    COUNTER(host_waits, "Times that a call waited on the host for the GPU."),
    COUNTER(pages_moved, "Pages that were mapped at a new address."),
    COUNTER(legacy_fences, "Wide fences on the legacy stream."),
    COUNTER(context_fences, "Wide fences over the whole context."),
    GAUGE(overflow_limit_bytes, "The most host memory for overflow, or 0 if that is off."),
    GAUGE(overflow_live_bytes, "Bytes in live blocks that have overflowed."),
    GAUGE(overflow_peak_live_bytes, "The most such bytes since the peaks were reset."),
    GAUGE(overflow_mapped_bytes, "Host memory that is pinned for overflow."),
    GAUGE(overflow_peak_mapped_bytes, "The most such memory since the peaks were reset."),
    COUNTER(overflow_allocs, "Allocations that overflowed."),
    FIELD(overflow_total_bytes, "overflowed_bytes_total", "Bytes that those allocations asked for."),
    FIELD(overflow_first_ns, "overflow_first_timestamp_seconds",
          "When the first allocation overflowed, or 0."),
    FIELD(overflow_last_ns, "overflow_last_timestamp_seconds",
          "When the latest allocation overflowed, or 0."),
    COUNTER(memory_waits, "Allocations that waited for other threads to free."),
    FIELD(memory_wait_ns, "memory_wait_seconds_total", "How long they waited, together."),
    COUNTER(memory_timeouts, "Waits for memory that ran out of time."),
    COUNTER(deadlocks, "Waits given up because every thread that held memory was waiting."),
    GAUGE(external_bytes, "Memory of other allocators that counts against the limit."),
    FIELD(mapped_total_bytes, "grown_bytes_total", "The sum of every rise in the mapped bytes."),
    GAUGE(device_bytes, "All of the device's memory."),
};

_Static_assert(offsetof(forebay_stats, limit_bytes) + COUNT_OF(fields) * sizeof(uint64_t) ==
                   sizeof(forebay_stats),
               "every number has a row");

const struct stats_field *stats_field(size_t index)
{
    return index < COUNT_OF(fields) ? &fields[index] : NULL;
}

uint64_t stats_value(const forebay_stats *stats, const struct stats_field *field)
{
    uint64_t value;
    memcpy(&value, (const char *)stats + field->offset, sizeof value);
    return value;
}

const char *stats_backing_name(const forebay_stats *stats)
{
    static const char *const names[] = {"virtual", "plain", "pinned", "managed"};
    return names[stats->backing];
}
