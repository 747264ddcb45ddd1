/* The rows of the options table, as the parser of option lists sees them. */
#ifndef FOREBAY_BASE_OPTION_TABLE_H
#define FOREBAY_BASE_OPTION_TABLE_H

#include "base/words.h"

enum option_kind {
    OPTION_SWITCH,
    OPTION_CHOICE, /* the place of the word among the row's values */
    OPTION_COUNT,
    OPTION_DEVICE,
    OPTION_DEVICES,
    OPTION_DURATION,
    OPTION_SIZE, /* at most 100% */
    OPTION_HEADROOM,
    OPTION_LIMIT,
    OPTION_OVERFLOW,
    OPTION_PAGE_SIZE,
    OPTION_STACKS,
    OPTION_PATH
};

struct option_row {
    struct option_info info;
    enum option_kind kind;
    size_t offset; /* of its field in struct options */
};

/* The table's rows, then NULL. */
const struct option_row *option_row(size_t index);

/* A value without its quotes. Inside them, a doubled closing quote stands for one. */
struct option_value {
    struct slice text;
    const char *closing_quote; /* NULL when it had none */
};

/* Returns NULL, or why value does not suit the row, whose field may then be half written. */
const char *option_set(struct options *options, const struct option_row *row, struct option_value value);

#endif
