/* Any bytes give steps that keep their own rules, or a message that names a line. */
#include "trace/containers.h"
#include "trace/steps.h"

#include <forebay/forebay.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *file = size ? fmemopen((void *)data, size, "r") : NULL;
    if (!file)
        return 0;
    struct trace_texts *texts = trace_texts_create();
    struct trace_steps *steps = trace_steps_open(file, texts);
    struct array live = {0};
    uint64_t live_bytes = 0;
    struct trace_step step;
    enum trace_read read = TRACE_BAD;
    while (steps && (read = trace_steps_next(steps, &step)) == TRACE_GOT) {
        const struct trace_totals *totals = trace_steps_totals(steps);
        REQUIRE(step.thread < totals->threads && step.stream < totals->streams && step.handle);
        REQUIRE(strlen(trace_texts_label(texts, step.tag.label)) <= FOREBAY_MOST_LABEL_BYTES);
        REQUIRE(!step.tag.stack == !*trace_texts_stack(texts, step.tag.stack));
        if (step.slot == TRACE_NO_SLOT) {
            REQUIRE(step.action == TRACE_FAILURE || (step.action == TRACE_ALLOCATE && !step.bytes));
            continue;
        }
        bool *slot_is_live = array_at(&live, step.slot, sizeof *slot_is_live);
        REQUIRE(step.slot < totals->slots && *slot_is_live == (step.action == TRACE_FREE));
        *slot_is_live = step.action == TRACE_ALLOCATE;
        live_bytes += *slot_is_live ? step.bytes : -step.bytes;
        REQUIRE(live_bytes == totals->live_bytes && live_bytes <= totals->peak_live_bytes);
    }
    REQUIRE(read == TRACE_END || strncmp(forebay_last_error(), "line ", 5) == 0);
    free(live.items);
    trace_steps_close(steps);
    trace_texts_destroy(texts);
    fclose(file);
    return 0;
}
