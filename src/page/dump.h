/* A dump is what this process has live at one moment, by label, stack, thread and size. */
#ifndef FOREBAY_PAGE_DUMP_H
#define FOREBAY_PAGE_DUMP_H

#include "tags/tag.h"

#include <forebay/forebay.h>
#include <linux/limits.h>

/* Makes the path of option oom_dump absolute, and fails if it cannot be written: that should be found out
 * now, and not when memory has run out. An empty path is left alone. */
forebay_status dump_prepare(char path[PATH_MAX]);

struct dump;

/* sample_bytes is that of the blocks' stacks, or 0. NULL when host memory is out. */
struct dump *dump_create(uint64_t sample_bytes);
void dump_destroy(struct dump *dump);

/* The tag's thread is 0 where that is not known. */
void dump_add(struct dump *dump, struct tag tag, uint64_t bytes);
/* After the last add, and before any call below. False when host memory has run out. */
bool dump_finish(struct dump *dump);

/* Appends the three largest holders to the thread's last error. False, with nothing appended, if no block has
 * a label or a stack. */
bool dump_name_holders(const struct dump *dump, forebay_status status);

struct dump_facts {
    const char *refusal; /* its message, or "" */
    uint64_t mapped_bytes;
    uint64_t limit_bytes; /* or 0 */
};

forebay_status dump_write(struct dump *dump, const char *path, const struct dump_facts *facts);
/* Writes it with the thread's last error as the refusal, and appends to that where it went, or why it did
 * not. */
void dump_write_refusal(struct dump *dump, const char *path, struct dump_facts facts, forebay_status status);

#endif
