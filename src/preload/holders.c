#include "preload/holders.h"

#include "base/error.h"
#include "preload/pools.h"

#include <pthread.h>

/* A program that has forebay's own library as well passes its labels on through this. */
FOREBAY_API bool forebay_preload_change_label(const char *name)
{
    return pool_change_label(name);
}

static void write_dump(const struct context_record *record, size_t bytes)
{
    const forebay_status status = FOREBAY_E_OUT_OF_MEMORY;
    CUdevice device = record->context.device;
    struct dump *dump = dump_create(record->sample_bytes);
    struct dump_facts facts = {.limit_bytes =
                                   option_size_bytes(service_options.limit, record->total_bytes, 0)};
    if (dump)
        facts.mapped_bytes = block_cache_add_to_dump(device, dump);
    if (dump && pools_add_to_dump(device, dump, &facts.mapped_bytes) && dump_finish(dump)) {
        fail(status, "out of memory on device %d%s%s.", device, bytes ? ": requested " : "",
             bytes ? size_text(bytes).text : "");
        dump_name_holders(dump, status);
        dump_write_refusal(dump, service_options.oom_dump, facts, status);
        service_say("%s", forebay_last_error());
    }
    dump_destroy(dump);
}

/* A refusal on another thread waits for the dump, since it may end the process. */
void holders_dump(size_t bytes)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool is_written;
    const struct context_record *record = record_current();
    pthread_mutex_lock(&lock);
    if (record && !is_written)
        write_dump(record, bytes);
    is_written |= record != NULL;
    pthread_mutex_unlock(&lock);
}
