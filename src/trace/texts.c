#include "trace/texts.h"

#include "tags/labels.h"
#include "tags/stacks.h"
#include "trace/format.h"

#include <ctype.h>
#include <stdlib.h>

struct trace_texts {
    struct interner labels;
    struct interner stacks;
    uint16_t stack_of[STACK_IDS]; /* by the log's number, which logs that were joined give out again */
    uint64_t limit_bytes;
    uint64_t sample_bytes;
    char options[TRACE_OPTIONS_BYTES];
    char decoded[STACK_TEXT_BYTES];
};

struct trace_texts *trace_texts_create(void)
{
    struct trace_texts *texts = calloc(1, sizeof *texts);
    if (texts && interner_create(&texts->labels, FOREBAY_MOST_LABELS) &&
        interner_create(&texts->stacks, MOST_STACKS))
        return texts;
    trace_texts_destroy(texts);
    return NULL;
}

void trace_texts_destroy(struct trace_texts *texts)
{
    if (!texts)
        return;
    interner_destroy(&texts->labels);
    interner_destroy(&texts->stacks);
    free(texts);
}

void trace_texts_rewind(struct trace_texts *texts)
{
    memset(texts->stack_of, 0, sizeof texts->stack_of);
}

/* Undoes the percent-encoding, into texts->decoded. False if the text has more than most_bytes. */
static bool decode(struct trace_texts *texts, struct slice field, size_t most_bytes)
{
    size_t length = 0;
    for (; slice_length(field) && length < most_bytes; length++) {
        const char *at = field.begin;
        bool is_code = slice_length(field) >= 3 && at[0] == '%' && isxdigit((unsigned char)at[1]) &&
                       isxdigit((unsigned char)at[2]);
        texts->decoded[length] = (char)(is_code ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : at[0]);
        field.begin += is_code ? 3 : 1;
    }
    texts->decoded[length] = '\0';
    return !slice_length(field);
}

static uint16_t number(struct trace_texts *texts, struct interner *interner, struct slice field,
                       size_t most_bytes)
{
    if (!decode(texts, field, most_bytes) || strcmp(texts->decoded, OTHER_TEXT) == 0)
        return ID_OTHER;
    return *texts->decoded ? interner_add(interner, texts->decoded, strlen(texts->decoded)) : ID_NONE;
}

static uint16_t read_stack(struct trace_texts *texts, struct slice field)
{
    size_t id = 0;
    for (; slice_length(field) && is_digit(*field.begin) && id < STACK_IDS; field.begin++)
        id = id * 10 + (size_t)(*field.begin - '0');
    if (!id || id >= STACK_IDS)
        return ID_NONE;
    if (slice_take(&field, "="))
        texts->stack_of[id] = number(texts, &texts->stacks, field, STACK_TEXT_BYTES - 1);
    return texts->stack_of[id];
}

static void read_options(struct trace_texts *texts, struct slice field)
{
    struct options options;
    if (!decode(texts, field, sizeof texts->options - 1) || strncmp(texts->decoded, "device=", 7) != 0 ||
        strcmp(texts->decoded, texts->options) == 0)
        return;
    options_default(&options);
    if (options_parse(&options, texts->decoded)) /* a later release may have options that this one lacks */
        return;
    texts->sample_bytes = max_u64(texts->sample_bytes, options_sample_bytes(&options, 0));
    uint64_t limit_bytes = option_size_bytes(options.limit, 0, UINT64_MAX);
    if (limit_bytes > texts->limit_bytes) {
        texts->limit_bytes = limit_bytes;
        memcpy(texts->options, texts->decoded, sizeof texts->options);
    }
}

struct tag trace_texts_read(struct trace_texts *texts, const struct trace_row *row)
{
    struct tag tag = {0};
    struct slice label = row->label;
    if (slice_length(label) && slice_take(&label, "/"))
        tag.label = number(texts, &texts->labels, label, FOREBAY_MOST_LABEL_BYTES);
    if (slice_length(row->stack))
        tag.stack = read_stack(texts, row->stack);
    if (slice_length(row->options))
        read_options(texts, row->options);
    return tag;
}

const char *trace_texts_label(const struct trace_texts *texts, uint16_t label)
{
    return interner_text(&texts->labels, label);
}

const char *trace_texts_stack(const struct trace_texts *texts, uint16_t stack)
{
    return interner_text(&texts->stacks, stack);
}

const char *trace_texts_options(const struct trace_texts *texts)
{
    return texts->options;
}

uint64_t trace_texts_sample_bytes(const struct trace_texts *texts)
{
    return texts->sample_bytes;
}
