/* Words and numbers as people type them. Nothing here depends on the locale. */
#ifndef FOREBAY_BASE_WORDS_H
#define FOREBAY_BASE_WORDS_H

#include "base/options.h"

#include <string.h>

/* A piece of some longer text. */
struct slice {
    const char *begin;
    const char *end;
};

static inline struct slice slice_of(const char *text)
{
    return (struct slice){text, text + strlen(text)};
}

static inline size_t slice_length(struct slice text)
{
    return (size_t)(text.end - text.begin);
}

/* The arguments of "%.*s", cut to a length that leaves a message room for its cause. */
#define SLICE_SHOWN(text) (int)min_u64(slice_length(text), 80), (text).begin

static inline bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

/* Steps over prefix if text begins with it. */
bool slice_take(struct slice *text, const char *prefix);
/* Blanks include the no-break space and the byte-order mark. */
bool slice_skip_blanks(struct slice *text);
struct slice slice_trim(struct slice text);

/* The place of word in a list such as "on|true|yes", or -1. Letter case, '-' and '_' do not count. */
int word_index(struct slice word, const char *list);
/* How many letters must be added, dropped or changed to turn word into name, which is short. */
size_t word_distance(struct slice word, const char *name);

/* Each returns NULL, or why text is not what was wanted. */
const char *read_count(struct slice text, uint64_t most, uint64_t *count);
const char *read_size(struct slice text, struct option_size *size);
const char *read_duration(struct slice text, uint64_t *duration_ns);

/* A percentage is kept to this many parts of one percent. */
#define PERCENT_PARTS 1000000

#endif
