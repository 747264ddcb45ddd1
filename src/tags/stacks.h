/* Samples of the call stack. Taking one only notes addresses; names are looked up when its text is first
 * wanted. The process has one table of them. */
#ifndef FOREBAY_TAGS_STACKS_H
#define FOREBAY_TAGS_STACKS_H

#include "tags/interner.h"

enum { MOST_STACKS = 16384, STACK_IDS = INTERNER_IDS(MOST_STACKS), STACK_TEXT_BYTES = 16 * KIB };

/* The calling thread's stack, or ID_NONE if this request is not sampled. One of sample_bytes or more always
 * is, and a smaller one in proportion to its size. caller is the return address of the innermost frame to
 * keep. Call it with no lock held. */
uint16_t stacks_sample(uint64_t bytes, uint64_t sample_bytes, const void *caller);

/* A line for each frame, the outermost first. Each begins with a mark: FRAME_SITE for the one or two that
 * stand for the program's own request, and FRAME_OTHER for the rest. Traces store this form. The text lasts
 * as long as the process. The first call reads the program's symbols, and so can take a second. */
const char *stack_text(uint16_t stack);

enum { FRAME_SITE = '*', FRAME_OTHER = '-' };

#endif
