#include "base/text.h"

#include "base/base.h"

#include <stdarg.h>
#include <stdio.h>

void text_put(struct text *text, const char *format, ...)
{
    size_t room = excess(text->capacity, text->length);
    va_list arguments;
    va_start(arguments, format);
    text->length += (size_t)vsnprintf(room ? text->buffer + text->length : NULL, room, format, arguments);
    va_end(arguments);
}
