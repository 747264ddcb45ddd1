/* A page is an HTML file with a script inside, which draws the JSON that is written here. Every member that
 * these calls write ends with a comma, so an object must end with another. */
#ifndef FOREBAY_PAGE_PAGE_H
#define FOREBAY_PAGE_PAGE_H

#include "page/breakdown.h"
#include "tags/labels.h"
#include "tags/stacks.h"

#include <stdio.h>

/* Write the parts of html before and after the place of the JSON. */
void page_begin(FILE *out, const char *html);
void page_end(FILE *out, const char *html);

void page_put_text(FILE *out, const char *key, const char *text);
void page_put_number(FILE *out, const char *key, uint64_t value);
/* An array alone, without the zeros at its end. */
void page_put_numbers(FILE *out, const uint64_t *values, size_t count);

/* The labels and stacks that a page has referred to. It starts as zeros. */
struct mentions {
    bool labels[LABEL_IDS];
    bool stacks[STACK_IDS];
};

/* The member "tag". */
void page_put_tag(FILE *out, struct tag tag, struct mentions *mentions);
/* The member "holders", with at most that many in each ranking. */
void page_put_rankings(FILE *out, const struct rankings *rankings, size_t most, struct mentions *mentions);
/* The members "labels" and "stacks", which have the texts. */
void page_put_mentions(FILE *out, const struct mentions *mentions, const struct trace_texts *texts);

#endif
