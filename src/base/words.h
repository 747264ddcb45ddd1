/* Words and numbers as people type them. Nothing here depends on the locale. */
#ifndef FOREBAY_BASE_WORDS_H
#define FOREBAY_BASE_WORDS_H

#include "base/options.h"

/* A piece of some longer text. */
struct span {
    const char *begin;
    const char *end;
};

static inline size_t span_length(struct span text)
{
    return (size_t)(text.end - text.begin);
}

/* The arguments of "%.*s", cut to a length that leaves a message room for its cause. */
#define SPAN_SHOWN(text) (int)min_u64(span_length(text), 80), (text).begin

static inline bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

/* Steps over prefix if text begins with it. */
bool span_take(struct span *text, const char *prefix);
/* Blanks include the no-break space and the byte-order mark. */
bool span_skip_blanks(struct span *text);
struct span span_trim(struct span text);

/* The place of word in a list such as "on|true|yes", or -1. Letter case, '-' and '_' do not count. */
int word_index(struct span word, const char *list);
/* How many letters must be added, dropped or changed to turn word into name, which is short. */
size_t word_distance(struct span word, const char *name);

/* Each returns NULL, or why text is not what was wanted. */
const char *read_count(struct span text, uint64_t most, uint64_t *count);
const char *read_size(struct span text, struct option_size *size);

/* A percentage is kept to this many parts of one percent. */
#define PERCENT_PARTS 1000000

#endif
