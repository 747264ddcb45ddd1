#include "tags/frames.h"

#include "base/text.h"

#include <string.h>

bool begins_with_any(const char *text, const char *const *starts)
{
    while (*starts && strncmp(text, *starts, strlen(*starts)) != 0)
        starts++;
    return *starts != NULL;
}

static bool continues_a_letter(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

struct frame_name frame_name(enum frame_kind kind, const char *function, const char *file, int line)
{
    enum { MOST_BYTES = 112 }; /* of each */
    struct frame_name name = {.kind = kind};
    struct text out = {name.text, sizeof name.text, 0};
    int shown = (int)strnlen(function, MOST_BYTES);
    while (shown && continues_a_letter(function[shown]))
        shown--;
    const char *tail = file + excess(strlen(file), MOST_BYTES);
    while (tail != file && continues_a_letter(*tail))
        tail++;
    text_put(&out, "%.*s%s (%s%s", shown, function, function[shown] ? "..." : "", tail != file ? "..." : "",
             tail);
    if (line > 0)
        text_put(&out, ":%d", line);
    text_put(&out, ")");
    for (char *at = name.text; *at; at++)
        if ((unsigned char)*at < ' ')
            *at = '?';
    return name;
}
