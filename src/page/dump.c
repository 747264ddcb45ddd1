#include "page/dump.h"

#include "base/error.h"
#include "base/text.h"
#include "page/page.h"
#include "trace/file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { SIZE_CLASSES = 64, THREADS_SHOWN = 50 };

static const unsigned char html[] = {
#include "dump_page.inc"
    0};

struct thread_share {
    uint64_t id, bytes, blocks;
};

struct dump {
    struct breakdown breakdown;
    struct keymap place_of_thread;
    struct array threads;
    uint64_t blocks;
    uint64_t class_blocks[SIZE_CLASSES]; /* class n is the sizes up to 2^n that no lower class has */
    uint64_t class_bytes[SIZE_CLASSES];
    struct rankings rankings;
    struct mentions mentions;
    struct trace_file file;
};

forebay_status dump_prepare(char path[PATH_MAX])
{
    forebay_status status = *path ? trace_file_anchor(path, "dump") : FOREBAY_OK;
    return *path && !status ? trace_file_check(path, "dump") : status;
}

struct dump *dump_create(uint64_t sample_bytes)
{
    struct dump *dump = calloc(1, sizeof *dump);
    if (dump)
        dump->breakdown.sample_bytes = sample_bytes;
    return dump;
}

void dump_destroy(struct dump *dump)
{
    if (!dump)
        return;
    breakdown_clear(&dump->breakdown);
    free(dump->place_of_thread.entries);
    free(dump->threads.items);
    free(dump);
}

void dump_add(struct dump *dump, struct tag tag, uint64_t bytes)
{
    unsigned size_class = log2_floor(power_of_two_ceil(bytes));
    struct thread_share *thread =
        keymap_item(&dump->place_of_thread, tag.thread, &dump->threads, sizeof *thread);
    if (thread)
        *thread = (struct thread_share){tag.thread, thread->bytes + bytes, thread->blocks + 1};
    dump->breakdown.lacks_memory |= !thread;
    breakdown_add(&dump->breakdown, tag, bytes);
    dump->blocks++;
    dump->class_blocks[size_class]++;
    dump->class_bytes[size_class] += bytes;
}

static int compare_threads(const void *left, const void *right)
{
    const struct thread_share *a = left;
    const struct thread_share *b = right;
    return (b->bytes > a->bytes) - (b->bytes < a->bytes);
}

bool dump_finish(struct dump *dump)
{
    if (dump->place_of_thread.count)
        qsort(dump->threads.items, dump->place_of_thread.count, sizeof(struct thread_share), compare_threads);
    return breakdown_rank(&dump->breakdown, &dump->rankings);
}

/* ---- In words ---- */

static void put_holder(struct text *out, const struct holder *holder)
{
    struct slice site = site_of_stack(NULL, holder->tag.stack);
    text_put(out, "%s%s in %" PRIu64 " block%s", holder->is_estimate ? "about " : "",
             size_text(holder->bytes).text, holder->blocks, holder->blocks == 1 ? "" : "s");
    const char *split = memchr(site.begin, '\n', slice_length(site));
    if (split)
        text_put(out, " from %.*s in %.*s", (int)(site.end - split - 2), split + 2, (int)(split - site.begin),
                 site.begin);
    else if (holder->tag.stack)
        text_put(out, " from %.*s", (int)slice_length(site), site.begin);
    if (holder->tag.label) {
        text_put(out, " under label \"");
        for (const char *at = label_text(holder->tag.label); *at;
             at++) /* a terminal obeys control characters */
            text_put(out, "%c", (unsigned char)*at < ' ' ? '?' : *at);
        text_put(out, "\"");
    }
    if (!holder->tag.stack && !holder->tag.label)
        text_put(out, " with no label or stack");
}

bool dump_name_holders(const struct dump *dump, forebay_status status)
{
    char text[MESSAGE_BYTES];
    struct text out = {text, sizeof text, 0};
    const struct holder *holders = dump->rankings.of[BY_SITE];
    size_t count = min_u64(dump->rankings.counts[BY_SITE], 3);
    if (count <= 1 && !holders->tag.label && !holders->tag.stack)
        return false;
    for (size_t i = 0; i < count; i++) {
        text_put(&out, "%s", i ? "; " : "");
        put_holder(&out, &holders[i]);
    }
    fail(status, "%s Largest holders: %s.", forebay_last_error(), text);
    return true;
}

/* ---- As a page ---- */

static void put_data(FILE *out, struct dump *dump, const struct dump_facts *facts)
{
    const struct thread_share *threads = dump->threads.items;
    fputc('{', out);
    page_put_text(out, "program", program_invocation_short_name);
    page_put_text(out, "version", forebay_version());
    page_put_text(out, "refusal", facts->refusal);
    page_put_number(out, "process", (uint64_t)getpid());
    page_put_number(out, "timeMs", calendar_ns() / 1000000);
    page_put_number(out, "blocks", dump->blocks);
    page_put_number(out, "mapped", facts->mapped_bytes);
    page_put_number(out, "limit", facts->limit_bytes);
    page_put_number(out, "sampleBytes", dump->breakdown.sample_bytes);
    page_put_rankings(out, &dump->rankings, RANKED_MOST, &dump->mentions);
    page_put_mentions(out, &dump->mentions, NULL);
    fputs("\"threads\":[", out);
    for (size_t i = 0; i < min_u64(dump->place_of_thread.count, THREADS_SHOWN); i++)
        fprintf(out, "%s{\"id\":%" PRIu64 ",\"bytes\":%" PRIu64 ",\"blocks\":%" PRIu64 "}", i ? "," : "",
                threads[i].id, threads[i].bytes, threads[i].blocks);
    fputs("],\"sizeBlocks\":", out);
    page_put_numbers(out, dump->class_blocks, SIZE_CLASSES);
    fputs(",\"sizeBytes\":", out);
    page_put_numbers(out, dump->class_bytes, SIZE_CLASSES);
    fputc('}', out);
}

forebay_status dump_write(struct dump *dump, const char *path, const struct dump_facts *facts)
{
    forebay_status status = trace_file_open(&dump->file, path, "dump", false);
    if (status)
        return status;
    FILE *out = fdopen(dump->file.descriptor, "w");
    if (!out) {
        close(dump->file.descriptor);
        return fail_host_memory();
    }
    page_begin(out, (const char *)html);
    put_data(out, dump, facts);
    page_end(out, (const char *)html);
    bool failed = ferror(out);
    if (fclose(out) != 0 || failed)
        return fail(FOREBAY_E_IO, "cannot write the dump file %s: %s", dump->file.path, strerror(errno));
    return FOREBAY_OK;
}

void dump_write_refusal(struct dump *dump, const char *path, struct dump_facts facts, forebay_status status)
{
    char refusal[MESSAGE_BYTES];
    (void)snprintf(refusal, sizeof refusal, "%s", forebay_last_error());
    facts.refusal = refusal;
    if (dump_write(dump, path, &facts))
        fail(status, "%s There is no dump: %s.", refusal, forebay_last_error());
    else
        fail(status, "%s See %s for all that is live.", refusal, dump->file.path);
}
