/* Text built piece by piece in a caller's buffer, and cut short as snprintf cuts it. */
#ifndef FOREBAY_BASE_TEXT_H
#define FOREBAY_BASE_TEXT_H

#include <stddef.h>

struct text {
    char *buffer;
    size_t capacity;
    size_t length; /* of the whole text, which may pass capacity */
};

void text_put(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
