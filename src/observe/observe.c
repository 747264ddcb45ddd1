/* Passes a pool's calls on to its trace and its checks. */
#include "observe/observe.h"

#include "base/error.h"
#include "base/host.h"
#include "base/process.h"
#include "observe/checks.h"
#include "observe/nvtx.h"
#include "trace/writer.h"

/* At least one is not NULL. */
struct observer {
    struct trace_writer *trace;
    struct checks *checks;
    _Atomic uint16_t options; /* their number in the trace */
};

void observer_adapt_options(struct options *options)
{
    if (options->backing == FOREBAY_BACKING_VIRTUAL && !options_need_pages(options) &&
        sanitizer_is_attached())
        options->backing = FOREBAY_BACKING_PLAIN;
}

forebay_status observer_create(const struct options *options, const struct context *context,
                               struct observer **observer)
{
    struct observer parts = {0};
    *observer = NULL;
    forebay_status status = checks_create(options, context, &parts.checks);
    if (status == FOREBAY_OK && options->trace[0])
        status = trace_writer_open(options->trace, &parts.trace);
    if (status == FOREBAY_OK && (parts.trace || parts.checks)) {
        *observer = host_alloc(sizeof parts);
        if (*observer) {
            **observer = parts;
            return FOREBAY_OK;
        }
        status = fail_host_memory();
    }
    trace_writer_close(parts.trace);
    checks_destroy(parts.checks);
    return status;
}

void observer_destroy(struct observer *observer)
{
    if (!observer)
        return;
    trace_writer_close(observer->trace);
    checks_destroy(observer->checks);
    host_free(observer, sizeof *observer);
}

uint64_t observer_guard_bytes(const struct observer *observer)
{
    return observer && observer->checks ? GUARD_BYTES : 0;
}

void observe_options(struct observer *observer, const struct options *options, int device,
                     uint64_t device_bytes)
{
    if (observer && observer->trace)
        atomic_store(&observer->options, trace_number_options(options, device, device_bytes));
}

static void trace(struct observer *observer, enum trace_action action, const struct observed *call)
{
    if (observer->trace)
        trace_write(observer->trace,
                    &(struct trace_call){action, call->address, call->bytes, call->stream, call->overflowed,
                                         call->tag, atomic_load(&observer->options)});
}

bool observe_alloc(struct observer *observer, const struct observed *call)
{
    trace(observer, TRACE_ALLOCATE, call);
    if (observer->checks)
        process_may_wait();
    return observer->checks && call->bytes && checks_alloc(observer->checks, call);
}

void observe_refusal(struct observer *observer, const struct observed *call)
{
    trace(observer, TRACE_FAILURE, call);
    observe_flush(observer); /* many programs abort next */
}

forebay_status observe_free(struct observer *observer, const struct observed *call)
{
    trace(observer, TRACE_FREE, call);
    if (observer->checks)
        process_may_wait();
    return observer->checks ? checks_free(observer->checks, call) : FOREBAY_OK;
}

void observe_region_added(struct observer *observer, uint64_t address, uint64_t bytes)
{
    if (observer && observer->checks)
        checks_region_added(observer->checks, address, bytes);
}

void observe_region_removed(struct observer *observer, uint64_t address, uint64_t bytes)
{
    if (observer && observer->checks)
        checks_region_removed(observer->checks, address, bytes);
}

bool observer_only_traces(const struct observer *observer)
{
    return !observer->checks;
}

void observe_flush(struct observer *observer)
{
    if (observer && observer->trace)
        trace_writer_flush(observer->trace);
}
