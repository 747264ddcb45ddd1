/* Whether the library is serving, and with which options. start.c sets both. */
#ifndef FOREBAY_PRELOAD_SERVICE_H
#define FOREBAY_PRELOAD_SERVICE_H

#include "base/options.h"
#include "trace/writer.h"

/* The library is only ever loaded with the program, so its thread-local data can be at a fixed place. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

enum service_state { SERVICE_UNSTARTED, SERVICE_ON, SERVICE_OFF };

extern atomic_int service_state;
/* Both are written once, before SERVICE_ON. */
extern struct options service_options;
extern struct trace_writer *service_trace; /* or NULL */

/* Prints one line on standard error. */
void service_say(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* Whether a request that does not fit has more to try than a refusal. */
static inline bool service_waits_or_overflows(void)
{
    return service_options.wait || options_overflow(&service_options);
}

/* Why these options, though each is valid, cannot serve a program; or NULL. */
static inline const char *service_objection(const struct options *options)
{
    if (options->backing == FOREBAY_BACKING_PINNED || options->backing == FOREBAY_BACKING_MANAGED)
        return "the preload library serves device memory, so backing must be virtual or plain";
    if (options->mode == MODE_FAST && options->fence == FENCE_NEVER)
        return "mode=fast needs the context fence, which fence=never forbids";
    if (options_overflow(options) && options->fence == FENCE_NEVER)
        return "option overflow needs the context fence under the preload library, and fence=never forbids "
               "it";
    return NULL;
}

#endif
