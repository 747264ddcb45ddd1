/* A table finds the slot of a live pointer. Freed slots are chained, and used before a new one. */
#include "trace/steps.h"

#include "base/error.h"
#include "trace/containers.h"

#include <inttypes.h>
#include <stdlib.h>

/* Far past any machine, and it leaves callers room to round up and add. */
#define LIVE_MOST_BYTES (GIB * GIB)

struct slot {
    uint64_t bytes;
    struct tag tag;
    uint32_t next_free;
};

struct trace_steps {
    struct trace_reader *reader;
    struct trace_totals totals;
    struct keymap slot_of;           /* a live pointer */
    struct keymap thread_of;         /* an id */
    struct keymap stream_of;         /* a handle */
    struct keymap default_stream_of; /* a thread's id */
    struct array slots;
    uint32_t first_free;
    struct trace_texts *texts;
    struct trace_row row;
    struct tag row_tag;
    bool row_waits; /* behind the free that was made up for it */
};

static bool number(struct keymap *map, uint64_t key, uint32_t *count, uint32_t *result)
{
    const struct keymap_entry *entry = keymap_find(map, key);
    *result = entry ? entry->value : (*count)++;
    return entry || keymap_add(map, key, *result);
}

static bool number_thread_and_stream(struct trace_steps *steps, struct trace_step *step)
{
    struct trace_totals *totals = &steps->totals;
    if (!number(&steps->thread_of, step->thread_id, &totals->threads, &step->thread))
        return false;
    if (step->handle == TRACE_STREAM_PER_THREAD)
        return number(&steps->default_stream_of, step->thread_id, &totals->streams, &step->stream);
    return number(&steps->stream_of, step->handle, &totals->streams, &step->stream);
}

static bool take_slot(struct trace_steps *steps, struct trace_step *step)
{
    struct trace_totals *totals = &steps->totals;
    bool fresh = steps->first_free == TRACE_NO_SLOT;
    step->slot = fresh ? totals->slots++ : steps->first_free;
    struct slot *slot = array_at(&steps->slots, step->slot, sizeof *slot);
    if (!slot || step->slot == TRACE_NO_SLOT || !keymap_add(&steps->slot_of, steps->row.pointer, step->slot))
        return false;
    if (!fresh)
        steps->first_free = slot->next_free;
    slot->bytes = step->bytes;
    slot->tag = step->tag;
    totals->live_blocks++;
    totals->live_bytes += step->bytes;
    totals->peak_live_bytes = max_u64(totals->peak_live_bytes, totals->live_bytes);
    return true;
}

static void release_slot(struct trace_steps *steps, struct keymap_entry *live, struct trace_step *step)
{
    struct slot *slot = (struct slot *)steps->slots.items + live->value;
    step->action = TRACE_FREE;
    step->slot = live->value;
    step->bytes = slot->bytes;
    step->tag = slot->tag;
    slot->next_free = steps->first_free;
    steps->first_free = step->slot;
    steps->totals.live_blocks--;
    steps->totals.live_bytes -= step->bytes;
    keymap_remove(&steps->slot_of, live);
}

/* Moves on to the next row that makes a step, and finds the live block that it names. */
static enum trace_read next_row(struct trace_steps *steps, struct keymap_entry **live)
{
    struct trace_row *row = &steps->row;
    *live = NULL;
    if (steps->row_waits) {
        steps->row_waits = false;
        return TRACE_GOT;
    }
    for (;;) {
        enum trace_read read = trace_reader_next(steps->reader, row);
        if (read != TRACE_GOT)
            return read;
        steps->totals.rows++;
        if (steps->texts)
            steps->row_tag = trace_texts_read(steps->texts, row);
        if (row->action == TRACE_ALLOCATE && !row->pointer && row->bytes)
            row->action = TRACE_FAILURE;
        if (row->action != TRACE_FAILURE)
            *live = keymap_find(&steps->slot_of, row->pointer);
        if (*live || row->action != TRACE_FREE)
            return TRACE_GOT;
        steps->totals.unmatched_frees += row->pointer != 0;
    }
}

enum trace_read trace_steps_next(struct trace_steps *steps, struct trace_step *step)
{
    struct keymap_entry *live = NULL;
    enum trace_read read = next_row(steps, &live);
    if (read != TRACE_GOT)
        return read;
    const struct trace_row *row = &steps->row;
    *step = (struct trace_step){.action = row->action,
                                .slot = TRACE_NO_SLOT,
                                .bytes = row->bytes,
                                .line = trace_reader_line(steps->reader),
                                .time_ns = row->time_ns,
                                .thread_id = row->thread,
                                .handle = row->stream,
                                .tag = steps->row_tag};
    bool has_memory = number_thread_and_stream(steps, step);
    if (live) {
        release_slot(steps, live, step);
        steps->row_waits = row->action == TRACE_ALLOCATE;
        steps->totals.missing_frees += steps->row_waits;
    } else if (row->action == TRACE_FAILURE) {
        steps->totals.failures++;
    } else if (row->bytes > LIVE_MOST_BYTES - steps->totals.live_bytes) {
        fail(FOREBAY_E_INVALID, "line %" PRIu64 ": with Size %" PRIu64 ", more than 1 EiB would be live",
             step->line, row->bytes);
        return TRACE_BAD;
    } else {
        steps->totals.allocations++;
        step->overflowed = row->overflowed;
        steps->totals.overflows += row->overflowed;
        steps->totals.overflow_bytes += row->overflowed ? row->bytes : 0;
        has_memory = has_memory && (!row->pointer || take_slot(steps, step));
    }
    if (!has_memory)
        fail_host_memory();
    return has_memory ? TRACE_GOT : TRACE_BAD;
}

struct trace_steps *trace_steps_open(FILE *file, struct trace_texts *texts)
{
    struct trace_reader *reader = trace_reader_open(file);
    if (!reader)
        return NULL;
    struct trace_steps *steps = malloc(sizeof *steps);
    if (!steps) {
        trace_reader_close(reader);
        fail_host_memory();
        return NULL;
    }
    *steps = (struct trace_steps){.reader = reader, .texts = texts, .first_free = TRACE_NO_SLOT};
    return steps;
}

void trace_steps_close(struct trace_steps *steps)
{
    if (!steps)
        return;
    trace_reader_close(steps->reader);
    free(steps->slot_of.entries);
    free(steps->thread_of.entries);
    free(steps->stream_of.entries);
    free(steps->default_stream_of.entries);
    free(steps->slots.items);
    free(steps);
}

const struct trace_totals *trace_steps_totals(const struct trace_steps *steps)
{
    return &steps->totals;
}

const struct trace_reader *trace_steps_reader(const struct trace_steps *steps)
{
    return steps->reader;
}
