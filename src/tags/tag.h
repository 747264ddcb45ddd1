/* A tag says whose a block is. It is small enough to lie in the block's record, since its texts are
 * numbers. */
#ifndef FOREBAY_TAGS_TAG_H
#define FOREBAY_TAGS_TAG_H

#include "base/base.h"

struct tag {
    uint16_t label;  /* see labels.h; 0 for none */
    uint16_t stack;  /* see stacks.h; 0 if the block was not sampled */
    uint32_t thread; /* the kernel's id of the thread that allocated; 0 in a block that has no tag */
};

#endif
