/* A breakdown says who holds a set of live blocks. Blocks are added one by one, and then ranked three ways.
 *
 * A holder is a label and a site, which is the frame or two that stand for a stack. The bytes of blocks
 * that were not sampled are shared out among the sampled blocks of the same label, so each label's total is
 * exact. */
#ifndef FOREBAY_PAGE_BREAKDOWN_H
#define FOREBAY_PAGE_BREAKDOWN_H

#include "base/words.h"
#include "tags/tag.h"
#include "trace/containers.h"
#include "trace/texts.h"

/* texts is that of a log, or NULL for this process's own, here and below. */
const char *text_of_label(const struct trace_texts *texts, uint16_t label);
const char *text_of_stack(const struct trace_texts *texts, uint16_t stack);
/* Its lines of the stack's text, without the first mark. */
struct slice site_of_stack(const struct trace_texts *texts, uint16_t stack);
/* The same for all tags with one label and one site. */
uint64_t holder_key(const struct trace_texts *texts, struct tag tag);

/* Set the first three, and the rest to zeros. */
struct breakdown {
    const struct trace_texts *texts;
    uint64_t sample_bytes;
    const struct keymap *growing; /* NULL, or the keys of the holders that only grow */
    struct keymap place_of;       /* a label and a stack, in groups */
    struct array groups;
    bool lacks_memory;
};

void breakdown_add(struct breakdown *breakdown, struct tag tag, uint64_t bytes);
/* Forgets the blocks, and frees their records. */
void breakdown_clear(struct breakdown *breakdown);

struct holder {
    uint64_t bytes;
    uint64_t blocks;
    struct tag tag; /* of its largest part */
    bool is_estimate;
    bool grows;
};

enum ranking { BY_SITE, BY_STACK, BY_LABEL, RANKINGS };
enum { RANKED_MOST = 200 };

/* Each is in falling order of bytes, but a site that only grows comes first if it has a hundredth of them. */
struct rankings {
    struct holder of[RANKINGS][RANKED_MOST];
    size_t counts[RANKINGS]; /* may be more than are kept */
    uint64_t live_bytes;
};

/* False when host memory is out, or was during an add. */
bool breakdown_rank(const struct breakdown *breakdown, struct rankings *rankings);

#endif
