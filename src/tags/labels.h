/* A label is a path of names, such as "query/join", that a thread has pushed. The process has one table of
 * them, and each pool an account for each. */
#ifndef FOREBAY_TAGS_LABELS_H
#define FOREBAY_TAGS_LABELS_H

#include "tags/interner.h"

#include <forebay/forebay.h>

enum { LABEL_IDS = INTERNER_IDS(FOREBAY_MOST_LABELS) };

/* Both set the calling thread's label, and give it. labels_pop is false if nothing has been pushed. */
uint16_t labels_push(const char *name);
bool labels_pop(uint16_t *label);

/* Whether any thread has ever pushed one. */
bool labels_are_used(void);

/* It is UTF-8, and lasts as long as the process. */
const char *label_text(uint16_t label);

struct label_account {
    /* With what lanes have ahead: see lane/labels.c. A stray free can take it below 0 for a moment. */
    _Atomic int64_t live_bytes;
    _Atomic uint64_t peak_live_bytes;
};

#endif
