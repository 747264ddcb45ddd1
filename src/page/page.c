#include "page/page.h"

#include <inttypes.h>

static const char data_mark[] = "@DATA@";

void page_begin(FILE *out, const char *html)
{
    fwrite(html, 1, (size_t)(strstr(html, data_mark) - html), out);
}

void page_end(FILE *out, const char *html)
{
    fputs(strstr(html, data_mark) + strlen(data_mark), out);
}

/* With no '<' left in it, the text cannot end the element that holds it. */
static void put_string(FILE *out, const char *text)
{
    fputc('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || strchr("\"\\<>&", *at))
            fprintf(out, "\\u%04x", *at);
        else
            fputc(*at, out);
    }
    fputc('"', out);
}

void page_put_text(FILE *out, const char *key, const char *text)
{
    fprintf(out, "\"%s\":", key);
    put_string(out, text);
    fputc(',', out);
}

void page_put_number(FILE *out, const char *key, uint64_t value)
{
    fprintf(out, "\"%s\":%" PRIu64 ",", key, value);
}

void page_put_numbers(FILE *out, const uint64_t *values, size_t count)
{
    while (count && !values[count - 1])
        count--;
    fputc('[', out);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s%" PRIu64, i ? "," : "", values[i]);
    fputc(']', out);
}

void page_put_tag(FILE *out, struct tag tag, struct mentions *mentions)
{
    mentions->labels[tag.label] = mentions->stacks[tag.stack] = true;
    fprintf(out, "\"tag\":[%u,%u],", tag.label, tag.stack);
}

void page_put_rankings(FILE *out, const struct rankings *rankings, size_t most, struct mentions *mentions)
{
    static const char *const names[] = {[BY_SITE] = "sites", [BY_STACK] = "stacks", [BY_LABEL] = "labels"};
    fputs("\"holders\":{", out);
    for (int by = 0; by < RANKINGS; by++) {
        fprintf(out, "\"%s\":[", names[by]);
        for (size_t i = 0; i < min_u64(rankings->counts[by], most); i++) {
            const struct holder *holder = &rankings->of[by][i];
            fputs(i ? ",{" : "{", out);
            page_put_tag(out, holder->tag, mentions);
            fprintf(out, "%s%s\"bytes\":%" PRIu64 ",\"blocks\":%" PRIu64 "}",
                    holder->is_estimate ? "\"estimate\":1," : "", holder->grows ? "\"grows\":1," : "",
                    holder->bytes, holder->blocks);
        }
        fputs("],", out);
    }
    fprintf(out, "\"live\":%" PRIu64 "},\n", rankings->live_bytes);
}

static void put_texts(FILE *out, const char *key, const bool *mentioned, size_t count,
                      const char *(*text_of)(const struct trace_texts *, uint16_t),
                      const struct trace_texts *texts)
{
    fprintf(out, "\"%s\":{\"0\":\"\"", key);
    for (size_t id = 1; id < count; id++)
        if (mentioned[id]) {
            fprintf(out, ",\n\"%zu\":", id);
            put_string(out, text_of(texts, (uint16_t)id));
        }
    fputs("},\n", out);
}

void page_put_mentions(FILE *out, const struct mentions *mentions, const struct trace_texts *texts)
{
    put_texts(out, "labels", mentions->labels, LABEL_IDS, text_of_label, texts);
    put_texts(out, "stacks", mentions->stacks, STACK_IDS, text_of_stack, texts);
}
